#include "pipeline/dataset/sampler/permutation.h"

#include <assert.h>

/* A Feistel network over very few bits has visible patterns; below this it walks further. */
enum { MIN_BITS = 8 };

fl_permutation fl_permutation_draw(fl_rng *rng, int64_t size)
{
    assert(size >= 1);
    fl_permutation permutation = {.size = size, .bits = MIN_BITS};
    for (int round = 0; round < FL_PERMUTATION_ROUNDS; round++)
        permutation.keys[round] = fl_rng_bits(rng);
    while ((uint64_t)(size - 1) >> permutation.bits)
        permutation.bits++;
    return permutation;
}

/* SplitMix64's finalizer. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* Mixes one half of a number of `bits` bits into the other, by turns. It is its own inverse. */
static uint64_t feistel_round(uint64_t x, int bits, int round, uint64_t key)
{
    uint64_t low_half = ((uint64_t)1 << bits / 2) - 1;
    uint64_t high_half = (((uint64_t)1 << bits) - 1) & ~low_half;
    return round % 2 == 0 ? x ^ (scramble((x & low_half) ^ key) & high_half)
                          : x ^ (scramble((x & high_half) ^ key) & low_half);
}

static uint64_t feistel(const fl_permutation *permutation, uint64_t x, bool backwards)
{
    for (int i = 0; i < FL_PERMUTATION_ROUNDS; i++) {
        int round = backwards ? FL_PERMUTATION_ROUNDS - 1 - i : i;
        x = feistel_round(x, permutation->bits, round, permutation->keys[round]);
    }
    return x;
}

/* Following the cycle until it is back in range makes it a permutation of that range. */
static int64_t walk_cycle(const fl_permutation *permutation, uint64_t x, bool backwards)
{
    assert(x < (uint64_t)permutation->size);
    do
        x = feistel(permutation, x, backwards);
    while (x >= (uint64_t)permutation->size);
    return (int64_t)x;
}

int64_t fl_permute(const fl_permutation *permutation, int64_t x)
{
    return walk_cycle(permutation, (uint64_t)x, false);
}

int64_t fl_unpermute(const fl_permutation *permutation, int64_t x)
{
    return walk_cycle(permutation, (uint64_t)x, true);
}
