/* Which of a table's columns hold the images, the masks and the labels. */
#pragma once

#include "pipeline/dataset/layouts/tables/table.h"

/* Positions in the table. */
typedef struct {
    int image;
    int mask; /* or -1 */
    fl_ints labels;
} fl_table_roles;

/* Follows `source.columns` and `source.mask_column`, or else takes the one evident choice. A key
 * within a column of JSON, such as meta.label, becomes a column of its own. A refusal lists the
 * columns. */
fl_status fl_table_choose_roles(fl_table *table, fl_table_roles *roles, fl_error *err);

/* The column that has this name, in any letter case unless one has it exactly, or this number from
 * 1. Otherwise the column of JSON whose name it starts with, and `key` is the rest; else `key` is
 * NULL. -1 if there is none. */
int fl_table_find_column(const fl_table *table, const char *name, const char **key);

/* The same, but refuses a column that is not there or has no cells. `option` is for the message. */
fl_status fl_table_need_column(const fl_table *table, const char *option, const char *name,
                               int *position, const char **key, fl_error *err);
