/* Lanes walk parts of a scan side by side, and note where they see blocks start. points.c explains
 * how they can start at any bit. */
#pragma once

#include "kernels/jpeg/skips.h"

enum { FL_WALK_LANES = 16, FL_LANE_NOTES = 2048 };

/* Marks the start of a block that follows a flawed one. */
#define FL_AFTER_FLAW UINT32_C(0x80000000)

typedef struct {
    size_t bit, state; /* see skips.h */
    size_t end;        /* the bit that it has to reach, within the scan; it may go further */
    uint32_t *next;    /* in `starts`; what lies at FL_LANE_NOTES and beyond is no note */
    uint32_t starts[FL_LANE_NOTES + FL_SKIPS_PER_WINDOW + 1];
} fl_walk_lane;

/* `kind` is what it takes the block at `from` for. That block is its first note. */
static inline void fl_walk_lane_start(fl_walk_lane *lane, int kind, size_t from, size_t to)
{
    lane->state = (size_t)kind * FL_SKIP_STATES;
    lane->starts[0] = (uint32_t)(lane->bit = from);
    lane->next = lane->starts + 1;
    lane->end = to;
}

static inline const uint32_t *fl_walk_lane_notes_end(const fl_walk_lane *lane)
{
    return FL_MIN(lane->next, lane->starts + FL_LANE_NOTES);
}

/* For a variant: passes one symbol that the skip tables do not cover. A flaw may only mean that the
 * lane is out of step, so it goes on with another block. */
void fl_walk_lane_pass_symbol(const fl_skips *skips, fl_walk_lane *lane);
