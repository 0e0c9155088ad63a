/* Keeps one blob for each sample of a feed, for as long as the feed lives. It takes no lock, and
 * any thread may use it. A full shelf stops admitting: every epoch touches every sample once, so
 * evicting would gain nothing. */
#pragma once

#include <stdatomic.h>

#include "kernels/base/buffer.h"

/* The bytes that some shelves may still take between them, bookkeeping included. Its owner may
 * add to it or take from it at any time, even below zero. */
typedef struct {
    _Atomic int64_t left;
} fl_allowance;

typedef struct fl_shelf fl_shelf;

/* For samples 0 to `length` - 1. While empty it takes a byte for each 64 samples. `allowance` must
 * outlive it. */
fl_status fl_shelf_new(int64_t length, fl_allowance *allowance, fl_shelf **shelf, fl_error *err);

/* Gives the bytes back to the allowance. No other thread may be using the shelf. */
void fl_shelf_destroy(fl_shelf **shelf);

fl_allowance *fl_shelf_allowance(const fl_shelf *shelf);

/* The sample's blob, which never changes or moves; `data` is NULL if it has none. */
fl_bytes fl_shelf_get(const fl_shelf *shelf, int64_t sample);

/* The largest blob that is sure to fit, unless another thread is quicker. It spares the work of
 * making one in vain. */
size_t fl_shelf_room(const fl_shelf *shelf);

/* A blob to fill and then place, or NULL if there is no room or no memory. It is aligned for any
 * type, and FL_ROW_SLACK more bytes can be read. */
void *fl_shelf_reserve(fl_shelf *shelf, size_t size);

/* Takes a reserved blob and shows it to every thread. If the sample has one already, or its place
 * cannot be paid for, the blob is freed instead. */
void fl_shelf_place(fl_shelf *shelf, int64_t sample, void **blob);

/* Reserves, copies and places. */
void fl_shelf_put(fl_shelf *shelf, int64_t sample, fl_bytes bytes);

typedef struct {
    int64_t entries, bytes;
} fl_shelf_usage;

fl_shelf_usage fl_shelf_usage_of(const fl_shelf *shelf);
