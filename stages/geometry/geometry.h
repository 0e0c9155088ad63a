/* The arithmetic by which the stages of this folder choose sizes and boxes. It follows torchvision,
 * or another library where a recipe's `rule` asks for that, down to the rounding, so that the same
 * draws give the same box. The stages then append crops, flips, resamples and warps to the plan. */
#pragma once

#include "kernels/base/image.h"
#include "stages/random/rng.h"

/* How a resize that keeps the proportions rounds its sides. */
typedef enum {
    FL_SIZE_TRUNCATE,             /* torchvision's Resize */
    FL_SIZE_ROUND,                /* PaddleClas */
    FL_SIZE_TRUNCATE_BOTH,        /* torchvision's RandomShortestSize */
    FL_SIZE_ROUND_SHORTER,        /* DETR */
    FL_SIZE_ROUND_SHORTER_CAPPED, /* Hugging Face's DETR processor */
    FL_SIZE_ROUND_BOTH,           /* timm's ResizeKeepRatio */
} fl_size_rule;

/* Indexed by rule, ending in NULL. */
extern const char *const fl_size_rule_names[];
extern const char *const fl_size_rule_old_names[];

#define FL_SIZE_RULE_OPTION(owner)                                                               \
    FL_OPT(owner, rule, ENUM, .def = "torchvision", .names = fl_size_rule_names,                 \
           .old_names = fl_size_rule_old_names,                                                  \
           .help = "which library's rounding of the output size to match; the values are, in "   \
                   "order, torchvision's Resize, PaddleClas, torchvision's RandomShortestSize, " \
                   "DETR, Hugging Face's DETR processor and timm's ResizeKeepRatio")

/* How half of an odd margin becomes the offset of a central box. The margin is negative where the
 * box is the larger. */
typedef enum {
    FL_CENTER_HALF_TO_EVEN, /* torchvision, which truncates a negative margin's half */
    FL_CENTER_TRUNCATE,     /* PaddleClas, and Hugging Face's torchvision backend */
    FL_CENTER_FLOOR,        /* Hugging Face's Pillow backend */
} fl_center_rule;

/* Multiplies both sides, and rounds each to at least 1 with a function such as `trunc`. */
fl_size fl_size_scaled(fl_size in, double factor, double (*rounding)(double));

/* The factor that makes `in` as large as fits into `frame`. */
double fl_factor_to_fit(fl_size in, fl_size frame);

/* Indexed by fl_axis, ending in NULL. */
extern const char *const fl_axis_names[];

/* Scales so that the shorter side is `side`, or less if the longer would pass a `max_side` that
 * is not 0. */
fl_size fl_shorter_side(fl_size in, int side, int max_side, fl_size_rule rule);

/* Scales so as to just fit into `frame`, or to just cover it. The side that meets the frame is
 * rounded as fl_shorter_side rounds the shorter one. */
fl_size fl_size_for_frame(fl_size in, fl_size frame, bool covers, fl_size_rule rule);

/* Scales so as to cover `box` exactly along one axis, with the rounding of kohya's scripts. */
fl_size fl_covering_size(fl_size in, fl_size box);

/* The box reaches outside an image that is smaller than `size`. */
fl_rect fl_center_box(fl_size in, fl_size size, fl_center_rule rule);

/* torchvision's box with this share of the area and this width over height; false if that does
 * not fit. */
bool fl_box_of_area(fl_size in, double share, double ratio, fl_size *box);

/* How many such boxes torchvision draws before it gives up. */
enum { FL_BOX_ATTEMPTS = 10 };

/* Draws where a box that fits lies. */
fl_rect fl_place_anywhere(fl_rng *rng, fl_size in, fl_size box);

/* What torchvision crops when no box fitted: the largest centred one within the ratios. */
fl_rect fl_fallback_box(fl_size in, double min_ratio, double max_ratio);
