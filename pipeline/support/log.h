/* Library code never prints: it hands lines, and news of long work, to its caller. */
#pragma once

#include <stdint.h>

#include "kernels/base/status.h"

/* Either callback may be NULL, and any thread may call them. A line holds users' bytes as they
 * are, so whoever shows it escapes it. */
typedef struct {
    void (*line)(void *context, const char *text);
    /* `total` is 0 while unknown. The work is over when `done` equals a `total` that is not. */
    void (*progress)(void *context, const char *what, uint64_t done, uint64_t total);
    void *context;
} fl_log;

void fl_log_line(const fl_log *log, const char *format, ...) FL_PRINTF(2);
void fl_log_progress(const fl_log *log, const char *what, uint64_t done, uint64_t total);
