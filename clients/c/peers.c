#include "clients/c/peers.h"

#include <string.h>

#include "clients/c/routing.h"
#include "pipeline/support/clock.h"

#define RETRY_AFTER_LOSS (20 * FL_MILLISECOND)
#define RETRY_AFTER_REFUSAL (2 * FL_SECOND)
/* How long the first daemon to answer waits for the rest, so that a stray one is caught early. */
#define TIME_TO_COMPARE FL_SECOND
/* Of an epoch; it leaves room to count the padding of a last step. */
#define MAX_LENGTH (UINT64_C(1) << 62)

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
    peer->silences += why->status == FL_ERR_TIMEOUT;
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

/* The fingerprints leave these out, but ranks that took them from different daemons would repeat
 * samples or take unequal steps. */
static const char *default_difference(const fl_settings *settings, const fl_offer *a,
                                      const fl_offer *b)
{
    if (settings->options.seed < 0 && a->seed != b->seed)
        return "seed";
    if (settings->options.batch_size == 0 && a->batch_size != b->batch_size)
        return "batch_size";
    return settings->last_batch < 0 && a->last_batch != b->last_batch ? "last_batch" : NULL;
}

static fl_status compare_offer(fl_peers *peers, const fl_peer *peer, const fl_offer *offer,
                               fl_error *err)
{
    if (offer->length < 1 || offer->length > MAX_LENGTH || offer->batch_size < 1 ||
        offer->batch_size > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_PROTOCOL, "its epoch or batch size is not valid");
    const char *difference =
        peers->offerer || peers->settled
            ? fl_fingerprints_difference(offer->fingerprints, peers->offer.fingerprints)
            : NULL;
    if (difference)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it serves another %s than %s (its fingerprint differs)", difference,
                       peers->settled ? "this loader began with"
                                      : peers->offerer->link.endpoint.url);
    if (peers->settled)
        return FL_OK;
    if (peers->offerer && (difference = default_difference(peers->settings, offer, &peers->offer)))
        return fl_fail(err, FL_ERR_MISMATCH, "its %s differs from that of %s; give the loader one",
                       difference, peers->offerer->link.endpoint.url);
    if (peers->offerer)
        return FL_OK;
    peers->offerer = peer;
    peers->offered_at = fl_now();
    return fl_offer_copy(offer, &peers->arena, &peers->offer, err);
}

void fl_peers_hear(fl_peers *peers, fl_peer *peer, fl_news *news)
{
    if (news->kind == FL_NEWS_WELCOME &&
        compare_offer(peers, peer, &news->message.offer, &news->error) != FL_OK)
        news->kind = FL_NEWS_REFUSED;
    if (news->kind == FL_NEWS_WELCOME) {
        peer->ready = true;
        peer->refused = false;
        peer->silences = 0;
    } else if (news->kind == FL_NEWS_ANSWER) {
        fl_routing_answer(peers, peer, news);
    } else if (news->kind == FL_NEWS_LOST || news->kind == FL_NEWS_REFUSED) {
        drop(peers, peer, &news->error, news->kind == FL_NEWS_REFUSED);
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
    fl_routing_assign(peers);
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
        if (peer->ready && peer->owed == 0)
            continue;
        const char *state = peer->ready ? "it is alive but slow; is its storage answering?"
                            : peer->trouble.status != FL_OK ? peer->trouble.message
                                                            : "it does not answer";
        fl_error_append(err, "; %s: %s", peer->link.endpoint.url, state);
    }
}
