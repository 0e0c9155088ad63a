#include "kernels/image/warp.h"

#include <string.h>

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/image/separable_warp.h"
#include "kernels/image/warp_positions.h"

const char *const fl_sample_mode_names[] = {"bilinear", "nearest", "bicubic", NULL};
const char *const fl_padding_mode_names[] = {"zeros", "border", "reflection", NULL};

/* The pixels that one row of an affine map can reach from `window`. Rounding is monotonic, so the
 * extremes lie exactly at the corners. */
static fl_span affine_reach(const fl_warp *warp, const float row[3], fl_rect window, int length)
{
    const fl_span whole = {0, length};
    double low = INFINITY, high = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        int x = window.left + (corner & 1 ? window.width - 1 : 0);
        int y = window.top + (corner & 2 ? window.height - 1 : 0);
        double p = fl_projection_row(row, (fl_point){(float)x, (float)y});
        if (!(fabs(p) < 0x1p22)) /* further out, floats cannot tell neighbouring taps apart */
            return whole;
        low = fmin(low, p);
        high = fmax(high, p);
    }
    /* Bicubic reaches two pixels; one more covers the rounding within reflection. */
    int first = fl_clamp((int64_t)floor(low), 0, length - 1) - 2;
    int last = fl_clamp((int64_t)floor(high), 0, length - 1) + 3;
    if (warp->sampling.padding_mode == FL_PAD_REFLECTION &&
        (first < 0 || last >= length || length > 1 << 22))
        return whole;
    first = fl_clamp(first, 0, length - 1);
    return (fl_span){first, fl_clamp(last, 0, length - 1) + 1 - first};
}

fl_rect fl_warp_source(const fl_warp *warp, fl_rect window)
{
    if (!fl_warp_is_projective(warp) || !fl_projection_is_affine(&warp->projection))
        return fl_rect_whole(warp->in);
    fl_span columns = affine_reach(warp, warp->projection.m[0], window, warp->in.width);
    fl_span rows = affine_reach(warp, warp->projection.m[1], window, warp->in.height);
    return (fl_rect){rows.first, columns.first, rows.count, columns.count};
}

static fl_positions take_positions(fl_scratch *scratch, int count)
{
    fl_positions at = {count};
    at.x = fl_scratch_take(scratch, count, sizeof *at.x);
    at.y = fl_scratch_take(scratch, count, sizeof *at.y);
    return at;
}

size_t fl_warp_scratch(const fl_warp *warp, fl_rect window, int channels)
{
    if (fl_warp_is_separable(warp))
        return fl_separable_warp_scratch(window, channels);
    fl_scratch scratch = {.measuring = true};
    take_positions(&scratch, window.width);
    return scratch.used;
}

void fl_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                 const fl_patch *dst, void *scratch)
{
    fl_rect window = dst->rect;
    assert(fl_patch_can_fill(src, fl_warp_source(warp, window), dst));
    assert(fl_scratch_is_aligned(scratch));
    if (fl_warp_is_separable(warp)) {
        fl_separable_warp_run(kernels, warp, src, dst, scratch);
        return;
    }
    fl_positions at = take_positions(&(fl_scratch){scratch}, window.width);
    for (int y = window.top; y < window.top + window.height; y++) {
        kernels->warp_positions(warp, y, window.left, &at);
        kernels->warp_sample(warp, src, &at, fl_patch_at(dst, y, window.left));
    }
}

void fl_warp_positions_c(const fl_warp *warp, int y, int left, const fl_positions *at)
{
    fl_positions_find(warp, y, left, at);
}

FL_SPECIALIZED void sample(const fl_warp *warp, int taps, const fl_patch *src,
                           const fl_positions *at, uint8_t *restrict dst)
{
    for (int i = 0; i < at->count; i++, dst += src->channels) {
        if (!isfinite(at->x[i]) || !isfinite(at->y[i])) {
            memcpy(dst, warp->fill, src->channels);
            continue;
        }
        fl_taps_f32 across, down;
        fl_sample_taps_f32(&warp->sampling, taps, at->x[i], warp->in.width, &across);
        fl_sample_taps_f32(&warp->sampling, taps, at->y[i], warp->in.height, &down);
        for (int c = 0; c < src->channels; c++)
            dst[c] = fl_sample_patch(taps, &across, &down, src, c, warp->fill[c]);
    }
}

void fl_warp_sample_c(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                      uint8_t *dst)
{
    if (warp->sampling.mode == FL_SAMPLE_NEAREST)
        sample(warp, 1, src, at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BILINEAR)
        sample(warp, 2, src, at, dst);
    else
        sample(warp, 4, src, at, dst);
}
