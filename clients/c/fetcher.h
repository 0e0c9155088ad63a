/* The thread that talks to a loader's daemons, so that batches arrive, pings are answered and
 * faults are mended while the trainer computes. One other thread calls these functions. */
#pragma once

#include "clients/c/batch.h"
#include "clients/c/settings.h"
#include "pipeline/wire/message.h"

typedef struct fl_fetcher fl_fetcher;

/* `settings` must outlast it. With an `expected` offer it accepts no daemon that differs.
 * `shared_key` is as for fl_endpoint_private. */
fl_status fl_fetcher_new(const fl_settings *settings, uint64_t shared_key, const fl_offer *expected,
                         fl_fetcher **fetcher, fl_error *err);
void fl_fetcher_destroy(fl_fetcher **fetcher);

/* Says which batches to get, the most urgent first. Others that were on order are cancelled. */
fl_status fl_fetcher_want(fl_fetcher *fetcher, const fl_slice *slices, int count, int64_t rank,
                          int64_t world_size, fl_error *err);

/* Each of these waits until `deadline`, by fl_now(), and leaves its result NULL if that passes. */

/* The offer lasts as long as the fetcher. */
fl_status fl_fetcher_offer(fl_fetcher *fetcher, int64_t deadline, const fl_offer **offer,
                           fl_error *err);

/* Hands over a batch that is wanted, or its error, and forgets the order. */
fl_status fl_fetcher_take(fl_fetcher *fetcher, fl_slice slice, int64_t deadline,
                          feedline_batch **batch, fl_error *err);

/* A daemon's reply to `stats` or `list`, encoded, in `reply`, which starts empty. */
fl_status fl_fetcher_ask(fl_fetcher *fetcher, const fl_message *question, int64_t deadline,
                         fl_buffer *reply, fl_error *err);

/* Cancels every order and question, so that another try asks afresh. */
void fl_fetcher_give_up(fl_fetcher *fetcher);

/* Ends a timeout's message with what is known of the daemons. */
void fl_fetcher_explain(fl_fetcher *fetcher, fl_error *err);
