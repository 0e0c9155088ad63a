#include "stages/random/rng.h"

#include <Random123/philox.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "stages/random/portable_math.h"

uint64_t fl_rng_stream(const char *name, int occurrence)
{
    return XXH3_64bits_withSeed(name, strlen(name), (uint64_t)occurrence);
}

fl_rng fl_rng_at(fl_draw_key address, uint64_t stream)
{
    uint64_t variant = (uint64_t)address.attempt << 32 | address.view;
    return (fl_rng){.key = {address.seed, stream},
                    .counter = {0, address.position, address.epoch, variant}};
}

uint64_t fl_rng_bits(fl_rng *rng)
{
    enum { WORDS = FL_COUNT(rng->block) };
    if (rng->left == 0) {
        philox4x64_ctr_t counter;
        memcpy(counter.v, rng->counter, sizeof counter.v);
        philox4x64_key_t key = {{rng->key[0], rng->key[1]}};
        philox4x64_ctr_t block = philox4x64_R(10, counter, key);
        memcpy(rng->block, block.v, sizeof block.v);
        rng->counter[0]++;
        rng->left = WORDS;
    }
    return rng->block[WORDS - rng->left--];
}

static double unit(fl_rng *rng)
{
    return (double)(fl_rng_bits(rng) >> 11) * 0x1p-53;
}

double fl_rng_uniform(fl_rng *rng, fl_range range)
{
    return range.low + unit(rng) * (range.high - range.low);
}

double fl_rng_log_uniform(fl_rng *rng, fl_range range)
{
    assert(range.low > 0 && range.high > 0);
    return range.low * fl_exp(unit(rng) * fl_log_e(range.high / range.low));
}

/* Box and Muller's method. */
double fl_rng_normal(fl_rng *rng)
{
    double radius = sqrt(-2 * fl_log_e(1 - unit(rng)));
    return radius * fl_cos_degrees(360 * unit(rng));
}

int64_t fl_rng_int(fl_rng *rng, int64_t low, int64_t high)
{
    assert(low <= high);
    /* The bias, at most the span over 2^64, is too small for any run to show. */
    return low + (int64_t)(fl_rng_bits(rng) % (uint64_t)(high - low + 1));
}

int fl_rng_sign(fl_rng *rng)
{
    return fl_rng_bits(rng) & 1 ? -1 : 1;
}

int fl_rng_pick(fl_rng *rng, fl_ints choices)
{
    return choices.at[fl_rng_int(rng, 0, choices.count - 1)];
}

bool fl_rng_chance(fl_rng *rng, double p)
{
    return unit(rng) < p;
}
