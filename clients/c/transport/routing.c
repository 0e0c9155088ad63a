#include "clients/c/transport/routing.h"

#include "pipeline/support/clock.h"

/* How long a daemon that failed or sat on a request is asked only if no other can be. Each try of
 * one that hangs stalls the trainer, so this doubles for as long as it stays late. */
#define DISTRUST (10 * FL_SECOND)

/* On top of the time that its daemon's pace explains. It doubles each time a request is moved. */
#define OVERDUE (3 * FL_SECOND)

/* Beyond those on request: the batch in use, the one before it, and two that the trainer queues. */
enum { HELD_LEASES = 4, MAX_DOUBLINGS = 16, MAX_DISTRUST_DOUBLINGS = 5 };

static bool is_trusted(const fl_peer *peer, int64_t now)
{
    return peer->ready && now >= peer->distrusted_until;
}

static bool has_other(const fl_peers *peers, const fl_peer *peer, int64_t now)
{
    for (const fl_peer *other = peers->at; other < peers->at + peers->count; other++)
        if (other != peer && is_trusted(other, now))
            return true;
    return false;
}

/* The one that should answer soonest. Those passed over look a little faster each time, so that a
 * daemon that was slow once is tried again. */
static fl_peer *choose(fl_peers *peers, int64_t now)
{
    bool picky = has_other(peers, NULL, now);
    fl_peer *best = NULL;
    double soonest = 0;
    for (fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        double wait = (peer->owed + 1) * FL_MAX(peer->batch_time, 1);
        if ((picky ? is_trusted(peer, now) : peer->ready) && (!best || wait < soonest)) {
            best = peer;
            soonest = wait;
        }
        if (peer->owed == 0)
            peer->batch_time *= 0.99;
    }
    return best;
}

/* A trainer that hoards batches gets copies, so that the daemon's slots keep going round. */
static bool may_take_lease(const fl_peers *peers, const fl_peer *peer)
{
    int held = fl_batch_pool_leases(peer->link.pool);
    const fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        held -= request->batch && request->batch->mapped;
    return held <= HELD_LEASES;
}

static void ask(fl_peers *peers, fl_batch_request *request, int64_t now)
{
    fl_peer *peer = request->peer = choose(peers, now);
    if (!peer)
        return;
    peer->owed++;
    request->id = ++peers->last_id;
    request->asked_at = now;
    double expected = 2 * peer->owed * peer->batch_time;
    request->due_at = now + (int64_t)expected + (OVERDUE << FL_MIN(request->moves, MAX_DOUBLINGS));
    fl_link_send(&peer->link, &(fl_message){.type = FL_GET,
                                            .id = request->id,
                                            .slice = request->slice,
                                            .fields = peers->settings->fields,
                                            .rank = (uint64_t)peers->rank,
                                            .world_size = (uint64_t)peers->world_size,
                                            .slot = may_take_lease(peers, peer)});
}

static void withdraw(fl_batch_request *request)
{
    request->peer->owed--;
    fl_link_send(&request->peer->link, &(fl_message){.type = FL_CANCEL, .id = request->id});
    request->peer = NULL;
}

/* Requests that fall due together count once. */
static void distrust_for_lateness(fl_peer *peer, int64_t now)
{
    if (now < peer->distrusted_until)
        return;
    peer->distrusted_until = now + (DISTRUST << peer->times_late);
    peer->times_late = FL_MIN(peer->times_late + 1, MAX_DISTRUST_DOUBLINGS);
}

void fl_routing_assign(fl_peers *peers)
{
    int64_t now = fl_now();
    for (fl_batch_request *request = TAILQ_FIRST(&peers->requests), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, link);
        /* A daemon whose storage hangs still answers pings. */
        bool overdue =
            request->peer && now > request->due_at && has_other(peers, request->peer, now);
        if (overdue) {
            distrust_for_lateness(request->peer, now);
            request->moves++;
        }
        if (request->peer && (overdue || !request->wanted))
            withdraw(request);
        if (!request->wanted)
            fl_batch_requests_remove(&peers->requests, request);
    }
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (!request->peer && !request->answered)
            ask(peers, request, now);
}

static void time_answer(fl_peer *peer, const fl_batch_request *request, int64_t now)
{
    double taken = (double)(now - FL_MAX(request->asked_at, peer->last_answer));
    peer->batch_time += (taken - peer->batch_time) / (peer->last_answer ? 4 : 1);
    peer->last_answer = now;
    peer->times_late = 0;
}

/* As opposed to a fault of the recipe or the data, which every daemon would meet. */
static bool is_hosts_fault(fl_status status)
{
    return status == FL_ERR_IO || status == FL_ERR_MISSING || status == FL_ERR_MEMORY;
}

void fl_routing_answer(fl_peers *peers, fl_peer *peer, fl_link_event *event)
{
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->peer == peer && request->id == event->message.id)
            break;
    if (!request) {
        feedline_batch_release(&event->batch); /* it crossed its cancellation */
        return;
    }
    int64_t now = fl_now();
    peer->owed--;
    request->peer = NULL;
    request->answered = true;
    if ((request->batch = event->batch)) {
        time_answer(peer, request, now);
        return;
    }
    request->error = event->error;
    if (is_hosts_fault(event->error.status)) {
        peer->distrusted_until = now + DISTRUST;
        request->answered = ++request->moves > peers->count || !has_other(peers, peer, now);
    }
}
