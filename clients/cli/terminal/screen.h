/* Lines of styled text that keep within a terminal. All text is escaped on its way out. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "kernels/base/status.h"

typedef enum { FL_PLAIN, FL_BOLD, FL_FAINT, FL_ACCENT, FL_GOOD, FL_WARN, FL_BAD } fl_style;

typedef struct {
    FILE *out; /* NULL only counts rows */
    int width, height;
    bool color, unicode;
    bool overwrites; /* each line erases what an earlier frame left there */
    int row, column;
    int blanks; /* skipped columns, which are written only if text follows them */
} fl_screen;

/* For that stream: its size if it is a terminal, and what NO_COLOR and the locale allow. */
fl_screen fl_screen_of(FILE *out);

/* Text is cut at the right edge, and rows below the last are counted but not written. */
void fl_screen_put(fl_screen *screen, fl_style style, const char *format, ...) FL_PRINTF(3);

/* Exactly `width` columns, aligned left; or to the right, if `width` is negative. */
void fl_screen_cell(fl_screen *screen, fl_style style, int width, const char *format, ...)
    FL_PRINTF(4);

/* After `gap` blanks if it fits the line, or else on the next. */
void fl_screen_phrase(fl_screen *screen, fl_style style, int gap, const char *format, ...)
    FL_PRINTF(4);

/* Breaks lines between words, and ends the last. */
void fl_screen_paragraph(fl_screen *screen, fl_style style, const char *text);

/* `width` columns, of which `share` is filled from the left. */
void fl_screen_bar(fl_screen *screen, fl_style style, int width, double share);

/* One column, of which `share` is filled from below. */
void fl_screen_level(fl_screen *screen, fl_style style, double share);

void fl_screen_newline(fl_screen *screen);

/* The columns that the text takes once it is escaped. */
int fl_screen_measure(const char *text);
