#include "kernels/dispatch.h"

/* As many as fit in the registers. The processor overlaps one group's turn with the next's. */
enum { GROUP = 2 };

void fl_walk_lane_pass_symbol(const fl_skips *skips, fl_walk_lane *lane)
{
    size_t base = skips->base[lane->state], before = base % FL_SKIP_STATES;
    const fl_mcu_block *kind = &skips->scan->mcu[base / FL_SKIP_STATES];
    const fl_symbol *symbol = fl_huffman_find(before == 0 ? kind->dc : kind->ac,
                                              fl_window_at(skips->scan->stream, lane->bit));
    size_t passed = before + fl_skip_of(symbol).advance;
    bool is_flaw = before > FL_BLOCK_SIZE || symbol->advance == FL_NO_SYMBOL ||
                   (passed > FL_BLOCK_SIZE && passed < FL_SKIP_END);
    lane->bit += is_flaw ? 1 : symbol->length;
    lane->state = base - before + (is_flaw ? FL_SKIP_END : passed);
    *lane->next = (uint32_t)lane->bit | (is_flaw ? FL_AFTER_FLAW : 0);
    lane->next += skips->has_ended[lane->state] && lane->next < lane->starts + FL_LANE_NOTES;
}

static bool is_running(const fl_walk_lane *lane)
{
    return lane->bit < lane->end && lane->next < lane->starts + FL_LANE_NOTES;
}

/* Takes a window's worth of skips in each of `count` lanes. */
FL_SPECIALIZED void take_turn(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    uint64_t window[GROUP];
    size_t bit[GROUP], state[GROUP], length[GROUP];
    uint32_t *next[GROUP];
    for (int i = 0; i < count; i++) {
        bit[i] = lanes[i].bit;
        state[i] = lanes[i].state;
        next[i] = lanes[i].next;
        window[i] = fl_window_at(skips->scan->stream, bit[i]);
    }
#pragma GCC unroll 4
    for (int step = 0; step < FL_SKIPS_PER_WINDOW; step++) {
        for (int i = 0; i < count; i++) {
            const fl_skip *skip = &skips->table[state[i]][window[i] >> (64 - FL_SKIP_BITS)];
            length[i] = skip->length;
            state[i] = (size_t)skips->base[state[i]] + skip->advance;
            window[i] <<= length[i];
            *next[i] = (uint32_t)(bit[i] += length[i]);
            next[i] += skips->has_ended[state[i]];
        }
    }
    for (int i = 0; i < count; i++) {
        lanes[i].bit = bit[i];
        lanes[i].state = state[i];
        lanes[i].next = next[i];
        if (__builtin_expect(length[i] == 0, 0))
            fl_walk_lane_pass_symbol(skips, &lanes[i]);
    }
}

void fl_jpeg_walk_lanes_c(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    enum { TOGETHER = 2 * GROUP };
    for (fl_walk_lane *l = lanes; l + TOGETHER <= lanes + count; l += TOGETHER) {
        while (is_running(l) && is_running(l + 1) && is_running(l + 2) && is_running(l + 3)) {
            take_turn(skips, l, GROUP);
            take_turn(skips, l + GROUP, GROUP);
        }
    }
    for (bool is_busy = true; is_busy;) {
        is_busy = false;
        for (fl_walk_lane *l = lanes; l < lanes + count; l++) {
            if (is_running(l)) {
                take_turn(skips, l, 1);
                is_busy = true;
            }
        }
    }
}
