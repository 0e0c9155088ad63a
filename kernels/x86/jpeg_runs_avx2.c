/* Huffman decoding of many runs at once, by the method of jpeg_runs_avx512.c. AVX2 has no scatter,
 * so a turn lists its coefficients and plain stores then put them in place. A look-up takes long to
 * arrive, so the steps of several vectors of lanes take turns. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { LANES = 8, GROUPS = 2 };

/* About as many symbols as a window of a detailed photo holds. */
enum { STEPS_PER_TURN = 8 };

enum { TABLE_SYMBOLS = sizeof(fl_huffman) / sizeof(fl_symbol) };
_Static_assert(2 * FL_HUFFMAN_SLOTS * TABLE_SYMBOLS <= UINT16_MAX, "a table's start has 16 bits");

typedef __m256i vector;

#define ALL(value) _mm256_set1_epi32(value)

/* Byte i is for block i of an MCU: the numbers of its two tables, and of the block that follows it
 * and that one's DC table. Blocks count from 1 and byte 0 is 0, so a shuffle by a whole lane leaves
 * the lane's upper bytes 0. */
typedef struct {
    vector dc, ac, next, next_dc;
    const fl_huffman *tables;
} mcu_map;

enum { FIRST_BLOCK = 1 };

/* What lasts from one turn to the next. */
typedef struct {
    int32_t bit[LANES];
    int32_t at[LANES], end[LANES]; /* the next coefficient, and the run's end */
    int32_t kind[LANES];           /* the number of the block within its MCU */
} lanes;

/* The same during a turn. */
typedef struct {
    vector bit, at, end, kind;
    vector high, low; /* the 64 bits of each lane's window */
    vector limit;     /* the bit after the window's last */
    vector table;     /* the number of the one that the next symbol is in */
    vector live;
} turn;

/* One step's coefficients, in any order. Each has its value in the upper half and one more than its
 * place in the lower, so that it takes a single load. */
typedef struct {
    uint64_t entries[LANES];
} coefficients;

/* Without this, compilers take lanes out of a register one by one, which is slower than loads. */
#define KEEP_IN_MEMORY(variable) __asm__("" : "+m"(variable))

static mcu_map map_mcu(const fl_scan *scan)
{
    uint8_t dc[16] = {0}, ac[16] = {0}, next[16] = {0}, next_dc[16] = {0};
    for (int i = 0; i < scan->jpeg->mcu_blocks; i++) {
        const fl_mcu_block *block = &scan->mcu[i];
        dc[FIRST_BLOCK + i] = (uint8_t)(block->dc - scan->tables);
        ac[FIRST_BLOCK + i] = (uint8_t)(block->ac - scan->tables);
        next[FIRST_BLOCK + i] = (uint8_t)(FIRST_BLOCK + block->next);
        next_dc[FIRST_BLOCK + i] = (uint8_t)(scan->mcu[block->next].dc - scan->tables);
    }
    return (mcu_map){fl_load16_twice(dc), fl_load16_twice(ac), fl_load16_twice(next),
                     fl_load16_twice(next_dc), scan->tables};
}

/* `count` is at most 32. */
static inline void shift_window(turn *t, vector count)
{
    vector carried = _mm256_srlv_epi32(t->low, _mm256_sub_epi32(ALL(32), count));
    t->high = _mm256_sllv_epi32(t->high, count) | carried;
    t->low = _mm256_sllv_epi32(t->low, count);
}

/* The eight bytes at each of lanes 0, 1, 4 and 5 from `bits` on, as two big-endian halves. */
static inline __m256 load_windows(const uint8_t *stream, const int32_t *bits)
{
    vector v[4];
    for (int i = 0; i < 4; i++)
        v[i] = _mm256_broadcastq_epi64(_mm_loadu_si64(stream + (bits[i / 2 * 4 + i % 2] >> 3)));
    vector bytes = _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0x0c),
                                      _mm256_blend_epi32(v[2], v[3], 0xc0), 0xf0);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(
        bytes, FL_BOTH_LANES(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
}

static inline turn start_turn(const lanes *l, const mcu_map *map, const uint8_t *stream)
{
    turn t = {fl_load32(l->bit), fl_load32(l->at), fl_load32(l->end), fl_load32(l->kind)};
    __m256 a = load_windows(stream, l->bit), b = load_windows(stream, l->bit + 2);
    t.high = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
    t.low = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd));
    shift_window(&t, t.bit & ALL(7));
    t.limit = _mm256_add_epi32(_mm256_andnot_si256(ALL(7), t.bit), ALL(64));
    vector at_dc = _mm256_cmpeq_epi32(t.at & ALL(FL_LAST_COEFFICIENT), ALL(0));
    t.table = _mm256_blendv_epi8(_mm256_shuffle_epi8(map->ac, t.kind),
                                 _mm256_shuffle_epi8(map->dc, t.kind), at_dc);
    t.live = ALL(-1);
    return t;
}

/* In the coarse part of a table the fine index is the smaller, and in the fine part the larger. */
static inline vector find_symbols(const mcu_map *map, vector table, vector window)
{
    vector coarse = _mm256_srli_epi32(window, 32 - FL_COARSE_BITS);
    vector fine =
        _mm256_sub_epi32(_mm256_srli_epi32(window, 32 - FL_FINE_BITS), ALL(FL_FINE_SHORTFALL));
    int32_t offsets[LANES];
    fl_store32(offsets, _mm256_add_epi32(_mm256_max_epi32(coarse, fine),
                                         _mm256_mullo_epi16(table, ALL(TABLE_SYMBOLS))));
    KEEP_IN_MEMORY(offsets);
    return fl_load_dwords(map->tables, offsets, sizeof(fl_symbol));
}

/* A lane drops out of the turn at the end of its run or its window. It goes on looking up symbols,
 * which go to `spare`, so that the next look-up never has to wait for that test. */
FL_SPECIALIZED void take_step(turn *t, const mcu_map *map, vector spare, coefficients *found)
{
    vector symbol = find_symbols(map, t->table, t->high);
    vector length = symbol & ALL(0xff);
    vector advance = _mm256_shuffle_epi8(
        symbol, FL_BOTH_LANES(1, -1, -1, -1, 5, -1, -1, -1, 9, -1, -1, -1, 13, -1, -1, -1));
    vector last = t->at | ALL(FL_LAST_COEFFICIENT), next = _mm256_add_epi32(t->at, advance);
    vector ends_block = _mm256_cmpgt_epi32(next, last);
    t->table = _mm256_blendv_epi8(_mm256_shuffle_epi8(map->ac, t->kind),
                                  _mm256_shuffle_epi8(map->next_dc, t->kind), ends_block);

    vector bit = _mm256_add_epi32(t->bit, length);
    t->live = _mm256_andnot_si256(_mm256_cmpgt_epi32(bit, t->limit),
                                  t->live & _mm256_cmpgt_epi32(t->end, t->at));
    next = _mm256_min_epi32(next, _mm256_add_epi32(last, ALL(1)));
    t->bit = _mm256_blendv_epi8(t->bit, bit, t->live);
    t->at = _mm256_blendv_epi8(t->at, next, t->live);
    t->kind =
        _mm256_blendv_epi8(t->kind, _mm256_shuffle_epi8(map->next, t->kind), t->live & ends_block);
    vector bits = _mm256_srlv_epi32(t->high, _mm256_sub_epi32(ALL(32), length));
    vector values = _mm256_add_epi32(bits, _mm256_srli_epi32(symbol, 16));
    vector places = _mm256_blendv_epi8(spare, next, t->live);
    fl_store32(found->entries, _mm256_unpacklo_epi32(places, values));
    fl_store32(found->entries + LANES / 2, _mm256_unpackhi_epi32(places, values));
    shift_window(t, length);
}

static inline void put_in_place(const coefficients *found, int16_t *out)
{
    for (int i = 0; i < LANES; i++) {
        uint64_t both = found->entries[i];
        out[(both & UINT32_MAX) - 1] = (int16_t)(both >> 32);
    }
}

/* Gives new runs to the lanes that have ended theirs. False if all are left without one. */
static inline bool refill(lanes *l, const fl_scan *scan, const fl_runs *runs, int *taken)
{
    vector busy = _mm256_cmpgt_epi32(fl_load32(l->end), fl_load32(l->at));
    unsigned idle = ~_mm256_movemask_ps(_mm256_castsi256_ps(busy)) & 0xff;
    for (; idle && *taken < runs->count; idle &= idle - 1, ++*taken) {
        int lane = __builtin_ctz(idle);
        l->bit[lane] = (int32_t)FL_MIN(runs->bits[*taken], scan->bits);
        l->at[lane] = (int32_t)runs->starts[*taken];
        l->end[lane] = (int32_t)runs->ends[*taken];
        l->kind[lane] = FIRST_BLOCK;
    }
    return idle != 0xff;
}

void fl_jpeg_decode_runs_avx2(const fl_scan *scan, const fl_runs *runs)
{
    const mcu_map map = map_mcu(scan);
    const vector spare = ALL((int)runs->ends[0] + 1), last_bit = ALL((int)scan->bits);
    int16_t *out = runs->coefficients;
    lanes groups[GROUPS] = {0};
    for (int taken = 0;;) {
        bool is_busy = false;
        for (int g = 0; g < GROUPS; g++)
            is_busy |= refill(&groups[g], scan, runs, &taken);
        if (!is_busy)
            return;
        turn turns[GROUPS];
        for (int g = 0; g < GROUPS; g++)
            turns[g] = start_turn(&groups[g], &map, scan->stream);
        coefficients found[STEPS_PER_TURN][GROUPS];
        for (int step = 0; step < STEPS_PER_TURN; step++)
#pragma GCC unroll 4
            for (int g = 0; g < GROUPS; g++)
                take_step(&turns[g], &map, spare, &found[step][g]);
        for (int g = 0; g < GROUPS; g++) {
            fl_store32(groups[g].bit, _mm256_min_epu32(turns[g].bit, last_bit));
            fl_store32(groups[g].at, turns[g].at);
            fl_store32(groups[g].kind, turns[g].kind);
        }
        KEEP_IN_MEMORY(found);
        for (int step = 0; step < STEPS_PER_TURN; step++)
            for (int g = 0; g < GROUPS; g++)
                put_in_place(&found[step][g], out);
    }
}

/* Two rows of a block, from a few groups of eight neighbours in the stream's order. The loops run
 * at compile time, and leave a load and a shuffle for each group. */
FL_SPECIALIZED vector take_rows(const int16_t *from, int row, int count, const int *firsts)
{
    vector rows = ALL(0);
#pragma GCC unroll 5
    for (int group = 0; group < count; group++) {
        typedef int16_t words __attribute__((vector_size(sizeof(vector))));
        words picks = {0};
#pragma GCC unroll 16
        for (int i = 0; i < 2 * FL_BLOCK_SIDE; i++) {
            int place = fl_stream_order[row * FL_BLOCK_SIDE + i] - firsts[group];
            picks[i] = (int16_t)(place >= 0 && place < 8 ? place * 0x0202 + 0x0100 : -1);
        }
        rows |= _mm256_shuffle_epi8(fl_load16_twice(from + firsts[group]), (vector)picks);
    }
    return rows;
}

void fl_jpeg_take_block_avx2(int16_t *to, const int16_t *from)
{
    fl_store32(to, take_rows(from, 0, 4, (const int[]){0, 13, 26, 42}));
    fl_store32(to + 16, take_rows(from, 2, 5, (const int[]){3, 11, 24, 40, 53}));
    fl_store32(to + 32, take_rows(from, 4, 5, (const int[]){10, 19, 32, 45, 53}));
    fl_store32(to + 48, take_rows(from, 6, 4, (const int[]){21, 34, 47, 56}));
}
