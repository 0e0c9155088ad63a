/* Resizes a few rows of the output at a time. The pass down comes first, because it reads whole
 * rows, and so can widen the values as it goes. Nothing is rounded between the passes. */
#include "kernels/base/scratch.h"
#include "kernels/deep/deep.h"
#include "kernels/dispatch.h"
#include "kernels/image/crop.h"

typedef struct {
    fl_filter across, down;
    fl_deep_bank columns;
    fl_deep_tap *row_taps;
    fl_float_rows summed, resized; /* after the first pass, and after the second */
    float *transposed;
    int *picks; /* in place of those three, for the nearest modes: each column's one tap */
} work;

static bool is_nearest(const fl_resample *resample)
{
    return resample->method.mode == FL_NEAREST || resample->method.mode == FL_NEAREST_EXACT;
}

static fl_float_rows take_rows(fl_scratch *scratch, size_t length)
{
    size_t stride = (length + FL_DEEP_BLOCK - 1) / FL_DEEP_BLOCK * FL_DEEP_BLOCK;
    return (fl_float_rows){fl_scratch_take(scratch, FL_DEEP_BLOCK * stride, sizeof(float)), stride,
                           length};
}

static work take_work(fl_scratch *scratch, const fl_resample *resample, fl_rect source,
                      fl_rect window, int channels)
{
    work w = {fl_resample_across(resample), fl_resample_down(resample)};
    int max_taps = fl_wide_max_taps(&resample->method, &w.across);
    w.columns = (fl_deep_bank){window.width, max_taps, channels};
    w.columns.counts = fl_scratch_take(scratch, window.width, sizeof(int));
    w.columns.taps = fl_scratch_take(scratch, (size_t)window.width * max_taps, sizeof(fl_deep_tap));
    w.row_taps =
        fl_scratch_take(scratch, fl_wide_max_taps(&resample->method, &w.down), sizeof(fl_deep_tap));
    if (is_nearest(resample)) {
        w.picks = fl_scratch_take(scratch, window.width, sizeof(int));
        return w;
    }
    w.summed = take_rows(scratch, (size_t)source.width * channels);
    w.resized = take_rows(scratch, (size_t)window.width * channels);
    w.transposed = take_rows(scratch, w.summed.length).data;
    return w;
}

size_t fl_deep_resample_scratch(const fl_resample *resample, fl_rect window, int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_work(&scratch, resample, fl_resample_source(resample, window), window, channels);
    return scratch.used;
}

/* The taps of output pixel `index`, counting from input pixel `first`. */
static int find_taps(const fl_resample *resample, const fl_filter *filter, int index, int first,
                     fl_deep_tap *taps)
{
    int count = fl_deep_taps(&resample->method, filter, index, taps, 1);
    for (int k = 0; k < count; k++)
        taps[k].index -= first;
    return count;
}

static void pick_nearest(const fl_resample *resample, const work *w, const fl_patch *src,
                         const fl_patch *dst)
{
    int bytes = fl_patch_pixel_bytes(dst), width = dst->rect.width;
    for (int x = 0; x < width; x++)
        w->picks[x] = w->columns.taps[x].index;
    for (int y = 0; y < dst->rect.height; y++) {
        find_taps(resample, &w->down, dst->rect.top + y, src->rect.top, w->row_taps);
        fl_gather_pixels(src->data + w->row_taps->index * src->stride, bytes, w->picks, width,
                         bytes, dst->data + y * dst->stride);
    }
}

static void filter(const fl_kernels *kernels, const fl_resample *resample, const work *w,
                   const fl_patch *src, const fl_patch *dst)
{
    for (int top = 0; top < dst->rect.height; top += FL_DEEP_BLOCK) {
        int rows = FL_MIN(FL_DEEP_BLOCK, dst->rect.height - top);
        for (int y = 0; y < rows; y++) {
            int count =
                find_taps(resample, &w->down, dst->rect.top + top + y, src->rect.top, w->row_taps);
            kernels->deep_down(src, w->row_taps, count, w->summed.data + y * w->summed.stride);
        }
        kernels->deep_across(&w->columns, w->summed, w->resized, rows, w->transposed);
        for (int y = 0; y < rows; y++)
            kernels->deep_round(w->resized.data + y * w->resized.stride, dst->dtype,
                                dst->data + (top + y) * dst->stride, w->resized.length);
    }
}

void fl_deep_resample_run(const fl_kernels *kernels, const fl_resample *resample,
                          const fl_patch *src, const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect, needed = fl_resample_source(resample, window);
    assert(fl_patch_can_fill(src, needed, dst) && fl_scratch_is_aligned(scratch));
    fl_patch source = fl_patch_view(src, needed);
    work w = take_work(&(fl_scratch){scratch}, resample, needed, window, dst->channels);
    for (int x = 0; x < window.width; x++)
        w.columns.counts[x] =
            find_taps(resample, &w.across, fl_resample_column(resample, window.left + x),
                      needed.left, w.columns.taps + (size_t)x * w.columns.max_taps);
    if (is_nearest(resample))
        pick_nearest(resample, &w, &source, dst);
    else
        filter(kernels, resample, &w, &source, dst);
}

void fl_deep_down_c(const fl_patch *src, const fl_deep_tap *taps, int count, float *restrict dst)
{
    int64_t length = (int64_t)src->rect.width * src->channels;
    fl_dtype dtype = src->dtype;
    for (int64_t i = 0; i < length; i++)
        dst[i] = FL_EMPTY_SUM;
    for (int k = 0; k < count; k++) {
        const uint8_t *row = src->data + taps[k].index * src->stride;
        float weight = taps[k].weight;
        for (int64_t i = 0; i < length; i++)
            dst[i] = fl_deep_add(dst[i], weight, fl_deep_load(row, dtype, i));
    }
}

void fl_deep_across_c(const fl_deep_bank *bank, fl_float_rows src, fl_float_rows dst, int rows,
                      void *scratch)
{
    (void)scratch;
    ptrdiff_t channels = bank->channels;
    for (int y = 0; y < rows; y++, src.data += src.stride, dst.data += dst.stride) {
        for (ptrdiff_t x = 0; x < bank->width; x++) {
            const fl_deep_tap *taps = bank->taps + x * bank->max_taps;
            for (int c = 0; c < channels; c++) {
                float sum = FL_EMPTY_SUM;
                for (int k = 0; k < bank->counts[x]; k++)
                    sum = fl_deep_add(sum, taps[k].weight, src.data[taps[k].index * channels + c]);
                dst.data[x * channels + c] = sum;
            }
        }
    }
}

void fl_deep_round_c(const float *src, fl_dtype dtype, void *restrict dst, size_t length)
{
    for (size_t i = 0; i < length; i++)
        fl_deep_store(dst, dtype, (int64_t)i, src[i]);
}
