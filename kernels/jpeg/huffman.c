#include "kernels/jpeg/huffman.h"

enum {
    ALL = 1 << FL_FINE_BITS,
    FINE_FROM = ALL - FL_FINE_SYMBOLS,
    COARSE_STEP = ALL >> FL_COARSE_BITS
};
enum { MAX_DC_BITS = 11, MAX_AC_BITS = 10, SIXTEEN_ZEROS = 0xf0 };

static const fl_symbol no_symbol = {.advance = FL_NO_SYMBOL};

/* `meaning` is the byte that the code stands for: a count of zero coefficients in its high four
 * bits, and the length of the following value in its low four. A value whose first bit is 0 is
 * negative. */
static fl_symbol make_symbol(bool is_dc, uint32_t code, int code_bits, int meaning, bool positive)
{
    int zeros = meaning >> 4, bits = meaning & 15;
    bool is_allowed = is_dc       ? meaning <= MAX_DC_BITS
                      : bits == 0 ? meaning == 0 || meaning == SIXTEEN_ZEROS
                                  : bits <= MAX_AC_BITS;
    if (!is_allowed)
        return (fl_symbol){.length = code_bits, .advance = FL_NO_SYMBOL};
    uint32_t shortfall = positive ? 0 : (1U << bits) - 1;
    return (fl_symbol){.length = code_bits + bits,
                       .advance = meaning == 0 && !is_dc ? FL_END_OF_BLOCK : zeros + 1,
                       .bias = -(code << bits) - shortfall};
}

static size_t index_of(size_t prefix)
{
    return prefix < FINE_FROM ? prefix / COARSE_STEP : prefix - FL_FINE_SHORTFALL;
}

/* For the windows whose first FL_FINE_BITS are `from` or more, and less than `to`. */
static void fill(fl_huffman *table, size_t from, size_t to, fl_symbol symbol)
{
    uint32_t word; /* compilers vectorise filling with a word, but not with a struct */
    memcpy(&word, &symbol, sizeof word);
    for (size_t i = index_of(from), end = index_of(to); i < end; i++)
        memcpy(&table->symbols[i], &word, sizeof word);
}

bool fl_huffman_build(fl_huffman *table, const fl_huffman_spec *spec, bool is_dc)
{
    size_t at = 0, number = 0;
    for (int bits = 1; bits <= FL_MAX_CODE_BITS; bits++) {
        size_t span = ALL >> bits;
        for (int i = 0; i < spec->counts[bits - 1]; i++, number++, at += span) {
            if (at + span > ALL || number > UINT8_MAX || (bits >= FL_COARSE_BITS && at < FINE_FROM))
                return false;
            uint32_t code = at >> (FL_FINE_BITS - bits);
            size_t middle = at + span / 2;
            fill(table, at, middle, make_symbol(is_dc, code, bits, spec->values[number], false));
            fill(table, middle, at + span,
                 make_symbol(is_dc, code, bits, spec->values[number], true));
        }
    }
    fill(table, at, ALL, no_symbol);
    return true;
}

static inline void set_short(fl_short_symbols *symbols, size_t at, const fl_symbol *symbol)
{
    uint32_t word; /* as in `fill` */
    memcpy(&word, symbol, sizeof word);
    word = le32toh(word);
    if ((uint8_t)word > FL_WINDOW_BITS / FL_SHORT_PER_WINDOW ||
        (uint8_t)(word >> 8) == FL_NO_SYMBOL)
        word = FL_LONG_SYMBOL << 8;
    symbols->length[at] = (uint8_t)word;
    symbols->advance[at] = (uint8_t)(word >> 8);
    symbols->bias[at] = (uint16_t)(word >> 16);
}

void fl_short_symbols_build(fl_short_symbols *restrict symbols, const fl_huffman *restrict table)
{
    for (size_t i = 0; i < FL_COARSE_SYMBOLS; i++)
        set_short(symbols, i, &table->symbols[i]);
    /* Of the fine part, a symbol is short if it fills a whole step of the coarse one. */
    for (size_t i = FL_COARSE_SYMBOLS; i < 1 << FL_COARSE_BITS; i++) {
        const fl_symbol *first = &table->symbols[index_of(i * COARSE_STEP)];
        bool fills = memcmp(first, first + COARSE_STEP - 1, sizeof *first) == 0;
        set_short(symbols, i, fills ? first : &no_symbol);
    }
}
