#include "pipeline/server/memory_shares.h"

#include "kernels/base/status.h"

enum { BUFFERS_RESERVE_DIVISOR = 4, DOWNLOADS_DIVISOR = 4 };

static size_t remaining(size_t whole, size_t taken)
{
    return whole - FL_MIN(taken, whole);
}

fl_memory_shares fl_memory_divide(fl_memory_shares ceilings, fl_memory_shares used)
{
    size_t whole = ceilings.slots + ceilings.indexes;
    size_t reserved = FL_MIN(used.buffers, whole / BUFFERS_RESERVE_DIVISOR);
    /* What the slots hold above their ceiling is not taken from the others. That excess is either
     * brief, or the minimum that the daemon needs to work. */
    size_t slots_within_ceiling = FL_MIN(used.slots, ceilings.slots);
    return (fl_memory_shares){
        .slots = FL_MIN(ceilings.slots, remaining(whole, used.indexes + reserved)),
        .indexes = FL_MIN(ceilings.indexes, remaining(whole, slots_within_ceiling + reserved)),
        .buffers = remaining(whole, slots_within_ceiling + used.indexes),
    };
}

size_t fl_memory_for_downloads(fl_memory_shares ceilings, size_t buffers)
{
    size_t largest_reserve = (ceilings.slots + ceilings.indexes) / BUFFERS_RESERVE_DIVISOR;
    return FL_MAX(buffers, largest_reserve) / DOWNLOADS_DIVISOR;
}
