#include "kernels/jpeg/runs.h"

#include "kernels/jpeg/blocks.h"

static fl_run short_run_at(const fl_blocks *blocks, int row, int column)
{
    int spacing = fl_jpeg_point_spacing(blocks->scan->jpeg);
    fl_run run = fl_blocks_run_at(blocks, row, column);
    run.mcus = FL_MIN(run.mcus, spacing - column % spacing); /* column 0 has a point */
    return run;
}

static void decode_strip(fl_blocks *blocks, fl_decode_runs_fn *decode_runs)
{
    fl_runs *runs = &blocks->runs;
    blocks->strip_end = FL_MIN(blocks->rows_done + blocks->strip_rows, blocks->mcus.height);
    blocks->runs_done = runs->count = 0;
    uint32_t used = 0;
    for (int row = blocks->rows_done; row < blocks->strip_end; row++) {
        for (int column = 0; column < blocks->mcus.width; runs->count++) {
            fl_run next = short_run_at(blocks, row, column);
            runs->bits[runs->count] = next.start.bit;
            runs->starts[runs->count] = used;
            runs->ends[runs->count] =
                used + next.mcus * blocks->scan->jpeg->mcu_blocks * FL_BLOCK_SIZE;
            used = runs->ends[runs->count] + FL_BLOCK_SIZE;
            column += next.mcus;
        }
    }
    for (int i = runs->count; i < runs->count + FL_MAX_LANES; i++)
        runs->bits[i] = runs->starts[i] = runs->ends[i] = 0;
    memset(runs->coefficients, 0, used * sizeof(int16_t));
    decode_runs(blocks->scan, runs);
}

/* Moves the strip's next row to its places, and adds up its DC differences. */
static void arrange_row(fl_blocks *blocks, fl_take_block_fn *take_block)
{
    const fl_row_block *block = blocks->order;
    const int mcu_blocks = blocks->scan->jpeg->mcu_blocks;
    fl_block *row = blocks->row;
    for (int column = 0; column < blocks->mcus.width;) {
        fl_run next = short_run_at(blocks, blocks->rows_done, column);
        const int16_t *from = blocks->runs.coefficients + blocks->runs.starts[blocks->runs_done++];
        for (int i = 0; i < next.mcus * mcu_blocks; i++, block++, from += FL_BLOCK_SIZE) {
            int16_t *to = row[block->place], *dc = &next.start.dc[block->component];
            take_block(to, from);
            to[0] = *dc = (int16_t)(*dc + from[0]);
        }
        column += next.mcus;
    }
}

void fl_decode_row_in_runs(fl_blocks *blocks, fl_decode_runs_fn *decode_runs,
                           fl_take_block_fn *take_block)
{
    if (blocks->rows_done == blocks->strip_end)
        decode_strip(blocks, decode_runs);
    arrange_row(blocks, take_block);
}
