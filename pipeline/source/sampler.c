#include "pipeline/source/sampler.h"

/* A Feistel network over very few bits has visible patterns; below this it walks further. */
enum { MIN_BITS = 8, ROUNDS = 8 };

const fl_option fl_sampler_options[] = {
    FL_OPT(fl_sampler_opts, shuffle, BOOL, .def = "false",
           .help = "give each epoch its own order over the whole dataset"),
    FL_OPT(fl_sampler_opts, last_batch, ENUM, .def = "partial", .names = fl_last_batch_names,
           .no_fingerprint = true,
           .help = "for an incomplete last step: leave it out, make its batches smaller, or fill "
                   "them with rows that are not valid"),
    {0},
};

/* SplitMix64's finaliser. */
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

static uint64_t feistel(uint64_t x, int bits, const uint64_t keys[ROUNDS], bool backwards)
{
    for (int i = 0; i < ROUNDS; i++) {
        int round = backwards ? ROUNDS - 1 - i : i;
        x = feistel_round(x, bits, round, keys[round]);
    }
    return x;
}

static int64_t permute(int64_t size, fl_address address, uint64_t x, bool backwards)
{
    fl_address whole_epoch = {.seed = address.seed, .epoch = address.epoch};
    fl_rng rng = fl_rng_at(whole_epoch, fl_rng_stream("sampler.shuffle", 0));
    uint64_t keys[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        keys[round] = fl_rng_bits(&rng);
    int bits = MIN_BITS;
    while ((uint64_t)(size - 1) >> bits)
        bits++;
    /* Following the cycle until it is back in range makes it a permutation of that range. */
    do
        x = feistel(x, bits, keys, backwards);
    while (x >= (uint64_t)size);
    return (int64_t)x;
}

int64_t fl_sampler_pick(const fl_sampler_opts *opts, int64_t size, fl_address address)
{
    if (address.attempt > 0) {
        fl_rng rng = fl_rng_at(address, fl_rng_stream("sampler.replace", 0));
        return fl_rng_int(&rng, 0, size - 1);
    }
    return opts->shuffle ? permute(size, address, address.position, false)
                         : (int64_t)address.position;
}

uint64_t fl_sampler_find(const fl_sampler_opts *opts, int64_t size, fl_address address,
                         int64_t index)
{
    return (uint64_t)(opts->shuffle ? permute(size, address, (uint64_t)index, true) : index);
}
