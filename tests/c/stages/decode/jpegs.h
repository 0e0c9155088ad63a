/* Makes JPEG files of noise in memory, and alters them. */
#pragma once

#include "images.h"

#include <stdio.h>

#include <jpeglib.h>

typedef struct {
    J_COLOR_SPACE space;
    int luma[2], chroma[2]; /* horizontal and vertical sampling factors; 0 for 1 */
    bool progressive, arithmetic, scan_per_component, own_tables;
    bool codes_every_byte; /* its tables also have codes that no 8-bit JPEG may use */
    int restart_interval, orientation;
    fl_size size;                /* 0 for that of image_pixels, which repeats to fill any other */
    int quality;                 /* 0 for the default */
    const jpeg_scan_info *scans; /* ending in one without components; NULL for the usual */
} jpeg_kind;

/* Lasts until the next call but one. */
fl_bytes make_jpeg(jpeg_kind kind);

enum {
    FRAME = 0xc0,
    HUFFMAN_TABLE = 0xc4,
    RESTART_1 = 0xd1,
    RESTART_2 = 0xd2,
    SCAN = 0xda,
    QUANTISATION_TABLE = 0xdb
};
#define END_MARKER "\xff\xd9"

/* The offset of the marker's nth occurrence, counted from 0. */
size_t find_marker(fl_bytes file, uint8_t marker, int nth);

/* The file with `text` in place of the bytes from `start` to `end`. Lasts until the next call. */
fl_bytes splice(fl_bytes file, size_t start, size_t end, const char *text);
