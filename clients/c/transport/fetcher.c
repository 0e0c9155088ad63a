#include "clients/c/transport/fetcher.h"

#include <assert.h>
#include <stdlib.h>

#include "clients/c/launcher/daemon.h"
#include "clients/c/transport/peers.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* How often the thread wakes to check its timers. Only reconnecting needs a short tick. */
enum { TICK_MILLISECONDS = 250, RECONNECTING_TICK_MILLISECONDS = 20 };

/* After this many events from one link, the other links and new requests get their turn. */
enum { EVENTS_PER_TURN = 16 };

/* The loader kills its own daemon after this many silent connections in a row: half a minute. */
enum { SILENCES_OF_A_FROZEN_DAEMON = 6 };

struct fl_fetcher {
    void *context;
    fl_batch_pool *pool;
    int wake;
    pthread_t thread;
    bool started;
    zmq_pollitem_t *items;
    fl_timer waits[FL_WAIT_KINDS];

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    bool stopping;
    bool has_daemon; /* the loader runs its own, and has no endpoints */
    fl_daemon daemon;
    fl_peers peers;
    fl_packets packets;

    /* A question is a request for statistics, paths or labels. There is one at a time. */
    bool asking;
    fl_message question;
    const fl_peer *asked; /* the daemon that it was sent to, or NULL */
    fl_buffer reply;
};

static void supervise_daemon(fl_fetcher *f)
{
    fl_peer *peer = f->peers.at;
    fl_error err;
    if (peer->silences >= SILENCES_OF_A_FROZEN_DAEMON) {
        fl_daemon_kill(&f->daemon);
        peer->silences = 0;
    }
    if (fl_daemon_check(&f->daemon, &err) != FL_OK)
        f->peers.fatal = err;
    /* Connecting too early would cost a whole retry interval of libzmq's. */
    if (!fl_daemon_is_serving(&f->daemon)) {
        peer->reopen_at = INT64_MAX;
        peer->silences = 0;
    } else if (peer->reopen_at == INT64_MAX) {
        peer->reopen_at = 0;
    }
}

static void send_question(fl_fetcher *f)
{
    if (f->asked && !f->asked->ready)
        f->asked = NULL;
    for (fl_peer *peer = f->peers.at; peer < f->peers.at + f->peers.count; peer++)
        if (f->asking && !f->asked && f->reply.size == 0 && peer->ready &&
            (f->question.type != FL_GET_LABELS || peer->sends_labels)) {
            f->asked = peer;
            fl_link_send(&peer->link, &f->question);
        }
}

static fl_message_type reply_type(fl_message_type question)
{
    return question == FL_LIST ? FL_PATHS : question == FL_GET_LABELS ? FL_LABELS : FL_REPORT;
}

/* The reply to an abandoned question may still come. */
static void take_reply(fl_fetcher *f, const fl_message *reply)
{
    fl_error ignored;
    if (!f->asking || reply->type != reply_type(f->question.type) ||
        reply->slice.start != f->question.slice.start)
        return;
    f->asked = NULL;
    if (fl_message_encode(reply, &f->reply, &ignored) != FL_OK)
        fl_buffer_free(&f->reply);
}

static void set_question(fl_fetcher *f, const fl_message *question)
{
    f->asking = question != NULL;
    f->question = question ? *question : (fl_message){0};
    f->asked = NULL;
    fl_buffer_free(&f->reply);
}

static void wait_for_events(fl_fetcher *f)
{
    int count = 0, tick = TICK_MILLISECONDS;
    f->items[count++] = (zmq_pollitem_t){.fd = f->wake, .events = ZMQ_POLLIN};
    f->items[count++] = (zmq_pollitem_t){.fd = fl_batch_pool_event(f->pool), .events = ZMQ_POLLIN};
    if (f->has_daemon && f->daemon.report >= 0)
        f->items[count++] = (zmq_pollitem_t){.fd = f->daemon.report, .events = ZMQ_POLLIN};
    for (const fl_peer *peer = f->peers.at; peer < f->peers.at + f->peers.count; peer++) {
        if (!peer->link.socket) {
            tick = RECONNECTING_TICK_MILLISECONDS;
            continue;
        }
        f->items[count++] = (zmq_pollitem_t){.socket = peer->link.socket, .events = ZMQ_POLLIN};
        f->items[count++] = (zmq_pollitem_t){.socket = peer->link.monitor, .events = ZMQ_POLLIN};
    }
    zmq_poll(f->items, count, tick);
    if (f->items[0].revents)
        fl_event_clear(f->wake);
    if (f->items[1].revents)
        fl_batch_pool_end_leases(f->pool);
    fl_batch_pool_trim(f->pool, fl_now() - FL_MAPPING_KEPT);
}

static void handle_event(fl_fetcher *f, fl_peer *peer, fl_link_event *event)
{
    pthread_mutex_lock(&f->lock);
    if (event->batch)
        f->daemon.deaths = 0;
    if (event->kind == FL_LINK_REPLY)
        take_reply(f, &event->message);
    fl_peers_handle_event(&f->peers, peer, event);
    pthread_mutex_unlock(&f->lock);
    pthread_cond_signal(&f->changed);
}

/* Copying and mapping happen here, outside the lock. */
static void handle_events(fl_fetcher *f)
{
    for (fl_peer *peer = f->peers.at; peer < f->peers.at + f->peers.count; peer++) {
        for (int i = 0; i < EVENTS_PER_TURN && peer->link.socket; i++) {
            fl_link_event event;
            fl_link_poll(&peer->link, &event);
            if (event.kind == FL_LINK_NONE)
                break;
            if (event.kind != FL_LINK_PROGRESS)
                handle_event(f, peer, &event);
        }
    }
}

/* False when the thread is to end. */
static bool make_requests(fl_fetcher *f)
{
    pthread_mutex_lock(&f->lock);
    bool was_agreed = f->peers.is_agreed;
    if (f->has_daemon && !f->stopping)
        supervise_daemon(f);
    bool running = !f->stopping && f->peers.fatal.status == FL_OK;
    if (running) {
        fl_peers_dispatch(&f->peers);
        if (fl_packets_dispatch(&f->packets, &f->peers, f->wake)) {
            fl_peers_dispatch(&f->peers);
            pthread_cond_signal(&f->changed);
        }
        send_question(f);
    }
    if (f->peers.is_agreed != was_agreed || f->peers.fatal.status != FL_OK)
        pthread_cond_signal(&f->changed);
    pthread_mutex_unlock(&f->lock);
    return running;
}

static void *run(void *argument)
{
    fl_fetcher *f = argument;
    while (make_requests(f)) {
        wait_for_events(f);
        handle_events(f);
    }
    for (int i = 0; i < f->peers.count; i++)
        fl_link_destroy(&f->peers.at[i].link);
    fl_batch_pool_trim(f->pool, INT64_MAX);
    return NULL;
}

static fl_status start(fl_fetcher *f, const fl_settings *settings, fl_sharing sharing,
                       fl_error *err)
{
    int count = FL_MAX(settings->endpoint_count, 1);
    f->peers.at = calloc(count, sizeof *f->peers.at);
    f->items = calloc(3 + 2 * count, sizeof *f->items);
    if (!f->peers.at || !f->items)
        return fl_fail_memory(err);
    FL_TRY(fl_batch_pool_new(&f->pool, err));
    FL_TRY(fl_event_open(&f->wake, err));
    FL_TRY(fl_context_new(&f->context, err));
    if ((f->has_daemon = settings->endpoint_count == 0))
        FL_TRY(fl_daemon_init(&f->daemon, settings, sharing, err));
    for (; f->peers.count < count; f->peers.count++) {
        fl_link *link = &f->peers.at[f->peers.count].link;
        *link = (fl_link){
            .context = f->context,
            .endpoint = f->has_daemon ? f->daemon.endpoint : settings->endpoints[f->peers.count],
            .keys = settings->options.keys,
            .recipe = f->has_daemon ? NULL : settings->options.recipe,
            .pool = f->pool,
            .waits = f->waits,
            .work_area = settings->gpu_limits.memory,
        };
    }
    FL_TRY(fl_thread_start(&f->thread, "feedline", run, f, err));
    f->started = true;
    return FL_OK;
}

fl_status fl_fetcher_new(const fl_settings *settings, fl_sharing sharing,
                         const fl_recipe_info *expected, fl_fetcher **fetcher, fl_error *err)
{
    fl_fetcher *f = *fetcher = malloc(sizeof *f);
    if (!f)
        return fl_fail_memory(err);
    *f = (fl_fetcher){.wake = -1,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .packets.totals.device = -1,
                      .peers.settings = settings,
                      .peers.requests = TAILQ_HEAD_INITIALIZER(f->peers.requests)};
    fl_condition_init(&f->changed);
    if ((f->peers.is_agreed = expected != NULL))
        f->peers.recipe_info = *expected;
    fl_status status = start(f, settings, sharing, err);
    if (status != FL_OK)
        fl_fetcher_destroy(fetcher);
    return status;
}

void fl_fetcher_destroy(fl_fetcher **fetcher)
{
    fl_fetcher *f = *fetcher;
    if (!f)
        return;
    if (f->started) {
        pthread_mutex_lock(&f->lock);
        f->stopping = true;
        pthread_mutex_unlock(&f->lock);
        fl_event_raise(f->wake);
        pthread_join(f->thread, NULL);
    }
    if (f->has_daemon)
        fl_daemon_leave(&f->daemon);
    fl_context_destroy(&f->context);
    fl_batch_requests_clear(&f->peers.requests);
    fl_packets_free(&f->packets);
    fl_batch_pool_close(&f->pool);
    fl_arena_free(&f->peers.arena);
    fl_close(&f->wake);
    fl_buffer_free(&f->reply);
    free(f->peers.at);
    free(f->items);
    free(f);
    *fetcher = NULL;
}

fl_status fl_fetcher_want(fl_fetcher *fetcher, const fl_slice *slices, int count, int64_t rank,
                          int64_t world_size, fl_error *err)
{
    assert(count <= FL_MAX_IN_FLIGHT);
    pthread_mutex_lock(&fetcher->lock);
    fetcher->peers.rank = rank;
    fetcher->peers.world_size = world_size;
    bool changed;
    fl_status status =
        fl_batch_requests_want(&fetcher->peers.requests, slices, count, &changed, err);
    pthread_mutex_unlock(&fetcher->lock);
    if (changed)
        fl_event_raise(fetcher->wake);
    return status;
}

void fl_fetcher_use_gpu(fl_fetcher *fetcher, int device)
{
    pthread_mutex_lock(&fetcher->lock);
    fl_packets_use_gpu(&fetcher->packets, &fetcher->peers, device);
    pthread_mutex_unlock(&fetcher->lock);
}

bool fl_fetcher_take_gpu_notice(fl_fetcher *fetcher, fl_error *notice)
{
    pthread_mutex_lock(&fetcher->lock);
    bool has_notice = fl_packets_take_notice(&fetcher->packets, notice);
    pthread_mutex_unlock(&fetcher->lock);
    return has_notice;
}

fl_gpu_totals fl_fetcher_gpu_totals(fl_fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    fl_gpu_totals totals = fetcher->packets.totals;
    pthread_mutex_unlock(&fetcher->lock);
    return totals;
}

/* Called with the lock held. False once the deadline has passed, or if no daemon can serve, which
 * sets `status`. */
static bool await_change(fl_fetcher *f, int64_t deadline, fl_status *status, fl_error *err)
{
    struct timespec until = fl_timespec(deadline);
    *status = fl_peers_check(&f->peers, err);
    return *status == FL_OK && pthread_cond_timedwait(&f->changed, &f->lock, &until) == 0;
}

fl_status fl_fetcher_recipe_info(fl_fetcher *fetcher, int64_t deadline, const fl_recipe_info **info,
                                 fl_error *err)
{
    fl_status status = FL_OK;
    pthread_mutex_lock(&fetcher->lock);
    while (!fetcher->peers.is_agreed && await_change(fetcher, deadline, &status, err))
        continue;
    *info = fetcher->peers.is_agreed ? &fetcher->peers.recipe_info : NULL;
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

/* Once its packet has come, the trainer waits for its own GPU, which counts as an upload. */
static void time_wait_for(fl_fetcher *f, const fl_batch_request *request, bool is_waiting)
{
    fl_timer_set(&f->waits[FL_WAIT_DAEMON], is_waiting && !request->has_packet);
    if (f->packets.totals.device >= 0)
        fl_timer_set(&f->waits[FEEDLINE_WAIT_UPLOAD], is_waiting && request->has_packet);
}

fl_status fl_fetcher_take(fl_fetcher *fetcher, fl_slice slice, int64_t deadline,
                          feedline_batch **batch, fl_error *err)
{
    fl_status status = FL_OK;
    pthread_mutex_lock(&fetcher->lock);
    fl_batch_request *request = fl_batch_requests_find(&fetcher->peers.requests, slice);
    assert(request);
    request->is_awaited |= deadline > 0;
    if (request->is_awaited && request->has_packet)
        fl_event_raise(fetcher->wake);
    do
        time_wait_for(fetcher, request, !request->answered && deadline > 0);
    while (!request->answered && await_change(fetcher, deadline, &status, err));
    time_wait_for(fetcher, request, false);
    if ((*batch = request->answered ? request->batch : NULL)) {
        fl_address_write(slice, fetcher->peers.recipe_info.fingerprints, (*batch)->address);
        fl_packets_count(&fetcher->packets, *batch, slice);
    }
    if (request->answered) {
        if (!request->batch)
            status = (*err = request->error).status;
        request->batch = NULL;
        fl_batch_requests_remove(&fetcher->peers.requests, request);
    }
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

fl_status fl_fetcher_ask(fl_fetcher *fetcher, const fl_message *question, int64_t deadline,
                         fl_buffer *reply, fl_error *err)
{
    assert(question->type == FL_STATS || question->type == FL_LIST ||
           question->type == FL_GET_LABELS);
    assert(!reply->data);
    fl_status status = FL_OK;
    pthread_mutex_lock(&fetcher->lock);
    if (!fetcher->asking || fetcher->question.type != question->type ||
        !fl_slice_equal(fetcher->question.slice, question->slice))
        set_question(fetcher, question);
    fl_event_raise(fetcher->wake);
    while (fetcher->reply.size == 0 && await_change(fetcher, deadline, &status, err))
        continue;
    if (fetcher->reply.size > 0) {
        *reply = fetcher->reply;
        fetcher->reply = (fl_buffer){0};
        set_question(fetcher, NULL);
    }
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

void fl_fetcher_time_wait(fl_fetcher *fetcher, feedline_wait wait)
{
    for (int kind = FEEDLINE_WAIT_TRANSFORM; kind < FL_WAIT_KINDS; kind++)
        fl_timer_set(&fetcher->waits[kind], kind == (int)wait);
}

fl_status fl_fetcher_check_daemon(fl_fetcher *fetcher, bool *serving, fl_error *err)
{
    pthread_mutex_lock(&fetcher->lock);
    fl_status status = fetcher->peers.fatal.status;
    *err = status == FL_OK ? fetcher->daemon.trouble : fetcher->peers.fatal;
    *serving = status == FL_OK && fl_daemon_is_serving(&fetcher->daemon);
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

fl_status fl_fetcher_start_preview(fl_fetcher *fetcher, const char *const *flags, int messages,
                                   pid_t *process, fl_error *err)
{
    assert(fetcher->has_daemon);
    pthread_mutex_lock(&fetcher->lock);
    fl_status status = fl_daemon_start_preview(&fetcher->daemon, flags, messages, process, err);
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

bool fl_fetcher_has_progressed(fl_fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    bool has_progressed = fetcher->has_daemon && fl_daemon_has_progressed(&fetcher->daemon);
    pthread_mutex_unlock(&fetcher->lock);
    return has_progressed;
}

void fl_fetcher_give_up(fl_fetcher *fetcher)
{
    bool changed;
    fl_error ignored;
    pthread_mutex_lock(&fetcher->lock);
    fl_batch_requests_want(&fetcher->peers.requests, NULL, 0, &changed, &ignored);
    set_question(fetcher, NULL);
    pthread_mutex_unlock(&fetcher->lock);
    fl_event_raise(fetcher->wake);
}

void fl_fetcher_explain(fl_fetcher *fetcher, fl_error *err)
{
    pthread_mutex_lock(&fetcher->lock);
    if (fetcher->has_daemon && !fl_daemon_is_serving(&fetcher->daemon))
        fl_daemon_explain(&fetcher->daemon, err);
    else
        fl_peers_explain(&fetcher->peers, err);
    fl_packets_explain(&fetcher->packets, &fetcher->peers, err);
    pthread_mutex_unlock(&fetcher->lock);
}
