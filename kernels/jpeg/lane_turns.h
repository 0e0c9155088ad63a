/* The walk of lanes.h in scalar code, which each instruction set compiles for itself. In a turn, a
 * lane loads a window and takes a fixed number of skips from it. It waits out the turn at the end
 * of a block, so a skip needs neither a branch nor a store. The lanes take their turns
 * together, and each hides the others' look-ups. */
#pragma once

#include "kernels/dispatch.h"

/* How many turns the lane can certainly take before it has reached its end or its last note. */
static inline size_t fl_walk_lane_turns(const fl_walk_lane *lane)
{
    enum { TURN_BITS = 64 + FL_MAX_SYMBOL_BITS };
    size_t room = lane->starts + FL_LANE_NOTES - lane->next;
    return lane->bit < lane->end ? FL_MIN((lane->end - lane->bit - 1) / TURN_BITS + 1, room) : 0;
}

FL_SPECIALIZED void fl_take_turns(const fl_skips *skips, fl_walk_lane *const *lanes, int count,
                                  size_t turns)
{
    /* One local variable holds what a turn needs only once, so that no register must. */
    struct {
        const uint8_t *stream;
        size_t turns, bit[FL_WALK_LANES];
        uint32_t *next[FL_WALK_LANES];
    } kept = {skips->scan->stream, turns};
    uint64_t window[FL_WALK_LANES];
    ptrdiff_t state[FL_WALK_LANES];
    for (int i = 0; i < count; i++) {
        kept.bit[i] = lanes[i]->bit;
        kept.next[i] = lanes[i]->next;
        state[i] = (ptrdiff_t)lanes[i]->state;
        /* The lowest bit is never looked up. It moves with the others, and so counts the shifts. */
        window[i] = fl_window_at(kept.stream, kept.bit[i]) | 1;
    }
    do {
#pragma GCC unroll 4
        for (int step = 0; step < FL_SKIPS_PER_WINDOW; step++) {
#pragma GCC unroll 4
            for (int i = 0; i < count; i++) {
                size_t skip = skips->table[state[i]][window[i] >> (64 - FL_SKIP_BITS)];
                __asm__("" : "+r"(skip)); /* or the compiler widens it twice */
                window[i] <<= skip % 64;
                state[i] += (ptrdiff_t)(skip / FL_SKIP_ADVANCE);
            }
        }
        __asm__("" : "+m"(kept));
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) {
            size_t bit = kept.bit[i] + (unsigned)__builtin_ctzll(window[i]);
            ptrdiff_t resumed = skips->resumed[state[i]];
            uint32_t *next = kept.next[i];
            *next = (uint32_t)bit;
            next += skips->has_ended[state[i]];
            if (__builtin_expect(resumed < 0, false)) {
                fl_walk_lane *lane = lanes[i];
                lane->bit = bit;
                lane->state = state[i];
                lane->next = next;
                fl_walk_lane_resume(skips, lane);
                bit = lane->bit;
                resumed = (ptrdiff_t)lane->state;
                next = lane->next;
            }
            kept.bit[i] = bit;
            kept.next[i] = next;
            state[i] = resumed;
            window[i] = fl_window_at(kept.stream, bit) | 1;
        }
    } while (--kept.turns > 0);
    for (int i = 0; i < count; i++) {
        lanes[i]->bit = kept.bit[i];
        lanes[i]->next = kept.next[i];
        lanes[i]->state = state[i];
    }
}

/* The kernel jpeg_walk_lanes. */
static inline void fl_walk_in_turns(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    assert(count <= FL_WALK_LANES);
    for (;;) {
        fl_walk_lane *running[FL_WALK_LANES];
        size_t size = 0, turns = SIZE_MAX;
        for (fl_walk_lane *lane = lanes; lane < lanes + count; lane++) {
            size_t own = fl_walk_lane_turns(lane);
            if (own > 0) {
                running[size++] = lane;
                turns = FL_MIN(turns, own);
            }
        }
        if (size == FL_WALK_LANES)
            fl_take_turns(skips, running, FL_WALK_LANES, turns);
        else if (size >= 2)
            fl_take_turns(skips, running, 2, turns);
        else if (size == 1)
            fl_take_turns(skips, running, 1, turns);
        else
            return;
    }
}
