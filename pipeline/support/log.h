/* Library code never prints. It passes log lines and progress reports to these callbacks. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "kernels/base/arena.h"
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

typedef struct {
    const char *at[100]; /* any further ones are only passed on */
    int count;
} fl_kept_lines;

/* A log that keeps its lines and warnings, and passes everything on to another. It must not move.
 */
typedef struct {
    fl_log log; /* the one to write to */
    const fl_log *next;
    pthread_mutex_t lock; /* guards the rest, since any thread may log */
    fl_kept_lines lines, warnings;
    fl_arena arena;
} fl_log_recorder;

void fl_log_recorder_init(fl_log_recorder *recorder, const fl_log *next);
void fl_log_recorder_free(fl_log_recorder *recorder);
