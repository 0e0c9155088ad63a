#include "clients/c/loader/steps.h"

#include "kernels/base/status.h"

int64_t fl_steps_left(const fl_pace *pace, int64_t position)
{
    int64_t left = FL_MAX(pace->length - position, 0), step = pace->batch_size * pace->world_size;
    return left / step + (pace->last_batch != FL_LAST_DROP && left % step > 0);
}

fl_slice fl_step_take(const fl_pace *pace, fl_cursor *cursor)
{
    int64_t left = pace->length - cursor->position, step = pace->batch_size * pace->world_size;
    int64_t start = cursor->position + pace->rank * pace->batch_size, count = pace->batch_size;
    if (left < step && pace->last_batch == FL_LAST_PARTIAL) {
        int64_t each = left / pace->world_size, extra = left % pace->world_size;
        start = cursor->position + pace->rank * each + FL_MIN(pace->rank, extra);
        /* A rank left with nothing starts at the epoch's length, and takes a row of padding. */
        count = FL_MAX(each + (pace->rank < extra), 1);
    }
    cursor->position += FL_MIN(step, left);
    return (fl_slice){(uint64_t)cursor->seed, (uint64_t)cursor->epoch, (uint64_t)start,
                      (uint64_t)count};
}
