#include "clients/cli/measure.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/include/feedline.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/monitor/stats.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"

enum { WARM_UP_BATCHES = 8, PAGE_BYTES = 4096 };

typedef struct {
    feedline_loader *loader;
    feedline_pass *pass;
    int64_t images;
    char shape_text[128]; /* the dtype and shape of the first batch's images */
    feedline_error error;
} trainer;

typedef struct {
    double wall, own_cpu;
    int64_t images;
    json_t *stats;
} snapshot;

static void describe_images(trainer *t, const feedline_tensor *images)
{
    int used =
        snprintf(t->shape_text, sizeof t->shape_text, "%s", feedline_dtype_name(images->dtype));
    for (int axis = 0; axis < images->rank; axis++)
        used += snprintf(t->shape_text + used, sizeof t->shape_text - used, " %s%" PRId64,
                         axis ? "x " : "", images->shape[axis]);
}

/* Reads every page, as any trainer must, so that the page faults are measured too. */
static void consume_tensor(trainer *t, const char *name, const feedline_tensor *tensor)
{
    if (!*t->shape_text && strncmp(name, "images", strlen("images")) == 0)
        describe_images(t, tensor);
    size_t bytes = fl_dtype_size((fl_dtype)tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)tensor->shape[axis];
    for (size_t at = 0; at < bytes; at += PAGE_BYTES)
        (void)((volatile const uint8_t *)tensor->data)[at];
    for (size_t row = 0; strcmp(name, "valid") == 0 && row < bytes; row++)
        t->images += ((const bool *)tensor->data)[row];
}

static void consume(trainer *t, const feedline_batch *batch)
{
    const char *name;
    feedline_tensor tensor;
    for (int i = 0; (name = feedline_batch_name(batch, i)); i++)
        if (feedline_batch_tensor(batch, name, &tensor, NULL) == FEEDLINE_OK)
            consume_tensor(t, name, &tensor);
}

static feedline_status step(trainer *t)
{
    feedline_batch *batch = NULL;
    feedline_status status =
        t->pass ? feedline_pass_next(t->pass, &batch, &t->error) : FEEDLINE_END;
    if (status == FEEDLINE_END) {
        feedline_pass_end(&t->pass);
        status = feedline_pass_begin(t->loader, &t->pass, &t->error);
        return status == FEEDLINE_OK ? step(t) : status;
    }
    if (status == FEEDLINE_OK)
        consume(t, batch);
    feedline_batch_release(&batch);
    return status;
}

static feedline_status step_for(trainer *t, double seconds)
{
    int64_t began = fl_now(), length = (int64_t)(seconds * FL_SECOND) + 1;
    feedline_status status = FEEDLINE_OK;
    for (int64_t passed = 0; status == FEEDLINE_OK && passed < length;) {
        status = step(t);
        passed = fl_now() - began;
        fl_log_progress(&fl_terminal, "measuring", FL_MIN(passed, length), length);
    }
    return status;
}

static feedline_status take_snapshot(trainer *t, snapshot *s)
{
    const char *stats = "";
    feedline_status status = feedline_loader_stats(t->loader, &stats, &t->error);
    *s = (snapshot){.wall = fl_seconds(fl_now()),
                    .own_cpu = fl_seconds(fl_clock_read(CLOCK_PROCESS_CPUTIME_ID)),
                    .images = t->images,
                    .stats = json_loads(stats, 0, NULL)};
    return status;
}

static double growth(const json_t *before, const json_t *after, const char *key)
{
    return fl_stat(after, key) - fl_stat(before, key);
}

static json_t *recipe_of(const snapshot *s)
{
    return json_array_get(json_object_get(s->stats, "recipes"), 0);
}

static void print_stages(const json_t *before, const json_t *after)
{
    double to_ms = 1000 / FL_MAX(growth(before, after, "images_computed"), 1);
    fl_print("Time per image, by stage (a stage that is fused into another shows none):");
    fl_print("  %-22s %7.3f ms", "read", to_ms * growth(before, after, "read_seconds"));
    size_t i;
    const json_t *stage;
    json_array_foreach (json_object_get(after, "stages"), i, stage) {
        const json_t *earlier = json_array_get(json_object_get(before, "stages"), i);
        fl_print("  %-22s %7.3f ms", fl_stat_text(stage, "name"),
                 to_ms * growth(earlier, stage, "seconds"));
    }
}

static void print_results(const trainer *t, const snapshot *start, const snapshot *end)
{
    double images = (double)(end->images - start->images), to_ms = 1000 / FL_MAX(images, 1);
    double daemon = to_ms * growth(start->stats, end->stats, "cpu_seconds");
    double client = to_ms * (end->own_cpu - start->own_cpu);
    fl_print("%.0f images/s on %d threads, in batches of %s", images / (end->wall - start->wall),
             (int)fl_stat(end->stats, "threads"), t->shape_text);
    fl_print("%.3f ms of CPU per image: %.3f in the daemon, %.3f in the client", daemon + client,
             daemon, client);
    print_stages(recipe_of(start), recipe_of(end));
}

static feedline_status time_steps(trainer *t, double seconds)
{
    snapshot start = {0}, end = {0};
    feedline_status status = FEEDLINE_OK;
    for (int i = 0; i < WARM_UP_BATCHES && status == FEEDLINE_OK; i++)
        status = step(t);
    if (status == FEEDLINE_OK)
        status = take_snapshot(t, &start);
    if (status == FEEDLINE_OK)
        status = step_for(t, seconds);
    if (status == FEEDLINE_OK && (status = take_snapshot(t, &end)) == FEEDLINE_OK)
        print_results(t, &start, &end);
    json_decref(start.stats);
    json_decref(end.stats);
    return status;
}

static fl_status measure_with(const feedline_loader_options *options, double seconds, fl_error *err)
{
    trainer t = {0};
    feedline_status status = feedline_loader_open(options, &t.loader, &t.error);
    if (status == FEEDLINE_OK)
        status = time_steps(&t, seconds);
    feedline_pass_end(&t.pass);
    feedline_loader_close(&t.loader);
    return status == FEEDLINE_OK ? FL_OK : fl_fail(err, (fl_status)status, "%s", t.error.message);
}

fl_status fl_measure(const fl_recipe_spec *spec, int64_t threads, double seconds, fl_error *err)
{
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return fl_fail(err, FL_ERR_IO, "cannot find this program: %m");
    const char **overrides = calloc(spec->overrides.count + 1, sizeof *overrides);
    if (!overrides)
        return fl_fail_memory(err);
    for (int i = 0; i < spec->overrides.count; i++)
        overrides[i] = spec->overrides.at[i];
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.data = spec->data;
    options.overrides = overrides;
    options.program = program;
    options.threads = threads;
    options.rank = 0;
    options.world_size = 1;

    fl_buffer text = {0};
    fl_status status = FL_OK;
    if (strcmp(spec->recipe, "-") != 0)
        options.recipe = spec->recipe;
    else if ((status = fl_file_read("/dev/stdin", FL_MAX_RECIPE_BYTES, &text, err)) == FL_OK)
        options.recipe_text = (const char *)text.data;
    if (status == FL_OK)
        status = measure_with(&options, seconds, err);
    fl_buffer_free(&text);
    free(overrides);
    return status;
}
