/* A run lists its dataset once. The listing lies in a file in memory, which the trainer holds open
 * and hands to every daemon that it starts. The first daemon fills it, and the others map it.
 *
 * The ranks of a job on one host hold the same file. Each announces that by a socket in Linux's
 * abstract namespace, on which nothing is ever sent: connecting tells the holder's process id, and
 * the file is then opened through /proc. Neither the file nor the sockets have a name in any
 * folder, so they end with their processes, however those end. A rank that cannot reach the others,
 * as from another container, gets a file of its own. */
#pragma once

#include <stdint.h>

#include "kernels/base/status.h"

typedef struct {
    int file;   /* above every descriptor that launch.h assigns; -1 if there is none */
    int socket; /* -1 unless other ranks can find the file */
} fl_run_listing;

/* `key` is the same for the loaders that are to share, or 0. Waits only for moments. */
fl_status fl_run_listing_join(uint64_t key, fl_run_listing *listing, fl_error *err);

/* Also after a failed join. */
void fl_run_listing_leave(fl_run_listing *listing);
