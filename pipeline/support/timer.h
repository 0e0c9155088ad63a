/* Adds up the time during which something is true. One thread sets it, and any may read it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "pipeline/support/clock.h"

/* Starts zeroed, which means stopped. A stopped timer holds its total. A running one holds its
 * earlier total minus the time at which it started, which is negative. So one atomic word holds
 * both the state and the total. */
typedef struct {
    _Atomic int64_t value;
} fl_timer;

static inline void fl_timer_set(fl_timer *timer, bool running)
{
    if (running != (timer->value < 0))
        timer->value += running ? -fl_now() : fl_now();
}

/* The total in nanoseconds, including the present interval if the timer is running. */
static inline int64_t fl_timer_read(const fl_timer *timer)
{
    int64_t value = timer->value;
    return value < 0 ? value + fl_now() : value;
}
