/* The arithmetic by which the stages of this folder choose sizes and boxes. It follows torchvision,
 * or PaddleClas where a recipe asks for that, down to the rounding, so that the same draws give the
 * same box. The stages then append crops, flips, resamples and warps to the plan. */
#pragma once

#include "kernels/base/image.h"
#include "stages/random/rng.h"

/* Which library's rounding decides a size or a box. */
typedef enum {
    FL_RULE_TORCHVISION,
    FL_RULE_PADDLECLAS,
    /* These decide only the size of a resize. */
    FL_RULE_SHORTEST_SIZE, /* torchvision's RandomShortestSize */
    FL_RULE_DETR,
    FL_RULE_HUGGINGFACE,
} fl_rule;

/* Indexed by rule, ending in NULL: those for boxes, and those for fl_shorter_side. */
extern const char *const fl_rule_names[];
extern const char *const fl_size_rule_names[];

#define FL_SIZE_RULE_OPTION(owner)                                                      \
    FL_OPT(owner, rule, ENUM, .def = "torchvision", .names = fl_size_rule_names,        \
           .help = "whose rounding gives the sides: torchvision's Resize, PaddleClas, " \
                   "torchvision's RandomShortestSize, DETR, or Hugging Face's DETR processor")

/* Multiplies both sides, and rounds each to at least 1 with a function such as `trunc`. */
fl_size fl_size_scaled(fl_size in, double factor, double (*rounding)(double));

/* The factor that makes `in` as large as fits into `frame`. */
double fl_factor_to_fit(fl_size in, fl_size frame);

/* Indexed by fl_axis, ending in NULL. */
extern const char *const fl_axis_names[];

/* Scales so that the shorter side is `side`, or less if the longer would pass a `max_side` that
 * is not 0. */
fl_size fl_shorter_side(fl_size in, int side, int max_side, fl_rule rule);

/* Scales so as to cover `box` exactly along one axis, with the rounding of kohya's scripts. */
fl_size fl_covering_size(fl_size in, fl_size box);

/* The box reaches outside an image that is smaller than `size`. */
fl_rect fl_center_box(fl_size in, fl_size size, fl_rule rule);

/* torchvision's box with this share of the area and this width over height; false if that does
 * not fit. */
bool fl_box_of_area(fl_size in, double share, double ratio, fl_size *box);

/* How many such boxes torchvision draws before it gives up. */
enum { FL_BOX_ATTEMPTS = 10 };

/* Draws where a box that fits lies. */
fl_rect fl_place_anywhere(fl_rng *rng, fl_size in, fl_size box);

/* What torchvision crops when no box fitted: the largest centred one within the ratios. */
fl_rect fl_fallback_box(fl_size in, double min_ratio, double max_ratio);
