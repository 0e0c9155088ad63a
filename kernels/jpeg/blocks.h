/* The coefficients of a rectangle of MCUs. They are decoded a strip of rows at a time, so that they
 * stay in the cache, and handed out a row at a time:
 *
 *     runs of a strip  --decode-->  strip                 --arrange-->  row
 *                                   run after run, with                 component after component,
 *                                   DC as differences                   with DC summed up
 *
 * Wrong seek points give wrong coefficients, but do no other harm. */
#pragma once

#include "kernels/jpeg/runs.h"
#include "kernels/kernels.h"

typedef struct {
    const fl_kernels *kernels;
    const fl_scan *scan;
    const fl_seek_point *points;
    fl_rect mcus; /* what was asked for, widened leftwards to a seek point */
    int unwanted; /* the MCUs that this added to each row */
    int strip_rows;
    int rows_done, strip_end; /* counted from the top of `mcus` */
    int runs_done;
    fl_runs runs;  /* of the strip */
    fl_block *row; /* the last row of MCUs done; anyone may write here until the first is taken */
    int *places;   /* for each block of a row, in the stream's order: its index in `row` */
} fl_blocks;

size_t fl_blocks_scratch(const fl_jpeg *jpeg, fl_rect mcus);

/* `scan` is loaded, `mcus` lies in it and is not empty, and `scratch` is aligned to 64. */
void fl_blocks_start(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     const fl_seek_point *points, fl_rect mcus, void *scratch);

/* One row of a component's blocks, counted from the top of the rectangle and aligned to 64. Rows of
 * MCUs must be taken from the top down, and each overwrites the one before. */
fl_block *fl_blocks_row(fl_blocks *blocks, int component, int row);
