#include "kernels/image/flip.h"

#include <string.h>

#include "kernels/dispatch.h"
#include "kernels/image/crop.h"

fl_rect fl_flip_source(fl_axis axis, fl_size size, fl_rect window)
{
    if (axis == FL_HORIZONTAL)
        window.left = size.width - window.left - window.width;
    else
        window.top = size.height - window.top - window.height;
    return window;
}

void fl_mirror_pixels(const fl_kernels *kernels, const uint8_t *src, const fl_patch *dst, int row)
{
    uint8_t *out = dst->data + row * dst->stride;
    int width = dst->rect.width;
    ptrdiff_t pixel = fl_patch_pixel_bytes(dst);
    if (fl_patch_is_deep(dst))
        fl_gather_pixels(src + (width - 1) * pixel, -pixel, NULL, width, pixel, out);
    else
        kernels->mirror_row(src, out, width, dst->channels);
}

void fl_flip_run(const fl_kernels *kernels, fl_axis axis, fl_size size, const fl_patch *src,
                 const fl_patch *dst)
{
    fl_rect source = fl_flip_source(axis, size, dst->rect);
    assert(fl_patch_can_fill(src, source, dst));
    for (int i = 0; i < source.height; i++) {
        const uint8_t *in = fl_patch_at(src, source.top + i, source.left);
        if (axis == FL_HORIZONTAL)
            fl_mirror_pixels(kernels, in, dst, i);
        else
            memcpy(dst->data + (source.height - 1 - i) * dst->stride, in,
                   (size_t)source.width * fl_patch_pixel_bytes(dst));
    }
}

FL_SPECIALIZED void mirror_row(const uint8_t *src, uint8_t *restrict dst, int width,
                               size_t channels)
{
    for (int x = 0; x < width; x++)
        memcpy(dst + x * channels, src + (width - 1 - x) * channels, channels);
}

void fl_mirror_row_c(const uint8_t *src, uint8_t *dst, int width, int channels)
{
    if (fl_is_rgb(channels))
        mirror_row(src, dst, width, 3);
    else
        mirror_row(src, dst, width, 1);
}
