/* That method rounds only at the end of each pass, so a pass is exactly a product with a matrix of
 * integers. A block is two vectors, and vpmaddwd takes its inputs two at a time. */
#include "stages/decode/seek/idct_avx512.h"

enum { FIRST_SHIFT = 11, SECOND_SHIFT = 18, MIDDLE = 128, MAX_SWING = 384, HALF_BLOCK = 32 };

/* The weight of each input in outputs 0 to 3. Outputs 7 to 4 have the odd ones negated. */
static const int16_t matrix[DCTSIZE / 2][DCTSIZE] = {
    {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
    {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
    {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
    {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
};

static const int pairs[FL_IDCT_PAIRS][2] = {{0, 2}, {4, 6}, {1, 3}, {5, 7}};

typedef struct {
    __m512i first, second;
} block;

/* Where a pass leaves one output of one of its eight lines, given how packing interleaves. */
static int place_after_pass(int output, int line)
{
    bool mirrored = output >= DCTSIZE / 2;
    int row = mirrored ? DCTSIZE - 1 - output : output, element = row % 2 * DCTSIZE + line;
    return mirrored * HALF_BLOCK + element / 4 * 8 + row / 2 * 4 + element % 4;
}

static void init_pair(fl_idct *idct, int pair)
{
    int16_t picks[2][HALF_BLOCK], weights[2][HALF_BLOCK];
    for (int i = 0; i < HALF_BLOCK; i++) {
        int input = pairs[pair][i % 2], line = i / 2 % DCTSIZE, row = i / 2 / DCTSIZE;
        picks[0][i] = input * DCTSIZE + line;
        picks[1][i] = place_after_pass(line, input);
        weights[0][i] = matrix[row][input];
        weights[1][i] = matrix[2 + row][input];
    }
    for (int i = 0; i < 2; i++) {
        idct->picks[i][pair] = _mm512_loadu_si512(picks[i]);
        idct->weights[pair][i] = _mm512_loadu_si512(weights[i]);
    }
}

void fl_idct_init(fl_idct *idct)
{
    for (int pair = 0; pair < FL_IDCT_PAIRS; pair++)
        init_pair(idct, pair);
    uint8_t to_rows[DCTSIZE2];
    for (int i = 0; i < DCTSIZE2; i++) {
        int place = place_after_pass(i % DCTSIZE, i / DCTSIZE);
        to_rows[i] = place % HALF_BLOCK / 8 * 16 + place / HALF_BLOCK * 8 + place % 8;
    }
    idct->to_rows = _mm512_loadu_si512(to_rows);
}

void fl_quantiser_init(fl_quantiser *quantiser, const JQUANT_TBL *table)
{
    uint16_t limits[DCTSIZE2];
    for (int i = 0; i < DCTSIZE2; i++)
        limits[i] = INT16_MAX / FL_MAX(table->quantval[i], 1);
    memcpy(quantiser->steps, table->quantval, sizeof quantiser->steps);
    memcpy(quantiser->limits, limits, sizeof quantiser->limits);
}

static inline block run_pass(const fl_idct *idct, int pass, block in, int shift)
{
    __m512i inputs[FL_IDCT_PAIRS], sums[2], differences[2];
    for (int pair = 0; pair < FL_IDCT_PAIRS; pair++)
        inputs[pair] = _mm512_permutex2var_epi16(in.first, idct->picks[pass][pair], in.second);
    for (int i = 0; i < 2; i++) {
        __m512i terms[FL_IDCT_PAIRS];
        for (int pair = 0; pair < FL_IDCT_PAIRS; pair++)
            terms[pair] = _mm512_madd_epi16(inputs[pair], idct->weights[pair][i]);
        __m512i half = _mm512_set1_epi32(1 << (shift - 1));
        __m512i even = _mm512_add_epi32(_mm512_add_epi32(terms[0], terms[1]), half);
        __m512i odd = _mm512_add_epi32(terms[2], terms[3]);
        sums[i] = _mm512_srai_epi32(_mm512_add_epi32(even, odd), shift);
        differences[i] = _mm512_srai_epi32(_mm512_sub_epi32(even, odd), shift);
    }
    return (block){_mm512_packs_epi32(sums[0], sums[1]),
                   _mm512_packs_epi32(differences[0], differences[1])};
}

static inline block larger_magnitudes(block so_far, block next)
{
    return (block){_mm512_max_epu16(so_far.first, _mm512_abs_epi16(next.first)),
                   _mm512_max_epu16(so_far.second, _mm512_abs_epi16(next.second))};
}

static inline bool is_within(block magnitudes, __m512i first, __m512i second)
{
    return !_mm512_cmpgt_epu16_mask(magnitudes.first, first) &&
           !_mm512_cmpgt_epu16_mask(magnitudes.second, second);
}

static inline void store_rows(const fl_idct *idct, block samples, uint8_t *rows, ptrdiff_t stride)
{
    __m512i bytes = _mm512_packs_epi16(samples.first, samples.second);
    bytes = _mm512_add_epi8(_mm512_permutexvar_epi8(idct->to_rows, bytes),
                            _mm512_set1_epi8((char)MIDDLE));
    uint8_t square[DCTSIZE][DCTSIZE];
    _mm512_storeu_si512(square, bytes);
    for (int y = 0; y < DCTSIZE; y++)
        memcpy(rows + y * stride, square[y], DCTSIZE);
}

/* The transform keeps energy, so small samples prove that nothing between the passes was large. */
bool fl_idct_row(const fl_idct *restrict idct, const fl_quantiser *restrict quantiser,
                 JBLOCKROW blocks, int count, uint8_t *rows, ptrdiff_t stride)
{
    block largest_in = {0}, largest_out = {0};
    for (int i = 0; i < count; i++) {
        block b = {_mm512_load_si512(blocks[i]), _mm512_load_si512(blocks[i] + HALF_BLOCK)};
        largest_in = larger_magnitudes(largest_in, b);
        b = (block){_mm512_mullo_epi16(b.first, quantiser->steps[0]),
                    _mm512_mullo_epi16(b.second, quantiser->steps[1])};
        b = run_pass(idct, 1, run_pass(idct, 0, b, FIRST_SHIFT), SECOND_SHIFT);
        largest_out = larger_magnitudes(largest_out, b);
        store_rows(idct, b, rows + i * DCTSIZE, stride);
    }
    __m512i swing = _mm512_set1_epi16(MAX_SWING);
    return is_within(largest_in, quantiser->limits[0], quantiser->limits[1]) &&
           is_within(largest_out, swing, swing);
}
