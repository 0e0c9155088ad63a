/* Walks sixteen lanes as two vectors, whose steps take turns so that each hides the other's
 * look-ups. The states of skips.h are computed here, which is cheaper than gathering them. All
 * lanes go on until the last has reached its end. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { LANES = 8, GROUPS = FL_WALK_LANES / LANES, STEPS = FL_SKIPS_PER_WINDOW };

_Static_assert(STEPS <= 64 / FL_WALK_LANES, "a turn's steps have a bit each");

/* Kinds count from 1, so that a shuffle by a whole lane leaves the lane's upper bytes 0. Within a
 * turn they only rise, and the maps repeat to cover that. */
enum { FIRST_KIND = 1, MAP_BYTES = 16 };
_Static_assert(FIRST_KIND + FL_MAX_MCU_BLOCKS + STEPS <= MAP_BYTES, "a map is one shuffle");

/* Without this, compilers take lanes out of a register one by one, which is slower than loads. */
#define KEEP_IN_MEMORY(variable) __asm__("" : "+m"(variable))

/* As fl_window_at gives one, for each lane. */
typedef struct {
    __m256i high, low;
} lane_windows;

/* `count` is at most 32. */
static inline void shift_windows(lane_windows *w, __m256i count)
{
    __m256i carried = _mm256_srlv_epi32(w->low, _mm256_sub_epi32(_mm256_set1_epi32(32), count));
    w->high = _mm256_sllv_epi32(w->high, count) | carried;
    w->low = _mm256_sllv_epi32(w->low, count);
}

/* The eight bytes at each of lanes 0, 1, 4 and 5 from `bits` on, as two big-endian halves. */
static inline __m256 load_four_windows(const uint8_t *stream, const int32_t *bits)
{
    __m256i v[4];
    for (int i = 0; i < 4; i++)
        v[i] = _mm256_broadcastq_epi64(
            _mm_loadu_si64(stream + ((uint32_t)bits[i / 2 * 4 + i % 2] >> 3)));
    __m256i bytes = _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[1], 0x0c),
                                       _mm256_blend_epi32(v[2], v[3], 0xc0), 0xf0);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(
        bytes, FL_BOTH_LANES(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
}

static inline lane_windows windows_at(const uint8_t *stream, const int32_t bits[8])
{
    __m256 a = load_four_windows(stream, bits), b = load_four_windows(stream, bits + 2);
    lane_windows w = {_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88)),
                      _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd))};
    shift_windows(&w, fl_load32(bits) & _mm256_set1_epi32(7));
    return w;
}

typedef struct {
    __m256i first_table; /* its number, counted from the start of fl_skips.tables */
    __m256i same_kind;
} kind_maps;

/* What lasts from one turn to the next, by lane. */
typedef struct {
    int32_t bit[FL_WALK_LANES], passed[FL_WALK_LANES], kind[FL_WALK_LANES], end[FL_WALK_LANES];
} lane_states;

typedef struct {
    lane_windows windows;
    __m256i bit, passed, kind, length;
} turn;

/* Where each step of a turn arrived, by step and then by lane. */
typedef struct {
    int32_t bit[STEPS * FL_WALK_LANES], passed[STEPS * FL_WALK_LANES];
} trace;

static kind_maps map_kinds(const fl_skips *skips)
{
    uint8_t first_table[MAP_BYTES] = {0}, same_kind[MAP_BYTES] = {0};
    for (int i = FIRST_KIND; i < MAP_BYTES; i++) {
        int kind = (i - FIRST_KIND) % skips->kinds;
        const char *table = (const char *)skips->table[kind * FL_SKIP_STATES];
        first_table[i] = (uint8_t)((table - (const char *)skips->tables) / sizeof(fl_skip_table));
        same_kind[i] = (uint8_t)(FIRST_KIND + kind);
    }
    return (kind_maps){fl_load16_twice(first_table), fl_load16_twice(same_kind)};
}

static void take_state(lane_states *states, const fl_skips *skips, const fl_walk_lane *lanes, int i)
{
    int base = skips->base[lanes[i].state];
    states->bit[i] = (int32_t)FL_MIN(lanes[i].bit, skips->scan->bits);
    states->passed[i] = base % FL_SKIP_STATES;
    states->kind[i] = FIRST_KIND + base / FL_SKIP_STATES;
    states->end[i] = (int32_t)lanes[i].end;
}

static inline int16_t load_skip(const fl_skips *skips, int32_t offset)
{
    int16_t word;
    memcpy(&word, (const char *)skips->tables + offset * sizeof(fl_skip), sizeof word);
    return word;
}

/* Into the low halves of four lanes. Inserting words takes fewer instructions than fl_load_dwords.
 */
static inline __m128i load_four_skips(const fl_skips *skips, const int32_t *offsets)
{
    __m128i four = _mm_loadu_si32((const char *)skips->tables + offsets[0] * sizeof(fl_skip));
    four = _mm_insert_epi16(four, load_skip(skips, offsets[1]), 2);
    four = _mm_insert_epi16(four, load_skip(skips, offsets[2]), 4);
    return _mm_insert_epi16(four, load_skip(skips, offsets[3]), 6);
}

static unsigned mask_of(__m256i lanes)
{
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(lanes));
}

/* Gives the lanes that have ended a block. `at` is the first lane's place in the trace. */
FL_SPECIALIZED unsigned take_step(turn *t, const fl_skips *skips, const kind_maps *maps,
                                  trace *steps, int at)
{
    __m256i is_past_dc = _mm256_cmpgt_epi32(t->passed, _mm256_setzero_si256());
    __m256i is_near_end = _mm256_cmpgt_epi32(t->passed, _mm256_set1_epi32(FL_SKIP_SEVERAL_UNTIL));
    __m256i table = _mm256_sub_epi32(_mm256_shuffle_epi8(maps->first_table, t->kind),
                                     _mm256_add_epi32(is_past_dc, is_near_end));
    int32_t offsets[LANES];
    fl_store32(offsets, _mm256_slli_epi32(table, FL_SKIP_BITS) |
                            _mm256_srli_epi32(t->windows.high, 32 - FL_SKIP_BITS));
    KEEP_IN_MEMORY(offsets);
    __m256i skip = _mm256_set_m128i(load_four_skips(skips, offsets + LANES / 2),
                                    load_four_skips(skips, offsets));

    t->length = skip & _mm256_set1_epi32(0xff);
    __m256i advance = _mm256_shuffle_epi8(
        skip, FL_BOTH_LANES(1, -1, -1, -1, 5, -1, -1, -1, 9, -1, -1, -1, 13, -1, -1, -1));
    __m256i passed = _mm256_add_epi32(t->passed, advance);
    __m256i has_ended = _mm256_cmpgt_epi32(passed, _mm256_set1_epi32(FL_LAST_COEFFICIENT));
    t->passed = _mm256_andnot_si256(has_ended, passed);
    t->kind = _mm256_sub_epi32(t->kind, has_ended);
    t->bit = _mm256_add_epi32(t->bit, t->length);
    shift_windows(&t->windows, t->length);
    fl_store32(steps->bit + at, t->bit);
    fl_store32(steps->passed + at, passed);
    return mask_of(has_ended);
}

static void take_notes(fl_walk_lane *lanes, const trace *steps, uint64_t ends)
{
    for (; ends; ends &= ends - 1) {
        unsigned at = __builtin_ctzll(ends);
        fl_walk_lane *lane = &lanes[at % FL_WALK_LANES];
        bool is_flaw = steps->passed[at] > FL_BLOCK_SIZE && steps->passed[at] < FL_SKIP_END;
        *lane->next = (uint32_t)steps->bit[at] | (is_flaw ? FL_AFTER_FLAW : 0);
        lane->next += lane->next < lane->starts + FL_LANE_NOTES;
    }
}

static void pass_symbols(const fl_skips *skips, fl_walk_lane *lanes, lane_states *states,
                         unsigned stalled)
{
    for (; stalled; stalled &= stalled - 1) {
        int i = __builtin_ctz(stalled);
        lanes[i].bit = states->bit[i];
        lanes[i].state = (states->kind[i] - FIRST_KIND) * FL_SKIP_STATES + states->passed[i];
        fl_walk_lane_pass_symbol(skips, &lanes[i]);
        take_state(states, skips, lanes, i);
    }
}

void fl_jpeg_walk_lanes_avx2(const fl_skips *skips, fl_walk_lane *lanes, int count)
{
    if (count < FL_WALK_LANES) {
        fl_jpeg_walk_lanes_c(skips, lanes, count);
        return;
    }
    const kind_maps maps = map_kinds(skips);
    const __m256i last_bit = _mm256_set1_epi32((int)skips->scan->bits);
    lane_states states;
    for (int i = 0; i < FL_WALK_LANES; i++)
        take_state(&states, skips, lanes, i);
    for (unsigned running = 1; running;) {
        turn turns[GROUPS];
        for (int g = 0, i = 0; g < GROUPS; g++, i += LANES)
            turns[g] =
                (turn){windows_at(skips->scan->stream, states.bit + i), fl_load32(states.bit + i),
                       fl_load32(states.passed + i), fl_load32(states.kind + i)};
        trace steps;
        uint64_t ends = 0;
#pragma GCC unroll 8
        for (int at = 0; at < STEPS * FL_WALK_LANES; at += LANES)
            ends |= (uint64_t)take_step(&turns[at / LANES % GROUPS], skips, &maps, &steps, at)
                    << at;
        unsigned stalled = running = 0;
        for (int g = 0, i = 0; g < GROUPS; g++, i += LANES) {
            const turn *t = &turns[g];
            fl_store32(states.bit + i, _mm256_min_epi32(t->bit, last_bit));
            fl_store32(states.passed + i, t->passed);
            fl_store32(states.kind + i, _mm256_shuffle_epi8(maps.same_kind, t->kind));
            running |= mask_of(_mm256_cmpgt_epi32(fl_load32(states.end + i), t->bit));
            stalled |= mask_of(_mm256_cmpeq_epi32(t->length, _mm256_setzero_si256())) << i;
        }
        take_notes(lanes, &steps, ends);
        pass_symbols(skips, lanes, &states, stalled);
        KEEP_IN_MEMORY(states);
    }
}
