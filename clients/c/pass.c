#include <inttypes.h>
#include <stdlib.h>

#include "clients/c/loader.h"

/* Per daemon: one batch in the making, one behind it and one to absorb jitter; or, if batches are
 * small, enough rows to keep its threads busy. */
enum { PREFETCH_BATCHES = 3, PREFETCH_ROWS = 128 };

struct feedline_pass {
    feedline_loader *loader;
    fl_cursor cursor;
    bool ended;
    fl_wait wait;
};

static fl_status begin(feedline_loader *loader, feedline_pass **pass, fl_error *err)
{
    fl_pace pace;
    FL_TRY(fl_loader_pace(loader, &pace, err));
    if (fl_steps_left(&pace, 0) == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "last_batch is drop, and %" PRId64
                       " samples do not fill one step of %" PRId64 " rows on %" PRId64
                       " rank(s); use a smaller batch size, or partial",
                       pace.length, pace.batch_size, pace.world_size);
    if (!(*pass = malloc(sizeof **pass)))
        return fl_fail_memory(err);
    **pass = (feedline_pass){loader, loader->upcoming};
    loader->restored &= loader->upcoming.epoch == loader->resumed_at.epoch;
    loader->upcoming = fl_next_epoch(loader->upcoming);
    fl_loader_set_state(loader, (fl_state){(*pass)->cursor});
    return FL_OK;
}

feedline_status feedline_pass_begin(feedline_loader *loader, feedline_pass **pass,
                                    feedline_error *error)
{
    *pass = NULL;
    FL_API_TRY(fl_loader_greet(loader, error));
    fl_error err;
    return fl_api_result(begin(loader, pass, &err), &err, error);
}

static int prefetch_depth(const feedline_loader *loader)
{
    const fl_settings *settings = &loader->settings;
    if (settings->options.prefetch > 0)
        return (int)settings->options.prefetch;
    int64_t each = FL_MAX(PREFETCH_ROWS / loader->info.batch_size, PREFETCH_BATCHES);
    return (int)FL_MIN(each * FL_MAX(settings->endpoint_count, 1), FL_MAX_IN_FLIGHT);
}

/* Orders the steps from `cursor` on, running into the pass that is likely to follow. */
static fl_status order_ahead(feedline_loader *loader, const fl_pace *pace, fl_cursor cursor,
                             fl_error *err)
{
    fl_slice slices[FL_MAX_IN_FLIGHT];
    fl_cursor following = loader->upcoming;
    int depth = prefetch_depth(loader);
    for (int i = 0; i < depth; i++) {
        for (; fl_steps_left(pace, cursor.position) == 0; following = fl_next_epoch(following))
            cursor = following;
        slices[i] = fl_step_take(pace, &cursor);
    }
    return fl_fetcher_want(loader->fetcher, slices, depth, pace->rank, pace->world_size, err);
}

typedef struct {
    feedline_pass *pass;
    fl_pace pace;
    feedline_batch **batch;
} step;

static fl_status try_step(feedline_loader *loader, void *context, int64_t deadline, bool *done,
                          fl_error *err)
{
    step *s = context;
    fl_cursor after = s->pass->cursor;
    fl_slice slice = fl_step_take(&s->pace, &after);
    FL_TRY(order_ahead(loader, &s->pace, s->pass->cursor, err));
    FL_TRY(fl_fetcher_take(loader->fetcher, slice, deadline, s->batch, err));
    if ((*done = *s->batch != NULL)) {
        s->pass->cursor = after;
        fl_loader_set_state(loader, (fl_state){after});
        order_ahead(loader, &s->pace, after, err); /* if that fails, the next step says so */
    }
    return FL_OK;
}

static feedline_status wait_for_step(step *s, feedline_error *error)
{
    feedline_loader *loader = s->pass->loader;
    feedline_status status = fl_loader_wait(loader, &s->pass->wait, "batch", try_step, s, error);
    fl_error ignored;
    /* Cancels every order, so that another try asks afresh. */
    if (status == FEEDLINE_TIMEOUT && loader->fetcher)
        fl_fetcher_want(loader->fetcher, NULL, 0, s->pace.rank, s->pace.world_size, &ignored);
    return status;
}

feedline_status feedline_pass_next(feedline_pass *pass, feedline_batch **batch,
                                   feedline_error *error)
{
    *batch = NULL;
    if (pass->ended)
        return FEEDLINE_END;
    step s = {.pass = pass, .batch = batch};
    fl_error err;
    if (fl_loader_pace(pass->loader, &s.pace, &err) != FL_OK)
        return fl_api_result(err.status, &err, error);
    if (fl_steps_left(&s.pace, pass->cursor.position) > 0)
        return wait_for_step(&s, error);
    pass->loader->restored = false;
    pass->ended = true;
    pass->cursor.position = s.pace.length;
    fl_loader_set_state(pass->loader, (fl_state){pass->cursor, .ended = true});
    return FEEDLINE_END;
}

void feedline_pass_end(feedline_pass **pass)
{
    free(*pass);
    *pass = NULL;
}
