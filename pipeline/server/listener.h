/* The daemon's ROUTER socket: where it may bind, and who may connect. */
#pragma once

#include <sys/types.h>

#include "pipeline/protocol/endpoint.h"
#include "pipeline/support/log.h"

typedef struct {
    const char *endpoint;
    const char *keys; /* a folder, or NULL; must outlast the listener */
    bool insecure;    /* allows other hosts without keys */
    int workers;      /* whose batches it must keep up with */
} fl_listen_opts;

typedef struct {
    void *context;
    void *router;
    void *zap_handler; /* where libzmq asks whether a client's key is allowed; NULL without keys */
    const char *keys;
    fl_endpoint endpoint; /* with the real port */
    ino_t socket_file;    /* the file to remove, unless it has been replaced; or 0 */
} fl_listener;

/* `listener` starts zeroed, and is closed also after a failure. */
fl_status fl_listener_open(fl_listener *listener, const fl_listen_opts *opts, fl_error *err);

/* Answers what is waiting at the gate. */
void fl_listener_authenticate(fl_listener *listener, const fl_log *log);

/* Returns once libzmq has let go of every frame that was sent without a copy. */
void fl_listener_close(fl_listener *listener);
