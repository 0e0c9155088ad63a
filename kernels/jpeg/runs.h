/* Serves a Huffman decoder that has a run in each lane of a vector. Runs end at every seek point,
 * to make many, and are decoded a strip of rows at a time:
 *
 *     runs of a strip  --decode-->  strip                 --arrange-->  row of fl_blocks
 *                                   run after run, with
 *                                   DC as differences */
#pragma once

#include "kernels/jpeg/scan.h"

enum { FL_MAX_LANES = 16 };

/* A run is whole MCUs with no restart marker among them. Each array has `count` entries, and then
 * FL_MAX_LANES zeros. */
typedef struct {
    int count;
    uint32_t *bits;          /* where each starts in the stream */
    uint32_t *starts, *ends; /* its whole blocks in `coefficients`; one spare block follows them */
    int16_t *coefficients;   /* zeroed, and aligned to 64 */
} fl_runs;

/* Where each coefficient of a block stands in the stream. */
static const uint16_t fl_stream_order[FL_BLOCK_SIZE] = {
    0,  1,  5,  6,  14, 15, 27, 28, 2,  4,  7,  13, 16, 26, 29, 42, 3,  8,  12, 17, 25, 30,
    41, 43, 9,  11, 18, 24, 31, 40, 44, 53, 10, 19, 23, 32, 39, 45, 52, 54, 20, 22, 33, 38,
    46, 51, 55, 60, 21, 34, 37, 47, 50, 56, 59, 61, 35, 36, 48, 49, 57, 58, 62, 63};

/* Fills the runs' blocks, leaving DC as a difference. It stays within its memory whatever their
 * `bits` are. A block has DC first, and the rest in an order that is the decoder's own. */
typedef void fl_decode_runs_fn(const fl_scan *scan, const fl_runs *runs);

/* Copies one of those blocks, and puts it in order. Both are aligned to 64. */
typedef void fl_take_block_fn(int16_t *to, const int16_t *from);

struct fl_blocks;

/* Does the work of the kernel jpeg_decode_row with these two. */
void fl_decode_row_in_runs(struct fl_blocks *blocks, fl_decode_runs_fn *decode_runs,
                           fl_take_block_fn *take_block);
