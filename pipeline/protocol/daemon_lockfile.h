/* How the trainers that share a private daemon, and that daemon, know of each other: by POSIX locks
 * on one file beside the socket. The kernel drops a process's locks however it ends, and a forked
 * child does not inherit them. Closing any descriptor of the file drops them too. */
#pragma once

#include <sys/types.h>

#include "pipeline/protocol/endpoint.h"

enum { FL_ROSTER_DESCRIPTOR = 4 }; /* where the daemon finds it */

typedef enum { FL_POST_VACANT, FL_POST_TAKEN, FL_POST_SERVING } fl_post;

/* Makes this process a member until it closes `roster`. */
fl_status fl_roster_join(const fl_endpoint *endpoint, int *roster, fl_error *err);

/* Whether another process is a member. */
bool fl_roster_has(int roster, pid_t member);

/* The same by the endpoint, for a process that is no member. */
bool fl_roster_lists(const fl_endpoint *endpoint, pid_t member);

/* Ends this process's membership. If no member is left, removes the socket and the roster, so that
 * whoever comes next begins anew, and returns true. */
bool fl_roster_dissolve(int roster, const fl_endpoint *endpoint);

/* Dissolves those beside `endpoint` whose processes were all killed. Not for a member. */
void fl_roster_sweep(const fl_endpoint *endpoint);

/* For a daemon: false if another has the post. */
bool fl_roster_take_post(int roster, fl_post post);

/* How far another process has got, and its id unless `holder` is NULL; that is 0 if unknown. */
fl_post fl_roster_post(int roster, pid_t *holder);
