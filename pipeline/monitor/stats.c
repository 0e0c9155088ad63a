#include "pipeline/monitor/stats.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/monitor/verdict.h"
#include "pipeline/support/text.h"

/* Sums over the recipes and trainers, gathered while each one is written out. */
typedef struct {
    const fl_monitor *monitor;
    const fl_gauges *gauges;
    int64_t window;
    int64_t bytes_total, computed_total, gpu_decoded_total;
    int64_t bytes, files, read_time, work_time, gpu_time, longest_stage; /* in the window */
    int64_t longest_read_time;                      /* of one recipe, likewise */
    int64_t reader_memory_wait, worker_memory_wait; /* likewise */
    fl_verdict_input verdict_input;
} summary;

/* Jansson accepts a NULL object or value, so running out of memory only leaves members out. */

static void put_count(json_t *object, const char *key, int64_t count)
{
    json_object_set_new(object, key, json_integer(count));
}

static void put_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_real(value));
}

static void put_text(json_t *object, const char *key, const char *text)
{
    char safe[4 * PATH_MAX];
    json_object_set_new(object, key, json_string(fl_text_escape(text, safe, sizeof safe)));
}

static int64_t increase(const fl_recipe_snapshot *now, const fl_recipe_snapshot *then, int counter)
{
    return now->counted[counter] - then->counted[counter];
}

static void put_time(json_t *object, const char *total_key, const char *recent_key,
                     const fl_recipe_snapshot *now, const fl_recipe_snapshot *then, int counter)
{
    put_real(object, total_key, fl_seconds(now->counted[counter]));
    put_real(object, recent_key,
             fl_ratio(increase(now, then, counter), increase(now, then, FL_COUNT_IMAGES)) /
                 FL_SECOND);
}

/* A GPU decodes only the JPEGs that have a seek index. */
static bool could_use_gpu(const summary *s, const fl_recipe *recipe, const fl_stage_def *stage)
{
    if (strcmp(recipe->device, "cpu") != 0)
        return false;
    if (stage->role == FL_ROLE_DECODE)
        return s->gauges->index_entries > 0;
    return !stage->effect || stage->effect->describe_for_cuda;
}

static json_t *describe_stages(summary *s, const fl_recipe *recipe, const fl_recipe_snapshot *now,
                               const fl_recipe_snapshot *then)
{
    json_t *stages = json_array();
    for (int i = 0; i < recipe->stage_count; i++) {
        const char *name = fl_stage_label(&recipe->stages[i]);
        json_t *stage = json_object();
        put_text(stage, "name", name);
        put_time(stage, "seconds", "seconds_per_image", now, then, FL_COUNT_STAGE_TIME + i);
        put_time(stage, "gpu_seconds", "gpu_seconds_per_image", now, then,
                 FL_COUNT_GPU_STAGE_TIME + i);
        json_array_append_new(stages, stage);

        int64_t time = increase(now, then, FL_COUNT_STAGE_TIME + i);
        s->work_time += time;
        if (!s->verdict_input.stage || time > s->longest_stage) {
            s->longest_stage = time;
            s->verdict_input.stage = name;
            s->verdict_input.could_stage_use_gpu = could_use_gpu(s, recipe, recipe->stages[i].def);
        }
    }
    return stages;
}

static json_t *describe_latencies(const fl_latencies *now, const fl_latencies *then)
{
    json_t *object = json_object();
    put_real(object, "p50", fl_latencies_quantile(now, then, 0.5));
    put_real(object, "p90", fl_latencies_quantile(now, then, 0.9));
    put_real(object, "p99", fl_latencies_quantile(now, then, 0.99));
    return object;
}

static json_t *describe_bad_samples(const fl_watched_recipe *recipe)
{
    fl_bad_sample_list latest = fl_bad_samples_latest(recipe->counters->bad_samples);
    json_t *list = json_array();
    for (const fl_bad_sample *bad = latest.at; bad < latest.at + latest.count; bad++) {
        char path[PATH_MAX];
        json_t *object = json_object();
        put_text(object, "path", fl_dataset_path(recipe->dataset, bad->index, path, sizeof path));
        put_text(object, "reason", bad->reason);
        json_array_append_new(list, object);
    }
    return list;
}

static void put_deliveries(json_t *object, summary *s, const fl_delivered_totals *now,
                           const fl_delivered_totals *then)
{
    put_count(object, "images_total", now->images);
    put_count(object, "bytes_total", now->bytes);
    put_count(object, "batches_total", now->batches);
    put_count(object, "batches_shared", now->shared_batches);
    put_real(object, "images_per_second", fl_per_second(now->images - then->images, s->window));
    put_real(object, "bytes_per_second", fl_per_second(now->bytes - then->bytes, s->window));
    json_object_set_new(object, "latency_seconds",
                        describe_latencies(&now->latencies, &then->latencies));
    s->bytes_total += now->bytes;
    s->bytes += now->bytes - then->bytes;
}

/* The verdict is about the recipe that waits longest for its reads. */
static void track_longest_reads(summary *s, const fl_watched_recipe *recipe,
                                const fl_recipe_snapshot *now, const fl_recipe_snapshot *then)
{
    const fl_traffic *a = &then->traffic, *b = &now->traffic;
    int64_t read_time = increase(now, then, FL_COUNT_READ_TIME), answers = b->answers - a->answers;
    int64_t time = answers == 0 && b->in_flight > 0 ? INT64_MAX : read_time;
    if (time < s->longest_read_time)
        return;
    s->longest_read_time = time;
    fl_remote_figures *remote = &s->verdict_input.remote;
    *remote = (fl_remote_figures){
        .is_fetching = b->requests > a->requests || b->in_flight > 0,
        .answers = answers,
        .retries = b->retries - a->retries,
        .first_byte_seconds =
            fl_ratio(b->first_byte.nanoseconds - a->first_byte.nanoseconds, answers) / FL_SECOND,
        .receiving_seconds = fl_ratio(b->receiving - a->receiving, answers) / FL_SECOND,
        .bytes_per_second = fl_per_second(b->bytes - a->bytes, s->window),
        .reads = fl_ratio(read_time, s->window),
        .max_reads = recipe->max_reads,
        .is_cache_too_small = b->has_cache_overflowed,
        .has_window = recipe->recipe->sampler.window > 0};
    memcpy(remote->failure, b->last_failure, sizeof remote->failure);
}

static json_t *describe_traffic(const summary *s, const fl_traffic *now, const fl_traffic *then)
{
    json_t *object = json_object();
    put_count(object, "requests", now->requests);
    put_real(object, "requests_per_second",
             fl_per_second(now->requests - then->requests, s->window));
    put_count(object, "requests_in_flight", now->in_flight);
    put_count(object, "bytes", now->bytes);
    put_real(object, "bytes_per_second", fl_per_second(now->bytes - then->bytes, s->window));
    put_real(object, "first_byte_seconds", fl_seconds(now->first_byte.nanoseconds));
    put_count(object, "answers", now->answers);
    json_object_set_new(object, "latency_seconds",
                        describe_latencies(&now->first_byte, &then->first_byte));
    put_count(object, "retries", now->retries);
    put_count(object, "hedges", now->hedges);
    put_text(object, "last_failure", now->last_failure);
    put_count(object, "cache_hits", now->cache_hits);
    put_count(object, "cache_misses", now->cache_misses);
    put_count(object, "cache_size", now->cache_size);
    return object;
}

/* The two counters are not read at the same instant. */
static void put_gpu_decoded_share(json_t *object, int64_t decoded, int64_t computed)
{
    put_real(object, "gpu_decoded_share", fmin(fl_ratio(decoded, computed), 1));
}

static json_t *describe_index_cache(fl_record_cache *cache)
{
    fl_record_cache_state state;
    fl_record_cache_describe(cache, &state);
    json_t *object = json_object();
    put_text(object, "path", state.path);
    put_count(object, "bytes", state.bytes);
    put_count(object, "size", state.limit);
    put_count(object, "stored", state.stored);
    put_text(object, "problem", state.problem);
    return object;
}

static json_t *describe_recipe(summary *s, const fl_watched_recipe *recipe)
{
    const fl_recipe_snapshot now = fl_recipe_snapshot_now(recipe);
    const fl_recipe_snapshot *then = &recipe->snapshots[s->monitor->oldest];
    json_t *object = json_object();
    put_text(object, "name", recipe->recipe->name);
    put_count(object, "samples", fl_dataset_size(recipe->dataset));
    put_deliveries(object, s, &now.delivered, &then->delivered);
    put_count(object, "images_computed", now.counted[FL_COUNT_IMAGES]);
    put_count(object, "index_hits", now.counted[FL_COUNT_INDEX_HITS]);
    put_count(object, "index_cache_hits", now.counted[FL_COUNT_INDEX_CACHE_HITS]);
    if (recipe->index_cache)
        json_object_set_new(object, "index_cache", describe_index_cache(recipe->index_cache));
    put_count(object, "pixel_cache_hits", now.counted[FL_COUNT_PIXEL_HITS]);
    put_count(object, "gpu_decoded_images", now.counted[FL_COUNT_GPU_DECODED]);
    put_gpu_decoded_share(object, now.counted[FL_COUNT_GPU_DECODED], now.counted[FL_COUNT_IMAGES]);
    put_count(object, "bytes_read", now.counted[FL_COUNT_BYTES_READ]);
    put_real(object, "bytes_read_per_second",
             fl_per_second(increase(&now, then, FL_COUNT_BYTES_READ), s->window));
    put_time(object, "read_seconds", "read_seconds_per_image", &now, then, FL_COUNT_READ_TIME);
    put_real(object, "memory_wait_seconds", fl_seconds(now.counted[FL_COUNT_WORKER_MEMORY_WAIT]));
    put_real(object, "gpu_seconds", fl_seconds(now.counted[FL_COUNT_GPU_BUSY_TIME]));
    put_count(object, "gpu_fallback_batches", now.counted[FL_COUNT_GPU_FALLBACKS]);
    put_count(object, "gpu_unpinned_downloads", now.counted[FL_COUNT_GPU_UNPINNED]);
    json_object_set_new(object, "stages", describe_stages(s, recipe->recipe, &now, then));
    put_count(object, "bad_samples", now.counted[FL_COUNT_BAD_SAMPLES]);
    json_object_set_new(object, "latest_bad_samples", describe_bad_samples(recipe));
    if (recipe->recipe->remote && fl_remote_is_used(recipe->recipe->remote))
        json_object_set_new(object, "storage", describe_traffic(s, &now.traffic, &then->traffic));
    track_longest_reads(s, recipe, &now, then);
    s->computed_total += now.counted[FL_COUNT_IMAGES];
    s->gpu_decoded_total += now.counted[FL_COUNT_GPU_DECODED];
    s->files += increase(&now, then, FL_COUNT_IMAGES) + increase(&now, then, FL_COUNT_BAD_SAMPLES);
    s->read_time += increase(&now, then, FL_COUNT_READ_TIME);
    s->reader_memory_wait += increase(&now, then, FL_COUNT_READER_MEMORY_WAIT);
    s->worker_memory_wait += increase(&now, then, FL_COUNT_WORKER_MEMORY_WAIT);
    s->gpu_time += increase(&now, then, FL_COUNT_GPU_BUSY_TIME);
    return object;
}

/* The verdict is about the trainer that waits most. */
static void track_longest_wait(fl_verdict_input *in, const fl_trainer *trainer,
                               const fl_trainer_snapshot *now, const fl_trainer_snapshot *then,
                               double waiting)
{
    if (in->trainers++ > 0 && waiting <= in->waiting)
        return;
    int64_t reported = now->reported_at - then->reported_at;
    in->name = trainer->name;
    in->rank = trainer->rank;
    in->world_size = trainer->world_size;
    in->waiting = waiting;
    in->waiting_for_transform = fl_ratio(now->waited.transform - then->waited.transform, reported);
    in->waiting_for_upload = fl_ratio(now->waited.upload - then->waited.upload, reported);
    in->waiting_for_sample_transform =
        fl_ratio(now->waited.sample_transform - then->waited.sample_transform, reported);
    in->has_own_transform = now->waited.transform + now->waited.sample_transform > 0;
    in->runs_packets = fl_recipe_runs_in_trainer(trainer->recipe->recipe);
    in->gets_copies = trainer->gets_copies;
    in->sending = fl_ratio(now->sending - then->sending, now->at - then->at);
}

static json_t *describe_trainer(summary *s, const fl_trainer *trainer)
{
    const fl_trainer_snapshot now = fl_trainer_snapshot_now(trainer);
    const fl_trainer_snapshot *then = &trainer->snapshots[s->monitor->oldest];
    double waiting = fmin(
        fl_ratio(now.waited.total - then->waited.total, now.reported_at - then->reported_at), 1);
    json_t *object = json_object();
    put_count(object, "id", trainer->id);
    put_text(object, "name", trainer->name);
    put_text(object, "recipe", trainer->recipe->recipe->name);
    put_count(object, "rank", (int64_t)trainer->rank);
    put_count(object, "world_size", (int64_t)trainer->world_size);
    put_count(object, "epoch", (int64_t)trainer->latest.epoch);
    put_count(object, "position", (int64_t)trainer->latest.start);
    put_text(object, "transport", trainer->gets_copies ? s->gauges->transport : "shm");
    put_count(object, "images_total", now.images);
    put_real(object, "images_per_second",
             fl_per_second(now.images - then->images, now.at - then->at));
    put_real(object, "waited_seconds", fl_seconds(now.waited.total));
    put_real(object, "sample_transform_seconds", fl_seconds(now.waited.sample_transform));
    put_real(object, "transform_seconds", fl_seconds(now.waited.transform));
    put_real(object, "upload_seconds", fl_seconds(now.waited.upload));
    put_real(object, "waiting", waiting);
    track_longest_wait(&s->verdict_input, trainer, &now, then, waiting);
    return object;
}

static void compute_utilization(summary *s, const fl_daemon_snapshot *now,
                                const fl_daemon_snapshot *then)
{
    fl_verdict_input *in = &s->verdict_input;
    in->images_per_second = fl_per_second(now->images - then->images, s->window);
    in->active = fl_ratio(now->active - then->active, s->window);
    in->cpu_cores = fl_ratio(now->cpu - then->cpu, s->window);
    in->workers = s->gauges->workers;
    /* Work is counted when it ends, so some of it may have begun before the window. */
    in->busy_workers = fmin(fl_ratio(s->work_time, s->window), in->workers);
    in->gpu_busy = fmin(fl_ratio(s->gpu_time, s->window), 1);
    in->workers_without_memory = fl_ratio(s->worker_memory_wait, s->window);
    in->readers_without_memory = fl_ratio(s->reader_memory_wait, s->window);
    /* A read that hangs never ends, so it shows only in the gauge. */
    in->busy_readers = fmin(s->files > 0 ? fl_ratio(s->read_time, s->window) : s->gauges->reading,
                            s->gauges->readers);
    in->read_seconds_per_file = fl_ratio(s->read_time, s->files) / FL_SECOND;
}

static json_t *describe_verdict(const fl_verdict_input *verdict_input)
{
    fl_verdict verdict = fl_verdict_of(verdict_input);
    json_t *object = json_object();
    put_text(object, "bottleneck", verdict.bottleneck);
    put_text(object, "sentence", verdict.sentence);
    return object;
}

static int64_t resident_bytes(void)
{
    char pages[128] = ""; /* all, then those that are resident */
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    const char *resident = fgets(pages, sizeof pages, file) ? strchr(pages, ' ') : NULL;
    fclose(file);
    return resident ? strtoll(resident, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void put_gauges(json_t *stats, const fl_gauges *g)
{
    put_count(stats, "threads", g->workers);
    put_count(stats, "readers", g->readers);
    put_text(stats, "instruction_set", g->instruction_set);
    put_count(stats, "clients", g->clients);
    put_count(stats, "resident_bytes", resident_bytes());
    put_count(stats, "slots", g->slots);
    put_count(stats, "slot_bytes", g->slot_bytes);
    put_count(stats, "slot_budget_bytes", g->slot_budget);
    put_count(stats, "buffer_bytes", g->buffer_bytes);
    put_count(stats, "buffer_peak_bytes", g->buffer_peak);
    put_count(stats, "buffer_budget_bytes", g->buffer_budget);
    put_count(stats, "samples_waiting_for_memory", g->waiting_for_memory);
    put_count(stats, "index_entries", g->index_entries);
    put_count(stats, "index_bytes", g->index_bytes);
    put_count(stats, "pixel_cache_entries", g->pixel_entries);
    put_count(stats, "pixel_cache_bytes", g->pixel_bytes);
    put_count(stats, "batches_leased", g->leases);
    put_count(stats, "batches_copied", g->copies);
    json_object_set_new(stats, "queues",
                        json_pack("{s:i, s:i, s:i, s:i}", "requests", g->requests, "batches",
                                  g->batches, "reading", g->reading, "ready", g->ready));
}

static json_t *describe_daemon(const summary *s, const fl_daemon_snapshot *now)
{
    const fl_verdict_input *in = &s->verdict_input;
    json_t *stats = json_object();
    json_object_set_new(stats, "verdict", describe_verdict(in));
    put_text(stats, "version", FEEDLINE_VERSION);
    put_count(stats, "pid", getpid());
    put_real(stats, "uptime_seconds", fl_seconds(now->at - s->monitor->started_at));
    put_real(stats, "window_seconds", fl_seconds(s->window));
    put_count(stats, "images_total", now->images);
    put_count(stats, "bytes_total", s->bytes_total);
    put_real(stats, "images_per_second", in->images_per_second);
    put_real(stats, "bytes_per_second", fl_per_second(s->bytes, s->window));
    put_real(stats, "cpu_seconds", fl_seconds(now->cpu));
    put_real(stats, "cpu_cores", in->cpu_cores);
    json_object_set_new(stats, "busy",
                        json_pack("{s:f, s:f, s:f}", "workers", in->busy_workers / in->workers,
                                  "readers", in->busy_readers / s->gauges->readers, "gpu",
                                  in->gpu_busy));
    put_gpu_decoded_share(stats, s->gpu_decoded_total, s->computed_total);
    put_gauges(stats, s->gauges);
    return stats;
}

json_t *fl_stats_new(const fl_monitor *monitor, const fl_gauges *gauges)
{
    const fl_daemon_snapshot now = fl_daemon_snapshot_now(monitor);
    const fl_daemon_snapshot *then = &monitor->snapshots[monitor->oldest];
    summary s = {.monitor = monitor, .gauges = gauges, .window = now.at - then->at};
    json_t *recipes = json_array(), *trainers = json_array(), *history = json_array();
    for (int i = 0; i < monitor->recipe_count; i++)
        json_array_append_new(recipes, describe_recipe(&s, &monitor->recipes[i]));
    const fl_trainer *trainer;
    TAILQ_FOREACH (trainer, &monitor->trainers, link)
        json_array_append_new(trainers, describe_trainer(&s, trainer));
    for (int i = 0; i < monitor->history_count; i++)
        json_array_append_new(history, json_integer(llround(monitor->history[i])));
    compute_utilization(&s, &now, then);

    json_t *stats = describe_daemon(&s, &now);
    json_object_set_new(stats, "recipes", recipes);
    json_object_set_new(stats, "trainers", trainers);
    json_object_set_new(stats, "history", history);
    return stats;
}

char *fl_stats_dump(const json_t *stats)
{
    return json_dumps(stats, JSON_COMPACT | JSON_REAL_PRECISION(12));
}
