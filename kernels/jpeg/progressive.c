#include "kernels/jpeg/progressive.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/jpeg/blocks.h"

/* The markers that the standard calls SOF2, DHT, SOS, DQT, APP0, APP15 and COM. */
enum { FRAME = 0xc2, HUFFMAN_TABLES = 0xc4, SCAN = 0xda, QUANTISATION_TABLES = 0xdb };
enum { FIRST_APP = 0xe0, LAST_APP = 0xef, COMMENT = 0xfe };

/* No coefficient of 8-bit samples comes near this many bits. */
enum { MAX_VALUE_BITS = 14, MAX_SHIFT = 13 };

/* More than an MCU can read, and the window at its end. */
enum { OVERRUN_BYTES = 512 };

enum { QUICK_BITS = 10, SIXTEEN_ZEROS = 15, UNSEEN = -1 };

typedef struct {
    uint8_t length, meaning; /* a length of 0 if the bits are no code */
} code;

/* A scan has a table of its own and may be short, so this is quicker to build than fl_huffman. */
typedef struct {
    code quick[1 << QUICK_BITS];
    uint32_t ends[FL_MAX_CODE_BITS + 1]; /* the first 16 bits after the codes of each length */
    int counted[FL_MAX_CODE_BITS + 1];   /* how many codes have up to that length */
    uint8_t meanings[256];
    bool is_defined;
} code_table;

typedef struct {
    const fl_progressive *source;
    fl_rect mcus;
    fl_block *kept;                     /* the blocks of `mcus` */
    uint64_t *masks[FL_MAX_COMPONENTS]; /* bit k says that coefficient k of the stream is not 0 */
    code_table (*tables)[FL_HUFFMAN_SLOTS];              /* for DC, then for AC */
    int8_t lowest_bit[FL_MAX_COMPONENTS][FL_BLOCK_SIZE]; /* that the scans so far have given */
    uint8_t *stream;                                     /* this scan's bits, without stuffing */
    size_t bits;
} decoder;

typedef struct {
    int count, components[FL_MAX_COMPONENTS];
    const code_table *tables[FL_MAX_COMPONENTS];
    int first, last; /* the band */
    int shift;       /* the place of the lowest bit that it gives */
    bool refines;
} scan;

/* Huffman codes. */

/* libjpeg refuses a table that uses up the code of all ones. */
static bool build_table(code_table *table, const uint8_t *counts, const uint8_t *meanings)
{
    memset(table->quick, 0, sizeof table->quick);
    uint32_t at = 0;
    int number = 0;
    for (int bits = 1; bits <= FL_MAX_CODE_BITS; bits++) {
        uint32_t span = 1U << (FL_MAX_CODE_BITS - bits), unit = FL_MAX_CODE_BITS - QUICK_BITS;
        if (at + counts[bits - 1] * span >= 1U << FL_MAX_CODE_BITS)
            return false;
        for (int i = 0; i < counts[bits - 1]; i++, number++, at += span) {
            table->meanings[number] = meanings[number];
            for (uint32_t j = 0; j < span >> unit; j++)
                table->quick[(at >> unit) + j] = (code){bits, meanings[number]};
        }
        table->ends[bits] = at;
        table->counted[bits] = number;
    }
    return table->is_defined = true;
}

static code find_long_code(const code_table *table, uint32_t prefix)
{
    for (int bits = QUICK_BITS + 1; bits <= FL_MAX_CODE_BITS; bits++) {
        if (prefix < table->ends[bits]) {
            uint32_t rank = (prefix - table->ends[bits - 1]) >> (FL_MAX_CODE_BITS - bits);
            return (code){bits, table->meanings[table->counted[bits - 1] + rank]};
        }
    }
    return (code){0};
}

static inline code find_code(const code_table *table, uint64_t window)
{
    code found = table->quick[window >> (64 - QUICK_BITS)];
    return __builtin_expect(found.length > 0, true)
               ? found
               : find_long_code(table, window >> (64 - FL_MAX_CODE_BITS));
}

/* `count` may be 0. */
static inline uint64_t first_bits(uint64_t window, int count)
{
    return window >> 1 >> (63 - count);
}

/* A value whose first bit is 0 is negative. */
static inline int first_value(uint64_t window, int count)
{
    int shortfall = ((1 << count) - 1) & ((int)(window >> 63) - 1);
    return (int)first_bits(window, count) - shortfall;
}

/* The scans. */

/* The blocks of a component that a scan of it alone goes through. */
static fl_size blocks_of(const fl_jpeg *jpeg, int component)
{
    fl_size sampling = jpeg->components[component].sampling;
    return (fl_size){(jpeg->size.height * sampling.height - 1) / jpeg->mcu_pixels.height + 1,
                     (jpeg->size.width * sampling.width - 1) / jpeg->mcu_pixels.width + 1};
}

/* Those of one row of a component's blocks that are kept. */
typedef struct {
    fl_block *blocks;
    unsigned left, count;
} kept_row;

static kept_row keep_row(const decoder *d, int component, int y)
{
    const fl_jpeg *jpeg = d->source->jpeg;
    fl_size sampling = jpeg->components[component].sampling;
    int mcu_row = y / sampling.height - d->mcus.top;
    if (mcu_row < 0 || mcu_row >= d->mcus.height)
        return (kept_row){0};
    return (kept_row){d->kept + (size_t)mcu_row * d->mcus.width * jpeg->mcu_blocks +
                          fl_block_place(jpeg, d->mcus.width, component, y % sampling.height, 0),
                      d->mcus.left * sampling.width, d->mcus.width * sampling.width};
}

static inline int16_t *kept_block(const kept_row *row, unsigned x, int16_t *otherwise)
{
    return x - row->left < row->count ? row->blocks[x - row->left] : otherwise;
}

static inline bool read_dc(const decoder *d, const scan *s, int number, size_t *bit, int *sum,
                           int16_t *block)
{
    uint64_t window = fl_window_at(d->stream, *bit);
    if (s->refines) {
        block[0] = (int16_t)(block[0] | window >> 63 << s->shift);
        return ++*bit <= d->bits;
    }
    code found = find_code(s->tables[number], window);
    *sum += first_value(window << found.length, found.meaning);
    *bit += found.length + found.meaning;
    block[0] = (int16_t)((unsigned)*sum << s->shift);
    return found.length > 0 && *sum == (int16_t)*sum && *bit <= d->bits;
}

/* In a scan of one component, an MCU is one block. */
static bool read_dc_scan(const decoder *d, const scan *s)
{
    const fl_jpeg *jpeg = d->source->jpeg;
    fl_size mcus = s->count == 1 ? blocks_of(jpeg, s->components[0]) : jpeg->mcus;
    size_t bit = 0;
    int sums[FL_MAX_COMPONENTS] = {0};
    int16_t unwanted = 0;
    for (int y = 0; y < mcus.height; y++) {
        struct {
            kept_row row;
            int number, step, x;
        } parts[FL_MAX_MCU_BLOCKS], *end = parts;
        for (int number = 0; number < s->count; number++) {
            int c = s->components[number];
            fl_size blocks = s->count == 1 ? (fl_size){1, 1} : jpeg->components[c].sampling;
            for (int i = 0; i < blocks.height * blocks.width; i++, end++) {
                end->row = keep_row(d, c, y * blocks.height + i / blocks.width);
                end->number = number;
                end->step = blocks.width;
                end->x = i % blocks.width;
            }
        }
        for (int x = 0; x < mcus.width; x++)
            for (int i = 0; i < end - parts; i++)
                if (!read_dc(d, s, parts[i].number, &bit, &sums[parts[i].number],
                             kept_block(&parts[i].row, x * parts[i].step + parts[i].x, &unwanted)))
                    return false;
    }
    return true;
}

/* Where a scan of AC coefficients stands. */
typedef struct {
    const uint8_t *stream;
    size_t bit;
    int empty_blocks; /* that follow, and have no new coefficient */
} ac_reader;

/* The code that ends a block also says how many of the next are empty. */
static inline void read_block_end(ac_reader *r, code found, uint64_t rest)
{
    int bits = found.meaning >> 4;
    r->empty_blocks = (1 << bits) + (int)first_bits(rest, bits) - 1;
    r->bit += found.length + bits;
}

static inline bool read_first_ac(ac_reader *r, const scan *s, uint64_t *mask, int16_t *block)
{
    if (r->empty_blocks > 0) {
        r->empty_blocks--;
        return true;
    }
    uint64_t nonzero = *mask;
    for (int k = s->first; k <= s->last; k++) {
        uint64_t window = fl_window_at(r->stream, r->bit);
        code found = find_code(s->tables[0], window);
        int zeros = found.meaning >> 4, bits = found.meaning & 15;
        if (bits == 0 && zeros != SIXTEEN_ZEROS) {
            read_block_end(r, found, window << found.length);
            if (found.length == 0)
                return false;
            break;
        }
        r->bit += found.length + bits;
        if ((k += zeros) > s->last || bits + s->shift > MAX_VALUE_BITS)
            return false;
        nonzero |= (uint64_t)(bits > 0) << k;
        block[fl_zigzag[k]] =
            (int16_t)(first_value(window << found.length, bits) * (1 << s->shift));
    }
    *mask = nonzero;
    return true;
}

/* Appends the next `count` bits, which may be more than a window, to `gathered`. */
static inline uint64_t gather_bits(ac_reader *r, uint64_t gathered, int count)
{
    if (__builtin_expect(count > 32, false)) {
        gathered = gathered << 32 | fl_window_at(r->stream, r->bit) >> 32;
        r->bit += 32;
        count -= 32;
    }
    gathered = gathered << count | first_bits(fl_window_at(r->stream, r->bit), count);
    r->bit += count;
    return gathered;
}

/* Clears the lowest `count` set bits. The first few go without a branch, which would be
 * mispredicted. */
static inline uint64_t drop_lowest(uint64_t bits, int count)
{
    enum { USUAL = 3 };
    for (int i = 0; i < USUAL; i++)
        bits &= bits - (count > i);
    for (int i = USUAL; i < count; i++)
        bits &= bits - 1;
    return bits;
}

/* Each coefficient that was not zero has a bit in `corrections`, the last one lowest. A 1 moves it
 * away from zero. */
static inline void correct(int16_t *block, uint64_t nonzero, uint64_t corrections, int shift)
{
    for (corrections <<= -__builtin_popcountll(nonzero) & 63; corrections; corrections <<= 1) {
        int16_t *value = &block[fl_zigzag[__builtin_ctzll(nonzero)]];
        int step = (int)(corrections >> 63) << shift, sign = -(*value < 0);
        *value = (int16_t)(*value + ((step ^ sign) - sign));
        nonzero &= nonzero - 1;
    }
}

/* A code counts only the coefficients that are still zero. Each of the others that it passes has
 * one bit after it. */
static inline bool read_refining_ac(ac_reader *r, const scan *s, uint64_t *mask, int16_t *block,
                                    bool is_kept)
{
    uint64_t band = (UINT64_MAX << s->first) & (UINT64_MAX >> (FL_LAST_COEFFICIENT - s->last));
    uint64_t before = *mask & band, zeros = ~before & band, added = 0, corrections = 0;
    int k = s->first;
    bool is_empty = r->empty_blocks > 0;
    r->empty_blocks -= is_empty;
    while (!is_empty && k <= s->last) {
        uint64_t window = fl_window_at(r->stream, r->bit);
        code found = find_code(s->tables[0], window);
        int passed = found.meaning >> 4, bits = found.meaning & 15;
        if (bits == 0 && passed != SIXTEEN_ZEROS) {
            read_block_end(r, found, window << found.length);
            if (found.length == 0)
                return false;
            break;
        }
        zeros = drop_lowest(zeros, passed);
        if (zeros == 0 || bits > 1)
            return false;
        int place = __builtin_ctzll(zeros);
        r->bit += found.length + bits;
        corrections = gather_bits(r, corrections, place - k - passed);
        added |= (uint64_t)bits << place;
        block[fl_zigzag[place]] =
            (int16_t)(first_value(window << found.length, bits) * (1 << s->shift));
        zeros &= zeros - 1;
        k = place + 1;
    }
    *mask |= added;
    if (k <= s->last && before >> k)
        corrections = gather_bits(r, corrections, __builtin_popcountll(before >> k));
    if (is_kept && corrections)
        correct(block, before, corrections, s->shift);
    return true;
}

static bool read_ac_scan(const decoder *d, const scan s)
{
    int component = s.components[0];
    fl_size blocks = blocks_of(d->source->jpeg, component);
    uint64_t *mask = d->masks[component];
    ac_reader r = {d->stream};
    fl_block unwanted;
    for (int y = 0; y < blocks.height; y++) {
        kept_row row = keep_row(d, component, y);
        for (int x = 0; x < blocks.width; x++, mask++) {
            int16_t *block = kept_block(&row, x, unwanted);
            bool is_sound = s.refines ? read_refining_ac(&r, &s, mask, block, block != unwanted)
                                      : read_first_ac(&r, &s, mask, block);
            if (!is_sound || r.bit > d->bits)
                return false;
        }
    }
    return true;
}

/* The segments of the file. */

static bool read_tables(decoder *d, fl_bytes segment)
{
    enum { HEAD = 1 + FL_MAX_CODE_BITS };
    for (size_t at = 0, count; at < segment.size; at += HEAD + count) {
        const uint8_t *head = segment.data + at;
        if (segment.size - at < HEAD)
            return false;
        int is_ac = head[0] >> 4, slot = head[0] & 15;
        count = 0;
        for (int bits = 1; bits <= FL_MAX_CODE_BITS; bits++)
            count += head[bits];
        if (is_ac > 1 || slot >= FL_HUFFMAN_SLOTS || count > FL_MIN(segment.size - at - HEAD, 256))
            return false;
        for (size_t i = 0; !is_ac && i < count; i++)
            if (head[HEAD + i] > MAX_VALUE_BITS)
                return false;
        if (!build_table(&d->tables[is_ac][slot], head + 1, head + HEAD))
            return false;
    }
    return true;
}

/* Notes the bits that the scan gives, which must be the next ones of all its coefficients. */
static bool advance_band(int8_t lowest_bit[FL_BLOCK_SIZE], const scan *s)
{
    for (int k = s->first; k <= s->last; k++) {
        if (lowest_bit[k] != (s->refines ? s->shift + 1 : UNSEEN))
            return false;
        lowest_bit[k] = (int8_t)s->shift;
    }
    return true;
}

/* The components must come in the frame's order. */
static bool read_scan_header(decoder *d, fl_bytes segment, scan *s)
{
    const fl_progressive *source = d->source;
    if (segment.size < 6 || segment.size != 4 + 2 * (size_t)segment.data[0])
        return false;
    const uint8_t *named = segment.data + 1, *band = segment.data + segment.size - 3;
    int previous_shift = band[2] >> 4;
    *s =
        (scan){.first = band[0], .last = band[1], .shift = band[2] & 15, .refines = previous_shift};
    bool is_ac = s->first > 0;
    for (int c = 0; c < source->jpeg->component_count && named < band; c++) {
        if (named[0] != source->ids[c])
            continue;
        int slot = is_ac ? named[1] & 15 : named[1] >> 4;
        if (slot >= FL_HUFFMAN_SLOTS || s->last > FL_LAST_COEFFICIENT ||
            !advance_band(d->lowest_bit[c], s))
            return false;
        s->components[s->count] = c;
        s->tables[s->count] = &d->tables[is_ac][slot];
        if (!s->tables[s->count++]->is_defined && (is_ac || !s->refines))
            return false;
        named += 2;
    }
    return named == band && s->shift <= MAX_SHIFT &&
           (!s->refines || previous_shift == s->shift + 1) &&
           (is_ac ? s->count == 1 && s->first <= s->last : s->last == 0);
}

/* Takes the bits up to the next marker, and gives that; NULL if there is none. */
static const uint8_t *unstuff(decoder *d, const uint8_t *from, const uint8_t *end)
{
    uint8_t *to = d->stream;
    const uint8_t *marker = fl_jpeg_unstuff_c(from, end, &to);
    d->bits = 8 * (to - d->stream);
    memset(to, 0, OVERRUN_BYTES);
    return marker;
}

static bool has_every_bit(const decoder *d)
{
    static const int8_t complete[FL_BLOCK_SIZE];
    for (int c = 0; c < d->source->jpeg->component_count; c++)
        if (memcmp(d->lowest_bit[c], complete, sizeof complete) != 0)
            return false;
    return true;
}

/* Whether a segment is one of those before the first scan that the caller has read. */
static bool is_header(int kind)
{
    return kind == FRAME || kind == QUANTISATION_TABLES || kind == COMMENT ||
           (kind >= FIRST_APP && kind <= LAST_APP);
}

static bool read_segments(decoder *d)
{
    const uint8_t *at = d->source->file.data + 2,
                  *end = d->source->file.data + d->source->file.size;
    for (int scans = 0; end - at >= 2 && at[0] == FL_MARKER;) {
        int kind = at[1], length = end - at < 4 ? 0 : at[2] << 8 | at[3];
        if (kind == FL_END_OF_IMAGE)
            return has_every_bit(d);
        if (length < 2 || length > end - at - 2)
            return false;
        fl_bytes segment = {at + 4, length - 2};
        at += 2 + length;
        scan s;
        if (kind == SCAN) {
            if (++scans > d->source->max_scans || !read_scan_header(d, segment, &s) ||
                !(at = unstuff(d, at, end)) ||
                !(s.first == 0 ? read_dc_scan(d, &s) : read_ac_scan(d, s)))
                return false;
        } else if (kind == HUFFMAN_TABLES ? !read_tables(d, segment)
                                          : scans > 0 || !is_header(kind)) {
            return false;
        }
    }
    return false;
}

/* Gives the bytes, from the start of the scratch memory, that must start as zeros. */
static size_t lay_out(decoder *d, fl_scratch *scratch)
{
    const fl_jpeg *jpeg = d->source->jpeg;
    d->kept = fl_scratch_take(scratch, (size_t)d->mcus.height * d->mcus.width * jpeg->mcu_blocks,
                              sizeof *d->kept);
    for (int c = 0; c < jpeg->component_count; c++) {
        fl_size blocks = blocks_of(jpeg, c);
        d->masks[c] =
            fl_scratch_take(scratch, (size_t)blocks.height * blocks.width, sizeof(uint64_t));
    }
    d->tables = fl_scratch_take(scratch, 2, sizeof *d->tables);
    size_t zeros = scratch->used;
    d->stream = fl_scratch_take(scratch, d->source->file.size + OVERRUN_BYTES, 1);
    return zeros;
}

size_t fl_progressive_scratch(const fl_progressive *source, fl_rect mcus)
{
    fl_scratch scratch = {.measuring = true};
    lay_out(&(decoder){source, mcus}, &scratch);
    return scratch.used;
}

/* The first DC scan spends at least a bit on each block. A header that claims more would have
 * gigabytes cleared for it, where libjpeg stops at the end of the data. */
static bool is_too_short(const fl_progressive *source)
{
    fl_size luma = blocks_of(source->jpeg, 0);
    return (size_t)luma.height * luma.width / 8 > source->file.size;
}

fl_block *fl_progressive_decode(const fl_progressive *source, fl_rect mcus, void *scratch)
{
    assert(!fl_rect_is_empty(mcus) && fl_rect_contains(fl_rect_whole(source->jpeg->mcus), mcus));
    assert(source->file.size >= 2 && fl_scratch_is_aligned(scratch));
    if (is_too_short(source))
        return NULL;
    decoder d = {source, mcus};
    memset(scratch, 0, lay_out(&d, &(fl_scratch){scratch}));
    memset(d.lowest_bit, UNSEEN, sizeof d.lowest_bit);
    return read_segments(&d) ? d.kept : NULL;
}
