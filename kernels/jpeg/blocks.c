#include "kernels/jpeg/blocks.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"

/* A larger strip has more runs to keep the decoder's lanes busy, but does not fit in the cache. */
enum { STRIP_BYTES = 512 << 10 };

/* MCUs of one row, from a point or a restart marker up to the next, or to the rectangle's side. */
typedef struct {
    fl_seek_point start;
    int mcus;
} run;

static run run_at(const fl_blocks *blocks, int row, int column)
{
    const fl_jpeg *jpeg = blocks->scan->jpeg;
    int y = blocks->mcus.top + row, x = blocks->mcus.left + column;
    int number = y * jpeg->mcus.width + x, interval = jpeg->restart_interval;
    int spacing = fl_jpeg_point_spacing(jpeg), past_point = x % spacing;
    fl_seek_point start = past_point == 0
                              ? blocks->points[y * fl_jpeg_points_per_row(jpeg) + x / spacing]
                              : (fl_seek_point){blocks->scan->restarts[number / interval - 1]};
    return (run){start, FL_MIN(fl_jpeg_run_length(jpeg, y, x), blocks->mcus.width - column)};
}

static void decode_strip(fl_blocks *blocks)
{
    fl_runs *runs = &blocks->runs;
    blocks->strip_end = FL_MIN(blocks->rows_done + blocks->strip_rows, blocks->mcus.height);
    blocks->runs_done = runs->count = 0;
    uint32_t used = 0;
    for (int row = blocks->rows_done; row < blocks->strip_end; row++) {
        for (int column = 0; column < blocks->mcus.width; runs->count++) {
            run next = run_at(blocks, row, column);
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
    blocks->kernels->jpeg_decode_runs(blocks->scan, runs);
}

/* Moves the strip's next row to its places, and adds up its DC differences. */
static void arrange_row(fl_blocks *blocks)
{
    const fl_scan *scan = blocks->scan;
    const int *place = blocks->places, mcu_blocks = scan->jpeg->mcu_blocks;
    fl_jpeg_take_block_fn *take_block = blocks->kernels->jpeg_take_block;
    fl_block *row = blocks->row;
    for (int column = 0; column < blocks->mcus.width;) {
        run next = run_at(blocks, blocks->rows_done, column);
        const int16_t *from = blocks->runs.coefficients + blocks->runs.starts[blocks->runs_done++];
        for (int end = column + next.mcus; column < end; column++) {
            for (int i = 0; i < mcu_blocks; i++, from += FL_BLOCK_SIZE) {
                int16_t *to = row[*place++], *dc = &next.start.dc[scan->mcu[i].component];
                take_block(to, from);
                to[0] = *dc = (int16_t)(*dc + from[0]);
            }
        }
    }
    blocks->rows_done++;
}

/* A row of MCUs is arranged component by component, each as whole rows of blocks. */
static int place_of(const fl_blocks *blocks, int component, int y, int x)
{
    const fl_jpeg_component *components = blocks->scan->jpeg->components;
    int before = y * components[component].sampling.width;
    for (int c = 0; c < component; c++)
        before += components[c].sampling.height * components[c].sampling.width;
    return before * blocks->mcus.width + x;
}

static void find_places(const fl_blocks *blocks, int *places)
{
    for (int column = 0; column < blocks->mcus.width; column++) {
        for (int c = 0; c < blocks->scan->jpeg->component_count; c++) {
            fl_size sampling = blocks->scan->jpeg->components[c].sampling;
            for (int y = 0; y < sampling.height; y++)
                for (int x = 0; x < sampling.width; x++)
                    *places++ = place_of(blocks, c, y, column * sampling.width + x);
        }
    }
}

/* Sets the rectangle, and takes memory for the most runs that there can be: one for each MCU. */
static void lay_out(fl_blocks *blocks, const fl_jpeg *jpeg, fl_rect mcus, fl_scratch *scratch)
{
    blocks->unwanted = mcus.left % fl_jpeg_point_spacing(jpeg);
    blocks->mcus = mcus = fl_jpeg_widen_to_point(jpeg, mcus);

    size_t row_blocks = (size_t)mcus.width * jpeg->mcu_blocks;
    int strips = 1 + (int)(mcus.height * row_blocks * sizeof(fl_block) / STRIP_BYTES);
    blocks->strip_rows = (mcus.height + strips - 1) / strips;
    size_t max_runs = (size_t)blocks->strip_rows * mcus.width;
    fl_runs *runs = &blocks->runs;
    runs->bits = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->bits);
    runs->starts = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->starts);
    runs->ends = fl_scratch_take(scratch, max_runs + FL_MAX_LANES, sizeof *runs->ends);
    blocks->places = fl_scratch_take(scratch, row_blocks, sizeof *blocks->places);
    blocks->row = fl_scratch_take(scratch, row_blocks, sizeof(fl_block));
    runs->coefficients =
        fl_scratch_take(scratch, blocks->strip_rows * row_blocks + max_runs, sizeof(fl_block));
}

size_t fl_blocks_scratch(const fl_jpeg *jpeg, fl_rect mcus)
{
    fl_scratch scratch = {.measuring = true};
    lay_out(&(fl_blocks){0}, jpeg, mcus, &scratch);
    return scratch.used;
}

void fl_blocks_start(fl_blocks *blocks, const fl_kernels *kernels, const fl_scan *scan,
                     const fl_seek_point *points, fl_rect mcus, void *scratch)
{
    assert(!fl_rect_is_empty(mcus) && fl_rect_contains(fl_rect_whole(scan->jpeg->mcus), mcus));
    assert(fl_scratch_is_aligned(scratch));
    *blocks = (fl_blocks){.kernels = kernels, .scan = scan, .points = points};
    lay_out(blocks, scan->jpeg, mcus, &(fl_scratch){scratch});
    find_places(blocks, blocks->places);
}

fl_block *fl_blocks_row(fl_blocks *blocks, int component, int row)
{
    fl_size sampling = blocks->scan->jpeg->components[component].sampling;
    int mcu_row = row / sampling.height;
    assert(mcu_row >= blocks->rows_done - 1 && mcu_row < blocks->mcus.height);
    while (blocks->rows_done <= mcu_row) {
        if (blocks->rows_done == blocks->strip_end)
            decode_strip(blocks);
        arrange_row(blocks);
    }
    return blocks->row +
           place_of(blocks, component, row % sampling.height, blocks->unwanted * sampling.width);
}
