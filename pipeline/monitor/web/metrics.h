/* The statistics in Prometheus's text format. */
#pragma once

#include "pipeline/monitor/stats.h"

/* `stats` is the monitor's own, just made. The caller frees the text; NULL when out of memory. */
char *fl_metrics_new(const fl_monitor *monitor, const json_t *stats);
