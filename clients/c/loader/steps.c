#include "clients/c/loader/steps.h"

#include <assert.h>

#include "kernels/base/status.h"

int64_t fl_steps_left(const fl_step_layout *layout, int64_t position)
{
    int64_t left = FL_MAX(layout->length - position, 0),
            step = layout->batch_size * layout->world_size;
    return left / step + (layout->last_batch != FL_LAST_DROP && left % step > 0);
}

fl_slice fl_step_take(const fl_step_layout *layout, fl_cursor *cursor)
{
    assert(fl_steps_left(layout, cursor->position) > 0);
    int64_t left = layout->length - cursor->position,
            step = layout->batch_size * layout->world_size;
    int64_t start = cursor->position + layout->rank * layout->batch_size,
            count = layout->batch_size;
    if (left < step && layout->last_batch == FL_LAST_PARTIAL) {
        int64_t each = left / layout->world_size, extra = left % layout->world_size;
        start = cursor->position + layout->rank * each + FL_MIN(layout->rank, extra);
        /* A rank left with nothing starts at the epoch's length, and takes a row of padding. */
        count = FL_MAX(each + (layout->rank < extra), 1);
    }
    cursor->position += FL_MIN(step, left);
    return (fl_slice){(uint64_t)cursor->seed, (uint64_t)cursor->epoch, (uint64_t)start,
                      (uint64_t)count};
}
