/* Which input pixels one output pixel of a resize reads along one axis, and with what weights. */
#pragma once

#include "kernels/formulas/sampling.h"

typedef enum { FL_NEAREST, FL_NEAREST_EXACT, FL_BILINEAR, FL_BICUBIC } fl_resize_mode;

typedef struct {
    fl_resize_mode mode;
    bool align_corners;
    int align_mode;
    bool antialias;
    int pillow; /* 12 or 13 for that version's order of passes, or 0 for horizontal first */
} fl_resize_method;

/* Without antialiasing: the conventions of Paddle, PyTorch and OpenCV, in float32. */

FL_FORMULA int fl_resize_tap_count(fl_resize_mode mode)
{
    return mode == FL_BICUBIC ? 4 : mode == FL_BILINEAR ? 2 : 1;
}

/* Without `align_corners`: whether output pixel 0 samples input pixel 0 whatever the sizes are. The
 * other methods line up the edges of the two images. */
FL_FORMULA bool fl_resize_starts_at_corner(const fl_resize_method *method)
{
    return method->mode == FL_NEAREST || (method->mode == FL_BILINEAR && method->align_mode == 1);
}

FL_FORMULA float fl_resize_position(const fl_resize_method *method, int in, int out, int index)
{
    float d = (float)index;
    if (method->align_corners) {
        float position = out > 1 ? (float)(in - 1) / (float)(out - 1) * d : 0;
        return method->mode == FL_NEAREST ? roundf(position) : position;
    }
    float ratio = (float)in / (float)out;
    if (fl_resize_starts_at_corner(method))
        return ratio * d;
    float centre = ratio * (d + 0.5f);
    if (method->mode == FL_NEAREST_EXACT)
        return centre;
    return method->mode == FL_BILINEAR && centre < 0.5f ? 0 : centre - 0.5f;
}

FL_FORMULA fl_taps_f32 fl_resize_taps(const fl_resize_method *method, int in, int out, int index)
{
    int count = fl_resize_tap_count(method->mode);
    float position = fl_resize_position(method, in, out, index), whole = floorf(position);
    fl_taps_f32 taps = {{0}, {0}};
    fl_tap_weights_f32(count, position - whole, taps.weight);
    for (int k = 0; k < FL_MAX_TAPS; k++) /* a fixed count keeps a GPU's taps in registers */
        taps.index[k] = fl_clamp((int64_t)whole + k - (count == 4), 0, in - 1);
    return taps;
}

/* With antialiasing: Pillow's filter, in float64. Its bytes depend on the order of every
 * operation here. */

enum { FL_WEIGHT_BITS = 22, FL_WEIGHT_HALF = 1 << (FL_WEIGHT_BITS - 1) };

typedef struct {
    bool cubic;
    int length;     /* of the input */
    double ratio;   /* input pixels per output pixel */
    double radius;  /* in input pixels */
    double squeeze; /* from input pixels to the kernel's argument */
} fl_filter;

typedef struct {
    int first, count;
} fl_span;

FL_FORMULA fl_filter fl_filter_for(fl_resize_mode mode, int in, int out)
{
    double ratio = (double)in / out, stretch = ratio > 1 ? ratio : 1;
    bool cubic = mode == FL_BICUBIC;
    fl_filter filter = {cubic, in, ratio, cubic ? 2 * stretch : stretch, 1 / stretch};
    return filter;
}

FL_FORMULA int fl_filter_max_taps(const fl_filter *filter)
{
    return fl_clamp((int64_t)(2 * filter->radius) + 2, 1, filter->length);
}

FL_FORMULA double fl_filter_centre(const fl_filter *filter, int index)
{
    return (index + 0.5) * filter->ratio;
}

FL_FORMULA fl_span fl_filter_span(const fl_filter *filter, int index)
{
    double centre = fl_filter_centre(filter, index);
    int first = fl_clamp((int64_t)(centre - filter->radius + 0.5), 0, filter->length);
    int end = fl_clamp((int64_t)(centre + filter->radius + 0.5), 0, filter->length);
    fl_span span = {first, end - first};
    return span;
}

/* The weight of input pixel `tap` in output pixel `index`, before dividing by their total. */
FL_FORMULA double fl_filter_weight(const fl_filter *filter, int index, int tap)
{
    double x = fabs((tap - fl_filter_centre(filter, index) + 0.5) * filter->squeeze);
    if (!filter->cubic)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return FL_CUBIC_NEAR(x, FL_CUBIC_A_PILLOW);
    return x < 2 ? FL_CUBIC_FAR(x, FL_CUBIC_A_PILLOW) : 0;
}

FL_FORMULA double fl_filter_total(const fl_filter *filter, int index, fl_span span)
{
    double total = 0;
    for (int k = 0; k < span.count; k++)
        total += fl_filter_weight(filter, index, span.first + k);
    return total;
}

FL_FORMULA int32_t fl_fixed_weight(double weight)
{
    return (int32_t)(weight * (1 << FL_WEIGHT_BITS) + (weight < 0 ? -0.5 : 0.5));
}

/* `sum` starts at FL_WEIGHT_HALF, and gains a weight times a byte for each tap. */
FL_FORMULA uint8_t fl_filter_round(int32_t sum)
{
    return (uint8_t)fl_clamp(sum >> FL_WEIGHT_BITS, 0, UINT8_MAX);
}

/* One pass of the filter over `count` bytes that lie `step` apart. */
FL_FORMULA uint8_t fl_filter_bytes(const uint8_t *src, int64_t step, const int32_t *weights,
                                   int count)
{
    int32_t sum = FL_WEIGHT_HALF;
    for (int k = 0; k < count; k++)
        sum += weights[k] * src[k * step];
    return fl_filter_round(sum);
}

/* Fills `weights`, which lie `step` apart, for output pixel `index`, and gives their span. */
FL_FORMULA fl_span fl_filter_fixed_weights(const fl_filter *filter, int index, int32_t *weights,
                                           int64_t step)
{
    fl_span span = fl_filter_span(filter, index);
    double total = fl_filter_total(filter, index, span);
    for (int k = 0; k < span.count; k++)
        weights[k * step] =
            fl_fixed_weight(fl_filter_weight(filter, index, span.first + k) / total);
    return span;
}

/* Either kind of resize, for pixels that are wider than a byte. */

typedef struct {
    int index;
    double weight;
} fl_wide_tap;

FL_FORMULA int fl_wide_max_taps(const fl_resize_method *method, int in, int out)
{
    fl_filter filter = fl_filter_for(method->mode, in, out);
    return method->antialias ? fl_filter_max_taps(&filter) : fl_resize_tap_count(method->mode);
}

/* Fills `taps`, which lie `step` apart, for output pixel `index`, and gives their count. */
FL_FORMULA int fl_wide_taps(const fl_resize_method *method, int in, int out, int index,
                            fl_wide_tap *taps, int64_t step)
{
    if (!method->antialias) {
        fl_taps_f32 found = fl_resize_taps(method, in, out, index);
        int count = fl_resize_tap_count(method->mode);
        for (int k = 0; k < FL_MAX_TAPS; k++) {
            fl_wide_tap tap = {found.index[k], found.weight[k]};
            if (k < count)
                taps[k * step] = tap;
        }
        return count;
    }
    fl_filter filter = fl_filter_for(method->mode, in, out);
    fl_span span = fl_filter_span(&filter, index);
    double total = fl_filter_total(&filter, index, span);
    for (int k = 0; k < span.count; k++) {
        taps[k * step].index = span.first + k;
        taps[k * step].weight = fl_filter_weight(&filter, index, span.first + k) / total;
    }
    return span.count;
}
