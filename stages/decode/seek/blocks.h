/* Entropy-decodes a rectangle of MCUs, a strip of rows at a time so that it stays in the cache. It
 * is memory-safe on any bits and any points, though wrong ones give wrong coefficients. */
#pragma once

#include "stages/decode/seek/points.h"

/* Starts zeroed, and is reused from file to file. */
typedef struct {
    const fl_scan *scan;
    const fl_seek_point *points;
    fl_rect mcus;    /* what was asked for, widened leftwards to a point */
    int unwanted;    /* the MCUs that this added to each row */
    fl_buffer route; /* where each block of a row goes, in the order of the stream */
    fl_buffer strip; /* its coefficients */
    int strip_rows;  /* how many it has room for */
    int top, bottom; /* the rows that it holds */
} fl_blocks;

/* `scan` is loaded, and `mcus` lies in it. False when out of memory. */
bool fl_blocks_start(fl_blocks *blocks, const fl_scan *scan, const fl_seek_point *points,
                     fl_rect mcus);

/* One row of a component's blocks, counted from the top of the rectangle. It lasts until a row of
 * another MCU is asked for; asking from the top down decodes nothing twice. */
JBLOCKROW fl_blocks_row(fl_blocks *blocks, int component, int row);

/* Room for the widest row, which may be overwritten until the first fl_blocks_row. */
JBLOCKROW fl_blocks_scratch(const fl_blocks *blocks);

void fl_blocks_free(fl_blocks *blocks);
