#include "clients/c/transport/peers.h"

#include <inttypes.h>
#include <string.h>

#include "clients/c/transport/routing.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"

#define RETRY_AFTER_LOSS (20 * FL_MILLISECOND)
/* Spares the name server. The name may yet appear, as that of a starting container does. */
#define RETRY_AFTER_NO_ADDRESS (FL_SECOND / 2)
#define RETRY_AFTER_REFUSAL (2 * FL_SECOND)
/* How long the first daemon to answer waits for the rest, so that a stray one is caught early. */
#define TIME_TO_COMPARE FL_SECOND
/* Of an epoch; it leaves room to count the padding of a last step. */
#define MAX_LENGTH (UINT64_C(1) << 62)

static fl_status copy_texts(const char *const **texts, int count, fl_arena *arena, fl_error *err)
{
    const char **copy = fl_arena_alloc(arena, count * sizeof *copy);
    for (int i = 0; i < count; i++)
        if (!copy || !(copy[i] = fl_arena_text(arena, (*texts)[i], strlen((*texts)[i]))))
            return fl_fail_memory(err);
    *texts = copy;
    return FL_OK;
}

fl_status fl_recipe_info_copy(const fl_recipe_info *info, fl_arena *arena, fl_recipe_info *copy,
                              fl_error *err)
{
    *copy = *info;
    FL_TRY(copy_texts(&copy->classes.at, info->classes.count, arena, err));
    FL_TRY(copy_texts(&copy->schema.names, info->schema.count, arena, err));
    FL_TRY(copy_texts(&copy->schema.types, info->schema.count, arena, err));
    if (info->correction && !(copy->correction = fl_text_format(arena, "%s", info->correction)))
        return fl_fail_memory(err);
    return FL_OK;
}

fl_status fl_recipe_info_check_fields(const fl_recipe_info *info, fl_texts fields, fl_error *err)
{
    const fl_wire_schema *schema = &info->schema;
    for (int i = 0; i < fields.count; i++) {
        bool found = false;
        for (int known = 0; known < schema->count; known++)
            found |= strcmp(fields.at[i], schema->names[known]) == 0;
        if (found)
            continue;
        fl_fail(err, FL_ERR_VALUE, "there is no field '%s'; the choices are", fields.at[i]);
        for (int known = 0; known < schema->count; known++)
            fl_error_append(err, "%s %s", known ? "," : "", schema->names[known]);
        return FL_ERR_VALUE;
    }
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
    bool tried_all = peer->link.address_count > 1 && !peer->link.lookup;
    peer->reopen_at = fl_now() + (refused     ? RETRY_AFTER_REFUSAL
                                  : tried_all ? RETRY_AFTER_NO_ADDRESS
                                              : RETRY_AFTER_LOSS);
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->peer == peer)
            request->peer = NULL;
    /* At the start a refusal is a mistake to report; later the run goes on if others can serve. */
    if (refused && !peers->settled) {
        peers->fatal = *why;
        fl_error_context(&peers->fatal, "%s", peer->link.endpoint.url);
    }
}

/* The fingerprints leave these out, but ranks that took them from different daemons would repeat
 * samples or take unequal steps. */
static const char *default_difference(const fl_settings *settings, const fl_recipe_info *a,
                                      const fl_recipe_info *b)
{
    if (settings->options.seed < 0 && a->seed != b->seed)
        return "seed";
    if (settings->options.batch_size == 0 && a->batch_size != b->batch_size)
        return "batch_size";
    return settings->last_batch < 0 && a->last_batch != b->last_batch ? "last_batch" : NULL;
}

static fl_status compare_with_first(const fl_peers *peers, const fl_recipe_info *recipe_info,
                                    fl_error *err)
{
    const fl_recipe_info *first = &peers->recipe_info;
    const char *other =
        peers->settled ? "this loader began with" : peers->first_peer->link.endpoint.url;
    /* A daemon of release 0.1.0 knows only the former fingerprint of the dataset. */
    fl_fingerprints expected = first->fingerprints, got = recipe_info->fingerprints;
    if (got.dataset == first->former_dataset || recipe_info->former_dataset == expected.dataset)
        got.dataset = expected.dataset;
    const char *difference = fl_fingerprints_difference(got, expected);
    if (difference)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it serves another %s than %s (its fingerprint differs)", difference, other);
    /* The loader checks the first daemon's fields itself. */
    if (fl_recipe_info_check_fields(first, peers->settings->fields, err) == FL_OK)
        FL_TRY(fl_recipe_info_check_fields(recipe_info, peers->settings->fields, err));
    if (recipe_info->pillow != first->pillow)
        return fl_fail(err, FL_ERR_MISMATCH,
                       "it resizes as Pillow %" PRIu64 " does, unlike %s (Pillow %" PRIu64
                       "); give every daemon the same `pillow`, which is 12 in release 0.1.0",
                       recipe_info->pillow,
                       peers->settled ? "the daemon that this loader began with" : other,
                       first->pillow);
    if (!peers->settled && (difference = default_difference(peers->settings, recipe_info, first)))
        return fl_fail(err, FL_ERR_MISMATCH, "its %s differs from that of %s; give the loader one",
                       difference, other);
    return FL_OK;
}

static fl_status compare_recipe_info(fl_peers *peers, const fl_peer *peer,
                                     const fl_recipe_info *recipe_info, fl_error *err)
{
    if (recipe_info->length < 1 || recipe_info->length > MAX_LENGTH ||
        recipe_info->batch_size < 1 || recipe_info->batch_size > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_PROTOCOL, "its epoch or batch size is not valid");
    if (peers->first_peer || peers->settled)
        return compare_with_first(peers, recipe_info, err);
    peers->first_peer = peer;
    peers->first_answer_at = fl_now();
    return fl_recipe_info_copy(recipe_info, &peers->arena, &peers->recipe_info, err);
}

void fl_peers_handle_event(fl_peers *peers, fl_peer *peer, fl_link_event *event)
{
    if (event->kind == FL_LINK_WELCOME &&
        compare_recipe_info(peers, peer, &event->message.recipe_info, &event->error) != FL_OK)
        event->kind = FL_LINK_REFUSED;
    if (event->kind == FL_LINK_WELCOME) {
        peer->ready = true;
        peer->refused = false;
        peer->silences = 0;
    } else if (event->kind == FL_LINK_ANSWER) {
        fl_routing_answer(peers, peer, event);
    } else if (event->kind == FL_LINK_LOST || event->kind == FL_LINK_REFUSED) {
        drop(peers, peer, &event->error, event->kind == FL_LINK_REFUSED);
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
        drop(peers, peer, &err, true);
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
    peers->settled |=
        peers->first_peer && (all_ready || now - peers->first_answer_at >= TIME_TO_COMPARE);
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

static const char *describe_state(const fl_peer *peer)
{
    if (peer->ready)
        return "it is alive but slow; is its storage answering?";
    if (peer->lookup_error.status != FL_OK)
        return peer->lookup_error.message;
    if (peer->trouble.status != FL_OK)
        return peer->trouble.message;
    return peer->link.address_count == 0 ? "the lookup of its name has not ended"
                                         : "it does not answer";
}

void fl_peers_explain(const fl_peers *peers, fl_error *err)
{
    for (const fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++)
        if (!peer->ready || peer->owed > 0)
            fl_error_append(err, "; %s: %s", peer->link.endpoint.url, describe_state(peer));
}
