/* The coefficients of a rectangle of MCUs, decoded a strip of rows at a time so that they stay in
 * the cache. Wrong points give wrong coefficients, but do no other harm. */
#pragma once

#include "stages/decode/seek/points.h"
#include "stages/decode/seek/runs.h"

/* Starts zeroed, and is reused from file to file. */
typedef struct {
    const fl_scan *scan;
    const fl_seek_point *points;
    const fl_run_decoder *decoder;
    fl_rect mcus; /* what was asked for, widened leftwards to a point */
    int unwanted; /* the MCUs that this added to each row */
    int strip_rows;
    int rows_done, strip_end; /* counted from the top of `mcus` */
    int runs_done;
    fl_runs runs; /* of the strip */
    fl_buffer run_arrays, strip;
    fl_buffer row;    /* the last row done, as libjpeg wants it */
    fl_buffer places; /* an int for each block of a row, in the stream's order: where it goes */
} fl_blocks;

/* `scan` is loaded, and `mcus` lies in it. False when out of memory. */
bool fl_blocks_start(fl_blocks *blocks, const fl_scan *scan, const fl_seek_point *points,
                     const fl_run_decoder *decoder, fl_rect mcus);

/* One row of a component's blocks, counted from the top of the rectangle. Rows of MCUs must be
 * taken from the top down, and each ends the one before. */
JBLOCKROW fl_blocks_row(fl_blocks *blocks, int component, int row);

/* Room for the widest row, which may be overwritten until the first fl_blocks_row. */
JBLOCKROW fl_blocks_scratch(const fl_blocks *blocks);

void fl_blocks_free(fl_blocks *blocks);
