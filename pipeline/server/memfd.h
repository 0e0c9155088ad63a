/* Shared memory that only the daemon can write, and that the kernel keeps track of: it has no
 * name, does not count against /dev/shm, and lasts until its last user ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/status.h"

/* Starts zeroed. */
typedef struct {
    uint8_t *data;
    size_t size;
    int descriptor;
} fl_memfd;

/* Replaces the memory unless it has at least `size` bytes. */
fl_status fl_memfd_reserve(fl_memfd *memory, size_t size, fl_error *err);

/* Those who hold a lease keep their bytes. */
void fl_memfd_free(fl_memfd *memory);

/* A new read-only descriptor, or -1. The memory is leased for as long as that descriptor or a
 * mapping of it exists in any process. */
int fl_memfd_lease(const fl_memfd *memory);

bool fl_memfd_is_leased(const fl_memfd *memory);
