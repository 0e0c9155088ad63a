/* A thread that runs tasks in order. The socket thread must keep answering clients, so it hands
 * over whatever could block: returning memory to the system, and writing to a log that may be a
 * full pipe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/base/status.h"

typedef struct fl_background fl_background;
typedef void fl_task_fn(void *argument);

/* At most `max_pending` tasks wait or run at a time. */
fl_status fl_background_new(const char *thread_name, int max_pending, fl_background **background,
                            fl_error *err);

/* Runs the pending tasks, and then stops the thread. */
void fl_background_destroy(fl_background **background);

/* Queues a call of `run` with a copy of the `size` bytes at `argument`. Never blocks. Returns false
 * if too many tasks are pending, or memory has run out. */
bool fl_background_post(fl_background *background, fl_task_fn *run, const void *argument,
                        size_t size);
