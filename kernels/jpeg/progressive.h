/* The coefficients of a rectangle of a progressive JPEG.
 *
 * Each scan of such a file adds a band of coefficients, or one more bit of a band, to every block.
 * To get through a block, a decoder needs to know only which of its coefficients are not zero yet.
 * So a block outside the rectangle is just a mask of 64 bits, and its refining bits are passed over
 * by counting them.
 *
 * Every scan is still read to its end. Only a file without any flaw is taken, whose scans give each
 * bit of each coefficient once and in order, so the coefficients are those that libjpeg gives. */
#pragma once

#include "kernels/base/buffer.h"
#include "kernels/jpeg/jpeg.h"

typedef struct {
    const fl_jpeg *jpeg;        /* of three components; its Huffman tables are not used */
    int ids[FL_MAX_COMPONENTS]; /* by which the scans name the components */
    fl_bytes file;
    int max_scans;
} fl_progressive;

size_t fl_progressive_scratch(const fl_progressive *source, fl_rect mcus);

/* Gives the rows of `mcus`, arranged as blocks.h says, within `scratch`, which is aligned to 64.
 * NULL if the file has a flaw, restart markers, or anything but Huffman tables between its scans.
 */
fl_block *fl_progressive_decode(const fl_progressive *source, fl_rect mcus, void *scratch);
