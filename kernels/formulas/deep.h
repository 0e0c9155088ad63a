/* Deep pixels: uint16, float32, and uint8 with other than 1 or 3 channels. Each channel is loaded
 * as a float, worked on alone, and rounded once, when an op stores it.
 *
 * NaN stands for missing data, and so spreads to every value that it has a share in. A tap whose
 * weight is 0 has no share, whatever it holds. Ops that only move pixels, and the nearest modes,
 * copy bits and need nothing from this file. */
#pragma once

#include "kernels/formulas/composing.h"
#include "kernels/formulas/packing.h"
#include "kernels/formulas/resizing.h"

FL_FORMULA float fl_deep_load(const void *values, fl_dtype dtype, int64_t at)
{
    if (dtype == FL_FLOAT32)
        return ((const float *)values)[at];
    return dtype == FL_UINT16 ? (float)((const uint16_t *)values)[at]
                              : (float)((const uint8_t *)values)[at];
}

/* floor(value + 0.5), saturated. `value` is finite, being a blend of integers. */
FL_FORMULA int fl_deep_whole(fl_dtype dtype, float value)
{
    int whole = (int)(value + 0.5f), most = (int)fl_full_scale(dtype);
    return whole < 0 ? 0 : whole > most ? most : whole;
}

FL_FORMULA void fl_deep_store(void *values, fl_dtype dtype, int64_t at, float value)
{
    if (dtype == FL_FLOAT32)
        ((float *)values)[at] = fl_canonical(value);
    else if (dtype == FL_UINT16)
        ((uint16_t *)values)[at] = (uint16_t)fl_deep_whole(dtype, value);
    else
        ((uint8_t *)values)[at] = (uint8_t)fl_deep_whole(dtype, value);
}

/* What storing a value and loading it again would give, but for the bits of a NaN. */
FL_FORMULA float fl_deep_round(fl_dtype dtype, float value)
{
    return dtype == FL_FLOAT32 ? value : (float)fl_deep_whole(dtype, value);
}

/* Where a weighted sum starts. Adding to it changes no float, whereas 0 would turn -0 into 0. */
#define FL_EMPTY_SUM (-0.0f)

FL_FORMULA float fl_deep_add(float sum, float weight, float value)
{
    return weight == 0 ? sum : sum + weight * value;
}

/* Resizing. A value is the sum across, of sums down, with the taps of each in rising order. */

typedef struct {
    int index;
    float weight;
} fl_deep_tap;

/* Fills `taps`, which lie `step` apart, for output pixel `index`, and gives their count: from 1 to
 * fl_wide_max_taps. None has the weight 0. An axis that keeps its length is left as it is. */
FL_FORMULA int fl_deep_taps(const fl_resize_method *method, const fl_filter *filter, int index,
                            fl_deep_tap *taps, int64_t step)
{
    int count = 0;
    if (filter->in == filter->out) {
        fl_deep_tap own = {index, 1};
        taps[count++] = own;
    } else if (!method->antialias) {
        fl_taps_f32 found = fl_resize_taps(method, filter->in, filter->out, index);
        for (int k = 0; k < FL_MAX_TAPS; k++) {
            fl_deep_tap tap = {found.index[k], found.weight[k]};
            if (tap.weight != 0)
                taps[count++ * step] = tap;
        }
    } else {
        fl_span span = fl_filter_span(filter, index);
        double total = fl_filter_total(filter, index, span);
        for (int at = span.first; at < span.first + span.count; at++) {
            fl_deep_tap tap = {at, (float)(fl_filter_weight(filter, index, at) / total)};
            if (tap.weight != 0)
                taps[count++ * step] = tap;
        }
    }
    return count;
}

/* Warping. `fill` is the pixel that surrounds the image. */

FL_FORMULA const void *fl_deep_pixel(const fl_patch *src, int y, int x, const void *fill)
{
    return y == FL_OUTSIDE || x == FL_OUTSIDE ? fill : fl_patch_at(src, y, x);
}

/* As fl_sample_patch, unrounded. `count` is 1, 2 or 4. */
FL_FORMULA float fl_deep_sample(int count, const fl_taps_f32 *across, const fl_taps_f32 *down,
                                const fl_patch *src, int channel, const void *fill)
{
    float sum = FL_EMPTY_SUM;
    FL_UNROLL
    for (int j = 0; j < count; j++) {
        float row = FL_EMPTY_SUM;
        FL_UNROLL
        for (int k = 0; k < count; k++) {
            const void *pixel = fl_deep_pixel(src, down->index[j], across->index[k], fill);
            row = fl_deep_add(row, across->weight[k], fl_deep_load(pixel, src->dtype, channel));
        }
        sum = fl_deep_add(sum, down->weight[j], row);
    }
    return sum;
}

/* Composing, for a layer that is not opaque. An opaque one is copied. */
FL_FORMULA float fl_deep_blend(float below, float above, int weight)
{
    float share = (float)weight / (float)FL_OPAQUE;
    return fl_deep_add(fl_deep_add(FL_EMPTY_SUM, 1 - share, below), share, above);
}

/* Packing: what fl_pack_store takes for a value of pixels of that dtype. */
FL_FORMULA float fl_deep_pack(const fl_pack *pack, fl_dtype dtype, int channel, float value)
{
    return pack->normalize ? fl_standardize(value, fl_full_scale(dtype), pack->mean[channel],
                                            pack->std[channel])
                           : value;
}
