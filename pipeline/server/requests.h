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
