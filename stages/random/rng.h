/* Random draws as a pure function of where they are used. The generator, Philox4x64-10, encrypts a
 * counter, so any draw can be made without those before it. Its key is the seed and the stream, and
 * its counter holds the position, epoch, attempt and view. No state passes from sample to sample,
 * and what a key draws is the same in every release. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "stages/option.h"

/* Where a draw is made. `attempt` counts the replacements of bad samples. */
typedef struct {
    uint64_t seed, epoch, position;
    uint32_t attempt, view;
} fl_draw_key;

typedef struct {
    uint64_t key[2], counter[4], block[4];
    int left;
} fl_rng;

/* Names a stream, such as a recipe's second `flip`. Other streams do not affect it. */
uint64_t fl_rng_stream(const char *name, int occurrence);

fl_rng fl_rng_at(fl_draw_key address, uint64_t stream);

uint64_t fl_rng_bits(fl_rng *rng);

/* In [low, high), or low if they are equal. */
double fl_rng_uniform(fl_rng *rng, fl_range range);

/* The logarithm is uniform. Both ends are positive. */
double fl_rng_log_uniform(fl_rng *rng, fl_range range);

/* Standard normal. */
double fl_rng_normal(fl_rng *rng);

/* From Beta(alpha, alpha), for a positive alpha. */
double fl_rng_beta(fl_rng *rng, double alpha);

/* From `low` to `high` inclusive. */
int64_t fl_rng_int(fl_rng *rng, int64_t low, int64_t high);

/* -1 or 1. */
int fl_rng_sign(fl_rng *rng);

/* One of a list that is not empty. */
int fl_rng_pick(fl_rng *rng, fl_ints choices);

/* True with probability `p`. */
bool fl_rng_chance(fl_rng *rng, double p);
