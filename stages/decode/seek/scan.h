/* The one scan of a sequential JPEG: how its blocks are laid out, their tables, and their bits. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "stages/decode/seek/huffman.h"
#include "stages/memory/buffer.h"

enum { FL_MAX_COMPONENTS = 4 };

typedef struct {
    fl_size blocks; /* in one MCU */
    const fl_huffman *dc, *ac;
} fl_component;

/* Starts zeroed, and is reused from file to file. */
typedef struct {
    fl_size mcus;       /* in the picture */
    fl_size mcu_pixels; /* in one MCU */
    int component_count, mcu_blocks;
    fl_component components[FL_MAX_COMPONENTS];
    int restart_interval; /* in MCUs; INT_MAX without restarts */

    /* The bits without stuffing or markers. A block that starts at `bits` or before cannot read
     * past the buffer, whatever it holds. */
    fl_buffer stream;
    size_t bits;
    fl_buffer restarts; /* a uint32_t for each marker: the bit that follows it */
    fl_huffman dc_tables[NUM_HUFF_TBLS], ac_tables[NUM_HUFF_TBLS];
} fl_scan;

/* Takes the layout from a decompressor that was started, and so has checked its headers, but has
 * given no rows. False unless the file has a single, Huffman-coded scan of 8-bit samples. */
bool fl_scan_describe(fl_scan *scan, j_decompress_ptr info);

/* Then takes the tables and the bits. False if anything but restart markers in their right order
 * comes before the end marker, or when out of memory. */
bool fl_scan_load(fl_scan *scan, j_decompress_ptr info);

void fl_scan_free(fl_scan *scan);
