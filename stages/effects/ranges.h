/* The stages of this folder change colors as Albumentations' transforms do, and mostly through
 * OpenCV's arithmetic; docs/reference/albumentations.md lists how close each comes. Those of
 * ../spatial are its geometry.
 *
 * This header is for their options that are ranges of whole numbers. */
#pragma once

#include "stages/stage.h"

static inline fl_status fl_check_whole(const char *name, fl_range range, fl_error *err)
{
    if (range.low != trunc(range.low) || range.high != trunc(range.high))
        return fl_fail(err, FL_ERR_VALUE, "%s is [%g, %g], but must be whole numbers", name,
                       range.low, range.high);
    return FL_OK;
}

static inline fl_status fl_check_odd(const char *name, fl_range range, fl_error *err)
{
    if (fmod(range.low, 2) != 1 || fmod(range.high, 2) != 1)
        return fl_fail(err, FL_ERR_VALUE, "%s is [%g, %g], but both ends must be odd", name,
                       range.low, range.high);
    return FL_OK;
}

/* Both ends are included. */
static inline int fl_draw_whole(fl_draw *draw, fl_range range)
{
    return (int)fl_rng_int(&draw->rng, (int)range.low, (int)range.high);
}

/* Draws and notes the odd side of a square, and gives its radius. */
static inline int fl_draw_radius(fl_draw *draw, fl_range sides)
{
    int radius = fl_draw_whole(draw, (fl_range){(sides.low - 1) / 2, (sides.high - 1) / 2});
    fl_note(draw, "{s:i}", "kernel_size", 2 * radius + 1);
    return radius;
}

#define FL_KERNEL_SIZE_OPTION(owner, radius)                                              \
    FL_OPT(owner, kernel_size, RANGE, .def = "[3, 7]", .min = 1, .max = 2 * (radius) + 1, \
           .help =                                                                        \
               "the side of the square kernel; each odd number in the range is equally likely")
