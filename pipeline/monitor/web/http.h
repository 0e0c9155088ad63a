/* The read-only HTTP server. It has no thread of its own: the socket thread runs it between other
 * work. It therefore needs no locks, and /healthz answers only while that thread is responsive. */
#pragma once

#include "pipeline/monitor/monitor.h"

typedef struct fl_http fl_http;

/* Where the answers come from. `stats` returns a new object, as fl_stats_new does. */
typedef struct {
    const fl_monitor *monitor;
    json_t *(*stats)(const void *context);
    const void *context;
} fl_http_source;

/* Listens on HOST:PORT; port 0 takes a free one. Unless `insecure` is set, HOST must be a loopback
 * address, and a request whose Host header names another machine is refused. */
fl_status fl_http_new(const char *address, bool insecure, fl_http **http, fl_error *err);
void fl_http_destroy(fl_http **http);

/* With the real port. */
const char *fl_http_url(const fl_http *http);

/* Call fl_http_run when this descriptor is readable, or at the deadline, by fl_now(). */
int fl_http_descriptor(const fl_http *http);
int64_t fl_http_deadline(const fl_http *http);

/* Never blocks. */
void fl_http_run(fl_http *http, const fl_http_source *source);
