/* Each row of the image is one run of values, or one for each channel when they are split into
 * planes. A run goes 16 values at a time. */
#include <string.h>

#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum {
    BLOCK = 16,
    /* An image of this many bytes or more is written past the cache. It would push the worker's own
     * data out, and only the trainer reads it. */
    STREAM_BYTES = 128 * 1024,
};

typedef struct {
    bool normalize, stream;
    /* For value i of a run, from index i % 3 on. */
    float mean[BLOCK + 2], std[BLOCK + 2];
    __m128i pick[3]; /* one channel out of each third of 16 RGB pixels */
} run;

/* A run of one channel, or with `interleaved` of all three. */
static run plan_run(const fl_pack *pack, int channel, bool interleaved, bool stream)
{
    run plan = {pack->normalize, stream};
    for (int i = 0; i < BLOCK + 2; i++) {
        plan.mean[i] = pack->mean[interleaved ? i % 3 : channel];
        plan.std[i] = pack->std[interleaved ? i % 3 : channel];
    }
    for (int third = 0; third < 3; third++) {
        int8_t pick[BLOCK];
        for (int i = 0; i < BLOCK; i++)
            pick[i] = (int8_t)((3 * i + channel) / BLOCK == third ? (3 * i + channel) % BLOCK : -1);
        plan.pick[third] = fl_load16(pick);
    }
    return plan;
}

static inline __m128i load_channel(const run *plan, const uint8_t *pixels)
{
    return _mm_shuffle_epi8(fl_load16(pixels), plan->pick[0]) |
           _mm_shuffle_epi8(fl_load16(pixels + 16), plan->pick[1]) |
           _mm_shuffle_epi8(fl_load16(pixels + 32), plan->pick[2]);
}

/* fl_normalize for the low eight bytes. */
static inline __m256 to_floats(const run *plan, __m128i bytes, ptrdiff_t phase)
{
    __m256 pixels = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
    if (!plan->normalize)
        return pixels;
    /* This divides by 255 without a division. In binary, p / 255 is the eight bits of p repeated
     * for ever. Two repeats are exact in a float, and adding the next three rounds correctly. */
    __m256 head = pixels * 0x1.01p-8f, unit = head + pixels * 0x1.0101p-24f;
    return (unit - _mm256_loadu_ps(plan->mean + phase)) / _mm256_loadu_ps(plan->std + phase);
}

static inline __m256i to_bfloat16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    return _mm256_srli_epi32(
        _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff))), 16);
}

static inline void store(const run *plan, void *dst, __m256i bytes)
{
    if (plan->stream)
        _mm256_stream_si256(dst, bytes);
    else
        fl_store32(dst, bytes);
}

FL_SPECIALIZED void pack_run(const run *restrict plan, fl_dtype dtype, bool parting,
                             const uint8_t *src, size_t length, char *restrict dst)
{
    FL_FOR_BLOCKS (i, length, BLOCK) {
        __m128i bytes = parting ? load_channel(plan, src + 3 * i) : fl_load16(src + i);
        if (dtype == FL_UINT8) {
            fl_store16(dst + i, bytes);
            continue;
        }
        ptrdiff_t phase = parting ? 0 : i % 3;
        __m256 low = to_floats(plan, bytes, phase);
        __m256 high = to_floats(plan, _mm_srli_si128(bytes, 8), phase + 8);
        if (dtype == FL_FLOAT32) {
            store(plan, dst + 4 * i, _mm256_castps_si256(low));
            store(plan, dst + 4 * i + 32, _mm256_castps_si256(high));
        } else if (dtype == FL_FLOAT16) {
            store(plan, dst + 2 * i,
                  _mm256_setr_m128i(_mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT),
                                    _mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT)));
        } else {
            __m256i words = _mm256_packus_epi32(to_bfloat16(low), to_bfloat16(high));
            store(plan, dst + 2 * i, _mm256_permute4x64_epi64(words, 0xd8));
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
    bool stream = plane_bytes * planes >= STREAM_BYTES && length % BLOCK == 0 &&
                  row_bytes % 32 == 0 && (uintptr_t)image % 32 == 0;
    for (int c = 0; c < planes; c++) {
        char *dst = image + c * plane_bytes;
        run plan = plan_run(pack, c, planes < src->channels, stream);
        for (int y = 0; y < src->rect.height; y++, dst += row_bytes) {
            if (planes > 1)
                pack_run(&plan, dtype, true, src->data + y * src->stride, length, dst);
            else
                pack_run(&plan, dtype, false, src->data + y * src->stride, length, dst);
            /* A second pass over the rows' ends would take half as long again as this one. */
            if (used < row_bytes)
                memset(dst + used, 0, row_bytes - used);
        }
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
