#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/launcher/ranks.h"
#include "clients/cli/command.h"
#include "clients/cli/lifetime.h"
#include "clients/cli/pipelines.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/protocol/launch.h"
#include "pipeline/server/server.h"
#include "pipeline/storage/local.h"
#include "pipeline/support/cores.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { MAX_RECIPES = 64, MEMORY_SHARE = 4, INDEX_SHARE = 2 };

typedef struct {
    const char *bind, *keys, *http;
    int64_t threads, memory, log_every, parent;
    bool insecure, shared;
} serve_flags;

static const fl_flag flags[] = {
    FL_FLAG(serve_flags, bind, TEXT, .value = "ENDPOINT",
            .help = "local (the default), ipc://PATH or tcp://ADDRESS:PORT"),
    FL_FLAG(serve_flags, threads, COUNT, .value = "N", .min = 1, .max = FL_MAX_THREADS,
            .help = "workers; by default one for each usable core"),
    FL_FLAG(serve_flags, memory, BYTES, .value = "SIZE",
            .help = "for batches, seek indexes and decoding; by default a quarter of the memory"),
    FL_FLAG(serve_flags, keys, TEXT, .value = "DIR",
            .help = "encrypt, and admit only allowed clients; see `feedline keygen`"),
    FL_FLAG(serve_flags, insecure, SWITCH, .help = "let other hosts connect without keys"),
    FL_FLAG(serve_flags, http, TEXT, .value = "HOST:PORT",
            .help = "also serve a live page, /metrics and /healthz"),
    {"log-every", FL_FLAG_COUNT, .offset = offsetof(serve_flags, log_every), .value = "S",
     .max = INT_MAX, .help = "seconds between lines with the verdict; 30 by default, 0 for none"},
    FL_FLAG(serve_flags, parent, COUNT, .value = "PID", .min = 1, .max = INT_MAX),
    FL_FLAG(serve_flags, shared, SWITCH, .help = NULL),
    {0},
};

typedef struct {
    fl_recipe *recipes[MAX_RECIPES];
    fl_pipeline *pipelines[MAX_RECIPES];
    fl_cache_budget index_budget;
    fl_buffer own_recipe; /* what a loader gives its private daemon on standard input */
    fl_listener listener;
    fl_http *http;
    fl_server *server;
} daemon_parts;

/* The loader's timeout counts only time without progress. */
static void show_progress_to_loader(void *context, const char *what, uint64_t done, uint64_t total)
{
    (void)context;
    if (fl_lifetime_run_listing())
        fl_local_touch(fl_lifetime_run_listing());
    fl_log_progress(&fl_terminal, what, done, total);
}

static fl_status load_recipes(daemon_parts *d, const fl_operands *operands, fl_error *err)
{
    for (int i = 0; i < operands->count; i++) {
        fl_recipe_spec spec = operands->at[i];
        spec.text = fl_buffer_bytes(&d->own_recipe);
        FL_TRY(fl_recipe_load(&spec, &d->recipes[i], err));
        if (i == 0) /* only a loader hands a listing over, and it has one recipe */
            d->recipes[i]->source.run_listing = fl_lifetime_run_listing();
        d->recipes[i]->loader_timeout = fl_lifetime_loader_timeout();
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(d->recipes[earlier]->name, d->recipes[i]->name) == 0)
                return fl_fail(err, FL_ERR_VALUE, "two recipes are named '%s'; write NAME=RECIPE",
                               d->recipes[i]->name);
    }
    return FL_OK;
}

/* Takes the indexes' share out of `memory`. */
static fl_status keep_indexes(daemon_parts *d, int count, int64_t *memory, fl_error *err)
{
    d->index_budget.left = d->pipelines[0]->config.index_memory ? *memory / INDEX_SHARE : 0;
    *memory -= d->index_budget.left;
    for (int i = 0; i < count; i++)
        FL_TRY(fl_pipeline_keep_indexes(d->pipelines[i], &d->index_budget, err));
    return FL_OK;
}

static int64_t daemons_on_host(void)
{
    const char *text = getenv(FL_LAUNCH_DAEMONS);
    int64_t daemons;
    return text && fl_text_to_count(text, &daemons) && daemons > 0 ? daemons : 1;
}

/* The daemons of one job on one host divide a quarter of its memory between them. */
static int64_t default_memory(void)
{
    return fl_usable_memory() / MEMORY_SHARE / daemons_on_host();
}

/* Only a loader shares a daemon or starts one of several. */
static void note_other_ranks(fl_recipe *recipe, bool shared)
{
    if (daemons_on_host() > 1)
        recipe->ranks = FL_RANKS_HAVE_OWN_DAEMONS;
    else if (shared && fl_ranks_on_host() != 1)
        recipe->ranks = FL_RANKS_SHARE_DAEMON;
}

/* The handshake carries a pipeline's warnings, and the trainer shows them in its own way. */
static void leave_to_trainer(void *context, const char *warning)
{
    (void)context;
    (void)warning;
}

/* Without a descriptor to accept it with, the first client would wait for ever. */
static fl_status check_room_for_a_client(fl_error *err)
{
    int spare;
    FL_TRY(fl_event_open(&spare, err));
    fl_close(&spare);
    return FL_OK;
}

/* The quick checks come first, since listing a dataset may take minutes. */
static fl_status start(daemon_parts *d, const serve_flags *f, const fl_operands *operands,
                       fl_error *err)
{
    fl_engine_config config;
    FL_TRY(f->shared ? fl_lifetime_begin_shared((pid_t)f->parent, f->bind, err)
                     : fl_lifetime_begin((pid_t)f->parent, err));
    FL_TRY(fl_engine_config_from_environment((int)f->threads, &config, err));
    if (f->parent)
        FL_TRY(fl_file_read("/dev/stdin", FL_MAX_RECIPE_BYTES, &d->own_recipe, err));
    FL_TRY(load_recipes(d, operands, err));
    for (int i = 0; i < operands->count; i++) {
        note_other_ranks(d->recipes[i], f->shared);
        fl_engine_config_fit(&config, d->recipes[i]);
    }
    fl_listen_opts listening = {f->bind, f->keys, f->insecure, config.workers};
    FL_TRY(fl_listener_open(&d->listener, &listening, err));
    fl_lifetime_own_socket(fl_endpoint_path(&d->listener.endpoint));
    if (f->http)
        FL_TRY(fl_http_new(f->http, f->insecure, &d->http, err));
    fl_log log = fl_terminal;
    log.progress = show_progress_to_loader;
    if (f->parent)
        log.warning = leave_to_trainer;
    for (int i = 0; i < operands->count; i++) {
        FL_TRY(fl_pipeline_open(&d->recipes[i], &config, &log, &d->pipelines[i], err));
        FL_TRY(fl_pipeline_keep_pixels(d->pipelines[i], err));
    }
    FL_TRY(fl_pipelines_keep_indexes_on_disk(d->pipelines, operands->count, err));
    int64_t memory = f->memory ? f->memory : default_memory();
    if (config.index)
        FL_TRY(keep_indexes(d, operands->count, &memory, err));
    fl_server_opts opts = {d->pipelines, operands->count, (size_t)memory, fl_terminal,
                           .http = d->http};
    opts.log_interval = f->parent ? 0 : f->log_every; /* a trainer's output is its own */
    FL_TRY(fl_server_new(&d->listener, &opts, &d->server, err));
    return check_room_for_a_client(err);
}

static void announce(const daemon_parts *d, int count)
{
    for (int i = 0; i < count; i++) {
        const fl_pipeline *pipeline = d->pipelines[i];
        fl_log_line(&fl_terminal, "%s: %" PRId64 " samples in %d classes", pipeline->recipe->name,
                    fl_dataset_size(pipeline->dataset),
                    fl_dataset_classes(pipeline->dataset).count);
    }
    if (d->http)
        fl_log_line(&fl_terminal, "monitoring at %s", fl_http_url(d->http));
    fl_log_line(&fl_terminal, "serving on %s with %d threads", d->listener.endpoint.url,
                d->pipelines[0]->config.workers);
}

static void report_to_parent(fl_status status, fl_error *err)
{
    fl_lifetime_report(status, err);
    *err->message = '\0'; /* the trainer shows it */
}

/* A supervisor passes on its user's arguments unread, after its own. */
static void refuse(const void *flag_values, fl_error *err)
{
    if (((const serve_flags *)flag_values)->parent)
        report_to_parent(err->status, err);
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const serve_flags *f = flag_values;
    daemon_parts d = {0};
    fl_status status = start(&d, f, operands, err);
    int stop = fl_lifetime_serve();
    if (f->parent)
        report_to_parent(status, err);
    else if (status == FL_OK)
        announce(&d, operands->count);
    if (status == FL_OK)
        status = fl_server_run(d.server, stop, err);
    fl_server_destroy(&d.server);
    fl_http_destroy(&d.http);
    fl_listener_close(&d.listener);
    fl_buffer_free(&d.own_recipe);
    for (int i = 0; i < operands->count; i++) {
        fl_recipe_destroy(&d.recipes[i]);
        fl_pipeline_destroy(&d.pipelines[i]);
    }
    return status;
}

const fl_command fl_command_serve = {
    .name = "serve",
    .operands = "[NAME=]RECIPE...",
    .summary = "Serve batches to trainers until SIGTERM.",
    .min_operands = 1,
    .max_operands = MAX_RECIPES,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const serve_flags){.bind = "local", .log_every = 30},
    .flags_size = sizeof(serve_flags),
    .run = run,
    .refuse = refuse,
};
