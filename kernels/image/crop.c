#include "kernels/image/crop.h"

#include <string.h>

void fl_fill_pixels(uint8_t *dst, size_t count, const uint8_t fill[FL_COLOR_CHANNELS], int channels)
{
    size_t length = count * channels;
    if (!fl_is_rgb(channels) || (fill[0] == fill[1] && fill[1] == fill[2])) {
        memset(dst, fill[0], length);
        return;
    }
    /* Each copy doubles what is done, so that most of the bytes move in whole vectors. */
    memcpy(dst, fill, FL_MIN(length, 3));
    for (size_t done = 3; done < length; done *= 2)
        memcpy(dst + done, dst, FL_MIN(done, length - done));
}

void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t fill[FL_COLOR_CHANNELS],
                 const fl_patch *dst)
{
    assert(fl_rect_is_empty(src->rect) || src->channels == dst->channels);
    size_t channels = dst->channels;
    fl_rect wanted = {dst->rect.top + top, dst->rect.left + left, dst->rect.height,
                      dst->rect.width};
    fl_rect held = fl_rect_intersect(wanted, src->rect);
    for (int y = wanted.top; y < wanted.top + wanted.height; y++) {
        uint8_t *out = dst->data + (y - wanted.top) * dst->stride;
        if (fl_rect_is_empty(held) || y < held.top || y >= held.top + held.height) {
            fl_fill_pixels(out, wanted.width, fill, dst->channels);
            continue;
        }
        size_t before = held.left - wanted.left, after = before + held.width;
        fl_fill_pixels(out, before, fill, dst->channels);
        memcpy(out + before * channels, fl_patch_at(src, y, held.left), held.width * channels);
        fl_fill_pixels(out + after * channels, wanted.width - after, fill, dst->channels);
    }
}
