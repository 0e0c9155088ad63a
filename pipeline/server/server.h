/* The daemon: one thread that owns the sockets and the slots, in front of the engine. */
#pragma once

#include "pipeline/engine/pipeline.h"
#include "pipeline/monitor/web/http.h"
#include "pipeline/server/listener.h"

typedef struct {
    fl_pipeline *const *pipelines; /* at least one, with distinct names and the same config */
    int pipeline_count;
    /* The slots' share of --memory. The rest is the budget of the pipelines' seek indexes, if they
     * keep any. The buffers of samples take what those two leave: see memory_shares.h. */
    size_t memory;
    fl_log log;
    int64_t log_interval; /* seconds between lines with the verdict; 0 for none */
    fl_http *http;        /* or NULL */
} fl_server_opts;

typedef struct fl_server fl_server;

/* The listener, the pipelines and `http` must outlast the server. It tunes the process's malloc. */
fl_status fl_server_new(fl_listener *listener, const fl_server_opts *opts, fl_server **server,
                        fl_error *err);

/* Serves until the descriptor `stop` is readable. */
fl_status fl_server_run(fl_server *server, int stop, fl_error *err);

/* Also closes the listener, which may still be reading from slots. */
void fl_server_destroy(fl_server **server);
