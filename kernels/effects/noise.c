#include "kernels/effects/noise.h"

#include "kernels/dispatch.h"
#include "kernels/formulas/erasing.h"
#include "kernels/image/crop.h"

void fl_noise_run(const fl_kernels *kernels, const fl_added_noise *noise, const fl_patch *src,
                  const fl_patch *dst)
{
    assert(fl_patch_can_fill(src, dst->rect, dst));
    fl_rect window = dst->rect;
    fl_added_noise own = *noise;
    own.per_channel |= !fl_is_rgb(src->channels);
    for (int y = window.top; y < window.top + window.height; y++)
        kernels->noise_row(&own, fl_noise_bits(noise->seed, y), window.left * src->channels,
                           fl_patch_at(src, y, window.left), fl_patch_at(dst, y, window.left),
                           (size_t)window.width * src->channels);
}

void fl_noise_row_c(const fl_added_noise *noise, uint64_t key, uint32_t first, const uint8_t *src,
                    uint8_t *dst, size_t length)
{
    for (uint32_t i = 0; i < length; i++) {
        uint32_t index = first + (noise->per_channel ? i : i - i % 3);
        float z = noise->quantiles[FL_NOISE_HASH(key, index) >> (32 - FL_QUANTILE_BITS)];
        dst[i] =
            (uint8_t)fl_clamp(src[i] + (int)(z * noise->deviation + noise->mean), 0, UINT8_MAX);
    }
}

static void fill_row(const fl_holes *holes, const fl_hole *hole, int y, fl_rect box,
                     const fl_patch *dst)
{
    uint8_t *row = fl_patch_at(dst, y, box.left);
    if (holes->filling != FL_HOLES_NOISE) {
        fl_fill_pixels(row, box.width,
                       holes->filling == FL_HOLES_SAME_FILL ? holes->fill : hole->fill,
                       fl_patch_pixel_bytes(dst));
        return;
    }
    uint64_t key = fl_noise_bits(holes->seed, y);
    uint32_t first = box.left * dst->channels, length = box.width * dst->channels;
    for (uint32_t i = 0; i < length; i++)
        row[i] = (uint8_t)(FL_NOISE_HASH(key, first + i) >> 24);
}

void fl_holes_run(const fl_holes *holes, const fl_patch *src, const fl_patch *dst)
{
    assert(holes->count == 0 || holes->filling == FL_HOLES_SAME_FILL || !fl_patch_is_deep(dst));
    fl_patch_copy(src, dst);
    for (int i = 0; i < holes->count; i++) {
        fl_rect box = fl_rect_intersect(holes->at[i].box, dst->rect);
        for (int y = box.top; box.width > 0 && y < box.top + box.height; y++)
            fill_row(holes, &holes->at[i], y, box, dst);
    }
}
