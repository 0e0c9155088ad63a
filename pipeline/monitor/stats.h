/* The statistics of docs/reference/monitoring.md as one JSON object. The terminal, the web page and
 * the Prometheus metrics are all made from it. */
#pragma once

#include "pipeline/monitor/monitor.h"

/* Present values that the server supplies, as opposed to the totals that the monitor keeps. */
typedef struct {
    int workers, readers, clients;
    const char *instruction_set;
    const char *transport; /* of copies: ipc or tcp */
    int slots;
    int64_t slot_bytes, slot_budget;
    int64_t buffer_bytes, buffer_peak, buffer_budget;
    int waiting_for_memory; /* samples */
    int64_t leases, copies;
    int requests, batches; /* unanswered, and being made */
    int reading, ready;    /* samples being read, and waiting for a worker */
    int64_t index_entries, index_bytes, pixel_entries, pixel_bytes;
} fl_gauges;

/* NULL when out of memory. Names and paths in it have been through fl_text_escape. */
json_t *fl_stats_new(const fl_monitor *monitor, const fl_gauges *gauges);

/* On one line, for the caller to free; NULL when out of memory or if `stats` is. */
char *fl_stats_dump(const json_t *stats);

/* These read a member of the statistics, and give 0 or "" if it is absent. */

static inline double fl_stat(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline const char *fl_stat_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
