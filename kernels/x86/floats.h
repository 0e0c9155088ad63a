/* Eight values of any dtype that pixels or batches have, to and from a vector of floats. */
#pragma once

#include "kernels/dispatch.h"
#include "kernels/x86/vectors.h"

/* A packed image of this many bytes or more is written past the cache. It would push the worker's
 * own data out, and only the trainer reads it. */
enum { FL_STREAM_BYTES = 128 * 1024 };

/* fl_dtype_size, as a constant where the dtype is one. */
FL_SPECIALIZED ptrdiff_t fl_size_of(fl_dtype dtype)
{
    return dtype == FL_UINT8 ? 1 : dtype == FL_FLOAT32 ? 4 : 2;
}

/* Of a pixel's dtype. */
FL_SPECIALIZED __m256 fl_load_floats(const void *src, fl_dtype dtype)
{
    if (dtype == FL_FLOAT32)
        return _mm256_loadu_ps(src);
    if (dtype == FL_UINT8)
        return fl_load8_as_floats(src);
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(fl_load16(src)));
}

/* The value of a pixel's dtype with which each 32 bits start. */
FL_SPECIALIZED __m256 fl_first_values(__m256i bits, fl_dtype dtype)
{
    if (dtype == FL_FLOAT32)
        return (__m256)bits;
    return _mm256_cvtepi32_ps(bits & _mm256_set1_epi32((int)fl_full_scale(dtype)));
}

static inline __m256 fl_canonical8(__m256 values)
{
    return _mm256_blendv_ps(values, (__m256)_mm256_set1_epi32(FL_NAN_BITS),
                            _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

/* Each in 32 bits. A NaN must be canonical. */
static inline __m256i fl_to_bfloat16x8(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    return _mm256_srli_epi32(
        _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff))), 16);
}

/* Integers are rounded as by fl_deep_store, and floats as by fl_pack_store. `stream` writes past
 * the cache, and needs `dst` aligned to the eight values. */
FL_SPECIALIZED void fl_store_floats(void *dst, fl_dtype dtype, __m256 values, bool stream)
{
    if (dtype == FL_UINT8) {
        fl_store8_as_bytes(dst, _mm256_cvttps_epi32(values + 0.5f));
        return;
    }
    if (dtype == FL_FLOAT32) {
        if (stream)
            _mm256_stream_ps(dst, fl_canonical8(values));
        else
            _mm256_storeu_ps(dst, fl_canonical8(values));
        return;
    }
    __m128i halves;
    if (dtype == FL_FLOAT16) {
        halves = _mm256_cvtps_ph(fl_canonical8(values), _MM_FROUND_TO_NEAREST_INT);
    } else {
        __m256i words = dtype == FL_UINT16 ? _mm256_cvttps_epi32(values + 0.5f)
                                           : fl_to_bfloat16x8(fl_canonical8(values));
        halves =
            _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    }
    if (stream)
        _mm_stream_si128(dst, halves);
    else
        fl_store16(dst, halves);
}
