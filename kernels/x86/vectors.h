/* Loads and stores that take any pointer, at any alignment. */
#pragma once

#include <immintrin.h>
#include <string.h>

static inline __m128i fl_load16(const void *src)
{
    return _mm_loadu_si128(src);
}

static inline __m256i fl_load32(const void *src)
{
    return _mm256_loadu_si256(src);
}

static inline void fl_store16(void *dst, __m128i bytes)
{
    _mm_storeu_si128(dst, bytes);
}

static inline void fl_store32(void *dst, __m256i bytes)
{
    _mm256_storeu_si256(dst, bytes);
}

static inline __m256 fl_load8_as_floats(const void *src)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(src)));
}

/* The same bytes in both halves, for _mm256_shuffle_epi8. */
#define FL_BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)
