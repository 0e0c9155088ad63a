/* The one scan of a sequential JPEG: how its blocks are laid out, their tables, and their bits. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "kernels/base/buffer.h"
#include "stages/decode/seek/huffman.h"

enum { FL_MAX_COMPONENTS = 4 };

/* One of the blocks of an MCU. */
typedef struct {
    int component;
    int next; /* the number of the block that follows, which is 0 after the last */
    const fl_huffman *dc, *ac;
} fl_mcu_block;

/* Starts zeroed, and is reused from file to file. */
typedef struct {
    fl_size mcus;       /* in the image */
    fl_size mcu_pixels; /* in one MCU */
    int component_count, mcu_blocks;
    fl_size sampling[FL_MAX_COMPONENTS]; /* each component's blocks in one MCU */
    fl_mcu_block mcu[D_MAX_BLOCKS_IN_MCU];
    int restart_interval; /* in MCUs; INT_MAX without restarts */

    /* The bits without stuffing or markers. A block that starts at `bits` or before cannot read
     * past the buffer, whatever it holds. */
    fl_buffer stream;
    size_t bits;
    fl_buffer restarts;                   /* an uint32_t for each marker: the bit that follows it */
    fl_huffman tables[2 * NUM_HUFF_TBLS]; /* for DC, then for AC */
} fl_scan;

/* Takes the layout from a decompressor that was started, and so has checked its headers, but has
 * given no rows. False unless the file has a single, Huffman-coded scan of 8-bit samples. */
bool fl_scan_describe(fl_scan *scan, j_decompress_ptr info);

/* Then takes the tables and the bits. False if anything but the right restart markers
 * comes before the end marker, or when out of memory. */
bool fl_scan_load(fl_scan *scan, j_decompress_ptr info);

/* The bit that follows the nth restart marker, counted from 1. */
static inline uint32_t fl_scan_restart(const fl_scan *scan, int nth)
{
    return ((const uint32_t *)scan->restarts.data)[nth - 1];
}

void fl_scan_free(fl_scan *scan);
