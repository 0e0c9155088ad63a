/* The rows of a text file of separated cells, read through libcsv without holding the file. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"
#include "stages/option.h"

/* A space comes last because the others' cells may hold spaces. */
#define FL_LIST_DELIMITERS "\t,; "

typedef struct {
    int64_t line;   /* where the row starts, counted from 1 */
    fl_texts cells; /* trimmed; at least one, and the last is not empty */
    int written;    /* `cells.at` has this many, if the empty ones at the end are counted too */
    /* Only with `has_free_text`: the cells as they were written, empty ones at the end included. */
    fl_texts verbatim;
} fl_csv_row;

/* A row may end in empty cells, which are not among its `cells`. */
static inline const char *fl_csv_cell(const fl_csv_row *row, int column)
{
    return column < row->cells.count ? row->cells.at[column] : "";
}

typedef struct {
    /* A space stands for any run of spaces and tabs. */
    char delimiter;
    /* With a space as delimiter: all up to an image's extension is one cell, spaces included. */
    bool path_leads;
    /* Cells may be long and run over several lines. A stray quote could then swallow rows unseen,
     * so a quoted cell has to end at its closing quote. */
    bool has_free_text;
    bool is_padded; /* the blanks around a cell that has no quotes are no part of its free text */
    int64_t first_line; /* rows that start above it are passed over */
    int64_t max_rows;   /* 0 for all */
    /* The row lasts for the call. A failure ends the reading and gains the line's number. */
    fl_status (*visit)(void *context, const fl_csv_row *row, fl_error *err);
    void *context;
} fl_csv_reading;

/* Visits the rows that are not blank. */
fl_status fl_csv_read(const fl_storage *storage, const char *path, const fl_csv_reading *reading,
                      fl_error *err);

/* Programs write a cell's outer spaces without quotes, while people type a space after each comma.
 * The header tells the two apart, and so decides `is_padded`. It may be NULL. */
bool fl_csv_header_is_padded(const fl_csv_row *header);

/* Reads the value of `source.OPTION`: one character, or its name. */
fl_status fl_csv_separator(const char *option, const char *text, char *separator, fl_error *err);

/* For cells that are used: a line break in a path or a name means that rows were swallowed. */
fl_status fl_csv_check_one_line(const char *cell, fl_error *err);

/* Reads a file of one column, such as class names, into `arena`. It must have a row. */
fl_status fl_csv_read_lines(const char *path, fl_arena *arena, fl_texts *lines, fl_error *err);
