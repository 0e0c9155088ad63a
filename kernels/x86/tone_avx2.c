#include "kernels/formulas/toning.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 32, SLICE = 16 };

/* A shuffle can look up in only 16 entries, so the table is taken a slice at a time. A shuffle
 * gives 0 for an index from 128 on, and the saturating add moves the levels of all other slices
 * there. */
void fl_look_up_avx2(const uint8_t *table, const uint8_t *src, uint8_t *dst, size_t length)
{
    if (length < BLOCK) {
        fl_look_up_c(table, src, dst, length);
        return;
    }
    FL_FOR_BLOCKS (i, length, BLOCK) {
        __m256i levels = fl_load32(src + i), found = _mm256_setzero_si256();
        for (int first = 0; first < FL_LEVELS; first += SLICE) {
            __m256i slice = _mm256_broadcastsi128_si256(fl_load16(table + first));
            __m256i indices = _mm256_adds_epu8(levels, _mm256_set1_epi8(128 - SLICE));
            found |= _mm256_shuffle_epi8(slice, indices);
            levels = _mm256_sub_epi8(levels, _mm256_set1_epi8(SLICE));
        }
        fl_store32(dst + i, found);
    }
}
