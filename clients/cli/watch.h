/* Finding running daemons, and asking them for their statistics. */
#pragma once

#include "pipeline/monitor/stats.h"
#include "pipeline/protocol/endpoint.h"

enum { FL_MAX_WATCHED = 64 };

#define FL_WATCH_HELP                                                                         \
    "\nWithout an ENDPOINT it uses `local`, or else the daemons that your loaders started.\n" \
    "The PID of a training process selects that process's daemon."
#define FL_WATCH_KEYS_HELP "if the daemon has keys; see `feedline keygen`"

typedef struct {
    int count;
    fl_endpoint at[FL_MAX_WATCHED];
} fl_watched;

/* `wanted` is an endpoint, a trainer's PID or NULL. Finding none gives FL_ERR_IO. */
fl_status fl_watch_find(const char *wanted, fl_watched *found, fl_error *err);

typedef struct {
    const char *keys; /* or NULL */
    double timeout;   /* seconds */
    int interrupt;    /* a descriptor that ends the wait when it is readable, or -1 */
} fl_watch_opts;

/* The caller owns `stats`. A daemon that is absent gives FL_ERR_IO, a silent one FL_ERR_TIMEOUT,
 * and an interrupt FL_OK without `stats`. */
fl_status fl_watch_ask(const fl_endpoint *endpoint, const fl_watch_opts *opts, json_t **stats,
                       fl_error *err);
