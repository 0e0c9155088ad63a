/* The inverse DCT and the color conversion of kernels/jpeg/reconstruct.c. */
#include "kernels/arm/neon.h"
#include "kernels/jpeg/reconstruct_rows.h"

enum { HALF_SIDE = FL_BLOCK_SIDE / 2 };

/* The inverse DCT. NEON multiplies a vector by one lane of another, so nothing is transposed. Going
 * down, the vector is a row of the block and the lane is a weight. Going across, the vector is a
 * column of the matrix and the lane is a value of the block. */

typedef struct {
    int16x8_t rows[HALF_SIDE];        /* of fl_idct_matrix */
    int16x4_t columns[FL_BLOCK_SIDE]; /* of the same */
} matrix;

typedef struct {
    matrix matrix;
    int16x8_t steps[FL_YCBCR][FL_BLOCK_SIDE];
} tables;

/* Transforms four columns. Outputs 3 and 2 share the even terms of outputs 0 and 1. */
FL_SPECIALIZED void transform_down(const matrix *m, const int16x4_t in[FL_BLOCK_SIDE],
                                   int16x4_t out[FL_BLOCK_SIDE])
{
    for (int i = 0; i < 2; i++) {
        int32x4_t outer =
            vmlal_laneq_s16(vmull_laneq_s16(in[0], m->rows[i], 0), in[4], m->rows[i], 4);
        int32x4_t inner =
            vmlal_laneq_s16(vmull_laneq_s16(in[2], m->rows[i], 2), in[6], m->rows[i], 6);
        for (int j = 0; j < 2; j++) {
            int y = j ? HALF_SIDE - 1 - i : i;
            int32x4_t even = j ? outer - inner : outer + inner;
            int32x4_t odd = vmull_laneq_s16(in[1], m->rows[y], 1);
            odd = vmlal_laneq_s16(odd, in[3], m->rows[y], 3);
            odd = vmlal_laneq_s16(odd, in[5], m->rows[y], 5);
            odd = vmlal_laneq_s16(odd, in[7], m->rows[y], 7);
            out[y] = vqrshrn_n_s32(even + odd, FL_IDCT_COLUMN_SHIFT);
            out[FL_BLOCK_SIDE - 1 - y] = vqrshrn_n_s32(even - odd, FL_IDCT_COLUMN_SHIFT);
        }
    }
}

/* A row of samples is shifted down by 16 bits at first, which leaves these. */
enum { FRACTION_BITS = FL_IDCT_ROW_SHIFT - 16 };

/* Transforms one row, whose right half is zeros unless it is `wide`. Gives outputs 0 to 3 and then
 * 7 to 4. */
FL_SPECIALIZED int16x8_t transform_across(const matrix *m, int16x4_t left, int16x4_t right,
                                          bool wide)
{
    const int16x4_t *columns = m->columns;
    int32x4_t even = vmlal_lane_s16(vmull_lane_s16(columns[0], left, 0), columns[2], left, 2);
    int32x4_t odd = vmlal_lane_s16(vmull_lane_s16(columns[1], left, 1), columns[3], left, 3);
    if (wide) {
        even = vmlal_lane_s16(vmlal_lane_s16(even, columns[4], right, 0), columns[6], right, 2);
        odd = vmlal_lane_s16(vmlal_lane_s16(odd, columns[5], right, 1), columns[7], right, 3);
    }
    return vsubhn_high_s32(vaddhn_s32(even, odd), even, odd);
}

/* Collected over a row of blocks, to check for an overflow once at its end. */
typedef struct {
    int16x8_t least, most; /* of the samples, with FRACTION_BITS */
    int16x8_t excess;      /* not zero if a dequantised coefficient has left 15 bits */
} extremes;

FL_SPECIALIZED void transform_block(const matrix *m, const int16_t *block, const int16x8_t *steps,
                                    bool wide, uint8_t *rows, ptrdiff_t stride, extremes *seen)
{
    const uint8x16_t in_order = {0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12};
    int16x4_t in[2][FL_BLOCK_SIDE], between[2][FL_BLOCK_SIDE] = {0};
    for (ptrdiff_t y = 0; y < FL_BLOCK_SIDE; y++) {
        int16x8_t row = vld1q_s16(block + y * FL_BLOCK_SIDE);
        int16x8_t values = (int16x8_t)((uint16x8_t)row * (uint16x8_t)steps[y]);
        seen->excess |= vqrdmulhq_s16(row, steps[y]);
        in[0][y] = vget_low_s16(values);
        in[1][y] = vget_high_s16(values);
    }
    transform_down(m, in[0], between[0]);
    if (wide)
        transform_down(m, in[1], between[1]);
#pragma GCC unroll 4
    for (int y = 0; y < FL_BLOCK_SIDE; y += 2, rows += 2 * stride) {
        int16x8_t upper = transform_across(m, between[0][y], between[1][y], wide);
        int16x8_t lower = transform_across(m, between[0][y + 1], between[1][y + 1], wide);
        seen->least = vminq_s16(seen->least, vminq_s16(upper, lower));
        seen->most = vmaxq_s16(seen->most, vmaxq_s16(upper, lower));
        int8x16_t both =
            vqrshrn_high_n_s16(vqrshrn_n_s16(upper, FRACTION_BITS), lower, FRACTION_BITS);
        uint8x16_t samples = vqtbl1q_u8((uint8x16_t)both, in_order) ^ FL_MIDDLE_LEVEL;
        vst1_u8(rows, vget_low_u8(samples));
        vst1_u8(rows + stride, vget_high_u8(samples));
    }
}

/* Whether the right half of the block has a coefficient. */
static inline bool is_wide(const int16_t *block)
{
    uint64_t any = 0;
    for (ptrdiff_t y = 0; y < FL_BLOCK_SIDE; y++) {
        uint64_t four;
        memcpy(&four, block + y * FL_BLOCK_SIDE + HALF_SIDE, sizeof four);
        any |= four;
    }
    return any != 0;
}

static int rounded(int sample)
{
    return (sample + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS;
}

/* Plain C allows a coefficient 16 bits. One that needs the last of them makes a sample swing too
 * far, so the verdict is the same. */
static bool idct_row(const void *restrict constants, int component, fl_block *blocks, int count,
                     uint8_t *restrict rows, ptrdiff_t stride)
{
    const tables *t = constants;
    const int16x8_t *steps = t->steps[component];
    extremes seen = {0};
    /* A loop for each stretch of like blocks keeps the compiler from merging the two bodies, which
     * together need more registers than there are. */
    for (fl_block *end = blocks + count; blocks < end;) {
        for (; blocks < end && is_wide(*blocks); blocks++, rows += FL_BLOCK_SIDE)
            transform_block(&t->matrix, *blocks, steps, true, rows, stride, &seen);
        for (; blocks < end && !is_wide(*blocks); blocks++, rows += FL_BLOCK_SIDE)
            transform_block(&t->matrix, *blocks, steps, false, rows, stride, &seen);
    }
    return vmaxvq_u16((uint16x8_t)seen.excess) == 0 &&
           rounded(vminvq_s16(seen.least)) >= -FL_MAX_SWING &&
           rounded(vmaxvq_s16(seen.most)) <= FL_MAX_SWING;
}

/* Upsampling and color conversion, sixteen pixels at a time. Chroma counts from the middle level.
 */

_Static_assert((int)FL_VECTOR <= (int)FL_SAMPLE_MARGIN,
               "the last step of a row reads past its end");

/* Eight pixels. */
static inline uint8x8x3_t to_rgb(uint16x8_t luma, int16x8_t cb, int16x8_t cr)
{
    int16x8_t y = (int16x8_t)luma;
    int32x4_t low =
        vmlal_n_s16(vmull_n_s16(vget_low_s16(cb), FL_GREEN_CB), vget_low_s16(cr), FL_GREEN_CR);
    int32x4_t high = vmlal_high_n_s16(vmull_high_n_s16(cb, FL_GREEN_CB), cr, FL_GREEN_CR);
    return (uint8x8x3_t){{vqmovun_s16(y + cr + vqrdmulhq_n_s16(cr, FL_RED_CR)),
                          vqmovun_s16(y - cr + vrshrn_high_n_s32(vrshrn_n_s32(low, 16), high, 16)),
                          vqmovun_s16(y + cb + cb + vqrdmulhq_n_s16(cb, FL_BLUE_CB))}};
}

/* Adds three parts of the near row and one of the far. */
static inline uint16x8_t add_rows(uint16x8_t sum, const uint8_t *near, const uint8_t *far)
{
    return vmlal_u8(vaddw_u8(sum, vld1_u8(far)), vld1_u8(near), vdup_n_u8(3));
}

/* Sixteen samples from eight. `biases` are those of the even columns and of the odd. */
static inline int16x8x2_t upsample(const uint8_t *near, const uint8_t *far,
                                   const uint16x8_t biases[2])
{
    uint16x8_t own = vmlal_u8(vmull_u8(vld1_u8(far), vdup_n_u8(3)), vld1_u8(near), vdup_n_u8(9));
    int16x8_t even = (int16x8_t)add_rows(own + biases[0], near - 1, far - 1) >> 4;
    int16x8_t odd = (int16x8_t)add_rows(own + biases[1], near + 1, far + 1) >> 4;
    return (int16x8x2_t){{vzip1q_s16(even, odd), vzip2q_s16(even, odd)}};
}

static inline int16x8x2_t load_chroma(const uint8_t *row)
{
    uint8x16_t bytes = vld1q_u8(row), middle = vdupq_n_u8(FL_MIDDLE_LEVEL);
    return (int16x8x2_t){{(int16x8_t)vsubl_u8(vget_low_u8(bytes), vget_low_u8(middle)),
                          (int16x8_t)vsubl_high_u8(bytes, middle)}};
}

FL_SPECIALIZED void convert_step(const fl_sample_rows *rows, bool subsampled,
                                 const uint16x8_t biases[2], size_t x, uint8_t *rgb)
{
    int16x8x2_t cb = subsampled ? upsample(rows->cb + x / 2, rows->far_cb + x / 2, biases)
                                : load_chroma(rows->cb + x);
    int16x8x2_t cr = subsampled ? upsample(rows->cr + x / 2, rows->far_cr + x / 2, biases)
                                : load_chroma(rows->cr + x);
    uint8x16_t luma = vld1q_u8(rows->luma + x);
    uint8x8x3_t low = to_rgb(vmovl_u8(vget_low_u8(luma)), cb.val[0], cr.val[0]);
    uint8x8x3_t high = to_rgb(vmovl_high_u8(luma), cb.val[1], cr.val[1]);
    fl_store_rgb(rgb, vcombine_u8(low.val[0], high.val[0]), vcombine_u8(low.val[1], high.val[1]),
                 vcombine_u8(low.val[2], high.val[2]));
}

FL_SPECIALIZED void convert_row(fl_sample_rows rows, bool subsampled, uint8_t *rgb)
{
    uint16x8_t biases[2];
    for (int odd = 0; odd < 2; odd++)
        biases[odd] = vdupq_n_u16(
            (uint16_t)(fl_smoothing_bias(rows.subsampling, odd) - 16 * FL_MIDDLE_LEVEL));
    size_t x = 0, width = rows.width;
    for (; x + FL_VECTOR <= width; x += FL_VECTOR)
        convert_step(&rows, subsampled, biases, x, rgb + 3 * x);
    if (x < width) {
        uint8_t last[3 * FL_VECTOR];
        convert_step(&rows, subsampled, biases, x, last);
        memcpy(rgb + 3 * x, last, 3 * (width - x));
    }
}

static inline void color_row(const void *constants, const fl_sample_rows *rows, uint8_t *rgb)
{
    (void)constants;
    if (rows->subsampling.width == 1)
        convert_row(*rows, false, rgb);
    else
        convert_row(*rows, true, rgb);
}

bool fl_jpeg_reconstruct_neon(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    tables t;
    for (ptrdiff_t k = 0; k < FL_BLOCK_SIDE; k++) {
        t.matrix.rows[k / 2] = vld1q_s16(fl_idct_matrix[k / 2]);
        t.matrix.columns[k] = (int16x4_t){fl_idct_matrix[0][k], fl_idct_matrix[1][k],
                                          fl_idct_matrix[2][k], fl_idct_matrix[3][k]};
        /* With a step that is capped here, any coefficient but zero is an overflow anyway. */
        for (int c = 0; c < FL_YCBCR; c++) {
            uint16x8_t steps =
                vld1q_u16(blocks->scan->jpeg->components[c].steps + k * FL_BLOCK_SIDE);
            t.steps[c][k] = (int16x8_t)vminq_u16(steps, vdupq_n_u16(INT16_MAX));
        }
    }
    return fl_reconstruct_with(&(fl_reconstruct_loops){idct_row, color_row, &t}, blocks, pixels,
                               scratch);
}
