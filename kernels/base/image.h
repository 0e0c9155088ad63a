/* Images of interleaved pixels, and the parts of them that are in memory. A kernel computes
 * only a window of its output, from only the part of its input that the window depends on. So a
 * patch keeps the coordinates of the whole image, and a pixel's value never depends on which patch
 * it is computed in. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/status.h"
#include "kernels/base/tensor.h"
#include "kernels/formulas/common.h"

enum {
    FL_COLOR_CHANNELS = 3, /* the most that the kernels for 8-bit grey and RGB see */
    FL_MAX_CHANNELS = 64,
    FL_MAX_PIXEL_BYTES = FL_MAX_CHANNELS * sizeof(float),
};

/* What the kernels can work on. Each is a bit, so that a set of formats is their union. */
typedef enum {
    FL_GREY8 = 1 << 0,
    FL_RGB8 = 1 << 1,
    FL_DEEP = 1 << 2, /* uint16, float32, or uint8 with any other count of channels */
} fl_pixel_format;

static inline bool fl_is_grey_or_rgb(int channels)
{
    return channels == 1 || channels == 3;
}

/* The format of such pixels, or 0 if there is none. */
static inline unsigned fl_pixel_format_of(fl_dtype dtype, int channels)
{
    if (dtype == FL_UINT8 && fl_is_grey_or_rgb(channels))
        return channels == 1 ? FL_GREY8 : FL_RGB8;
    bool is_pixel_type = dtype == FL_UINT8 || dtype == FL_UINT16 || dtype == FL_FLOAT32;
    return is_pixel_type && channels >= 1 && channels <= FL_MAX_CHANNELS ? FL_DEEP : 0;
}

/* Of one channel of one pixel. */
FL_FORMULA int fl_value_bytes(fl_dtype dtype)
{
    return dtype == FL_UINT8 ? 1 : dtype == FL_UINT16 ? 2 : 4;
}

/* The value that `normalize` takes for 1. */
FL_FORMULA float fl_full_scale(fl_dtype dtype)
{
    return dtype == FL_UINT8 ? UINT8_MAX : dtype == FL_UINT16 ? UINT16_MAX : 1;
}

/* For a kernel that is compiled once for grey and once for RGB, to choose between the two. */
static inline bool fl_is_rgb(int channels)
{
    assert(channels == 1 || channels == 3);
    return channels == 3;
}

/* Kernels may read, but never write, this many bytes past the end of any row of their input. */
enum { FL_ROW_SLACK = 64 };

typedef struct {
    int height, width;
} fl_size;

typedef struct {
    int top, left, height, width;
} fl_rect;

/* The pixels of `rect` within an image that may be far larger and never exist as a whole. Values
 * are in the machine's byte order, and `data` and `stride` are multiples of a value's size. */
typedef struct {
    uint8_t *data;    /* the pixel at (rect.top, rect.left) */
    ptrdiff_t stride; /* in bytes */
    int channels;
    fl_rect rect;
    fl_dtype dtype; /* FL_UINT8, which is 0, FL_UINT16 or FL_FLOAT32 */
} fl_patch;

typedef struct {
    char text[sizeof "-2147483648 high x -2147483648 wide"];
} fl_size_text;

/* For messages, as in "375 high x 500 wide". Recipes put the height first and many image tools put
 * the width first, so two bare numbers could be read either way. */
fl_size_text fl_size_describe(fl_size size);

static inline fl_rect fl_rect_whole(fl_size size)
{
    return (fl_rect){0, 0, size.height, size.width};
}

static inline fl_size fl_rect_size(fl_rect rect)
{
    fl_size size = {rect.height, rect.width};
    return size;
}

/* The smallest size into which both fit. */
static inline fl_size fl_size_union(fl_size a, fl_size b)
{
    fl_size size = {FL_MAX(a.height, b.height), FL_MAX(a.width, b.width)};
    return size;
}

static inline bool fl_size_fits(fl_size inner, fl_size outer)
{
    return inner.height <= outer.height && inner.width <= outer.width;
}

static inline bool fl_size_equal(fl_size a, fl_size b)
{
    return a.height == b.height && a.width == b.width;
}

static inline bool fl_rect_equal(fl_rect a, fl_rect b)
{
    return a.top == b.top && a.left == b.left && a.height == b.height && a.width == b.width;
}

static inline fl_size fl_size_enlarged(fl_size size, int factor)
{
    return (fl_size){size.height * factor, size.width * factor};
}

/* Rounds up. */
static inline fl_size fl_size_shrunk(fl_size size, int factor)
{
    return (fl_size){(size.height + factor - 1) / factor, (size.width + factor - 1) / factor};
}

static inline bool fl_rect_is_empty(fl_rect rect)
{
    return rect.height <= 0 || rect.width <= 0;
}

static inline fl_rect fl_rect_intersect(fl_rect a, fl_rect b)
{
    int top = FL_MAX(a.top, b.top), bottom = FL_MIN(a.top + a.height, b.top + b.height);
    int left = FL_MAX(a.left, b.left), right = FL_MIN(a.left + a.width, b.left + b.width);
    return (fl_rect){top, left, FL_MAX(bottom - top, 0), FL_MAX(right - left, 0)};
}

/* Adds `rows` above and below, and `columns` on the left and the right. */
static inline fl_rect fl_rect_grow(fl_rect rect, int rows, int columns)
{
    return (fl_rect){rect.top - rows, rect.left - columns, rect.height + 2 * rows,
                     rect.width + 2 * columns};
}

FL_FORMULA bool fl_rect_holds(fl_rect rect, int y, int x)
{
    return y >= rect.top && y - rect.top < rect.height && x >= rect.left &&
           x - rect.left < rect.width;
}

static inline bool fl_rect_contains(fl_rect outer, fl_rect inner)
{
    return inner.top >= outer.top && inner.top + inner.height <= outer.top + outer.height &&
           inner.left >= outer.left && inner.left + inner.width <= outer.left + outer.width;
}

/* The smallest rectangle that holds both. */
static inline fl_rect fl_rect_union(fl_rect a, fl_rect b)
{
    int top = FL_MIN(a.top, b.top), bottom = FL_MAX(a.top + a.height, b.top + b.height);
    int left = FL_MIN(a.left, b.left), right = FL_MAX(a.left + a.width, b.left + b.width);
    return (fl_rect){top, left, bottom - top, right - left};
}

FL_FORMULA int fl_patch_pixel_bytes(const fl_patch *patch)
{
    return patch->channels * fl_value_bytes(patch->dtype);
}

static inline bool fl_patch_is_deep(const fl_patch *patch)
{
    return fl_pixel_format_of(patch->dtype, patch->channels) == FL_DEEP;
}

/* `y` and `x` are the image's coordinates, not the patch's. */
FL_FORMULA uint8_t *fl_patch_at(const fl_patch *patch, int y, int x)
{
    return patch->data + (y - patch->rect.top) * patch->stride +
           (ptrdiff_t)(x - patch->rect.left) * fl_patch_pixel_bytes(patch);
}

/* The part of `patch` that holds `rect`, which must lie inside it. */
static inline fl_patch fl_patch_view(const fl_patch *patch, fl_rect rect)
{
    assert(fl_rect_contains(patch->rect, rect));
    return (fl_patch){fl_patch_at(patch, rect.top, rect.left), patch->stride, patch->channels, rect,
                      patch->dtype};
}

/* Writes a pixel whose channels all have `value`, which `dtype` can hold. */
void fl_pixel_set_all(uint8_t pixel[FL_MAX_PIXEL_BYTES], fl_dtype dtype, double value);

/* What every kernel from patch to patch asserts: that both have the same, known format, and that
 * `src` holds the rectangle that it needs. */
static inline bool fl_patch_can_fill(const fl_patch *src, fl_rect needed, const fl_patch *dst)
{
    return fl_pixel_format_of(src->dtype, src->channels) && src->channels == dst->channels &&
           src->dtype == dst->dtype && fl_rect_contains(src->rect, needed);
}
