#include "clients/c/loader/loader.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/launcher/sharing.h"
#include "clients/c/loader/overlap.h"
#include "clients/c/transport/recipe_info.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"

/* Waiting is counted in turns, so that time spent suspended is not held against the daemon. */
#define WAIT_TURN_SECONDS 0.25

/* A caller that stays away for longer, as after Ctrl-C, begins a new wait. */
#define WAIT_ABANDONED (10 * FL_SECOND)

static fl_sharing find_sharing(const feedline_loader *loader)
{
    return loader->settings.endpoint_count > 0
               ? (fl_sharing){0}
               : fl_sharing_find(loader->config_hash, &loader->suggested_rank);
}

bool fl_loader_has_fetcher(const feedline_loader *loader)
{
    return loader->fetcher && loader->process == getpid();
}

fl_status fl_loader_ensure_fetcher(feedline_loader *loader, fl_error *err)
{
    if (fl_loader_has_fetcher(loader))
        return FL_OK;
    /* The parent's fetcher is leaked: its thread is not in this process, and may hold its locks. */
    loader->process = getpid();
    fl_sharing sharing = find_sharing(loader);
    loader->shared_key = sharing.key;
    FL_TRY(fl_fetcher_new(&loader->settings, sharing,
                          loader->has_handshake ? &loader->recipe_info : NULL, &loader->fetcher,
                          err));
    fl_fetcher_use_gpu(loader->fetcher, loader->gpu);
    return FL_OK;
}

static void drop_fetcher(feedline_loader *loader)
{
    if (fl_loader_has_fetcher(loader))
        fl_fetcher_destroy(&loader->fetcher);
}

static fl_status start(feedline_loader *loader, const feedline_loader_options *options,
                       fl_error *err)
{
    loader->gpu = -1;
    FL_TRY(fl_settings_read(options, &loader->settings, err));
    if (loader->settings.endpoint_count == 0)
        loader->config_hash = fl_sharing_config_hash(&loader->settings);
    return fl_loader_ensure_fetcher(loader, err);
}

feedline_status feedline_loader_open(const feedline_loader_options *options,
                                     feedline_loader **loader, feedline_error *error)
{
    fl_error err;
    *loader = calloc(1, sizeof **loader);
    fl_status status = *loader ? start(*loader, options, &err) : fl_fail_memory(&err);
    if (status != FL_OK)
        feedline_loader_close(loader);
    return fl_api_result(status, &err, error);
}

void feedline_loader_close(feedline_loader **loader)
{
    feedline_loader *l = *loader;
    if (!l)
        return;
    drop_fetcher(l);
    fl_arena_free(&l->answer_arena);
    fl_buffer_free(&l->labels);
    fl_settings_free(&l->settings);
    free(l->saved_state);
    free(l->stats);
    free(l);
    *loader = NULL;
}

feedline_status fl_loader_wait(feedline_loader *loader, fl_wait *wait, const char *what,
                               fl_attempt_fn *attempt, void *context, feedline_error *error)
{
    const feedline_loader_options *o = &loader->settings.options;
    double until_return = o->poll_interval > 0 ? o->poll_interval : INFINITY;
    fl_error err;
    bool was_abandoned = wait->seconds > 0 && fl_now() - wait->paused_at > WAIT_ABANDONED;
    if (was_abandoned)
        wait->seconds = 0;
    fl_status status = fl_loader_ensure_fetcher(loader, &err);
    if (status == FL_OK && was_abandoned && wait == &loader->query_wait)
        fl_fetcher_give_up(loader->fetcher); /* an answer that came since then is stale */
    for (bool done = false; status == FL_OK && !done;) {
        if (wait->seconds >= o->timeout) {
            status = fl_fail(&err, FL_ERR_TIMEOUT, "no %s within %g s", what, o->timeout);
            fl_fetcher_explain(loader->fetcher, &err);
            fl_fetcher_give_up(loader->fetcher);
        } else if (until_return <= 0) {
            wait->paused_at = fl_now();
            return FEEDLINE_AGAIN;
        } else {
            double turn = fmin(fmin(until_return, o->timeout), WAIT_TURN_SECONDS);
            status = attempt(loader, context, fl_now() + (int64_t)(turn * FL_SECOND), &done, &err);
            wait->seconds =
                !done && fl_fetcher_has_progressed(loader->fetcher) ? 0 : wait->seconds + turn;
            until_return -= turn;
        }
    }
    wait->seconds = 0;
    return fl_api_result(status, &err, error);
}

void fl_loader_set_state(feedline_loader *loader, fl_state state)
{
    loader->state = state;
    loader->info.seed = state.cursor.seed;
    loader->info.epoch = state.ended ? loader->upcoming.epoch : state.cursor.epoch;
}

static fl_status try_handshake(feedline_loader *loader, void *unused, int64_t deadline, bool *done,
                               fl_error *err)
{
    (void)unused;
    const fl_recipe_info *recipe;
    FL_TRY(fl_fetcher_recipe_info(loader->fetcher, deadline, &recipe, err));
    if (!recipe)
        return FL_OK;
    FL_TRY(fl_recipe_info_check_fields(recipe, &loader->settings, err));
    const feedline_loader_options *o = &loader->settings.options;
    int64_t batch_size = o->batch_size > 0 ? o->batch_size : (int64_t)recipe->batch_size;
    FL_TRY(fl_runs_check_batch_size(&recipe->runs, batch_size, err));
    FL_TRY(fl_recipe_info_copy(recipe, &loader->settings.arena, &loader->recipe_info, err));
    if (loader->settings.last_batch < 0)
        loader->last_batch = recipe->last_batch;
    else
        loader->last_batch = (fl_last_batch)loader->settings.last_batch;
    bool has_class_ids =
        recipe->classes.count > 0 && recipe->class_ids.count == recipe->classes.count;
    loader->info = (feedline_loader_info){
        .samples = (int64_t)recipe->samples,
        .batch_size = batch_size,
        .class_count = recipe->classes.count,
        .classes = loader->recipe_info.classes.at,
        .class_ids = has_class_ids ? loader->recipe_info.class_ids.at : NULL,
        .has_text_class_ids = recipe->has_text_class_ids,
        .length = (int64_t)recipe->length,
        .last_batch = fl_last_batch_names[loader->last_batch],
        .field_count = recipe->schema.count,
        .field_names = loader->recipe_info.schema.names,
        .field_types = loader->recipe_info.schema.types,
        .warning_count = recipe->warnings.count,
        .warnings = loader->recipe_info.warnings.at,
        .pads_images = recipe->pads_images,
        .runs_in_trainer = recipe->runs_in_trainer,
        .layout = loader->recipe_info.layout,
        .box_format = loader->recipe_info.box_format,
        .coordinates = loader->recipe_info.coordinates,
        .pixel_range = loader->recipe_info.pixel_range,
        .coordinate_mismatch = loader->recipe_info.coordinate_mismatch,
    };
    loader->upcoming.seed = o->seed >= 0 ? o->seed : (int64_t)recipe->seed;
    fl_loader_set_state(loader, (fl_state){loader->upcoming});
    *done = loader->has_handshake = true;
    return FL_OK;
}

feedline_status fl_loader_handshake(feedline_loader *loader, feedline_error *error)
{
    return loader->has_handshake ? FEEDLINE_OK
                                 : fl_loader_wait(loader, &loader->handshake_wait,
                                                  "daemon answered", try_handshake, NULL, error);
}

feedline_status feedline_loader_describe(feedline_loader *loader, const feedline_loader_info **info,
                                         feedline_error *error)
{
    *info = &loader->info;
    return fl_loader_handshake(loader, error);
}

void feedline_loader_suggest_rank(feedline_loader *loader, int64_t rank, int64_t world_size)
{
    loader->suggested_rank = (fl_rank){rank, world_size, "the framework's process group"};
}

void feedline_loader_report_wait(feedline_loader *loader, feedline_wait wait)
{
    if (fl_loader_has_fetcher(loader))
        fl_fetcher_time_wait(loader->fetcher, wait);
}

static fl_step_layout layout_of(const feedline_loader *loader)
{
    const feedline_loader_info *info = &loader->info;
    return (fl_step_layout){.length = info->length,
                            .batch_size = info->batch_size,
                            .rank = info->rank,
                            .world_size = info->world_size,
                            .last_batch = loader->last_batch,
                            .runs = loader->recipe_info.runs};
}

static void adopt_rank(feedline_loader *loader, fl_rank rank)
{
    loader->rank = rank;
    loader->info.rank = rank.rank;
    loader->info.world_size = rank.world_size;
    fl_step_layout layout = layout_of(loader);
    if (fl_steps_describe_dropping(&layout, loader->shuffle_notice,
                                   sizeof loader->shuffle_notice) ||
        fl_overlap_describe(&loader->recipe_info, loader->info.batch_size, rank,
                            loader->shuffle_notice, sizeof loader->shuffle_notice))
        loader->info.shuffle_notice = loader->shuffle_notice;
    const char *launcher = fl_rank_launcher_variable();
    if (!launcher && (rank.world_size == 1 || loader->settings.options.world_size > 0))
        return;
    if (rank.source == fl_rank_no_launcher)
        snprintf(loader->rank_notice, sizeof loader->rank_notice,
                 "this process is taken to be alone, as rank 0 of 1, although %s is set; if it is "
                 "one of several, give the loader rank and world_size",
                 launcher);
    else
        snprintf(loader->rank_notice, sizeof loader->rank_notice,
                 "this process is rank %" PRId64 " of %" PRId64 ", from %s", rank.rank,
                 rank.world_size, rank.source);
    loader->info.rank_notice = loader->rank_notice;
}

static fl_status find_rank(const feedline_loader *loader, fl_rank *rank, fl_error *err)
{
    const feedline_loader_options *o = &loader->settings.options;
    *rank = (fl_rank){o->rank, o->world_size, "the options"};
    if (rank->world_size == 0)
        *rank = loader->suggested_rank;
    if (rank->world_size == 0)
        FL_TRY(fl_rank_from_environment(rank, err));
    return fl_rank_check(rank, err);
}

fl_status fl_loader_likely_layout(const feedline_loader *loader, fl_step_layout *layout,
                                  fl_error *err)
{
    assert(loader->has_handshake);
    fl_rank rank = loader->rank;
    if (rank.world_size == 0)
        FL_TRY(find_rank(loader, &rank, err));
    *layout = layout_of(loader);
    layout->rank = rank.rank;
    layout->world_size = rank.world_size;
    return FL_OK;
}

static fl_status determine_rank(feedline_loader *loader, fl_error *err)
{
    fl_rank now, first = loader->rank;
    FL_TRY(find_rank(loader, &now, err));
    /* Lightning's first process opens its loaders before it launches the other ranks. Such a loader
     * must leave its private daemon for the one that the ranks share. */
    if (first.world_size == 0 && find_sharing(loader).key != loader->shared_key)
        drop_fetcher(loader);
    if (first.world_size == 0)
        adopt_rank(loader, now);
    else if (first.rank != now.rank || first.world_size != now.world_size)
        return fl_fail(err, FL_ERR_VALUE,
                       "this loader was first used as rank %" PRId64 " of %" PRId64
                       " (from %s), but is now rank %" PRId64 " of %" PRId64
                       " (from %s); use it only once the process group exists, or give rank and "
                       "world_size",
                       first.rank, first.world_size, first.source, now.rank, now.world_size,
                       now.source);
    return FL_OK;
}

fl_status fl_loader_step_layout(feedline_loader *loader, fl_step_layout *layout, fl_error *err)
{
    assert(loader->has_handshake);
    FL_TRY(determine_rank(loader, err));
    *layout = layout_of(loader);
    return FL_OK;
}

static feedline_status count_steps(feedline_loader *loader, fl_cursor from, int64_t *steps,
                                   feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    fl_step_layout layout;
    fl_status status = fl_loader_step_layout(loader, &layout, &err);
    if (status == FL_OK)
        *steps = fl_steps_left(&layout, from);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_loader_steps(feedline_loader *loader, int64_t *steps,
                                      feedline_error *error)
{
    return count_steps(loader, (fl_cursor){0}, steps, error);
}

feedline_status feedline_loader_steps_left(feedline_loader *loader, int64_t *steps,
                                           feedline_error *error)
{
    return count_steps(loader, loader->upcoming, steps, error);
}

static fl_status set_batching(feedline_loader *loader, int64_t batch_size, const char *last_batch,
                              fl_error *err)
{
    if (batch_size < 1 || batch_size > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_VALUE, "a batch has 1 to %d rows, not %" PRId64, FL_MAX_BATCH,
                       batch_size);
    int policy = last_batch ? fl_text_find(last_batch, fl_last_batch_names) : -1;
    if (policy < 0)
        return fl_fail(err, FL_ERR_VALUE, "last_batch must be drop, partial or pad");
    FL_TRY(fl_runs_check_batch_size(&loader->recipe_info.runs, batch_size, err));
    loader->info.batch_size = batch_size;
    loader->last_batch = (fl_last_batch)policy;
    loader->info.last_batch = fl_last_batch_names[policy];
    return FL_OK;
}

feedline_status feedline_loader_set_batching(feedline_loader *loader, int64_t batch_size,
                                             const char *last_batch, feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    return fl_api_result(set_batching(loader, batch_size, last_batch, &err), &err, error);
}

feedline_status feedline_loader_set_epoch(feedline_loader *loader, int64_t epoch,
                                          feedline_error *error)
{
    fl_error err;
    if (epoch < 0 || epoch > FL_MAX_EPOCH)
        return fl_api_result(
            fl_fail(&err, FL_ERR_VALUE, "epoch %" PRId64 " is outside 0 to 2^62", epoch), &err,
            error);
    bool resumes = loader->restored && epoch == loader->resumed_at.epoch;
    loader->upcoming = resumes ? loader->resumed_at : (fl_cursor){loader->upcoming.seed, epoch};
    fl_loader_set_state(loader, (fl_state){loader->upcoming});
    return FEEDLINE_OK;
}

feedline_status feedline_loader_save(feedline_loader *loader, const char **state,
                                     feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    free(loader->saved_state);
    *state = loader->saved_state = fl_state_write(&loader->state, loader->recipe_info.fingerprints);
    fl_error err;
    return fl_api_result(*state ? FL_OK : fl_fail_memory(&err), &err, error);
}

static fl_status restore(feedline_loader *loader, const char *text, bool strict, fl_error *err)
{
    fl_state state;
    fl_fingerprints saved;
    FL_TRY(fl_state_read(text, &state, &saved, err));
    const fl_recipe_info *recipe = &loader->recipe_info;
    if (saved.dataset == recipe->former_dataset)
        saved.dataset = recipe->fingerprints.dataset;
    const char *difference = fl_fingerprints_difference(saved, recipe->fingerprints);
    if (difference && strict) {
        fl_fail(err, FL_ERR_MISMATCH,
                "the state was saved with another %s, so the run would not continue as it was",
                difference);
        if (recipe->correction && saved.dataset != recipe->fingerprints.dataset)
            fl_error_append(err, " (%s)", recipe->correction);
        return fl_error_append(err, "; to resume anyway, pass strict=False");
    }
    loader->restored = true;
    loader->resumed_at = state.cursor;
    loader->upcoming = state.ended ? fl_next_epoch(state.cursor) : state.cursor;
    fl_loader_set_state(loader, state);
    return FL_OK;
}

feedline_status feedline_loader_restore(feedline_loader *loader, const char *state, bool strict,
                                        feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    return fl_api_result(restore(loader, state, strict, &err), &err, error);
}
