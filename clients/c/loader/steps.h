/* How the ranks divide an epoch. A step is named by its position: what all ranks have consumed
 * before it. That alone is enough to resume on another world size or batch size. */
#pragma once

#include "pipeline/support/slice.h"

/* Low enough that adding to an epoch cannot overflow. */
#define FL_MAX_EPOCH (INT64_C(1) << 62)

typedef struct {
    int64_t length, batch_size, rank, world_size;
    fl_last_batch last_batch;
} fl_step_layout;

typedef struct {
    int64_t seed, epoch, position;
} fl_cursor;

/* The steps from `position` to the epoch's end, which are as many on every rank. */
int64_t fl_steps_left(const fl_step_layout *layout, int64_t position);

/* Gives this rank's slice of the next step, and moves the cursor past it. A step must be left. */
fl_slice fl_step_take(const fl_step_layout *layout, fl_cursor *cursor);

static inline fl_cursor fl_next_epoch(fl_cursor cursor)
{
    return (fl_cursor){cursor.seed, cursor.epoch + 1, 0};
}
