/* Huffman decoding of sixteen runs at once, one in each lane of a vector and without a branch. A
 * turn loads 64 bits for each lane, and each of its steps then reads one symbol in every lane.
 * Between turns, a lane that has finished its run takes the next one. The coefficients are stored
 * in the stream's zigzag order, which take_block undoes. */
#include <immintrin.h>

#include "kernels/x86/avx512.h"

/* About as many symbols as a window of a detailed photo holds. */
enum { STEPS_PER_TURN = 8 };

typedef __m512i vector;

#define ALL(value) _mm512_set1_epi32(value)

/* Element i is for block i of an MCU: where its two tables start, in symbols from the start of
 * `tables`, and which block follows it. */
typedef struct {
    vector dc, ac, next;
    const fl_huffman *tables;
} mcu_map;

typedef struct {
    vector bit;
    vector at, end; /* the next coefficient, and the run's end */
    vector kind;    /* the number of the block within its MCU */
} lanes;

/* The 64 bits of each lane's window. */
typedef struct {
    vector high, low;
} windows;

static mcu_map map_mcu(const fl_scan *scan)
{
    int32_t dc[FL_MAX_LANES] = {0}, ac[FL_MAX_LANES] = {0}, next[FL_MAX_LANES] = {0};
    for (int i = 0; i < scan->jpeg->mcu_blocks; i++) {
        dc[i] = (scan->mcu[i].dc - scan->tables) * FL_COUNT(scan->tables->symbols);
        ac[i] = (scan->mcu[i].ac - scan->tables) * FL_COUNT(scan->tables->symbols);
        next[i] = scan->mcu[i].next;
    }
    return (mcu_map){_mm512_loadu_si512(dc), _mm512_loadu_si512(ac), _mm512_loadu_si512(next),
                     scan->tables};
}

/* `count` is at most 32. */
static inline windows shift(windows w, vector count)
{
    vector carried = _mm512_srlv_epi32(w.low, _mm512_sub_epi32(ALL(32), count));
    return (windows){_mm512_or_si512(_mm512_sllv_epi32(w.high, count), carried),
                     _mm512_sllv_epi32(w.low, count)};
}

static inline windows windows_at(const uint8_t *stream, vector bit)
{
    const vector reverse = _mm512_set4_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203);
    const vector even =
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    const vector odd = _mm512_add_epi32(even, ALL(1));
    vector byte = _mm512_srli_epi32(bit, 3);
    vector a = _mm512_i32gather_epi64(_mm512_castsi512_si256(byte), stream, 1);
    vector b = _mm512_i32gather_epi64(_mm512_extracti64x4_epi64(byte, 1), stream, 1);
    windows w = {_mm512_shuffle_epi8(_mm512_permutex2var_epi32(a, even, b), reverse),
                 _mm512_shuffle_epi8(_mm512_permutex2var_epi32(a, odd, b), reverse)};
    return shift(w, _mm512_and_si512(bit, ALL(7)));
}

/* In the coarse part of a table the fine index is the smaller, and in the fine part the larger. */
static inline vector find_symbols(const mcu_map *map, vector table, vector window)
{
    vector coarse = _mm512_add_epi32(table, _mm512_srli_epi32(window, 32 - FL_COARSE_BITS));
    vector fine = _mm512_add_epi32(_mm512_sub_epi32(table, ALL(FL_FINE_SHORTFALL)),
                                   _mm512_srli_epi32(window, 32 - FL_FINE_BITS));
    return _mm512_i32gather_epi32(_mm512_max_epi32(coarse, fine), map->tables, sizeof(fl_symbol));
}

/* Zero-extended from 16 bits. */
static inline vector values_of(vector symbol, vector length, vector window)
{
    vector bits = _mm512_srlv_epi32(window, _mm512_sub_epi32(ALL(32), length));
    return _mm512_maskz_add_epi16(0x55555555, bits, _mm512_srli_epi32(symbol, 16));
}

/* A lane drops out of the turn at the end of its run or its window. It goes on looking up symbols,
 * which are ignored, so that the next look-up never has to wait for that test. */
static inline void take_turn(lanes *l, const mcu_map *map, const uint8_t *stream, int16_t *out)
{
    windows w = windows_at(stream, l->bit);
    vector limit = _mm512_add_epi32(_mm512_andnot_si512(ALL(7), l->bit), ALL(64));
    __mmask16 live = 0xffff, at_dc = _mm512_testn_epi32_mask(l->at, ALL(FL_LAST_COEFFICIENT));
    vector table = _mm512_mask_permutexvar_epi32(_mm512_permutexvar_epi32(l->kind, map->ac), at_dc,
                                                 l->kind, map->dc);
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        vector symbol = find_symbols(map, table, w.high);
        vector length = _mm512_and_si512(symbol, ALL(0xff));
        vector advance = _mm512_and_si512(_mm512_srli_epi32(symbol, 8), ALL(0xff));
        vector bit = _mm512_add_epi32(l->bit, length);
        vector block_end =
            _mm512_add_epi32(_mm512_or_si512(l->at, ALL(FL_LAST_COEFFICIENT)), ALL(1));
        __mmask16 ends_block = _mm512_cmpge_epi32_mask(advance, _mm512_sub_epi32(block_end, l->at));
        vector next_kind = _mm512_permutexvar_epi32(l->kind, map->next);
        table = _mm512_mask_blend_epi32(ends_block, _mm512_permutexvar_epi32(l->kind, map->ac),
                                        _mm512_permutexvar_epi32(next_kind, map->dc));

        live = _mm512_mask_cmplt_epi32_mask(live, l->at, l->end);
        live = _mm512_mask_cmple_epu32_mask(live, bit, limit);
        l->bit = _mm512_mask_mov_epi32(l->bit, live, bit);
        l->at = _mm512_mask_min_epi32(l->at, live, _mm512_add_epi32(l->at, advance), block_end);
        l->kind = _mm512_mask_mov_epi32(l->kind, live & ends_block, next_kind);
        /* A scatter writes 32 bits, so it also zeroes the next coefficient. In the stream's order
         * that one has yet to be read, so nothing is lost. */
        _mm512_mask_i32scatter_epi32(out, live, _mm512_sub_epi32(l->at, ALL(1)),
                                     values_of(symbol, length, w.high), sizeof *out);
        w = shift(w, length);
    }
}

static void decode_runs(const fl_scan *scan, const fl_runs *runs)
{
    const mcu_map map = map_mcu(scan);
    lanes l = {0};
    for (int taken = 0;;) {
        __mmask16 idle = _mm512_cmpge_epi32_mask(l.at, l.end);
        if (taken == runs->count && idle == 0xffff)
            return;
        l.bit = _mm512_mask_expandloadu_epi32(l.bit, idle, runs->bits + taken);
        l.at = _mm512_mask_expandloadu_epi32(l.at, idle, runs->starts + taken);
        l.end = _mm512_mask_expandloadu_epi32(l.end, idle, runs->ends + taken);
        l.kind = _mm512_maskz_mov_epi32(~idle, l.kind);
        taken = FL_MIN(taken + __builtin_popcount(idle), runs->count);
        l.bit = _mm512_min_epu32(l.bit, ALL((int)scan->bits));
        take_turn(&l, &map, scan->stream, runs->coefficients);
    }
}

static void take_block(int16_t *to, const int16_t *from)
{
    vector first = _mm512_load_si512(from), second = _mm512_load_si512(from + FL_BLOCK_SIZE / 2);
    for (int i = 0; i < FL_BLOCK_SIZE; i += FL_BLOCK_SIZE / 2)
        _mm512_store_si512(to + i, _mm512_permutex2var_epi16(
                                       first, _mm512_loadu_si512(fl_stream_order + i), second));
}

void fl_jpeg_decode_row_avx512(fl_blocks *blocks)
{
    fl_decode_row_in_runs(blocks, decode_runs, take_block);
}
