/* What a layout fills with the samples that it finds, and that then becomes a listing. */
#pragma once

#include "pipeline/dataset/listing/listing.h"
#include "pipeline/support/log.h"

/* What a listing passes over or doubts, and the log is told of. */
typedef enum {
    FL_OMIT_HIDDEN,
    FL_OMIT_SYSTEM,
    FL_OMIT_NOT_IMAGE,
    FL_OMIT_OTHER_FORMAT,
    FL_OMIT_ARRAY,
    FL_OMIT_UNMATCHED,
    FL_OMIT_OTHER_CASE,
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
    FL_OMIT_MASK,
    FL_OMIT_MASK_FOLDER,
    FL_OMIT_PAIR_FOLDER,
    FL_OMIT_OTHER_SUFFIX,
    FL_OMIT_KIND_COUNT
} fl_omission_kind;

typedef struct {
    int64_t count;
    char example[256]; /* the first by name */
} fl_omission;

/* The arrays of an fl_listing_column, while they grow. */
typedef struct {
    const char *name; /* of a field's column: a heading or a number, or a sidecar's suffix */
    bool is_inline;   /* the texts are the values, and not the names of files or members */
    int number;       /* of a list's declared column, from 1; otherwise 0 */
    const char *type; /* see fl_listing_column; may be NULL */
    bool is_undeclared;
    fl_buffer texts, ends;
    fl_buffer extents; /* empty unless the values are members of containers */
    const char
        *root; /* NULL, or the folder of its own, also within a zip file, that names start from */
    /* NULL, or the suffix with which masks' names were derived, or a field's key within JSON. */
    const char *suffix;
} fl_column_builder;

/* A layout gives each column a value for each sample, in the same order. One thread at a time. */
typedef struct {
    const fl_source_opts *opts;
    fl_source_format format; /* as it was found or given */
    bool has_masks_beside;   /* source.masks names the source itself */
    const char *root;        /* the folder that names start from, on disk or within the shards */
    fl_column_builder images;
    fl_column_builder masks; /* empty if there are none, or if the images' stems name them */
    uint64_t masks_identity; /* of the folder that source.masks names, or 0 */
    const char *mask_folder; /* NULL, or what source.masks stands for if it repeats a glob */
    uint64_t pair_identities[FL_MAX_DECLARED_FIELDS]; /* of the folders that fields name, or 0 */
    fl_column_builder fields[FL_MAX_FIELD_COLUMNS];
    int field_count;
    fl_column_builder annotation_column; /* `is_inline` if there is one; see annotator.h */
    fl_annotations annotations;
    fl_buffer labels; /* of int64_t */
    fl_buffer values; /* of float, `label_width` for each sample */
    int label_width;  /* 0 if `labels` has the labels, and not `values` */
    fl_texts classes;
    fl_texts label_headings; /* see fl_listing */
    fl_buffer containers;    /* of fl_container; shards are in the order that `source.path` gives */
    bool covers_lengths;     /* see fl_listing */
    bool has_twin_shards;    /* two shards could swap places without changing any name or label */
    fl_arena arena;          /* holds the texts above, and what the containers point to */
    fl_omission omissions[FL_OMIT_KIND_COUNT];
    int64_t table_files;        /* of Parquet or Arrow, among what it left out */
    bool met_tar, met_metadata; /* among what it left out; the second is Hugging Face's file */
    bool met_coco;              /* among what it left out: the file that Roboflow writes */
    bool has_class_names;       /* samples gave their classes by name or id, and not by position */
    bool joins_splits; /* shards hold folders such as train and test, which are no classes */
    int64_t damaged_shards;
    const char *correction; /* see fl_dataset_correction */
} fl_builder;

static inline size_t fl_builder_size(const fl_builder *builder)
{
    return builder->labels.size / sizeof(int64_t);
}

static inline int64_t *fl_builder_labels(const fl_builder *builder)
{
    return (int64_t *)builder->labels.data;
}

static inline size_t fl_builder_container_count(const fl_builder *builder)
{
    return builder->containers.size / sizeof(fl_container);
}

/* It lasts until a container is added. */
static inline fl_container *fl_builder_container(const fl_builder *builder, size_t position)
{
    return (fl_container *)builder->containers.data + position;
}

/* The folder that the masks' names start from. */
static inline const char *fl_builder_mask_root(const fl_builder *builder)
{
    const char *given = builder->mask_folder ? builder->mask_folder : builder->opts->masks;
    return given ? given : builder->root;
}

/* The name of the sample's image. */
const char *fl_builder_name(const fl_builder *builder, size_t index);

/* Starts a sample. */
fl_status fl_builder_add(fl_builder *builder, const char *name, int64_t label, fl_error *err);

/* Adds a column for declared fields, unless it is there already. */
fl_status fl_builder_add_column(fl_builder *builder, const char *name, size_t length, int number,
                                fl_error *err);

/* Adds an empty inline column, or fails if there is no room. `name` must outlast the builder. */
fl_status fl_builder_add_inline(fl_builder *builder, const char *name, fl_column_builder **column,
                                fl_error *err);

/* The position in `fields` of the column of exactly that name, or -1. */
int fl_builder_find_field(const fl_builder *builder, const char *name);

/* Gives the next sample its value, or the name of its file or member; NULL if it has none. */
fl_status fl_column_builder_add(fl_column_builder *column, const char *text, fl_error *err);

/* The same for a value that may hold any bytes. Its data is NULL if it is absent. */
fl_status fl_column_builder_add_bytes(fl_column_builder *column, fl_bytes value, fl_error *err);

/* What the row was given; NULL if it has no value. It lasts until the column changes. */
const char *fl_column_builder_text(const fl_column_builder *column, size_t row);

void fl_column_builder_free(fl_column_builder *column);

/* Describes the samples so far, without their fingerprints, notes and options. The view lasts until
 * the builder changes. */
void fl_builder_view(const fl_builder *builder, fl_listing *view);

/* A hidden name may be counted as FL_OMIT_SYSTEM, and one that is no image's as
 * FL_OMIT_OTHER_FORMAT. */
void fl_builder_omit(fl_builder *builder, fl_omission_kind kind, const char *name);

/* For an entry among the class folders that cannot be looked into, such as a broken link. If it is
 * a class, leaving it out would shift the later labels, so this refuses it unless source.classes
 * fixes them. `why` says what is wrong with it. */
fl_status fl_builder_check_lost_class(const fl_builder *builder, const char *name, const char *why,
                                      fl_error *err);

/* The words with which the log names that kind. */
const char *fl_omission_text(fl_omission_kind kind);

/* Logs a line for each kind of omission. */
void fl_builder_report(const fl_builder *builder, const fl_log *log);

void fl_builder_free(fl_builder *builder);
