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

static double draw_log_of_unit(fl_rng *rng)
{
    return fl_log_e(1 - fl_rng_uniform(rng, (fl_range){0, 1}));
}

/* The logarithm of a gamma variate, which for a small shape would itself underflow. The variate is
 * the product of U^(1/shape) and one of shape + 1, which comes from Cheng's rejection method. */
static double draw_log_gamma(fl_rng *rng, double shape)
{
    double a = shape + 1, spread = sqrt(2 * a - 1);
    for (;;) {
        double u = fl_rng_uniform(rng, (fl_range){0x1p-53, 1 - 0x1p-53});
        double v = fl_log_e(u / (1 - u)) / spread;
        double bound = a - 2 * M_LN2 + (a + spread) * v - a * fl_exp(v);
        if (bound >= 2 * fl_log_e(u) + draw_log_of_unit(rng))
            return fl_log_e(a) + v + draw_log_of_unit(rng) / shape;
    }
}

/* The first of two gamma variates over their sum. */
double fl_rng_beta(fl_rng *rng, double alpha)
{
    double own = draw_log_gamma(rng, alpha), other = draw_log_gamma(rng, alpha);
    return 1 / (1 + fl_exp(fmin(fmax(other - own, -80), 80)));
}
