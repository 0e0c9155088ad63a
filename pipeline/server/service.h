/* Answers the clients' messages, and reports to the monitor what the server does. A `get` is only
 * queued here; the scheduler answers it later. A malformed message gets an error reply and harms no
 * session. Only the socket thread calls these functions. */
#pragma once

#include "pipeline/server/scheduler.h"

typedef struct {
    fl_scheduler scheduler;
    fl_pipeline *const *pipelines;
    int pipeline_count;
    const char *transport; /* ipc or tcp */
    fl_arena arena;        /* for the message being read */
} fl_service;

/* Reads and answers one message; false if none was waiting. */
bool fl_service_receive(fl_service *service);

/* Call about once a second. Finds the clients that have died or gone silent, and frees unused
 * slots. */
void fl_service_expire(fl_service *service);

/* Call after fl_scheduler_init. The monitor is freed with the scheduler, even after a failure. */
fl_status fl_service_init_monitor(fl_service *service, fl_error *err);

/* The statistics as JSON, which the caller owns; NULL when out of memory. */
json_t *fl_service_stats(const fl_service *service);

/* Logs one line with the rate and the verdict, if there is a trainer. */
void fl_service_log_verdict(const fl_service *service, const fl_log *log);
