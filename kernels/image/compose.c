#include "kernels/image/compose.h"

#include <string.h>

#include "kernels/formulas/deep.h"

fl_rect fl_layer_source(const fl_layer *layer, fl_rect window)
{
    fl_rect shown = fl_rect_intersect(layer->area, window);
    return (fl_rect){shown.top - layer->top, shown.left - layer->left, shown.height, shown.width};
}

/* Draws `width` pixels, of the format of `image`. */
static void draw_run(const fl_patch *image, uint8_t *restrict below, const uint8_t *restrict above,
                     size_t width, int weight)
{
    fl_dtype dtype = image->dtype;
    int64_t count = (int64_t)width * image->channels;
    if (weight == FL_OPAQUE)
        memcpy(below, above, count * fl_value_bytes(dtype));
    else if (!fl_patch_is_deep(image))
        for (int64_t i = 0; i < count; i++)
            below[i] = fl_blend(below[i], above[i], weight);
    else
        for (int64_t i = 0; i < count; i++)
            fl_deep_store(below, dtype, i,
                          fl_deep_blend(fl_deep_load(below, dtype, i),
                                        fl_deep_load(above, dtype, i), weight));
}

static void draw_masked_row(const fl_patch *image, uint8_t *below, const uint8_t *above,
                            const uint8_t *mask, size_t width, int weight)
{
    size_t pixel = fl_patch_pixel_bytes(image);
    for (size_t start = 0; start < width; start++) {
        if (!mask[start])
            continue;
        const uint8_t *gap = memchr(mask + start, 0, width - start);
        size_t end = gap ? (size_t)(gap - mask) : width;
        draw_run(image, below + start * pixel, above + start * pixel, end - start, weight);
        start = end;
    }
}

void fl_layer_draw(const fl_layer *layer, const fl_patch *src, const fl_patch *dst)
{
    fl_rect shown = fl_rect_intersect(layer->area, dst->rect);
    if (fl_rect_is_empty(shown))
        return;
    assert(fl_patch_can_fill(src, fl_layer_source(layer, dst->rect), dst));
    assert(layer->weight >= 0 && layer->weight <= FL_OPAQUE);
    for (int y = shown.top; y < shown.top + shown.height; y++) {
        uint8_t *below = fl_patch_at(dst, y, shown.left);
        const uint8_t *above = fl_patch_at(src, y - layer->top, shown.left - layer->left);
        if (layer->mask)
            draw_masked_row(dst, below, above, fl_layer_mask_at(layer, y, shown.left), shown.width,
                            layer->weight);
        else
            draw_run(dst, below, above, shown.width, layer->weight);
    }
}
