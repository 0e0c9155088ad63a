/* The rows of a PNG without libpng, whose zlib inflates at less than half of libdeflate's speed and
 * which unfilters every pixel. All of the file is still inflated and checked, but only the pixels
 * that a rectangle depends on are unfiltered.
 *
 * Nothing here refuses a file: one with a flaw is left to libpng. But libdeflate overlooks a few
 * needless entries in a block's Huffman tables that zlib refuses. Such a file is taken if its
 * checksums are right, and then so are its pixels. */
#pragma once

#include "kernels/base/buffer.h"

/* A PNG that is not interlaced, and whose pixels are whole bytes. */
typedef struct {
    fl_bytes chunks; /* from the first IDAT chunk to the end of the file */
    fl_size size;
    int pixel_bytes;
    /* If set, each pixel is one byte and becomes the RGB of that entry. There are 256. */
    const uint8_t (*colors)[3];
} fl_png_rows;

/* Gives `rect` in the memory of `buffer`, with `channels` as the bytes of a pixel. False if the
 * file has a flaw, is very large or does not fit in memory. */
bool fl_png_rows_read(const fl_png_rows *png, fl_rect rect, fl_buffer *buffer, fl_patch *pixels);

/* A chunk's length and type come before its data, and its CRC after. */
enum { FL_PNG_CHUNK_HEAD = 8, FL_PNG_CHUNK_FRAME = 12 };

/* Takes the next chunk from `rest`, and gives its data. False if no whole chunk is left. */
bool fl_png_take_chunk(fl_bytes *rest, fl_bytes *data);

/* `data` is from fl_png_take_chunk, and `type` has four letters. */
bool fl_png_chunk_is(fl_bytes data, const char *type);
