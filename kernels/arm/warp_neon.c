/* formulas/sampling.h for four positions at once, with a lane for each. A tap is the 32 bits that
 * start at its pixel. Positions that are far away, or not numbers, are left to plain C. */
#include "kernels/arm/neon.h"

enum {
    LANES = 4,
    EXACT_LIMIT = 1 << 22, /* below this, floats hold every whole number and half */
};

typedef struct {
    float32x4_t limit;                /* of the positions that are handled here */
    float32x4_t last, period, margin; /* of the image and its reflections */
    int32x4_t first;        /* of the pixels that are in memory, which every tap in the image is */
    uint32x4_t count, step; /* of those, and the bytes between them */
    uint32x4_t starts;      /* how many of them have all of a position's taps from there on */
} axis;

/* The taps of four positions along one axis. */
typedef struct {
    float32x4_t weight[FL_MAX_TAPS];
    float32x4_t whole; /* the first tap, which bicubic has not padded yet */
    uint32x4_t start;  /* the same, counted from `first` of the axis */
} axis_taps;

/* Within one period, and the three pixels that taps and margin add, folding needs no fmod. */
static inline axis axis_for(fl_sampling sampling, int taps, int length, fl_span held,
                            ptrdiff_t step)
{
    float period = 2 * (float)(sampling.align_corners ? length - 1 : length);
    bool mirrors = sampling.padding_mode == FL_PAD_REFLECTION;
    return (axis){.limit =
                      vdupq_n_f32(mirrors ? FL_MIN(period - 3, (float)EXACT_LIMIT) : EXACT_LIMIT),
                  .last = vdupq_n_f32((float)(length - 1)),
                  .period = vdupq_n_f32(period),
                  .margin = vdupq_n_f32(sampling.align_corners ? 0 : 0.5f),
                  .first = vdupq_n_s32(held.first),
                  .count = vdupq_n_u32(held.count),
                  .step = vdupq_n_u32((uint32_t)step),
                  .starts = vdupq_n_u32(FL_MAX(held.count - taps + 1, 0))};
}

FL_SPECIALIZED float32x4_t pad(const axis *a, fl_padding_mode mode, float32x4_t p)
{
    if (mode == FL_PAD_ZEROS)
        return p;
    if (mode == FL_PAD_REFLECTION) {
        float32x4_t phase = vabsq_f32(p + a->margin);
        p = vminq_f32(phase, a->period - phase) - a->margin;
    }
    return vminq_f32(vmaxq_f32(p, vdupq_n_f32(0)), a->last);
}

static inline uint32x4_t index_of(const axis *a, float32x4_t whole)
{
    return (uint32x4_t)vcvtq_s32_f32(whole) - (uint32x4_t)a->first;
}

FL_SPECIALIZED axis_taps find_taps(const axis *a, fl_padding_mode mode, int count, float32x4_t p)
{
    if (count < 4)
        p = pad(a, mode, p);
    float32x4_t whole = count == 1 ? vrndnq_f32(p) : vrndmq_f32(p), t = p - whole;
    axis_taps taps = {{1 - t, t}, whole};
    if (count == 4)
        taps = (axis_taps){{FL_CUBIC_FAR(t + 1, FL_CUBIC_A), FL_CUBIC_NEAR(t, FL_CUBIC_A),
                            FL_CUBIC_NEAR(1 - t, FL_CUBIC_A), FL_CUBIC_FAR(2 - t, FL_CUBIC_A)},
                           whole - 1};
    taps.start = index_of(a, taps.whole);
    return taps;
}

FL_SPECIALIZED uint32x4_t tap_index(const axis *a, fl_padding_mode mode, int count,
                                    const axis_taps *taps, int k)
{
    return count < 4 ? taps->start + (uint32_t)k
                     : index_of(a, pad(a, mode, taps->whole + (float)k));
}

static inline uint32x4_t gather(const uint8_t *src, uint32x4_t offsets)
{
    uint32x4_t words = {0};
    for (int i = 0; i < LANES; i++) {
        uint32_t word;
        memcpy(&word, src + offsets[i], sizeof word);
        words[i] = word;
    }
    return words;
}

/* Two neighbours from each offset, with one load. */
FL_SPECIALIZED void gather_pairs(const uint8_t *src, uint32x4_t offsets, int channels,
                                 uint32x4_t pair[2])
{
    uint8x16_t low = vcombine_u8(vld1_u8(src + offsets[0]), vld1_u8(src + offsets[1]));
    uint8x16_t high = vcombine_u8(vld1_u8(src + offsets[2]), vld1_u8(src + offsets[3]));
    pair[0] = vuzp1q_u32((uint32x4_t)low, (uint32x4_t)high);
    pair[1] = vuzp1q_u32((uint32x4_t)((uint64x2_t)low >> 8 * channels),
                         (uint32x4_t)((uint64x2_t)high >> 8 * channels));
}

FL_SPECIALIZED float32x4_t blend(int count, const axis_taps *taps, const float32x4_t *values)
{
    float32x4_t sum = values[0] * taps->weight[0];
    for (int k = 1; k < count; k++)
        sum += values[k] * taps->weight[k];
    return sum;
}

FL_SPECIALIZED uint32x4_t blend_pixels(int count, int channels, const axis_taps *across,
                                       const axis_taps *down,
                                       uint32x4_t words[FL_MAX_TAPS][FL_MAX_TAPS])
{
    if (count == 1)
        return words[0][0];
    uint32x4_t pixels = {0};
#pragma GCC unroll 3
    for (int c = channels - 1; c >= 0; c--) {
        float32x4_t rows[FL_MAX_TAPS], values[FL_MAX_TAPS];
#pragma GCC unroll 4
        for (int j = 0; j < count; j++) {
            for (int k = 0; k < count; k++)
                values[k] = vcvtq_f32_u32(fl_pick_bytes((uint8x16_t)words[j][k], c, 4));
            rows[j] = blend(count, across, values);
        }
        uint32x4_t level = fl_round_half_up(blend(count, down, rows));
        if (count == 4) /* only bicubic overshoots */
            level = vminq_u32(level, vdupq_n_u32(UINT8_MAX));
        pixels = c == channels - 1 ? level : vsliq_n_u32(level, pixels, 8);
    }
    return pixels;
}

typedef struct {
    axis across, down;
    fl_padding_mode mode;
    const uint8_t *src;
    ptrdiff_t stride;
    uint32x4_t fill;
} sampler;

/* For taps that all lie within the image, side by side. */
FL_SPECIALIZED void load_inner(const sampler *s, int count, int channels, const axis_taps *across,
                               const axis_taps *down, uint32x4_t words[FL_MAX_TAPS][FL_MAX_TAPS])
{
    uint32x4_t offsets = down->start * s->down.step + across->start * s->across.step;
    if (count == 1)
        words[0][0] = gather(s->src, offsets);
#pragma GCC unroll 4
    for (int j = 0; j < count; j++)
        for (int k = 0; k + 1 < count; k += 2)
            gather_pairs(s->src + j * s->stride + k * channels, offsets, channels, &words[j][k]);
}

/* A tap outside the image reads the first pixel, and is then replaced. */
FL_SPECIALIZED void load_any(const sampler *s, int count, const axis_taps *across,
                             const axis_taps *down, uint32x4_t words[FL_MAX_TAPS][FL_MAX_TAPS])
{
    uint32x4_t columns[FL_MAX_TAPS];
    for (int k = 0; k < count; k++)
        columns[k] = tap_index(&s->across, s->mode, count, across, k);
#pragma GCC unroll 4
    for (int j = 0; j < count; j++) {
        uint32x4_t row = tap_index(&s->down, s->mode, count, down, j);
#pragma GCC unroll 4
        for (int k = 0; k < count; k++) {
            uint32x4_t inside =
                vcltq_u32(row, s->down.count) & vcltq_u32(columns[k], s->across.count);
            uint32x4_t offsets = row * s->down.step + columns[k] * s->across.step;
            words[j][k] = vbslq_u32(inside, gather(s->src, offsets & inside), s->fill);
        }
    }
}

static inline bool all_true(uint32x4_t conditions)
{
    return vget_lane_u64((uint64x1_t)vmovn_u32(conditions), 0) == UINT64_MAX;
}

FL_SPECIALIZED void sample_row(const fl_warp *warp, int count, const fl_patch *src, int channels,
                               fl_positions at, uint8_t *dst)
{
    fl_rect held = src->rect;
    const sampler s = {
        axis_for(warp->sampling, count, warp->in.width, (fl_span){held.left, held.width}, channels),
        axis_for(warp->sampling, count, warp->in.height, (fl_span){held.top, held.height},
                 src->stride),
        warp->sampling.padding_mode,
        src->data,
        src->stride,
        vdupq_n_u32(warp->fill[0] | warp->fill[1] << 8 | warp->fill[2] << 16)};
    FL_FOR_BLOCKS (i, at.count, LANES) {
        float32x4_t x = vld1q_f32(at.x + i), y = vld1q_f32(at.y + i);
        axis_taps across = find_taps(&s.across, s.mode, count, x),
                  down = find_taps(&s.down, s.mode, count, y);
        uint32x4_t near =
            vcltq_f32(vabsq_f32(x), s.across.limit) & vcltq_f32(vabsq_f32(y), s.down.limit);
        uint32x4_t words[FL_MAX_TAPS][FL_MAX_TAPS];
        if (all_true(near & vcltq_u32(across.start, s.across.starts) &
                     vcltq_u32(down.start, s.down.starts))) {
            load_inner(&s, count, channels, &across, &down, words);
        } else if (all_true(near)) {
            load_any(&s, count, &across, &down, words);
        } else {
            fl_warp_sample_c(warp, src, &(fl_positions){LANES, at.x + i, at.y + i},
                             dst + i * channels);
            continue;
        }
        fl_store_four_pixels(dst + i * channels,
                             (uint8x16_t)blend_pixels(count, channels, &across, &down, words),
                             channels);
    }
}

FL_SPECIALIZED void sample_with(int count, const fl_warp *warp, const fl_patch *src,
                                const fl_positions *at, uint8_t *dst)
{
    if (fl_is_rgb(src->channels))
        sample_row(warp, count, src, 3, *at, dst);
    else
        sample_row(warp, count, src, 1, *at, dst);
}

void fl_warp_sample_neon(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                         uint8_t *dst)
{
    bool fits = !fl_rect_is_empty(src->rect) &&
                FL_MAX(warp->in.height, warp->in.width) <= EXACT_LIMIT && src->stride > 0 &&
                src->stride <= INT32_MAX / src->rect.height;
    if (at->count < LANES || !fits)
        fl_warp_sample_c(warp, src, at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BILINEAR)
        sample_with(2, warp, src, at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BICUBIC)
        sample_with(4, warp, src, at, dst);
    else
        sample_with(1, warp, src, at, dst);
}
