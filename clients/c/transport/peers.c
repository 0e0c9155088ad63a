#include "clients/c/transport/peers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "clients/c/transport/recipe_info.h"
#include "pipeline/support/clock.h"

#define RETRY_AFTER_LOSS (20 * FL_MILLISECOND)
/* Longer, so as not to flood the name server. A name may resolve later, as when a container is
 * still starting. */
#define RETRY_AFTER_NO_ADDRESS (FL_SECOND / 2)
#define RETRY_AFTER_REFUSAL (2 * FL_SECOND)
/* How long the first daemon to answer waits for the rest, so that a mismatch shows early. */
#define TIME_TO_COMPARE FL_SECOND
/* The longest epoch. Adding the last step's padding to it cannot overflow. */
#define MAX_LENGTH (UINT64_C(1) << 62)

/* How long a daemon is avoided after it failed or was late. Every request to a hanging daemon
 * stalls the trainer, so the time doubles for as long as the daemon stays late. */
#define DISTRUST (10 * FL_SECOND)

/* A request is overdue this long after its daemon's usual speed would have answered it. The margin
 * doubles each time the request is moved. */
#define OVERDUE (3 * FL_SECOND)

/* The leases that a trainer may hold: the batch in use, the one before it, and two in a queue. */
enum { HELD_LEASES = 4 };

enum { MAX_DOUBLINGS = 16, MAX_DISTRUST_DOUBLINGS = 5 };

/* The list of requests */

fl_batch_request *fl_batch_requests_find(const fl_batch_requests *requests, fl_slice slice)
{
    fl_batch_request *request;
    TAILQ_FOREACH (request, requests, link)
        if (request->wanted && fl_slice_equal(request->slice, slice))
            break;
    return request;
}

static bool is_among(fl_slice slice, const fl_slice *slices, int count)
{
    for (int i = 0; i < count; i++)
        if (fl_slice_equal(slice, slices[i]))
            return true;
    return false;
}

fl_status fl_batch_requests_want(fl_batch_requests *requests, const fl_slice *slices, int count,
                                 bool *changed, fl_error *err)
{
    fl_batch_request *request;
    *changed = false;
    TAILQ_FOREACH (request, requests, link) {
        request->wanted = request->wanted && is_among(request->slice, slices, count);
        *changed |= !request->wanted;
    }
    for (int i = 0; i < count; i++) {
        if (fl_batch_requests_find(requests, slices[i]))
            continue;
        if (!(request = calloc(1, sizeof *request)))
            return fl_fail_memory(err);
        request->slice = slices[i];
        request->wanted = *changed = true;
        TAILQ_INSERT_TAIL(requests, request, link);
    }
    return FL_OK;
}

void fl_batch_requests_remove(fl_batch_requests *requests, fl_batch_request *request)
{
    TAILQ_REMOVE(requests, request, link);
    feedline_batch_release(&request->batch);
    free(request);
}

void fl_batch_requests_clear(fl_batch_requests *requests)
{
    for (fl_batch_request *request = TAILQ_FIRST(requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        fl_batch_requests_remove(requests, request);
    }
}

/* Routing requests to daemons */

static bool is_trusted(const fl_peer *peer, int64_t now)
{
    return peer->ready && now >= peer->distrusted_until;
}

static bool has_other_trusted(const fl_peers *peers, const fl_peer *peer, int64_t now)
{
    for (const fl_peer *other = peers->at; other < peers->at + peers->count; other++)
        if (other != peer && is_trusted(other, now))
            return true;
    return false;
}

/* The daemon that should answer soonest. An idle daemon's batch time decays at each call, so that
 * one which was slow once is tried again. */
static fl_peer *choose_peer(fl_peers *peers, int64_t now)
{
    bool has_trusted = has_other_trusted(peers, NULL, now);
    fl_peer *best = NULL;
    double soonest = 0;
    for (fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        double wait = (peer->owed + 1) * FL_MAX(peer->batch_time, 1);
        if ((has_trusted ? is_trusted(peer, now) : peer->ready) && (!best || wait < soonest)) {
            best = peer;
            soonest = wait;
        }
        if (peer->owed == 0)
            peer->batch_time *= 0.99;
    }
    return best;
}

/* A trainer that keeps many batches gets copies, so that the daemon can reuse its slots. */
static bool may_take_lease(const fl_peers *peers, const fl_peer *peer)
{
    int held = fl_batch_pool_leases(peer->link.pool);
    const fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        held -= request->batch && request->batch->mapped;
    return held <= HELD_LEASES;
}

static bool takes_packet(const fl_peers *peers, const fl_batch_request *request)
{
    return peers->takes_packets && !request->refuses_packet;
}

static void send_request(fl_peers *peers, fl_batch_request *request, int64_t now)
{
    fl_peer *peer = request->peer = choose_peer(peers, now);
    if (!peer)
        return;
    peer->owed++;
    request->id = ++peers->last_id;
    request->asked_at = now;
    double expected = 2 * peer->owed * peer->batch_time;
    request->due_at = now + (int64_t)expected + (OVERDUE << FL_MIN(request->moves, MAX_DOUBLINGS));
    const char *names[FL_MAX_ASKED_FIELDS + 1];
    fl_texts fields = fl_recipe_info_fields_to_request(&peers->recipe_info, peers->settings, names);
    fl_link_send(&peer->link, &(fl_message){.type = FL_GET,
                                            .id = request->id,
                                            .slice = request->slice,
                                            .fields = fields,
                                            .own_sizes = peers->settings->options.own_sizes != 0,
                                            .packet = takes_packet(peers, request),
                                            .rank = (uint64_t)peers->rank,
                                            .world_size = (uint64_t)peers->world_size,
                                            .slot = may_take_lease(peers, peer)});
}

static void cancel_request(fl_batch_request *request)
{
    request->peer->owed--;
    fl_link_send(&request->peer->link, &(fl_message){.type = FL_CANCEL, .id = request->id});
    request->peer = NULL;
}

/* Several requests that become overdue together count as one delay. */
static void distrust_for_lateness(fl_peer *peer, int64_t now)
{
    if (now < peer->distrusted_until)
        return;
    peer->distrusted_until = now + (DISTRUST << peer->times_late);
    peer->times_late = FL_MIN(peer->times_late + 1, MAX_DISTRUST_DOUBLINGS);
}

/* Cancels the unwanted requests, moves the overdue ones, and sends those that no daemon has. */
static void assign_requests(fl_peers *peers)
{
    int64_t now = fl_now();
    for (fl_batch_request *request = TAILQ_FIRST(&peers->requests), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, link);
        /* A daemon whose storage hangs still answers pings. */
        bool overdue =
            request->peer && now > request->due_at && has_other_trusted(peers, request->peer, now);
        if (overdue) {
            distrust_for_lateness(request->peer, now);
            request->moves++;
        }
        if (request->peer && (overdue || !request->wanted))
            cancel_request(request);
        if (!request->wanted)
            fl_batch_requests_remove(&peers->requests, request);
    }
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE unlinks. */
        if (!request->peer && !request->answered && !request->has_packet)
            send_request(peers, request, now);
}

static void update_batch_time(fl_peer *peer, const fl_batch_request *request, int64_t now)
{
    double taken = (double)(now - FL_MAX(request->asked_at, peer->last_answer));
    peer->batch_time += (taken - peer->batch_time) / (peer->last_answer ? 4 : 1);
    peer->last_answer = now;
    peer->times_late = 0;
}

/* Whether another daemon might succeed. An error in the recipe or the data would recur there. */
static bool is_host_failure(fl_status status)
{
    return status == FL_ERR_IO || status == FL_ERR_MISSING || status == FL_ERR_MEMORY;
}

/* The packet is kept for the GPU. If that has failed since the request was sent, the request is
 * sent again. If it was sent again already, it fails. */
static void take_packet(const fl_peers *peers, fl_peer *sender, fl_batch_request *request)
{
    request->sender = sender;
    request->answered = request->refuses_packet;
    if ((request->has_packet = takes_packet(peers, request)))
        return;
    feedline_batch_release(&request->batch);
    request->refuses_packet = true;
    fl_fail(&request->error, FL_ERR_PROTOCOL, "the daemon sent a packet that was not asked for");
}

/* Stores the batch or the error in its request, unless another daemon should be asked instead. */
static void take_answer(fl_peers *peers, fl_peer *peer, fl_link_event *event)
{
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->peer == peer && request->id == event->message.id)
            break;
    if (!request) {
        feedline_batch_release(&event->batch); /* it was sent before the cancellation arrived */
        return;
    }
    int64_t now = fl_now();
    peer->owed--;
    request->peer = NULL;
    request->answered = true;
    if ((request->batch = event->batch)) {
        update_batch_time(peer, request, now);
        if (request->batch->gpu.packet_tensors)
            take_packet(peers, peer, request);
        return;
    }
    request->error = event->error;
    if (is_host_failure(event->error.status)) {
        peer->distrusted_until = now + DISTRUST;
        request->answered = ++request->moves > peers->count || !has_other_trusted(peers, peer, now);
    }
}

/* Checking that the daemons agree */

/* The name of a default on which two daemons disagree, or NULL. The fingerprints leave these out,
 * but ranks that took them from different daemons would repeat samples or take unequal steps. */
static const char *default_difference(const fl_settings *settings, const fl_recipe_info *a,
                                      const fl_recipe_info *b)
{
    if (settings->options.seed < 0 && a->seed != b->seed)
        return "seed";
    if (settings->options.batch_size == 0 && a->batch_size != b->batch_size)
        return "batch_size";
    return settings->last_batch < 0 && a->last_batch != b->last_batch ? "last_batch" : NULL;
}

static fl_status compare_with_first(const fl_peers *peers, const fl_recipe_info *info,
                                    fl_error *err)
{
    const fl_recipe_info *first = &peers->recipe_info;
    const char *other =
        peers->is_agreed ? "this loader began with" : peers->first_peer->link.endpoint.url;
    /* A daemon of release 0.1.0 knows only the former fingerprint of the dataset. */
    fl_fingerprints expected = first->fingerprints, got = info->fingerprints;
    if (got.dataset == first->former_dataset || info->former_dataset == expected.dataset)
        got.dataset = expected.dataset;
    const char *difference = fl_fingerprints_difference(got, expected);
    if (difference)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it serves another %s than %s (its fingerprint differs)", difference, other);
    /* The loader checks the first daemon's fields itself. */
    if (fl_recipe_info_check_fields(first, peers->settings, err) == FL_OK)
        FL_TRY(fl_recipe_info_check_fields(info, peers->settings, err));
    if (info->pillow != first->pillow)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it resizes as Pillow %" PRIu64 " does, unlike %s (Pillow %" PRIu64
                       "); give every daemon the same `pillow`, which is 12 in release 0.1.0",
                       info->pillow,
                       peers->is_agreed ? "the daemon that this loader began with" : other,
                       first->pillow);
    if (!peers->is_agreed && (difference = default_difference(peers->settings, info, first)))
        return fl_fail(err, FL_ERR_MISMATCH, "its %s differs from that of %s; give the loader one",
                       difference, other);
    return FL_OK;
}

static fl_status compare_recipe_info(fl_peers *peers, const fl_peer *peer,
                                     const fl_recipe_info *info, fl_error *err)
{
    if (info->length < 1 || info->length > MAX_LENGTH || info->batch_size < 1 ||
        info->batch_size > FL_MAX_BATCH || !fl_runs_are_valid(&info->runs, info->length))
        return fl_fail(err, FL_ERR_PROTOCOL, "its epoch or batch size is not valid");
    if (peers->first_peer || peers->is_agreed)
        return compare_with_first(peers, info, err);
    peers->first_peer = peer;
    peers->first_answer_at = fl_now();
    return fl_recipe_info_copy(info, &peers->arena, &peers->recipe_info, err);
}

/* Connecting and reconnecting */

static void disconnect(fl_peers *peers, fl_peer *peer, const fl_error *why, bool refused)
{
    fl_link_close(&peer->link);
    peer->ready = false;
    peer->owed = 0;
    peer->refused = refused;
    peer->last_error = *why;
    peer->outage.status = FL_OK;
    peer->silences += why->status == FL_ERR_TIMEOUT;
    bool tried_all = peer->link.address_count > 1 && !peer->link.lookup;
    peer->reopen_at = fl_now() + (refused     ? RETRY_AFTER_REFUSAL
                                  : tried_all ? RETRY_AFTER_NO_ADDRESS
                                              : RETRY_AFTER_LOSS);
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->peer == peer)
            request->peer = NULL;
    /* At the start a refusal is a mistake to report; later the run goes on if others can serve. */
    if (refused && !peers->is_agreed) {
        peers->fatal = *why;
        fl_error_context(&peers->fatal, "%s", peer->link.endpoint.url);
    }
}

void fl_peers_handle_event(fl_peers *peers, fl_peer *peer, fl_link_event *event)
{
    if (event->kind == FL_LINK_WELCOME &&
        compare_recipe_info(peers, peer, &event->message.recipe_info, &event->error) != FL_OK)
        event->kind = FL_LINK_REFUSED;
    if (event->kind == FL_LINK_WELCOME) {
        peer->ready = true;
        peer->refused = false;
        peer->sends_labels = event->message.recipe_info.sends_labels;
        peer->runs_in_trainer = event->message.recipe_info.runs_in_trainer;
        peer->sends_packets = event->message.recipe_info.sends_packets;
        peer->silences = 0;
    } else if (event->kind == FL_LINK_ANSWER) {
        take_answer(peers, peer, event);
    } else if (event->kind == FL_LINK_PONG) {
        peer->outage.status = FL_OK;
        if (event->message.text)
            fl_error_set(&peer->outage, FL_ERR_IO, "its storage is failing: %s",
                         event->message.text);
    } else if (event->kind == FL_LINK_LOST || event->kind == FL_LINK_REFUSED) {
        disconnect(peers, peer, &event->error, event->kind == FL_LINK_REFUSED);
    }
}

static void reconnect(fl_peers *peers, fl_peer *peer, int64_t now)
{
    bool found;
    fl_error err;
    if (fl_link_find_address(&peer->link, &found, &peer->lookup_error) != FL_OK)
        peer->reopen_at = now + RETRY_AFTER_NO_ADDRESS;
    if (!found)
        return;
    peer->lookup_error.status = FL_OK;
    if (fl_link_open(&peer->link, &err) != FL_OK)
        disconnect(peers, peer, &err, true);
}

void fl_peers_dispatch(fl_peers *peers)
{
    int64_t now = fl_now();
    bool all_ready = true;
    for (fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        if (!peer->link.socket && now >= peer->reopen_at)
            reconnect(peers, peer, now);
        all_ready &= peer->ready;
    }
    peers->is_agreed |=
        peers->first_peer && (all_ready || now - peers->first_answer_at >= TIME_TO_COMPARE);
    assign_requests(peers);
}

fl_status fl_peers_check(const fl_peers *peers, fl_error *err)
{
    if (peers->fatal.status != FL_OK) {
        *err = peers->fatal;
        return err->status;
    }
    for (int i = 0; i < peers->count; i++)
        if (!peers->at[i].refused)
            return FL_OK;
    *err = peers->at->last_error;
    return fl_error_context(err, "%s", peers->at->link.endpoint.url);
}

static const char *describe_state(const fl_peer *peer)
{
    if (peer->outage.status != FL_OK)
        return peer->outage.message;
    if (peer->ready)
        return "it is alive but slow; is its storage answering?";
    if (peer->lookup_error.status != FL_OK)
        return peer->lookup_error.message;
    if (peer->last_error.status != FL_OK)
        return peer->last_error.message;
    return peer->link.address_count == 0 ? "the lookup of its name has not ended"
                                         : "it does not answer";
}

void fl_peers_explain(const fl_peers *peers, fl_error *err)
{
    for (const fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++)
        if (!peer->ready || peer->owed > 0)
            fl_error_append(err, "; %s: %s", peer->link.endpoint.url, describe_state(peer));
}
