#include "kernels/image/crop.h"

#include <string.h>

static void fill_pixels(uint8_t *dst, size_t count, const uint8_t *fill, bool rgb)
{
    if (!rgb || (fill[0] == fill[1] && fill[1] == fill[2])) {
        memset(dst, fill[0], rgb ? 3 * count : count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy(dst + 3 * i, fill, 3);
}

void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t fill[FL_MAX_CHANNELS],
                 const fl_patch *dst)
{
    assert(fl_rect_is_empty(src->rect) || src->channels == dst->channels);
    size_t channels = dst->channels;
    bool rgb = fl_is_rgb(dst->channels);
    fl_rect wanted = {dst->rect.top + top, dst->rect.left + left, dst->rect.height,
                      dst->rect.width};
    fl_rect held = fl_rect_intersect(wanted, src->rect);
    for (int y = wanted.top; y < wanted.top + wanted.height; y++) {
        uint8_t *out = dst->data + (y - wanted.top) * dst->stride;
        if (fl_rect_is_empty(held) || y < held.top || y >= held.top + held.height) {
            fill_pixels(out, wanted.width, fill, rgb);
            continue;
        }
        size_t before = held.left - wanted.left, after = before + held.width;
        fill_pixels(out, before, fill, rgb);
        memcpy(out + before * channels, fl_patch_at(src, y, held.left), held.width * channels);
        fill_pixels(out + after * channels, wanted.width - after, fill, rgb);
    }
}
