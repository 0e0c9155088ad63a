/* What a supervisor and the private daemon that it starts agree on, besides the command line.
 *
 * Standard input is a file that holds the recipe's text, if there is any. The settings below travel
 * as environment variables, which an older daemon ignores, whereas it would refuse a flag. A loader
 * starts `feedline preview` in the same way, but expects no report of it. */
#pragma once

#include "pipeline/support/tables.h"

/* The daemon writes one message here: a pong once it serves, or else the error that stopped it. */
enum { FL_REPORT_DESCRIPTOR = 3 };

/* The folder to work in, which the trainer may have left by the time of a restart. */
#define FL_LAUNCH_FOLDER "FEEDLINE_LAUNCH_FOLDER"

/* If set, the supervisor holds a POSIX lock on the daemon's standard input, and the daemon ends
 * when that lock is gone. The kernel drops it at exit and at exec, and a forked child does not have
 * it. */
#define FL_LAUNCH_LOCKED "FEEDLINE_LAUNCH_LOCKED"

/* How many daemons of the job may run on this host. They divide the default memory budget. */
#define FL_LAUNCH_DAEMONS "FEEDLINE_LAUNCH_DAEMONS"

/* If set, this descriptor is a file in memory that keeps the dataset's listing for all the daemons
 * of the run. It is sealed once it holds the listing, and until then a daemon may lock it and fill
 * it. */
#define FL_LAUNCH_LISTING "FEEDLINE_LAUNCH_LISTING"
enum { FL_LISTING_DESCRIPTOR = 5 };

/* Unless it is empty, FL_TABLE_DESCRIPTOR is the trainer's table. */
#define FL_LAUNCH_TABLE "FEEDLINE_LAUNCH_TABLE"

/* The loader's timeout in milliseconds, for which a listing outlasts an outage of remote storage. A
 * daemon that is listing touches FL_LISTING_DESCRIPTOR, and the loader then counts afresh. */
#define FL_LAUNCH_TIMEOUT "FEEDLINE_LAUNCH_TIMEOUT"
