#include "kernels/jpeg/blocks.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/jpeg/row_pairs.h"

/* A larger strip has more runs to keep the decoder's lanes busy, but does not fit in the cache. */
enum { STRIP_BYTES = 512 << 10 };

fl_run fl_blocks_run_at(const fl_blocks *blocks, int row, int column)
{
    const fl_jpeg *jpeg = blocks->scan->jpeg;
    int y = blocks->mcus.top + row, x = blocks->mcus.left + column;
    int number = y * jpeg->mcus.width + x, interval = jpeg->restart_interval;
    int spacing = fl_jpeg_point_spacing(jpeg);
    fl_seek_point start = x % spacing == 0
                              ? blocks->points[y * fl_jpeg_points_per_row(jpeg) + x / spacing]
                              : (fl_seek_point){blocks->scan->restarts[number / interval - 1]};
    return (fl_run){start, FL_MIN(interval - number % interval, blocks->mcus.width - column)};
}

static void find_order(const fl_blocks *blocks)
{
    const fl_scan *scan = blocks->scan;
    const fl_mcu_block *kind = scan->mcu;
    fl_row_block *first = blocks->order;
    for (int c = 0; c < scan->jpeg->component_count; c++) {
        const fl_jpeg_component *component = &scan->jpeg->components[c];
        fl_size sampling = component->sampling;
        for (int i = 0; i < sampling.height * sampling.width; i++, kind++, first++) {
            fl_row_block block = {kind->dc, kind->ac, &blocks->short_ac[component->ac_slot], c,
                                  fl_block_place(scan->jpeg, blocks->mcus.width, c,
                                                 i / sampling.width, i % sampling.width)};
            for (int x = 0; x < blocks->mcus.width; x++, block.place += sampling.width)
                first[x * scan->jpeg->mcu_blocks] = block;
        }
    }
}

/* Sets the rectangle, and takes the memory that these kernels need. */
static void lay_out(fl_blocks *blocks, const fl_jpeg *jpeg, fl_rect mcus, fl_scratch *scratch)
{
    blocks->unwanted = mcus.left % fl_jpeg_point_spacing(jpeg);
    blocks->mcus = mcus = fl_jpeg_widen_to_point(jpeg, mcus);

    size_t row_blocks = blocks->row_blocks = mcus.width * jpeg->mcu_blocks;
    blocks->order = fl_scratch_take(scratch, row_blocks, sizeof *blocks->order);
    blocks->short_ac = fl_scratch_take(scratch, FL_HUFFMAN_SLOTS, sizeof *blocks->short_ac);
    if (!blocks->kernels->jpeg_decodes_strips) {
        blocks->row = blocks->pair = fl_scratch_take(scratch, 2 * row_blocks, sizeof(fl_block));
        return;
    }

    blocks->row = fl_scratch_take(scratch, row_blocks, sizeof(fl_block));
    int strips = 1 + (int)(mcus.height * row_blocks * sizeof(fl_block) / STRIP_BYTES);
    blocks->strip_rows = (mcus.height + strips - 1) / strips;
    size_t max_runs = (size_t)blocks->strip_rows * mcus.width; /* one for each MCU */
    fl_runs *runs = &blocks->runs;
    runs->bits = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->bits);
    runs->starts = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->starts);
    runs->ends = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->ends);
    runs->coefficients =
        fl_scratch_take(scratch, blocks->strip_rows * row_blocks + max_runs, sizeof(fl_block));
}

size_t fl_blocks_scratch(const fl_kernels *kernels, const fl_jpeg *jpeg, fl_rect mcus)
{
    fl_scratch scratch = {.measuring = true};
    lay_out(&(fl_blocks){.kernels = kernels}, jpeg, mcus, &scratch);
    return scratch.used;
}

void fl_blocks_start(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     const fl_seek_point *points, fl_rect mcus, void *scratch)
{
    assert(!fl_rect_is_empty(mcus) && fl_rect_contains(fl_rect_whole(scan->jpeg->mcus), mcus));
    assert(fl_scratch_is_aligned(scratch));
    *blocks = (fl_blocks){.kernels = kernels, .scan = scan, .points = points};
    lay_out(blocks, scan->jpeg, mcus, &(fl_scratch){scratch});
    find_order(blocks);
}

void fl_blocks_adopt(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     fl_block *decoded, fl_rect mcus)
{
    *blocks = (fl_blocks){.kernels = kernels,
                          .scan = scan,
                          .mcus = mcus,
                          .row_blocks = mcus.width * scan->jpeg->mcu_blocks,
                          .decoded = decoded};
}

fl_block *fl_blocks_row(fl_blocks *blocks, int component, int row)
{
    fl_size sampling = blocks->scan->jpeg->components[component].sampling;
    int mcu_row = row / sampling.height;
    assert(mcu_row >= blocks->rows_done - 1 && mcu_row < blocks->mcus.height);
    for (; blocks->rows_done <= mcu_row; blocks->rows_done++) {
        if (blocks->decoded)
            blocks->row = blocks->decoded + (size_t)blocks->rows_done * blocks->row_blocks;
        else
            blocks->kernels->jpeg_decode_row(blocks);
    }
    return blocks->row + fl_block_place(blocks->scan->jpeg, blocks->mcus.width, component,
                                        row % sampling.height, blocks->unwanted * sampling.width);
}

void fl_jpeg_decode_row_c(fl_blocks *blocks)
{
    fl_decode_row_in_pairs(blocks);
}
