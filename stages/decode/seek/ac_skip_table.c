#include "stages/decode/seek/ac_skip_table.h"

#include <stdlib.h>

enum { SKIPS_PER_WINDOW = 3, MAX_SKIP_LENGTH = FL_WINDOW_BITS / SKIPS_PER_WINDOW };

/* A value has as many bits as its magnitude. */
static int code_length(const fl_symbol *symbol, uint64_t window)
{
    unsigned magnitude = abs(fl_symbol_value(symbol, window));
    return symbol->length - (31 - __builtin_clz(2 * magnitude + 1));
}

static fl_ac_skip skip_over(const fl_huffman *table, uint64_t window)
{
    int length = 0, advance = 0;
    while (length < FL_SKIP_BITS && advance < FL_LAST_COEFFICIENT) {
        const fl_symbol *symbol = fl_huffman_find(table, window << length);
        if (symbol->advance == FL_NO_SYMBOL || length + symbol->length > MAX_SKIP_LENGTH ||
            length + code_length(symbol, window << length) > FL_SKIP_BITS ||
            advance + symbol->advance % FL_END_OF_BLOCK >= FL_END_OF_BLOCK)
            break;
        length += symbol->length;
        advance += symbol->advance;
    }
    return (fl_ac_skip){length, length > 0 ? advance : FL_NO_SYMBOL};
}

void fl_ac_skip_table_build(fl_ac_skip_table *skips, const fl_huffman *ac)
{
    skips->table = ac;
    for (uint64_t start = 0; start < 1 << FL_SKIP_BITS; start++)
        skips->skips[start] = skip_over(ac, start << (64 - FL_SKIP_BITS));
}

/* Takes a window's worth of skips that stay short of the last coefficient. Gives the one that
 * does not, or NULL. */
static const fl_ac_skip *take_skips(const fl_ac_skip_table *skips, const uint8_t *stream,
                                    size_t *bit, size_t *k)
{
    uint64_t window = fl_window_at(stream, *bit);
    for (int i = 0; i < SKIPS_PER_WINDOW; i++) {
        const fl_ac_skip *skip = &skips->skips[window >> (64 - FL_SKIP_BITS)];
        if (*k + skip->advance >= FL_LAST_COEFFICIENT)
            return skip;
        *k += skip->advance;
        *bit += skip->length;
        window <<= skip->length;
    }
    return NULL;
}

size_t fl_ac_skip_block(const fl_ac_skip_table *skips, const uint8_t *stream, size_t bit)
{
    for (size_t k = 0;;) {
        const fl_ac_skip *last = take_skips(skips, stream, &bit, &k);
        if (!last)
            continue;
        if (last->advance >= FL_END_OF_BLOCK &&
            k + last->advance - FL_END_OF_BLOCK < FL_LAST_COEFFICIENT)
            return bit + last->length;
        /* A long code, or a skip that may run into the next block. */
        const fl_symbol *symbol = fl_huffman_find(skips->table, fl_window_at(stream, bit));
        bit += symbol->length;
        if ((k += symbol->advance) >= FL_LAST_COEFFICIENT)
            return k == FL_LAST_COEFFICIENT || symbol->advance == FL_END_OF_BLOCK ? bit : SIZE_MAX;
    }
}
