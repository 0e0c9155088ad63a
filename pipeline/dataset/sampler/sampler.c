#include "pipeline/dataset/sampler/sampler.h"

#include <stdlib.h>

#include "pipeline/dataset/sampler/weights.h"

/* A Feistel network over very few bits has visible patterns; below this it walks further. */
enum { MIN_BITS = 8, ROUNDS = 8 };

const fl_option fl_sampler_options[] = {
    FL_OPT(fl_sampler_opts, shuffle, BOOL, .def = "false",
           .help = "give each epoch its own order over the whole dataset"),
    FL_OPT(fl_sampler_opts, last_batch, ENUM, .def = "partial", .names = fl_last_batch_names,
           .no_fingerprint = true,
           .help = "for an incomplete last step: leave it out, make its batches smaller, or fill "
                   "them with rows that are not valid"),
    FL_OPT(fl_sampler_opts, repeats, INT, .def = "1", .min = 1, .max = 1000,
           .help = "use each sample this often, with other draws; an epoch keeps its length"),
    FL_OPT(fl_sampler_opts, repeat_gap, INT, .def = "1", .min = 1, .max = 1 << 24,
           .help = "positions from a sample to its repeat; the batch size puts each in another "
                   "batch"),
    FL_OPT(fl_sampler_opts, balance, BOOL, .def = "false",
           .help = "draw samples with replacement, so that every class is equally likely"),
    FL_OPT(fl_sampler_opts, weights, LINES,
           .help = "draw samples with replacement, by these weights, one for each in the "
                   "source's order, before any split"),
    {0},
};

fl_status fl_sampler_init(fl_sampler *sampler, const fl_sampler_opts *opts,
                          const fl_dataset *dataset, fl_error *err)
{
    *sampler = (fl_sampler){opts, fl_dataset_size(dataset)};
    const char *option = fl_weights_option(opts, dataset);
    if (!option)
        return FL_OK;
    if (!opts->shuffle)
        return fl_fail(err, FL_ERR_VALUE, "%s draws at random, so it needs shuffle: true", option);
    if (!(sampler->sums = malloc(sampler->size * sizeof *sampler->sums)))
        return fl_fail_memory(err);
    FL_TRY(fl_weights_read(opts, dataset, sampler->sums, err));
    for (int64_t i = 1; i < sampler->size; i++)
        sampler->sums[i] += sampler->sums[i - 1];
    if (sampler->sums[sampler->size - 1] == 0)
        return fl_fail(err, FL_ERR_VALUE, "sampler.weights are all 0");
    return FL_OK;
}

void fl_sampler_free(fl_sampler *sampler)
{
    free(sampler->sums);
    sampler->sums = NULL;
}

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

static int64_t permute(int64_t size, fl_draw_key address, uint64_t x, bool backwards)
{
    fl_draw_key whole_epoch = {.seed = address.seed, .epoch = address.epoch};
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

static int64_t draw_any(const fl_sampler *sampler, fl_draw_key address, const char *stream)
{
    fl_rng rng = fl_rng_at(address, fl_rng_stream(stream, 0));
    int64_t low = 0, high = sampler->size - 1;
    if (!sampler->sums)
        return fl_rng_int(&rng, low, high);
    double point = fl_rng_uniform(&rng, (fl_range){0, sampler->sums[high]});
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sampler->sums[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

int64_t fl_sampler_pick(const fl_sampler *sampler, fl_draw_key address)
{
    if (address.attempt > 0)
        return draw_any(sampler, address, "sampler.replace");
    /* Runs of `gap` samples, each run repeated. */
    uint64_t gap = (uint64_t)sampler->opts->repeat_gap, block = gap * sampler->opts->repeats;
    address.position = address.position / block * gap + address.position % gap;
    if (sampler->sums)
        return draw_any(sampler, address, "sampler.weights");
    return sampler->opts->shuffle ? permute(sampler->size, address, address.position, false)
                                  : (int64_t)address.position;
}

uint64_t fl_sampler_find(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    return (uint64_t)(sampler->opts->shuffle
                          ? permute(sampler->size, address, (uint64_t)index, true)
                          : index);
}
