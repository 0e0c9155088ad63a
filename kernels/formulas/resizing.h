/* Which input pixels one output pixel of a resize reads along one axis, and with what weights. */
#pragma once

#include "kernels/formulas/sampling.h"

typedef enum {
    FL_NEAREST,
    FL_NEAREST_EXACT,
    FL_BILINEAR,
    FL_BICUBIC,
    FL_LANCZOS,
    FL_AREA,
} fl_resize_mode;

/* These modes exist only as filters, so their method must have `antialias`. */
FL_FORMULA bool fl_resize_always_filters(fl_resize_mode mode)
{
    return mode == FL_LANCZOS || mode == FL_AREA;
}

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

/* With antialiasing: Pillow's filters and OpenCV's area filter, in float64. Pillow's bytes depend
 * on the order of every operation here. */

enum { FL_WEIGHT_BITS = 22, FL_WEIGHT_HALF = 1 << (FL_WEIGHT_BITS - 1) };

typedef enum {
    FL_FILTER_TRIANGLE,
    FL_FILTER_CUBIC,
    FL_FILTER_LANCZOS,
    FL_FILTER_AREA,
    FL_FILTER_AREA_PAIR, /* OpenCV's two taps, which it uses on both axes if either one grows */
} fl_filter_kind;

typedef struct {
    fl_filter_kind kind;
    int in, out;    /* the two lengths */
    double ratio;   /* input pixels per output pixel */
    double radius;  /* in input pixels */
    double squeeze; /* from input pixels to the kernel's argument */
} fl_filter;

typedef struct {
    int first, count;
} fl_span;

/* `grows` says whether the image grows along either axis. */
FL_FORMULA fl_filter fl_filter_for(fl_resize_mode mode, int in, int out, bool grows)
{
    double ratio = (double)in / out, stretch = ratio > 1 ? ratio : 1;
    fl_filter filter = {FL_FILTER_TRIANGLE, in, out, ratio, stretch, 1 / stretch};
    if (mode == FL_BICUBIC) {
        filter.kind = FL_FILTER_CUBIC;
        filter.radius = 2 * stretch;
    } else if (mode == FL_LANCZOS) {
        filter.kind = FL_FILTER_LANCZOS;
        filter.radius = 3 * stretch;
    } else if (mode == FL_AREA) {
        filter.kind = grows ? FL_FILTER_AREA_PAIR : FL_FILTER_AREA;
        filter.radius = grows ? 0 : ratio / 2;
    }
    return filter;
}

/* Defines sinc(x) sinc(x / 3) for x from 0 to 3, on doubles or on vectors of them.
 *
 * A library's sine differs in its last bit between processors, and from CUDA's, so this uses none.
 * With t = pi x / 3 and u = sin(t) / t, the identity sin 3t = 3 sin t - 4 sin^3 t turns the kernel
 * into u^2 (1 - 4/3 t^2 u^2). Up to t = pi, fourteen terms of the series of u leave the result
 * within 1e-15 of Pillow's, and weights are then rounded to steps of 2e-7. */
#define FL_DEFINE_LANCZOS(name, real)                                        \
    FL_FORMULA real name(real x)                                             \
    {                                                                        \
        real t = x * (M_PI / 3), t2 = t * t, u = 1 - t2 * (1.0 / (26 * 27)); \
        FL_UNROLL                                                            \
        for (int n = 24; n > 0; n -= 2)                                      \
            u = 1 - t2 * (1.0 / (n * (n + 1))) * u;                          \
        return u * u * (1 - t2 * (4.0 / 3) * (u * u));                       \
    }

FL_DEFINE_LANCZOS(fl_lanczos, double)

/* The input pixels that output pixel `index` covers, wholly or in part. */
FL_FORMULA fl_span fl_area_span(const fl_filter *filter, int index)
{
    int64_t start = (int64_t)index * filter->in, end = start + filter->in;
    int first = (int)(start / filter->out), last = (int)((end - 1) / filter->out);
    fl_span span = {first, last + 1 - first};
    return span;
}

/* How much of input pixel `tap` it covers. Counting in 1 / out of a pixel keeps that exact. */
FL_FORMULA double fl_area_weight(const fl_filter *filter, int index, int tap)
{
    int64_t start = (int64_t)index * filter->in - (int64_t)tap * filter->out;
    return fl_clamp(start + filter->in, 0, filter->out) - fl_clamp(start, 0, filter->out);
}

/* The pair is the input pixel under the start of output pixel `index`, and the next. These two
 * functions round as OpenCV does, since that decides the pixel where two edges coincide. */
FL_FORMULA fl_span fl_area_pair_span(const fl_filter *filter, int index)
{
    double ratio = 1 / ((double)filter->out / filter->in);
    int first = fl_clamp((int64_t)(index * ratio), 0, filter->in - 1);
    fl_span span = {first, first < filter->in - 1 ? 2 : 1};
    return span;
}

FL_FORMULA double fl_area_pair_weight(const fl_filter *filter, int index, int tap)
{
    int first = fl_area_pair_span(filter, index).first;
    float beyond = (float)(index + 1 - (first + 1) * ((double)filter->out / filter->in));
    float share = beyond > 0 ? beyond - floorf(beyond) : 0;
    return tap == first ? 1 - share : share;
}

FL_FORMULA int fl_filter_max_taps(const fl_filter *filter)
{
    return fl_clamp((int64_t)(2 * filter->radius) + 2, 1, filter->in);
}

FL_FORMULA double fl_filter_centre(const fl_filter *filter, int index)
{
    return (index + 0.5) * filter->ratio;
}

FL_FORMULA fl_span fl_filter_span(const fl_filter *filter, int index)
{
    if (filter->kind == FL_FILTER_AREA)
        return fl_area_span(filter, index);
    if (filter->kind == FL_FILTER_AREA_PAIR)
        return fl_area_pair_span(filter, index);
    double centre = fl_filter_centre(filter, index);
    int first = fl_clamp((int64_t)(centre - filter->radius + 0.5), 0, filter->in);
    int end = fl_clamp((int64_t)(centre + filter->radius + 0.5), 0, filter->in);
    fl_span span = {first, end - first};
    return span;
}

/* The weight of input pixel `tap` in output pixel `index`, before dividing by their total. */
FL_FORMULA double fl_filter_weight(const fl_filter *filter, int index, int tap)
{
    if (filter->kind == FL_FILTER_AREA)
        return fl_area_weight(filter, index, tap);
    if (filter->kind == FL_FILTER_AREA_PAIR)
        return fl_area_pair_weight(filter, index, tap);
    double x = fabs((tap - fl_filter_centre(filter, index) + 0.5) * filter->squeeze);
    if (filter->kind == FL_FILTER_TRIANGLE)
        return x < 1 ? 1 - x : 0;
    if (filter->kind == FL_FILTER_LANCZOS)
        return x < 3 ? fl_lanczos(x) : 0;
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

/* Without antialiasing, these two take only the lengths from `filter`. */
FL_FORMULA int fl_wide_max_taps(const fl_resize_method *method, const fl_filter *filter)
{
    return method->antialias ? fl_filter_max_taps(filter) : fl_resize_tap_count(method->mode);
}

/* Fills `taps`, which lie `step` apart, for output pixel `index`, and gives their count. */
FL_FORMULA int fl_wide_taps(const fl_resize_method *method, const fl_filter *filter, int index,
                            fl_wide_tap *taps, int64_t step)
{
    if (!method->antialias) {
        fl_taps_f32 found = fl_resize_taps(method, filter->in, filter->out, index);
        int count = fl_resize_tap_count(method->mode);
        for (int k = 0; k < FL_MAX_TAPS; k++) {
            fl_wide_tap tap = {found.index[k], found.weight[k]};
            if (k < count)
                taps[k * step] = tap;
        }
        return count;
    }
    fl_span span = fl_filter_span(filter, index);
    double total = fl_filter_total(filter, index, span);
    for (int k = 0; k < span.count; k++) {
        taps[k * step].index = span.first + k;
        taps[k * step].weight = fl_filter_weight(filter, index, span.first + k) / total;
    }
    return span.count;
}
