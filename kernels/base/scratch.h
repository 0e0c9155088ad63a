/* Cuts a kernel's scratch into pieces. One function can both size the scratch and lay it out,
 * by taking the same pieces from either kind of fl_scratch. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_SCRATCH_ALIGN = 64 };

typedef struct {
    char *base;
    bool measuring; /* has no base, and gives out NULL */
    size_t used;
    /* Unless this is NULL, a gap follows each piece, and the first `max_ends` pieces note here
     * where they end. A test can then catch a kernel that leaves its piece. */
    size_t *ends;
    int end_count, max_ends;
} fl_scratch;

static inline bool fl_scratch_is_aligned(const void *memory)
{
    return (uintptr_t)memory % FL_SCRATCH_ALIGN == 0;
}

static inline size_t fl_scratch_round(size_t bytes)
{
    return (bytes + FL_SCRATCH_ALIGN - 1) / FL_SCRATCH_ALIGN * FL_SCRATCH_ALIGN;
}

/* What a piece of that many bytes takes up. */
static inline size_t fl_scratch_room(const fl_scratch *scratch, size_t bytes)
{
    return fl_scratch_round(bytes + (scratch->ends != NULL));
}

static inline void *fl_scratch_take(fl_scratch *scratch, size_t count, size_t size)
{
    size_t start = scratch->used;
    scratch->used += fl_scratch_room(scratch, count * size);
    if (scratch->ends && scratch->end_count < scratch->max_ends)
        scratch->ends[scratch->end_count++] = start + count * size;
    return scratch->measuring ? NULL : scratch->base + start;
}
