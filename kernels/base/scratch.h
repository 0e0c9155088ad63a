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
} fl_scratch;

static inline bool fl_scratch_is_aligned(const void *memory)
{
    return (uintptr_t)memory % FL_SCRATCH_ALIGN == 0;
}

static inline size_t fl_scratch_round(size_t bytes)
{
    return (bytes + FL_SCRATCH_ALIGN - 1) / FL_SCRATCH_ALIGN * FL_SCRATCH_ALIGN;
}

static inline void *fl_scratch_take(fl_scratch *scratch, size_t count, size_t size)
{
    size_t start = scratch->used;
    scratch->used += fl_scratch_round(count * size);
    return scratch->measuring ? NULL : scratch->base + start;
}
