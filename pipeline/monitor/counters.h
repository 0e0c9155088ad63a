/* What the engine has done for one recipe. Each thread adds to its own cache lines, so counting
 * costs no lock and no contended write. */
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

typedef struct fl_bad_samples fl_bad_samples;

/* NULL when out of memory. */
fl_bad_samples *fl_bad_samples_new(void);
void fl_bad_samples_destroy(fl_bad_samples **bad);

/* A sample that comes up again moves to the front. */
void fl_bad_samples_add(fl_bad_samples *bad, int64_t index, const char *reason);

fl_bad_sample_list fl_bad_samples_latest(fl_bad_samples *bad);

typedef enum {
    FL_COUNT_IMAGES,
    FL_COUNT_BAD_SAMPLES,
    FL_COUNT_BYTES_READ,
    FL_COUNT_READ_TIME,
    FL_COUNT_READER_MEMORY_WAIT, /* time spent waiting for room, which is no part of reading */
    FL_COUNT_WORKER_MEMORY_WAIT, /* likewise, and no part of a stage */
    FL_COUNT_INDEX_HITS,
    FL_COUNT_PIXEL_HITS,
    FL_COUNT_GPU_BUSY_TIME, /* during which the GPU had work of this recipe, copies included */
    FL_COUNT_STAGE_TIME,    /* plus the stage's position in the recipe */
    FL_COUNT_GPU_STAGE_TIME = FL_COUNT_STAGE_TIME + FL_MAX_STAGES, /* likewise, on the GPU */
    FL_COUNTERS = FL_COUNT_GPU_STAGE_TIME + FL_MAX_STAGES
} fl_counter;

/* One thread's. */
typedef struct {
    alignas(64) _Atomic int64_t values[FL_COUNTERS];
} fl_thread_counters;

typedef struct {
    int threads;
    fl_thread_counters *per_thread;
    fl_bad_samples *bad_samples;
} fl_counters;

/* Free them also after a failure. */
fl_status fl_counters_init(fl_counters *counters, int threads, fl_error *err);
void fl_counters_free(fl_counters *counters);

/* Over all threads; any thread may ask. */
int64_t fl_counters_sum(const fl_counters *counters, fl_counter counter);

/* Only the counters's own thread may add. */
static inline void fl_count(fl_thread_counters *counters, fl_counter counter, int64_t amount)
{
    _Atomic int64_t *value = &counters->values[counter];
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* Charges stretches of one thread's time to stages. */
typedef struct {
    fl_thread_counters *counters;
    int64_t since;
    int64_t *memory_wait; /* NULL, or the part of the present stretch that was spent waiting */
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
