/* The statistics in Prometheus's text format. */
#pragma once

#include "pipeline/monitor/stats.h"

/* `stats` must have just been made from `monitor`. The caller frees the text, which is NULL when
 * out of memory. */
char *fl_metrics_new(const fl_monitor *monitor, const json_t *stats);
