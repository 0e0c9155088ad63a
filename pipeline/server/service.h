/* What the daemon does about each message from a client. */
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

/* About once a second: finds the clients that have died or gone silent, and frees unused memory. */
void fl_service_expire(fl_service *service);

/* After the scheduler has been set up; the server frees its monitor. */
fl_status fl_service_init_monitor(fl_service *service, fl_error *err);

/* Before the server waits: notes what goes on meanwhile. */
void fl_service_update_timers(fl_service *service);

/* The caller owns the result, which is NULL when out of memory. */
json_t *fl_service_stats(const fl_service *service);

/* One line with the rate and the verdict, unless there is no trainer. */
void fl_service_log_verdict(const fl_service *service, const fl_log *log);
