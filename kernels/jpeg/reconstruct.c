#include "kernels/jpeg/reconstruct.h"

#include <stdlib.h>

#include "kernels/jpeg/reconstruct_rows.h"

bool fl_reconstruct_covers(const fl_jpeg *jpeg, int width)
{
    const fl_size single = {1, 1}, luma = jpeg->components[FL_LUMA].sampling;
    return jpeg->is_ycbcr && width >= FL_MIN_SMOOTH_WIDTH && luma.width <= 2 &&
           luma.height <= luma.width && fl_size_equal(jpeg->components[FL_CB].sampling, single) &&
           fl_size_equal(jpeg->components[FL_CR].sampling, single);
}

bool fl_reconstruct_is_fast(const fl_kernels *kernels)
{
    return kernels->jpeg_reconstruct_is_fast;
}

size_t fl_reconstruct_scratch(const fl_jpeg *jpeg, int width)
{
    return FL_YCBCR * fl_plane_bytes(jpeg, width);
}

bool fl_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    assert(fl_reconstruct_covers(blocks->scan->jpeg, pixels->rect.width));
    assert(pixels->channels == 3 && blocks->rows_done == 0);
    return blocks->kernels->jpeg_reconstruct(blocks, pixels, scratch);
}

/* Plain C, which defines the answer. */

/* Transforms, in place, eight values that lie `step` apart. */
static void idct_pass(int32_t *values, int step, int shift)
{
    int32_t out[FL_BLOCK_SIDE];
    for (int i = 0; i < FL_BLOCK_SIDE / 2; i++) {
        int32_t even = 1 << (shift - 1), odd = 0;
        for (int k = 0; k < FL_BLOCK_SIDE; k += 2) {
            even += fl_idct_matrix[i][k] * values[k * step];
            odd += fl_idct_matrix[i][k + 1] * values[(k + 1) * step];
        }
        out[i] = (even + odd) >> shift;
        out[FL_BLOCK_SIDE - 1 - i] = (even - odd) >> shift;
    }
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        values[i * step] = fl_clamp(out[i], INT16_MIN, INT16_MAX);
}

static bool idct_row(const void *jpeg, int component, fl_block *blocks, int count, uint8_t *rows,
                     ptrdiff_t stride)
{
    const uint16_t *steps = ((const fl_jpeg *)jpeg)->components[component].steps;
    for (int b = 0; b < count; b++, rows += FL_BLOCK_SIDE) {
        int32_t values[FL_BLOCK_SIZE];
        for (int i = 0; i < FL_BLOCK_SIZE; i++) {
            values[i] = blocks[b][i] * steps[i];
            if (abs(values[i]) > INT16_MAX)
                return false;
        }
        for (int x = 0; x < FL_BLOCK_SIDE; x++)
            idct_pass(values + x, FL_BLOCK_SIDE, FL_IDCT_COLUMN_SHIFT);
        for (int y = 0; y < FL_BLOCK_SIDE; y++) {
            int32_t *row = values + y * FL_BLOCK_SIDE;
            idct_pass(row, 1, FL_IDCT_ROW_SHIFT);
            for (int x = 0; x < FL_BLOCK_SIDE; x++) {
                if (abs(row[x]) > FL_MAX_SWING)
                    return false;
                rows[y * stride + x] = (uint8_t)fl_clamp(row[x] + FL_MIDDLE_LEVEL, 0, UINT8_MAX);
            }
        }
    }
    return true;
}

static int chroma_at(const uint8_t *near, const uint8_t *far, fl_size subsampling, int x)
{
    if (subsampling.width == 1)
        return near[x];
    int own = x / 2, neighbour = x % 2 ? own + 1 : own - 1;
    int sum = 3 * (3 * near[own] + far[own]) + 3 * near[neighbour] + far[neighbour];
    return (sum + fl_smoothing_bias(subsampling, x % 2)) >> 4;
}

/* The factors are those of JFIF, with 16 fractional bits. */
static void color_row(const void *jpeg, const fl_sample_rows *rows, uint8_t *rgb)
{
    (void)jpeg;
    enum { HALF = 1 << 15 };
    for (int x = 0; x < rows->width; x++) {
        int y = rows->luma[x];
        int cb = chroma_at(rows->cb, rows->far_cb, rows->subsampling, x) - FL_MIDDLE_LEVEL;
        int cr = chroma_at(rows->cr, rows->far_cr, rows->subsampling, x) - FL_MIDDLE_LEVEL;
        *rgb++ = (uint8_t)fl_clamp(y + ((91881 * cr + HALF) >> 16), 0, UINT8_MAX);
        *rgb++ = (uint8_t)fl_clamp(y + ((-22554 * cb - 46802 * cr + HALF) >> 16), 0, UINT8_MAX);
        *rgb++ = (uint8_t)fl_clamp(y + ((116130 * cb + HALF) >> 16), 0, UINT8_MAX);
    }
}

bool fl_jpeg_reconstruct_c(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    fl_reconstruct_loops loops = {idct_row, color_row, blocks->scan->jpeg};
    return fl_reconstruct_with(&loops, blocks, pixels, scratch);
}
