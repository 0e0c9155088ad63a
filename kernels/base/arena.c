#include "kernels/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/status.h"

enum { BLOCK_BYTES = 32 << 10 };

struct fl_arena_block {
    fl_arena_block *next;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

static fl_arena_block *add_block(fl_arena *arena, size_t capacity)
{
    fl_arena_block *block = malloc(sizeof *block + capacity);
    if (block) {
        *block = (fl_arena_block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
    }
    return block;
}

void *fl_arena_alloc(fl_arena *arena, size_t size)
{
    if (size > PTRDIFF_MAX)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & -alignof(max_align_t);
    fl_arena_block *block = arena->blocks;
    if (!block || block->capacity - block->used < size)
        block = add_block(arena, FL_MAX(size, BLOCK_BYTES));
    if (!block)
        return NULL;
    block->used += size;
    return memset(block->bytes + block->used - size, 0, size);
}

char *fl_arena_text(fl_arena *arena, const char *text, size_t length)
{
    char *copy = fl_arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void fl_arena_reset(fl_arena *arena)
{
    if (!arena->blocks)
        return;
    fl_arena_free(&(fl_arena){arena->blocks->next});
    arena->blocks->next = NULL;
    arena->blocks->used = 0;
}

void fl_arena_free(fl_arena *arena)
{
    while (arena->blocks) {
        fl_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
