/* What the engine has done for one recipe: counts, times, and the latest bad samples. Each thread
 * adds to counters in cache lines of its own, so counting needs no lock and no contended write. Bad
 * samples are rare, and share one list under a lock. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "pipeline/recipe/recipe.h"
#include "pipeline/support/clock.h"

enum { FL_KEPT_BAD_SAMPLES = 8, FL_BAD_REASON_SIZE = 256 };

typedef struct {
    int64_t index;
    char reason[FL_BAD_REASON_SIZE];
} fl_bad_sample;

/* The newest comes first. */
typedef struct {
    int count;
    fl_bad_sample at[FL_KEPT_BAD_SAMPLES];
} fl_bad_sample_list;

/* Any thread may use it. */
typedef struct fl_bad_samples fl_bad_samples;

/* NULL when out of memory. */
fl_bad_samples *fl_bad_samples_new(void);
void fl_bad_samples_destroy(fl_bad_samples **bad);

/* If the sample is already in the list, it moves to the front. */
void fl_bad_samples_add(fl_bad_samples *bad, int64_t index, const char *reason);

fl_bad_sample_list fl_bad_samples_latest(fl_bad_samples *bad);

typedef enum {
    FL_COUNT_IMAGES,
    FL_COUNT_BAD_SAMPLES,
    FL_COUNT_BYTES_READ,
    FL_COUNT_READ_TIME,
    FL_COUNT_READER_MEMORY_WAIT, /* time spent waiting for memory, which is not in READ_TIME */
    FL_COUNT_WORKER_MEMORY_WAIT, /* the same for workers, which is not in STAGE_TIME */
    FL_COUNT_INDEX_HITS,
    FL_COUNT_INDEX_CACHE_HITS, /* those of them that came from the disk */
    FL_COUNT_PIXEL_HITS,
    FL_COUNT_GPU_DECODED,   /* of FL_COUNT_IMAGES, those that were left coded for a GPU */
    FL_COUNT_GPU_FALLBACKS, /* batches that the CPU made in the GPU's place */
    FL_COUNT_GPU_UNPINNED,  /* downloads to memory that is not pinned */
    FL_COUNT_GPU_BUSY_TIME, /* during which the GPU had work of this recipe, copies included */
    FL_COUNT_STAGE_TIME,    /* plus the stage's position in the recipe */
    FL_COUNT_GPU_STAGE_TIME = FL_COUNT_STAGE_TIME + FL_MAX_STAGES, /* likewise, on the GPU */
    FL_COUNTERS = FL_COUNT_GPU_STAGE_TIME + FL_MAX_STAGES
} fl_counter;

/* The counters of one thread. Times are in nanoseconds. */
typedef struct {
    alignas(64) _Atomic int64_t values[FL_COUNTERS];
} fl_thread_counters;

typedef struct {
    int threads;
    fl_thread_counters *per_thread;
    fl_bad_samples *bad_samples;
} fl_counters;

/* Free the counters even after a failure. */
fl_status fl_counters_init(fl_counters *counters, int threads, fl_error *err);
void fl_counters_free(fl_counters *counters);

/* Over all threads; any thread may ask. */
int64_t fl_counters_sum(const fl_counters *counters, fl_counter counter);

/* Only the thread that owns the counters may call this. */
static inline void fl_count(fl_thread_counters *counters, fl_counter counter, int64_t amount)
{
    _Atomic int64_t *value = &counters->values[counter];
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* Attributes a thread's time to stages: each lap adds the time since the last one to a stage. */
typedef struct {
    fl_thread_counters *counters;
    int64_t since;
    int64_t *memory_wait; /* NULL, or how much of this lap was spent waiting for memory */
} fl_stopwatch;

static inline void fl_stopwatch_lap(fl_stopwatch *watch, int stage)
{
    int64_t now = fl_now();
    if (watch->memory_wait && *watch->memory_wait > 0) {
        fl_count(watch->counters, FL_COUNT_WORKER_MEMORY_WAIT, *watch->memory_wait);
        watch->since += *watch->memory_wait;
        *watch->memory_wait = 0;
    }
    fl_count(watch->counters, FL_COUNT_STAGE_TIME + stage, now - watch->since);
    watch->since = now;
}
