#include "pipeline/storage/remote/transfers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "pipeline/storage/local.h"
#include "pipeline/storage/remote/known_redirects.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"
#include "pipeline/support/url.h"

#define MERGING_TIME (2 * FL_MILLISECOND)
#define LONGEST_REST (8 * FL_MILLISECOND)
#define CHECK_INTERVAL (25 * FL_MILLISECOND) /* for stragglers, stalls and cancellations */
#define FIRST_PAUSE (40 * FL_MILLISECOND)
#define LONGEST_PAUSE (3 * FL_SECOND)
#define LONGEST_RETRY_AFTER (3600 * FL_SECOND)
#define LONGEST_STALL (20 * FL_SECOND)
#define LEAST_STRAGGLING (150 * FL_MILLISECOND)
#define FIRST_USUAL_WAIT (250 * FL_MILLISECOND)
#define LOGGED_AFTER (3 * FL_SECOND)
#define LOG_INTERVAL (30 * FL_SECOND)
#define SPARES_KEPT (2 * FL_SECOND) /* after the last request */
#define NEVER INT64_MAX

enum {
    SPARES_SHARE = 6, /* of the memory */
    FIRST_USUAL_PROBE = 1 << 20,
    STRAGGLER_FACTOR = 4,
    /* Second attempts must not double the load on a store that is slow for everyone. So each takes
     * the credit of this many answers, or of as many checks, since all requests may be stalled. */
    ANSWERS_PER_HEDGE = 10,
    MAX_HEDGE_CREDIT = 16 * ANSWERS_PER_HEDGE,
    EVENTS = 128,
    BUSY_REQUESTS = 32,
    RESTS_PER_WAIT = 8,
};

typedef TAILQ_HEAD(request_list, fl_request) request_list;

struct fl_transfers {
    fl_transfers_opts opts;
    fl_client_settings settings;
    int event, poller;
    pthread_t thread;
    bool has_thread, has_curl;
    _Atomic int64_t reserved_bytes;
    _Atomic uint64_t oldest_sequence;
    atomic_bool lacks_memory; /* for a waiting request, at the last check */
    fl_spare_buffers spares;

    /* Under the lock. */
    request_list incoming;
    int64_t take_at; /* when the incoming requests are due */
    bool stopping;

    /* The thread's own. */
    CURLM *multi;
    request_list requests; /* waiting and running, in the order of their sequence numbers */
    fl_attempt *idle;
    fl_known_redirects redirects;
    int running, hedge_credit;
    bool has_backlog, has_had_answer, has_had_events;
    int64_t curl_due_at, check_at, log_at, touched_at, credited_at, busy_at;
    int64_t usual_wait;  /* for an answer's first byte: a moving average */
    int64_t usual_probe; /* the same for the bytes that a probe brings */
    unsigned random_state;
};

/* Attempts */

static void drop_attempt(fl_transfers *t, fl_attempt *attempt)
{
    fl_attempt **attempts = attempt->request->attempts;
    if (attempt == attempts[0])
        attempts[0] = attempts[1];
    attempts[1] = NULL;
    t->running -= !attempts[0];
    curl_multi_remove_handle(t->multi, attempt->curl);
    fl_attempt_clear(attempt);
    attempt->next_idle = t->idle;
    t->idle = attempt;
}

static void drop_attempts(fl_transfers *t, fl_request *request)
{
    while (request->attempts[0])
        drop_attempt(t, request->attempts[0]);
}

static void reserve(fl_transfers *t, fl_request *request, int64_t bytes)
{
    t->reserved_bytes += bytes - request->reserved_bytes;
    request->reserved_bytes = bytes;
}

static void drop_redirect(fl_request *request)
{
    free(request->redirect);
    request->redirect = NULL;
    request->redirects = 0;
    request->recalled = (fl_content){0};
}

static void end_request(fl_transfers *t, fl_request *request)
{
    drop_attempts(t, request);
    TAILQ_REMOVE(&t->requests, request, link);
    drop_redirect(request);
    reserve(t, request, (int64_t)request->body.size);
    if (request->is_probe && !request->wants_no_body && request->error.status == FL_OK)
        t->usual_probe += (request->reserved_bytes - t->usual_probe) / 8;
    pthread_mutex_lock(t->opts.lock);
    t->opts.traffic->in_flight--;
    request->on_end(request);
    pthread_mutex_unlock(t->opts.lock);
}

static fl_status start_attempt(fl_transfers *t, fl_request *request, fl_error *err)
{
    fl_attempt *attempt = t->idle ? t->idle : fl_attempt_new(&t->settings, &t->spares);
    if (!attempt)
        return fl_fail_memory(err);
    t->idle = attempt->next_idle;
    if (!request->has_started)
        fl_known_redirects_recall(&t->redirects, request);
    request->has_started = true;
    bool is_hedge = request->attempts[0] != NULL;
    request->attempts[is_hedge] = attempt;
    t->running += !is_hedge;
    if (fl_attempt_prepare(attempt, request, &t->settings, err) != FL_OK ||
        curl_multi_add_handle(t->multi, attempt->curl) != CURLM_OK) {
        drop_attempt(t, attempt);
        return fl_fail_memory(err);
    }
    int64_t bytes = request->end - request->start;
    reserve(t, request, request->is_probe ? FL_MIN(bytes, t->usual_probe) : bytes);
    pthread_mutex_lock(t->opts.lock);
    t->opts.traffic->requests++;
    t->opts.traffic->hedges += is_hedge;
    pthread_mutex_unlock(t->opts.lock);
    return FL_OK;
}

/* Failures */

static int64_t patience(const fl_transfers *t)
{
    return t->has_had_answer ? t->opts.patience : t->opts.first_patience;
}

static int64_t pause_after(fl_transfers *t, const fl_attempt *attempt)
{
    int64_t most = FL_MIN(FIRST_PAUSE << FL_MIN(attempt->request->failures, 16), LONGEST_PAUSE);
    int64_t pause = most / 2 + most / 2 / 1024 * (rand_r(&t->random_state) % 1024);
    curl_off_t seconds = 0;
    if (attempt->answered_at)
        curl_easy_getinfo(attempt->curl, CURLINFO_RETRY_AFTER, &seconds);
    return pause + FL_MIN(FL_MAX(seconds, 0), LONGEST_RETRY_AFTER / FL_SECOND) * FL_SECOND;
}

/* The URL's other parts may hold secrets. */
static void name_server(const fl_attempt *attempt, char *out, size_t out_size)
{
    const fl_request *request = attempt->request;
    const char *url = request->redirect ? request->redirect : attempt->url;
    const char *host = fl_url_host(url);
    int length = (int)(url + fl_url_origin_length(url) - host);
    if (request->s3)
        snprintf(out, out_size, "s3://%s at %.*s", request->bucket, length, host);
    else
        snprintf(out, out_size, "%.*s", length, host);
}

static void note_retry(fl_transfers *t, const fl_request *request, const char *server)
{
    fl_traffic *traffic = t->opts.traffic;
    pthread_mutex_lock(t->opts.lock);
    traffic->retries++;
    snprintf(traffic->last_failure, sizeof traffic->last_failure, "%.255s", request->error.message);
    snprintf(traffic->outage, sizeof traffic->outage, "%s: %.255s", server, request->error.message);
    pthread_mutex_unlock(t->opts.lock);
    int64_t now = fl_now();
    if (now >= t->log_at && request->not_before - request->submitted_at > LOGGED_AFTER) {
        t->log_at = now + LOG_INTERVAL;
        fl_log_line(t->opts.log, "remote storage is failing, and requests are tried again: %s",
                    request->error.message);
    }
}

/* The request's error says why the attempt failed. */
static void retry(fl_transfers *t, fl_attempt *attempt)
{
    fl_request *request = attempt->request;
    int64_t now = fl_now(), deadline = request->submitted_at + patience(t);
    request->not_before = now + pause_after(t, attempt);
    char server[250];
    name_server(attempt, server, sizeof server);
    drop_attempt(t, attempt);
    if (request->attempts[0])
        return;
    if (request->is_awaited && request->not_before > deadline) {
        fl_error_append(&request->error, "; gave up after %d tr%s in %.0f s", request->failures + 1,
                        request->failures ? "ies" : "y", fl_seconds(now - request->submitted_at));
        end_request(t, request);
        return;
    }
    request->failures++;
    fl_known_redirects_learn(&t->redirects, request);
    drop_redirect(request); /* it may have been signed for a short time only */
    reserve(t, request, 0);
    t->check_at = FL_MIN(t->check_at, request->not_before);
    note_retry(t, request, server);
}

/* Answers */

static void add_hedge_credit(fl_transfers *t)
{
    t->hedge_credit = FL_MIN(t->hedge_credit + 1, MAX_HEDGE_CREDIT);
}

static void report_progress(fl_transfers *t, const fl_attempt *attempt)
{
    if (t->opts.progress_file && attempt->request->is_awaited &&
        attempt->heard_at - t->touched_at > CHECK_INTERVAL) {
        t->touched_at = attempt->heard_at;
        fl_local_touch(t->opts.progress_file);
    }
}

static void count_attempt(fl_transfers *t, const fl_attempt *attempt, size_t bytes, bool is_answer)
{
    fl_traffic *traffic = t->opts.traffic;
    int64_t wait = attempt->answered_at - attempt->began_at;
    pthread_mutex_lock(t->opts.lock);
    traffic->bytes += (int64_t)bytes;
    if (is_answer) {
        traffic->answers++;
        *traffic->outage = '\0';
        traffic->receiving += attempt->heard_at - attempt->answered_at;
        fl_latencies_add(&traffic->first_byte, wait);
    }
    pthread_mutex_unlock(t->opts.lock);
    if (is_answer) {
        t->has_had_answer = true;
        t->usual_wait += (wait - t->usual_wait) / 16;
        add_hedge_credit(t);
        report_progress(t, attempt); /* also if it says that there is no such object */
    }
}

static void conclude(fl_transfers *t, fl_attempt *attempt, CURLcode result)
{
    fl_request *request = attempt->request;
    size_t bytes = attempt->body.size;
    fl_attempt_outcome outcome = fl_attempt_conclude(attempt, result);
    if (outcome == FL_ATTEMPT_ENDS_REQUEST && !fl_known_redirects_learn(&t->redirects, request)) {
        fl_spare_buffers_give(&t->spares, &request->body);
        request->content = (fl_content){0};
        drop_redirect(request);
        outcome = FL_ATTEMPT_REDIRECTED; /* back to its own target */
    }
    count_attempt(t, attempt, bytes, outcome == FL_ATTEMPT_ENDS_REQUEST && attempt->answered_at);
    if (outcome == FL_ATTEMPT_ENDS_REQUEST)
        end_request(t, request);
    else if (outcome == FL_ATTEMPT_FAILED)
        retry(t, attempt);
    else
        drop_attempts(t, request);
    if (outcome == FL_ATTEMPT_REDIRECTED || t->has_backlog)
        t->check_at = 0;
}

/* Removing a handle also removes its message, so a request's two attempts never both conclude. */
static void collect_answers(fl_transfers *t)
{
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(t->multi, &left));) {
        char *attempt;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &attempt);
        conclude(t, (fl_attempt *)attempt, message->data.result);
    }
}

/* Looking at each request in turn */

/* The first attempt stays, since the server may just be slow. A second that straggles too is
 * replaced, each time after twice as long. */
static void hedge_if_straggling(fl_transfers *t, fl_request *request, int64_t now)
{
    fl_attempt *first = request->attempts[0], *second = request->attempts[1];
    int64_t silence = now - FL_MAX(first->heard_at, second ? second->heard_at : 0);
    int64_t limit = FL_MAX(LEAST_STRAGGLING, STRAGGLER_FACTOR * t->usual_wait);
    if (t->hedge_credit < ANSWERS_PER_HEDGE || silence >> FL_MIN(request->hedges, 8) < limit)
        return;
    if (second)
        drop_attempt(t, second);
    request->hedges++;
    t->hedge_credit -= ANSWERS_PER_HEDGE;
    start_attempt(t, request, &(fl_error){0}); /* without it, the first still runs */
}

static void check_running(fl_transfers *t, fl_request *request, int64_t now)
{
    fl_attempt *attempt = request->attempts[0];
    int64_t silence = now - attempt->heard_at;
    if (fl_response_has_content(&attempt->head)) /* the bytes of an outage's page do not count */
        report_progress(t, attempt);
    if (silence <= FL_MIN(LONGEST_STALL, patience(t))) {
        hedge_if_straggling(t, request, now);
        return;
    }
    fl_error_set(&request->error, FL_ERR_IO, "the server has sent nothing for %.0f s",
                 fl_seconds(silence));
    count_attempt(t, attempt, attempt->body.size, false);
    retry(t, attempt);
}

static bool has_memory_for(const fl_transfers *t, const fl_request *request)
{
    return request->sequence <= t->oldest_sequence ||
           (size_t)t->reserved_bytes + t->spares.max_bytes < *t->opts.max_bytes;
}

/* Once the disk cache has the dataset, there may never be another request. Gives the time at which
 * to call it again. */
static int64_t free_idle_spares(fl_transfers *t, int64_t now)
{
    if (now < t->busy_at + SPARES_KEPT)
        return t->busy_at + SPARES_KEPT;
    t->spares.max_bytes = 0; /* for the answers that are still held */
    fl_spare_buffers_free(&t->spares);
    return NEVER;
}

static void check_requests(fl_transfers *t)
{
    int64_t now = fl_now();
    t->has_backlog = false;
    t->lacks_memory = false;
    if (TAILQ_EMPTY(&t->requests)) {
        t->check_at = free_idle_spares(t, now);
        return;
    }
    t->busy_at = now;
    t->check_at = now + CHECK_INTERVAL;
    t->spares.max_bytes = *t->opts.max_bytes / SPARES_SHARE;
    if (now - t->credited_at >= CHECK_INTERVAL) {
        t->credited_at = now;
        add_hedge_credit(t);
    }
    for (fl_request *request = TAILQ_FIRST(&t->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->is_cancelled) {
            fl_error_set(&request->error, FL_ERR_REFUSED, "cancelled");
            end_request(t, request);
        } else if (request->attempts[0]) {
            check_running(t, request, now);
        } else if (request->not_before > now) {
            t->check_at = FL_MIN(t->check_at, request->not_before);
        } else if (t->running >= t->opts.max_running) {
            t->has_backlog = true;
        } else if (!has_memory_for(t, request)) {
            t->has_backlog = true;
            t->lacks_memory = true;
        } else if (start_attempt(t, request, &request->error) != FL_OK) {
            end_request(t, request);
        }
    }
}

/* The thread */

static int on_socket(CURL *curl, curl_socket_t socket, int what, void *context, void *unused)
{
    (void)curl, (void)unused;
    const fl_transfers *t = context;
    struct epoll_event event = {.events = (what & CURL_POLL_IN ? EPOLLIN : 0) |
                                          (what & CURL_POLL_OUT ? EPOLLOUT : 0),
                                .data.fd = socket};
    /* A socket that cannot be watched looks like a stall, and its request is tried again. */
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(t->poller, EPOLL_CTL_DEL, socket, NULL);
    else if (epoll_ctl(t->poller, EPOLL_CTL_ADD, socket, &event) != 0)
        epoll_ctl(t->poller, EPOLL_CTL_MOD, socket, &event);
    return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *context)
{
    (void)multi;
    fl_transfers *t = context;
    t->curl_due_at = milliseconds < 0 ? NEVER : fl_now() + milliseconds * FL_MILLISECOND;
    return 0;
}

/* Waking for every packet would cost more than the packets do. So while many requests run, the
 * thread rests for a small part of their latency whenever it has emptied the sockets. That takes
 * several rounds, since libcurl may read only one buffer or TLS record at a time. */
static int await_events(fl_transfers *t, int64_t until, struct epoll_event events[EVENTS])
{
    if (t->running >= BUSY_REQUESTS) {
        int count = t->has_had_events ? epoll_wait(t->poller, events, EVENTS, 0) : 0;
        if (count > 0)
            return count;
        int64_t rest = FL_MIN(t->usual_wait / RESTS_PER_WAIT, LONGEST_REST);
        fl_sleep(FL_MAX(FL_MIN(rest, until - fl_now()), 0));
    }
    int64_t wait = FL_MIN(FL_MAX(until - fl_now(), 0), 3600 * FL_SECOND);
    return epoll_wait(t->poller, events, EVENTS,
                      (int)((wait + FL_MILLISECOND - 1) / FL_MILLISECOND));
}

static void serve_sockets(fl_transfers *t, int64_t until)
{
    struct epoll_event events[EVENTS];
    int running, count = await_events(t, until, events);
    t->has_had_events = count > 0;
    for (const struct epoll_event *e = events; e < events + count; e++) {
        int happened = (e->events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                       (e->events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                       (e->events & EPOLLERR ? CURL_CSELECT_ERR : 0);
        if (e->data.fd == t->event)
            fl_event_clear(t->event);
        else
            curl_multi_socket_action(t->multi, e->data.fd, happened, &running);
    }
    if (fl_now() >= t->curl_due_at) {
        /* libcurl sets its timer only when the time changes, and may find us a little early. */
        t->curl_due_at = t->running > 0 ? fl_now() + CHECK_INTERVAL : NEVER;
        curl_multi_socket_action(t->multi, CURL_SOCKET_TIMEOUT, 0, &running);
    }
    collect_answers(t);
}

/* With the lock held. */
static void take_incoming(fl_transfers *t)
{
    for (fl_request *request; (request = TAILQ_FIRST(&t->incoming));) {
        TAILQ_REMOVE(&t->incoming, request, link);
        request->is_taken = true;
        fl_request *earlier = TAILQ_LAST(&t->requests, request_list);
        while (earlier && earlier->sequence > request->sequence)
            earlier = TAILQ_PREV(earlier, request_list, link);
        if (earlier)
            TAILQ_INSERT_AFTER(&t->requests, earlier, request, link);
        else
            TAILQ_INSERT_HEAD(&t->requests, request, link);
    }
    t->take_at = NEVER;
    t->check_at = 0;
}

static void *run(void *argument)
{
    fl_transfers *t = argument;
    for (bool stopping = false; !stopping;) {
        pthread_mutex_lock(t->opts.lock);
        if ((stopping = t->stopping) || fl_now() >= t->take_at)
            take_incoming(t);
        int64_t take_at = t->take_at;
        pthread_mutex_unlock(t->opts.lock);
        for (fl_request *r = TAILQ_FIRST(&t->requests); stopping && r; r = TAILQ_NEXT(r, link))
            r->is_cancelled = true;
        if (fl_now() >= t->check_at)
            check_requests(t);
        if (!stopping)
            serve_sockets(t, FL_MIN(FL_MIN(take_at, t->check_at), t->curl_due_at));
    }
    return NULL;
}

/* The callers' side */

static void wake_thread_by(fl_transfers *t, int64_t due)
{
    if (due < t->take_at) {
        t->take_at = due;
        fl_event_raise(t->event);
    }
}

void fl_transfers_submit(fl_transfers *transfers, fl_request *request)
{
    request->submitted_at = fl_now();
    TAILQ_INSERT_TAIL(&transfers->incoming, request, link);
    transfers->opts.traffic->in_flight++;
    wake_thread_by(transfers, request->submitted_at + (request->is_awaited ? 0 : MERGING_TIME));
}

void fl_transfers_set_oldest_sequence(fl_transfers *transfers, uint64_t sequence)
{
    transfers->oldest_sequence = sequence;
    if (transfers->lacks_memory)
        wake_thread_by(transfers, fl_now() + MERGING_TIME);
}

void fl_transfers_free_body(fl_transfers *transfers, fl_request *request)
{
    reserve(transfers, request, 0);
    fl_spare_buffers_give(&transfers->spares, &request->body);
}

static fl_status start(fl_transfers *t, fl_error *err)
{
    FL_TRY(fl_client_settings_find(&t->settings, err));
    FL_TRY(fl_event_open(&t->event, err));
    struct epoll_event woken = {.events = EPOLLIN, .data.fd = t->event};
    if ((t->poller = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(t->poller, EPOLL_CTL_ADD, t->event, &woken) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot open a descriptor: %m");
    t->has_curl = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (!t->has_curl || !(t->multi = curl_multi_init()))
        return fl_fail(err, FL_ERR_IO, "cannot start libcurl");
    curl_multi_setopt(t->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(t->multi, CURLMOPT_SOCKETDATA, t);
    curl_multi_setopt(t->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(t->multi, CURLMOPT_TIMERDATA, t);
    /* By default it would close connections whenever few requests run. */
    curl_multi_setopt(t->multi, CURLMOPT_MAXCONNECTS, 2L * t->opts.max_running);
    FL_TRY(fl_thread_start(&t->thread, "transfers", run, t, err));
    t->has_thread = true;
    return FL_OK;
}

fl_status fl_transfers_new(const fl_transfers_opts *opts, fl_transfers **transfers, fl_error *err)
{
    fl_transfers *t = *transfers = malloc(sizeof *t);
    if (!t)
        return fl_fail_memory(err);
    *t = (fl_transfers){.opts = *opts,
                        .event = -1,
                        .poller = -1,
                        .incoming = TAILQ_HEAD_INITIALIZER(t->incoming),
                        .take_at = NEVER,
                        .requests = TAILQ_HEAD_INITIALIZER(t->requests),
                        .hedge_credit = MAX_HEDGE_CREDIT,
                        .curl_due_at = NEVER,
                        .usual_wait = FIRST_USUAL_WAIT,
                        .usual_probe = FIRST_USUAL_PROBE,
                        .random_state = (unsigned)fl_now() ^ (unsigned)getpid()};
    fl_status status = start(t, err);
    if (status != FL_OK)
        fl_transfers_destroy(transfers);
    return status;
}

void fl_transfers_destroy(fl_transfers **transfers)
{
    fl_transfers *t = *transfers;
    if (!t)
        return;
    if (t->has_thread) {
        pthread_mutex_lock(t->opts.lock);
        t->stopping = true;
        pthread_mutex_unlock(t->opts.lock);
        fl_event_raise(t->event);
        pthread_join(t->thread, NULL);
    }
    for (fl_attempt *attempt; (attempt = t->idle);) {
        t->idle = attempt->next_idle;
        fl_attempt_destroy(&attempt);
    }
    if (t->multi)
        curl_multi_cleanup(t->multi);
    if (t->has_curl)
        curl_global_cleanup();
    fl_close(&t->poller);
    fl_close(&t->event);
    fl_spare_buffers_free(&t->spares);
    fl_known_redirects_free(&t->redirects);
    free(t->settings.token_header);
    free(t);
    *transfers = NULL;
}
