#include "kernels/jpeg/points.h"

#include <stdlib.h>

/* Finding the points needs every DC value, but only the lengths of the AC coefficients. So this
 * pass has a table of its own that skips several AC coefficients with each look-up. */
enum { SKIP_BITS = 11 };

/* The sums over the symbols whose codes lie within SKIP_BITS, up to the end of a block. */
typedef struct {
    uint8_t length, advance;
} ac_skip;

typedef struct {
    const fl_huffman *table;
    ac_skip skips[1 << SKIP_BITS];
} ac_skip_table;

enum { SKIPS_PER_WINDOW = 3, MAX_SKIP_LENGTH = FL_WINDOW_BITS / SKIPS_PER_WINDOW };

/* A value has as many bits as its magnitude. */
static int code_length(const fl_symbol *symbol, uint64_t window)
{
    unsigned magnitude = abs(fl_symbol_value(symbol, window));
    return symbol->length - (31 - __builtin_clz(2 * magnitude + 1));
}

static ac_skip skip_over(const fl_huffman *table, uint64_t window)
{
    int length = 0, advance = 0;
    while (length < SKIP_BITS && advance < FL_LAST_COEFFICIENT) {
        const fl_symbol *symbol = fl_huffman_find(table, window << length);
        if (symbol->advance == FL_NO_SYMBOL || length + symbol->length > MAX_SKIP_LENGTH ||
            length + code_length(symbol, window << length) > SKIP_BITS ||
            advance + symbol->advance % FL_END_OF_BLOCK >= FL_END_OF_BLOCK)
            break;
        length += symbol->length;
        advance += symbol->advance;
    }
    return (ac_skip){length, length > 0 ? advance : FL_NO_SYMBOL};
}

static void build_skip_table(ac_skip_table *skips, const fl_huffman *ac)
{
    skips->table = ac;
    for (uint64_t start = 0; start < 1 << SKIP_BITS; start++)
        skips->skips[start] = skip_over(ac, start << (64 - SKIP_BITS));
}

/* Takes a window's worth of skips that stay short of the last coefficient. Gives the one that
 * does not, or NULL. */
static const ac_skip *take_skips(const ac_skip_table *skips, const uint8_t *stream, size_t *bit,
                                 size_t *k)
{
    uint64_t window = fl_window_at(stream, *bit);
    for (int i = 0; i < SKIPS_PER_WINDOW; i++) {
        const ac_skip *skip = &skips->skips[window >> (64 - SKIP_BITS)];
        if (*k + skip->advance >= FL_LAST_COEFFICIENT)
            return skip;
        *k += skip->advance;
        *bit += skip->length;
        window <<= skip->length;
    }
    return NULL;
}

/* From the bit after a block's DC to the bit after the block; SIZE_MAX if the block has a flaw.
 * Inlined, it runs short of registers and takes a tenth more instructions. */
__attribute__((noinline)) static size_t skip_block(const ac_skip_table *skips,
                                                   const uint8_t *stream, size_t bit)
{
    for (size_t k = 0;;) {
        const ac_skip *last = take_skips(skips, stream, &bit, &k);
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

/* Gives each block of an MCU its skip table. Neighbours with the same Huffman table share one. */
static void build_skips(const fl_scan *scan, ac_skip_table *store, const ac_skip_table **by_block)
{
    for (int i = 0; i < scan->jpeg->mcu_blocks; i++) {
        if (i == 0 || scan->mcu[i].ac != scan->mcu[i - 1].ac)
            build_skip_table(store++, scan->mcu[i].ac);
        by_block[i] = store - 1;
    }
}

static bool pass_block(const fl_scan *scan, const fl_mcu_block *block, const ac_skip_table *skips,
                       fl_seek_point *at)
{
    uint64_t window = fl_window_at(scan->stream, at->bit);
    const fl_symbol *symbol = fl_huffman_find(block->dc, window);
    int dc = at->dc[block->component] + fl_symbol_value(symbol, window);
    size_t end = skip_block(skips, scan->stream, (size_t)at->bit + symbol->length);
    at->dc[block->component] = (int16_t)dc;
    at->bit = (uint32_t)end;
    return symbol->advance != FL_NO_SYMBOL && dc == (int16_t)dc && end <= scan->bits;
}

/* A restart resets the DC values. Its marker must have stood at the very next byte. */
static bool pass_restart(const fl_scan *scan, int number, fl_seek_point *at)
{
    *at = (fl_seek_point){.bit = (at->bit + 7) & ~7U};
    return at->bit == scan->restarts[number];
}

bool fl_points_find(const fl_scan *scan, fl_seek_point *points)
{
    ac_skip_table store[FL_MAX_COMPONENTS];
    const ac_skip_table *skips[FL_MAX_MCU_BLOCKS];
    build_skips(scan, store, skips);
    const fl_jpeg *jpeg = scan->jpeg;
    fl_seek_point at = {0};
    int spacing = fl_jpeg_point_spacing(jpeg), restarts = 0, until_restart = jpeg->restart_interval;
    for (int row = 0; row < jpeg->mcus.height; row++) {
        for (int column = 0; column < jpeg->mcus.width; column++, until_restart--) {
            if (until_restart == 0) {
                if (!pass_restart(scan, restarts++, &at))
                    return false;
                until_restart = jpeg->restart_interval;
            }
            if (column % spacing == 0)
                *points++ = at;
            for (int i = 0; i < jpeg->mcu_blocks; i++)
                if (!pass_block(scan, &scan->mcu[i], skips[i], &at))
                    return false;
        }
    }
    return true;
}
