/* A pair is a declared field of type image or mask, and its file is the sample's partner. It takes
 * the main image's geometry and none of its changes of color.
 *
 * It is the same whole number of times as large as the main image in every sample, before and after
 * each op. So each pixel of the main image stands for one square of the pair's pixels throughout.
 */
#pragma once

#include "stages/fields/field.h"

/* How many times as large as the image the partner is, or 0 if that is no whole number up to
 * FL_MAX_PAIR_SCALE, the same along both axes. */
int fl_pair_scale_of(fl_size partner, fl_size image);

/* A partner that is not `scale` times as large is FL_ERR_BAD_SAMPLE, with both sizes. */
fl_status fl_pair_check_size(int scale, fl_size partner, fl_size image, fl_error *err);

/* The `follow` of both types, and the end of their `probe`. */
fl_status fl_pair_follow(const fl_field *field, const fl_plan *image, fl_dtype dtype, fl_plan *own,
                         fl_error *err);
fl_status fl_pair_probe(const fl_field *field, const fl_field_input *input, fl_decoder *decoder,
                        const fl_decode_opts *opts, fl_error *err);
