/* A listing is the table of a dataset's samples: a row for each sample, and a column for each thing
 * that is known about it. Layouts fill a builder, the builder is written as one file, and every
 * dataset is served from such a file, mapped read-only. docs/internals/listing.md gives its format.
 *
 * - Opening takes no time for each sample, since all that describes the whole is stored.
 * - The file is not trusted. Its description is checked when it opens, and each block of its
 * columns when that is first used. Offsets and labels are also checked at every use, since a file
 * could be wrong and still have the right checksums.
 * - A value that fails a check is never given out. The caller gets a blank in its place, and
 *   fl_listing_check_damage fails from then on. */
#pragma once

#include <stdatomic.h>

#include "pipeline/dataset/containers/container.h"
#include "pipeline/dataset/listing/annotations.h"
#include "pipeline/dataset/listing/source.h"
#include "pipeline/storage/local.h"

/* Listing files store the values of these two enums, so only ever append. */
typedef enum {
    FL_COLUMN_IMAGE,
    FL_COLUMN_LABEL,
    FL_COLUMN_MASK,
    FL_COLUMN_FIELD,
    FL_COLUMN_ANNOTATION
} fl_column_role;

typedef enum {
    FL_ENCODING_TEXT,    /* inline bytes, in `texts` */
    FL_ENCODING_INT64,   /* one in `rows` */
    FL_ENCODING_FLOAT32, /* `width` of them in `rows` */
    FL_ENCODING_FILE,    /* `texts` has the file's name, which starts from `root` */
    FL_ENCODING_MEMBER,  /* `texts` has the member's name after `root`, and `rows` its fl_extent */
    FL_ENCODING_DERIVED, /* a file under `root`, named as the image but with `suffix` */
    FL_ENCODING_COUNT
} fl_encoding;

typedef struct {
    const char *name;
    fl_column_role role;
    fl_encoding encoding;
    int width;
    int number; /* of the label list's column that it came from, counted from 1; or 0 */
    const char *root, *suffix; /* a field's suffix, if it has one, is its key within JSON */
    /* Of a typed table's column: the field type that it is delivered as without being declared.
     * Otherwise empty. */
    const char *type;
    bool is_undeclared; /* no field named it when it was listed, so no fingerprint covers it */
    fl_bytes texts;     /* each followed by a NUL; an absent one takes no bytes at all */
    fl_bytes ends;      /* a uint64_t for each row: where its text ends */
    fl_bytes rows;      /* the same number of bytes for each row */
} fl_listing_column;

/* The first column is the image and the second the label. A mask and declared fields may follow,
 * and last the annotations. */
enum { FL_MAX_FIELD_COLUMNS = 48, FL_MAX_COLUMNS = 4 + FL_MAX_FIELD_COLUMNS };

/* One of `source.parts`. Its rows follow those of the part before it. */
typedef struct {
    int64_t end;        /* the row after its last */
    float share;        /* of the draws; 0 in every part if they are joined and not mixed */
    fl_texts options;   /* that it was made with; see fl_source_record */
    const char *choice; /* spells the options by which its rows and fields were chosen */
} fl_listing_part;

typedef struct fl_listing_file fl_listing_file;

/* Any thread may use it. */
typedef struct {
    int64_t size; /* at least 1 */
    int column_count;
    fl_listing_column columns[FL_MAX_COLUMNS];
    int64_t container_count;
    fl_container *containers;
    bool covers_lengths;  /* names may not tell the images apart, so the fingerprint has their sizes
                           */
    bool has_twin_shards; /* two shards could swap places without changing any name or label */

    fl_texts classes;
    fl_texts label_headings; /* of a table's label columns, if it has headings; or empty */
    int64_t largest_label;   /* at least the last class's */
    uint64_t fingerprint, former_fingerprint;
    int64_t faults;
    const char *correction; /* empty if there is none; see fl_dataset_correction */
    fl_texts notes;         /* what the log was told while the source was listed */
    fl_texts warnings;      /* the same, about what is probably a mistake */
    fl_texts options;       /* that it was made with; see fl_source_record */

    int64_t part_count; /* 0 unless it unites `source.parts` */
    const fl_listing_part *parts;

    fl_annotations annotations;

    fl_listing_file *file; /* NULL for a view of a builder, which needs no checks */
} fl_listing;

/* Whether a file that starts with these bytes is a listing, of whatever version. */
bool fl_listing_has_magic(fl_bytes start);

/* Takes the mapping, also on failure. `name` is for later messages, and must outlast the listing.
 * Gives FL_ERR_VALUE for a file that is damaged, foreign or of a later version. */
fl_status fl_listing_open(fl_mapped_file *mapping, const char *name, fl_listing *listing,
                          fl_error *err);

/* Also for a zeroed one. */
void fl_listing_close(fl_listing *listing);

/* Writes the view of a builder to an empty file. So as not to hold the columns twice, it gives
 * their memory back to the system as it goes, and they are unspecified afterwards. */
fl_status fl_listing_write(const fl_listing *listing, int descriptor, fl_error *err);

/* The position of the inline column of exactly that name, or -1. */
int fl_listing_find_inline(const fl_listing *listing, const char *name);

/* Of a column's `rows`; 0 if it has none. */
size_t fl_listing_row_size(const fl_listing_column *column);

static inline bool fl_listing_has_texts(const fl_listing_column *column)
{
    return column->encoding == FL_ENCODING_TEXT || column->encoding == FL_ENCODING_FILE ||
           column->encoding == FL_ENCODING_MEMBER;
}

/* Of a column that has texts. The data is NULL if it is absent, which only a field's can be. */
fl_bytes fl_listing_text(const fl_listing *listing, int column, int64_t row);

/* The row's label: an int64_t, or floats. */
const void *fl_listing_label(const fl_listing *listing, int64_t row);

/* Of a column of members. */
fl_extent fl_listing_extent(const fl_listing *listing, int column, int64_t row);

/* False once the file has been overwritten, when even touching its values could raise SIGBUS. */
bool fl_listing_is_readable(const fl_listing *listing);

/* Fails with FL_ERR_MISMATCH if any check so far has failed, or if the file has been overwritten.
 */
fl_status fl_listing_check_damage(const fl_listing *listing, fl_error *err);

/* The same, after checking all of the row's values. */
fl_status fl_listing_check_row(const fl_listing *listing, int64_t row, fl_error *err);
