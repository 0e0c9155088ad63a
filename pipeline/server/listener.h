/* The daemon's ROUTER socket: where it may bind, and who may connect. An address that other hosts
 * can reach needs keys or --insecure. With keys, libzmq encrypts each connection with CURVE, and
 * asks our ZAP handler (ZeroMQ RFC 27) whether the client's key is allowed. */
#pragma once

#include <sys/types.h>

#include "pipeline/protocol/endpoint.h"
#include "pipeline/support/log.h"

typedef struct {
    const char *endpoint;
    const char *keys; /* a folder, or NULL; must outlast the listener */
    bool insecure;    /* allows other hosts without keys */
    int workers;      /* of the engine; sets the number of I/O threads */
} fl_listen_opts;

typedef struct {
    void *context;
    void *router;
    void *zap_handler; /* the socket that gets those questions; NULL without keys */
    const char *keys;
    fl_endpoint endpoint; /* with the real port */
    ino_t socket_file;    /* the inode of the socket file that we made, or 0 */
} fl_listener;

/* `listener` must be zeroed. Close it even after a failure. */
fl_status fl_listener_open(fl_listener *listener, const fl_listen_opts *opts, fl_error *err);

/* Accepts or refuses one connection that waits for its key to be checked, if there is one. */
void fl_listener_authenticate(fl_listener *listener, const fl_log *log);

/* Removes the socket file unless another daemon has replaced it. Returns once libzmq has released
 * every frame that was sent without a copy. Safe to call twice. */
void fl_listener_close(fl_listener *listener);
