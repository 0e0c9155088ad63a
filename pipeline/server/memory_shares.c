#include "pipeline/server/memory_shares.h"

#include "kernels/base/status.h"

enum { BUFFERS_ASSURED_SHARE = 4 };

static size_t left_of(size_t whole, size_t taken)
{
    return whole - FL_MIN(taken, whole);
}

fl_memory_shares fl_memory_divide(fl_memory_shares ceilings, fl_memory_shares used)
{
    size_t whole = ceilings.slots + ceilings.indexes;
    size_t assured = FL_MIN(used.buffers, whole / BUFFERS_ASSURED_SHARE);
    /* Slots pass their ceiling only for a while, or because the daemon cannot work with less. */
    size_t lasting_slots = FL_MIN(used.slots, ceilings.slots);
    return (fl_memory_shares){
        .slots = FL_MIN(ceilings.slots, left_of(whole, used.indexes + assured)),
        .indexes = FL_MIN(ceilings.indexes, left_of(whole, lasting_slots + assured)),
        .buffers = left_of(whole, lasting_slots + used.indexes),
    };
}
