/* A JPEG's Huffman table, arranged so that one look-up gives a whole coefficient. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    FL_MAX_CODE_BITS = 16,
    FL_PEEK_BITS = 11,
    /* A window holds at least 57 bits, which is enough for this many quick symbols. */
    FL_QUICK_PER_WINDOW = 4,
    FL_MAX_QUICK_BITS = 57 / FL_QUICK_PER_WINDOW,
    FL_MAX_SYMBOL_BITS = FL_MAX_CODE_BITS + 11,
    FL_LAST_COEFFICIENT = 63,
};

/* Advances that carry no coefficient. Each leads past the last one, so one test catches all. */
enum { FL_END_OF_BLOCK = 64, FL_NOT_QUICK = 128, FL_NO_SYMBOL = 192 };

/* A code together with the bits of the value that follows it. */
typedef struct {
    uint8_t length;  /* of both */
    uint8_t advance; /* how many coefficients after the previous one this one stands */
    uint16_t bias;   /* turns all `length` bits, read as a number, into the value */
} fl_symbol;

typedef struct {
    fl_symbol quick[1 << FL_PEEK_BITS];
    /* For each length less 1: where its codes end, padded to 16 bits, and what turns one of them
     * into an index of `meanings`. */
    uint32_t ends[FL_MAX_CODE_BITS];
    int32_t offsets[FL_MAX_CODE_BITS];
    uint8_t meanings[256];
    bool is_dc;
} fl_huffman;

/* `counts` says how many codes have 1 to 16 bits. False if that many cannot exist. */
bool fl_huffman_build(fl_huffman *table, const uint8_t counts[FL_MAX_CODE_BITS],
                      const uint8_t meanings[256], bool is_dc);

/* The stream from `bit` on, with its first bit highest. Reads 8 bytes. */
static inline uint64_t fl_window_at(const uint8_t *stream, size_t bit)
{
    uint64_t bytes;
    memcpy(&bytes, stream + bit / 8, sizeof bytes);
    return be64toh(bytes) << bit % 8;
}

/* The symbol that starts the window, or FL_NOT_QUICK with no length. */
static inline const fl_symbol *fl_huffman_peek(const fl_huffman *table, uint64_t window)
{
    return &table->quick[window >> (64 - FL_PEEK_BITS)];
}

/* Any symbol, slowly. What no 8-bit sequential JPEG may hold is FL_NO_SYMBOL with no length. */
fl_symbol fl_huffman_search(const fl_huffman *table, uint64_t window);

static inline fl_symbol fl_huffman_read(const fl_huffman *table, uint64_t window)
{
    fl_symbol symbol = *fl_huffman_peek(table, window);
    return symbol.advance == FL_NOT_QUICK ? fl_huffman_search(table, window) : symbol;
}

static inline int16_t fl_symbol_value(fl_symbol symbol, uint64_t window)
{
    return (int16_t)((window >> (-symbol.length & 63)) + symbol.bias);
}
