#include "kernels/jpeg/runs.h"

#include "kernels/dispatch.h"

enum { LANES = 4, SYMBOLS_PER_TURN = 4 };

/* Where the kth coefficient of the stream stands in a block. */
static const uint8_t zigzag[FL_BLOCK_SIZE] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

typedef struct {
    size_t bit, k; /* k is the last coefficient read */
    const fl_huffman *ac;
    int16_t *block, *end;
    const fl_mcu_block *kind;
} lane;

static void start_block(lane *l, const fl_scan *scan)
{
    size_t bit = FL_MIN(l->bit, scan->bits);
    uint64_t window = fl_window_at(scan->stream, bit);
    const fl_symbol *symbol = fl_huffman_find(l->kind->dc, window);
    l->bit = bit + symbol->length;
    l->k = 0;
    l->ac = l->kind->ac;
    l->block[0] = fl_symbol_value(symbol, window);
}

static void start_run(lane *l, const fl_scan *scan, const fl_runs *runs, int number)
{
    *l = (lane){.bit = runs->bits[number],
                .block = runs->coefficients + runs->starts[number],
                .end = runs->coefficients + runs->ends[number],
                .kind = scan->mcu};
    start_block(l, scan);
}

/* False at the end of the run. */
static bool next_block(lane *l, const fl_scan *scan)
{
    if ((l->block += FL_BLOCK_SIZE) == l->end)
        return false;
    l->kind = scan->mcu + l->kind->next;
    start_block(l, scan);
    return true;
}

/* Reads a few AC coefficients from one window. False at the end of the block. */
static bool take_turn(lane *l, const uint8_t *stream)
{
    uint64_t window = fl_window_at(stream, l->bit);
    const fl_huffman *table = l->ac;
    size_t used = 0, k = l->k;
    for (int i = 0; i < SYMBOLS_PER_TURN && used + FL_MAX_SYMBOL_BITS <= FL_WINDOW_BITS; i++) {
        const fl_symbol *symbol = fl_huffman_find(table, window);
        size_t length = symbol->length;
        used += length;
        if ((k += symbol->advance) > FL_LAST_COEFFICIENT)
            break;
        l->block[zigzag[k]] = fl_symbol_value(symbol, window);
        if (k == FL_LAST_COEFFICIENT)
            break;
        window <<= length;
    }
    l->bit += used;
    l->k = k;
    return k < FL_LAST_COEFFICIENT;
}

void fl_jpeg_decode_runs_c(const fl_scan *scan, const fl_runs *runs)
{
    const uint8_t *stream = scan->stream;
    lane lanes[LANES], *end = lanes;
    int taken = 0;
    while (taken < FL_MIN(runs->count, LANES))
        start_run(end++, scan, runs, taken++);
    while (end > lanes) {
        for (lane *l = lanes; l < end; l++) {
            if (take_turn(l, stream) || next_block(l, scan))
                continue;
            if (taken < runs->count)
                start_run(l, scan, runs, taken++);
            else
                *l = *--end;
        }
    }
}

void fl_jpeg_take_block_c(int16_t *to, const int16_t *from)
{
    memcpy(to, from, sizeof(fl_block));
}
