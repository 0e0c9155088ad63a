/* The read-only HTTP server. It has no thread: the server's own runs it between other work, so it
 * needs no locks, and /healthz answers only while that thread does. */
#pragma once

#include "pipeline/monitor/monitor.h"

typedef struct fl_http fl_http;

/* Where the answers come from. `stats` is as fl_stats_new. */
typedef struct {
    const fl_monitor *monitor;
    json_t *(*stats)(const void *context);
    const void *context;
} fl_http_source;

/* Listens on HOST:PORT; port 0 takes a free one. Only if `insecure` may other hosts connect, or
 * a request name a host that could be another's. */
fl_status fl_http_new(const char *address, bool insecure, fl_http **http, fl_error *err);
void fl_http_destroy(fl_http **http);

/* With the real port. */
const char *fl_http_url(const fl_http *http);

/* Call fl_http_run when this descriptor is readable, or at the deadline, by fl_now(). */
int fl_http_descriptor(const fl_http *http);
int64_t fl_http_deadline(const fl_http *http);

/* Never blocks. */
void fl_http_run(fl_http *http, const fl_http_source *source);
