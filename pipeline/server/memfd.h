/* The shared memory of a slot, and leases on it. A memfd has no name, does not count against
 * /dev/shm, and lasts until its last user closes it. Only the daemon can write to it.
 *
 * A lease is a read-only descriptor that holds a shared flock:
 *
 *     daemon                                 client
 *     open, flock(LOCK_SH), send, close ---> receive, mmap
 *     flock(LOCK_EX) fails: still leased     use the batch
 *     flock(LOCK_EX) succeeds: reusable <--- munmap and close, or die
 *
 * The kernel drops the lock with the last descriptor or mapping, in whichever process that is. So
 * no message returns a lease, and a client that crashes cannot leak one. The daemon never writes to
 * memory that is leased. protocol/lease.h carries the descriptor to the client. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/status.h"

/* Starts zeroed. */
typedef struct {
    uint8_t *data;
    size_t size;     /* the bytes that have memory behind them */
    size_t capacity; /* the file's sealed length; beyond `size` it is a hole */
    int descriptor;
} fl_memfd;

/* Makes the size at least `size`. Within the capacity the memory grows in place, and keeps its
 * contents also on failure. Beyond it the memory is replaced, and loses them. */
fl_status fl_memfd_reserve(fl_memfd *memory, size_t size, fl_error *err);

/* The same, with a capacity of at least `most`. */
fl_status fl_memfd_reserve_up_to(fl_memfd *memory, size_t size, size_t most, fl_error *err);

/* Clients that hold a lease can still read their batch afterwards. */
void fl_memfd_free(fl_memfd *memory);

/* Returns a new lease, or -1. The memory must have been reserved. */
int fl_memfd_lease(const fl_memfd *memory);

bool fl_memfd_is_leased(const fl_memfd *memory);
