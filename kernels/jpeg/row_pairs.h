/* Huffman decoding of two rows of MCUs at once with scalar code, which each instruction set
 * compiles for itself. Two lanes hide the wait for a look-up, and the state of a third would not
 * fit in the registers. Each coefficient goes straight to its place, so nothing is rearranged
 * afterwards. */
#pragma once

#include "kernels/dispatch.h"

/* What a lane needs for each symbol, which stays in registers. */
typedef struct {
    size_t bit;
    ptrdiff_t k; /* the last coefficient read, less FL_LAST_COEFFICIENT */
    const fl_short_symbols *ac;
    int16_t *block;
} fl_lane;

/* What it needs for each block. */
typedef struct {
    const fl_row_block *at, *run_end;
    fl_block *row;
    int16_t dc[FL_MAX_COMPONENTS];
    int row_number, column; /* of the MCU at `run_end` */
} fl_lane_row;

/* One local variable holds all of this, so the stack pointer addresses it and no register must. */
typedef struct {
    const uint8_t *stream;
    size_t bits;
    fl_lane_row rows[2];
    /* fl_zigzag, and then zeros: a symbol that ends a block stores its value over DC, which is
     * written last. That spares the store a test. */
    uint8_t places[FL_LAST_COEFFICIENT + FL_LONG_SYMBOL];
} fl_lane_state;

FL_SPECIALIZED void fl_lane_start_block(fl_lane *lane, fl_lane_row *row, const fl_lane_state *state)
{
    const fl_row_block *block = row->at;
    size_t bit = FL_MIN(lane->bit, state->bits);
    uint64_t window = fl_window_at(state->stream, bit);
    const fl_symbol *symbol = fl_huffman_find(block->dc, window);
    int16_t *dc = &row->dc[block->component];
    *lane = (fl_lane){bit + symbol->length, -FL_LAST_COEFFICIENT, block->short_ac,
                      row->row[block->place]};
    *dc = (int16_t)(*dc + fl_symbol_value(symbol, window));
    /* Compilers make a slow string instruction of a longer memset. */
#pragma GCC unroll 4
    for (int i = 0; i < FL_BLOCK_SIZE; i += 16) {
        memset(lane->block + i, 0, 16 * sizeof(int16_t));
    }
}

/* False at the end of the row. */
FL_SPECIALIZED bool fl_lane_start_run(fl_lane *lane, fl_lane_row *row, const fl_lane_state *state,
                                      const fl_blocks *blocks)
{
    if (row->column == blocks->mcus.width)
        return false;
    fl_run run = fl_blocks_run_at(blocks, row->row_number, row->column);
    row->column += run.mcus;
    row->run_end = row->at + run.mcus * blocks->scan->jpeg->mcu_blocks;
    memcpy(row->dc, run.start.dc, sizeof row->dc);
    lane->bit = run.start.bit;
    fl_lane_start_block(lane, row, state);
    return true;
}

/* Takes a symbol from the window. True if it was a long one, or the last of its block. */
FL_SPECIALIZED bool fl_lane_step(fl_lane *lane, uint64_t *window, const fl_lane_state *state)
{
    size_t index = *window >> (64 - FL_COARSE_BITS), length = lane->ac->length[index];
    uint64_t before = *window;
    lane->bit += length;
    *window <<= length;
    __asm__("" : "+r"(length)); /* or the compiler keeps two copies of it */
    int16_t value = (int16_t)((before >> (-length & 63)) + lane->ac->bias[index]);
    lane->k += lane->ac->advance[index];
    lane->block[state->places[lane->k + FL_LAST_COEFFICIENT]] = value;
    return __builtin_expect(lane->k >= 0, false);
}

/* What follows such a step. False at the end of the run. */
FL_SPECIALIZED bool fl_lane_go_on(fl_lane *lane, fl_lane_row *row, const fl_lane_state *state)
{
    if (__builtin_expect(lane->k >= FL_LONG_SYMBOL - FL_LAST_COEFFICIENT, false)) {
        uint64_t window = fl_window_at(state->stream, lane->bit);
        const fl_symbol *symbol = fl_huffman_find(row->at->ac, window);
        lane->bit += symbol->length;
        lane->k += symbol->advance - FL_LONG_SYMBOL;
        lane->block[state->places[lane->k + FL_LAST_COEFFICIENT]] = fl_symbol_value(symbol, window);
        if (lane->k < 0)
            return true;
    }
    lane->block[0] = row->dc[row->at->component];
    if (++row->at == row->run_end)
        return false;
    fl_lane_start_block(lane, row, state);
    return true;
}

/* Runs `count` lanes until one ends its run, and gives its number. */
FL_SPECIALIZED int fl_lanes_run(fl_lane *a, fl_lane *b, int count, fl_lane_state *state)
{
    for (;;) {
        __asm__("" : "+m"(*state)); /* or its members take the lanes' registers */
        uint64_t first = fl_window_at(state->stream, a->bit);
        uint64_t second = count == 2 ? fl_window_at(state->stream, b->bit) : 0;
#pragma GCC unroll 4
        for (int i = 0; i < FL_SHORT_PER_WINDOW; i++) {
            if (fl_lane_step(a, &first, state)) {
                if (!fl_lane_go_on(a, &state->rows[0], state))
                    return 0;
                break;
            }
            if (count == 2 && fl_lane_step(b, &second, state)) {
                if (!fl_lane_go_on(b, &state->rows[1], state))
                    return 1;
                break;
            }
        }
    }
}

/* Decodes the next two rows into `blocks->pair`, or the last row alone. */
static inline void fl_decode_row_pair(const fl_blocks *blocks)
{
    fl_lane_state state = {blocks->scan->stream, blocks->scan->bits};
    memcpy(state.places, fl_zigzag, sizeof fl_zigzag);
    for (int i = 0; i < 2; i++)
        state.rows[i] = (fl_lane_row){.at = blocks->order,
                                      .row = blocks->pair + i * blocks->row_blocks,
                                      .row_number = blocks->rows_done + i};
    fl_lane a = {0}, b = {0};
    if (!fl_lane_start_run(&a, &state.rows[0], &state, blocks))
        return;
    bool has_both = blocks->rows_done + 1 < blocks->mcus.height &&
                    fl_lane_start_run(&b, &state.rows[1], &state, blocks);
    while (has_both) {
        if (fl_lanes_run(&a, &b, 2, &state) == 1) {
            has_both = fl_lane_start_run(&b, &state.rows[1], &state, blocks);
        } else if (!fl_lane_start_run(&a, &state.rows[0], &state, blocks)) {
            a = b;
            state.rows[0] = state.rows[1];
            has_both = false;
        }
    }
    do
        fl_lanes_run(&a, NULL, 1, &state);
    while (fl_lane_start_run(&a, &state.rows[0], &state, blocks));
}

/* The kernel jpeg_decode_row. */
static inline void fl_decode_row_in_pairs(fl_blocks *blocks)
{
    const fl_jpeg *jpeg = blocks->scan->jpeg;
    bool is_built[FL_HUFFMAN_SLOTS] = {0};
    for (int c = 0; blocks->rows_done == 0 && c < jpeg->component_count; c++) {
        int slot = jpeg->components[c].ac_slot;
        if (!is_built[slot])
            fl_short_symbols_build(&blocks->short_ac[slot],
                                   &blocks->scan->tables[FL_HUFFMAN_SLOTS + slot]);
        is_built[slot] = true;
    }
    if (blocks->rows_done % 2 == 0)
        fl_decode_row_pair(blocks);
    blocks->row = blocks->pair + blocks->rows_done % 2 * blocks->row_blocks;
}
