/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define FL_MILLISECOND INT64_C(1000000)
#define FL_SECOND INT64_C(1000000000)

static inline int64_t fl_clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * FL_SECOND + time.tv_nsec;
}

static inline int64_t fl_now(void)
{
    return fl_clock_read(CLOCK_MONOTONIC);
}

static inline double fl_seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / FL_SECOND;
}

static inline struct timespec fl_timespec(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / FL_SECOND, nanoseconds % FL_SECOND};
}

/* A signal may end it early. */
static inline void fl_sleep(int64_t nanoseconds)
{
    struct timespec time = fl_timespec(nanoseconds);
    nanosleep(&time, NULL);
}
