/* The coefficients of a rectangle of MCUs, handed out a row of MCUs at a time so that they stay in
 * the cache. A row has component after component, each as whole rows of blocks, with DC summed up.
 *
 * Where a symbol starts depends on the one before, so decoding a single run mostly waits for table
 * look-ups. There are two ways to keep several going at once: row_pairs.h decodes two rows with
 * scalar code, and runs.h serves a decoder that has a run in each lane of a vector.
 *
 * Wrong seek points give wrong coefficients, but do no other harm. */
#pragma once

#include "kernels/jpeg/runs.h"
#include "kernels/kernels.h"

/* One of the blocks of a row of MCUs. */
typedef struct {
    const fl_huffman *dc, *ac;
    const fl_short_symbols *short_ac;
    int component;
    int place; /* its index in the arranged row */
} fl_row_block;

typedef struct fl_blocks {
    const fl_kernels *kernels;
    const fl_scan *scan;
    const fl_seek_point *points;
    fl_rect mcus;  /* what was asked for, widened leftwards to a seek point */
    int unwanted;  /* the MCUs that this added to each row */
    int rows_done; /* counted from the top of `mcus` */
    int row_blocks;
    fl_row_block *order; /* the blocks of a row, in the stream's order */
    fl_block *row; /* the last row of MCUs done; anyone may write here until the first is taken */

    fl_block *pair;             /* room for two rows */
    fl_short_symbols *short_ac; /* for each slot; row_pairs.h fills them */
    fl_runs runs;               /* of the strip of rows that runs.c has decoded ahead */
    int strip_rows, strip_end, runs_done;
    fl_block *decoded; /* all the rows, if they were adopted */
} fl_blocks;

/* The index of a component's block within a row of `mcus` MCUs. */
static inline int fl_block_place(const fl_jpeg *jpeg, int mcus, int component, int y, int x)
{
    int before = y * jpeg->components[component].sampling.width;
    for (int c = 0; c < component; c++)
        before += jpeg->components[c].sampling.height * jpeg->components[c].sampling.width;
    return before * mcus + x;
}

size_t fl_blocks_scratch(const fl_kernels *kernels, const fl_jpeg *jpeg, fl_rect mcus);

/* `scan` is loaded, `mcus` lies in it and is not empty, and `scratch` is aligned to 64. */
void fl_blocks_start(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     const fl_seek_point *points, fl_rect mcus, void *scratch);

/* Instead hands out rows that are decoded already. Of `scan`, only `jpeg` need be set. */
void fl_blocks_adopt(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     fl_block *decoded, fl_rect mcus);

/* One row of a component's blocks, counted from the top of the rectangle and aligned to 64. Rows of
 * MCUs must be taken from the top down, and each overwrites the one before. */
fl_block *fl_blocks_row(fl_blocks *blocks, int component, int row);

/* For the decoders: what one knows at the start of an MCU of the rectangle, which must have a seek
 * point or follow a restart marker, and how many MCUs lead to the next marker or the row's end. */
typedef struct {
    fl_seek_point start;
    int mcus;
} fl_run;

fl_run fl_blocks_run_at(const fl_blocks *blocks, int row, int column);
