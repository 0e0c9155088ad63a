/* How the trainers that share a private daemon, and that daemon, know of each other: by POSIX locks
 * on one file beside the socket. The kernel drops a process's locks however it ends, and a forked
 * child does not inherit them. Closing any descriptor of the file drops them too. */
#pragma once

#include <sys/types.h>

#include "pipeline/protocol/endpoint.h"

enum { FL_LOCKFILE_DESCRIPTOR = 4 }; /* where the daemon finds it */

typedef enum { FL_DAEMON_ABSENT, FL_DAEMON_STARTING, FL_DAEMON_SERVING } fl_daemon_state;

/* Makes this process a member until it closes `lockfile`. */
fl_status fl_daemon_lockfile_join(const fl_endpoint *endpoint, int *lockfile, fl_error *err);

/* Whether another process is a member. */
bool fl_daemon_lockfile_has(int lockfile, pid_t member);

/* The same by the endpoint, for a process that is no member. */
bool fl_daemon_lockfile_lists(const fl_endpoint *endpoint, pid_t member);

/* Ends this process's membership. If no member is left, removes the socket and the lock file, so
 * that whoever comes next begins anew, and returns true. */
bool fl_daemon_lockfile_leave(int lockfile, const fl_endpoint *endpoint);

/* Removes the lock files and sockets beside `endpoint` whose processes were all killed. A member
 * must not call it. */
void fl_daemon_lockfile_remove_stale(const fl_endpoint *endpoint);

/* For a daemon: false if another daemon holds the lock. */
bool fl_daemon_lockfile_set_state(int lockfile, fl_daemon_state state);

/* How far another process has got, and its id unless `holder` is NULL; that is 0 if unknown. */
fl_daemon_state fl_daemon_lockfile_state(int lockfile, pid_t *holder);
