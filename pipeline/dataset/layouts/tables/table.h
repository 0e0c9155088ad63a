/* A typed table: named columns with a type each, as Parquet, Arrow, JSON Lines and data frames
 * have them. It lies in memory only while a source is listed.
 *
 *     table_files.c    which files make the table
 *     text_tables.c    reads JSON Lines, and an image folder's metadata.csv
 *     pyarrow.c        has pyarrow turn Parquet and Arrow files into a column file
 *     column_file.c    reads a column file, from there or from the trainer
 *     table_columns.c  chooses the image's and the labels' columns
 *     table_labels.c   makes labels of those columns
 *     table_boxes.c    makes annotations of the columns of boxes
 *     table_layout.c   turns the rows into samples
 *
 * - Sample N is row N. No row is left out here, since users look rows up by `indices`, unless it
 *   is for its boxes. `image_ids` then still names it.
 * - Small values are kept as text, which is how a label list has them, so both share the code for
 *   labels and fields. Bytes are never copied: their cells say where they lie.
 *
 * docs/internals/tables.md has the exchange with Python. */
#pragma once

#include "pipeline/dataset/containers/parquet/parquet.h"
#include "pipeline/dataset/listing/builder.h"

enum { FL_MAX_TABLE_COLUMNS = 4096 };

typedef enum {
    FL_CELLS_NULL, /* no value has shown the type */
    FL_CELLS_BOOLEAN,
    FL_CELLS_INTEGER,
    FL_CELLS_REAL,
    FL_CELLS_TEXT,
    FL_CELLS_INTEGERS, /* this and the next three are written as JSON */
    FL_CELLS_REALS,
    FL_CELLS_TEXTS,
    FL_CELLS_JSON,
    FL_CELLS_BYTES,
} fl_cell_type;

/* By type, ending in NULL. Column files and messages use them. */
extern const char *const fl_cell_type_names[];

static inline bool fl_cells_are_lists(fl_cell_type type)
{
    return type == FL_CELLS_INTEGERS || type == FL_CELLS_REALS || type == FL_CELLS_TEXTS;
}

/* The part of a column of bytes that lies in one Parquet file. */
typedef struct {
    int container;
    int64_t first_row;
    const fl_parquet_chunk *chunks;
    size_t chunk_count;
} fl_parquet_span;

/* The classes that the integers under a key of a struct stand for. */
typedef struct {
    const char *key;
    fl_texts classes;
} fl_keyed_classes;

typedef struct {
    const char *name;
    fl_cell_type type;
    int keyed_class_count;
    const fl_keyed_classes *keyed_classes;
    fl_texts classes;     /* that its integers stand for, or that its texts are among */
    bool is_image;        /* Hugging Face's pair: the extents are the bytes, the texts the path */
    bool is_large;        /* too costly to locate unless the recipe names it */
    const char *omission; /* NULL, or why it has no cells */
    /* Rows past the end of its arrays are null, as is an extent with a negative size. */
    fl_column_builder cells;
    fl_buffer spans; /* of fl_parquet_span, until fl_table_locate turns them into extents */
} fl_table_column;

/* The rows that came from one file. */
typedef struct {
    int64_t first_row;
    const char *name; /* from the table's folder; empty for a table in memory */
} fl_table_part;

/* Its texts lie in the builder's arena, and the files that hold its bytes are the builder's
 * containers. */
typedef struct {
    fl_builder *builder;
    const fl_log *log;
    int64_t rows;
    fl_buffer columns; /* of fl_table_column */
    fl_buffer parts;   /* of fl_table_part */
    bool has_hashed_containers;
    bool is_csv; /* where 3.0 may be a 3 that a spreadsheet has saved */
} fl_table;

static inline int fl_table_column_count(const fl_table *table)
{
    return (int)(table->columns.size / sizeof(fl_table_column));
}

/* It lasts until a column is added. */
static inline fl_table_column *fl_table_column_at(const fl_table *table, int position)
{
    return (fl_table_column *)table->columns.data + position;
}

/* Adds a column of nulls. */
fl_status fl_table_add_column(fl_table *table, fl_bytes name, fl_table_column **column,
                              fl_error *err);

/* The rows that are added from now on come from the file of that name, which must last. */
fl_status fl_table_start_part(fl_table *table, const char *name, fl_error *err);
const fl_table_part *fl_table_part_of(const fl_table *table, int64_t row);

/* Gives the column nulls until it has that many texts, or that many extents. */
fl_status fl_table_pad_texts(fl_table_column *column, int64_t rows, fl_error *err);
fl_status fl_table_pad_extents(fl_table_column *column, int64_t rows, fl_error *err);

/* A NUL follows the text. Its data is NULL for a null. A list of texts is given as JSON, while its
 * cell has the mark of text_list.h, by which fields know it. */
fl_bytes fl_table_text(const fl_table_column *column, int64_t row);

/* Of a column that has been located. The size is negative for a null. */
fl_extent fl_table_extent(const fl_table_column *column, int64_t row);

/* Finds where the values of a column of bytes lie, and records the state of their files; blocks. */
fl_status fl_table_locate(fl_table *table, fl_table_column *column, fl_error *err);

/* Puts the row's place before the error's message. */
fl_status fl_table_fail_at(const fl_table *table, int64_t row, fl_error *err);

void fl_table_free(fl_table *table);

/* Reading. Each function appends rows, and its messages leave naming the file to the caller. */

fl_status fl_table_read_json_lines(fl_table *table, const char *path, fl_error *err);

/* The first row has the headings, of which `heading` is one. If that is NULL, there are several. */
fl_status fl_table_read_csv(fl_table *table, const char *path, const char *heading, fl_error *err);

typedef struct {
    const char *path;
    const char *name;    /* the end of `path` that starts from the table's folder */
    fl_object_info info; /* before it was read */
} fl_table_file;

/* Into an empty table. `files` are those that pyarrow was asked to open. With none, the column file
 * is the trainer's, and FL_TABLE_IN_MEMORY is its path. */
fl_status fl_table_read_column_file(fl_table *table, fl_object object, const fl_table_file *files,
                                    size_t file_count, fl_error *err);

/* Into an empty table. `format` is Parquet or Arrow. Starts a Python process, and waits for it. Its
 * messages do name the file. */
fl_status fl_table_read_with_pyarrow(fl_table *table, fl_source_format format,
                                     const fl_table_file *files, size_t file_count, fl_error *err);
