#include "kernels/image/sharpen.h"

#include <string.h>

#include "kernels/dispatch.h"

fl_rect fl_sharpen_source(fl_size size, fl_rect window)
{
    return fl_rect_intersect(fl_rect_grow(window, 1, 1), fl_rect_whole(size));
}

void fl_sharpen_run(const fl_kernels *kernels, float factor, fl_size size, const fl_patch *src,
                    const fl_patch *dst)
{
    fl_rect window = dst->rect, inner = fl_rect_intersect(window, fl_sharpen_interior(size));
    for (int y = window.top; y < window.top + window.height; y++) {
        memcpy(fl_patch_at(dst, y, window.left), fl_patch_at(src, y, window.left),
               (size_t)window.width * src->channels);
        if (fl_rect_holds(inner, y, inner.left))
            kernels->sharpen_row(fl_patch_at(src, y, inner.left), src->stride, src->channels,
                                 factor, fl_patch_at(dst, y, inner.left),
                                 (size_t)inner.width * src->channels);
    }
}

void fl_sharpen_row_c(const uint8_t *src, ptrdiff_t stride, int channels, float factor,
                      uint8_t *dst, size_t length)
{
    for (size_t i = 0; i < length; i++)
        dst[i] = fl_sharpen(src + i, stride, channels, factor);
}
