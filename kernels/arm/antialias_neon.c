/* Both passes weigh a run of bytes by one weight for each tap. The pass across gets such runs by
 * transposing its strip, so that a column of the strip lies in a row of memory. */
#include "kernels/arm/neon.h"

enum { BLOCK = 2 * FL_VECTOR };
_Static_assert(FL_STRIP_ROWS % BLOCK == 0, "a column of a strip is whole blocks");

/* fl_filter_round, for sums that lack FL_WEIGHT_HALF. Their lower halves cannot change it. */
static inline uint8x16_t round_sums(const uint32x4_t sums[4])
{
    int16x8_t low = vuzp2q_s16((int16x8_t)sums[0], (int16x8_t)sums[1]);
    int16x8_t high = vuzp2q_s16((int16x8_t)sums[2], (int16x8_t)sums[3]);
    return vqrshrun_high_n_s16(vqrshrun_n_s16(low, FL_WEIGHT_BITS - 16), high, FL_WEIGHT_BITS - 16);
}

/* fl_filter_bytes for a block. Negative weights wrap round, and the sums come out right. */
FL_SPECIALIZED void filter_block(const uint8_t *src, ptrdiff_t step, const int32_t *weights,
                                 int taps, uint8_t *dst)
{
    uint32x4_t sums[BLOCK / 4];
    for (int j = 0; j < BLOCK / 4; j++)
        sums[j] =
            fl_pick_bytes(vld1q_u8(src + j / 4 * FL_VECTOR), j % 4 * 4, 1) * (uint32_t)weights[0];
    for (int k = 1; k < taps; k++) {
        src += step;
        for (int j = 0; j < BLOCK / 4; j++)
            sums[j] += fl_pick_bytes(vld1q_u8(src + j / 4 * FL_VECTOR), j % 4 * 4, 1) *
                       (uint32_t)weights[k];
    }
    vst1q_u8(dst, round_sums(sums));
    vst1q_u8(dst + FL_VECTOR, round_sums(sums + 4));
}

/* With two weights that add up to one, the result is the first byte plus the second weight's share
 * of the difference. The weight is split after its lowest LOW_BITS, so that 16 bits hold all of the
 * product that matters for rounding. */
enum { LOW_BITS = 15, HIGH_BITS = FL_WEIGHT_BITS - LOW_BITS };

static inline int16x8_t share_of(uint16x8_t difference, int32_t weight)
{
    int16x8_t low = vqdmulhq_n_s16((int16x8_t)difference, (int16_t)(weight & INT16_MAX));
    return vmlaq_n_s16(low, (int16x8_t)difference, (int16_t)(weight >> LOW_BITS));
}

FL_SPECIALIZED void interpolate_block(const uint8_t *src, ptrdiff_t step, int32_t second_weight,
                                      uint8_t *dst)
{
    for (int i = 0; i < BLOCK; i += FL_VECTOR) {
        uint8x16_t first = vld1q_u8(src + i), second = vld1q_u8(src + step + i);
        int16x8_t low = share_of(vsubl_u8(vget_low_u8(second), vget_low_u8(first)), second_weight);
        int16x8_t high = share_of(vsubl_high_u8(second, first), second_weight);
        int8x16_t change = vrshrn_high_n_s16(vrshrn_n_s16(low, HIGH_BITS), high, HIGH_BITS);
        vst1q_u8(dst + i, first + (uint8x16_t)change);
    }
}

FL_SPECIALIZED void filter_blocks(const uint8_t *src, ptrdiff_t step,
                                  const int32_t *restrict weights, int taps, uint8_t *restrict dst,
                                  size_t length)
{
    FL_FOR_BLOCKS (i, length, BLOCK)
        filter_block(src + i, step, weights, taps, dst + i);
}

/* The few taps of mild resizing are compiled apart, which keeps their weights in registers. */
FL_SPECIALIZED void filter_bytes(const uint8_t *src, ptrdiff_t step,
                                 const int32_t *restrict weights, int taps, uint8_t *restrict dst,
                                 size_t length)
{
    switch (taps) {
    case 2:
        if (weights[0] < 0 || weights[1] < 0 || weights[0] + weights[1] != 1 << FL_WEIGHT_BITS)
            break;
        FL_FOR_BLOCKS (i, length, BLOCK)
            interpolate_block(src + i, step, weights[1], dst + i);
        return;
    case 3:
        filter_blocks(src, step, weights, 3, dst, length);
        return;
    case 4:
        filter_blocks(src, step, weights, 4, dst, length);
        return;
    default:
        break;
    }
    filter_blocks(src, step, weights, taps, dst, length);
}

void fl_filter_down_neon(const uint8_t *src, ptrdiff_t stride, const int32_t *weights, int taps,
                         uint8_t *dst, size_t length)
{
    if (length >= BLOCK)
        filter_bytes(src, stride, weights, taps, dst, length);
    else
        fl_filter_down_c(src, stride, weights, taps, dst, length);
}

/* Transposes the square of bytes whose rows lie `src_step` apart. Only the first `src_rows` are
 * read, with zeros for the others, and only the first `dst_rows` are written. Each round swaps one
 * bit of the row's number with that of the column's. */
FL_SPECIALIZED void transpose_square(const uint8_t *src, ptrdiff_t src_step, int src_rows,
                                     uint8_t *dst, ptrdiff_t dst_step, int dst_rows)
{
    uint8x16_t v[FL_VECTOR];
    for (int i = 0; i < FL_VECTOR; i++)
        v[i] = i < src_rows ? vld1q_u8(src + i * src_step) : vdupq_n_u8(0);
#define SWAP(distance, type, suffix)                                   \
    for (int i = 0; i < FL_VECTOR; i++) {                              \
        if (i & (distance))                                            \
            continue;                                                  \
        type upper = (type)v[i], lower = (type)v[i + (distance)];      \
        v[i] = (uint8x16_t)vtrn1q_##suffix(upper, lower);              \
        v[i + (distance)] = (uint8x16_t)vtrn2q_##suffix(upper, lower); \
    }
    SWAP(1, uint8x16_t, u8)
    SWAP(2, uint16x8_t, u16)
    SWAP(4, uint32x4_t, u32)
    SWAP(8, uint64x2_t, u64)
#undef SWAP
    for (int i = 0; i < FL_VECTOR; i++)
        if (i < dst_rows)
            vst1q_u8(dst + i * dst_step, v[i]);
}

/* Moves a strip into `columns`, or back out of them, FL_VECTOR rows at a time. */
FL_SPECIALIZED void transpose_rows(uint8_t *rows, ptrdiff_t stride, int count, size_t length,
                                   uint8_t *columns, bool back)
{
    FL_FOR_BLOCKS (x, length, FL_VECTOR) {
        uint8_t *square = columns + x * FL_STRIP_ROWS;
        if (back)
            transpose_square(square, FL_STRIP_ROWS, FL_VECTOR, rows + x, stride, count);
        else
            transpose_square(rows + x, stride, count, square, FL_STRIP_ROWS, FL_VECTOR);
    }
}

FL_SPECIALIZED void transpose_strip(const fl_patch *strip, size_t length, uint8_t *columns,
                                    bool back)
{
    for (int y = 0; y < strip->rect.height; y += FL_VECTOR) {
        uint8_t *rows = strip->data + y * strip->stride;
        if (y + FL_VECTOR <= strip->rect.height)
            transpose_rows(rows, strip->stride, FL_VECTOR, length, columns + y, back);
        else
            transpose_rows(rows, strip->stride, strip->rect.height - y, length, columns + y, back);
    }
}

/* In a short strip, the rest of each column is filtered too, and then thrown away. */
FL_SPECIALIZED void filter_pixels(const fl_filter_bank *bank, const uint8_t *columns, int left,
                                  ptrdiff_t pixel, uint8_t *dst)
{
    const int32_t *weights = bank->weights;
    const ptrdiff_t max_taps = bank->max_taps;
    for (const fl_span *span = bank->spans, *end = span + bank->length; span < end;
         span++, weights += max_taps, dst += pixel)
        filter_bytes(columns + (span->first - left) * pixel, pixel, weights, span->count, dst,
                     pixel);
}

void fl_filter_across_neon(const fl_filter_bank *bank, const fl_patch *src, const fl_patch *dst,
                           uint8_t *scratch)
{
    size_t src_length = (size_t)src->rect.width * src->channels;
    size_t dst_length = (size_t)bank->length * src->channels;
    if (FL_MIN(src_length, dst_length) < FL_VECTOR) {
        fl_filter_across_c(bank, src, dst, scratch);
        return;
    }
    uint8_t *results = scratch + src_length * FL_STRIP_ROWS;
    transpose_strip(src, src_length, scratch, false);
    if (fl_is_rgb(src->channels))
        filter_pixels(bank, scratch, src->rect.left, (ptrdiff_t)3 * FL_STRIP_ROWS, results);
    else
        filter_pixels(bank, scratch, src->rect.left, FL_STRIP_ROWS, results);
    transpose_strip(dst, dst_length, results, true);
}
