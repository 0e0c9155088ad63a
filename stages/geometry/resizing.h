/* What the resizing stages share: the options that choose a method, and the ops that follow. */
#pragma once

#include "stages/stage.h"

/* In the order of `fl_antialias_names`. */
typedef enum { FL_ANTIALIAS_AUTO, FL_ANTIALIAS_ON, FL_ANTIALIAS_OFF } fl_antialias;

extern const char *const fl_antialias_names[];

/* The first member of each resizing stage's options. */
typedef struct {
    fl_ints mode;
    bool align_corners;
    int align_mode;
    fl_antialias antialias;
} fl_resizing;

#define FL_RESIZING_OPTIONS FL_RESIZING_OPTIONS_WITH("bilinear")

#define FL_RESIZING_OPTIONS_WITH(default_mode)                                                     \
    FL_OPT(fl_resizing, mode, ENUMS, .def = (default_mode), .names = fl_resize_mode_names,         \
           .help = "the interpolation; from a list, one is picked at random for each image"),      \
        FL_OPT(                                                                                    \
            fl_resizing, align_corners, BOOL, .def = "false",                                      \
            .help =                                                                                \
                "align the centers of the input's and the output's corner pixels, as in PyTorch"), \
        FL_OPT(fl_resizing, align_mode, INT, .def = "0", .max = 1,                                 \
               .help = "1 turns off the half-pixel offset of bilinear interpolation, as in "       \
                       "PaddlePaddle"),                                                            \
        FL_OPT(fl_resizing, antialias, ENUM, .def = "auto", .names = fl_antialias_names,           \
               .help = "antialias as Pillow does; auto does so if the mode and the alignment "     \
                       "options allow it")

/* Refuses options that do not go together under any of the modes. */
fl_status fl_resizing_check(const fl_resizing *resizing, fl_error *err);

/* Refuses a `max_size` that would always override `size`. */
fl_status fl_resizing_check_max(int size, int max_size, fl_error *err);

/* The `is_fixed` of a resizing stage that draws no size. */
bool fl_resizing_is_fixed(const void *opts);

/* Draws the mode, notes it, and appends the ops that resize the image to `out`. */
fl_status fl_resizing_draw(const fl_resizing *resizing, fl_draw *draw, fl_size out, fl_error *err);

void fl_note_size(fl_draw *draw, fl_size size);
