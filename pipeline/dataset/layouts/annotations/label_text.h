/* The lines and numbers of the small text files in which annotations are kept. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

typedef struct {
    char *rest;
    int number; /* of the line that was taken last, from 1 */
} fl_lines;

/* Copies the text into `arena`, without a byte-order mark. Refuses what is no plain text. */
fl_status fl_lines_start(fl_lines *lines, fl_bytes text, fl_arena *arena, fl_error *err);

/* The next line without the blanks around it, or NULL after the last. It may be empty, and the
 * caller may write to it. A line ends in LF, CR LF or CR. */
char *fl_lines_next(fl_lines *lines);

/* Reads a finite decimal number that fills the text. */
fl_status fl_label_number(const char *text, double *value, fl_error *err);
