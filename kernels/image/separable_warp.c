/* A bilinear warp blends along two rows of its input, and then between the two results. If it only
 * scales and shifts, all the rows of the output read the same columns. So the taps of the columns
 * are found once, and each row of the input is blended along once, however many rows of the output
 * read it. The arithmetic is that of fl_sample_patch, operation for operation. */
#include "kernels/image/separable_warp.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/image/crop.h"

/* Within these limits, rounding included, neighbouring columns of the output look at most three
 * pixels apart. That keeps the taps of a group within FL_GROUP_REACH. */
#define MAX_STEP 2.75f
enum { MAX_WIDTH = 1 << 16 };

bool fl_warp_is_separable(const fl_warp *warp)
{
    const float (*m)[3] = warp->projection.m;
    return fl_warp_is_projective(warp) && fl_projection_is_affine(&warp->projection) &&
           warp->sampling.mode == FL_SAMPLE_BILINEAR &&
           warp->sampling.padding_mode == FL_PAD_ZEROS && m[0][1] == 0 && m[1][0] == 0 &&
           m[0][0] > 0 && m[0][0] <= MAX_STEP && isfinite(m[0][2]) &&
           isfinite(fl_projection_row(m[1], (fl_point){0, (float)warp->out.height})) &&
           FL_MAX(warp->in.width, warp->out.width) <= MAX_WIDTH;
}

/* One row of the input, blended along. */
typedef struct {
    int y; /* or FL_OUTSIDE for a row of the fill, or NO_ROW */
    float *values;
} blended_row;

enum { NO_ROW = FL_OUTSIDE - 1 };

typedef struct {
    fl_taps_f32 *columns; /* for each of the window */
    fl_span reached;      /* the columns with a tap inside the input; the others are the fill */
    fl_span inner;        /* those of them with both taps inside */
    fl_byte_taps taps;    /* of the inner columns */
    blended_row rows[2];  /* of the reached columns */
} workspace;

static workspace take_workspace(fl_scratch *scratch, int width, int channels)
{
    size_t values = (size_t)width * channels + FL_TAP_BLOCK;
    workspace work = {.columns = fl_scratch_take(scratch, width, sizeof *work.columns)};
    work.taps.bases = fl_scratch_take(scratch, values / FL_TAP_GROUP, sizeof *work.taps.bases);
    work.taps.offsets = fl_scratch_take(scratch, values, sizeof *work.taps.offsets);
    work.taps.fractions = fl_scratch_take(scratch, values, sizeof *work.taps.fractions);
    for (int k = 0; k < 2; k++)
        work.rows[k] = (blended_row){NO_ROW, fl_scratch_take(scratch, values, sizeof(float))};
    return work;
}

size_t fl_separable_warp_scratch(fl_rect window, int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, window.width, channels);
    return scratch.used;
}

static int count_inside(const fl_taps_f32 *taps)
{
    return (taps->index[0] != FL_OUTSIDE) + (taps->index[1] != FL_OUTSIDE);
}

/* Positions rise from column to column, so those with enough taps inside are one run. */
static fl_span columns_with(const workspace *work, fl_span within, int taps_inside)
{
    int first = within.first, end = within.first + within.count;
    while (first < end && count_inside(&work->columns[first]) < taps_inside)
        first++;
    while (first < end && count_inside(&work->columns[end - 1]) < taps_inside)
        end--;
    return (fl_span){first, end - first};
}

static void find_columns(const fl_warp *warp, fl_rect window, workspace *work)
{
    for (int i = 0; i < window.width; i++) {
        float x = fl_projection_row(warp->projection.m[0], (fl_point){(float)(window.left + i), 0});
        fl_sample_taps_f32(&warp->sampling, 2, x, warp->in.width, &work->columns[i]);
    }
    work->reached = columns_with(work, (fl_span){0, window.width}, 1);
    work->inner = columns_with(work, work->reached, 2);
}

/* The last column is repeated until the last block is full. */
static void find_byte_taps(const fl_patch *src, workspace *work)
{
    fl_byte_taps *taps = &work->taps;
    int channels = src->channels, column = 0, channel = 0;
    taps->count = (work->inner.count * channels + FL_TAP_BLOCK - 1) / FL_TAP_BLOCK * FL_TAP_BLOCK;
    for (int i = 0; i < taps->count; i++) {
        const fl_taps_f32 *across = &work->columns[work->inner.first + column];
        int pixel = (across->index[0] - src->rect.left) * channels;
        if (i % FL_TAP_GROUP == 0)
            taps->bases[i / FL_TAP_GROUP] = pixel;
        int offset = pixel + channel - taps->bases[i / FL_TAP_GROUP];
        assert(offset >= 0 && offset + channels < FL_GROUP_REACH);
        taps->offsets[i] = (fl_tap_pair){(uint16_t)offset, (uint16_t)(offset + channels)};
        taps->fractions[i] = across->weight[1];
        if (++channel == channels) {
            channel = 0;
            column = FL_MIN(column + 1, work->inner.count - 1);
        }
    }
}

/* For the few columns, and the rows, that take the fill for a tap. */
static void blend_with_fill(const fl_warp *warp, const fl_patch *src, const workspace *work,
                            int first, int end, const blended_row *row)
{
    float *out = row->values + (ptrdiff_t)(first - work->reached.first) * src->channels;
    for (const fl_taps_f32 *across = work->columns + first; across < work->columns + end;
         across++) {
        for (int c = 0; c < src->channels; c++)
            *out++ = fl_sample_row(2, across, src, row->y, c, warp->fill[c]);
    }
}

static void blend_along(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                        const workspace *work, const blended_row *row)
{
    int first = work->reached.first, end = first + work->reached.count;
    if (row->y != FL_OUTSIDE) {
        blend_with_fill(warp, src, work, first, work->inner.first, row);
        kernels->blend_bytes(fl_patch_at(src, row->y, src->rect.left), &work->taps,
                             row->values + (ptrdiff_t)(work->inner.first - first) * src->channels);
        first = work->inner.first + work->inner.count;
    }
    blend_with_fill(warp, src, work, first, end, row);
}

/* Makes `work->rows` the two that `down` reads. The upper is often the lower of the last time. */
static void load_rows(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                      const fl_taps_f32 *down, workspace *work)
{
    blended_row *rows = work->rows;
    if (rows[1].y == down->index[0]) {
        blended_row upper = rows[0];
        rows[0] = rows[1];
        rows[1] = upper;
    }
    for (int k = 0; k < 2; k++) {
        if (rows[k].y != down->index[k]) {
            rows[k].y = down->index[k];
            blend_along(kernels, warp, src, work, &rows[k]);
        }
    }
}

void fl_separable_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                           const fl_patch *dst, void *scratch)
{
    assert(fl_warp_is_separable(warp));
    fl_rect window = dst->rect;
    size_t channels = dst->channels;
    workspace work = take_workspace(&(fl_scratch){scratch}, window.width, dst->channels);
    find_columns(warp, window, &work);
    find_byte_taps(src, &work);

    for (int y = window.top; y < window.top + window.height; y++) {
        fl_taps_f32 down;
        float position = fl_projection_row(warp->projection.m[1], (fl_point){0, (float)y});
        fl_sample_taps_f32(&warp->sampling, 2, position, warp->in.height, &down);
        fl_span span = count_inside(&down) > 0 ? work.reached : (fl_span){0, 0};
        int end = span.first + span.count;
        uint8_t *out = fl_patch_at(dst, y, window.left);
        fl_fill_pixels(out, span.first, warp->fill, dst->channels);
        fl_fill_pixels(out + end * channels, window.width - end, warp->fill, dst->channels);
        if (span.count > 0) {
            load_rows(kernels, warp, src, &down, &work);
            kernels->blend_rows(work.rows[0].values, work.rows[1].values, down.weight,
                                out + span.first * channels, span.count * channels);
        }
    }
}

void fl_blend_bytes_c(const uint8_t *src, const fl_byte_taps *taps, float *dst)
{
    for (int i = 0; i < taps->count; i++) {
        const uint8_t *base = src + taps->bases[i / FL_TAP_GROUP];
        float weights[2], values[2] = {base[taps->offsets[i].left], base[taps->offsets[i].right]};
        fl_tap_weights_f32(2, taps->fractions[i], weights);
        dst[i] = fl_blend_f32(2, weights, values);
    }
}

void fl_blend_rows_c(const float *upper, const float *lower, const float weights[2], uint8_t *dst,
                     size_t length)
{
    for (size_t i = 0; i < length; i++)
        dst[i] = fl_round_to_uint8(fl_blend_f32(2, weights, (float[]){upper[i], lower[i]}));
}
