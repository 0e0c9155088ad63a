/* Pillow's resize of bytes: across, then down, rounding after each. The rows between the passes
 * live in a short band that slides down the picture and so stays in cache. */
#include <string.h>

#include "kernels/dispatch.h"
#include "kernels/resample_passes.h"
#include "kernels/scratch.h"

typedef struct {
    fl_filter across, down;
    fl_filter_bank columns, rows;
    fl_patch band; /* source rows, output columns */
    int band_capacity;
    uint8_t *strip;
} workspace;

static fl_filter_bank take_bank(fl_scratch *scratch, const fl_filter *filter, int length)
{
    fl_filter_bank bank = {length, fl_filter_max_taps(filter)};
    bank.spans = fl_scratch_take(scratch, length, sizeof *bank.spans);
    bank.weights = fl_scratch_take(scratch, (size_t)length * bank.max_taps, sizeof *bank.weights);
    return bank;
}

static workspace take_workspace(fl_scratch *scratch, const fl_resample *resample, fl_rect source,
                                fl_rect window, int channels)
{
    fl_resize_mode mode = resample->method.mode;
    workspace work = {
        .across = fl_filter_for(mode, resample->in.width, resample->out.width),
        .down = fl_filter_for(mode, resample->in.height, resample->out.height),
    };
    work.columns = take_bank(scratch, &work.across, window.width);
    work.rows = take_bank(scratch, &work.down, window.height);

    size_t stride = fl_scratch_round((size_t)window.width * channels);
    work.band_capacity = (int)FL_MIN((int64_t)work.rows.max_taps + FL_STRIP_ROWS, source.height);
    work.band = (fl_patch){fl_scratch_take(scratch, work.band_capacity, stride), (ptrdiff_t)stride,
                           channels, (fl_rect){source.top, window.left, 0, window.width}};
    work.strip =
        fl_scratch_take(scratch, ((size_t)source.width + window.width) * channels, FL_STRIP_ROWS);
    return work;
}

size_t fl_antialias_scratch(const fl_resample *resample, fl_rect source, fl_rect window,
                            int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, resample, source, window, channels);
    return scratch.used;
}

/* Forgets the rows above `top`. Spans leave no gaps, so `top` is never below the band's end. */
static void slide_band(fl_patch *band, int top)
{
    int kept = band->rect.top + band->rect.height - top;
    memmove(band->data, fl_patch_at(band, top, band->rect.left), kept * band->stride);
    band->rect.top = top;
    band->rect.height = kept;
}

/* Filters further strips of `src` until the band holds `rows`. */
static void fill_band(const fl_kernels *kernels, workspace *work, const fl_patch *src, fl_span rows)
{
    fl_patch *band = &work->band;
    int next = band->rect.top + band->rect.height, end = rows.first + rows.count;
    if (next < end)
        slide_band(band, rows.first);
    while (next < end) {
        int height = FL_MIN(FL_STRIP_ROWS, src->rect.top + src->rect.height - next);
        band->rect.height += height;
        fl_patch from =
            fl_patch_view(src, (fl_rect){next, src->rect.left, height, src->rect.width});
        fl_patch to =
            fl_patch_view(band, (fl_rect){next, band->rect.left, height, band->rect.width});
        kernels->filter_across(&work->columns, &from, &to, work->strip);
        next += height;
    }
}

void fl_antialias_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                      const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect;
    workspace work =
        take_workspace(&(fl_scratch){scratch}, resample, src->rect, window, dst->channels);
    kernels->filter_bank(&work.across, fl_resample_column(resample, window.left),
                         resample->mirror ? -1 : 1, &work.columns);
    kernels->filter_bank(&work.down, window.top, 1, &work.rows);

    for (int i = 0; i < window.height; i++) {
        fl_span rows = work.rows.spans[i];
        fill_band(kernels, &work, src, rows);
        kernels->filter_down(fl_patch_at(&work.band, rows.first, window.left), work.band.stride,
                             work.rows.weights + (size_t)i * work.rows.max_taps, rows.count,
                             dst->data + i * dst->stride, (size_t)window.width * dst->channels);
    }
}

void fl_filter_bank_c(const fl_filter *filter, int first, int step, const fl_filter_bank *bank)
{
    for (int i = 0; i < bank->length; i++)
        bank->spans[i] = fl_filter_fixed_weights(filter, first + i * step,
                                                 bank->weights + (size_t)i * bank->max_taps, 1);
}

void fl_filter_across_c(const fl_filter_bank *bank, const fl_patch *src, const fl_patch *dst,
                        uint8_t *scratch)
{
    (void)scratch;
    int channels = src->channels;
    for (int y = src->rect.top; y < src->rect.top + src->rect.height; y++) {
        uint8_t *out = fl_patch_at(dst, y, dst->rect.left);
        for (int i = 0; i < bank->length; i++) {
            fl_span span = bank->spans[i];
            const uint8_t *in = fl_patch_at(src, y, span.first);
            const int32_t *weights = bank->weights + (size_t)i * bank->max_taps;
            for (int c = 0; c < channels; c++)
                *out++ = fl_filter_bytes(in + c, channels, weights, span.count);
        }
    }
}

void fl_filter_down_c(const uint8_t *src, ptrdiff_t stride, const int32_t *weights, int taps,
                      uint8_t *dst, size_t length)
{
    for (size_t i = 0; i < length; i++)
        dst[i] = fl_filter_bytes(src + i, stride, weights, taps);
}
