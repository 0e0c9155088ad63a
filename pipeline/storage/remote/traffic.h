/* What a recipe has asked of remote storage. Counts are totals, and times are in nanoseconds. */
#pragma once

#include <stdbool.h>

#include "pipeline/support/latency.h"

typedef struct {
    int64_t requests; /* every attempt that was sent */
    int64_t answers;  /* the attempts that ended their request */
    int64_t retries, hedges;
    int64_t bytes;
    fl_latencies first_byte; /* from the start of an answered attempt to its answer's first byte */
    int64_t receiving;       /* and from there to the last */
    int64_t in_flight;       /* at this moment, with those that wait to be tried again */
    char last_failure[256];  /* of an attempt that was tried again, or empty */
    char outage[512];        /* the same after its server's name, until some request is answered */

    int64_t cache_hits, cache_misses; /* in reads of samples */
    int64_t cache_size;               /* 0 without a cache */
    bool has_cache_overflowed;
} fl_traffic;
