/* formulas/sampling.h for eight positions at once, shared by the warps and the operator on
 * floats. Callers locate a run of blocks first and read them afterwards: in one loop, the chain
 * from a position to its pixel is too long for the processor to overlap. */
#pragma once

#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum {
    /* Below this, floats hold every whole number that folding meets, so it is exact without fmod.
     * Longer sides and larger positions are left to plain C. */
    FL_EXACT_LIMIT = 1 << 22,
    FL_RUN_BLOCKS = 16,
    FL_RUN_LENGTH = 8 * FL_RUN_BLOCKS,
};

typedef struct {
    fl_padding_mode padding_mode;
    __m256 last, period, margin;   /* of the image and its reflections */
    __m256i first_held, last_held; /* `last_held` counts from `first_held` */
    __m256i step;                  /* in bytes */
} fl_axis8;

typedef struct {
    fl_axis8 across, down;
} fl_sampler8;

/* The taps of eight positions along one axis. */
typedef struct {
    __m256 weight[FL_MAX_TAPS];
    __m256i inside[FL_MAX_TAPS];
} fl_taps8;

/* Every offset is safe to read; a tap that is not inside must then be replaced. Bilinear reads a
 * row's two taps with one load, from offsets[j][0]. At an edge that load moves inwards, and the two
 * come out `swapped`. */
typedef struct {
    bool exact; /* all are within FL_EXACT_LIMIT; if not, nothing else is set */
    bool all_inside;
    bool adjacent; /* bicubic: each row of taps is four neighbours, which one load reads */
    __m256i swapped;
    fl_taps8 across, down;
    int32_t offsets[FL_MAX_TAPS][FL_MAX_TAPS][8];
} fl_block8;

/* Whether these functions can serve an image of which `held` is in memory. */
static inline bool fl_sampler8_fits(fl_size image, fl_rect held, ptrdiff_t stride)
{
    return held.width >= 2 && FL_MAX(image.height, image.width) <= FL_EXACT_LIMIT && stride > 0 &&
           stride <= INT32_MAX / held.height;
}

static inline fl_axis8 fl_axis8_for(fl_sampling sampling, int length, fl_span held, int step)
{
    bool mirrors = sampling.padding_mode == FL_PAD_REFLECTION;
    return (fl_axis8){
        .padding_mode = mirrors && length == 1 ? FL_PAD_BORDER : sampling.padding_mode,
        .last = _mm256_set1_ps((float)(length - 1)),
        .period = _mm256_set1_ps(2 * (float)(sampling.align_corners ? length - 1 : length)),
        .margin = _mm256_set1_ps(sampling.align_corners ? 0 : 0.5f),
        .first_held = _mm256_set1_epi32(held.first),
        .last_held = _mm256_set1_epi32(held.count - 1),
        .step = _mm256_set1_epi32(step),
    };
}

/* Any tap that falls within the image must be held. `stride` and `pixel` are in bytes. */
static inline fl_sampler8 fl_sampler8_for(fl_sampling sampling, fl_size image, fl_rect held,
                                          ptrdiff_t stride, int pixel)
{
    return (fl_sampler8){
        fl_axis8_for(sampling, image.width, (fl_span){held.left, held.width}, pixel),
        fl_axis8_for(sampling, image.height, (fl_span){held.top, held.height}, (int)stride),
    };
}

/* The blocks in the run that starts after `done` of `length` positions. */
static inline int fl_run_blocks(int64_t done, int64_t length)
{
    return (int)FL_MIN((length - done + 7) / 8, FL_RUN_BLOCKS);
}

/* The very last block overlaps the one before it. */
static inline int64_t fl_block_start(int64_t done, int block, int64_t length)
{
    return FL_MIN(done + 8 * block, length - 8);
}

static inline __m256 fl_abs8(__m256 value)
{
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), value);
}

/* False for NaN. */
static inline bool fl_all_below8(__m256 value, __m256 limit)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(value, limit, _CMP_LT_OQ)) == 0xff;
}

static inline __m256 fl_fold8(__m256 value, __m256 period)
{
    __m256 phase = fl_abs8(value);
    /* A quotient that rounds up to a whole number leaves a remainder just below zero, whose
     * magnitude is the answer. */
    if (__builtin_expect(!fl_all_below8(phase, period), false))
        phase = fl_abs8(phase - _mm256_floor_ps(phase / period) * period);
    return _mm256_min_ps(phase, period - phase);
}

FL_SPECIALIZED __m256 fl_pad8(const fl_axis8 *axis, __m256 p)
{
    if (axis->padding_mode == FL_PAD_ZEROS)
        return p;
    if (axis->padding_mode == FL_PAD_REFLECTION)
        p = fl_fold8(p + axis->margin, axis->period) - axis->margin;
    return _mm256_min_ps(_mm256_max_ps(p, _mm256_setzero_ps()), axis->last);
}

FL_SPECIALIZED void fl_tap_weights8(int count, __m256 t, __m256 *weight)
{
    if (count == 2) {
        weight[0] = 1 - t;
        weight[1] = t;
    } else if (count == 4) {
        weight[0] = FL_CUBIC_FAR(t + 1, FL_CUBIC_A);
        weight[1] = FL_CUBIC_NEAR(t, FL_CUBIC_A);
        weight[2] = FL_CUBIC_NEAR(1 - t, FL_CUBIC_A);
        weight[3] = FL_CUBIC_FAR(2 - t, FL_CUBIC_A);
    }
}

/* Gives in `held` the held pixel that is nearest to each tap. */
FL_SPECIALIZED void fl_sample_taps8(const fl_axis8 *axis, int count, __m256 p, fl_taps8 *taps,
                                    __m256i *held)
{
    if (count < 4)
        p = fl_pad8(axis, p);
    __m256 whole = count == 1 ? _mm256_round_ps(p, _MM_FROUND_TO_NEAREST_INT) : _mm256_floor_ps(p);
    fl_tap_weights8(count, p - whole, taps->weight);
#pragma GCC unroll 4
    for (int k = 0; k < count; k++) {
        __m256i index = count < 4
                            ? _mm256_add_epi32(_mm256_cvttps_epi32(whole), _mm256_set1_epi32(k))
                            : _mm256_cvttps_epi32(fl_pad8(axis, whole + (float)(k - 1)));
        index = _mm256_sub_epi32(index, axis->first_held);
        held[k] =
            _mm256_min_epi32(_mm256_max_epi32(index, _mm256_setzero_si256()), axis->last_held);
        taps->inside[k] = _mm256_cmpeq_epi32(held[k], index);
    }
}

FL_SPECIALIZED void fl_locate8(const fl_sampler8 *sampler, int count, __m256 x, __m256 y,
                               fl_block8 *block)
{
    block->exact = fl_all_below8(fl_abs8(x) + fl_abs8(y), _mm256_set1_ps(FL_EXACT_LIMIT));
    if (!block->exact)
        return;
    __m256i columns[FL_MAX_TAPS], rows[FL_MAX_TAPS], inside = _mm256_set1_epi32(-1);
    fl_sample_taps8(&sampler->across, count, x, &block->across, columns);
    fl_sample_taps8(&sampler->down, count, y, &block->down, rows);
    for (int k = 0; k < count; k++)
        inside &= block->across.inside[k] & block->down.inside[k];
    block->all_inside = _mm256_movemask_epi8(inside) == -1;
    if (count == 2) {
        block->swapped = _mm256_cmpeq_epi32(columns[0], columns[1]);
        __m256i at_right = _mm256_cmpeq_epi32(columns[0], sampler->across.last_held);
        columns[0] = _mm256_add_epi32(columns[0], at_right); /* true is -1 */
    }
    if (count == 4) {
        __m256i spread = _mm256_sub_epi32(columns[3], columns[0]);
        block->adjacent =
            _mm256_movemask_epi8(_mm256_cmpeq_epi32(spread, _mm256_set1_epi32(3))) == -1;
    }
    for (int j = 0; j < count; j++)
        for (int k = 0; k < (count == 2 ? 1 : count); k++)
            fl_store32(block->offsets[j][k],
                       _mm256_add_epi32(_mm256_mullo_epi32(rows[j], sampler->down.step),
                                        _mm256_mullo_epi32(columns[k], sampler->across.step)));
}

/* Locates the run that starts after `done` of the positions, and gives its count of blocks. */
FL_SPECIALIZED int fl_locate_run(const fl_sampler8 *sampler, int count, fl_positions at,
                                 int64_t done, fl_block8 blocks[FL_RUN_BLOCKS])
{
    int run = fl_run_blocks(done, at.count);
    for (int b = 0; b < run; b++) {
        int64_t i = fl_block_start(done, b, at.count);
        fl_locate8(sampler, count, _mm256_loadu_ps(at.x + i), _mm256_loadu_ps(at.y + i),
                   &blocks[b]);
    }
    return run;
}

/* A single tap needs no weight. */
FL_SPECIALIZED __m256 fl_blend8(int count, const fl_taps8 *taps, const __m256 *value)
{
    if (count == 1)
        return value[0];
    __m256 sum = taps->weight[0] * value[0];
    for (int k = 1; k < count; k++)
        sum += taps->weight[k] * value[k];
    return sum;
}

/* Eight bytes from each of offsets 0, 1, 4 and 5. */
static inline __m256i fl_load_qwords(const uint8_t *base, const int32_t *offsets)
{
    __m256i v[4];
    for (int i = 0; i < 4; i++)
        v[i] = _mm256_broadcastq_epi64(_mm_loadu_si64(base + offsets[i + (i & 2)]));
    return _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0x0c),
                              _mm256_blend_epi32(v[2], v[3], 0xc0), 0xf0);
}

/* Four neighbours from each offset, transposed so that taps[k] holds the k-th of each. */
FL_SPECIALIZED void fl_load_fours(const uint8_t *base, const int32_t offsets[8], int pixel,
                                  __m256i taps[4])
{
    char n = (char)pixel;
    __m256i widen = FL_BOTH_LANES(0, 1, 2, 3, n, n + 1, n + 2, n + 3, 2 * n, 2 * n + 1, 2 * n + 2,
                                  2 * n + 3, 3 * n, 3 * n + 1, 3 * n + 2, 3 * n + 3);
    __m256i v[4];
    for (int i = 0; i < 4; i++) {
        v[i] = _mm256_setr_m128i(fl_load16(base + offsets[i]), fl_load16(base + offsets[i + 4]));
        if (pixel != 4)
            v[i] = _mm256_shuffle_epi8(v[i], widen);
    }
    __m256i a = _mm256_unpacklo_epi32(v[0], v[1]), b = _mm256_unpacklo_epi32(v[2], v[3]);
    __m256i c = _mm256_unpackhi_epi32(v[0], v[1]), d = _mm256_unpackhi_epi32(v[2], v[3]);
    taps[0] = _mm256_unpacklo_epi64(a, b);
    taps[1] = _mm256_unpackhi_epi64(a, b);
    taps[2] = _mm256_unpacklo_epi64(c, d);
    taps[3] = _mm256_unpackhi_epi64(c, d);
}

/* Row `j` of the taps, each as the 32 bits that start at its pixel. */
FL_SPECIALIZED void fl_load_taps8(int count, const fl_block8 *block, int j, const uint8_t *base,
                                  int pixel, __m256i fill, __m256i *taps)
{
    if (count == 2) {
        __m256i a = fl_load_qwords(base, block->offsets[j][0]);
        __m256i b = fl_load_qwords(base, block->offsets[j][0] + 2);
        taps[0] = (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
        taps[1] = pixel == 4
                      ? (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd)
                      : (__m256i)_mm256_shuffle_ps((__m256)_mm256_srli_epi64(a, 8 * pixel),
                                                   (__m256)_mm256_srli_epi64(b, 8 * pixel), 0x88);
    } else if (count == 4 && block->adjacent) {
        fl_load_fours(base, block->offsets[j][0], pixel, taps);
    } else {
        for (int k = 0; k < count; k++)
            taps[k] = fl_load_dwords(base, block->offsets[j][k], 1);
    }
    if (block->all_inside)
        return;
    if (count == 2) {
        __m256i exchange = (taps[0] ^ taps[1]) & block->swapped;
        taps[0] ^= exchange;
        taps[1] ^= exchange;
    }
    for (int k = 0; k < count; k++)
        taps[k] =
            _mm256_blendv_epi8(fill, taps[k], block->down.inside[j] & block->across.inside[k]);
}
