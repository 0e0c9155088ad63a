#include "pipeline/engine/cache/sample_cache.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_SAMPLES = 512 };

typedef struct {
    size_t size;
    alignas(max_align_t) uint8_t data[];
} entry;

/* Made when its first sample is placed, so a huge dataset pays only for what it uses. */
typedef struct {
    entry *_Atomic entries[PAGE_SAMPLES];
} page;

struct fl_shelf {
    fl_allowance *allowance;
    int64_t length;
    _Atomic int64_t entries, bytes;
    page *_Atomic pages[];
};

static size_t page_count(int64_t length)
{
    return (size_t)(length + PAGE_SAMPLES - 1) / PAGE_SAMPLES;
}

static int64_t entry_cost(size_t size)
{
    return (int64_t)(sizeof(entry) + size + FL_ROW_SLACK);
}

static void refund(fl_shelf *shelf, int64_t cost)
{
    shelf->bytes -= cost;
    shelf->allowance->left += cost;
}

static void *buy(fl_shelf *shelf, int64_t cost)
{
    int64_t left = shelf->allowance->left;
    do {
        if (left < cost)
            return NULL;
    } while (!atomic_compare_exchange_weak(&shelf->allowance->left, &left, left - cost));
    shelf->bytes += cost;
    void *memory = malloc((size_t)cost);
    if (!memory)
        refund(shelf, cost);
    return memory;
}

fl_status fl_shelf_new(int64_t length, fl_allowance *allowance, fl_shelf **shelf, fl_error *err)
{
    if (!(*shelf = calloc(1, sizeof **shelf + page_count(length) * sizeof(page *))))
        return fl_fail_memory(err);
    (*shelf)->allowance = allowance;
    (*shelf)->length = length;
    return FL_OK;
}

void fl_shelf_destroy(fl_shelf **shelf)
{
    if (!*shelf)
        return;
    for (size_t p = 0; p < page_count((*shelf)->length); p++) {
        page *used = (*shelf)->pages[p];
        for (int i = 0; used && i < PAGE_SAMPLES; i++)
            free(used->entries[i]);
        free(used);
    }
    refund(*shelf, (*shelf)->bytes);
    free(*shelf);
    *shelf = NULL;
}

fl_allowance *fl_shelf_allowance(const fl_shelf *shelf)
{
    return shelf->allowance;
}

fl_bytes fl_shelf_get(const fl_shelf *shelf, int64_t sample)
{
    assert(sample >= 0 && sample < shelf->length);
    const page *holder = shelf->pages[sample / PAGE_SAMPLES];
    const entry *found = holder ? holder->entries[sample % PAGE_SAMPLES] : NULL;
    return found ? (fl_bytes){found->data, found->size} : (fl_bytes){0};
}

size_t fl_shelf_room(const fl_shelf *shelf)
{
    int64_t room = shelf->allowance->left - entry_cost(0) - (int64_t)sizeof(page);
    return (size_t)FL_MAX(room, 0);
}

void *fl_shelf_reserve(fl_shelf *shelf, size_t size)
{
    entry *made = buy(shelf, entry_cost(size));
    if (!made)
        return NULL;
    made->size = size;
    memset(made->data + size, 0, FL_ROW_SLACK);
    return made->data;
}

static page *page_for(fl_shelf *shelf, int64_t sample)
{
    page *_Atomic *place = &shelf->pages[sample / PAGE_SAMPLES];
    page *existing = *place, *made;
    if (existing || !(made = buy(shelf, sizeof *made)))
        return existing;
    memset(made, 0, sizeof *made);
    if (atomic_compare_exchange_strong(place, &existing, made))
        return made;
    free(made);
    refund(shelf, sizeof(page));
    return existing;
}

void fl_shelf_place(fl_shelf *shelf, int64_t sample, void **blob)
{
    assert(sample >= 0 && sample < shelf->length);
    entry *made = (entry *)((uint8_t *)*blob - offsetof(entry, data)), *none = NULL;
    *blob = NULL;
    page *holder = page_for(shelf, sample);
    if (holder &&
        atomic_compare_exchange_strong(&holder->entries[sample % PAGE_SAMPLES], &none, made)) {
        shelf->entries++;
        return;
    }
    refund(shelf, entry_cost(made->size));
    free(made);
}

void fl_shelf_put(fl_shelf *shelf, int64_t sample, fl_bytes bytes)
{
    void *blob = fl_shelf_reserve(shelf, bytes.size);
    if (!blob)
        return;
    memcpy(blob, bytes.data, bytes.size);
    fl_shelf_place(shelf, sample, &blob);
}

fl_shelf_usage fl_shelf_usage_of(const fl_shelf *shelf)
{
    return (fl_shelf_usage){shelf->entries, shelf->bytes};
}
