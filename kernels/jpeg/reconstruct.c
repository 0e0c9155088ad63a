#include "kernels/jpeg/reconstruct.h"

#include <stdlib.h>

#include "kernels/dispatch.h"

/* Smoothing looks into the previous row of MCUs, so two are kept. */
enum { RING_MCU_ROWS = 2 };

/* One component's latest rows of samples, in a ring. */
typedef struct {
    uint8_t *ring;
    int ring_rows; /* a power of two */
    ptrdiff_t stride;
    fl_size size; /* of the whole component */
} plane;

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

/* A whole number of margins that holds the row and its repeated edge, and one more on each side. */
static ptrdiff_t plane_stride(int width)
{
    return (width / FL_SAMPLE_MARGIN + 3) * FL_SAMPLE_MARGIN;
}

static size_t plane_bytes(const fl_jpeg *jpeg, int width)
{
    return (size_t)RING_MCU_ROWS * jpeg->mcu_pixels.height * plane_stride(width);
}

size_t fl_reconstruct_scratch(const fl_jpeg *jpeg, int width)
{
    return FL_YCBCR * plane_bytes(jpeg, width);
}

bool fl_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    assert(fl_reconstruct_covers(blocks->scan->jpeg, pixels->rect.width));
    assert(pixels->channels == 3 && blocks->rows_done == 0);
    return blocks->kernels->jpeg_reconstruct(blocks, pixels, scratch);
}

/* Beyond the top and the bottom, the edge repeats. */
static uint8_t *row_of(const plane *from, int y)
{
    y = FL_MIN(FL_MAX(y, 0), from->size.height - 1);
    return from->ring + (y & (from->ring_rows - 1)) * from->stride;
}

static bool transform_blocks(const fl_reconstruct_loops *loops, fl_blocks *blocks, const plane *to,
                             int component, int block_row)
{
    int width = to->size.width;
    if (block_row * FL_BLOCK_SIDE >= to->size.height)
        return true;
    uint8_t *row = row_of(to, block_row * FL_BLOCK_SIDE);
    if (!loops->idct_row(loops->constants, component, fl_blocks_row(blocks, component, block_row),
                         (width - 1) / FL_BLOCK_SIDE + 1, row, to->stride))
        return false;
    for (int y = 0; y < FL_BLOCK_SIDE; y++, row += to->stride) {
        row[-1] = row[0];
        row[width] = row[width - 1];
    }
    return true;
}

bool fl_reconstruct_with(const fl_reconstruct_loops *loops, fl_blocks *blocks,
                         const fl_patch *pixels, void *scratch)
{
    const fl_jpeg *jpeg = blocks->scan->jpeg;
    fl_rect area = pixels->rect;
    fl_size luma = jpeg->components[FL_LUMA].sampling;
    fl_size chroma = {(area.height - 1) / luma.height + 1, (area.width - 1) / luma.width + 1};
    plane planes[FL_YCBCR];
    for (int c = 0; c < FL_YCBCR; c++)
        planes[c] = (plane){
            .ring = (uint8_t *)scratch + c * plane_bytes(jpeg, area.width) + FL_SAMPLE_MARGIN,
            .ring_rows = RING_MCU_ROWS * FL_BLOCK_SIDE * jpeg->components[c].sampling.height,
            .stride = plane_stride(area.width),
            .size = c == FL_LUMA ? (fl_size){area.height, area.width} : chroma,
        };

    for (int y = 0, mcu_row = 0; y < area.height; mcu_row++) {
        for (int c = 0; c < FL_YCBCR; c++) {
            int rows = jpeg->components[c].sampling.height;
            for (int row = mcu_row * rows; row < (mcu_row + 1) * rows; row++)
                if (!transform_blocks(loops, blocks, &planes[c], c, row))
                    return false;
        }
        /* The last row of pixels waits for the chroma below it. */
        int ready = (mcu_row + 1) * jpeg->mcu_pixels.height;
        for (int end = ready >= area.height ? area.height : ready - 1; y < end; y++) {
            int near = luma.height == 1 ? y : y / 2;
            int far = luma.height == 1 ? near : y % 2 ? near + 1 : near - 1;
            fl_sample_rows rows = {.luma = row_of(&planes[FL_LUMA], y),
                                   .cb = row_of(&planes[FL_CB], near),
                                   .cr = row_of(&planes[FL_CR], near),
                                   .far_cb = row_of(&planes[FL_CB], far),
                                   .far_cr = row_of(&planes[FL_CR], far),
                                   .subsampling = luma,
                                   .width = area.width};
            loops->color_row(loops->constants, &rows, fl_patch_at(pixels, area.top + y, area.left));
        }
    }
    return true;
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
