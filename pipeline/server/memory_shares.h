/* Divides --memory between the slots, the seek indexes, and the buffers of the samples that are
 * being read and decoded.
 *
 * The slots and the indexes each have a fixed ceiling, and the buffers may use whatever those two
 * do not hold. Indexes are never evicted, so in time that could be nothing. The buffers therefore
 * have a reserve that slots and indexes may not grow into. It is the buffers' peak use so far, up
 * to a quarter of --memory. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t slots, indexes, buffers;
} fl_memory_shares;

/* Returns the present limits. The `ceilings` of the slots and the indexes add up to --memory.
 * `used` has what the slots and the indexes hold, and the buffers' peak. */
fl_memory_shares fl_memory_divide(fl_memory_shares ceilings, fl_memory_shares used);

/* The part of the buffers' limit that is for responses from remote storage. It is at least their
 * part of the largest reserve. Otherwise it would shrink as the indexes grow, and so make room for
 * more of them, until few requests could run at a time. */
size_t fl_memory_for_downloads(fl_memory_shares ceilings, size_t buffers);
