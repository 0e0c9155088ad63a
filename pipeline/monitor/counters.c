#include "pipeline/monitor/counters.h"

#include <stdlib.h>
#include <string.h>

fl_status fl_counters_init(fl_counters *counters, int threads, fl_error *err)
{
    size_t bytes = threads * sizeof(fl_thread_counters);
    *counters = (fl_counters){threads, aligned_alloc(alignof(fl_thread_counters), bytes),
                              fl_bad_samples_new()};
    if (!counters->per_thread || !counters->bad_samples)
        return fl_fail_memory(err);
    memset(counters->per_thread, 0, bytes);
    return FL_OK;
}

void fl_counters_free(fl_counters *counters)
{
    free(counters->per_thread);
    fl_bad_samples_destroy(&counters->bad_samples);
    *counters = (fl_counters){0};
}

int64_t fl_counters_sum(const fl_counters *counters, fl_counter counter)
{
    int64_t sum = 0;
    for (int i = 0; i < counters->threads; i++)
        sum += atomic_load_explicit(&counters->per_thread[i].values[counter], memory_order_relaxed);
    return sum;
}
