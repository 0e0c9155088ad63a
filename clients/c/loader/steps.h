/* How the ranks divide an epoch. A step is named by its position: what all ranks have consumed
 * before it. That alone is enough to resume on another world size or batch size. */
#pragma once

#include "pipeline/support/slice.h"

/* Leaves room to count on from any epoch. */
#define FL_MAX_EPOCH (INT64_C(1) << 62)

typedef struct {
    int64_t length, batch_size, rank, world_size;
    fl_last_batch last_batch;
} fl_step_layout;

typedef struct {
    int64_t seed, epoch, position;
} fl_cursor;

/* From `position` to the end; the same on every rank. */
int64_t fl_steps_left(const fl_step_layout *layout, int64_t position);

/* This rank's slice of a step that is left, moving the cursor past the step. */
fl_slice fl_step_take(const fl_step_layout *layout, fl_cursor *cursor);

static inline fl_cursor fl_next_epoch(fl_cursor cursor)
{
    return (fl_cursor){cursor.seed, cursor.epoch + 1, 0};
}
