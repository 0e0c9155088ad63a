/* The recipe's `source` section, and the record that a listing keeps of it. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"
#include "stages/option.h"

typedef enum {
    FL_SOURCE_AUTO,
    FL_SOURCE_TREE,
    FL_SOURCE_LIST,
    FL_SOURCE_WEBDATASET,
    FL_SOURCE_LISTING,
    FL_SOURCE_PARQUET, /* this and those below are typed tables */
    FL_SOURCE_ARROW,
    FL_SOURCE_JSONL,
    FL_SOURCE_IMAGEFOLDER
} fl_source_format;

typedef enum { FL_LABELS_AUTO, FL_LABELS_INTEGER, FL_LABELS_REAL, FL_LABELS_NAME } fl_label_type;

typedef enum {
    FL_FROM_AUTO,
    FL_FROM_FIRST_WORD,
    FL_FROM_FOLDER,
    FL_FROM_TOP_FOLDER,
    FL_FROM_NOWHERE
} fl_label_origin;

typedef enum { FL_PART_TRAIN, FL_PART_VALIDATION } fl_part;

/* The recipe's `source.split` section. */
typedef struct {
    fl_part part; /* -1 without a split */
    int folds, fold;
    int64_t seed;
} fl_split_opts;

extern const char *const fl_part_names[];
extern const fl_option fl_split_options[];

static inline bool fl_split_is_given(const fl_split_opts *split)
{
    return split->folds > 0 && (int)split->part >= 0;
}

enum { FL_MAX_DECLARED_FIELDS = 32 };

/* An entry of `source.fields`. A dataset finds the values that `from` names; it does not know their
 * types. */
typedef struct {
    const char *name, *from;
    int type;         /* its position in fl_declarable_field_types */
    fl_texts missing; /* empty unless it is given */
} fl_field_opts;

/* The recipe's `source` section. */
typedef struct {
    const char *path;
    fl_source_format format;
    fl_label_type label_type;
    fl_label_origin label_from;
    const char *tag_separator, *blank_label;
    fl_texts classes, class_columns;
    /* No options: the file that `classes` came from, or NULL, and the ids that it gives them. */
    const char *class_file;
    fl_texts class_ids;
    fl_texts columns;
    const char *root, *pattern, *delimiter;
    int skip_rows, limit;
    const char *masks, *mask_suffix, *mask_column, *image_suffix;
    const char *index_cache;
    int64_t max_file_size;
    fl_split_opts split;
    const fl_field_opts *fields;
    int field_count;
    bool allow_missing;
    /* No option: what the paths lead into, or NULL for the file system. */
    const fl_storage *storage;
    /* No option: the descriptor of the file in memory that keeps the listing for all the daemons of
     * a run (see launch.h), or 0. */
    int run_listing;
} fl_source_opts;

extern const fl_option fl_source_options[];

/* Gives the path and the options that shape a listing, as names and values by turns, in `arena`.
 * Those that are not set, or have their defaults, are left out. */
fl_status fl_source_record(const fl_source_opts *opts, bool makes_paths_absolute, fl_arena *arena,
                           fl_texts *record, fl_error *err);

/* The value of that option in a record, or NULL. */
const char *fl_source_recorded(fl_texts record, const char *name);

/* Refuses, by its name, an option that is set and differs from a saved listing's record. `classes`
 * are the listing's. */
fl_status fl_source_check_record(const fl_source_opts *opts, fl_texts record, fl_texts classes,
                                 fl_error *err);
