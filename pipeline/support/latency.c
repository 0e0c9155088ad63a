#include "pipeline/support/latency.h"

#include <assert.h>
#include <math.h>

#include "pipeline/support/clock.h"

#define FIRST_BOUND 0.000125

void fl_latencies_add(fl_latencies *latencies, int64_t nanoseconds)
{
    double bucket = ceil(FL_LATENCY_STEPS * log2(fmax(fl_seconds(nanoseconds) / FIRST_BOUND, 1)));
    latencies->counts[(int)fmin(bucket, FL_LATENCY_BUCKETS - 1)]++;
    latencies->nanoseconds += nanoseconds;
}

double fl_latency_bound(int bucket)
{
    return FIRST_BOUND * exp2((double)bucket / FL_LATENCY_STEPS);
}

double fl_latencies_quantile(const fl_latencies *now, const fl_latencies *earlier, double share)
{
    assert(share >= 0 && share <= 1);
    int64_t total = 0, within = 0;
    for (int i = 0; i < FL_LATENCY_BUCKETS; i++)
        total += now->counts[i] - earlier->counts[i];
    for (int i = 0; i < FL_LATENCY_BUCKETS && total > 0; i++) {
        within += now->counts[i] - earlier->counts[i];
        if ((double)within >= share * (double)total)
            return sqrt(fl_latency_bound(i - 1) * fl_latency_bound(i));
    }
    return 0;
}
