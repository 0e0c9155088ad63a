/* A histogram of durations. Each bucket's upper bound is 19% above the previous one's: the first
 * ends at 0.125 ms, the last but one at 65.5 s, and the last takes all longer durations. */
#pragma once

#include <stdint.h>

enum {
    FL_LATENCY_STEPS = 4, /* buckets to a doubling */
    FL_LATENCY_BUCKETS = 19 * FL_LATENCY_STEPS + 2,
};

/* Starts zeroed. */
typedef struct {
    int64_t nanoseconds; /* the sum of all the durations */
    int64_t counts[FL_LATENCY_BUCKETS];
} fl_latencies;

void fl_latencies_add(fl_latencies *latencies, int64_t nanoseconds);

/* A bucket's upper bound in seconds. */
double fl_latency_bound(int bucket);

/* A quantile, in seconds, of the durations added since `earlier`, or 0 if there are none. `share`
 * is from 0 to 1. The result is off by 9% at most. */
double fl_latencies_quantile(const fl_latencies *now, const fl_latencies *earlier, double share);
