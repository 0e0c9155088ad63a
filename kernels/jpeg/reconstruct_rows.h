/* What the variants of fl_reconstruct share: the constants of the arithmetic, and the walk down the
 * image. Each variant compiles that walk around its own two inner loops, because calling them
 * through pointers for every row costs about 2% of an indexed decode. */
#pragma once

#include "kernels/dispatch.h"
#include "kernels/formulas/decoding.h"

static const int16_t fl_idct_matrix[FL_BLOCK_SIDE / 2][FL_BLOCK_SIDE] = FL_IDCT_MATRIX;

/* The color factors for vector code, which has only 16 bits for each and adds the whole parts
 * apart. Red has (1 + 0.402) Cr and blue (2 - 0.228) Cb; with 15 bits after the point, these round
 * as libjpeg's do for every byte. Green has -0.344 Cb + (0.286 - 1) Cr, with 16 bits. */
enum { FL_RED_CR = 13175, FL_BLUE_CB = -7470, FL_GREEN_CB = -22554, FL_GREEN_CR = 18734 };

/* Any row of samples may be read this far beyond both of its ends, and idct_row may write one block
 * too many. */
enum { FL_SAMPLE_MARGIN = 32 };

/* The samples that one row of pixels is made from. Each row repeats its edge once at both ends. */
typedef struct {
    const uint8_t *luma;
    const uint8_t *cb, *cr;         /* the nearest row of chroma */
    const uint8_t *far_cb, *far_cr; /* the next nearest; the same again unless it is 4:2:0 */
    fl_size subsampling;            /* pixels for each sample of chroma */
    int width;
} fl_sample_rows;

/* The two inner loops of a variant. `constants` is whatever it has worked out for this image. */
typedef struct {
    /* Writes eight rows of samples from `count` blocks. False on overflow: if a dequantised
     * coefficient leaves 16 bits, or a sample swings too far. */
    bool (*idct_row)(const void *constants, int component, fl_block *blocks, int count,
                     uint8_t *rows, ptrdiff_t stride);
    void (*color_row)(const void *constants, const fl_sample_rows *rows, uint8_t *rgb);
    const void *constants;
} fl_reconstruct_loops;

/* Smoothing looks into the previous row of MCUs, so two are kept. */
enum { FL_RING_MCU_ROWS = 2 };

/* One component's latest rows of samples, in a ring. */
typedef struct {
    uint8_t *ring;
    int ring_rows; /* a power of two */
    ptrdiff_t stride;
    fl_size size; /* of the whole component */
} fl_plane;

/* A whole number of margins that holds the row and its repeated edge, and one more on each side. */
static inline ptrdiff_t fl_plane_stride(int width)
{
    return (width / FL_SAMPLE_MARGIN + 3) * FL_SAMPLE_MARGIN;
}

static inline size_t fl_plane_bytes(const fl_jpeg *jpeg, int width)
{
    return (size_t)FL_RING_MCU_ROWS * jpeg->mcu_pixels.height * fl_plane_stride(width);
}

/* Beyond the top and the bottom, the edge repeats. */
static inline uint8_t *fl_plane_row(const fl_plane *from, int y)
{
    y = FL_MIN(FL_MAX(y, 0), from->size.height - 1);
    return from->ring + (y & (from->ring_rows - 1)) * from->stride;
}

FL_SPECIALIZED bool fl_plane_fill(const fl_reconstruct_loops *loops, fl_blocks *blocks,
                                  const fl_plane *to, int component, int block_row)
{
    int width = to->size.width;
    if (block_row * FL_BLOCK_SIDE >= to->size.height)
        return true;
    uint8_t *row = fl_plane_row(to, block_row * FL_BLOCK_SIDE);
    if (!loops->idct_row(loops->constants, component, fl_blocks_row(blocks, component, block_row),
                         (width - 1) / FL_BLOCK_SIDE + 1, row, to->stride))
        return false;
    for (int y = 0; y < FL_BLOCK_SIDE; y++, row += to->stride) {
        row[-1] = row[0];
        row[width] = row[width - 1];
    }
    return true;
}

/* All of fl_reconstruct but the two loops. */
FL_SPECIALIZED bool fl_reconstruct_with(const fl_reconstruct_loops *loops, fl_blocks *blocks,
                                        const fl_patch *pixels, void *scratch)
{
    const fl_jpeg *jpeg = blocks->scan->jpeg;
    fl_rect area = pixels->rect;
    fl_size luma = jpeg->components[FL_LUMA].sampling;
    fl_size chroma = {(area.height - 1) / luma.height + 1, (area.width - 1) / luma.width + 1};
    fl_plane planes[FL_YCBCR];
    for (int c = 0; c < FL_YCBCR; c++)
        planes[c] = (fl_plane){
            .ring = (uint8_t *)scratch + c * fl_plane_bytes(jpeg, area.width) + FL_SAMPLE_MARGIN,
            .ring_rows = FL_RING_MCU_ROWS * FL_BLOCK_SIDE * jpeg->components[c].sampling.height,
            .stride = fl_plane_stride(area.width),
            .size = c == FL_LUMA ? (fl_size){area.height, area.width} : chroma,
        };

    for (int y = 0, mcu_row = 0; y < area.height; mcu_row++) {
        for (int c = 0; c < FL_YCBCR; c++) {
            int rows = jpeg->components[c].sampling.height;
            for (int row = mcu_row * rows; row < (mcu_row + 1) * rows; row++)
                if (!fl_plane_fill(loops, blocks, &planes[c], c, row))
                    return false;
        }
        /* The last row of pixels waits for the chroma below it. */
        int ready = (mcu_row + 1) * jpeg->mcu_pixels.height;
        for (int end = ready >= area.height ? area.height : ready - 1; y < end; y++) {
            int near = fl_near_chroma(y, luma.height);
            int far = fl_far_chroma(y, luma.height);
            fl_sample_rows rows = {.luma = fl_plane_row(&planes[FL_LUMA], y),
                                   .cb = fl_plane_row(&planes[FL_CB], near),
                                   .cr = fl_plane_row(&planes[FL_CR], near),
                                   .far_cb = fl_plane_row(&planes[FL_CB], far),
                                   .far_cr = fl_plane_row(&planes[FL_CR], far),
                                   .subsampling = luma,
                                   .width = area.width};
            loops->color_row(loops->constants, &rows, fl_patch_at(pixels, area.top + y, area.left));
        }
    }
    return true;
}
