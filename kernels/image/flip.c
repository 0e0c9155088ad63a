#include "kernels/image/flip.h"

#include <string.h>

#include "kernels/dispatch.h"

fl_rect fl_flip_source(fl_axis axis, fl_size size, fl_rect window)
{
    if (axis == FL_HORIZONTAL)
        window.left = size.width - window.left - window.width;
    else
        window.top = size.height - window.top - window.height;
    return window;
}

void fl_flip_run(const fl_kernels *kernels, fl_axis axis, fl_size size, const fl_patch *src,
                 const fl_patch *dst)
{
    fl_rect source = fl_flip_source(axis, size, dst->rect);
    assert(fl_patch_can_fill(src, source, dst));
    for (int i = 0; i < source.height; i++) {
        const uint8_t *in = fl_patch_at(src, source.top + i, source.left);
        if (axis == FL_HORIZONTAL)
            kernels->mirror_row(in, dst->data + i * dst->stride, source.width, dst->channels);
        else
            memcpy(dst->data + (source.height - 1 - i) * dst->stride, in,
                   (size_t)source.width * dst->channels);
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
