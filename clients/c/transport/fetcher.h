/* The thread that talks to a loader's daemons, so that batches arrive, pings are answered and
 * faults are mended while the trainer computes. One other thread calls these functions. */
#pragma once

#include "clients/c/launcher/sharing.h"
#include "clients/c/transport/batch.h"
#include "pipeline/protocol/message.h"

typedef struct fl_fetcher fl_fetcher;

/* `settings` must outlast it. With an `expected` recipe info it accepts no daemon that differs. */
fl_status fl_fetcher_new(const fl_settings *settings, fl_sharing sharing,
                         const fl_recipe_info *expected, fl_fetcher **fetcher, fl_error *err);
void fl_fetcher_destroy(fl_fetcher **fetcher);

/* Says which batches to get, the most urgent first. Others that were on request are cancelled. */
fl_status fl_fetcher_want(fl_fetcher *fetcher, const fl_slice *slices, int count, int64_t rank,
                          int64_t world_size, fl_error *err);

/* Each of these waits until `deadline`, by fl_now(), and leaves its result NULL if that passes. */

/* The recipe info lasts as long as the fetcher. */
fl_status fl_fetcher_recipe_info(fl_fetcher *fetcher, int64_t deadline,
                                 const fl_recipe_info **recipe_info, fl_error *err);

/* Hands over a batch that is wanted, or its error, and forgets the request. */
fl_status fl_fetcher_take(fl_fetcher *fetcher, fl_slice slice, int64_t deadline,
                          feedline_batch **batch, fl_error *err);

/* A daemon's reply to `stats` or `list`, encoded, in `reply`, which starts empty. */
fl_status fl_fetcher_ask(fl_fetcher *fetcher, const fl_message *question, int64_t deadline,
                         fl_buffer *reply, fl_error *err);

/* Starts timing a wait in the trainer's own process, and stops timing the one before it. */
void fl_fetcher_time_wait(fl_fetcher *fetcher, feedline_wait wait);

/* Fails if its own daemon has been given up. Otherwise `err` says why that last died or could not
 * restart, or has FL_OK. */
fl_status fl_fetcher_check_daemon(fl_fetcher *fetcher, bool *serving, fl_error *err);

/* Cancels every request and question, so that another try asks afresh. */
void fl_fetcher_give_up(fl_fetcher *fetcher);

/* Ends a timeout's message with what is known of the daemons. */
void fl_fetcher_explain(fl_fetcher *fetcher, fl_error *err);
