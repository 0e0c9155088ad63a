#include "kernels/formulas/toning.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 32, SLICE = 16, HALF = FL_LEVELS / 2, SLICES = HALF / SLICE };

/* A shuffle can look up in only 16 entries, and gives 0 for a negative index. So each half of the
 * table is taken a slice at a time, while the index steps down. A level finds something in its own
 * slice and in all those before, so each slice is stored XORed with the one before. */
void fl_look_up_avx2(const uint8_t *table, const uint8_t *src, uint8_t *dst, size_t length)
{
    if (length < BLOCK) {
        fl_look_up_c(table, src, dst, length);
        return;
    }
    __m256i changes[2][SLICES];
    for (int half = 0; half < 2; half++) {
        __m256i before = _mm256_setzero_si256();
        for (int k = 0; k < SLICES; k++, table += SLICE) {
            changes[half][k] = fl_load16_twice(table) ^ before;
            before = fl_load16_twice(table);
        }
    }
    FL_FOR_BLOCKS (i, length, BLOCK) {
        __m256i levels = fl_load32(src + i), found[2] = {0};
        __m256i indices = levels & _mm256_set1_epi8(HALF - 1);
        for (int k = 0; k < SLICES; k++) {
            for (int half = 0; half < 2; half++)
                found[half] ^= _mm256_shuffle_epi8(changes[half][k], indices);
            /* Saturating keeps the compiler from making a constant for each step. */
            indices = _mm256_subs_epi8(indices, _mm256_set1_epi8(SLICE));
        }
        fl_store32(dst + i, _mm256_blendv_epi8(found[0], found[1], levels));
    }
}
