/* When `feedline serve` ends: on a signal, or with the trainers whose private daemon it is. */
#pragma once

#include <sys/types.h>

#include "kernels/base/status.h"

/* From now on a request to stop ends the process at once. `parent` is 0, or the process to end
 * with. */
fl_status fl_lifetime_begin(pid_t parent, fl_error *err);

/* The same for a daemon that the members of a lock file share, `starter` among them. It returns in
 * another process, which is no trainer's child, and not at all if they have a daemon already. */
fl_status fl_lifetime_begin_shared(pid_t starter, const char *endpoint, fl_error *err);

/* After either: the descriptor that keeps the run's listing, or 0 if the starter gave none. */
int fl_lifetime_run_listing(void);

/* In nanoseconds; 0 unless a loader has started this daemon. */
int64_t fl_lifetime_loader_timeout(void);

/* Ending at once also removes this file, unless it is NULL. The text must last. */
void fl_lifetime_own_socket(const char *path);

/* From now on a request to stop makes the returned descriptor readable instead, and leaves a few
 * seconds to finish. */
int fl_lifetime_serve(void);

/* Tells the loader that started a private daemon that it serves (FL_OK), or why it does not. */
void fl_lifetime_report(fl_status status, const fl_error *err);
