/* Each symbol's place depends on the one before, so one decoder mostly waits for its look-ups.
 * Here several lanes take turns, each on a run of MCUs from another point, and the processor
 * overlaps their waiting. */
#include "stages/decode/seek/blocks.h"

enum { LANES = 4, STRIP_BYTES = 256 << 10 };

/* Where the kth coefficient of the stream stands in a block. */
static const uint8_t zigzag[DCTSIZE2] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

typedef struct {
    int place; /* among the blocks of one row of MCUs */
    int component;
    const fl_huffman *dc, *ac;
} stop;

typedef struct {
    size_t bit, k; /* k is the last coefficient read */
    const fl_huffman *ac;
    JCOEF *block;
    const stop *next, *pause; /* a pause is a restart or the end of the run */
    JBLOCKROW row;
    int pause_mcu, end_mcu; /* counted through the whole scan */
    int16_t dc[FL_MAX_COMPONENTS];
} lane;

/* The runs of a strip that no lane has taken yet. */
typedef struct {
    const fl_blocks *blocks;
    int row, column;
} run_queue;

static int row_length(const fl_blocks *blocks)
{
    return blocks->mcus.width * blocks->scan->mcu_blocks;
}

/* A row of MCUs is stored component by component, each as whole rows of blocks. */
static int place_of(const fl_blocks *blocks, int component, int y, int x)
{
    const fl_component *components = blocks->scan->components;
    int before = y * components[component].blocks.width;
    for (int c = 0; c < component; c++)
        before += components[c].blocks.height * components[c].blocks.width;
    return before * blocks->mcus.width + x;
}

static void plan_route(const fl_blocks *blocks, stop *route)
{
    for (int column = 0; column < blocks->mcus.width; column++) {
        for (int c = 0; c < blocks->scan->component_count; c++) {
            const fl_component *component = &blocks->scan->components[c];
            int width = component->blocks.width;
            for (int y = 0; y < component->blocks.height; y++)
                for (int x = column * width; x < (column + 1) * width; x++)
                    *route++ = (stop){place_of(blocks, c, y, x), c, component->dc, component->ac};
        }
    }
}

static void aim_at_next_pause(lane *l, const fl_scan *scan)
{
    int until_restart = scan->restart_interval - l->pause_mcu % scan->restart_interval;
    int count = FL_MIN(l->end_mcu - l->pause_mcu, until_restart);
    l->pause = l->next + count * scan->mcu_blocks;
    l->pause_mcu += count;
}

static bool take_run(lane *l, run_queue *queue)
{
    const fl_blocks *blocks = queue->blocks;
    const fl_scan *scan = blocks->scan;
    if (queue->row == blocks->bottom)
        return false;
    int spacing = fl_point_spacing(scan);
    int y = blocks->mcus.top + queue->row, x = blocks->mcus.left + queue->column;
    const fl_seek_point *point = &blocks->points[y * fl_points_per_row(scan) + x / spacing];
    l->bit = point->bit;
    memcpy(l->dc, point->dc, sizeof l->dc);
    l->next = (const stop *)blocks->route.data + queue->column * scan->mcu_blocks;
    l->row = (JBLOCKROW)blocks->strip.data + (queue->row - blocks->top) * row_length(blocks);
    l->pause_mcu = y * scan->mcus.width + x;
    l->end_mcu = l->pause_mcu + FL_MIN(spacing, blocks->mcus.width - queue->column);
    if ((queue->column += spacing) >= blocks->mcus.width)
        *queue = (run_queue){blocks, queue->row + 1, 0};
    return true;
}

/* False if no work is left for the lane. */
static bool resume(lane *l, run_queue *queue)
{
    if (l->pause_mcu < l->end_mcu) {
        l->bit = (l->bit + 7) & ~(size_t)7;
        memset(l->dc, 0, sizeof l->dc);
    } else if (!take_run(l, queue)) {
        return false;
    }
    aim_at_next_pause(l, queue->blocks->scan);
    return true;
}

static inline bool start_block(lane *l, run_queue *queue, const uint8_t *stream, size_t bits)
{
    if (l->next == l->pause && !resume(l, queue))
        return false;
    const stop *at = l->next++;
    size_t bit = FL_MIN(l->bit, bits);
    uint64_t window = fl_window_at(stream, bit);
    fl_symbol symbol = fl_huffman_read(at->dc, window);
    l->bit = bit + symbol.length;
    l->k = 0;
    l->ac = at->ac;
    l->block = l->row[at->place];
    l->dc[at->component] = (int16_t)(l->dc[at->component] + fl_symbol_value(symbol, window));
    l->block[0] = l->dc[at->component];
    return true;
}

/* For a symbol that is not quick, or leads to the last coefficient or past it. */
static inline bool take_rare_symbol(lane *l, const uint8_t *stream, fl_symbol symbol,
                                    uint64_t window)
{
    if (symbol.advance == FL_NOT_QUICK) {
        window = fl_window_at(stream, l->bit);
        symbol = fl_huffman_search(l->ac, window);
        l->k += symbol.advance - FL_NOT_QUICK;
        l->bit += symbol.length;
    }
    if (l->k <= FL_LAST_COEFFICIENT)
        l->block[zigzag[l->k]] = fl_symbol_value(symbol, window);
    return l->k < FL_LAST_COEFFICIENT;
}

/* Reads a window's worth of coefficients. False at the end of the block. */
static inline bool take_turn(lane *l, const uint8_t *stream)
{
    uint64_t window = fl_window_at(stream, l->bit);
#pragma GCC unroll 4
    for (int i = 0; i < FL_QUICK_PER_WINDOW; i++) {
        fl_symbol symbol = *fl_huffman_peek(l->ac, window);
        l->k += symbol.advance;
        l->bit += symbol.length;
        if (l->k >= FL_LAST_COEFFICIENT)
            return take_rare_symbol(l, stream, symbol, window);
        l->block[zigzag[l->k]] = fl_symbol_value(symbol, window);
        window <<= symbol.length;
    }
    return true;
}

static void decode_strip(const fl_blocks *blocks)
{
    const uint8_t *stream = blocks->scan->stream.data;
    size_t bits = blocks->scan->bits;
    run_queue queue = {blocks, blocks->top, 0};
    lane lanes[LANES] = {0}, *end = lanes;
    memset(blocks->strip.data, 0,
           (blocks->bottom - blocks->top) * row_length(blocks) * sizeof(JBLOCK));
    while (end < lanes + LANES && start_block(end, &queue, stream, bits))
        end++;
    while (end > lanes)
        for (lane *l = lanes; l < end; l++)
            if (!take_turn(l, stream) && !start_block(l, &queue, stream, bits))
                *l = *--end;
}

bool fl_blocks_start(fl_blocks *blocks, const fl_scan *scan, const fl_seek_point *points,
                     fl_rect mcus)
{
    blocks->scan = scan;
    blocks->points = points;
    blocks->unwanted = mcus.left % fl_point_spacing(scan);
    blocks->mcus = (fl_rect){mcus.top, mcus.left - blocks->unwanted, mcus.height,
                             mcus.width + blocks->unwanted};
    size_t length = row_length(blocks), row_bytes = length * sizeof(JBLOCK);
    blocks->strip_rows = FL_MAX((int)(STRIP_BYTES / row_bytes), 1);
    blocks->top = blocks->bottom = 0;
    fl_error ignored;
    if (fl_buffer_resize(&blocks->route, length * sizeof(stop), &ignored) != FL_OK ||
        fl_buffer_resize(&blocks->strip, blocks->strip_rows * row_bytes, &ignored) != FL_OK)
        return false;
    plan_route(blocks, (stop *)blocks->route.data);
    return true;
}

JBLOCKROW fl_blocks_row(fl_blocks *blocks, int component, int row)
{
    fl_size per_mcu = blocks->scan->components[component].blocks;
    int mcu_row = row / per_mcu.height;
    if (mcu_row < blocks->top || mcu_row >= blocks->bottom) {
        blocks->top = mcu_row;
        blocks->bottom = FL_MIN(mcu_row + blocks->strip_rows, blocks->mcus.height);
        decode_strip(blocks);
    }
    return fl_blocks_scratch(blocks) + (mcu_row - blocks->top) * row_length(blocks) +
           place_of(blocks, component, row % per_mcu.height, blocks->unwanted * per_mcu.width);
}

JBLOCKROW fl_blocks_scratch(const fl_blocks *blocks)
{
    return (JBLOCKROW)blocks->strip.data;
}

void fl_blocks_free(fl_blocks *blocks)
{
    fl_buffer_free(&blocks->route);
    fl_buffer_free(&blocks->strip);
}
