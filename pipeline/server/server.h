/* The daemon's main loop. One thread, the socket thread, owns the sockets, the sessions, the slots
 * and the monitor, so none of them has a lock.
 *
 *     client -> listener -> service -> scheduler -> engine (readers and workers)
 *       ^                                 |           | write rows
 *       |                                 v           v
 *       +--------- delivery <---------- slots, which hold the batches
 *
 * Each pass of the loop waits in zmq_poll, reads the clients' messages (service.h), delivers the
 * finished batches and starts new jobs (scheduler.h), divides --memory again (memory_shares.h), and
 * answers HTTP.
 *
 * The socket thread never waits for storage, a client or the log. Slow work goes to two background
 * threads: the reclaimer frees memory, and the logger writes lines. The engine's threads and
 * libzmq's wake the loop through one eventfd. */
#pragma once

#include "pipeline/engine/pipeline.h"
#include "pipeline/monitor/web/http.h"
#include "pipeline/server/listener.h"

typedef struct {
    fl_pipeline *const *pipelines; /* at least one, with distinct names and the same config */
    int pipeline_count;
    /* The slots' share of --memory. The rest is the budget of the pipelines' seek indexes, if they
     * keep any. Samples that are being read or decoded use what those two leave free; see
     * memory_shares.h. */
    size_t memory;
    fl_log log;
    int64_t log_interval; /* seconds between lines with the verdict; 0 for none */
    fl_http *http;        /* or NULL */
} fl_server_opts;

typedef struct fl_server fl_server;

/* The listener, the pipelines and `http` must outlast the server. It changes the thresholds of
 * malloc for the whole process. */
fl_status fl_server_new(fl_listener *listener, const fl_server_opts *opts, fl_server **server,
                        fl_error *err);

/* Serves until the descriptor `stop` is readable. */
fl_status fl_server_run(fl_server *server, int stop, fl_error *err);

/* Also closes the listener, because libzmq may still be reading chunks from the slots. */
void fl_server_destroy(fl_server **server);
