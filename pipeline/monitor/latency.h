/* A histogram of durations, in buckets that each reach 19% further than the one before. */
#pragma once

#include <stdint.h>

enum {
    FL_LATENCY_STEPS = 4,                           /* buckets to a doubling */
    FL_LATENCY_BUCKETS = 19 * FL_LATENCY_STEPS + 2, /* to 0.125 ms, on to 65.5 s, and the rest */
};

/* Starts zeroed. */
typedef struct {
    int64_t nanoseconds; /* of all together */
    int64_t counts[FL_LATENCY_BUCKETS];
} fl_latencies;

void fl_latencies_add(fl_latencies *latencies, int64_t nanoseconds);

/* In seconds. The last bucket also takes all that is longer. */
double fl_latency_bound(int bucket);

/* The seconds within which that share of the durations added since `earlier` lie; 0 if there are
 * none. It is off by 9% at most. */
double fl_latencies_quantile(const fl_latencies *now, const fl_latencies *earlier, double share);
