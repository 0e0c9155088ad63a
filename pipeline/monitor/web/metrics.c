#include "pipeline/monitor/web/metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Which objects of the statistics hold a metric's values, and so which labels it has. */
typedef enum { DAEMON, QUEUE, RECIPE, STORAGE, STAGE, TRAINER } scope;

typedef struct {
    scope scope;
    const char *key, *name, *help; /* a name that ends in _total is a counter's */
} metric;

static const metric metrics[] = {
    {DAEMON, "uptime_seconds", "uptime_seconds", "Time since the daemon began to serve."},
    {DAEMON, "cpu_seconds", "cpu_seconds_total", "CPU time of the daemon."},
    {DAEMON, "threads", "workers", "Worker threads."},
    {DAEMON, "readers", "readers", "Reader threads."},
    {DAEMON, "clients", "clients", "Connected clients."},
    {DAEMON, "resident_bytes", "resident_memory_bytes", "Memory of the daemon, slots included."},
    {DAEMON, "slots", "slots", "Buffers that hold batches."},
    {DAEMON, "slot_bytes", "slot_bytes", "Memory of the slots."},
    {DAEMON, "slot_budget_bytes", "slot_budget_bytes", "The budget for slots."},
    {DAEMON, "buffer_bytes", "buffer_bytes", "Memory for reading and decoding samples."},
    {DAEMON, "buffer_budget_bytes", "buffer_budget_bytes", "The budget for that memory."},
    {DAEMON, "index_entries", "index_entries", "Files that have a seek index."},
    {DAEMON, "index_bytes", "index_bytes", "Memory of the seek indexes."},
    {DAEMON, "pixel_cache_entries", "pixel_cache_entries", "Images in the pixel caches."},
    {DAEMON, "pixel_cache_bytes", "pixel_cache_bytes", "Memory of the pixel caches."},
    {DAEMON, "batches_leased", "leased_batches_total", "Batches delivered in shared memory."},
    {DAEMON, "batches_copied", "copied_batches_total", "Batches delivered as copies."},
    {QUEUE, "queues", "queue_depth", "Requests, batches or samples at a step of their way."},
    {RECIPE, "samples", "dataset_samples", "Samples in the dataset."},
    {RECIPE, "images_total", "images_total", "Valid rows delivered."},
    {RECIPE, "bytes_total", "delivered_bytes_total", "Bytes of batches delivered."},
    {RECIPE, "batches_total", "batches_total", "Batches delivered."},
    {RECIPE, "batches_shared", "shared_batches_total", "Batches delivered again without work."},
    {RECIPE, "images_computed", "computed_images_total", "Images decoded and augmented."},
    {RECIPE, "bad_samples", "bad_samples_total", "Times that a sample proved bad."},
    {RECIPE, "index_hits", "index_hits_total", "Images decoded by an earlier seek index."},
    {RECIPE, "index_cache_hits", "index_cache_hits_total", "Seek indexes found on disk."},
    {RECIPE, "pixel_cache_hits", "pixel_cache_hits_total", "Images found in the pixel cache."},
    {RECIPE, "gpu_decoded_images", "gpu_decoded_images_total", "Images decoded on a GPU."},
    {RECIPE, "gpu_decoded_share", "gpu_decoded_share", "Their share of the computed images."},
    {RECIPE, "bytes_read", "read_bytes_total", "Bytes read from the dataset."},
    {RECIPE, "read_seconds", "read_seconds_total", "Time that readers spent reading."},
    {RECIPE, "memory_wait_seconds", "memory_wait_seconds_total", "Time that workers lacked room."},
    {RECIPE, "gpu_seconds", "gpu_busy_seconds_total", "Time in which the GPU had work."},
    {RECIPE, "gpu_fallback_batches", "gpu_fallback_batches_total", "Batches that the GPU failed."},
    {RECIPE, "gpu_unpinned_downloads", "gpu_unpinned_downloads_total", "Downloads copied twice."},
    {STORAGE, "requests", "storage_requests_total", "Requests sent to remote storage."},
    {STORAGE, "answers", "storage_answers_total", "Requests that got a final answer."},
    {STORAGE, "first_byte_seconds", "storage_first_byte_seconds_total", "Time until they began."},
    {STORAGE, "bytes", "storage_bytes_total", "Bytes fetched from remote storage."},
    {STORAGE, "retries", "storage_retries_total", "Requests that failed and were tried again."},
    {STORAGE, "hedges", "storage_hedges_total", "Requests sent again beside a straggler."},
    {STORAGE, "cache_hits", "storage_cache_hits_total", "Reads served by the disk cache alone."},
    {STORAGE, "cache_misses", "storage_cache_misses_total", "Reads that needed a request."},
    {STAGE, "seconds", "stage_seconds_total", "Time that workers spent in a stage."},
    {STAGE, "gpu_seconds", "stage_gpu_seconds_total", "Time that the GPU spent in a stage."},
    {TRAINER, "images_total", "trainer_images_total", "Valid rows delivered to a trainer."},
    {TRAINER, "waited_seconds", "trainer_wait_seconds_total", "Time spent waiting for batches."},
    {TRAINER, "epoch", "trainer_epoch", "Epoch of the latest batch."},
    {TRAINER, "position", "trainer_position", "First position of the latest batch."},
};

static void write_header(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP feedline_%s %s\n# TYPE feedline_%s %s\n", name, help, name, type);
}

/* `start` is the label's name, with a comma before it if one is needed. Texts in the statistics
 * hold no line breaks or invalid UTF-8, so only quotes and backslashes need escaping. */
static void write_label(FILE *out, const char *start, const char *text)
{
    fprintf(out, "%s=\"", start);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void begin_sample(FILE *out, const char *name, const char *label, const char *text)
{
    fprintf(out, "feedline_%s{", name);
    write_label(out, label, text);
}

static void end_sample(FILE *out, double value)
{
    fprintf(out, "} %.16g\n", value);
}

static void write_queues(FILE *out, const metric *m, json_t *queues)
{
    const char *queue;
    const json_t *depth;
    json_object_foreach (queues, queue, depth) {
        begin_sample(out, m->name, "queue", queue);
        end_sample(out, json_number_value(depth));
    }
}

static void write_recipe(FILE *out, const metric *m, const json_t *recipe)
{
    if (m->scope == RECIPE || m->scope == STORAGE) {
        begin_sample(out, m->name, "recipe", fl_stat_text(recipe, "name"));
        end_sample(
            out, fl_stat(m->scope == RECIPE ? recipe : json_object_get(recipe, "storage"), m->key));
        return;
    }
    size_t position; /* tells apart two stages of one name */
    const json_t *stage;
    json_array_foreach (json_object_get(recipe, "stages"), position, stage) {
        begin_sample(out, m->name, "recipe", fl_stat_text(recipe, "name"));
        write_label(out, ",stage", fl_stat_text(stage, "name"));
        fprintf(out, ",position=\"%zu\"", position);
        end_sample(out, fl_stat(stage, m->key));
    }
}

static void write_trainer(FILE *out, const metric *m, const json_t *trainer)
{
    begin_sample(out, m->name, "recipe", fl_stat_text(trainer, "recipe"));
    write_label(out, ",trainer", fl_stat_text(trainer, "name"));
    fprintf(out, ",rank=\"%.0f\",id=\"%.0f\"", fl_stat(trainer, "rank"), fl_stat(trainer, "id"));
    end_sample(out, fl_stat(trainer, m->key));
}

static void write_metric(FILE *out, const metric *m, const json_t *stats)
{
    write_header(out, m->name, strstr(m->name, "_total") ? "counter" : "gauge", m->help);
    size_t i;
    const json_t *each;
    if (m->scope == DAEMON)
        fprintf(out, "feedline_%s %.16g\n", m->name, fl_stat(stats, m->key));
    else if (m->scope == QUEUE)
        write_queues(out, m, json_object_get(stats, m->key));
    else if (m->scope == TRAINER)
        json_array_foreach (json_object_get(stats, "trainers"), i, each)
            write_trainer(out, m, each);
    else
        json_array_foreach (json_object_get(stats, "recipes"), i, each)
            write_recipe(out, m, each);
}

/* A bucket for each doubling is enough for Prometheus. */
static void write_latencies(FILE *out, const char *recipe, const fl_latencies *latencies)
{
    int64_t count = 0;
    for (int bucket = 0; bucket < FL_LATENCY_BUCKETS; bucket++) {
        count += latencies->counts[bucket];
        bool last = bucket == FL_LATENCY_BUCKETS - 1;
        if (bucket % FL_LATENCY_STEPS != 0 && !last)
            continue;
        begin_sample(out, "batch_latency_seconds_bucket", "recipe", recipe);
        if (last)
            fputs(",le=\"+Inf\"", out);
        else
            fprintf(out, ",le=\"%g\"", fl_latency_bound(bucket));
        end_sample(out, (double)count);
    }
    begin_sample(out, "batch_latency_seconds_sum", "recipe", recipe);
    end_sample(out, fl_seconds(latencies->nanoseconds));
    begin_sample(out, "batch_latency_seconds_count", "recipe", recipe);
    end_sample(out, (double)count);
}

static void write_info(FILE *out, const char *name, const char *help, const json_t *object,
                       const char *key)
{
    write_header(out, name, "gauge", help);
    begin_sample(out, name, key, fl_stat_text(object, key));
    end_sample(out, 1);
}

char *fl_metrics_new(const fl_monitor *monitor, const json_t *stats)
{
    char *text = NULL;
    size_t size;
    FILE *out = stats ? open_memstream(&text, &size) : NULL;
    if (!out)
        return NULL;
    write_info(out, "build_info", "The release, as a label.", stats, "version");
    write_info(out, "kernels_info", "The instruction set in use, as a label.", stats,
               "instruction_set");
    write_info(out, "verdict_info", "The bottleneck of the last few seconds, as a label.",
               json_object_get(stats, "verdict"), "bottleneck");
    for (const metric *m = metrics; m < metrics + FL_COUNT(metrics); m++)
        write_metric(out, m, stats);
    write_header(out, "batch_latency_seconds", "histogram", "Time from a request to its batch.");
    size_t i;
    const json_t *recipe;
    json_array_foreach (json_object_get(stats, "recipes"), i, recipe)
        write_latencies(out, fl_stat_text(recipe, "name"),
                        &monitor->recipes[i].delivered.latencies);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
