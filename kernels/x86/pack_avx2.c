/* Each row of the image is one run of values, or one for each channel when they are split into
 * planes. A run goes 16 values at a time. A row's runs go side by side, so that they share their
 * loads and hide each other's waits. */
#include <string.h>

#include "kernels/x86/avx2.h"
#include "kernels/x86/floats.h"

enum { BLOCK = 16 };

/* How a run's values are normalised. */
typedef enum { AS_THEY_ARE, BY_DIVIDING, BY_MULTIPLYING } scaling;

/* In binary, p / 255 is the eight bits of p repeated for ever. The shuffle that widens a byte can
 * write it three times at no cost, and a float holds those 24 bits exactly. As an integer, they are
 * about p / 255 times this. */
#define REPEATS_SCALE 0x1p24f

typedef struct {
    /* For value i of a run, from index i % 3 on. `centre` is the mean at the scale of the repeats,
     * and the two parts of `inverse` add up to 1 / std at that scale. */
    float mean[BLOCK + 2], std[BLOCK + 2], centre[BLOCK + 2], inverse[2][BLOCK + 2];
    __m128i pick[3]; /* one channel out of each third of 16 RGB pixels */
    __m256i widen;   /* eight values into 32 bits each, with their repeats unless AS_THEY_ARE */
} run;

/* A run of one channel of an image that is being split into planes, or else of all its channels. */
static run plan_run(const fl_pack *pack, scaling how, int channels, int channel, bool splits)
{
    run plan = {0};
    for (int i = 0; i < BLOCK + 2; i++) {
        int c = splits || channels == 1 ? channel : i % 3;
        plan.mean[i] = pack->mean[c];
        plan.std[i] = pack->std[c];
    }
    for (int i = 0; i < BLOCK + 2; i++) {
        float inverse = 1 / plan.std[i];
        plan.centre[i] = plan.mean[i] * REPEATS_SCALE;
        plan.inverse[0][i] = inverse / REPEATS_SCALE;
        plan.inverse[1][i] = fmaf(-inverse, plan.std[i], 1) * plan.inverse[0][i];
    }
    for (int third = 0; third < 3; third++) {
        int8_t pick[BLOCK];
        for (int i = 0; i < BLOCK; i++)
            pick[i] = (int8_t)((3 * i + channel) / BLOCK == third ? (3 * i + channel) % BLOCK : -1);
        plan.pick[third] = fl_load16(pick);
    }
    int32_t widen[8];
    for (int i = 0; i < 8; i++) {
        int offset = splits ? 3 * i - i / 4 * 8 + channel : i; /* as load_bytes holds them */
        widen[i] = how == AS_THEY_ARE ? offset | FL_PICK_NOTHING : offset * 0x010101 | INT32_MIN;
    }
    plan.widen = fl_load32(widen);
    return plan;
}

static inline __m128i load_channel(const run *plan, const uint8_t *pixels)
{
    return _mm_shuffle_epi8(fl_load16(pixels), plan->pick[0]) |
           _mm_shuffle_epi8(fl_load16(pixels + 16), plan->pick[1]) |
           _mm_shuffle_epi8(fl_load16(pixels + 32), plan->pick[2]);
}

/* What holds eight values of a run, from value `i` on. */
FL_SPECIALIZED __m256i load_bytes(bool splits, const uint8_t *src, ptrdiff_t i)
{
    return splits ? _mm256_setr_m128i(fl_load16(src + 3 * i), fl_load16(src + 3 * i + 8))
                  : _mm256_broadcastq_epi64(_mm_loadu_si64(src + i));
}

/* fl_normalize, which BY_MULTIPLYING gives only if can_multiply says so. */
FL_SPECIALIZED __m256 scale(const run *plan, scaling how, __m256 values, ptrdiff_t phase)
{
    if (how == AS_THEY_ARE)
        return values;
    /* Adding three more repeats rounds as dividing by 255 does. */
    values = _mm256_fmadd_ps(values, _mm256_set1_ps(1 / REPEATS_SCALE), values);
    if (how == BY_DIVIDING)
        return _mm256_fmsub_ps(values, _mm256_set1_ps(1 / REPEATS_SCALE),
                               _mm256_loadu_ps(plan->mean + phase)) /
               _mm256_loadu_ps(plan->std + phase);
    values -= _mm256_loadu_ps(plan->centre + phase);
    return _mm256_fmadd_ps(values, _mm256_loadu_ps(plan->inverse[0] + phase),
                           values * _mm256_loadu_ps(plan->inverse[1] + phase));
}

/* Multiplying by an inverse of twice the precision nearly always rounds as dividing does, and is
 * faster. A channel has only 256 values, so this tries them all. */
static bool can_multiply(const fl_pack *pack, int channel)
{
    run plan = plan_run(pack, BY_MULTIPLYING, 1, channel, false);
    __m256i differences = _mm256_setzero_si256();
    for (int first = 0; first <= UINT8_MAX; first += 8) {
        __m256 repeats = (_mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7) + (float)first) * 0x010101;
        differences |= (__m256i)scale(&plan, BY_DIVIDING, repeats, 0) ^
                       (__m256i)scale(&plan, BY_MULTIPLYING, repeats, 0);
    }
    return _mm256_testz_si256(differences, differences);
}

static scaling choose_scaling(const fl_pack *pack, const fl_patch *src)
{
    enum { WORTH_TRYING = 64 * 64 }; /* pixels */
    if (!pack->normalize)
        return AS_THEY_ARE;
    if ((int64_t)src->rect.height * src->rect.width < WORTH_TRYING)
        return BY_DIVIDING;
    for (int c = 0; c < src->channels; c++)
        if (!can_multiply(pack, c))
            return BY_DIVIDING;
    return BY_MULTIPLYING;
}

static inline void store(bool stream, void *dst, __m256i bytes)
{
    if (stream)
        _mm256_stream_si256(dst, bytes);
    else
        fl_store32(dst, bytes);
}

FL_SPECIALIZED void store_values(fl_dtype dtype, bool stream, char *dst, const __m256 values[2])
{
    if (dtype == FL_FLOAT32) {
        store(stream, dst, _mm256_castps_si256(values[0]));
        store(stream, dst + 32, _mm256_castps_si256(values[1]));
    } else if (dtype == FL_FLOAT16) {
        store(stream, dst,
              _mm256_setr_m128i(_mm256_cvtps_ph(values[0], _MM_FROUND_TO_NEAREST_INT),
                                _mm256_cvtps_ph(values[1], _MM_FROUND_TO_NEAREST_INT)));
    } else {
        __m256i words =
            _mm256_packus_epi32(fl_to_bfloat16x8(values[0]), fl_to_bfloat16x8(values[1]));
        store(stream, dst, _mm256_permute4x64_epi64(words, 0xd8));
    }
}

FL_SPECIALIZED void pack_runs(const run *restrict plans, int planes, fl_dtype dtype, scaling how,
                              bool stream, const uint8_t *restrict src, size_t length,
                              char *restrict dst, size_t plane_bytes)
{
    bool splits = planes > 1;
    size_t size = fl_size_of(dtype);
    FL_FOR_BLOCKS (i, length, BLOCK) {
#pragma GCC unroll 3
        for (int c = 0; c < planes; c++) {
            const run *plan = &plans[c];
            char *to = dst + c * plane_bytes + i * size;
            if (dtype == FL_UINT8) {
                __m128i bytes = splits ? load_channel(plan, src + 3 * i) : fl_load16(src + i);
                if (stream)
                    _mm_stream_si128((__m128i *)to, bytes);
                else
                    fl_store16(to, bytes);
                continue;
            }
            __m256 values[2];
            for (int j = 0; j < 2; j++) {
                __m256i wide = _mm256_shuffle_epi8(load_bytes(splits, src, i + 8 * j), plan->widen);
                values[j] = scale(plan, how, _mm256_cvtepi32_ps(wide), splits ? 0 : i % 3 + 8 * j);
            }
            store_values(dtype, stream, to, values);
        }
    }
}

FL_SPECIALIZED void pack_image(const fl_pack *pack, fl_dtype dtype, const fl_patch *src,
                               fl_size padded, char *image)
{
    int planes = pack->layout == FL_NCHW ? src->channels : 1, values = src->channels / planes;
    size_t length = (size_t)src->rect.width * values;
    size_t row_bytes = (size_t)padded.width * values * fl_dtype_size(dtype);
    size_t plane_bytes = row_bytes * padded.height, used = length * fl_dtype_size(dtype);
    bool stream = plane_bytes * planes >= FL_STREAM_BYTES && length % BLOCK == 0 &&
                  row_bytes % 32 == 0 && (uintptr_t)image % 32 == 0;
    scaling how = choose_scaling(pack, src);
    run plans[FL_COLOR_CHANNELS];
    for (int c = 0; c < planes; c++)
        plans[c] = plan_run(pack, how, src->channels, c, planes > 1);
    for (int y = 0; y < src->rect.height; y++) {
        const uint8_t *row = src->data + y * src->stride;
        char *dst = image + y * row_bytes;
        if (planes > 1 && how == BY_MULTIPLYING && stream) /* the usual case */
            pack_runs(plans, 3, dtype, BY_MULTIPLYING, true, row, length, dst, plane_bytes);
        else if (planes > 1)
            pack_runs(plans, 3, dtype, how, stream, row, length, dst, plane_bytes);
        else
            pack_runs(plans, 1, dtype, how, stream, row, length, dst, plane_bytes);
        /* A second pass over the rows' ends would take half as long again as this one. */
        for (int c = 0; c < planes && used < row_bytes; c++)
            memset(dst + c * plane_bytes + used, 0, row_bytes - used);
    }
    /* Streaming stores are not ordered before the store that announces the batch. */
    if (stream)
        _mm_sfence();
}

void fl_pack_avx2(const fl_pack *pack, const fl_patch *src, fl_size padded, void *dst)
{
    if (src->rect.width < BLOCK)
        fl_pack_c(pack, src, padded, dst);
    else if (pack->dtype == FL_UINT8)
        pack_image(pack, FL_UINT8, src, padded, dst);
    else if (pack->dtype == FL_FLOAT32)
        pack_image(pack, FL_FLOAT32, src, padded, dst);
    else if (pack->dtype == FL_FLOAT16)
        pack_image(pack, FL_FLOAT16, src, padded, dst);
    else
        pack_image(pack, FL_BFLOAT16, src, padded, dst);
}

/* `dst` and `bytes` are multiples of 8, and the stores must be aligned to their size. */
static inline void stream_run(char *dst, const char *src, size_t bytes)
{
    size_t at = 0;
    for (; at < bytes && (uintptr_t)(dst + at) % 32 != 0; at += 8)
        _mm_stream_si64((long long *)(dst + at), _mm_cvtsi128_si64(_mm_loadu_si64(src + at)));
    for (; at + 32 <= bytes; at += 32)
        _mm256_stream_si256((__m256i *)(dst + at), fl_load32(src + at));
    for (; at < bytes; at += 8)
        _mm_stream_si64((long long *)(dst + at), _mm_cvtsi128_si64(_mm_loadu_si64(src + at)));
}

/* Patches are written past the cache, like a large image. */
void fl_store_patches_avx2(const fl_patch_runs *runs, void *dst)
{
    if (runs->bytes % 8 != 0 || (uintptr_t)dst % 8 != 0) {
        fl_store_patches_c(runs, dst);
        return;
    }
    char *next = dst;
    for (int patch = 0; patch < runs->patches; patch++)
        for (int plane = 0; plane < runs->planes; plane++)
            for (int frame = 0; frame < runs->frames; frame++, next += runs->bytes)
                stream_run(next, fl_patch_run(runs, plane, patch), runs->bytes);
    _mm_sfence();
}
