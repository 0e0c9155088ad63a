/* The address of a batch within a recipe. Clients, the protocol and the engine all use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `count` positions of an epoch, from `start`. Each field is below 2^63. */
typedef struct {
    uint64_t seed, epoch, start, count;
} fl_slice;

static inline bool fl_slice_equal(fl_slice a, fl_slice b)
{
    return a.seed == b.seed && a.epoch == b.epoch && a.start == b.start && a.count == b.count;
}

/* How clients cut the end of an epoch into slices. */
typedef enum { FL_LAST_DROP, FL_LAST_PARTIAL, FL_LAST_PAD } fl_last_batch;

/* Indexed by policy, ending in NULL. */
extern const char *const fl_last_batch_names[];
