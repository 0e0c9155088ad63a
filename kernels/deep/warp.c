/* Warps row by row: finds the positions as for 8-bit pixels, samples floats, and rounds them. */
#include "kernels/base/scratch.h"
#include "kernels/deep/deep.h"
#include "kernels/dispatch.h"

typedef struct {
    fl_positions at;
    float *values;
} work;

static work take_work(fl_scratch *scratch, int width, int channels)
{
    work w = {{width}};
    w.at.x = fl_scratch_take(scratch, width, sizeof(float));
    w.at.y = fl_scratch_take(scratch, width, sizeof(float));
    w.values = fl_scratch_take(scratch, (size_t)width * channels + FL_DEEP_BLOCK, sizeof(float));
    return w;
}

size_t fl_deep_warp_scratch(fl_rect window, int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_work(&scratch, window.width, channels);
    return scratch.used;
}

void fl_deep_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                      const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect;
    assert(fl_patch_can_fill(src, fl_warp_source(warp, window), dst));
    assert(fl_scratch_is_aligned(scratch));
    work w = take_work(&(fl_scratch){scratch}, window.width, dst->channels);
    size_t length = (size_t)window.width * dst->channels;
    bool copies_bits = warp->sampling.mode == FL_SAMPLE_NEAREST && dst->dtype == FL_FLOAT32;
    for (int y = window.top; y < window.top + window.height; y++) {
        uint8_t *row = fl_patch_at(dst, y, window.left);
        kernels->warp_positions(warp, y, window.left, &w.at);
        kernels->deep_sample(warp, src, &w.at, w.values);
        if (copies_bits)
            memcpy(row, w.values, length * sizeof(float));
        else
            kernels->deep_round(w.values, dst->dtype, row, length);
    }
}

static void widen_pixel(const fl_patch *format, const void *pixel, float *dst)
{
    for (int c = 0; c < format->channels; c++)
        dst[c] = fl_deep_load(pixel, format->dtype, c);
}

FL_SPECIALIZED void sample(const fl_warp *warp, int taps, const fl_patch *src,
                           const fl_positions *at, float *restrict dst)
{
    for (int i = 0; i < at->count; i++, dst += src->channels) {
        if (!isfinite(at->x[i]) || !isfinite(at->y[i])) {
            widen_pixel(src, warp->fill, dst);
            continue;
        }
        fl_taps_f32 across, down;
        fl_sample_taps_f32(&warp->sampling, taps, at->x[i], warp->in.width, &across);
        fl_sample_taps_f32(&warp->sampling, taps, at->y[i], warp->in.height, &down);
        if (taps == 1)
            widen_pixel(src, fl_deep_pixel(src, down.index[0], across.index[0], warp->fill), dst);
        for (int c = 0; taps > 1 && c < src->channels; c++)
            dst[c] = fl_deep_sample(taps, &across, &down, src, c, warp->fill);
    }
}

void fl_deep_sample_c(const fl_warp *warp, const fl_patch *src, const fl_positions *at, float *dst)
{
    if (warp->sampling.mode == FL_SAMPLE_NEAREST)
        sample(warp, 1, src, at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BILINEAR)
        sample(warp, 2, src, at, dst);
    else
        sample(warp, 4, src, at, dst);
}
