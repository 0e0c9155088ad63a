/* From coefficients to RGB: dequantising, the inverse DCT, upsampling the chroma and converting the
 * colors. The bytes are those of libjpeg-turbo's defaults, which are its accurate integer DCT and
 * its smooth ("fancy") upsampling. This covers YCbCr at 4:4:4, 4:2:2 and 4:2:0, which nearly all
 * photos are. */
#pragma once

#include "kernels/jpeg/blocks.h"

/* libjpeg does not smooth the chroma of an image that is narrower. */
enum { FL_MIN_SMOOTH_WIDTH = 5 };

/* Whether fl_reconstruct takes `width` columns of this JPEG. */
bool fl_reconstruct_covers(const fl_jpeg *jpeg, int width);

/* Whether these kernels do it faster than libjpeg-turbo's own vector code. */
bool fl_reconstruct_is_fast(const fl_kernels *kernels);

size_t fl_reconstruct_scratch(const fl_jpeg *jpeg, int width);

/* Takes newly started `blocks` as a whole image of the size of `pixels`, and fills those. False if
 * a value is so large that libjpeg's variants overflow, each in its own way, which does not happen
 * in a photo. */
bool fl_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch);

/* The rest is for the variants. */

/* libjpeg's accurate method rounds only at the end of each pass, so a pass is exactly a product
 * with a matrix of integers. This is the weight of each input in outputs 0 to 3; outputs 7 to 4
 * have the odd inputs negated. The columns go first, and each pass saturates to 16 bits. */
static const int16_t fl_idct_matrix[FL_BLOCK_SIDE / 2][FL_BLOCK_SIDE] = {
    {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
    {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
    {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
    {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
};

enum { FL_IDCT_COLUMN_SHIFT = 11, FL_IDCT_ROW_SHIFT = 18 };

/* Samples swing about the middle level. The transform keeps energy, so if no sample swings further
 * than this, nothing between the passes was large either. */
enum { FL_MIDDLE_LEVEL = 128, FL_MAX_SWING = 384 };

enum { FL_LUMA, FL_CB, FL_CR, FL_YCBCR };

/* Any row of samples may be read this far beyond both of its ends. */
enum { FL_SAMPLE_MARGIN = 32 };

/* The samples that one row of pixels is made from. Each row repeats its edge once at both ends. */
typedef struct {
    const uint8_t *luma;
    const uint8_t *cb, *cr;         /* the nearest row of chroma */
    const uint8_t *far_cb, *far_cr; /* the next nearest; the same again unless it is 4:2:0 */
    fl_size subsampling;            /* pixels for each sample of chroma */
    int width;
} fl_sample_rows;

/* Smoothing weighs the nearer sample 3 to 1 along each axis, so the sum is in sixteenths. This is
 * what libjpeg adds before it rounds down. */
static inline int fl_smoothing_bias(fl_size subsampling, bool odd_column)
{
    if (subsampling.height == 2)
        return odd_column ? 7 : 8;
    return odd_column ? 8 : 4;
}

/* The two inner loops of a variant. `constants` is whatever it has worked out for this image. */
typedef struct {
    /* Writes eight rows of samples from `count` blocks. False on overflow: if a dequantised
     * coefficient leaves 16 bits, or a sample swings too far. */
    bool (*idct_row)(const void *constants, int component, fl_block *blocks, int count,
                     uint8_t *rows, ptrdiff_t stride);
    void (*color_row)(const void *constants, const fl_sample_rows *rows, uint8_t *rgb);
    const void *constants;
} fl_reconstruct_loops;

/* All of fl_reconstruct but those loops. */
bool fl_reconstruct_with(const fl_reconstruct_loops *loops, fl_blocks *blocks,
                         const fl_patch *pixels, void *scratch);
