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

/* A page is allocated with its first entry, so a huge dataset takes memory only as it is used. */
typedef struct {
    entry *_Atomic entries[PAGE_SAMPLES];
} page;

struct fl_sample_cache {
    fl_cache_budget *budget;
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

static void refund(fl_sample_cache *cache, int64_t cost)
{
    cache->bytes -= cost;
    cache->budget->left += cost;
}

/* Takes `cost` bytes from the budget and allocates them, or gives NULL. */
static void *allocate(fl_sample_cache *cache, int64_t cost)
{
    int64_t left = cache->budget->left;
    do {
        if (left < cost)
            return NULL;
    } while (!atomic_compare_exchange_weak(&cache->budget->left, &left, left - cost));
    cache->bytes += cost;
    void *memory = malloc((size_t)cost);
    if (!memory)
        refund(cache, cost);
    return memory;
}

fl_status fl_sample_cache_new(int64_t length, fl_cache_budget *budget, fl_sample_cache **cache,
                              fl_error *err)
{
    if (!(*cache = calloc(1, sizeof **cache + page_count(length) * sizeof(page *))))
        return fl_fail_memory(err);
    (*cache)->budget = budget;
    (*cache)->length = length;
    return FL_OK;
}

void fl_sample_cache_destroy(fl_sample_cache **cache)
{
    if (!*cache)
        return;
    for (size_t p = 0; p < page_count((*cache)->length); p++) {
        page *used = (*cache)->pages[p];
        for (int i = 0; used && i < PAGE_SAMPLES; i++)
            free(used->entries[i]);
        free(used);
    }
    refund(*cache, (*cache)->bytes);
    free(*cache);
    *cache = NULL;
}

fl_cache_budget *fl_sample_cache_budget(const fl_sample_cache *cache)
{
    return cache->budget;
}

fl_bytes fl_sample_cache_get(const fl_sample_cache *cache, int64_t sample)
{
    assert(sample >= 0 && sample < cache->length);
    const page *its_page = cache->pages[sample / PAGE_SAMPLES];
    const entry *found = its_page ? its_page->entries[sample % PAGE_SAMPLES] : NULL;
    return found ? (fl_bytes){found->data, found->size} : (fl_bytes){0};
}

size_t fl_sample_cache_room(const fl_sample_cache *cache)
{
    int64_t room = cache->budget->left - entry_cost(0) - (int64_t)sizeof(page);
    return (size_t)FL_MAX(room, 0);
}

void *fl_sample_cache_reserve(fl_sample_cache *cache, size_t size)
{
    entry *fresh = allocate(cache, entry_cost(size));
    if (!fresh)
        return NULL;
    fresh->size = size;
    memset(fresh->data + size, 0, FL_ROW_SLACK);
    return fresh->data;
}

static page *page_for(fl_sample_cache *cache, int64_t sample)
{
    page *_Atomic *place = &cache->pages[sample / PAGE_SAMPLES];
    page *existing = *place, *fresh;
    if (existing || !(fresh = allocate(cache, sizeof *fresh)))
        return existing;
    memset(fresh, 0, sizeof *fresh);
    if (atomic_compare_exchange_strong(place, &existing, fresh))
        return fresh;
    free(fresh);
    refund(cache, sizeof(page));
    return existing;
}

void fl_sample_cache_insert(fl_sample_cache *cache, int64_t sample, void **blob)
{
    assert(sample >= 0 && sample < cache->length);
    entry *fresh = (entry *)((uint8_t *)*blob - offsetof(entry, data)), *none = NULL;
    *blob = NULL;
    page *its_page = page_for(cache, sample);
    if (its_page &&
        atomic_compare_exchange_strong(&its_page->entries[sample % PAGE_SAMPLES], &none, fresh)) {
        cache->entries++;
        return;
    }
    refund(cache, entry_cost(fresh->size));
    free(fresh);
}

void fl_sample_cache_put(fl_sample_cache *cache, int64_t sample, fl_bytes bytes)
{
    void *blob = fl_sample_cache_reserve(cache, bytes.size);
    if (!blob)
        return;
    memcpy(blob, bytes.data, bytes.size);
    fl_sample_cache_insert(cache, sample, &blob);
}

fl_sample_cache_usage fl_sample_cache_usage_of(const fl_sample_cache *cache)
{
    return (fl_sample_cache_usage){cache->entries, cache->bytes};
}
