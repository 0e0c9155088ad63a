/* `device: trainer`: the daemon sends a packet in place of a batch's main image, and the loader's
 * own process finishes it on a GPU, ahead of the training loop.
 *
 *     packets.c        which packet runs next, and when to do without
 *     worker.c         the thread that runs them, and its two buffers
 *     device_batch.c   a batch with tensors on the GPU
 *     library.c        opens libfeedline_cuda, whose side is backend.c
 *
 * A request whose packet has arrived counts as answered only once that has run. Both forms of a
 * batch have the same bytes, so the remedy for every fault is to ask again for the ordinary form:
 * for one batch if its packet is refused, overflows or finds no buffer, and for all later ones if
 * the GPU fails.
 *
 * The fetcher's lock guards all of this, and nothing here waits for the device. */
#pragma once

#include "clients/c/gpu/worker.h"
#include "clients/c/transport/peers.h"

typedef struct {
    int device; /* -1 for none */
    int64_t batches, ordinary_batches;
    fl_gpu_work work; /* whose images include those of ordinary batches */
} fl_gpu_totals;

enum { FL_NOTICE_GPU, FL_NOTICE_DAEMON, FL_NOTICE_REFUSAL, FL_NOTICE_KINDS };

/* Starts zeroed, but for the device of its totals. */
typedef struct {
    fl_gpu_totals totals;
    fl_gpu_worker *worker; /* started once a daemon offers packets */
    uint64_t running_id;   /* of the request whose packet it has, or 0 */
    int64_t running_since;
    fl_error notices[FL_NOTICE_KINDS];
    bool was_given[FL_NOTICE_KINDS];
} fl_packets;

/* Chooses the GPU, or none with -1. A change drops every request. */
void fl_packets_use_gpu(fl_packets *packets, fl_peers *peers, int device);

/* For the fetcher's thread. Collects from the worker and gives it the next packet. It raises
 * `event` when that is due again. Returns whether a request is now answered, or is to be sent
 * again. */
bool fl_packets_dispatch(fl_packets *packets, fl_peers *peers, int event);

/* Counts a batch that the trainer takes. */
void fl_packets_count(fl_packets *packets, const feedline_batch *batch, fl_slice slice);

/* Gives each kind of notice at most once. False if there is none. */
bool fl_packets_take_notice(fl_packets *packets, fl_error *notice);

/* Ends a timeout's message, if the trainer was waiting for the GPU. */
void fl_packets_explain(const fl_packets *packets, const fl_peers *peers, fl_error *err);

/* The requests must have been cleared. */
void fl_packets_free(fl_packets *packets);
