/* How the ranks divide an epoch. A step is named by its position: what all ranks have consumed
 * before it. That alone is enough to resume on another world size or batch size.
 *
 * Where batches must keep to runs (see support/runs.h), the runs are first cut into batches, and a
 * step deals one to each rank. `last_batch` then applies to the last batch of every short run, as
 * well as to the last step. */
#pragma once

#include <stddef.h>

#include "pipeline/support/runs.h"
#include "pipeline/support/slice.h"

/* Low enough that adding to an epoch cannot overflow. */
#define FL_MAX_EPOCH (INT64_C(1) << 62)

typedef struct {
    int64_t length, batch_size, rank, world_size;
    fl_last_batch last_batch;
    fl_runs runs; /* valid, and fitting the batch size */
} fl_step_layout;

typedef struct {
    int64_t seed, epoch, position;
} fl_cursor;

/* The steps from the cursor to the epoch's end, which are as many on every rank. Those of a whole
 * epoch are as many in every epoch. */
int64_t fl_steps_left(const fl_step_layout *layout, fl_cursor cursor);

/* Where the cursor stands after that many steps, which must be left. */
fl_cursor fl_steps_skip(const fl_step_layout *layout, fl_cursor cursor, int64_t steps);

/* Gives this rank's slice of the next step, and moves the cursor past it. A step must be left. */
fl_slice fl_step_take(const fl_step_layout *layout, fl_cursor *cursor);

/* Whether any rank gets fewer rows than the batch size in a step from the cursor on. */
bool fl_steps_have_short_batch(const fl_step_layout *layout, fl_cursor cursor);

/* Writes a warning and returns true if buckets make `drop` leave out more than a user expects. */
bool fl_steps_describe_dropping(const fl_step_layout *layout, char *text, size_t text_size);

static inline fl_cursor fl_next_epoch(fl_cursor cursor)
{
    return (fl_cursor){cursor.seed, cursor.epoch + 1, 0};
}
