/* There are two ways to resize bytes. With antialiasing it is one of Pillow's filters or OpenCV's
 * area filter, in fixed point; without, it is the interpolation of PyTorch, PaddlePaddle and
 * OpenCV, in float32. Both take their taps from formulas/resizing.h, by the pixel's place in the
 * whole output, so a window has the bytes that a whole resize has there. */
#include "kernels/image/resample.h"

#include <string.h>

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"

const char *const fl_resize_mode_names[] = {"nearest", "nearest_exact", "bilinear", "bicubic",
                                            "lanczos", "area",          NULL};

fl_status fl_resize_method_check(const fl_resize_method *method, fl_error *err)
{
    if ((unsigned)method->mode > FL_AREA)
        return fl_fail(err, FL_ERR_VALUE, "mode %d is not a resize mode", (int)method->mode);
    if (method->align_mode != 0 && method->align_mode != 1)
        return fl_fail(err, FL_ERR_VALUE, "align_mode is %d; it must be 0 or 1",
                       method->align_mode);
    const char *mode = fl_resize_mode_names[method->mode];
    bool always_filters = fl_resize_always_filters(method->mode);
    if (method->align_corners && (method->mode == FL_NEAREST_EXACT || always_filters))
        return fl_fail(err, FL_ERR_VALUE, "align_corners does not go with mode %s", mode);
    if (always_filters && !method->antialias)
        return fl_fail(err, FL_ERR_VALUE, "mode %s always antialiases; leave antialias out", mode);
    if (!method->antialias || always_filters)
        return FL_OK;
    if (method->mode != FL_BILINEAR && method->mode != FL_BICUBIC)
        return fl_fail(err, FL_ERR_VALUE,
                       "antialias needs mode bilinear, bicubic, lanczos or area, not %s", mode);
    if (method->align_corners)
        return fl_fail(err, FL_ERR_VALUE, "antialias does not go with align_corners");
    if (method->align_mode != 0)
        return fl_fail(err, FL_ERR_VALUE, "antialias does not go with align_mode 1");
    return FL_OK;
}

/* The input pixels that output pixels `low` to `high` read. Taps never move backwards. */
static fl_span source_span(const fl_resize_method *method, fl_filter filter, int low, int high)
{
    if (method->antialias) {
        fl_span first = fl_filter_span(&filter, low), last = fl_filter_span(&filter, high);
        return (fl_span){first.first, last.first + last.count - first.first};
    }
    int in = filter.in, out = filter.out;
    int first = fl_resize_taps(method, in, out, low).index[0];
    int last = fl_resize_taps(method, in, out, high).index[fl_resize_tap_count(method->mode) - 1];
    return (fl_span){first, last + 1 - first};
}

fl_rect fl_resample_source(const fl_resample *resample, fl_rect window)
{
    int left = fl_resample_column(resample, window.left);
    int right = fl_resample_column(resample, window.left + window.width - 1);
    fl_span rows = source_span(&resample->method, fl_resample_down(resample), window.top,
                               window.top + window.height - 1);
    fl_span columns = source_span(&resample->method, fl_resample_across(resample),
                                  FL_MIN(left, right), FL_MAX(left, right));
    return (fl_rect){rows.first, columns.first, rows.count, columns.count};
}

/* The plane that lies `count` whole images after `first`. */
static fl_patch later_plane(const fl_patch *first, fl_size whole, int64_t count)
{
    fl_patch plane = *first;
    plane.data += count * whole.height * first->stride;
    return plane;
}

/* With antialiasing: a pass across and a pass down, in either order, rounding after each. The rows
 * between the passes live in a short band that slides down the image and so stays in the cache. */

typedef struct {
    fl_filter across, down;
    fl_filter_bank columns, rows;
    fl_patch band; /* what the first pass has made and the second still needs */
    uint8_t *strip;
} filter_work;

static fl_filter_bank take_bank(fl_scratch *scratch, const fl_filter *filter, int length)
{
    fl_filter_bank bank = {length, fl_filter_max_taps(filter)};
    bank.spans = fl_scratch_take(scratch, length, sizeof *bank.spans);
    bank.weights = fl_scratch_take(scratch, (size_t)length * bank.max_taps, sizeof *bank.weights);
    return bank;
}

static filter_work take_filter_work(fl_scratch *scratch, const fl_resample *resample,
                                    fl_rect source, fl_rect window, int channels)
{
    filter_work work = {.across = fl_resample_across(resample), .down = fl_resample_down(resample)};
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

/* Forgets the rows above `top`. That is all of them if the filter has skipped some. */
static void slide_band(fl_patch *band, int top)
{
    int kept = FL_MAX(band->rect.top + band->rect.height - top, 0);
    if (kept > 0)
        memmove(band->data, fl_patch_at(band, top, band->rect.left), kept * band->stride);
    band->rect.top = top;
    band->rect.height = kept;
}

/* Filters further strips of `src` until the band holds `rows`. */
static void fill_band(const fl_kernels *kernels, filter_work *work, const fl_patch *src,
                      fl_span rows)
{
    fl_patch *band = &work->band;
    int next = band->rect.top + band->rect.height, end = rows.first + rows.count;
    if (next < end)
        slide_band(band, rows.first);
    next = FL_MAX(next, rows.first);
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

static void run_horizontal_first(const fl_kernels *kernels, filter_work *work, const fl_patch *src,
                                 const fl_patch *dst)
{
    for (int i = 0; i < dst->rect.height; i++) {
        fill_band(kernels, work, src, work->rows.spans[i]);
        filter_row(kernels, &work->rows, i, &work->band, dst->data + i * dst->stride);
    }
}

/* The band holds one strip of the output's rows at a time, still as wide as the source. */
static void run_vertical_first(const fl_kernels *kernels, filter_work *work, const fl_patch *src,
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

static void antialias(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                      const fl_patch *dst, int64_t planes, void *scratch)
{
    fl_rect window = dst->rect;
    filter_work work =
        take_filter_work(&(fl_scratch){scratch}, resample, src->rect, window, dst->channels);
    kernels->filter_bank(&work.across, fl_resample_column(resample, window.left),
                         resample->mirror ? -1 : 1, &work.columns);
    kernels->filter_bank(&work.down, window.top, 1, &work.rows);

    for (int64_t i = 0; i < planes; i++) {
        fl_patch from = later_plane(src, resample->in, i), to = later_plane(dst, resample->out, i);
        filter_work fresh = work; /* its band moves */
        if (fl_resample_vertical_first(resample))
            run_vertical_first(kernels, &fresh, &from, &to);
        else
            run_horizontal_first(kernels, &fresh, &from, &to);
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

/* Without antialiasing: down and then across, rounding once. Either each value picks out its own
 * bytes, or the pass down fills one row of floats. */

typedef struct {
    fl_column_taps columns; /* from the source's left edge */
    fl_taps_f32 *rows;
    float *row;
    fl_tap_block *blocks;
    bool has_blocks;
} blend_work;

static blend_work take_blend_work(fl_scratch *scratch, fl_rect source, fl_rect window, int channels)
{
    blend_work work = {{.width = window.width, .channels = channels}};
    for (int k = 0; k < FL_MAX_TAPS; k++) {
        work.columns.offsets[k] = fl_scratch_take(scratch, window.width, sizeof(int32_t));
        work.columns.weights[k] = fl_scratch_take(scratch, window.width, sizeof(float));
    }
    work.rows = fl_scratch_take(scratch, window.height, sizeof *work.rows);
    work.row =
        fl_scratch_take(scratch, ((size_t)source.width + 1) * channels + 1, sizeof *work.row);
    work.blocks = fl_scratch_take(scratch, (size_t)window.width * channels / FL_TAP_BLOCK + 1,
                                  sizeof *work.blocks);
    return work;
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

/* Fills one group of a block, from value `first` of the output's row on. False if its taps lie too
 * far apart. No group reaches past the source's `length`. */
static bool find_group(const fl_column_taps *columns, size_t first, size_t length,
                       fl_tap_block *block, int group)
{
    int32_t offsets[2][FL_TAP_GROUP], base = (int32_t)length - FL_GROUP_REACH, highest = 0;
    for (int i = 0; i < FL_TAP_GROUP; i++) {
        size_t value = first + i, column = fl_is_rgb(columns->channels) ? value / 3 : value;
        for (int k = 0; k < 2; k++) {
            offsets[k][i] = columns->offsets[k][column] + (int)(value - column * columns->channels);
            block->weights[k][group * FL_TAP_GROUP + i] = columns->weights[k][column];
        }
        base = FL_MIN(base, offsets[0][i]);
        highest = FL_MAX(highest, offsets[1][i]);
    }
    block->bases[group] = base;
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < FL_TAP_GROUP; i++)
            block->picks[group][k][i] = (uint16_t)((offsets[k][i] - base) | FL_PICK_NOTHING);
    return highest - base < FL_GROUP_REACH;
}

/* Whether to use the kernel bilinear_row, which cannot take columns that shrink by more than about
 * 3. RGB that shrinks little or grows is faster by way of floats, since neighbours share them. */
static bool find_blocks(const fl_column_taps *columns, size_t length, fl_tap_block *blocks)
{
    size_t values = (size_t)columns->width * columns->channels;
    if (columns->taps != 2 || values < FL_TAP_BLOCK || length < FL_GROUP_REACH ||
        (fl_is_rgb(columns->channels) && 2 * length < 3 * values))
        return false;
    for (size_t done = 0; done < values; done += FL_TAP_BLOCK, blocks++) {
        size_t first = FL_MIN(done, values - FL_TAP_BLOCK);
        if (!find_group(columns, first, length, blocks, 0) ||
            !find_group(columns, first + FL_TAP_GROUP, length, blocks, 1))
            return false;
    }
    return true;
}

/* Copies `bytes` for each of the pixels from `first` up to `end`. */
FL_SPECIALIZED void pick_across(const uint8_t *src, const int32_t *offsets, size_t channels,
                                size_t bytes, uint8_t *restrict dst, size_t first, size_t end)
{
#pragma GCC unroll 8
    for (size_t i = first; i < end; i++)
        memcpy(dst + i * channels, src + offsets[i], bytes);
}

/* Copying four bytes is faster than three. That would overrun at the last pixel of either row, so
 * those copy three. The output pixels that read the source's last come at the end of the row, or at
 * its start if it is mirrored. */
static void pick_rgb(const uint8_t *src, size_t length, const int32_t *offsets, uint8_t *dst,
                     size_t width)
{
    size_t first = 0, end = width - 1;
    while (first < end && (size_t)offsets[first] + 3 == length)
        first++;
    while (first < end && (size_t)offsets[end - 1] + 3 == length)
        end--;
    pick_across(src, offsets, 3, 3, dst, 0, first);
    pick_across(src, offsets, 3, 4, dst, first, end);
    pick_across(src, offsets, 3, 3, dst, end, width);
}

static void interpolate_plane(const fl_kernels *kernels, const blend_work *work,
                              const fl_patch *src, const fl_patch *dst)
{
    const fl_column_taps *columns = &work->columns;
    size_t channels = dst->channels, length = src->rect.width * channels, width = dst->rect.width;
    for (int i = 0; i < dst->rect.height; i++) {
        const fl_taps_f32 *down = &work->rows[i];
        const uint8_t *rows[FL_MAX_TAPS] = {0};
        for (int k = 0; k < columns->taps; k++)
            rows[k] = src->data + (down->index[k] - src->rect.top) * src->stride;
        uint8_t *out = dst->data + i * dst->stride;
        if (work->has_blocks) {
            kernels->bilinear_row(rows, down->weight, work->blocks, out, width * channels);
        } else if (columns->taps > 1) {
            kernels->blend_down(rows, down->weight, columns->taps, work->row, length);
            memcpy(work->row + length, work->row + length - channels, channels * sizeof *work->row);
            kernels->blend_across(work->row, columns, out);
        } else if (fl_is_rgb(dst->channels)) {
            pick_rgb(rows[0], length, columns->offsets[0], out, width);
        } else {
            pick_across(rows[0], columns->offsets[0], 1, 1, out, 0, width);
        }
    }
}

static void interpolate(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, int64_t planes, void *scratch)
{
    fl_rect window = dst->rect;
    size_t length = (size_t)src->rect.width * src->channels;
    blend_work work = take_blend_work(&(fl_scratch){scratch}, src->rect, window, src->channels);
    find_columns(resample, src->rect, window, &work.columns);
    work.has_blocks = find_blocks(&work.columns, length, work.blocks);
    work.row[length + src->channels] = 0;
    for (int i = 0; i < window.height; i++)
        work.rows[i] = fl_resize_taps(&resample->method, resample->in.height, resample->out.height,
                                      window.top + i);
    for (int64_t i = 0; i < planes; i++) {
        fl_patch from = later_plane(src, resample->in, i), to = later_plane(dst, resample->out, i);
        interpolate_plane(kernels, &work, &from, &to);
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

void fl_bilinear_row_c(const uint8_t *const rows[2], const float weights[2],
                       const fl_tap_block *blocks, uint8_t *dst, size_t length)
{
    for (size_t done = 0; done < length; done += FL_TAP_BLOCK, blocks++) {
        uint8_t *out = dst + FL_MIN(done, length - FL_TAP_BLOCK);
        for (int i = 0; i < FL_TAP_BLOCK; i++) {
            float across[2], columns[2];
            for (int k = 0; k < 2; k++) {
                int group = i / FL_TAP_GROUP;
                int offset =
                    blocks->bases[group] + (uint8_t)blocks->picks[group][k][i % FL_TAP_GROUP];
                columns[k] = fl_blend_f32(2, weights, (float[]){rows[0][offset], rows[1][offset]});
                across[k] = blocks->weights[k][i];
            }
            out[i] = fl_round_to_uint8(fl_blend_f32(2, across, columns));
        }
    }
}

/* The interface, which chooses between the two ways. */

size_t fl_resample_scratch(const fl_resample *resample, fl_rect window, int channels)
{
    fl_rect source = fl_resample_source(resample, window);
    fl_scratch scratch = {.measuring = true};
    if (resample->method.antialias)
        take_filter_work(&scratch, resample, source, window, channels);
    else
        take_blend_work(&scratch, source, window, channels);
    return scratch.used;
}

void fl_resample_planes(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, int64_t planes, void *scratch)
{
    if (fl_rect_is_empty(dst->rect))
        return;
    fl_rect needed = fl_resample_source(resample, dst->rect);
    assert(fl_patch_can_fill(src, needed, dst) && fl_scratch_is_aligned(scratch));
    fl_patch source = fl_patch_view(src, needed);
    if (resample->method.antialias)
        antialias(kernels, resample, &source, dst, planes, scratch);
    else
        interpolate(kernels, resample, &source, dst, planes, scratch);
}

void fl_resample_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                     const fl_patch *dst, void *scratch)
{
    fl_resample_planes(kernels, resample, src, dst, 1, scratch);
}
