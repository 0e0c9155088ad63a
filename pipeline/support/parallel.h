/* A parallel for loop on short-lived threads, for independent pieces of work that mostly wait for
 * storage. The calling thread is one of them. */
#pragma once

#include <stddef.h>

#include "pipeline/support/log.h"

typedef struct {
    size_t count;
    /* `thread` is below `threads`, and no two calls with the same value overlap. */
    fl_status (*run)(void *context, size_t index, int thread, fl_error *err);
    void *context;
    int threads;
    const fl_log *log;
    const char *what; /* names the work in the log's progress; NULL to report none */
} fl_parallel_work;

enum { FL_MAX_PARALLEL_THREADS = 256 };

/* Enough to hide the latency of a network file system while listing. */
enum { FL_LISTING_THREADS = 16 };

/* Runs every index, or stops early and gives the failure with the lowest index, so that the error
 * does not depend on the threads' timing. */
fl_status fl_parallel_run(const fl_parallel_work *work, fl_error *err);
