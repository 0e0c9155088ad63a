/* Passes over AC coefficients without their values, several for each look-up. */
#pragma once

#include "stages/decode/seek/huffman.h"

enum { FL_SKIP_BITS = 11 };

/* The sum of the symbols whose codes lie within FL_SKIP_BITS, up to the end of a block. */
typedef struct {
    uint8_t length, advance;
} fl_ac_skip;

typedef struct {
    const fl_huffman *table;
    fl_ac_skip skips[1 << FL_SKIP_BITS];
} fl_ac_skip_table;

void fl_ac_skip_table_build(fl_ac_skip_table *skips, const fl_huffman *ac);

/* From the bit after a block's DC to that after the block; SIZE_MAX if the block is not sound. */
size_t fl_ac_skip_block(const fl_ac_skip_table *skips, const uint8_t *stream, size_t bit);
