/* The table of samples that each kind of source fills, and that a dataset then serves. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/dataset/containers/shard_file.h"
#include "pipeline/dataset/dataset.h"

typedef struct {
    size_t name; /* an offset into the listing's `names` */
    int64_t label;
} fl_entry;

/* What a listing passes over or doubts, and the log is told of. */
typedef enum {
    FL_OMIT_HIDDEN,
    FL_OMIT_NOT_IMAGE,
    FL_OMIT_LOOP,
    FL_OMIT_LOOSE,
    FL_OMIT_REPLACED,
    FL_OMIT_EMPTY_CLASS,
    FL_OMIT_TWIN_CLASS,
    FL_OMIT_BROKEN_LINK,
    FL_OMIT_DOT_FOLDER,
    FL_OMIT_UNREADABLE,
    FL_OMIT_NO_LABEL,
    FL_OMIT_NO_IMAGE,
    FL_OMIT_NO_MASK,
    FL_OMIT_KIND_COUNT
} fl_omission_kind;

typedef struct {
    int64_t count;
    char example[256]; /* the first by name */
} fl_omission;

/* Where a sample lies within a shard. */
typedef struct {
    fl_shard_file *shard;
    int64_t offset, size;
} fl_extent;

/* A column that `source.fields` names. */
typedef struct {
    const char *name;  /* a heading or a number, a member's extension, or a file's suffix */
    int number;        /* of a list's column, from 1; 0 for a reference */
    fl_buffer texts;   /* the values or, for a reference, the names of their files or members */
    fl_buffer ends;    /* of uint64_t: where each sample's text ends */
    fl_buffer extents; /* of fl_extent, one for each sample; empty unless the values are members */
} fl_field_column;

typedef struct {
    const fl_source_opts *opts;
    const char *root;  /* the folder that names are relative to, on disk or within the shards */
    fl_buffer names;   /* each ending in a NUL */
    fl_buffer entries; /* of fl_entry */
    fl_buffer extents; /* of fl_extent, one for each sample; empty if samples are files */
    bool names_masks;  /* each sample's name is followed by its mask's */
    fl_buffer mask_extents; /* as `extents`, for the masks */
    fl_buffer values;       /* of float, `columns` for each sample */
    int columns;            /* 0 if the labels are the samples' integers */
    fl_texts classes;
    fl_field_column fields[FL_MAX_DECLARED_FIELDS];
    int field_count;
    fl_shard_file *shards; /* in the order in which `source.path` names them */
    size_t shard_count;
    bool has_twin_shards; /* two shards could swap places without changing any name or label */
    fl_arena arena;       /* holds the texts and the shards above */
    fl_omission omissions[FL_OMIT_KIND_COUNT];
    bool met_tar; /* among what it left out */
    int64_t damaged_shards;
    const char *correction; /* see fl_dataset_correction */
} fl_listing;

static inline size_t fl_listing_size(const fl_listing *listing)
{
    return listing->entries.size / sizeof(fl_entry);
}

static inline fl_entry *fl_listing_entry(const fl_listing *listing, size_t index)
{
    return (fl_entry *)listing->entries.data + index;
}

static inline const char *fl_listing_name(const fl_listing *listing, size_t index)
{
    return (const char *)listing->names.data + fl_listing_entry(listing, index)->name;
}

static inline const float *fl_listing_values(const fl_listing *listing, size_t index)
{
    return (const float *)listing->values.data + index * listing->columns;
}

fl_status fl_listing_add(fl_listing *listing, const char *name, int64_t label, fl_error *err);

/* Adds a column for declared fields, unless it is there already. */
fl_status fl_listing_add_column(fl_listing *listing, const char *name, size_t length, int number,
                                fl_error *err);

/* Gives the next sample its value, or the name of its file or member, which is empty if it has
 * none. `extent` is NULL unless the column's values are members. */
fl_status fl_field_column_add(fl_field_column *column, const void *text, size_t size,
                              const fl_extent *extent, fl_error *err);

static inline fl_bytes fl_field_column_text(const fl_field_column *column, size_t index)
{
    const uint64_t *ends = (const uint64_t *)column->ends.data;
    uint64_t start = index > 0 ? ends[index - 1] : 0;
    return (fl_bytes){column->texts.data + start, ends[index] - start};
}

void fl_listing_omit(fl_listing *listing, fl_omission_kind kind, const char *name);

/* For an entry among the class folders that cannot be looked into, such as a broken link. If it is
 * a class, leaving it out would shift the later labels, so this refuses it unless source.classes
 * fixes them. `why` says what is wrong with it. */
fl_status fl_listing_check_lost_class(const fl_listing *listing, const char *name, const char *why,
                                      fl_error *err);

/* Logs a line for each kind of omission. */
void fl_listing_report(const fl_listing *listing, const fl_log *log);

/* The damaged shards, and the omissions that cost a sample. */
int64_t fl_listing_faults(const fl_listing *listing);

void fl_listing_free(fl_listing *listing);
