/* What a loader can ask of its daemon outside a pass: any batch, a path, the labels, the
 * statistics and a contact sheet. */
#include <inttypes.h>
#include <stdlib.h>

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
    free(loader->stats);
    loader->stats = fl_loader_add_gpu_stats(loader, loader->answer.text);
    *stats = loader->stats ? loader->stats : loader->answer.text;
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

/* What has come is kept, so a call that is repeated goes on from there. */
feedline_status feedline_loader_labels(feedline_loader *loader, feedline_tensor *labels,
                                       feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    const fl_recipe_info *recipe = &loader->recipe_info;
    fl_error err;
    if (!recipe->sends_labels)
        return fl_api_result(fl_fail(&err, FL_ERR_REFUSED,
                                     "the daemon is of a release that cannot list the labels; "
                                     "upgrade it, or collect the field 'labels' over a pass"),
                             &err, error);
    size_t size = fl_label_size(FL_MIN(recipe->label_columns, FL_MAX_REPLY_BYTES));
    for (uint64_t known; (known = loader->labels.size / size) < recipe->samples;) {
        fl_message question = {.type = FL_GET_LABELS,
                               .slice = {.start = known, recipe->samples - known}};
        FL_API_TRY(
            fl_loader_wait(loader, &loader->query_wait, "labels", try_question, &question, error));
        fl_bytes got = loader->answer.labels;
        if (got.size == 0 || got.size % size != 0 || got.size / size > question.slice.count)
            return fl_api_result(
                fl_fail(&err, FL_ERR_PROTOCOL, "the daemon sent labels of the wrong size"), &err,
                error);
        if (fl_buffer_append(&loader->labels, got.data, got.size, &err) != FL_OK)
            return fl_api_result(err.status, &err, error);
    }
    bool has_columns = recipe->label_columns > 0;
    loader->label_shape[0] = (int64_t)recipe->samples;
    loader->label_shape[1] = (int64_t)recipe->label_columns;
    *labels =
        (feedline_tensor){loader->labels.data, has_columns ? FEEDLINE_FLOAT32 : FEEDLINE_INT64,
                          has_columns ? 2 : 1, loader->label_shape};
    return FEEDLINE_OK;
}

feedline_status feedline_loader_start_preview(feedline_loader *loader, const char *const *flags,
                                              int messages, int *process, feedline_error *error)
{
    *process = 0;
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    fl_status status =
        loader->settings.endpoint_count > 0
            ? fl_fail(&err, FL_ERR_VALUE,
                      "a loader with an endpoint cannot draw a preview, as only its daemon has the "
                      "recipe and the dataset; open a loader with those, or run `feedline preview "
                      "RECIPE --data PATH -o sheet.png` on the daemon's host")
            : fl_loader_ensure_fetcher(loader, &err);
    if (status == FL_OK)
        status = fl_fetcher_start_preview(loader->fetcher, flags, messages, process, &err);
    return fl_api_result(status, &err, error);
}
