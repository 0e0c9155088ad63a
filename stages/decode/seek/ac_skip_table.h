/* Passes over AC coefficients without their values, several for each look-up. */
#pragma once

#include "stages/decode/seek/huffman.h"

enum { FL_LEAP_BITS = 11 };

/* The sum of the symbols whose codes lie within FL_LEAP_BITS, up to the end of a block. */
typedef struct {
    uint8_t length, advance;
} fl_leap;

typedef struct {
    const fl_huffman *table;
    fl_leap leaps[1 << FL_LEAP_BITS];
} fl_leaps;

void fl_leaps_build(fl_leaps *leaps, const fl_huffman *ac);

/* From the bit after a block's DC to that after the block; SIZE_MAX if the block is not sound. */
size_t fl_leaps_pass_block(const fl_leaps *leaps, const uint8_t *stream, size_t bit);
