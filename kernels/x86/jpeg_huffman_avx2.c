/* AVX2 has neither a scatter nor a fast gather, so a run in each lane of a vector takes more
 * instructions than scalar code does with the shifts of BMI2. */
#include "kernels/jpeg/lane_turns.h"
#include "kernels/jpeg/row_pairs.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

/* Copies whole vectors, and steps back to just after the first 0xff among them. */
const uint8_t *fl_jpeg_unstuff_avx2(const uint8_t *from, const uint8_t *end, uint8_t **to)
{
    enum { STEP = 64 };
    uint8_t *out = *to;
    while (end - from > STEP) {
        uint64_t found = 0;
        for (int i = 0; i < STEP; i += 32) {
            __m256i bytes = fl_load32(from + i);
            fl_store32(out + i, bytes);
            __m256i is_marker = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)FL_MARKER));
            found |= (uint64_t)(uint32_t)_mm256_movemask_epi8(is_marker) << i;
        }
        size_t count = found ? (size_t)__builtin_ctzll(found) : STEP;
        from += count;
        out += count;
        if (found && from[1] != 0)
            break;
        from += found ? 2 : 0;
        out += found != 0;
    }
    *to = out;
    return fl_jpeg_unstuff_c(from, end, to);
}

void fl_jpeg_walk_lanes_avx2(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    fl_walk_in_turns(skips, lanes, count);
}

void fl_jpeg_decode_row_avx2(fl_blocks *blocks)
{
    fl_decode_row_in_pairs(blocks);
}
