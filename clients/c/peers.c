#include "clients/c/peers.h"

#include <string.h>

#include "pipeline/support/clock.h"

#define RETRY_AFTER_LOSS (20 * FL_MILLISECOND)
#define RETRY_AFTER_REFUSAL (2 * FL_SECOND)
/* How long the first daemon to answer waits for the rest, so that a stray one is caught early. */
#define TIME_TO_COMPARE FL_SECOND

/* Beyond those on order: the batch in use, the one before it, and two that the trainer queues. */
enum { HELD_LEASES = 4 };

const char *fl_offer_difference(const fl_offer *a, const fl_offer *b)
{
    bool dataset = a->dataset_fingerprint != b->dataset_fingerprint;
    bool recipe = a->recipe_fingerprint != b->recipe_fingerprint;
    return dataset ? (recipe ? "dataset and recipe" : "dataset") : (recipe ? "recipe" : NULL);
}

fl_status fl_offer_copy(const fl_offer *offer, fl_arena *arena, fl_offer *copy, fl_error *err)
{
    const char **names = fl_arena_alloc(arena, offer->classes.count * sizeof *names);
    for (int i = 0; i < offer->classes.count; i++) {
        const char *name = offer->classes.at[i];
        if (!names || !(names[i] = fl_arena_text(arena, name, strlen(name))))
            return fl_fail_memory(err);
    }
    *copy = *offer;
    copy->classes.at = names;
    return FL_OK;
}

static void drop(fl_peers *peers, fl_peer *peer, const fl_error *why, bool refused)
{
    fl_link_close(&peer->link);
    peer->ready = false;
    peer->owed = 0;
    peer->refused = refused;
    peer->trouble = *why;
    peer->reopen_at = fl_now() + (refused ? RETRY_AFTER_REFUSAL : RETRY_AFTER_LOSS);
    fl_order *order;
    TAILQ_FOREACH (order, &peers->orders, link)
        if (order->peer == peer)
            order->peer = NULL;
    /* At the start a refusal is a mistake to report; later the run goes on if others can serve. */
    if (refused && !peers->settled) {
        peers->fatal = *why;
        fl_error_context(&peers->fatal, "%s", peer->link.endpoint.url);
    }
}

static fl_status compare_offer(fl_peers *peers, const fl_peer *peer, const fl_offer *offer,
                               fl_error *err)
{
    if (offer->length < 1 || offer->batch_size < 1 || offer->batch_size > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_PROTOCOL, "its epoch or batch size is not valid");
    const char *difference =
        peers->offerer || peers->settled ? fl_offer_difference(offer, &peers->offer) : NULL;
    if (difference)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it serves another %s than %s (its fingerprint differs)", difference,
                       peers->settled ? "this loader began with"
                                      : peers->offerer->link.endpoint.url);
    if (peers->settled || (peers->offerer && peers->offerer <= peer))
        return FL_OK;
    peers->offerer = peer;
    peers->offered_at = fl_now();
    return fl_offer_copy(offer, &peers->arena, &peers->offer, err);
}

static void time_answer(fl_peer *peer, const fl_order *order)
{
    int64_t now = fl_now();
    double taken = (double)(now - FL_MAX(order->asked_at, peer->last_answer));
    peer->batch_time += (taken - peer->batch_time) / (peer->last_answer ? 4 : 1);
    peer->last_answer = now;
}

static void take_answer(fl_peers *peers, fl_peer *peer, fl_news *news)
{
    fl_order *order;
    TAILQ_FOREACH (order, &peers->orders, link)
        if (order->peer == peer && order->id == news->message.id)
            break;
    if (!order) {
        feedline_batch_release(&news->batch); /* it crossed its cancellation */
        return;
    }
    time_answer(peer, order);
    peer->owed--;
    order->peer = NULL;
    order->answered = true;
    if (!(order->batch = news->batch))
        order->error = news->error;
}

void fl_peers_hear(fl_peers *peers, fl_peer *peer, fl_news *news)
{
    if (news->kind == FL_NEWS_WELCOME &&
        compare_offer(peers, peer, &news->message.offer, &news->error) != FL_OK)
        news->kind = FL_NEWS_REFUSED;
    if (news->kind == FL_NEWS_WELCOME) {
        peer->ready = true;
        peer->refused = false;
    } else if (news->kind == FL_NEWS_ANSWER) {
        take_answer(peers, peer, news);
    } else if (news->kind == FL_NEWS_LOST || news->kind == FL_NEWS_REFUSED) {
        drop(peers, peer, &news->error, news->kind == FL_NEWS_REFUSED);
    }
}

/* The one that should answer soonest. Those passed over look a little faster each time, so that a
 * daemon that was slow once is tried again. */
static fl_peer *choose(fl_peers *peers)
{
    fl_peer *best = NULL;
    double soonest = 0;
    for (fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        double wait = (peer->owed + 1) * FL_MAX(peer->batch_time, 1);
        if (peer->ready && (!best || wait < soonest)) {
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
    const fl_order *order;
    TAILQ_FOREACH (order, &peers->orders, link)
        held -= order->batch && order->batch->mapped;
    return held <= HELD_LEASES;
}

static void ask(fl_peers *peers, fl_order *order)
{
    if (!(order->peer = choose(peers)))
        return;
    order->peer->owed++;
    order->id = ++peers->last_id;
    order->asked_at = fl_now();
    fl_link_send(&order->peer->link, &(fl_message){.type = FL_GET,
                                                   .id = order->id,
                                                   .slice = order->slice,
                                                   .rank = (uint64_t)peers->rank,
                                                   .world_size = (uint64_t)peers->world_size,
                                                   .slot = may_take_lease(peers, order->peer)});
}

static void cancel_unwanted(fl_peers *peers)
{
    for (fl_order *order = TAILQ_FIRST(&peers->orders), *next; order; order = next) {
        next = TAILQ_NEXT(order, link);
        if (order->wanted)
            continue;
        if (order->peer) {
            order->peer->owed--;
            fl_link_send(&order->peer->link, &(fl_message){.type = FL_CANCEL, .id = order->id});
        }
        fl_orders_remove(&peers->orders, order);
    }
}

void fl_peers_dispatch(fl_peers *peers)
{
    int64_t now = fl_now();
    bool all_ready = true;
    for (fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        fl_error err;
        if (!peer->link.socket && now >= peer->reopen_at &&
            fl_link_open(&peer->link, &err) != FL_OK)
            drop(peers, peer, &err, true);
        all_ready &= peer->ready;
    }
    peers->settled |= peers->offerer && (all_ready || now - peers->offered_at >= TIME_TO_COMPARE);
    cancel_unwanted(peers);
    fl_order *order;
    TAILQ_FOREACH (order, &peers->orders, link)
        if (!order->peer && !order->answered)
            ask(peers, order);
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
    *err = peers->at->trouble;
    return fl_error_context(err, "%s", peers->at->link.endpoint.url);
}

void fl_peers_explain(const fl_peers *peers, fl_error *err)
{
    for (const fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        const char *state = peer->ready ? "it is alive but slow; is its storage answering?"
                            : peer->trouble.status != FL_OK ? peer->trouble.message
                                                            : "it does not answer";
        fl_error_append(err, "; %s: %s", peer->link.endpoint.url, state);
    }
}
