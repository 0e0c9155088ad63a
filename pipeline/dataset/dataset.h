/* A dataset is an ordered list of samples, each with a value in every column.
 *
 *     layouts/      which samples there are           fill a builder, which is written as a
 *     containers/   where members lie in an object    listing/ file. A dataset maps that file,
 *     ../storage/   objects and ranges of bytes       and a filter, a split or a limit keeps rows.
 *
 * The file is one that `feedline index` saved, or else it lies in memory. There the daemons of a
 * run share it, so the first of them lists the source and the others, also after a restart, do not.
 */
#pragma once

#include <limits.h>

#include "kernels/base/tensor.h"
#include "pipeline/dataset/listing/listing.h"
#include "pipeline/support/log.h"

/* One sample's label: an int64 with 0 columns, or a float32 row of that many. */
typedef struct {
    fl_dtype dtype;
    int columns;
} fl_label_format;

/* Its samples are fixed once it is open, and any thread may use it. */
typedef struct fl_dataset fl_dataset;

/* Lists the source or opens its listing, telling `log` what was left out. `opts` must outlast the
 * dataset. A source that is absent, malformed or empty gives FL_ERR_VALUE. */
fl_status fl_dataset_open(const fl_source_opts *opts, const fl_log *log, fl_dataset **dataset,
                          fl_error *err);
void fl_dataset_destroy(fl_dataset **dataset);

/* Lists the whole source, whatever its split and limit, and saves the listing as `file`, in one
 * step. Refuses to replace a file that is not a listing. */
fl_status fl_dataset_save_listing(const fl_source_opts *opts, const fl_log *log, const char *file,
                                  fl_error *err);

/* For messages: the path, or "source.parts". */
const char *fl_dataset_name(const fl_dataset *dataset);

/* At least 1. */
int64_t fl_dataset_size(const fl_dataset *dataset);

/* The source's size, and a sample's index in it, before `where`, `split` and `limit` left any out.
 */
int64_t fl_dataset_listed_size(const fl_dataset *dataset);
int64_t fl_dataset_listed_index(const fl_dataset *dataset, int64_t index);

/* For the code of this folder, which chooses rows, unites parts and reads values. */
const fl_listing *fl_dataset_listing(const fl_dataset *dataset);
const fl_source_opts *fl_dataset_opts(const fl_dataset *dataset);
bool fl_dataset_is_saved(const fl_dataset *dataset);

/* The samples of one of `source.parts` lie together, after those of the part before it. */
typedef struct {
    const char *path;
    int64_t end; /* the index after its last sample */
    float share; /* of the draws */
} fl_mixed_part;

/* Gives the parts and returns their number, which is 0 unless they are mixed by weight. */
int fl_dataset_mixture(const fl_dataset *dataset, const fl_mixed_part **parts);

/* How many faults, each told to the log, cost the source samples: a cut shard, a missing label. */
int64_t fl_dataset_faults(const fl_dataset *dataset);

/* Covers the ordered relative names, the labels and the declared inline values, not where the
 * dataset lies. */
uint64_t fl_dataset_fingerprint(const fl_dataset *dataset);

/* The fingerprint that release 0.1.0 gave these same samples and labels, under the same split and
 * limit. States and addresses that hold it are accepted too. It differs from the one above only for
 * shards that repeat each other's names and labels, whose order the release's formula could not
 * see. */
uint64_t fl_dataset_former_fingerprint(const fl_dataset *dataset);

/* NULL, unless release 0.1.0 may have listed other samples from this source. Then it is a clause
 * that says why, such as "release 0.1.0 took this list's first rows for a header", for the message
 * that refuses a state. It lasts as long as the dataset. */
const char *fl_dataset_correction(const fl_dataset *dataset);

/* Class names by label; empty if the labels have none. */
fl_texts fl_dataset_classes(const fl_dataset *dataset);

/* NULL unless the images have annotated objects. fl_dataset_value gives a sample's annotation from
 * its column, for fl_annotation_decode. It lasts as long as the dataset. */
const fl_annotations *fl_dataset_annotations(const fl_dataset *dataset);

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
    const char
        *type; /* of the field that a typed table's column is without being declared, or NULL */
} fl_column;

enum { FL_NO_COLUMN = -1 };

/* Every dataset has an image column, which is a reference, and a numeric label column. */
int fl_dataset_find_column(const fl_dataset *dataset, fl_column_role role);
int fl_dataset_column_count(const fl_dataset *dataset);
fl_column fl_dataset_column(const fl_dataset *dataset, int column);

/* Where the values of one of `source.fields` lie. Fields may share a column. */
typedef struct {
    int column;
    const char *key; /* NULL for the whole value, or else a dotted path within it as JSON */
} fl_field_source;

fl_field_source fl_dataset_field_source(const fl_dataset *dataset, int field);

/* The column is FL_NO_COLUMN if the listing has none for that `from`. */
fl_field_source fl_dataset_find_source(const fl_listing *listing, const char *from);

/* The same for a declared field or a selector. A pair may have a column of its own. */
fl_field_source fl_dataset_find_field(const fl_listing *listing, const fl_field_opts *field);

/* Ends a message that has named a column with the columns that the dataset does have. */
fl_status fl_dataset_refuse_column(const fl_dataset *dataset, fl_error *err);

/* Checks the sample's part of the listing, and fails with FL_ERR_MISMATCH if that is damaged, or if
 * any value that was looked at before was. A damaged value reads as a blank, so call this or
 * fl_dataset_read_value, which does the same, before you deliver any of the sample's values. */
fl_status fl_dataset_verify(const fl_dataset *dataset, int64_t index, fl_error *err);

/* Of an inline column. It lasts as long as the dataset, and its data is NULL if it is absent. */
fl_bytes fl_dataset_value(const fl_dataset *dataset, int column, int64_t index);

/* Whether the listing has a value, or a file's name, for the sample. It does not block. */
bool fl_dataset_lists_value(const fl_dataset *dataset, int column, int64_t index);

/* Reads the value of a reference column; blocks. Only a declared field's can be absent, which is no
 * failure. Fails with FL_ERR_MISSING, with FL_ERR_BAD_SAMPLE for a value that is over the size
 * limit or not a regular file, with FL_ERR_MISMATCH for a container that has changed or a damaged
 * listing, or with FL_ERR_IO, which is worth retrying. The message gives the reason without the
 * location. For images, see sample_file.h. */
fl_status fl_dataset_read_value(const fl_dataset *dataset, int column, int64_t index,
                                fl_buffer *bytes, bool *is_present, fl_error *err);

/* Gives the size that the listing claims for the decoded image, if it knows one. It reads no file,
 * and the image may prove to have another. See sizes/image_sizes.h. */
bool fl_dataset_image_size(const fl_dataset *dataset, int64_t index, fl_size *size);

/* For a column whose names follow from the images': writes the name under its root. */
char *fl_dataset_derive_name(const fl_dataset *dataset, int column, int64_t index,
                             char name[PATH_MAX + 1]);

/* Writes where a person would find a reference's value, cut to fit, and returns `out`. */
char *fl_dataset_locate(const fl_dataset *dataset, int column, int64_t index, char *out,
                        size_t out_size);

/* Whether any of some evenly spaced samples, the first and the last among them, has a value behind
 * a URL. Looking at all would slow the opening of a long listing. */
bool fl_dataset_seems_remote(const fl_dataset *dataset);

/* The bytes between where two samples' images begin: INT64_MAX if they are in different containers,
 * and 0 if each is a file of its own. */
int64_t fl_dataset_distance(const fl_dataset *dataset, int64_t index, int64_t other);

/* Short for the label column's format, and for copying a value of it. */
fl_label_format fl_dataset_label_format(const fl_dataset *dataset);
void fl_dataset_label(const fl_dataset *dataset, int64_t index, void *label);
