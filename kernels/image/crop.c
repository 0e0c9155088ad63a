#include "kernels/image/crop.h"

#include <string.h>

#include "kernels/dispatch.h"

void fl_fill_pixels(uint8_t *dst, size_t count, const uint8_t *fill, int bytes)
{
    size_t length = count * bytes;
    if (length == 0)
        return;
    if (memcmp(fill, fill + 1, bytes - 1) == 0) { /* all its bytes are the same */
        memset(dst, fill[0], length);
        return;
    }
    /* Each copy doubles what is done, so that most of the bytes move in whole vectors. */
    memcpy(dst, fill, bytes);
    for (size_t done = bytes; done < length; done *= 2)
        memcpy(dst + done, dst, FL_MIN(done, length - done));
}

void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t *fill, const fl_patch *dst)
{
    assert(fl_rect_is_empty(src->rect) ||
           (src->channels == dst->channels && src->dtype == dst->dtype));
    int pixel = fl_patch_pixel_bytes(dst);
    fl_rect wanted = {dst->rect.top + top, dst->rect.left + left, dst->rect.height,
                      dst->rect.width};
    fl_rect held = fl_rect_intersect(wanted, src->rect);
    for (int y = wanted.top; y < wanted.top + wanted.height; y++) {
        uint8_t *out = dst->data + (y - wanted.top) * dst->stride;
        if (fl_rect_is_empty(held) || y < held.top || y >= held.top + held.height) {
            fl_fill_pixels(out, wanted.width, fill, pixel);
            continue;
        }
        size_t before = held.left - wanted.left, after = before + held.width;
        fl_fill_pixels(out, before, fill, pixel);
        memcpy(out + before * pixel, fl_patch_at(src, y, held.left), (size_t)held.width * pixel);
        fl_fill_pixels(out + after * pixel, wanted.width - after, fill, pixel);
    }
}

void fl_patch_copy(const fl_patch *src, const fl_patch *dst)
{
    assert(fl_patch_can_fill(src, dst->rect, dst));
    size_t bytes = (size_t)dst->rect.width * fl_patch_pixel_bytes(dst);
    for (int y = 0; y < dst->rect.height; y++)
        memcpy(dst->data + y * dst->stride, fl_patch_at(src, dst->rect.top + y, dst->rect.left),
               bytes);
}

/* For pixels of `move` to twice as many bytes, which two moves cover by overlapping. */
FL_SPECIALIZED void gather(size_t move, const uint8_t *src, ptrdiff_t step, const int *picks,
                           int count, size_t bytes, uint8_t *restrict dst)
{
    for (int i = 0; i < count; i++, dst += bytes) {
        const uint8_t *pixel = src + (picks ? picks[i] : i) * step;
        memcpy(dst, pixel, move);
        if (bytes > move)
            memcpy(dst + bytes - move, pixel + bytes - move, move);
    }
}

/* A move of a constant size is one instruction, and any other is a call. */
void fl_gather_pixels(const uint8_t *src, ptrdiff_t step, const int *picks, int count, size_t bytes,
                      uint8_t *dst)
{
    if (bytes < 2 || bytes > 64)
        gather(bytes, src, step, picks, count, bytes, dst);
    else if (bytes < 4)
        gather(2, src, step, picks, count, bytes, dst);
    else if (bytes < 8)
        gather(4, src, step, picks, count, bytes, dst);
    else if (bytes < 16)
        gather(8, src, step, picks, count, bytes, dst);
    else if (bytes < 32)
        gather(16, src, step, picks, count, bytes, dst);
    else
        gather(32, src, step, picks, count, bytes, dst);
}
