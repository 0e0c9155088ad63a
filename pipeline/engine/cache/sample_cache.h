/* Keeps one blob for each sample of a pipeline, for as long as the pipeline lives.
 *
 * It is a two-level table of atomic pointers, each of which is set once. So it takes no lock, any
 * thread may use it, and a blob never changes or moves. A full cache stops admitting: every epoch
 * touches every sample once, so evicting would gain nothing. */
#pragma once

#include <stdatomic.h>

#include "kernels/base/buffer.h"

/* The bytes that some caches may still take between them, bookkeeping included. Its owner may
 * add to it or take from it at any time, even below zero. */
typedef struct {
    _Atomic int64_t left;
} fl_cache_budget;

typedef struct fl_sample_cache fl_sample_cache;

/* For samples 0 to `length` - 1. While empty it takes a byte for each 64 samples. `budget` must
 * outlive it. */
fl_status fl_sample_cache_new(int64_t length, fl_cache_budget *budget, fl_sample_cache **cache,
                              fl_error *err);

/* Gives the bytes back to the budget. No other thread may be using the cache. */
void fl_sample_cache_destroy(fl_sample_cache **cache);

fl_cache_budget *fl_sample_cache_budget(const fl_sample_cache *cache);

/* The sample's blob, which never changes or moves; `data` is NULL if it has none. */
fl_bytes fl_sample_cache_get(const fl_sample_cache *cache, int64_t sample);

/* The largest blob that is sure to fit, unless another thread is quicker. It spares the work of
 * making one in vain. */
size_t fl_sample_cache_room(const fl_sample_cache *cache);

/* A blob to fill and then insert, or NULL if there is no room or no memory. It is aligned for any
 * type, and FL_ROW_SLACK more bytes can be read. */
void *fl_sample_cache_reserve(fl_sample_cache *cache, size_t size);

/* Takes a reserved blob and publishes it to every thread. If the sample has one already, or the
 * budget has no room for its page of the table, the blob is freed instead. */
void fl_sample_cache_insert(fl_sample_cache *cache, int64_t sample, void **blob);

/* Reserves a blob, copies the bytes into it, and inserts it. */
void fl_sample_cache_put(fl_sample_cache *cache, int64_t sample, fl_bytes bytes);

typedef struct {
    int64_t entries, bytes;
} fl_sample_cache_usage;

fl_sample_cache_usage fl_sample_cache_usage_of(const fl_sample_cache *cache);
