#include "kernels/jpeg/skips.h"

/* The last look-up in a window must still find its bits there. */
enum { MAX_LENGTH = (FL_WINDOW_BITS - FL_SKIP_BITS) / (FL_SKIPS_PER_WINDOW - 1) };

enum { NOTHING = FL_SKIP_NOTHING * FL_SKIP_ADVANCE };

/* The codes that fit in a table's index, from the shortest on. */
typedef struct {
    int count;
    struct {
        fl_skip skip;
        int bits;
    } at[UINT8_MAX + 1];
} code_list;

static void list_codes(code_list *codes, const fl_huffman *table, const fl_huffman_spec *spec)
{
    uint64_t window = 0;
    codes->count = 0;
    for (int bits = 1; bits <= FL_SKIP_BITS; bits++) {
        for (int i = 0; i < spec->counts[bits - 1]; i++, window += UINT64_C(1) << (64 - bits)) {
            const fl_symbol *symbol = fl_huffman_find(table, window);
            bool fits = symbol->advance != FL_NO_SYMBOL && symbol->length <= MAX_LENGTH;
            codes->at[codes->count].skip = fits ? fl_skip_of(symbol) : NOTHING;
            codes->at[codes->count++].bits = bits;
        }
    }
}

static void prepend(fl_skip first, const fl_skip *restrict rest, fl_skip *restrict out, int count)
{
    for (int i = 0; i < count; i++) {
        fl_skip both = first + rest[i];
        bool fits = (both % FL_SKIP_ADVANCE <= MAX_LENGTH) &
                    (both / FL_SKIP_ADVANCE % FL_SKIP_END <= FL_SKIP_MAX_ADVANCE);
        out[i] = fits ? both : first;
    }
}

/* Fills a table that is indexed by `bits` bits. What follows a symbol is looked up in the table for
 * the bits that are left, which for n of them starts at `shorter[1 << n]`. Without those tables,
 * each skip has one symbol. */
static void fill(fl_skip *table, int bits, const code_list *codes, const fl_skip *shorter)
{
    fl_skip *out = table, *end = out + (1 << bits);
    for (int c = 0; c < codes->count && codes->at[c].bits <= bits; c++) {
        fl_skip skip = codes->at[c].skip;
        int span = 1 << (bits - codes->at[c].bits), left = bits - skip % FL_SKIP_ADVANCE;
        if (shorter && left > 0 && skip / FL_SKIP_ADVANCE < FL_SKIP_MAX_ADVANCE) {
            prepend(skip, shorter + (1 << left), out, 1 << left);
            for (int done = 1 << left; done < span; done *= 2) /* for every value of the symbol */
                memcpy(out + done, out, done * sizeof *out);
        } else {
            for (int i = 0; i < span; i++)
                out[i] = skip;
        }
        out += span;
    }
    while (out < end)
        *out++ = NOTHING;
}

static void build_tables(struct fl_skip_tables *tables, const fl_jpeg *jpeg,
                         const fl_mcu_block *block)
{
    const fl_jpeg_component *component = &jpeg->components[block->component];
    code_list codes;
    fl_skip_table shorter;
    list_codes(&codes, block->ac, &jpeg->ac[component->ac_slot]);
    for (int bits = 1; bits < FL_SKIP_BITS; bits++)
        fill(shorter + (1 << bits), bits, &codes, shorter);
    fill(tables->several, FL_SKIP_BITS, &codes, shorter);
    fill(tables->single, FL_SKIP_BITS, &codes, NULL);
    list_codes(&codes, block->dc, &jpeg->dc[component->dc_slot]);
    fill(tables->first, FL_SKIP_BITS, &codes, shorter);
}

static bool have_same_tables(const fl_mcu_block *a, const fl_mcu_block *b)
{
    return a->dc == b->dc && a->ac == b->ac;
}

/* The bits cannot tell apart blocks that this takes for one kind. */
static int count_kinds(const fl_scan *scan)
{
    for (int kinds = 1, blocks = scan->jpeg->mcu_blocks;; kinds++) {
        bool repeats = true;
        for (int i = 0; i < blocks; i++)
            repeats &= have_same_tables(&scan->mcu[i], &scan->mcu[(i + kinds) % blocks]);
        if (repeats)
            return kinds;
    }
}

static void link_states(fl_skips *skips, int kind, const struct fl_skip_tables *own)
{
    static const fl_skip_table stopped;
    int first = kind * FL_SKIP_STATES, next = (kind + 1) % skips->kinds * FL_SKIP_STATES;
    const fl_skip **table = skips->table + first;
    for (int sum = 0; sum < FL_BLOCK_SIZE; sum++) {
        table[sum] = sum == 0                       ? own->first
                     : sum <= FL_SKIP_SEVERAL_UNTIL ? own->several
                                                    : own->single;
        skips->resumed[first + sum] = (int16_t)(first + sum);
        skips->has_ended[first + sum] = false;
    }
    for (int sum = FL_BLOCK_SIZE; sum < FL_SKIP_STATES; sum++) {
        bool has_ended = (sum == FL_BLOCK_SIZE) | ((sum >= FL_SKIP_END) & (sum < FL_SKIP_NOTHING));
        table[sum] = stopped;
        skips->resumed[first + sum] = (int16_t)(has_ended ? next : -1);
        skips->has_ended[first + sum] = has_ended;
    }
}

void fl_skips_build(fl_skips *skips, const fl_scan *scan)
{
    skips->scan = scan;
    skips->kinds = count_kinds(scan);
    for (int kind = 0, built = 0; kind < skips->kinds; kind++) {
        if (kind == 0 || !have_same_tables(&scan->mcu[kind], &scan->mcu[kind - 1]))
            build_tables(&skips->tables[built++], scan->jpeg, &scan->mcu[kind]);
        link_states(skips, kind, &skips->tables[built - 1]);
    }
}
