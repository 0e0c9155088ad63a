/* Conversions to fewer channels, in place and with Pillow's rounding. The stride stays. */
#pragma once

#include "stages/option.h"

/* RGBA to RGB: blends on a background of one or three levels, or drops alpha if there are none. */
void fl_color_remove_alpha(fl_patch *patch, fl_ints background);

/* CMYK as JPEG files hold it, where 255 means no ink, to RGB. */
void fl_color_from_inks(fl_patch *patch);

/* RGB to the luma of ITU-R BT.601. Unlike the others, it takes every dtype. */
void fl_color_to_grey(fl_patch *patch);
