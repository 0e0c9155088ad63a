#include "stages/decode/seek/huffman.h"

enum { MAX_DC_BITS = 11, MAX_AC_BITS = 10, SIXTEEN_ZEROS = 0xf0 };

static const fl_symbol no_symbol = {.advance = FL_NO_SYMBOL};

/* A meaning is a run of zeros in its high half, and the number of value bits in its low. A value
 * whose first bit is 0 is negative. */
static fl_symbol make_symbol(bool is_dc, uint32_t code, int code_bits, int meaning, bool positive)
{
    int zeros = meaning >> 4, bits = meaning & 15;
    bool is_allowed = is_dc       ? meaning <= MAX_DC_BITS
                      : bits == 0 ? meaning == 0 || meaning == SIXTEEN_ZEROS
                                  : bits <= MAX_AC_BITS;
    if (!is_allowed)
        return no_symbol;
    uint32_t shortfall = positive ? 0 : (1U << bits) - 1;
    return (fl_symbol){.length = code_bits + bits,
                       .advance = meaning == 0 && !is_dc ? FL_END_OF_BLOCK : zeros + 1,
                       .bias = -(code << bits) - shortfall};
}

static fl_symbol *fill(fl_symbol *at, size_t count, fl_symbol symbol)
{
    if (symbol.length == 0 || symbol.length > FL_MAX_QUICK_BITS)
        symbol = (fl_symbol){.advance = FL_NOT_QUICK};
    for (size_t i = 0; i < count; i++)
        at[i] = symbol;
    return at + count;
}

/* The peek takes in a code and the bit after it, so the table also knows the value's sign. */
static void fill_quick(fl_huffman *table, const uint8_t *counts)
{
    fl_symbol *at = table->quick;
    const uint8_t *meaning = table->meanings;
    uint32_t code = 0;
    for (int bits = 1; bits < FL_PEEK_BITS; bits++, code *= 2) {
        size_t half = (size_t)1 << (FL_PEEK_BITS - bits - 1);
        for (int i = 0; i < counts[bits - 1]; i++, code++, meaning++) {
            at = fill(at, half, make_symbol(table->is_dc, code, bits, *meaning, false));
            at = fill(at, half, make_symbol(table->is_dc, code, bits, *meaning, true));
        }
    }
    fill(at, table->quick + (1 << FL_PEEK_BITS) - at, no_symbol);
}

bool fl_huffman_build(fl_huffman *table, const uint8_t counts[FL_MAX_CODE_BITS],
                      const uint8_t meanings[256], bool is_dc)
{
    uint32_t code = 0, total = 0;
    for (int bits = 1; bits <= FL_MAX_CODE_BITS; bits++, code *= 2) {
        table->offsets[bits - 1] = (int32_t)total - (int32_t)code;
        code += counts[bits - 1];
        total += counts[bits - 1];
        if (code > 1U << bits || total > sizeof table->meanings)
            return false;
        table->ends[bits - 1] = code << (FL_MAX_CODE_BITS - bits);
    }
    memcpy(table->meanings, meanings, sizeof table->meanings);
    table->is_dc = is_dc;
    fill_quick(table, counts);
    return true;
}

fl_symbol fl_huffman_search(const fl_huffman *table, uint64_t window)
{
    uint32_t start = window >> (64 - FL_MAX_CODE_BITS);
    int bits = 1;
    for (int i = 0; i < FL_MAX_CODE_BITS; i++) /* counting mispredicts no branch */
        bits += start >= table->ends[i];
    if (bits > FL_MAX_CODE_BITS)
        return no_symbol;
    uint32_t code = start >> (FL_MAX_CODE_BITS - bits);
    int meaning = table->meanings[(int32_t)code + table->offsets[bits - 1]];
    return make_symbol(table->is_dc, code, bits, meaning, window << bits >> 63);
}
