/* The thread that talks to a loader's daemons. While the trainer computes, it receives batches,
 * sends pings, reconnects, and restarts the loader's own daemon.
 *
 *     the trainer's thread             the fetcher's thread
 *     fl_fetcher_want --> requests --> peers --> a link to each daemon
 *     fl_fetcher_take <-- requests <-- peers <-- batches and errors
 *
 * One thread at a time calls these functions. It shares the peers and their requests with the
 * fetcher's thread under one lock, which is never held while a batch is copied or mapped. Only the
 * fetcher's thread touches a socket. */
#pragma once

#include <sys/types.h>

#include "clients/c/gpu/packets.h"
#include "clients/c/launcher/sharing.h"
#include "clients/c/transport/batch.h"
#include "pipeline/protocol/message.h"

typedef struct fl_fetcher fl_fetcher;

/* `settings` must outlast it. With an `expected` recipe info it accepts no daemon that differs. */
fl_status fl_fetcher_new(const fl_settings *settings, fl_sharing sharing,
                         const fl_recipe_info *expected, fl_fetcher **fetcher, fl_error *err);
void fl_fetcher_destroy(fl_fetcher **fetcher);

/* Says which batches to get, the most urgent first. Requests for any others are cancelled. */
fl_status fl_fetcher_want(fl_fetcher *fetcher, const fl_slice *slices, int count, int64_t rank,
                          int64_t world_size, fl_error *err);

/* As fl_packets_use_gpu and fl_packets_take_notice. */
void fl_fetcher_use_gpu(fl_fetcher *fetcher, int device);
bool fl_fetcher_take_gpu_notice(fl_fetcher *fetcher, fl_error *notice);

fl_gpu_totals fl_fetcher_gpu_totals(fl_fetcher *fetcher);

/* Each of these waits until `deadline`, by fl_now(), and leaves its result NULL if that passes. */

/* The recipe info lasts as long as the fetcher. */
fl_status fl_fetcher_recipe_info(fl_fetcher *fetcher, int64_t deadline, const fl_recipe_info **info,
                                 fl_error *err);

/* Hands over the batch or its error, and forgets the request. The slice must be among those of the
 * last fl_fetcher_want. */
fl_status fl_fetcher_take(fl_fetcher *fetcher, fl_slice slice, int64_t deadline,
                          feedline_batch **batch, fl_error *err);

/* A daemon's reply to `stats`, `list` or `get_labels`, encoded, in `reply`, which starts empty. */
fl_status fl_fetcher_ask(fl_fetcher *fetcher, const fl_message *question, int64_t deadline,
                         fl_buffer *reply, fl_error *err);

/* Starts timing a wait in the trainer's own process, and stops timing the one before it. */
void fl_fetcher_time_wait(fl_fetcher *fetcher, feedline_wait wait);

/* Fails if the fetcher has stopped restarting its own daemon. Otherwise `err` says why the daemon
 * last died or could not restart, or has the status FL_OK. */
fl_status fl_fetcher_check_daemon(fl_fetcher *fetcher, bool *serving, fl_error *err);

/* As fl_daemon_start_preview, for a fetcher that has a daemon of its own. */
fl_status fl_fetcher_start_preview(fl_fetcher *fetcher, const char *const *flags, int messages,
                                   pid_t *process, fl_error *err);

/* Whether its own daemon has got further with listing the dataset since the last call. */
bool fl_fetcher_has_progressed(fl_fetcher *fetcher);

/* Cancels every request and question, so that another try asks afresh. */
void fl_fetcher_give_up(fl_fetcher *fetcher);

/* Ends a timeout's message with what is known of the daemons. */
void fl_fetcher_explain(fl_fetcher *fetcher, fl_error *err);
