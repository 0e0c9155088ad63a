/* Decoding a rectangle of a JPEG without touching the rest of it.
 *
 * A JPEG is a grid of MCUs, each a few blocks of 8 x 8 coefficients. Their Huffman codes follow one
 * another with no marks between them, and each block's DC coefficient is a difference from the one
 * before, so an ordinary decoder must start at the top. A seek point records the bit position and
 * the DC values at the start of one MCU, and decoding can start at any of them.
 *
 *     o . . . o . . . o . . . o . . .     o  an MCU with a seek point
 *     o . . . o - # # # # # # # # . .     #  an MCU under the rectangle
 *     o . . . o - # # # # # # # # . .     -  decoded only to reach the rectangle
 *     o . . . o . . . o . . . o . . .     .  never decoded
 *             |_______|_______|___|
 *                run     run   run
 *
 * A run is the MCUs from one point or restart marker up to the next. Runs are independent, so many
 * can be decoded at once. The steps are:
 *
 *     fl_jpeg          the headers, as plain data (this file)
 *     scan.h           builds the Huffman tables, and takes stuffing and markers out of the bits
 *     points.h         once for each file: walks the whole scan to find its seek points
 *     blocks.h         decodes the runs of a rectangle into coefficients
 *     reconstruct.h    dequantising, the inverse DCT, upsampling and color conversion
 *     coded.h          in place of the last two: takes out the rectangle's runs, for a GPU
 *
 * Two rules hold throughout. Only a scan without any flaw gets seek points, so the pixels are those
 * that libjpeg-turbo gives. And no bits or points, however wrong, make a step leave its memory or
 * run for ever; they only give wrong pixels. */
#pragma once

#include "kernels/base/image.h"

enum {
    FL_BLOCK_SIDE = 8,
    FL_BLOCK_SIZE = FL_BLOCK_SIDE * FL_BLOCK_SIDE,
    FL_LAST_COEFFICIENT = FL_BLOCK_SIZE - 1,
    FL_MAX_COMPONENTS = 4,
    FL_MAX_MCU_BLOCKS = 10,
    FL_HUFFMAN_SLOTS = 4, /* for DC tables, and as many for AC */
    FL_MAX_CODE_BITS = 16,
};

/* Coefficients, row by row. */
typedef int16_t fl_block[FL_BLOCK_SIZE];

/* A Huffman table as the file states it. */
typedef struct {
    uint8_t counts[FL_MAX_CODE_BITS]; /* how many codes have 1 to 16 bits */
    uint8_t values[256];              /* what the codes stand for, from the shortest code on */
} fl_huffman_spec;

typedef struct {
    fl_size sampling;              /* its blocks in one MCU, which is 1 x 1 if it is alone */
    int dc_slot, ac_slot;          /* of its Huffman tables */
    uint16_t steps[FL_BLOCK_SIZE]; /* its quantisation table, row by row */
} fl_jpeg_component;

/* The headers of a JPEG with one sequential, Huffman-coded scan of 8-bit samples. It holds no
 * pointer, so it can be copied to another process or to a device. */
typedef struct {
    fl_size size;
    bool is_ycbcr;
    int restart_interval; /* in MCUs; INT_MAX without restart markers */
    int component_count;
    fl_jpeg_component components[FL_MAX_COMPONENTS];
    fl_huffman_spec dc[FL_HUFFMAN_SLOTS], ac[FL_HUFFMAN_SLOTS]; /* set where a component uses it */

    /* These follow from the above: see fl_jpeg_find_layout. */
    fl_size mcu_pixels; /* in one MCU */
    fl_size mcus;       /* in the image */
    int mcu_blocks;     /* in one MCU */
} fl_jpeg;

/* All that a decoder needs to know at the start of an MCU. */
typedef struct {
    uint32_t bit;
    int16_t dc[FL_MAX_COMPONENTS];
} fl_seek_point;

/* Fills in the last three members. */
static inline void fl_jpeg_find_layout(fl_jpeg *jpeg)
{
    fl_size largest = {1, 1};
    jpeg->mcu_blocks = 0;
    for (int c = 0; c < jpeg->component_count; c++) {
        fl_size blocks = jpeg->components[c].sampling;
        largest.height = FL_MAX(largest.height, blocks.height);
        largest.width = FL_MAX(largest.width, blocks.width);
        jpeg->mcu_blocks += blocks.height * blocks.width;
    }
    assert(jpeg->mcu_blocks >= 1 && jpeg->mcu_blocks <= FL_MAX_MCU_BLOCKS);
    jpeg->mcu_pixels = (fl_size){FL_BLOCK_SIDE * largest.height, FL_BLOCK_SIDE * largest.width};
    jpeg->mcus = (fl_size){(jpeg->size.height - 1) / jpeg->mcu_pixels.height + 1,
                           (jpeg->size.width - 1) / jpeg->mcu_pixels.width + 1};
}

/* Each row of MCUs has a seek point at its start, and then one every this many MCUs. Closer points
 * waste less decoding to the left of a crop, but take more memory. */
static inline int fl_jpeg_point_spacing(const fl_jpeg *jpeg)
{
    enum { PIXELS = 64 };
    return PIXELS / jpeg->mcu_pixels.width;
}

static inline int fl_jpeg_points_per_row(const fl_jpeg *jpeg)
{
    return (jpeg->mcus.width - 1) / fl_jpeg_point_spacing(jpeg) + 1;
}

/* A file's points are one array of this length, row by row. */
static inline size_t fl_jpeg_point_count(const fl_jpeg *jpeg)
{
    return (size_t)jpeg->mcus.height * fl_jpeg_points_per_row(jpeg);
}

/* Widens a rectangle of MCUs leftwards, so that each of its rows starts at a seek point. */
static inline fl_rect fl_jpeg_widen_to_point(const fl_jpeg *jpeg, fl_rect mcus)
{
    int added = mcus.left % fl_jpeg_point_spacing(jpeg);
    mcus.left -= added;
    mcus.width += added;
    return mcus;
}

/* The MCUs from this one up to the next point or restart marker, as if its row never ended. */
static inline int fl_jpeg_run_length(const fl_jpeg *jpeg, int row, int column)
{
    int spacing = fl_jpeg_point_spacing(jpeg), interval = jpeg->restart_interval;
    return FL_MIN(spacing - column % spacing,
                  interval - (row * jpeg->mcus.width + column) % interval);
}
