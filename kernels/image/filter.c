#include "kernels/image/filter.h"

#include <string.h>

#include "kernels/dispatch.h"

static fl_rect reach(const fl_blur *blur, fl_rect window)
{
    return blur->vertical ? fl_rect_grow(window, blur->radius, 0)
                          : fl_rect_grow(window, 0, blur->radius);
}

fl_rect fl_blur_source(const fl_blur *blur, fl_size size, fl_rect window)
{
    return fl_rect_intersect(reach(blur, window), fl_rect_whole(size));
}

size_t fl_blur_scratch(const fl_blur *blur, fl_rect window, int channels)
{
    return (size_t)reach(blur, window).width * channels;
}

void fl_extend_row(bool reflect, const fl_patch *src, int y, int width, const fl_patch *line)
{
    size_t channels = src->channels;
    int left = line->rect.left, right = left + line->rect.width;
    for (int x = left, run; x < right; x += run) {
        run = x >= 0 && x < width ? FL_MIN(right, width) - x : 1;
        memcpy(line->data + (x - left) * channels,
               fl_patch_at(src, y, fl_border_index(reflect, x, width)), run * channels);
    }
}

void fl_blur_run(const fl_kernels *kernels, const fl_blur *blur, fl_size size, const fl_patch *src,
                 const fl_patch *dst, void *scratch)
{
    assert(blur->radius <= FL_MAX_BLUR_RADIUS);
    assert(fl_patch_can_fill(src, fl_blur_source(blur, size, dst->rect), dst));
    fl_rect window = dst->rect;
    fl_patch line = {scratch, 0, src->channels, reach(blur, window)};
    const uint8_t *room[2 * FL_MAX_BLUR_RADIUS + 1], **taps = room + FL_MAX_BLUR_RADIUS;
    for (int y = window.top; y < window.top + window.height; y++) {
        if (!blur->vertical)
            fl_extend_row(blur->reflect, src, y, size.width, &line);
        for (int k = -blur->radius; k <= blur->radius; k++)
            taps[k] = blur->vertical
                          ? fl_patch_at(src, fl_blur_tap(blur, y + k, size.height), window.left)
                          : fl_patch_at(&line, y, window.left + k);
        kernels->blur_row(blur, taps, fl_patch_at(dst, y, window.left),
                          (size_t)window.width * src->channels);
    }
}

void fl_blur_row_c(const fl_blur *blur, const uint8_t *const *taps, uint8_t *dst, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint32_t sum = blur->weights[0] * taps[0][i];
        for (int k = 1; k <= blur->radius; k++)
            sum += blur->weights[k] * (taps[-k][i] + taps[k][i]);
        dst[i] = fl_blur_round(sum);
    }
}

fl_rect fl_sharpen_source(fl_size size, fl_rect window)
{
    return fl_rect_intersect(fl_rect_grow(window, 1, 1), fl_rect_whole(size));
}

void fl_sharpen_run(const fl_kernels *kernels, float factor, fl_size size, const fl_patch *src,
                    const fl_patch *dst)
{
    assert(fl_patch_can_fill(src, fl_sharpen_source(size, dst->rect), dst));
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
