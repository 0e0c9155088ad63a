/* Resizing bytes without antialiasing: down into one row of floats, then across, rounding once. */
#include <string.h>

#include "kernels/dispatch.h"
#include "kernels/resample_passes.h"
#include "kernels/scratch.h"

typedef struct {
    fl_taps_f32 *columns; /* indexed from the source's left edge */
    float *row;
} workspace;

static workspace take_workspace(fl_scratch *scratch, fl_rect source, fl_rect window, int channels)
{
    workspace work;
    work.columns = fl_scratch_take(scratch, window.width, sizeof *work.columns);
    work.row = fl_scratch_take(scratch, (size_t)source.width * channels + 1, sizeof *work.row);
    return work;
}

size_t fl_interpolate_scratch(fl_rect source, fl_rect window, int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, source, window, channels);
    return scratch.used;
}

static void find_columns(const fl_resample *resample, fl_rect source, fl_rect window,
                         fl_taps_f32 *columns)
{
    for (int i = 0; i < window.width; i++) {
        columns[i] = fl_resize_taps(&resample->method, resample->in.width, resample->out.width,
                                    fl_resample_column(resample, window.left + i));
        for (int k = 0; k < FL_MAX_TAPS; k++)
            columns[i].index[k] -= source.left;
    }
}

FL_SPECIALIZED void pick_across(const uint8_t *src, const fl_taps_f32 *columns, size_t channels,
                                uint8_t *dst, int width)
{
    for (int i = 0; i < width; i++)
        memcpy(dst + i * channels, src + columns[i].index[0] * channels, channels);
}

void fl_interpolate_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect;
    int channels = dst->channels, taps = fl_resize_tap_count(resample->method.mode);
    size_t length = (size_t)src->rect.width * channels;
    workspace work = take_workspace(&(fl_scratch){scratch}, src->rect, window, channels);
    find_columns(resample, src->rect, window, work.columns);
    work.row[length] = 0;

    for (int y = window.top; y < window.top + window.height; y++) {
        fl_taps_f32 down =
            fl_resize_taps(&resample->method, resample->in.height, resample->out.height, y);
        const uint8_t *rows[FL_MAX_TAPS];
        for (int k = 0; k < taps; k++)
            rows[k] = fl_patch_at(src, down.index[k], src->rect.left);
        uint8_t *out = fl_patch_at(dst, y, window.left);
        if (taps > 1) {
            kernels->blend_down(rows, down.weight, taps, work.row, length);
            kernels->blend_across(work.row, work.columns, taps, channels, out, window.width);
        } else if (channels == 3) {
            pick_across(rows[0], work.columns, 3, out, window.width);
        } else {
            pick_across(rows[0], work.columns, 1, out, window.width);
        }
    }
}

FL_SPECIALIZED void blend_down(const uint8_t *const *rows, const float *weights, int taps,
                               float *restrict dst, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        float values[FL_MAX_TAPS];
        for (int k = 0; k < taps; k++)
            values[k] = rows[k][i];
        dst[i] = fl_blend_f32(taps, weights, values);
    }
}

void fl_blend_down_c(const uint8_t *const *rows, const float *weights, int taps, float *dst,
                     size_t length)
{
    if (taps == 2)
        blend_down(rows, weights, 2, dst, length);
    else
        blend_down(rows, weights, 4, dst, length);
}

FL_SPECIALIZED void blend_across(const float *src, const fl_taps_f32 *columns, int taps,
                                 size_t channels, uint8_t *restrict dst, int width)
{
    for (int i = 0; i < width; i++) {
        for (size_t c = 0; c < channels; c++) {
            float values[FL_MAX_TAPS];
            for (int k = 0; k < taps; k++)
                values[k] = src[columns[i].index[k] * channels + c];
            *dst++ = fl_round_to_uint8(fl_blend_f32(taps, columns[i].weight, values));
        }
    }
}

void fl_blend_across_c(const float *src, const fl_taps_f32 *columns, int taps, int channels,
                       uint8_t *dst, int width)
{
    if (taps == 2)
        blend_across(src, columns, 2, channels, dst, width);
    else
        blend_across(src, columns, 4, channels, dst, width);
}
