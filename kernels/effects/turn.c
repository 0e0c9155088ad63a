#include "kernels/effects/turn.h"

#include <string.h>

#include "kernels/dispatch.h"
#include "kernels/image/crop.h"
#include "kernels/image/flip.h"

/* So many rows of the input are read side by side. Their cache lines then serve the next rows of
 * the output too. */
enum { STRIP = 64 };

fl_rect fl_turn_source(fl_turn turn, fl_size out, fl_rect window)
{
    if (turn.mirrors_x)
        window.left = out.width - window.left - window.width;
    if (turn.mirrors_y)
        window.top = out.height - window.top - window.height;
    return turn.transposes ? (fl_rect){window.left, window.top, window.width, window.height}
                           : window;
}

/* The same pixels with their rows in the other order. */
static fl_patch upside_down(fl_patch patch)
{
    patch.data += (patch.rect.height - 1) * patch.stride;
    patch.stride = -patch.stride;
    return patch;
}

/* An RGB pixel moves as four bytes, of which the next pixel overwrites the last. */
FL_SPECIALIZED void column_to_row(const uint8_t *src, ptrdiff_t stride, int count, size_t bytes,
                                  uint8_t *restrict dst)
{
    if (bytes != 1 && bytes != 3) {
        fl_gather_pixels(src, stride, NULL, count, bytes, dst);
        return;
    }
#pragma GCC unroll 4
    for (int i = 1; i < count; i++, src += stride, dst += bytes)
        memcpy(dst, src, bytes == 3 ? 4 : 1);
    memcpy(dst, src, bytes);
}

FL_SPECIALIZED void transpose(fl_patch src, fl_patch dst, size_t bytes)
{
    for (int x = 0; x < dst.rect.width; x += STRIP)
        for (int y = 0; y < dst.rect.height; y++)
            column_to_row(src.data + x * src.stride + y * bytes, src.stride,
                          FL_MIN(STRIP, dst.rect.width - x), bytes,
                          dst.data + y * dst.stride + x * bytes);
}

void fl_turn_run(const fl_kernels *kernels, fl_turn turn, fl_size out, const fl_patch *src,
                 const fl_patch *dst)
{
    fl_rect source = fl_turn_source(turn, out, dst->rect);
    assert(fl_patch_can_fill(src, source, dst));
    fl_patch from = fl_patch_view(src, source), to = turn.mirrors_y ? upside_down(*dst) : *dst;
    if (turn.transposes) {
        from = turn.mirrors_x ? upside_down(from) : from;
        if (fl_patch_is_deep(&to))
            transpose(from, to, fl_patch_pixel_bytes(&to));
        else if (fl_is_rgb(to.channels))
            transpose(from, to, 3);
        else
            transpose(from, to, 1);
        return;
    }
    for (int y = 0; y < to.rect.height; y++, from.data += from.stride) {
        if (turn.mirrors_x)
            fl_mirror_pixels(kernels, from.data, &to, y);
        else
            memcpy(to.data + y * to.stride, from.data,
                   (size_t)to.rect.width * fl_patch_pixel_bytes(&to));
    }
}
