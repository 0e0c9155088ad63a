/* An ordered list of samples: for each, a name, a label and the way to its bytes. */
#pragma once

#include "kernels/base/buffer.h"
#include "kernels/base/tensor.h"
#include "pipeline/support/log.h"
#include "stages/option.h"

typedef enum { FL_LABELS_AUTO, FL_LABELS_INTEGER, FL_LABELS_REAL, FL_LABELS_NAME } fl_label_type;

typedef enum { FL_PART_TRAIN, FL_PART_VALIDATION } fl_part;

/* The recipe's `source.split` section. */
typedef struct {
    fl_part part; /* -1 without a split */
    int folds, fold;
    int64_t seed;
} fl_split_opts;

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
    fl_texts classes;
    fl_texts columns;
    fl_label_type label_type;
    const char *root, *pattern, *delimiter;
    int skip_rows;
    const char *masks, *mask_suffix, *mask_column;
    const char *index_cache;
    bool allow_missing;
    int limit;
    int64_t max_file_size;
    fl_split_opts split;
    int field_count;
    const fl_field_opts *fields;
} fl_source_opts;

extern const fl_option fl_source_options[];

/* One sample's label: an int64 with 0 columns, or a float32 row of that many. */
typedef struct {
    fl_dtype dtype;
    int columns;
} fl_label_format;

/* Its samples are fixed once it is open, and any thread may use it. */
typedef struct fl_dataset fl_dataset;

/* Lists the source, telling `log` what it left out. `opts` must outlast the dataset. A source
 * that is absent, malformed or empty gives FL_ERR_VALUE. */
fl_status fl_dataset_open(const fl_source_opts *opts, const fl_log *log, fl_dataset **dataset,
                          fl_error *err);
void fl_dataset_destroy(fl_dataset **dataset);

/* At least 1. */
int64_t fl_dataset_size(const fl_dataset *dataset);

/* The source's size, and a sample's index in it, before `split` and `limit` left any out. */
int64_t fl_dataset_listed_size(const fl_dataset *dataset);
int64_t fl_dataset_listed_index(const fl_dataset *dataset, int64_t index);

/* How many faults, each told to the log, cost the source samples: a cut shard, a missing label. */
int64_t fl_dataset_faults(const fl_dataset *dataset);

/* Covers the ordered relative names and the labels, not where the dataset lies. */
uint64_t fl_dataset_fingerprint(const fl_dataset *dataset);

/* The fingerprint that release 0.1.0 gave these same samples and labels, under the same split and
 * limit. States and addresses that hold it are accepted too. It differs from the one above only for
 * shards that repeat each other's names and labels, whose order the release's formula could not
 * see. */
uint64_t fl_dataset_former_fingerprint(const fl_dataset *dataset);

/* NULL, unless release 0.1.0 may have listed other samples from this source. Then it is a clause
 * that says why, such as "release 0.1.0 took this list's first rows for a header", for the message
 * that refuses a state. It lasts as long as the program. */
const char *fl_dataset_correction(const fl_dataset *dataset);

/* Class names by label; empty if the labels have none. */
fl_texts fl_dataset_classes(const fl_dataset *dataset);

/* The number of class names, or else one more than the largest integer label. Refuses labels too
 * large to count classes by. */
fl_status fl_dataset_class_count(const fl_dataset *dataset, int64_t *count, fl_error *err);

/* Writes the path by which a person would find the sample, cut to fit, and returns `out`. */
char *fl_dataset_path(const fl_dataset *dataset, int64_t index, char *out, size_t out_size);

/* A column has one value for each sample. The value is either inline in the listing, or a reference
 * to bytes in storage. */
typedef struct {
    const char *name; /* for messages: "image", "label", "mask", a heading or an extension */
    bool is_reference;
    bool is_numeric; /* its values are arrays as `format` says, and not bytes as they were stored */
    fl_label_format format;
} fl_column;

typedef enum { FL_COLUMN_IMAGE, FL_COLUMN_LABEL, FL_COLUMN_MASK } fl_column_role;

enum { FL_NO_COLUMN = -1, FL_MAX_COLUMNS = 3 + FL_MAX_DECLARED_FIELDS };

/* Every dataset has an image column, which is a reference, and a numeric label column. */
int fl_dataset_find_column(const fl_dataset *dataset, fl_column_role role);
fl_column fl_dataset_column(const fl_dataset *dataset, int column);

/* Where the values of one of `source.fields` lie. Fields may share a column. */
typedef struct {
    int column;
    const char *key; /* NULL for the whole value, or else a dotted path within it as JSON */
} fl_field_source;

fl_field_source fl_dataset_field_source(const fl_dataset *dataset, int field);

/* Of an inline column. It lasts as long as the dataset, and its data is NULL if it is absent. */
fl_bytes fl_dataset_value(const fl_dataset *dataset, int column, int64_t index);

/* Reads the value of a reference column; blocks. Only a declared field's can be absent, which is no
 * failure. Fails with FL_ERR_MISSING, with FL_ERR_BAD_SAMPLE for a value that is over the size
 * limit or not a regular file, with FL_ERR_MISMATCH for a container that has changed, or with
 * FL_ERR_IO, which is worth retrying. The message gives the reason without the location. */
fl_status fl_dataset_read_value(const fl_dataset *dataset, int column, int64_t index,
                                fl_buffer *bytes, bool *is_present, fl_error *err);

/* Writes where a person would find a reference's value, cut to fit, and returns `out`. */
char *fl_dataset_locate(const fl_dataset *dataset, int column, int64_t index, char *out,
                        size_t out_size);

/* The same by role. */
fl_label_format fl_dataset_label_format(const fl_dataset *dataset);
void fl_dataset_label(const fl_dataset *dataset, int64_t index, void *label);
fl_status fl_dataset_read(const fl_dataset *dataset, int64_t index, fl_buffer *bytes,
                          fl_error *err);
bool fl_dataset_has_masks(const fl_dataset *dataset);
fl_status fl_dataset_read_mask(const fl_dataset *dataset, int64_t index, fl_buffer *bytes,
                               fl_error *err);
fl_status fl_dataset_add_mask_path(const fl_dataset *dataset, int64_t index, fl_error *err);
