/* An adjustment is a change to an image that one number describes, such as a brightness factor or
 * an angle. Most stages in this folder only draw such numbers, and adjustment.c turns each into an
 * op. No adjustment changes the image's size. */
#pragma once

#include "stages/stage.h"

/* Beside each, what its value is. */
typedef enum {
    FL_ADJUST_IDENTITY,
    FL_ADJUST_BRIGHTNESS, /* a factor, as are the next three: 1 changes nothing */
    FL_ADJUST_CONTRAST,
    FL_ADJUST_SATURATION,
    FL_ADJUST_SHARPNESS,
    FL_ADJUST_HUE,          /* turns, from -0.5 to 0.5 */
    FL_ADJUST_POSTERIZE,    /* the bits to keep */
    FL_ADJUST_SOLARIZE,     /* the lowest level to invert */
    FL_ADJUST_SOLARIZE_ADD, /* what to add to the levels below 128 */
    FL_ADJUST_INVERT,
    FL_ADJUST_AUTOCONTRAST,
    FL_ADJUST_EQUALIZE,
    FL_ADJUST_ROTATE,      /* degrees, counter-clockwise */
    FL_ADJUST_SHEAR_X,     /* pixels to the left for each row from the top */
    FL_ADJUST_SHEAR_Y,     /* pixels up for each column from the left */
    FL_ADJUST_TRANSLATE_X, /* pixels to the right */
    FL_ADJUST_TRANSLATE_Y, /* pixels down */
} fl_adjustment_kind;

typedef struct {
    fl_adjustment_kind kind;
    fl_sample_mode mode; /* this and `fill` are for those that move pixels */
    double value;
    fl_fill fill;
} fl_adjustment;

/* The largest factor that an option may name. */
enum { FL_MAX_FACTOR = 1000 };

static inline bool fl_adjustment_moves(fl_adjustment_kind kind)
{
    return kind >= FL_ADJUST_ROTATE;
}

/* Appends the adjustment's op, if it needs one. */
fl_status fl_adjust(fl_draw *draw, fl_adjustment adjustment, fl_error *err);

/* Appends the ops of each in turn, and notes them as the list `ops`. */
fl_status fl_adjust_in_turn(fl_draw *draw, const fl_adjustment *list, int count, fl_error *err);
