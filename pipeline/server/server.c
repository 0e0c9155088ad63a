#include "pipeline/server/server.h"

#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <zmq.h>

#include "pipeline/server/service.h"
#include "pipeline/support/thread.h"

/* The loop collects finished jobs after this many messages, so that a flood of requests cannot
 * delay deliveries. */
enum { MESSAGES_PER_POLL = 256 };

/* With more pending, log lines are dropped, and the socket thread frees a slot itself. */
enum { MAX_PENDING_LINES = 64, MAX_PENDING_RECLAIMS = 1024 };

#define BUFFERS_KEPT_UNUSED (2 * FL_SECOND)

struct fl_server {
    fl_listener *listener;
    fl_log log;        /* the caller's, which may block */
    fl_log queued_log; /* never blocks: `logger` passes its lines on to `log` */
    fl_background *logger, *reclaimer;
    fl_cache_budget *index_budget; /* or NULL */
    size_t download_bytes;         /* of the buffers' memory, what remote storage may use */
    int64_t log_interval;
    fl_http *http;
    int64_t ticks, next_tick; /* of the work that is done once a second */
    int event;
    fl_engine *engine;
    fl_service service;
};

typedef struct {
    const fl_log *log;
    char text[2 * FL_MESSAGE_SIZE];
} log_line;

static void write_line(void *argument)
{
    const log_line *line = argument;
    fl_log_line(line->log, "%s", line->text);
}

static void queue_line(void *context, const char *text)
{
    fl_server *server = context;
    log_line line = {&server->log};
    snprintf(line.text, sizeof line.text, "%s", text);
    fl_background_post(server->logger, write_line, &line, sizeof line);
}

/* The decoding libraries allocate whole images with malloc. By default glibc raises its mmap
 * threshold up to 32 MiB as such blocks are freed, and each thread's arena then keeps up to twice
 * that much. Setting the thresholds turns that adjustment off. */
static void make_malloc_return_large_blocks(void)
{
    enum { LARGE_BLOCK_BYTES = 2 << 20 };
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
}

/* Gives each recipe's remote storage its part of the buffers' memory, and returns their sum. */
static size_t limit_downloads(const fl_service *service, size_t buffers)
{
    enum { MIN_DOWNLOAD_BYTES = 8 << 20 };
    size_t users = 0;
    for (int i = 0; i < service->pipeline_count; i++) {
        const fl_remote *remote = service->pipelines[i]->recipe->remote;
        if (remote && fl_remote_is_used(remote))
            users++;
    }
    size_t share =
        fl_memory_for_downloads(service->scheduler.memory_ceilings, buffers) / FL_MAX(users, 1);
    size_t each = FL_MIN(FL_MAX(share, MIN_DOWNLOAD_BYTES), FL_MAX_ANSWER_BYTES);
    for (int i = 0; i < service->pipeline_count; i++)
        if (service->pipelines[i]->recipe->remote)
            fl_remote_limit_memory(service->pipelines[i]->recipe->remote, each);
    return FL_MIN(users * each, buffers);
}

static void divide_memory(fl_server *server)
{
    fl_scheduler *scheduler = &server->service.scheduler;
    fl_cache_budget *budget = server->index_budget;
    int64_t old_index_limit = (int64_t)scheduler->memory_limits.indexes;
    fl_memory_shares used = {
        .slots = scheduler->slots.bytes,
        .indexes = budget ? (size_t)(old_index_limit - budget->left) : 0,
        .buffers = fl_engine_buffer_usage(server->engine).peak_bytes + server->download_bytes,
    };
    fl_memory_shares limits = fl_memory_divide(scheduler->memory_ceilings, used);
    scheduler->memory_limits = limits;
    scheduler->slots.budget = limits.slots;
    if (budget)
        budget->left += (int64_t)limits.indexes - old_index_limit;
    server->download_bytes = limit_downloads(&server->service, limits.buffers);
    fl_engine_limit_buffers(server->engine, limits.buffers - server->download_bytes);
}

static fl_status start(fl_server *s, const fl_server_opts *opts, fl_error *err)
{
    fl_scheduler *scheduler = &s->service.scheduler;
    FL_TRY(fl_background_new("logger", MAX_PENDING_LINES, &s->logger, err));
    FL_TRY(fl_background_new("reclaimer", MAX_PENDING_RECLAIMS, &s->reclaimer, err));
    scheduler->slots.reclaimer = s->reclaimer;
    if (opts->pipelines[0]->state->indexes) {
        s->index_budget = fl_sample_cache_budget(opts->pipelines[0]->state->indexes);
        scheduler->memory_ceilings.indexes = (size_t)s->index_budget->left;
    }
    scheduler->memory_limits = scheduler->memory_ceilings;
    make_malloc_return_large_blocks();
    divide_memory(s);
    return fl_service_init_monitor(&s->service, err);
}

fl_status fl_server_new(fl_listener *listener, const fl_server_opts *opts, fl_server **server,
                        fl_error *err)
{
    assert(opts->pipeline_count > 0);
    assert(listener->router);
    fl_server *s = *server = malloc(sizeof *s);
    if (!s)
        return fl_fail_memory(err);
    *s = (fl_server){
        .listener = listener,
        .log = opts->log,
        .queued_log = {.line = queue_line, .context = s},
        .log_interval = opts->log_interval,
        .http = opts->http,
        .next_tick = fl_now() + FL_SECOND,
        .service = {.pipelines = opts->pipelines, .pipeline_count = opts->pipeline_count}};
    s->service.transport = fl_endpoint_path(&listener->endpoint) ? "ipc" : "tcp";
    fl_engine_config config = opts->pipelines[0]->config;
    for (int i = 1; i < opts->pipeline_count; i++)
        config.deferred_reads += opts->pipelines[i]->config.deferred_reads;
    fl_status status = fl_event_open(&s->event, err);
    if (status == FL_OK)
        status = fl_engine_new(&config, s->event, &s->engine, err);
    if (status == FL_OK)
        status = fl_engine_start_gpus(s->engine, (const fl_pipeline *const *)opts->pipelines,
                                      opts->pipeline_count, err);
    fl_scheduler_init(&s->service.scheduler, s->engine, listener->router, s->event, opts->memory);
    if (status == FL_OK)
        status = start(s, opts, err);
    if (status != FL_OK)
        fl_server_destroy(server);
    return status;
}

static void trim_buffers(void *engine)
{
    fl_engine_trim_buffers(*(fl_engine **)engine, fl_now() - BUFFERS_KEPT_UNUSED);
    malloc_trim(0); /* free() keeps the pages between live blocks, which no budget counts */
}

static void tick(fl_server *server)
{
    fl_background_post(server->reclaimer, trim_buffers, &server->engine, sizeof(fl_engine *));
    fl_service_expire(&server->service);
    fl_monitor_tick(&server->service.scheduler.monitor);
    if (server->log_interval > 0 && ++server->ticks % server->log_interval == 0)
        fl_service_log_verdict(&server->service, &server->queued_log);
    server->next_tick = fl_now() + FL_SECOND;
}

static long milliseconds_to_wait(const fl_server *server)
{
    int64_t due = server->http ? fl_http_deadline(server->http) : INT64_MAX;
    int64_t left = FL_MIN(due, server->next_tick) - fl_now();
    /* No event marks the moment when a transfer becomes stuck, so poll for it. */
    if (server->service.scheduler.delivery.transfers > 0)
        left = FL_MIN(left, FL_STUCK_MILLISECONDS / 2 * FL_MILLISECOND);
    return left > 0 ? left / FL_MILLISECOND + 1 : 0;
}

static json_t *stats_of(const void *service)
{
    return fl_service_stats(service);
}

static void answer_http(fl_server *server, bool readable)
{
    fl_http_source source = {&server->service.scheduler.monitor, stats_of, &server->service};
    if (server->http && (readable || fl_now() >= fl_http_deadline(server->http)))
        fl_http_run(server->http, &source);
}

fl_status fl_server_run(fl_server *server, int stop, fl_error *err)
{
    enum { STOP, EVENT, HTTP, ROUTER, ZAP };
    zmq_pollitem_t items[] = {
        [STOP] = {.fd = stop, .events = ZMQ_POLLIN},
        [EVENT] = {.fd = server->event, .events = ZMQ_POLLIN},
        [HTTP] = {.fd = server->http ? fl_http_descriptor(server->http) : -1, .events = ZMQ_POLLIN},
        [ROUTER] = {.socket = server->listener->router, .events = ZMQ_POLLIN},
        [ZAP] = {.socket = server->listener->zap_handler, .events = ZMQ_POLLIN},
    };
    int item_count = server->listener->zap_handler ? ZAP + 1 : ZAP;
    while (!items[STOP].revents) {
        if (zmq_poll(items, item_count, milliseconds_to_wait(server)) < 0 && errno != EINTR)
            return fl_fail(err, FL_ERR_IO, "cannot wait for clients: %s", zmq_strerror(errno));
        if (items[EVENT].revents)
            fl_event_clear(server->event);
        fl_listener_authenticate(server->listener, &server->queued_log);
        for (int i = 0; i < MESSAGES_PER_POLL && fl_service_receive(&server->service); i++)
            continue;
        if (fl_now() >= server->next_tick)
            tick(server);
        fl_scheduler_advance(&server->service.scheduler);
        divide_memory(server);
        answer_http(server, items[HTTP].revents);
    }
    return FL_OK;
}

void fl_server_destroy(fl_server **server)
{
    fl_server *s = *server;
    if (!s)
        return;
    fl_scheduler *scheduler = &s->service.scheduler;
    while (!TAILQ_EMPTY(&scheduler->sessions.all))
        fl_scheduler_remove_session(scheduler, TAILQ_FIRST(&scheduler->sessions.all));
    fl_listener_close(s->listener);
    fl_background_destroy(&s->reclaimer);
    scheduler->slots.reclaimer = NULL;
    fl_engine_destroy(&s->engine);
    fl_scheduler_free(scheduler);
    fl_arena_free(&s->service.arena);
    fl_close(&s->event);
    fl_background_destroy(&s->logger);
    free(s);
    *server = NULL;
}
