/* What the text of a label list's first rows says about where its samples start, below any title
 * and header.
 *
 * A row that names an image or has an id with a digit is plainly a sample. A row of words, such as
 * alice,cat, looks just like a header, and is judged by how it compares with the rows below it.
 * Where that settles nothing, the start is marked as a guess. These rules never look at files. The
 * caller does, to find further plain samples and to settle a guess. */
#pragma once

#include "pipeline/dataset/layouts/lists/csv.h"
#include "pipeline/dataset/listing/builder.h"

enum { FL_HEAD_ROWS = 100 };

/* The list's first rows, as one delimiter splits them. */
typedef struct {
    const fl_source_opts *opts;
    fl_csv_row rows[FL_HEAD_ROWS];
    int count;
    char delimiter;
    fl_error fault; /* that ended the reading, if any */

    /* The columns that source.fields names may hold any text, so the rows' `cells` have them blank,
     * unless they also hold the paths or source.columns names them. */
    int field_columns[FL_MAX_DECLARED_FIELDS];
    int header; /* the row that has the headings that source.fields names, or -1 */

    /* What the functions below find out. */
    int path_column;
    int first;            /* the first row of data, or `count` */
    bool is_guess;        /* that row may as well be a header */
    bool is_below_header; /* but another header lies above it */
    bool names_images;    /* the paths end in images' extensions, as opposed to being ids */
    bool has_files;       /* the caller has found the first plain sample's file */
    int first_plain;      /* the first row that is plainly a sample, or `count` */
} fl_list_head;

/* Gives the paths an empty heading where the header names only the columns after them, as CelebA's
 * does. The new row lies in `arena`. */
fl_status fl_list_head_complete_header(fl_list_head *head, fl_arena *arena, fl_error *err);

/* Counts the empty cells at a row's end as cells, in the columns that some row fills. */
void fl_list_head_keep_blanks(fl_list_head *head);

/* Starts the data at the first plain sample. `heads` has one for each delimiter in question, in the
 * order of FL_LIST_DELIMITERS. */
void fl_list_heads_find_plain_start(fl_list_head *heads, int count);

/* The same, but then moves the start up to the first row of words that is a sample. */
void fl_list_heads_find_start(fl_list_head *heads, int count);

/* That second step for one head, whose delimiter is known to be right. */
void fl_list_head_include_word_rows(fl_list_head *head);

/* Whether the recipe names headings, which leaves no doubt about where the data start. */
bool fl_list_head_has_named_header(const fl_list_head *head);

/* The column in which the row would have its id. */
int fl_list_id_column(const fl_list_head *head, const fl_csv_row *row);

/* Whether the row has spaces or a blank line below it, as titles tend to. */
bool fl_list_looks_like_title(const fl_list_head *head, const fl_csv_row *row);

/* Whether the cell is a usual heading for paths or ids, such as file_name. */
bool fl_list_is_path_heading(const char *cell);

/* The same for labels, such as class_name. */
bool fl_list_is_label_heading(const char *cell);

/* The column that has this heading, or else this number counted from 1, or -1. `header` may be
 * NULL. */
int fl_list_find_column(const fl_csv_row *header, const char *wanted);

/* Whether source.columns gives the path's column by its heading. */
bool fl_list_is_path_column_named(const fl_source_opts *opts);

/* Whether the data's first column, which has no heading, only numbers the rows, as pandas writes
 * it. The ids are then in `headed`, the first column that has one. */
bool fl_list_head_has_row_index(const fl_list_head *head, int headed);

/* The files that cells name, in list_files.c */

/* The sample's name for a path cell: `source.pattern` applied, and Windows' backslashes turned. */
fl_status fl_list_sample_name(const fl_source_opts *opts, const char *cell, char name[PATH_MAX],
                              fl_error *err);

/* Finds whether there is a regular file of that name under the listing's root. Failing storage is
 * an error, and not a missing file. */
fl_status fl_list_look_for(const fl_builder *builder, const char *name, bool *exists,
                           fl_error *err);

/* Makes the absolute paths of images, and likewise of masks, start from their root if they exist
 * only there. A few files decide it for the whole list. Tells the log if no image is found. */
fl_status fl_list_find_files(fl_builder *builder, const fl_log *log, fl_error *err);

/* The same as fl_list_look_for, for the file that a cell would name. */
fl_status fl_list_look_for_cell(const fl_builder *builder, const fl_csv_row *row, int column,
                                bool *exists, fl_error *err);

/* Declared fields, in list_fields.c */

/* Keeps only the heads whose delimiters suit the fields best, and blanks the fields' cells in them.
 * Refuses a field that has no column. */
fl_status fl_list_fields_set_aside(const fl_builder *builder, fl_list_head *heads, int *count,
                                   fl_error *err);

bool fl_list_is_field_column(const fl_list_head *head, int column);

/* -1 without fields. */
int fl_list_last_field_column(const fl_list_head *head);

/* In the order of the list's columns, so that the order of the fields does not matter. `header` may
 * be NULL. */
fl_status fl_list_fields_add_columns(fl_builder *builder, const fl_list_head *head,
                                     const fl_csv_row *header, fl_error *err);
