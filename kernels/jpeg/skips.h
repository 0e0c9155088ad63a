/* Tables for passing over the symbols of a scan without decoding them. One look-up skips several
 * symbols, and the tables form a state machine, so that the end of a block takes no branch.
 *
 * A state is a kind of block and how many of its coefficients have been passed:
 *
 *     kind * FL_SKIP_STATES + passed
 *
 * A skip adds its advance to the state. A sum of FL_BLOCK_SIZE or more stops the machine: all
 * further skips are zero until it is resumed. The sum says why it stopped:
 *
 *     FL_BLOCK_SIZE                the block has ended with its last coefficient
 *     up to FL_SKIP_END            a flaw
 *     FL_SKIP_END + passed         the block has ended early
 *     FL_SKIP_NOTHING + passed     the next symbol is too long for a table, or is none at all */
#pragma once

#include "kernels/jpeg/scan.h"

enum {
    FL_SKIP_BITS = 11, /* of the stream, which index a table */
    FL_SKIPS_PER_WINDOW = 4,
    FL_SKIP_END = 128, /* the advance of the symbol that ends a block early */
    FL_SKIP_NOTHING = FL_SKIP_END + FL_BLOCK_SIZE,
    FL_SKIP_STATES = FL_SKIP_NOTHING + FL_BLOCK_SIZE,
    FL_SKIP_MAX_ADVANCE = 12, /* over several symbols, not counting FL_SKIP_END */
    FL_SKIP_SEVERAL_UNTIL = FL_LAST_COEFFICIENT - FL_SKIP_MAX_ADVANCE,
};

/* The sums over one or more symbols: their length, plus their advance times FL_SKIP_ADVANCE. Adding
 * two skips adds both sums. */
typedef uint16_t fl_skip;
enum { FL_SKIP_ADVANCE = 256 };

typedef fl_skip fl_skip_table[1 << FL_SKIP_BITS];

/* It takes about 75 KB and points into itself, so it must not be copied. */
typedef struct {
    const fl_scan *scan;
    struct fl_skip_tables {
        fl_skip_table first;   /* the DC symbol and some that follow */
        fl_skip_table several; /* AC symbols */
        fl_skip_table single;  /* near the last coefficient, where several could pass it */
    } tables[FL_MAX_COMPONENTS];

    /* By state. */
    const fl_skip *table[FL_MAX_MCU_BLOCKS * FL_SKIP_STATES];
    int16_t resumed[FL_MAX_MCU_BLOCKS * FL_SKIP_STATES]; /* -1 at a flaw or a long symbol */
    uint8_t has_ended[FL_MAX_MCU_BLOCKS * FL_SKIP_STATES];

    /* The kinds are the first blocks of an MCU, as many as it takes for their tables to repeat. */
    int kinds;
} fl_skips;

void fl_skips_build(fl_skips *skips, const fl_scan *scan);

static inline fl_skip fl_skip_of(const fl_symbol *symbol)
{
    int advance = symbol->advance == FL_END_OF_BLOCK ? FL_SKIP_END : symbol->advance;
    return (fl_skip)(symbol->length + advance * FL_SKIP_ADVANCE);
}
