/* Lanes walk parts of a scan side by side, and note where they see blocks start. points.c explains
 * how they can start at any bit. */
#pragma once

#include "kernels/jpeg/skips.h"

/* More lanes would not fit in the registers. */
enum { FL_WALK_LANES = 4, FL_LANE_NOTES = 8192 };

/* Marks the start of a block that follows a flawed one. */
#define FL_AFTER_FLAW UINT32_C(0x80000000)

typedef struct {
    size_t bit, state; /* see skips.h */
    size_t end;        /* the bit that it has to reach, within the scan; it may go further */
    uint32_t *next;    /* in `starts` */
    uint32_t starts[FL_LANE_NOTES];
} fl_walk_lane;

/* `kind` is what it takes the block at `from` for. That block is its first note. */
static inline void fl_walk_lane_start(fl_walk_lane *lane, int kind, size_t from, size_t to)
{
    lane->state = (size_t)kind * FL_SKIP_STATES;
    lane->starts[0] = (uint32_t)(lane->bit = from);
    lane->next = lane->starts + 1;
    lane->end = to;
}

/* Resumes a lane that has stopped at a flaw or before a long symbol. A flaw may only mean that the
 * lane is out of step, so it goes on with another block. This takes at most one note. */
void fl_walk_lane_resume(const fl_skips *skips, fl_walk_lane *lane);
