/* What a daemon has done, in total and over the last few seconds.
 *
 *     engine threads -> counters.h --+                       +-> verdict.h
 *                                    +-> monitor -> stats.h -+-> the `report` message
 *     socket thread (deliveries) ----+              (JSON)   +-> web/ (page, Prometheus)
 *
 * Everything is kept as a total that only grows. Once a second the totals of the daemon, of each
 * recipe and of each trainer are copied into a ring of snapshots. A recent rate is the difference
 * between the present total and the oldest snapshot, and that span of time is called the window.
 *
 * Only the socket thread uses the monitor. The engine's threads write nothing but their
 * counters. */
#pragma once

#include <sys/queue.h>

#include "pipeline/monitor/counters.h"
#include "pipeline/storage/record_cache.h"
#include "pipeline/support/latency.h"
#include "pipeline/support/slice.h"
#include "pipeline/support/timer.h"

enum { FL_SNAPSHOTS = 5, FL_HISTORY_SECONDS = 120, FL_TRAINER_NAME_SIZE = 128 };

typedef struct {
    int64_t images, bytes, batches, shared_batches;
    fl_latencies latencies;
} fl_delivered_totals;

typedef struct {
    int64_t counted[FL_COUNTERS];
    fl_traffic traffic;
    fl_delivered_totals delivered;
} fl_recipe_snapshot;

typedef struct {
    const fl_recipe *recipe;
    const fl_dataset *dataset;
    const fl_counters *counters;
    fl_record_cache *index_cache; /* or NULL */
    int max_reads;
    fl_delivered_totals delivered;
    int64_t trainer_gpu_times[FL_MAX_STAGES]; /* as the trainers that run its packets report them */
    fl_recipe_snapshot snapshots[FL_SNAPSHOTS];
} fl_watched_recipe;

/* The nanoseconds that a trainer's loop has waited, as the trainer reports them. */
typedef struct {
    int64_t total;
    int64_t transform, upload, sample_transform; /* the parts of `total` that its own code caused */
} fl_waits;

typedef struct {
    int64_t at, images, sending;
    int64_t reported_at; /* when `waited` was reported */
    fl_waits waited;
} fl_trainer_snapshot;

/* A client that requests batches. It is a member of its session, and starts zeroed. */
typedef struct fl_trainer {
    char name[FL_TRAINER_NAME_SIZE];
    int64_t id; /* 0 unless it has been added to the monitor */
    fl_watched_recipe *recipe;
    uint64_t rank, world_size;
    fl_slice latest; /* the slice of its latest batch */
    bool gets_copies;
    bool warmed_up;   /* it has reported its waits since its first batch */
    fl_timer sending; /* runs while a batch for it is being sent */
    int64_t images, reported_at;
    fl_waits waited;
    fl_trainer_snapshot snapshots[FL_SNAPSHOTS];
    TAILQ_ENTRY(fl_trainer) link;
} fl_trainer;

typedef struct {
    int64_t at, cpu, active, images;
} fl_daemon_snapshot;

typedef struct {
    int64_t started_at;
    int recipe_count;
    fl_watched_recipe *recipes;
    TAILQ_HEAD(, fl_trainer) trainers; /* by recipe and rank */
    int64_t last_id;
    fl_timer active; /* runs while some batch is being made */
    int oldest;      /* the index of the oldest snapshot, in every ring */
    fl_daemon_snapshot snapshots[FL_SNAPSHOTS];
    double history[FL_HISTORY_SECONDS]; /* images per second, the newest last */
    int history_count;
} fl_monitor;

/* The caller then sets `recipe`, `dataset` and `counters` in each of the monitor's recipes. Free
 * the monitor even after a failure. */
fl_status fl_monitor_init(fl_monitor *monitor, int recipe_count, fl_error *err);
void fl_monitor_free(fl_monitor *monitor);

/* Call once a second, to take the snapshots. */
void fl_monitor_tick(fl_monitor *monitor);

/* Add a client at its first request for a batch, after setting its rank. The recipe must be one of
 * the monitor's. Adding or removing a trainer twice does nothing. */
void fl_monitor_add_trainer(fl_monitor *monitor, fl_trainer *trainer, const fl_recipe *recipe);
void fl_monitor_remove_trainer(fl_monitor *monitor, fl_trainer *trainer);

void fl_trainer_update_waits(fl_trainer *trainer, fl_waits waited);

/* Adds the nanoseconds that its own GPU has spent in each of the recipe's first stages. */
void fl_trainer_count_gpu_times(fl_trainer *trainer, const uint64_t *times, int count);

typedef struct {
    fl_slice slice;
    int64_t images, bytes;
    int64_t requested_at;
    bool copied;
    bool shared; /* another request has had the same batch */
} fl_delivered_batch;

/* The trainer must have been added to the monitor. */
void fl_trainer_count_batch(fl_trainer *trainer, const fl_delivered_batch *batch);

/* The present totals, to compare with an earlier snapshot. */
fl_daemon_snapshot fl_daemon_snapshot_now(const fl_monitor *monitor);
fl_recipe_snapshot fl_recipe_snapshot_now(const fl_watched_recipe *recipe);
fl_trainer_snapshot fl_trainer_snapshot_now(const fl_trainer *trainer);

/* 0 if there is nothing to divide by. */
static inline double fl_ratio(int64_t amount, int64_t whole)
{
    return whole > 0 ? (double)amount / (double)whole : 0;
}

static inline double fl_per_second(int64_t amount, int64_t nanoseconds)
{
    return fl_ratio(amount, nanoseconds) * FL_SECOND;
}
