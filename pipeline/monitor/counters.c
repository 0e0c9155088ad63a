#include "pipeline/monitor/counters.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct fl_bad_samples {
    pthread_mutex_t lock;
    fl_bad_sample_list list;
};

fl_bad_samples *fl_bad_samples_new(void)
{
    fl_bad_samples *bad = calloc(1, sizeof *bad);
    if (bad)
        pthread_mutex_init(&bad->lock, NULL);
    return bad;
}

void fl_bad_samples_destroy(fl_bad_samples **bad)
{
    if (*bad)
        pthread_mutex_destroy(&(*bad)->lock);
    free(*bad);
    *bad = NULL;
}

/* The sample's own entry, or else a new one, or else the oldest. */
static int entry_to_replace(fl_bad_sample_list *list, int64_t index)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i].index == index)
            return i;
    list->count += list->count < FL_KEPT_BAD_SAMPLES;
    return list->count - 1;
}

void fl_bad_samples_add(fl_bad_samples *bad, int64_t index, const char *reason)
{
    pthread_mutex_lock(&bad->lock);
    fl_bad_sample *newest = bad->list.at;
    memmove(newest + 1, newest, entry_to_replace(&bad->list, index) * sizeof *newest);
    newest->index = index;
    snprintf(newest->reason, sizeof newest->reason, "%s", reason);
    pthread_mutex_unlock(&bad->lock);
}

fl_bad_sample_list fl_bad_samples_latest(fl_bad_samples *bad)
{
    pthread_mutex_lock(&bad->lock);
    fl_bad_sample_list list = bad->list;
    pthread_mutex_unlock(&bad->lock);
    return list;
}

fl_status fl_counters_init(fl_counters *counters, int threads, fl_error *err)
{
    assert(threads > 0);
    size_t bytes = threads * sizeof(fl_thread_counters);
    *counters = (fl_counters){.threads = threads,
                              .per_thread = aligned_alloc(alignof(fl_thread_counters), bytes),
                              .bad_samples = fl_bad_samples_new()};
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
    assert(counter < FL_COUNTERS);
    int64_t sum = 0;
    for (int i = 0; i < counters->threads; i++)
        sum += atomic_load_explicit(&counters->per_thread[i].values[counter], memory_order_relaxed);
    return sum;
}
