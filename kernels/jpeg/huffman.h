/* A JPEG's Huffman table, arranged so that one look-up gives a whole coefficient. */
#pragma once

#include <endian.h>
#include <string.h>

#include "kernels/jpeg/jpeg.h"

enum {
    FL_MAX_SYMBOL_BITS = FL_MAX_CODE_BITS + 11, /* a code and its value */
    FL_WINDOW_BITS = 57, /* what eight bytes hold from any bit of the first */
};

/* A table is indexed by a code and the bit after it, which is the value's sign. That takes up to 17
 * bits. But long codes always start with many ones, so a table has two parts: the first 31/32 of
 * all bit patterns are indexed by 11 bits (coarse), and only the last 1/32 by all 17 (fine). */
enum {
    FL_COARSE_BITS = 11,
    FL_FINE_BITS = FL_MAX_CODE_BITS + 1,
    FL_COARSE_SYMBOLS = (1 << FL_COARSE_BITS) / 32 * 31,
    FL_FINE_SYMBOLS = (1 << FL_FINE_BITS) / 32,
    FL_FINE_SHORTFALL = (1 << FL_FINE_BITS) - FL_FINE_SYMBOLS - FL_COARSE_SYMBOLS,
};

/* Advances that carry no coefficient. Both lead past the last one. */
enum { FL_END_OF_BLOCK = 64, FL_NO_SYMBOL = 128 };

/* A code together with the bits of the value that follows it. */
typedef struct {
    uint8_t length;  /* of both */
    uint8_t advance; /* how many coefficients after the previous one this one stands */
    uint16_t bias;   /* turns all `length` bits, read as a number, into the value */
} fl_symbol;

/* Bits that are no code, or a code that an 8-bit sequential JPEG may not use, give FL_NO_SYMBOL.
 * Such a code still has its length. A decoder may look up a window whose last bits are missing, and
 * only the length tells it that the code which it found there is not the stream's. */
typedef struct {
    fl_symbol symbols[FL_COARSE_SYMBOLS + FL_FINE_SYMBOLS];
} fl_huffman;

/* False if the spec has more codes than can exist, or if the long ones do not fit in the fine part,
 * which takes a far more wasteful table than encoders make. */
bool fl_huffman_build(fl_huffman *table, const fl_huffman_spec *spec, bool is_dc);

/* The common symbols of an AC table again, for a loop that is bound by its count of instructions:
 * there is one part, a load can take each member as its operand, and a window holds four symbols.
 * Any other symbol has a length of 0 and the advance FL_LONG_SYMBOL. */
enum { FL_SHORT_PER_WINDOW = 4, FL_LONG_SYMBOL = FL_NO_SYMBOL };

typedef struct {
    uint8_t length[1 << FL_COARSE_BITS], advance[1 << FL_COARSE_BITS];
    uint16_t bias[1 << FL_COARSE_BITS];
} fl_short_symbols;

void fl_short_symbols_build(fl_short_symbols *restrict symbols, const fl_huffman *restrict table);

/* Where the kth coefficient of the stream stands in a block. */
static const uint8_t fl_zigzag[FL_BLOCK_SIZE] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

/* At least FL_WINDOW_BITS of the stream from `bit` on, the first highest. Reads 8 bytes. */
static inline uint64_t fl_window_at(const uint8_t *stream, size_t bit)
{
    uint64_t bytes;
    memcpy(&bytes, stream + bit / 8, sizeof bytes);
    return be64toh(bytes) << bit % 8;
}

/* The symbol that starts the window. */
static inline const fl_symbol *fl_huffman_find(const fl_huffman *table, uint64_t window)
{
    size_t coarse = window >> (64 - FL_COARSE_BITS);
    if (__builtin_expect(coarse < FL_COARSE_SYMBOLS, 1))
        return &table->symbols[coarse];
    return &table->symbols[(window >> (64 - FL_FINE_BITS)) - FL_FINE_SHORTFALL];
}

static inline int16_t fl_symbol_value(const fl_symbol *symbol, uint64_t window)
{
    return (int16_t)((window >> (-symbol->length & 63)) + symbol->bias);
}
