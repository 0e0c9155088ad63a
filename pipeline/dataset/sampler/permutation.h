/* A random permutation that needs no table: a keyed Feistel network. What a generator draws is the
 * same in every release. */
#pragma once

#include "stages/random/rng.h"

enum { FL_PERMUTATION_ROUNDS = 8 };

typedef struct {
    int64_t size;
    int bits;
    uint64_t keys[FL_PERMUTATION_ROUNDS];
} fl_permutation;

/* Of the numbers below `size`, which is at least 1. */
fl_permutation fl_permutation_draw(fl_rng *rng, int64_t size);

/* Each undoes the other. `x` is below the size. */
int64_t fl_permute(const fl_permutation *permutation, int64_t x);
int64_t fl_unpermute(const fl_permutation *permutation, int64_t x);
