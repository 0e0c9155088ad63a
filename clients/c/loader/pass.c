/* A pass: one rank's way through one epoch. loader.h has the invariants. */
#include <inttypes.h>
#include <stdlib.h>

#include "clients/c/loader/loader.h"

/* Each daemon is asked for three batches ahead: one being made, one queued and one to absorb
 * jitter. If batches are small, it is asked for enough rows to keep its threads busy, within
 * a bound on their bytes: a row with instance masks can take tens of megabytes. */
enum { PREFETCH_BATCHES = 3, PREFETCH_ROWS = 128, PREFETCH_BYTES = 512 << 20 };

/* A rank sees only its own share, and a tiny one may be all bad by chance. */
enum { MIN_BLANK_ROWS_OF_A_RANK = 8 };

struct feedline_pass {
    feedline_loader *loader;
    fl_cursor cursor;
    bool ended;
    fl_wait wait;

    /* For noticing a pass that has nothing but blank rows. */
    int64_t first_position;
    int64_t all_blank_until; /* no row from the first position up to this one is valid */
    int64_t blank_rows;
};

static fl_status refuse_empty_epoch(fl_step_layout layout, fl_error *err)
{
    bool is_empty = fl_steps_left(&layout, (fl_cursor){0}) == 0;
    if (is_empty && layout.runs.buckets.count > 1)
        return fl_fail(
            err, FL_ERR_VALUE,
            "last_batch is drop, and the buckets do not fill one batch of %" PRId64
            " rows for each of %" PRId64
            " rank(s); use fewer buckets or a smaller batch size, or set last_batch to partial",
            layout.batch_size, layout.world_size);
    if (is_empty)
        return fl_fail(err, FL_ERR_VALUE,
                       "last_batch is drop, and %" PRId64
                       " samples do not fill one step of %" PRId64 " rows on %" PRId64
                       " rank(s); use a smaller batch size, or set last_batch to partial",
                       layout.length, layout.batch_size, layout.world_size);
    return FL_OK;
}

static fl_status begin(feedline_loader *loader, feedline_pass **pass, fl_error *err)
{
    fl_step_layout layout;
    FL_TRY(fl_loader_step_layout(loader, &layout, err));
    FL_TRY(refuse_empty_epoch(layout, err));
    if (!(*pass = malloc(sizeof **pass)))
        return fl_fail_memory(err);
    **pass = (feedline_pass){.loader = loader,
                             .cursor = loader->upcoming,
                             .first_position = loader->upcoming.position,
                             .all_blank_until = loader->upcoming.position};
    loader->info.has_short_batches = fl_steps_have_short_batch(&layout, loader->upcoming);
    loader->restored &= loader->upcoming.epoch == loader->resumed_at.epoch;
    loader->upcoming = fl_next_epoch(loader->upcoming);
    fl_loader_set_state(loader, (fl_state){(*pass)->cursor});
    return FL_OK;
}

feedline_status feedline_pass_begin(feedline_loader *loader, feedline_pass **pass,
                                    feedline_error *error)
{
    *pass = NULL;
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    return fl_api_result(begin(loader, pass, &err), &err, error);
}

feedline_status feedline_loader_next_address(feedline_loader *loader, const feedline_pass *pass,
                                             const char **address, feedline_error *error)
{
    FL_API_TRY(fl_loader_handshake(loader, error));
    fl_error err;
    fl_step_layout layout;
    if (fl_loader_likely_layout(loader, &layout, &err) != FL_OK ||
        refuse_empty_epoch(layout, &err) != FL_OK)
        return fl_api_result(err.status, &err, error);
    fl_cursor at =
        pass && fl_steps_left(&layout, pass->cursor) > 0 ? pass->cursor : loader->upcoming;
    if (fl_steps_left(&layout, at) == 0)
        at = fl_next_epoch(at);
    fl_address_write(fl_step_take(&layout, &at), loader->recipe_info.fingerprints,
                     loader->next_address);
    *address = loader->next_address;
    return FEEDLINE_OK;
}

static int prefetch_depth(const feedline_loader *loader)
{
    const fl_settings *settings = &loader->settings;
    if (settings->options.prefetch > 0)
        return (int)settings->options.prefetch;
    int64_t fitting = loader->largest_batch ? (int64_t)(PREFETCH_BYTES / loader->largest_batch) : 0;
    int64_t each =
        FL_MAX(FL_MIN(PREFETCH_ROWS / loader->info.batch_size, fitting), PREFETCH_BATCHES);
    return (int)FL_MIN(each * FL_MAX(settings->endpoint_count, 1), FL_MAX_IN_FLIGHT);
}

/* Requests the steps from `cursor` on. Near the epoch's end these include the next pass's first. */
static fl_status request_ahead(feedline_loader *loader, const fl_step_layout *layout,
                               fl_cursor cursor, fl_error *err)
{
    fl_slice slices[FL_MAX_IN_FLIGHT];
    fl_cursor following = loader->upcoming;
    int depth = prefetch_depth(loader);
    for (int i = 0; i < depth; i++) {
        for (; fl_steps_left(layout, cursor) == 0; following = fl_next_epoch(following))
            cursor = following;
        slices[i] = fl_step_take(layout, &cursor);
    }
    return fl_fetcher_want(loader->fetcher, slices, depth, layout->rank, layout->world_size, err);
}

typedef struct {
    fl_step_layout layout;
    fl_cursor at;
    feedline_batch **batch;
} step;

static fl_status try_step(feedline_loader *loader, void *context, int64_t deadline, bool *done,
                          fl_error *err)
{
    const step *s = context;
    fl_cursor after = s->at;
    fl_slice slice = fl_step_take(&s->layout, &after);
    FL_TRY(request_ahead(loader, &s->layout, s->at, err));
    FL_TRY(fl_fetcher_take(loader->fetcher, slice, deadline, s->batch, err));
    if (!(*done = *s->batch != NULL))
        return FL_OK;
    loader->largest_batch = FL_MAX(loader->largest_batch, (*s->batch)->manifest.bytes);
    request_ahead(loader, &s->layout, after, err); /* if that fails, the next step says so */
    return FL_OK;
}

static feedline_status try_step_once(feedline_loader *loader, step *s, feedline_error *error)
{
    fl_error err;
    bool done = false;
    fl_status status = fl_loader_ensure_fetcher(loader, &err);
    if (status == FL_OK)
        status = try_step(loader, s, 0, &done, &err);
    return status == FL_OK && !done ? FEEDLINE_AGAIN : fl_api_result(status, &err, error);
}

static feedline_status find_layout(feedline_pass *pass, fl_step_layout *layout,
                                   feedline_error *error)
{
    fl_error err;
    return pass->ended
               ? FEEDLINE_END
               : fl_api_result(fl_loader_step_layout(pass->loader, layout, &err), &err, error);
}

/* Returns -1 if any row is valid. Padding is neither valid nor blank. */
static int64_t count_blank_rows(const feedline_batch *batch)
{
    feedline_tensor valid, indices;
    if (feedline_batch_tensor(batch, "valid", &valid, NULL) != FEEDLINE_OK ||
        feedline_batch_tensor(batch, "indices", &indices, NULL) != FEEDLINE_OK || valid.rank != 1 ||
        indices.rank != 1 || indices.dtype != FEEDLINE_INT64 || valid.shape[0] != indices.shape[0])
        return -1;
    int64_t count = 0;
    for (int64_t row = 0; row < valid.shape[0]; row++) {
        if (((const uint8_t *)valid.data)[row])
            return -1;
        count += ((const int64_t *)indices.data)[row] >= 0;
    }
    return count;
}

/* A loop that ignores `valid` would not notice that every row of a pass was blank, so that is an
 * error. It comes with the last batch, as some frameworks count steps and never reach the end. */
static fl_status refuse_blank_pass(feedline_pass *pass, const step *s, fl_error *err)
{
    int64_t blank = s->at.position == pass->all_blank_until ? count_blank_rows(*s->batch) : -1;
    if (blank < 0)
        return FL_OK;
    if (fl_steps_left(&s->layout, s->at) > 1) {
        pass->all_blank_until = fl_steps_skip(&s->layout, s->at, 1).position;
        pass->blank_rows += blank;
        return FL_OK;
    }
    /* A run that resumes at an epoch's last step has too few rows left to judge by. */
    bool only_the_tail = pass->first_position > 0 && pass->first_position == s->at.position;
    bool too_few = s->layout.world_size > 1 && pass->blank_rows + blank < MIN_BLANK_ROWS_OF_A_RANK;
    if (pass->blank_rows + blank == 0 || only_the_tail || too_few)
        return FL_OK;
    feedline_batch_release(s->batch);
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "every row of this pass is blank, as none of its %" PRId64
                   " samples could be used; the daemon's log and `feedline check --files` say why",
                   pass->blank_rows + blank);
}

feedline_status feedline_pass_peek(feedline_pass *pass, int64_t ahead, bool wait,
                                   feedline_batch **batch, feedline_error *error)
{
    *batch = NULL;
    step s = {.at = pass->cursor, .batch = batch};
    fl_error err;
    if (ahead < 0)
        return fl_api_result(fl_fail(&err, FL_ERR_VALUE, "ahead cannot be negative"), &err, error);
    FL_API_TRY(find_layout(pass, &s.layout, error));
    if (ahead >= fl_steps_left(&s.layout, s.at))
        return FEEDLINE_END;
    s.at = fl_steps_skip(&s.layout, s.at, ahead);
    FL_API_TRY(wait ? fl_loader_wait(pass->loader, &pass->wait, "batch", try_step, &s, error)
                    : try_step_once(pass->loader, &s, error));
    return fl_api_result(refuse_blank_pass(pass, &s, &err), &err, error);
}

feedline_status feedline_pass_skip(feedline_pass *pass, feedline_error *error)
{
    fl_step_layout layout;
    FL_API_TRY(find_layout(pass, &layout, error));
    if ((pass->ended = fl_steps_left(&layout, pass->cursor) == 0)) {
        pass->loader->restored = false;
        pass->cursor.position = layout.length;
    } else {
        fl_step_take(&layout, &pass->cursor);
    }
    fl_loader_set_state(pass->loader, (fl_state){pass->cursor, pass->ended});
    return pass->ended ? FEEDLINE_END : FEEDLINE_OK;
}

feedline_status feedline_pass_next(feedline_pass *pass, feedline_batch **batch,
                                   feedline_error *error)
{
    feedline_status status = feedline_pass_peek(pass, 0, true, batch, error);
    return status == FEEDLINE_OK || status == FEEDLINE_END ? feedline_pass_skip(pass, error)
                                                           : status;
}

int64_t feedline_pass_position(const feedline_pass *pass)
{
    return pass->cursor.position;
}

void feedline_pass_rewind(feedline_pass *pass, int64_t position)
{
    if (position < pass->first_position || position >= pass->cursor.position)
        return;
    pass->cursor.position = position;
    pass->ended = false;
    fl_loader_set_state(pass->loader, (fl_state){pass->cursor});
}

void feedline_pass_end(feedline_pass **pass)
{
    free(*pass);
    *pass = NULL;
}
