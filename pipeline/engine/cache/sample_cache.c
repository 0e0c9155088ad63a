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

static void *buy(fl_sample_cache *cache, int64_t cost)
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
    const page *holder = cache->pages[sample / PAGE_SAMPLES];
    const entry *found = holder ? holder->entries[sample % PAGE_SAMPLES] : NULL;
    return found ? (fl_bytes){found->data, found->size} : (fl_bytes){0};
}

size_t fl_sample_cache_room(const fl_sample_cache *cache)
{
    int64_t room = cache->budget->left - entry_cost(0) - (int64_t)sizeof(page);
    return (size_t)FL_MAX(room, 0);
}

void *fl_sample_cache_reserve(fl_sample_cache *cache, size_t size)
{
    entry *made = buy(cache, entry_cost(size));
    if (!made)
        return NULL;
    made->size = size;
    memset(made->data + size, 0, FL_ROW_SLACK);
    return made->data;
}

static page *page_for(fl_sample_cache *cache, int64_t sample)
{
    page *_Atomic *place = &cache->pages[sample / PAGE_SAMPLES];
    page *existing = *place, *made;
    if (existing || !(made = buy(cache, sizeof *made)))
        return existing;
    memset(made, 0, sizeof *made);
    if (atomic_compare_exchange_strong(place, &existing, made))
        return made;
    free(made);
    refund(cache, sizeof(page));
    return existing;
}

void fl_sample_cache_insert(fl_sample_cache *cache, int64_t sample, void **blob)
{
    assert(sample >= 0 && sample < cache->length);
    entry *made = (entry *)((uint8_t *)*blob - offsetof(entry, data)), *none = NULL;
    *blob = NULL;
    page *holder = page_for(cache, sample);
    if (holder &&
        atomic_compare_exchange_strong(&holder->entries[sample % PAGE_SAMPLES], &none, made)) {
        cache->entries++;
        return;
    }
    refund(cache, entry_cost(made->size));
    free(made);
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
