/* The recipe's `source` section, and the record that a listing keeps of it. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"
#include "stages/decode/options.h"
#include "stages/option.h"

typedef enum {
    FL_SOURCE_AUTO,
    FL_SOURCE_TREE,
    FL_SOURCE_LIST,
    FL_SOURCE_WEBDATASET,
    FL_SOURCE_LISTING,
    FL_SOURCE_COCO,
    FL_SOURCE_YOLO,
    FL_SOURCE_VOC,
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

typedef enum {
    FL_OBJECTS_AS_IN_FILE,
    FL_OBJECTS_LARGEST_FIRST,
    FL_OBJECTS_SMALLEST_FIRST
} fl_object_order;

typedef enum { FL_BOXES_NONE, FL_BOXES_XYWH, FL_BOXES_XYXY, FL_BOXES_CXCYWH } fl_source_box_format;

typedef enum { FL_BOXES_UNSTATED, FL_BOXES_IN_PIXELS, FL_BOXES_IN_SHARES } fl_source_box_unit;

typedef enum { FL_PART_TRAIN, FL_PART_VALIDATION } fl_part;

/* The recipe's `source.split` section. */
typedef struct {
    fl_part part; /* -1 without a split */
    int folds, fold;
    int64_t seed;
    const char *group;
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
    const char *name, *from; /* `from` is NULL in a part that lacks the field */
    fl_texts missing;        /* empty unless it is given */
    /* NULL for a declared field. Otherwise this is a selector: a column that is only listed because
     * the option of this name, such as "where" or "size_columns", reads it. */
    const char *selector_of;
    int type;        /* its position in fl_declarable_field_types */
    bool is_of_part; /* a part has a `from` of its own for it */

    /* A text's. */
    double drop;
    int choose;
    bool lines;

    /* A pair's: a further image or mask, whose file is the sample's partner. */
    bool is_pair;
    bool is_by_name; /* the partner lies in `folder` under the image's name; `from` has no use */
    bool nearest;
    int scale, dtype, mask_threshold;
    const char *folder, *suffix;
    fl_reals mean, std, range, nodata;
    fl_ints channels;
    fl_fill fill;
    fl_mask_table mask_labels;
} fl_field_opts;

/* Starts a message with the option that names the field's column, and with that column. */
void fl_error_name_field(fl_error *err, const fl_field_opts *field);

enum { FL_MAX_CONDITIONS = 16, FL_MAX_PARTS = 256, FL_MAX_GROUPED_FOLDS = 1000 };

/* An entry of `source.where`. */
typedef struct {
    const char *key;
    fl_texts values; /* at least one; an empty one stands for null */
} fl_condition;

/* The recipe's `source` section, or one of its parts. */
typedef struct fl_source_opts {
    const char *path;
    fl_source_format format;
    fl_label_type label_type;
    fl_label_origin label_from;
    int skip_rows, limit;
    bool allow_missing;
    bool needs_sizes; /* no option: whether the sampler needs the images' sizes */
    const char *tag_separator, *blank_label;
    fl_texts classes, class_columns;
    /* No options: the file that `classes` came from, or NULL, and the ids that it gives them. */
    const char *class_file;
    fl_texts class_ids;
    fl_texts columns;
    fl_texts size_columns; /* none, or the height's and the width's */
    /* No option: how the images are decoded, which may be NULL unless `needs_sizes` is set. */
    const fl_decode_opts *decode;
    const char *root, *pattern, *delimiter;
    const char *masks, *mask_suffix, *mask_column, *image_suffix;
    const char *subset;
    fl_texts box_columns;
    fl_source_box_format box_format;
    fl_source_box_unit box_coordinates;
    fl_ints flip_order;
    fl_object_order object_order;
    int min_keypoints;
    bool keep_crowds, keep_class_ids, drop_difficult, drop_empty, one_based_corners;
    const char *index_cache;
    int64_t index_cache_size; /* -1 unless it is given */
    int64_t max_file_size;
    fl_split_opts split;
    const fl_field_opts *fields;
    const fl_condition *conditions;
    int field_count, condition_count;
    /* With parts, `path` is NULL or names a listing that was saved from them. */
    const struct fl_source_opts *parts;
    int part_count;
    bool has_own_classes; /* of a part that does not take those of the whole */
    double weight;        /* of a part; 0 in every part if they are joined */
    /* No option: what the paths lead into, or NULL for the file system. */
    const fl_storage *storage;
    /* No option: the descriptor of the file in memory that keeps the listing for all the daemons of
     * a run (see launch.h), or 0. */
    int run_listing;
    /* No option: how many fields a layout is not shown, since they are paired by name afterwards.
     */
    int pairs_by_name;
} fl_source_opts;

extern const fl_option fl_source_options[];

/* What a part has besides those. */
extern const fl_option fl_source_part_options[];

/* For messages: the path, or "source.parts". NULL if the source names no dataset. */
static inline const char *fl_source_name(const fl_source_opts *opts)
{
    return opts->path || opts->part_count == 0 ? opts->path : "source.parts";
}

/* The declared field of that name, or NULL. */
const fl_field_opts *fl_source_find_field(const fl_source_opts *opts, const char *name);

/* Whether its key is `label` or `class`, which stand for the sample's label in a source that has no
 * other column of that name. */
bool fl_selector_may_be_label(const fl_source_opts *opts, const fl_field_opts *selector);

enum { FL_MAX_SELECTORS = FL_MAX_CONDITIONS + 1 };

/* Gives the keys of `where` and `split.group`, and returns their number. The `from` of one that
 * names a declared field is that field's. */
int fl_source_selectors(const fl_source_opts *opts, fl_field_opts selectors[FL_MAX_SELECTORS]);

/* The same for `size_columns`, which never hold labels. */
int fl_source_size_selectors(const fl_source_opts *opts, fl_field_opts selectors[2]);
bool fl_selector_is_of_size(const fl_field_opts *selector);

/* Gives `opts` as a layout needs them, in `arena`: with the selectors after the fields, other than
 * those that stand for a declared field or for the label. */
fl_status fl_source_add_selectors(const fl_source_opts *opts, fl_arena *arena,
                                  const fl_source_opts **extended, fl_error *err);

/* Gives the path and the options that shape a listing, as names and values by turns, in `arena`.
 * Those that are not set, or have their defaults, are left out. */
fl_status fl_source_record(const fl_source_opts *opts, bool makes_paths_absolute, fl_arena *arena,
                           fl_texts *record, fl_error *err);

/* The value of that option in a record, or NULL. */
const char *fl_source_recorded(fl_texts record, const char *name);

/* Whether both paths exist, and lead to one file or folder. */
bool fl_source_is_same_object(const fl_storage *storage, const char *path, const char *other_path);

/* Refuses, by its name, an option that is set and differs from a saved listing's record. `classes`
 * are the listing's. */
fl_status fl_source_check_record(const fl_source_opts *opts, fl_texts record, fl_texts classes,
                                 fl_error *err);
