/* formulas/sampling.h for eight positions at once, shared by the warp of bytes and the operator on
 * floats. Taps come through plain loads, because gathers are slower on most processors. */
#pragma once

#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

/* Below this, floats hold every whole number that folding meets, so it is exact without fmod.
 * Plain C takes the longer sides and the wilder positions. */
enum { FL_TAME_LIMIT = 1 << 22 };

typedef struct {
    __m256i index[FL_MAX_TAPS]; /* may lie outside */
    __m256 weight[FL_MAX_TAPS];
} fl_taps8;

static inline __m256 fl_abs8(__m256 value)
{
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), value);
}

static inline bool fl_tame8(__m256 x, __m256 y)
{
    __m256 reach = fl_abs8(x) + fl_abs8(y);
    return !_mm256_movemask_ps(_mm256_cmp_ps(reach, _mm256_set1_ps(FL_TAME_LIMIT), _CMP_NLT_UQ));
}

static inline __m256 fl_fold8(__m256 value, float period)
{
    /* A quotient that rounds up to a whole number leaves a phase just below zero, whose magnitude
     * is the answer. */
    __m256 size = fl_abs8(value), phase = fl_abs8(size - _mm256_floor_ps(size / period) * period);
    return _mm256_min_ps(phase, period - phase);
}

static inline __m256 fl_pad8(const fl_sampling *sampling, __m256 p, int length)
{
    float last = (float)(length - 1);
    if (sampling->padding_mode == FL_PAD_ZEROS)
        return p;
    if (sampling->padding_mode == FL_PAD_REFLECTION && length > 1) {
        if (sampling->align_corners)
            p = fl_fold8(p, 2 * last);
        else
            p = fl_fold8(p + 0.5f, 2 * (float)length) - 0.5f;
    }
    return _mm256_min_ps(_mm256_max_ps(p, _mm256_setzero_ps()), _mm256_set1_ps(last));
}

FL_SPECIALIZED fl_taps8 fl_sample_taps8(const fl_sampling *sampling, int count, __m256 p,
                                        int length)
{
    if (count < 4)
        p = fl_pad8(sampling, p, length);
    __m256 whole = count == 1 ? _mm256_round_ps(p, _MM_FROUND_TO_NEAREST_INT) : _mm256_floor_ps(p);
    __m256 t = p - whole;
    __m256i first = _mm256_cvttps_epi32(whole);
    if (count == 1)
        return (fl_taps8){{first}, {_mm256_set1_ps(1)}};
    if (count == 2)
        return (fl_taps8){{first, _mm256_add_epi32(first, _mm256_set1_epi32(1))}, {1 - t, t}};
    fl_taps8 taps = {.weight = {FL_CUBIC_FAR(t + 1, FL_CUBIC_A), FL_CUBIC_NEAR(t, FL_CUBIC_A),
                                FL_CUBIC_NEAR(1 - t, FL_CUBIC_A), FL_CUBIC_FAR(2 - t, FL_CUBIC_A)}};
    for (int k = 0; k < 4; k++)
        taps.index[k] = _mm256_cvttps_epi32(fl_pad8(sampling, whole + (float)(k - 1), length));
    return taps;
}

FL_SPECIALIZED __m256 fl_blend8(int count, const __m256 *weight, const __m256 *value)
{
    __m256 sum = weight[0] * value[0];
    for (int k = 1; k < count; k++)
        sum += weight[k] * value[k];
    return sum;
}

static inline __m256i fl_clamp8(__m256i index, int low, int high)
{
    return _mm256_min_epi32(_mm256_max_epi32(index, _mm256_set1_epi32(low)),
                            _mm256_set1_epi32(high));
}

/* Where the taps of eight positions lie in memory. Every offset is safe to read; a tap that is
 * not `inside` must then be replaced. Bilinear reads a row's two taps with one load, from
 * offsets[j][0]; at an edge that load moves inwards, and the two come out `swapped`. */
typedef struct {
    int32_t offsets[FL_MAX_TAPS][FL_MAX_TAPS][8];
    __m256i row_inside[FL_MAX_TAPS], column_inside[FL_MAX_TAPS], swapped;
    bool all_inside;
} fl_places8;

/* `stride` and `pixel` are in bytes. Any tap within the picture is within what is in memory. */
FL_SPECIALIZED void fl_place_taps8(int count, const fl_taps8 *across, const fl_taps8 *down,
                                   fl_rect held, int stride, int pixel, fl_places8 *places)
{
    int right = held.left + held.width - 1, bottom = held.top + held.height - 1;
    __m256i columns[FL_MAX_TAPS], rows[FL_MAX_TAPS], inside = _mm256_set1_epi32(-1);
    for (int k = 0; k < count; k++) {
        columns[k] = fl_clamp8(across->index[k], held.left, right);
        rows[k] = fl_clamp8(down->index[k], held.top, bottom);
        places->column_inside[k] = _mm256_cmpeq_epi32(columns[k], across->index[k]);
        places->row_inside[k] = _mm256_cmpeq_epi32(rows[k], down->index[k]);
        inside &= places->column_inside[k] & places->row_inside[k];
    }
    places->all_inside = _mm256_movemask_epi8(inside) == -1;
    if (count == 2) {
        columns[0] = _mm256_min_epi32(columns[0], _mm256_set1_epi32(right - 1));
        places->swapped = ~_mm256_cmpeq_epi32(columns[0], across->index[0]);
    }
    for (int j = 0; j < count; j++) {
        __m256i y = _mm256_sub_epi32(rows[j], _mm256_set1_epi32(held.top));
        __m256i start = _mm256_mullo_epi32(y, _mm256_set1_epi32(stride));
        for (int k = 0; k < (count == 2 ? 1 : count); k++) {
            __m256i x = _mm256_sub_epi32(columns[k], _mm256_set1_epi32(held.left));
            x = pixel == 3 ? _mm256_add_epi32(_mm256_add_epi32(x, x), x)
                           : _mm256_slli_epi32(x, pixel / 2);
            fl_store32(places->offsets[j][k], _mm256_add_epi32(start, x));
        }
    }
    /* Reloading the offsets is cheaper than the extractions that the compiler would use. */
    __asm__("" : "+m"(places->offsets));
}

/* Whether fl_place_taps8 can serve this picture. */
static inline bool fl_can_place8(fl_size picture, fl_rect held, ptrdiff_t stride)
{
    return held.width >= 2 && FL_MAX(picture.height, picture.width) <= FL_TAME_LIMIT &&
           stride > 0 && stride <= INT32_MAX / held.height;
}

static inline __m256i fl_load_dwords(const uint8_t *base, const int32_t offsets[8])
{
    __m256i v[8];
    for (int i = 0; i < 8; i++)
        v[i] = _mm256_broadcastd_epi32(_mm_loadu_si32(base + offsets[i]));
    __m256i low = _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0x02),
                                     _mm256_blend_epi32(v[2], v[3], 0x08), 0x0c);
    __m256i high = _mm256_blend_epi32(_mm256_blend_epi32(v[4], v[5], 0x20),
                                      _mm256_blend_epi32(v[6], v[7], 0x80), 0xc0);
    return _mm256_blend_epi32(low, high, 0xf0);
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

/* Row `j` of the taps, each as the 32 bits that start at its pixel. */
FL_SPECIALIZED void fl_load_taps8(int count, const fl_places8 *places, int j, const uint8_t *base,
                                  int pixel, __m256i fill, __m256i *taps)
{
    if (count == 2) {
        __m256i a = fl_load_qwords(base, places->offsets[j][0]);
        __m256i b = fl_load_qwords(base, places->offsets[j][0] + 2);
        taps[0] = (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
        taps[1] = (__m256i)_mm256_shuffle_ps((__m256)_mm256_srli_epi64(a, 8 * pixel),
                                             (__m256)_mm256_srli_epi64(b, 8 * pixel), 0x88);
    } else {
        for (int k = 0; k < count; k++)
            taps[k] = fl_load_dwords(base, places->offsets[j][k]);
    }
    if (places->all_inside)
        return;
    if (count == 2) {
        __m256i exchange = (taps[0] ^ taps[1]) & places->swapped;
        taps[0] ^= exchange;
        taps[1] ^= exchange;
    }
    for (int k = 0; k < count; k++)
        taps[k] =
            _mm256_blendv_epi8(fill, taps[k], places->row_inside[j] & places->column_inside[k]);
}
