/* A loader's own daemon: a child process that is restarted when it dies, and that ends with the
 * trainer's process however that ends. One thread uses it. */
#pragma once

#include <sys/types.h>

#include "clients/c/settings.h"

typedef struct {
    const fl_settings *settings;
    fl_endpoint endpoint;
    pid_t pid;  /* 0 if none is running */
    int report; /* readable once a starting daemon serves or has failed; -1 after that */
    int deaths; /* in quick succession; the user resets it when a batch arrives */
    int64_t started_at;
} fl_daemon;

/* The first check starts it. */
fl_status fl_daemon_init(fl_daemon *daemon, const fl_settings *settings, fl_error *err);

/* Never blocks. Fails if the daemon refuses to start or keeps dying. */
fl_status fl_daemon_check(fl_daemon *daemon, fl_error *err);

static inline bool fl_daemon_is_serving(const fl_daemon *daemon)
{
    return daemon->pid > 0 && daemon->report < 0;
}

void fl_daemon_stop(fl_daemon *daemon);
