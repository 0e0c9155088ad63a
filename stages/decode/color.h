/* Conversions of colors, in place and with Pillow's rounding. The stride stays. */
#pragma once

#include "stages/option.h"

/* Undoes premultiplication, for grey or RGB that is followed by alpha. */
void fl_color_divide_by_alpha(const fl_patch *patch);

/* RGBA to RGB: blends on a background of one or three levels, or drops alpha if there are none. */
void fl_color_remove_alpha(fl_patch *patch, fl_ints background);

/* CMYK as JPEG files hold it, where 255 means no ink, to RGB. */
void fl_color_from_inks(fl_patch *patch);

/* RGB to the luma of ITU-R BT.601. Unlike the others, it takes every dtype. */
void fl_color_to_grey(fl_patch *patch);
