/* AVX2 has neither a scatter nor a fast gather, so a run in each lane of a vector takes more
 * instructions than scalar code does with the shifts of BMI2. */
#include "kernels/jpeg/lane_turns.h"
#include "kernels/jpeg/row_pairs.h"
#include "kernels/x86/avx2.h"

void fl_jpeg_walk_lanes_avx2(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    fl_walk_in_turns(skips, lanes, count);
}

void fl_jpeg_decode_row_avx2(fl_blocks *blocks)
{
    fl_decode_row_in_pairs(blocks);
}
