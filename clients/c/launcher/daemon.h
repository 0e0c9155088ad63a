/* A loader's own daemon: a process that is restarted when it dies, and that ends with the trainer's
 * process however that ends. A shared one is started by any of its trainers, and ends with the last
 * of them. One thread uses it. */
#pragma once

#include <sys/types.h>

#include "clients/c/launcher/run_listing.h"
#include "clients/c/launcher/sharing.h"
#include "pipeline/protocol/daemon_lockfile.h"

typedef struct {
    const fl_settings *settings;
    fl_endpoint endpoint;
    int64_t daemons_on_host;
    fl_run_listing listing;
    int input;    /* the daemon's standard input, which we keep locked; see launch.h */
    pid_t pid;    /* of the child, or 0; a shared daemon is that child's orphan */
    int lockfile; /* -1 unless it is shared */
    fl_daemon_state shared_state; /* of a shared daemon, at the last check */
    int report; /* readable once a starting daemon serves or has failed; -1 after that */
    int deaths; /* in a row; the caller resets it when a batch arrives */
    int total_deaths;
    int64_t serving_since;
    bool has_reported; /* the child has said that it serves */
    bool has_served;   /* any daemon has, ever */
    fl_error trouble;  /* why the last restart failed, or else the last death */
    int64_t retry_at;
    int64_t listing_touched_at;
} fl_daemon;

/* The first check starts it. */
fl_status fl_daemon_init(fl_daemon *daemon, const fl_settings *settings, fl_sharing sharing,
                         fl_error *err);

/* Never blocks. Fails if the daemon keeps dying or cannot start the first time. A restart that
 * fails is tried again, as its storage may come back. */
fl_status fl_daemon_check(fl_daemon *daemon, fl_error *err);

static inline bool fl_daemon_is_serving(const fl_daemon *daemon)
{
    return daemon->lockfile >= 0 ? daemon->shared_state == FL_DAEMON_SERVING
                                 : daemon->pid > 0 && daemon->has_reported;
}

/* Starts `feedline preview` with the daemon's recipe, listing and surroundings, and with further
 * flags that end in NULL. Its standard error is `messages`. The caller waits for the process. */
fl_status fl_daemon_start_preview(const fl_daemon *daemon, const char *const *flags, int messages,
                                  pid_t *process, fl_error *err);

/* The next check restarts it. */
void fl_daemon_kill(fl_daemon *daemon);

/* Whether the listing has made progress since the last call. That of a restarted daemon does not
 * count, since it could fail and start again for ever. */
bool fl_daemon_has_progressed(fl_daemon *daemon);

/* Ends a timeout's message with why it is not serving. */
void fl_daemon_explain(const fl_daemon *daemon, fl_error *err);

/* Stops it, unless others share it. Also after a failed init. */
void fl_daemon_leave(fl_daemon *daemon);
