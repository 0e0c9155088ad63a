#include "kernels/image/compose.h"

#include <string.h>

fl_rect fl_layer_source(const fl_layer *layer, fl_rect window)
{
    fl_rect shown = fl_rect_intersect(layer->area, window);
    return (fl_rect){shown.top - layer->top, shown.left - layer->left, shown.height, shown.width};
}

static void draw_run(uint8_t *restrict below, const uint8_t *restrict above, size_t count,
                     int weight)
{
    if (weight == FL_OPAQUE) {
        memcpy(below, above, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        below[i] = fl_blend(below[i], above[i], weight);
}

static void draw_masked_row(uint8_t *below, const uint8_t *above, const uint8_t *mask, size_t width,
                            size_t channels, int weight)
{
    for (size_t start = 0; start < width; start++) {
        if (!mask[start])
            continue;
        const uint8_t *gap = memchr(mask + start, 0, width - start);
        size_t end = gap ? (size_t)(gap - mask) : width;
        draw_run(below + start * channels, above + start * channels, (end - start) * channels,
                 weight);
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
            draw_masked_row(below, above, fl_layer_mask_at(layer, y, shown.left), shown.width,
                            dst->channels, layer->weight);
        else
            draw_run(below, above, (size_t)shown.width * dst->channels, layer->weight);
    }
}
