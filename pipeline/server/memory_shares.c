#include "pipeline/server/memory_shares.h"

#include "kernels/base/status.h"

enum { BUFFERS_RESERVE_DIVISOR = 4, DOWNLOADS_DIVISOR = 4 };

static size_t remaining(size_t whole, size_t taken)
{
    return whole - FL_MIN(taken, whole);
}

static size_t largest_reserve(fl_memory_shares ceilings)
{
    return (ceilings.slots + ceilings.indexes) / BUFFERS_RESERVE_DIVISOR;
}

fl_memory_shares fl_memory_divide(fl_memory_shares ceilings, fl_memory_shares used)
{
    size_t whole = ceilings.slots + ceilings.indexes;
    size_t reserved = FL_MIN(used.buffers, largest_reserve(ceilings));
    size_t slots_within_ceiling = FL_MIN(used.slots, ceilings.slots);
    size_t buffers = remaining(whole, slots_within_ceiling + used.indexes);
    /* Suspended clients can keep the slots above their ceiling for long. The buffers make up for
     * that, but not out of their reserve, since the excess may be the minimum that the daemon needs
     * to work. */
    buffers -=
        FL_MIN(used.slots - slots_within_ceiling, remaining(buffers, largest_reserve(ceilings)));
    return (fl_memory_shares){
        .slots = FL_MIN(ceilings.slots, remaining(whole, used.indexes + reserved)),
        .indexes = FL_MIN(ceilings.indexes, remaining(whole, slots_within_ceiling + reserved)),
        .buffers = buffers,
    };
}

size_t fl_memory_for_downloads(fl_memory_shares ceilings, size_t buffers)
{
    return FL_MAX(buffers, largest_reserve(ceilings)) / DOWNLOADS_DIVISOR;
}
