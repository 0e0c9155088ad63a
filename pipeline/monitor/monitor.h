/* What a daemon has done: in all, and in a window of the last few seconds. Only the server's
 * thread uses it. */
#pragma once

#include <sys/queue.h>

#include "pipeline/monitor/counters.h"
#include "pipeline/monitor/latency.h"
#include "pipeline/support/slice.h"
#include "pipeline/support/timer.h"

/* The totals are marked each second, and the window reaches back to the oldest mark. */
enum { FL_SNAPSHOTS = 5, FL_HISTORY_SECONDS = 120, FL_TRAINER_NAME_SIZE = 128 };

typedef struct {
    int64_t images, bytes, batches, shared_batches;
    fl_latencies latencies;
} fl_delivered_totals;

typedef struct {
    int64_t counted[FL_COUNTERS];
    fl_delivered_totals delivered;
} fl_recipe_snapshot;

typedef struct {
    const fl_recipe *recipe;
    const fl_dataset *dataset;
    const fl_counters *counters;
    fl_delivered_totals delivered;
    fl_recipe_snapshot snapshots[FL_SNAPSHOTS];
} fl_watched_recipe;

/* The nanoseconds that a trainer's loop has waited, as the trainer reports them. */
typedef struct {
    int64_t total;
    int64_t transform, upload; /* the parts of that which were spent in its own process */
} fl_waits;

typedef struct {
    int64_t at, images, sending;
    int64_t reported_at; /* when `waited` was reported */
    fl_waits waited;
} fl_trainer_snapshot;

/* Lives in its session, and starts zeroed. */
typedef struct fl_trainer {
    char name[FL_TRAINER_NAME_SIZE];
    int64_t id; /* 0 until it has joined */
    fl_watched_recipe *recipe;
    uint64_t rank, world_size;
    fl_slice latest; /* that was delivered */
    bool gets_copies;
    bool warmed_up; /* it has been heard from since its first batch */
    fl_timer sending;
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
    int oldest;      /* the place of the oldest mark, in every array of marks */
    fl_daemon_snapshot snapshots[FL_SNAPSHOTS];
    double history[FL_HISTORY_SECONDS]; /* images per second, the newest last */
    int history_count;
} fl_monitor;

/* The caller then gives each of the recipes its first three members. Free it also on failure. */
fl_status fl_monitor_init(fl_monitor *monitor, int recipe_count, fl_error *err);
void fl_monitor_free(fl_monitor *monitor);

/* Once a second. */
void fl_monitor_tick(fl_monitor *monitor);

/* A client becomes a trainer with its first request for a batch, once that has been heard. Both
 * are safe twice. */
void fl_monitor_add_trainer(fl_monitor *monitor, fl_trainer *trainer, const fl_recipe *recipe);
void fl_monitor_remove_trainer(fl_monitor *monitor, fl_trainer *trainer);

void fl_trainer_update_waits(fl_trainer *trainer, fl_waits waited);

typedef struct {
    fl_slice slice;
    int64_t images, bytes;
    int64_t requested_at;
    bool copied;
    bool shared; /* another request has had the same batch */
} fl_delivered_batch;

void fl_trainer_count_batch(fl_trainer *trainer, const fl_delivered_batch *batch);

/* The totals as they stand, to compare with a mark. */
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
