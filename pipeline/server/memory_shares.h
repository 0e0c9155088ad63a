/* Divides --memory between the slots, the seek indexes, and the buffers of the samples that are
 * being read and decoded.
 *
 * Slots and indexes each have a fixed share as their ceiling, and the buffers may use whatever
 * those two do not hold. Indexes are never evicted, so they could leave the buffers nothing. Both
 * therefore also stop short of the most that the buffers have needed, up to a quarter of the whole.
 */
#pragma once

#include <stddef.h>

typedef struct {
    size_t slots, indexes, buffers;
} fl_memory_shares;

/* What each may hold at present. The slots' and the indexes' `ceilings` add up to --memory. `used`
 * is what those two hold, and the most that the buffers have held. */
fl_memory_shares fl_memory_divide(fl_memory_shares ceilings, fl_memory_shares used);
