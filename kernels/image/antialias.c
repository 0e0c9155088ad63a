/* Pillow's resize of bytes: a pass across and a pass down, in either order, rounding after each.
 * The rows between the passes live in a short band that slides down the image and so stays in
 * cache. */
#include <string.h>

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/image/resample_passes.h"

typedef struct {
    fl_filter across, down;
    fl_filter_bank columns, rows;
    fl_patch band; /* what the first pass has made and the second still needs */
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

    fl_rect band;
    int64_t capacity;
    if (fl_resample_vertical_first(resample)) {
        band = (fl_rect){window.top, source.left, 0, source.width};
        capacity = FL_MIN(FL_STRIP_ROWS, window.height);
    } else {
        band = (fl_rect){source.top, window.left, 0, window.width};
        capacity = FL_MIN((int64_t)work.rows.max_taps + FL_STRIP_ROWS, source.height);
    }
    size_t stride = fl_scratch_round((size_t)band.width * channels);
    work.band =
        (fl_patch){fl_scratch_take(scratch, capacity, stride), (ptrdiff_t)stride, channels, band};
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

/* Filters the rows of `src` that row `i` of the window reads, over their whole width. */
static void filter_row(const fl_kernels *kernels, const fl_filter_bank *rows, int i,
                       const fl_patch *src, uint8_t *dst)
{
    fl_span span = rows->spans[i];
    kernels->filter_down(fl_patch_at(src, span.first, src->rect.left), src->stride,
                         rows->weights + (size_t)i * rows->max_taps, span.count, dst,
                         (size_t)src->rect.width * src->channels);
}

static void run_horizontal_first(const fl_kernels *kernels, workspace *work, const fl_patch *src,
                                 const fl_patch *dst)
{
    for (int i = 0; i < dst->rect.height; i++) {
        fill_band(kernels, work, src, work->rows.spans[i]);
        filter_row(kernels, &work->rows, i, &work->band, dst->data + i * dst->stride);
    }
}

/* The band holds one strip of the output's rows at a time, still as wide as the source. */
static void run_vertical_first(const fl_kernels *kernels, workspace *work, const fl_patch *src,
                               const fl_patch *dst)
{
    fl_rect window = dst->rect;
    fl_patch *band = &work->band;
    for (int done = 0; done < window.height; done += band->rect.height) {
        int top = window.top + done, height = FL_MIN(FL_STRIP_ROWS, window.height - done);
        band->rect.top = top;
        band->rect.height = height;
        for (int i = 0; i < height; i++)
            filter_row(kernels, &work->rows, done + i, src, band->data + i * band->stride);
        fl_patch to = fl_patch_view(dst, (fl_rect){top, window.left, height, window.width});
        kernels->filter_across(&work->columns, band, &to, work->strip);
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

    if (fl_resample_vertical_first(resample))
        run_vertical_first(kernels, &work, src, dst);
    else
        run_horizontal_first(kernels, &work, src, dst);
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
