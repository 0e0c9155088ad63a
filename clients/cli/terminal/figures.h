/* Numbers as people read them. */
#pragma once

/* Returned by value, so that a call can stand in a printf: fl_figure_count(n).text. */
typedef struct {
    char text[40];
} fl_figure;

fl_figure fl_figure_count(double count);          /* 1,281,167 */
fl_figure fl_figure_bytes(double bytes);          /* 1.5 GiB */
fl_figure fl_figure_milliseconds(double seconds); /* 0.42 ms */
fl_figure fl_figure_duration(double seconds);     /* 12 min */
