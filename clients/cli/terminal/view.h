/* A daemon's statistics laid out for a terminal, as `stats` and `top` show them. */
#pragma once

#include "clients/cli/terminal/screen.h"
#include "pipeline/monitor/stats.h"

/* With a graph of that many rows, above its axis; 0 leaves it out. */
void fl_view_draw(fl_screen *screen, const char *endpoint, const json_t *stats, int graph_rows);
