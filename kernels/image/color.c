#include "kernels/image/color.h"

#include "kernels/dispatch.h"

void fl_color_run(const fl_kernels *kernels, const fl_color *color, const fl_patch *src,
                  const fl_patch *dst)
{
    assert(fl_patch_can_fill(src, dst->rect, dst) && fl_is_rgb(src->channels));
    fl_rect window = dst->rect;
    for (int y = window.top; y < window.top + window.height; y++)
        kernels->color_row(color, fl_patch_at(src, y, window.left),
                           fl_patch_at(dst, y, window.left), window.width);
}

void fl_color_row_c(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width)
{
    for (size_t i = 0; i < 3 * width; i += 3)
        fl_rgb_store(fl_color_apply(color, color->kind, fl_rgb_at(src + i)), dst + i);
}
