/* Threads that block all signals, so that signals go to the host program, and eventfds that wake a
 * poll. */
#pragma once

#include <pthread.h>

#include "kernels/base/status.h"

/* `name`, of at most 15 characters, shows in top and perf. */
fl_status fl_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                          fl_error *err);

/* Makes a condition variable whose timed waits take their deadlines from fl_now(). */
void fl_condition_init(pthread_cond_t *condition);

/* A descriptor that is readable from a raise until the next clear. */
fl_status fl_event_open(int *event, fl_error *err);

/* Safe in any thread and in a signal handler. */
void fl_event_raise(int event);

void fl_event_clear(int event);

/* Closes a descriptor unless it is -1, and sets it to -1. */
void fl_close(int *descriptor);
