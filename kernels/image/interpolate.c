/* Resizing bytes without antialiasing: down into one row of floats, then across, rounding once. */
#include <string.h>

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/image/resample_passes.h"

typedef struct {
    fl_column_taps columns; /* from the source's left edge */
    float *row;
} workspace;

static workspace take_workspace(fl_scratch *scratch, fl_rect source, fl_rect window, int channels)
{
    workspace work = {{.width = window.width, .channels = channels}};
    for (int k = 0; k < FL_MAX_TAPS; k++) {
        work.columns.offsets[k] = fl_scratch_take(scratch, window.width, sizeof(int32_t));
        work.columns.weights[k] = fl_scratch_take(scratch, window.width, sizeof(float));
    }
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
                         fl_column_taps *columns)
{
    columns->taps = fl_resize_tap_count(resample->method.mode);
    for (int i = 0; i < window.width; i++) {
        fl_taps_f32 taps =
            fl_resize_taps(&resample->method, resample->in.width, resample->out.width,
                           fl_resample_column(resample, window.left + i));
        for (int k = 0; k < columns->taps; k++) {
            columns->offsets[k][i] = (taps.index[k] - source.left) * columns->channels;
            columns->weights[k][i] = taps.weight[k];
        }
    }
}

FL_SPECIALIZED void pick_across(const uint8_t *src, const int32_t *offsets, size_t channels,
                                uint8_t *dst, int width)
{
    for (int i = 0; i < width; i++)
        memcpy(dst + i * channels, src + offsets[i], channels);
}

void fl_interpolate_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect;
    int channels = dst->channels, taps = fl_resize_tap_count(resample->method.mode);
    size_t length = (size_t)src->rect.width * channels;
    workspace work = take_workspace(&(fl_scratch){scratch}, src->rect, window, channels);
    find_columns(resample, src->rect, window, &work.columns);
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
            kernels->blend_across(work.row, &work.columns, out);
        } else if (fl_is_rgb(channels)) {
            pick_across(rows[0], work.columns.offsets[0], 3, out, window.width);
        } else {
            pick_across(rows[0], work.columns.offsets[0], 1, out, window.width);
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

FL_SPECIALIZED void blend_across(const float *src, fl_column_taps columns, int taps,
                                 uint8_t *restrict dst)
{
    for (int i = 0; i < columns.width; i++) {
        for (int c = 0; c < columns.channels; c++) {
            float weights[FL_MAX_TAPS], values[FL_MAX_TAPS];
            for (int k = 0; k < taps; k++) {
                weights[k] = columns.weights[k][i];
                values[k] = src[columns.offsets[k][i] + c];
            }
            *dst++ = fl_round_to_uint8(fl_blend_f32(taps, weights, values));
        }
    }
}

void fl_blend_across_c(const float *src, const fl_column_taps *columns, uint8_t *dst)
{
    if (columns->taps == 2)
        blend_across(src, *columns, 2, dst);
    else
        blend_across(src, *columns, 4, dst);
}
