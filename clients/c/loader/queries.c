/* What a loader can ask of its daemon outside a pass: any batch, a path, and the statistics. */
#include <inttypes.h>

#include "clients/c/loader/loader.h"

enum { PATHS_AT_ONCE = 256 };

typedef struct {
    fl_slice slice;
    feedline_batch **batch;
} replay;

static fl_status try_replay(feedline_loader *loader, void *context, int64_t deadline, bool *done,
                            fl_error *err)
{
    const replay *r = context;
    fl_rank rank = loader->rank;
    FL_TRY(fl_fetcher_want(loader->fetcher, &r->slice, 1, rank.rank, rank.world_size, err));
    FL_TRY(fl_fetcher_take(loader->fetcher, r->slice, deadline, r->batch, err));
    *done = *r->batch != NULL;
    return FL_OK;
}

feedline_status feedline_loader_batch(feedline_loader *loader, const char *address,
                                      feedline_batch **batch, feedline_error *error)
{
    *batch = NULL;
    FL_API_TRY(fl_loader_handshake(loader, error));
    replay r = {.batch = batch};
    fl_error err;
    const fl_recipe_info *recipe = &loader->recipe_info;
    if (fl_address_read(address, recipe->fingerprints, recipe->former_dataset, &r.slice, &err) !=
        FL_OK)
        return fl_api_result(err.status, &err, error);
    return fl_loader_wait(loader, &loader->query_wait, "batch", try_replay, &r, error);
}

static fl_status try_question(feedline_loader *loader, void *question, int64_t deadline, bool *done,
                              fl_error *err)
{
    fl_buffer reply = {0};
    fl_status status = fl_fetcher_ask(loader->fetcher, question, deadline, &reply, err);
    if ((*done = reply.size > 0)) {
        fl_arena_reset(&loader->answer_arena);
        status =
            fl_message_decode(fl_buffer_bytes(&reply), &loader->answer_arena, &loader->answer, err);
        if (status != FL_OK)
            loader->answer = (fl_message){0};
    }
    fl_buffer_free(&reply);
    return status;
}

feedline_status feedline_loader_stats(feedline_loader *loader, const char **stats,
                                      feedline_error *error)
{
    fl_message question = {.type = FL_STATS};
    FL_API_TRY(
        fl_loader_wait(loader, &loader->query_wait, "statistics", try_question, &question, error));
    *stats = loader->answer.text;
    return FEEDLINE_OK;
}

/* Paths are fetched in blocks. NULL unless the last block has this one. */
static const char *known_path(const fl_message *answer, int64_t index)
{
    uint64_t at = (uint64_t)index - answer->slice.start;
    return answer->type == FL_PATHS && at < (uint64_t)answer->paths.count ? answer->paths.at[at]
                                                                          : NULL;
}

feedline_status feedline_loader_path(feedline_loader *loader, int64_t index, const char **path,
                                     feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    if (index < 0 || index >= loader->info.samples)
        return fl_api_result(fl_fail(&err, FL_ERR_VALUE,
                                     "index %" PRId64 " is outside 0 to %" PRId64 "%s", index,
                                     loader->info.samples - 1,
                                     index == -1 ? "; it marks padding, which has no file" : ""),
                             &err, error);
    if ((*path = known_path(&loader->answer, index)))
        return FEEDLINE_OK;
    fl_message question = {.type = FL_LIST,
                           .slice = {.start = index - index % PATHS_AT_ONCE, PATHS_AT_ONCE}};
    FL_API_TRY(
        fl_loader_wait(loader, &loader->query_wait, "paths", try_question, &question, error));
    if (!(*path = known_path(&loader->answer, index)))
        return fl_api_result(fl_fail(&err, FL_ERR_PROTOCOL, "the daemon sent too few paths"), &err,
                             error);
    return FEEDLINE_OK;
}
