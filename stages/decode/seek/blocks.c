#include "stages/decode/seek/blocks.h"

#include <assert.h>

/* A larger strip has more runs to keep the lanes busy, but leaves the cache. */
enum { STRIP_BYTES = 512 << 10, RUN_ARRAYS = 3 };

/* MCUs of one row, from a point or a restart marker up to the next, or to the rectangle's side. */
typedef struct {
    fl_seek_point start;
    int mcus;
} run;

static run run_at(const fl_blocks *blocks, int row, int column)
{
    const fl_scan *scan = blocks->scan;
    int y = blocks->mcus.top + row, x = blocks->mcus.left + column;
    int number = y * scan->mcus.width + x, interval = scan->restart_interval;
    int spacing = fl_point_spacing(scan), past_point = x % spacing;
    int mcus = FL_MIN(spacing - past_point, interval - number % interval);
    fl_seek_point start = past_point == 0
                              ? blocks->points[y * fl_points_per_row(scan) + x / spacing]
                              : (fl_seek_point){fl_scan_restart(scan, number / interval)};
    return (run){start, FL_MIN(mcus, blocks->mcus.width - column)};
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
            runs->ends[runs->count] = used + next.mcus * blocks->scan->mcu_blocks * DCTSIZE2;
            used = runs->ends[runs->count] + DCTSIZE2;
            column += next.mcus;
        }
    }
    for (int i = runs->count; i < runs->count + FL_MAX_LANES; i++)
        runs->bits[i] = runs->starts[i] = runs->ends[i] = 0;
    memset(runs->coefficients, 0, used * sizeof(JCOEF));
    blocks->decoder->decode(blocks->scan, runs);
}

/* Moves the strip's next row to its places, and adds up its DC differences. */
static void arrange_row(fl_blocks *blocks)
{
    const fl_scan *scan = blocks->scan;
    const int *place = (const int *)blocks->places.data;
    JBLOCKROW row = fl_blocks_scratch(blocks);
    for (int column = 0; column < blocks->mcus.width;) {
        run next = run_at(blocks, blocks->rows_done, column);
        const JCOEF *from = blocks->runs.coefficients + blocks->runs.starts[blocks->runs_done++];
        for (int end = column + next.mcus; column < end; column++) {
            for (int i = 0; i < scan->mcu_blocks; i++, from += DCTSIZE2) {
                JCOEF *to = row[*place++], *dc = &next.start.dc[scan->mcu[i].component];
                blocks->decoder->take_block(to, from);
                to[0] = *dc = (JCOEF)(*dc + from[0]);
            }
        }
    }
    blocks->rows_done++;
}

/* A row of MCUs is arranged component by component, each as whole rows of blocks. */
static int place_of(const fl_blocks *blocks, int component, int y, int x)
{
    const fl_size *sampling = blocks->scan->sampling;
    int before = y * sampling[component].width;
    for (int c = 0; c < component; c++)
        before += sampling[c].height * sampling[c].width;
    return before * blocks->mcus.width + x;
}

static void find_places(const fl_blocks *blocks, int *places)
{
    for (int column = 0; column < blocks->mcus.width; column++) {
        for (int c = 0; c < blocks->scan->component_count; c++) {
            fl_size sampling = blocks->scan->sampling[c];
            for (int y = 0; y < sampling.height; y++)
                for (int x = 0; x < sampling.width; x++)
                    *places++ = place_of(blocks, c, y, column * sampling.width + x);
        }
    }
}

/* Allows for the most runs that there can be: one for each MCU. */
static fl_status allocate(fl_blocks *blocks, fl_error *err)
{
    size_t row_blocks = (size_t)blocks->mcus.width * blocks->scan->mcu_blocks;
    int strips = 1 + (int)(blocks->mcus.height * row_blocks * sizeof(JBLOCK) / STRIP_BYTES);
    blocks->strip_rows = (blocks->mcus.height + strips - 1) / strips;
    size_t max_runs = (size_t)blocks->strip_rows * blocks->mcus.width;
    size_t strip_blocks = blocks->strip_rows * row_blocks + max_runs;
    size_t length = max_runs + FL_MAX_LANES;
    FL_TRY(fl_buffer_resize(&blocks->places, row_blocks * sizeof(int), err));
    FL_TRY(fl_buffer_resize(&blocks->row, row_blocks * sizeof(JBLOCK), err));
    FL_TRY(fl_buffer_resize(&blocks->strip, strip_blocks * sizeof(JBLOCK), err));
    FL_TRY(fl_buffer_resize(&blocks->run_arrays, RUN_ARRAYS * length * sizeof(uint32_t), err));
    uint32_t *arrays = (uint32_t *)blocks->run_arrays.data;
    blocks->runs =
        (fl_runs){0, arrays, arrays + length, arrays + 2 * length, (JCOEF *)blocks->strip.data};
    return FL_OK;
}

bool fl_blocks_start(fl_blocks *blocks, const fl_scan *scan, const fl_seek_point *points,
                     const fl_run_decoder *decoder, fl_rect mcus)
{
    blocks->scan = scan;
    blocks->points = points;
    blocks->decoder = decoder;
    blocks->unwanted = mcus.left % fl_point_spacing(scan);
    blocks->mcus = (fl_rect){mcus.top, mcus.left - blocks->unwanted, mcus.height,
                             mcus.width + blocks->unwanted};
    blocks->rows_done = blocks->strip_end = 0;
    if (allocate(blocks, &(fl_error){0}) != FL_OK)
        return false;
    find_places(blocks, (int *)blocks->places.data);
    return true;
}

JBLOCKROW fl_blocks_row(fl_blocks *blocks, int component, int row)
{
    fl_size sampling = blocks->scan->sampling[component];
    int mcu_row = row / sampling.height;
    assert(mcu_row >= blocks->rows_done - 1 && mcu_row < blocks->mcus.height);
    while (blocks->rows_done <= mcu_row) {
        if (blocks->rows_done == blocks->strip_end)
            decode_strip(blocks);
        arrange_row(blocks);
    }
    return fl_blocks_scratch(blocks) +
           place_of(blocks, component, row % sampling.height, blocks->unwanted * sampling.width);
}

JBLOCKROW fl_blocks_scratch(const fl_blocks *blocks)
{
    return (JBLOCKROW)blocks->row.data;
}

void fl_blocks_free(fl_blocks *blocks)
{
    fl_buffer_free(&blocks->run_arrays);
    fl_buffer_free(&blocks->strip);
    fl_buffer_free(&blocks->row);
    fl_buffer_free(&blocks->places);
}
