/* Many small allocations that end together. */
#pragma once

#include <stddef.h>

typedef struct fl_arena_block fl_arena_block;

/* Starts zeroed. One thread at a time. */
typedef struct {
    fl_arena_block *blocks;
} fl_arena;

/* Zeroed and aligned for any type; NULL when out of memory. */
void *fl_arena_alloc(fl_arena *arena, size_t size);

/* A terminated copy of `length` bytes; NULL when out of memory. */
char *fl_arena_text(fl_arena *arena, const char *text, size_t length);

/* Ends every allocation but keeps a block, so that steady use allocates nothing. */
void fl_arena_reset(fl_arena *arena);

void fl_arena_free(fl_arena *arena);
