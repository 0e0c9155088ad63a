#include "pipeline/monitor/monitor.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_monitor_init(fl_monitor *monitor, int recipe_count, fl_error *err)
{
    *monitor = (fl_monitor){.started_at = fl_now(),
                            .recipes = calloc(recipe_count, sizeof *monitor->recipes)};
    TAILQ_INIT(&monitor->trainers);
    if (!monitor->recipes)
        return fl_fail_memory(err);
    monitor->recipe_count = recipe_count;
    for (int i = 0; i < FL_SNAPSHOTS; i++)
        monitor->snapshots[i] = fl_daemon_snapshot_now(monitor);
    return FL_OK;
}

void fl_monitor_free(fl_monitor *monitor)
{
    free(monitor->recipes);
    monitor->recipes = NULL;
}

fl_daemon_snapshot fl_daemon_snapshot_now(const fl_monitor *monitor)
{
    fl_daemon_snapshot snapshot = {.at = fl_now(),
                                   .cpu = fl_clock_read(CLOCK_PROCESS_CPUTIME_ID),
                                   .active = fl_timer_read(&monitor->active)};
    for (int i = 0; i < monitor->recipe_count; i++)
        snapshot.images += monitor->recipes[i].delivered.images;
    return snapshot;
}

fl_recipe_snapshot fl_recipe_snapshot_now(const fl_watched_recipe *recipe)
{
    fl_recipe_snapshot snapshot = {.delivered = recipe->delivered};
    for (int counter = 0; counter < FL_COUNTERS; counter++)
        snapshot.counted[counter] = fl_counters_sum(recipe->counters, (fl_counter)counter);
    for (int stage = 0; stage < FL_MAX_STAGES; stage++)
        snapshot.counted[FL_COUNT_GPU_STAGE_TIME + stage] += recipe->trainer_gpu_times[stage];
    if (recipe->recipe->remote)
        fl_remote_traffic(recipe->recipe->remote, &snapshot.traffic);
    return snapshot;
}

fl_trainer_snapshot fl_trainer_snapshot_now(const fl_trainer *trainer)
{
    return (fl_trainer_snapshot){.at = fl_now(),
                                 .images = trainer->images,
                                 .sending = fl_timer_read(&trainer->sending),
                                 .reported_at = trainer->reported_at,
                                 .waited = trainer->waited};
}

static void replace_oldest_snapshots(fl_monitor *monitor)
{
    int place = monitor->oldest;
    monitor->snapshots[place] = fl_daemon_snapshot_now(monitor);
    for (int i = 0; i < monitor->recipe_count; i++)
        monitor->recipes[i].snapshots[place] = fl_recipe_snapshot_now(&monitor->recipes[i]);
    fl_trainer *trainer;
    TAILQ_FOREACH (trainer, &monitor->trainers, link)
        trainer->snapshots[place] = fl_trainer_snapshot_now(trainer);
    monitor->oldest = (place + 1) % FL_SNAPSHOTS;
}

static void extend_history(fl_monitor *monitor, double images_per_second)
{
    if (monitor->history_count == FL_HISTORY_SECONDS)
        memmove(monitor->history, monitor->history + 1,
                --monitor->history_count * sizeof *monitor->history);
    monitor->history[monitor->history_count++] = images_per_second;
}

void fl_monitor_tick(fl_monitor *monitor)
{
    const fl_daemon_snapshot *last =
        &monitor->snapshots[(monitor->oldest + FL_SNAPSHOTS - 1) % FL_SNAPSHOTS];
    const fl_daemon_snapshot *now = &monitor->snapshots[monitor->oldest];
    replace_oldest_snapshots(monitor);
    /* Just after the window has restarted, dividing by a short time would show a false spike. */
    int64_t elapsed = FL_MAX(now->at - last->at, FL_SECOND);
    extend_history(monitor, fl_per_second(now->images - last->images, elapsed));
}

static bool comes_before(const fl_trainer *a, const fl_trainer *b)
{
    return a->recipe != b->recipe ? a->recipe < b->recipe : a->rank < b->rank;
}

static void insert_in_order(fl_monitor *monitor, fl_trainer *trainer)
{
    fl_trainer *next = TAILQ_FIRST(&monitor->trainers);
    while (next && !comes_before(trainer, next))
        next = TAILQ_NEXT(next, link);
    if (next)
        TAILQ_INSERT_BEFORE(next, trainer, link);
    else
        TAILQ_INSERT_TAIL(&monitor->trainers, trainer, link);
}

void fl_monitor_add_trainer(fl_monitor *monitor, fl_trainer *trainer, const fl_recipe *recipe)
{
    if (trainer->id)
        return;
    /* Restart the window for the first trainer, so that the idle time before it does not distort
     * the verdict. */
    for (int i = 0; i < FL_SNAPSHOTS && TAILQ_EMPTY(&monitor->trainers); i++)
        replace_oldest_snapshots(monitor);
    trainer->id = ++monitor->last_id;
    int index = 0;
    while (index < monitor->recipe_count && monitor->recipes[index].recipe != recipe)
        index++;
    assert(index < monitor->recipe_count);
    trainer->recipe = &monitor->recipes[index];
    for (int i = 0; i < FL_SNAPSHOTS; i++)
        trainer->snapshots[i] = fl_trainer_snapshot_now(trainer);
    insert_in_order(monitor, trainer);
}

void fl_monitor_remove_trainer(fl_monitor *monitor, fl_trainer *trainer)
{
    if (trainer->id)
        TAILQ_REMOVE(&monitor->trainers, trainer, link);
    trainer->id = 0;
}

void fl_trainer_update_waits(fl_trainer *trainer, fl_waits waited)
{
    trainer->reported_at = fl_now();
    if (waited.total >= trainer->waited.total)
        trainer->waited = waited;
    /* Every trainer has to wait for its first batch, so leave that wait out of the window. */
    if (!trainer->warmed_up && trainer->images > 0) {
        trainer->warmed_up = true;
        for (fl_trainer_snapshot *snapshot = trainer->snapshots;
             snapshot < trainer->snapshots + FL_SNAPSHOTS; snapshot++) {
            snapshot->reported_at = trainer->reported_at;
            snapshot->waited = trainer->waited;
        }
    }
}

void fl_trainer_count_gpu_times(fl_trainer *trainer, const uint64_t *times, int count)
{
    const uint64_t most = INT64_MAX / 2; /* so that no report overflows a total */
    for (int stage = 0; trainer->id != 0 && stage < FL_MIN(count, FL_MAX_STAGES); stage++) {
        int64_t *total = &trainer->recipe->trainer_gpu_times[stage];
        *total = (int64_t)FL_MIN((uint64_t)*total + FL_MIN(times[stage], most), most);
    }
}

void fl_trainer_count_batch(fl_trainer *trainer, const fl_delivered_batch *batch)
{
    assert(trainer->id != 0);
    trainer->latest = batch->slice;
    trainer->gets_copies = batch->copied;
    trainer->images += batch->images;
    fl_delivered_totals *all = &trainer->recipe->delivered;
    all->images += batch->images;
    all->bytes += batch->bytes;
    all->batches++;
    all->shared_batches += batch->shared;
    fl_latencies_add(&all->latencies, fl_now() - batch->requested_at);
}
