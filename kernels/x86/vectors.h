/* Loads and stores that take any pointer, at any alignment. */
#pragma once

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

static inline __m128i fl_load16(const void *src)
{
    return _mm_loadu_si128(src);
}

static inline __m256i fl_load32(const void *src)
{
    return _mm256_loadu_si256(src);
}

static inline __m256i fl_load16_twice(const void *src)
{
    return _mm256_broadcastsi128_si256(fl_load16(src));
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

/* Saturates eight integers. */
static inline void fl_store8_as_bytes(void *dst, __m256i values)
{
    __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
    _mm_storeu_si64(dst, _mm_packus_epi16(words, words));
}

static inline void fl_store32_as_bytes(void *dst, const __m256i values[4])
{
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(values[0], values[1]),
                                        _mm256_packs_epi32(values[2], values[3]));
    fl_store32(dst, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* A gather of 32 bits from each offset, which counts in `unit` bytes. The instruction for it is
 * slower than plain loads on many processors. */
static inline __m256i fl_load_dwords(const void *base, const int32_t offsets[8], ptrdiff_t unit)
{
    __m256i v[8];
    for (int i = 0; i < 8; i++)
        v[i] = _mm256_broadcastd_epi32(_mm_loadu_si32((const char *)base + offsets[i] * unit));
    __m256i low = _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0x02),
                                     _mm256_blend_epi32(v[2], v[3], 0x08), 0x0c);
    __m256i high = _mm256_blend_epi32(_mm256_blend_epi32(v[4], v[5], 0x20),
                                      _mm256_blend_epi32(v[6], v[7], 0x80), 0xc0);
    return _mm256_blend_epi32(low, high, 0xf0);
}

/* The same bytes in both halves, for _mm256_shuffle_epi8. */
#define FL_BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)
