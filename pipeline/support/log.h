/* Library code never prints. It passes log lines and progress reports to these callbacks. */
#pragma once

#include <stdint.h>

#include "kernels/base/status.h"

/* Any callback may be NULL, and any thread may call them. A line may hold raw bytes from the
 * user, so the code that displays it must escape it. */
typedef struct {
    void (*line)(void *context, const char *text);
    /* `total` is 0 while unknown. The work is over when `total` is known and `done` equals it. */
    void (*progress)(void *context, const char *what, uint64_t done, uint64_t total);
    /* For what is probably the user's mistake. Without it, a warning is a line. */
    void (*warning)(void *context, const char *text);
    void *context;
} fl_log;

void fl_log_line(const fl_log *log, const char *format, ...) FL_PRINTF(2);
void fl_log_warning(const fl_log *log, const char *format, ...) FL_PRINTF(2);
void fl_log_progress(const fl_log *log, const char *what, uint64_t done, uint64_t total);
