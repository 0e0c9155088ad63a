/* The recipe's `storage` section. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FL_MAX_READS = 1024 };

typedef struct {
    int reads; /* 0 leaves it to the number of workers */
    const char *endpoint, *region;
    bool anonymous;
    const char *cache;
    int64_t cache_size; /* 0 for no cache, and negative if it is not given */
} fl_storage_opts;
