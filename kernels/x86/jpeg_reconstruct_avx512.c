/* The inverse DCT and the color conversion of kernels/jpeg/reconstruct.c. */
#include <immintrin.h>

#include "kernels/jpeg/reconstruct_rows.h"
#include "kernels/x86/avx512.h"

enum { PAIRS = FL_BLOCK_SIDE / 2, HALF_BLOCK = FL_BLOCK_SIZE / 2 };

/* The pixels that are converted at a time. */
enum { STEP = 32 };
_Static_assert((int)STEP <= (int)FL_SAMPLE_MARGIN, "the last step of a row reads past its end");

typedef struct {
    __m512i picks[2][PAIRS]; /* for each pass: where each pair of inputs is found */
    __m512i weights[PAIRS][2];
    __m512i to_rows;
    __m512i corner_picks[2][2], corner_weights[2]; /* the weights are those of the first pass */
} idct_tables;

typedef struct {
    __m512i steps[2];
    __m512i limits[2]; /* the largest coefficients whose products fit in 16 bits */
} quantiser;

typedef struct {
    __m512i to_rgb[2];             /* where each byte of STEP pixels is, once packed */
    __m512i own_chroma, neighbour; /* which of the chroma samples loaded each pixel takes */
} color_tables;

/* Worked out once for each image. */
typedef struct {
    idct_tables idct;
    quantiser quantisers[FL_YCBCR];
    color_tables color;
} tables;

/* The inverse DCT. A block is two vectors, and vpmaddwd takes its inputs two at a time. */

static const int pairs[PAIRS][2] = {{0, 2}, {4, 6}, {1, 3}, {5, 7}};

typedef struct {
    __m512i first, second;
} block;

/* Where a pass leaves one output of one of its eight lines, given how packing interleaves. */
static int place_after_pass(int output, int line)
{
    bool mirrored = output >= FL_BLOCK_SIDE / 2;
    int row = mirrored ? FL_BLOCK_SIDE - 1 - output : output,
        element = row % 2 * FL_BLOCK_SIDE + line;
    return mirrored * HALF_BLOCK + element / 4 * 8 + row / 2 * 4 + element % 4;
}

static void init_pair(idct_tables *idct, int pair)
{
    int16_t picks[2][HALF_BLOCK], weights[2][HALF_BLOCK];
    for (int i = 0; i < HALF_BLOCK; i++) {
        int input = pairs[pair][i % 2], line = i / 2 % FL_BLOCK_SIDE, row = i / 2 / FL_BLOCK_SIDE;
        picks[0][i] = input * FL_BLOCK_SIDE + line;
        picks[1][i] = place_after_pass(line, input);
        weights[0][i] = fl_idct_matrix[row][input];
        weights[1][i] = fl_idct_matrix[2 + row][input];
    }
    for (int i = 0; i < 2; i++) {
        idct->picks[i][pair] = _mm512_loadu_si512(picks[i]);
        idct->weights[pair][i] = _mm512_loadu_si512(weights[i]);
    }
}

/* Many blocks, and most of the chroma, have coefficients only in their first four rows and columns.
 * Such a corner takes half the work: it has only these pairs of inputs, and the first pass has only
 * four lines, which fit in one vector. */
static const int corner_pairs[2] = {0, 2};

enum { CORNER = FL_BLOCK_SIDE / 2 };

static void init_corner_pair(idct_tables *idct, int j)
{
    int16_t picks[2][HALF_BLOCK], weights[HALF_BLOCK];
    for (int i = 0; i < HALF_BLOCK; i++) {
        int input = pairs[corner_pairs[j]][i % 2], y = i / 2 % FL_BLOCK_SIDE;
        picks[0][i] = input * FL_BLOCK_SIDE + i / 2 % CORNER;
        weights[i] = fl_idct_matrix[i / 2 / CORNER][input];
        /* The first pass leaves each of the upper rows beside its mirror image. */
        picks[1][i] =
            FL_MIN(y, FL_BLOCK_SIDE - 1 - y) * FL_BLOCK_SIDE + y / CORNER * CORNER + input;
    }
    for (int pass = 0; pass < 2; pass++)
        idct->corner_picks[pass][j] = _mm512_loadu_si512(picks[pass]);
    idct->corner_weights[j] = _mm512_loadu_si512(weights);
}

static void init_idct(idct_tables *idct)
{
    for (int j = 0; j < 2; j++)
        init_corner_pair(idct, j);
    for (int pair = 0; pair < PAIRS; pair++)
        init_pair(idct, pair);
    uint8_t to_rows[FL_BLOCK_SIZE];
    for (int i = 0; i < FL_BLOCK_SIZE; i++) {
        int place = place_after_pass(i % FL_BLOCK_SIDE, i / FL_BLOCK_SIDE);
        to_rows[i] = place % HALF_BLOCK / 8 * 16 + place / HALF_BLOCK * 8 + place % 8;
    }
    idct->to_rows = _mm512_loadu_si512(to_rows);
}

static void init_quantiser(quantiser *q, const uint16_t steps[FL_BLOCK_SIZE])
{
    uint16_t limits[FL_BLOCK_SIZE];
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        limits[i] = INT16_MAX / FL_MAX(steps[i], 1);
    memcpy(q->steps, steps, sizeof q->steps);
    memcpy(q->limits, limits, sizeof q->limits);
}

/* Gives outputs 0 to 3 first, and 7 to 4 second. */
static inline block join_terms(__m512i even, __m512i odd, int shift)
{
    even = _mm512_add_epi32(even, _mm512_set1_epi32(1 << (shift - 1)));
    return (block){_mm512_srai_epi32(_mm512_add_epi32(even, odd), shift),
                   _mm512_srai_epi32(_mm512_sub_epi32(even, odd), shift)};
}

static inline block narrow(const block halves[2])
{
    return (block){_mm512_packs_epi32(halves[0].first, halves[1].first),
                   _mm512_packs_epi32(halves[0].second, halves[1].second)};
}

static inline block run_pass(const idct_tables *idct, int pass, block in, int shift)
{
    __m512i inputs[PAIRS];
    block halves[2];
    for (int pair = 0; pair < PAIRS; pair++)
        inputs[pair] = _mm512_permutex2var_epi16(in.first, idct->picks[pass][pair], in.second);
    for (int i = 0; i < 2; i++) {
        __m512i terms[PAIRS];
        for (int pair = 0; pair < PAIRS; pair++)
            terms[pair] = _mm512_madd_epi16(inputs[pair], idct->weights[pair][i]);
        halves[i] = join_terms(_mm512_add_epi32(terms[0], terms[1]),
                               _mm512_add_epi32(terms[2], terms[3]), shift);
    }
    return narrow(halves);
}

static inline bool has_only_corner(block b)
{
    __m512i right = _mm512_set4_epi32(-1, -1, 0, 0);
    __m512i beyond = _mm512_or_si512(_mm512_and_si512(b.first, right), b.second);
    return !_mm512_test_epi32_mask(beyond, beyond);
}

/* Both passes, from a block's first four rows. */
static inline block transform_corner(const idct_tables *idct, __m512i rows)
{
    __m512i terms[2], inputs[2];
    for (int j = 0; j < 2; j++)
        terms[j] = _mm512_madd_epi16(_mm512_permutexvar_epi16(idct->corner_picks[0][j], rows),
                                     idct->corner_weights[j]);
    block columns = join_terms(terms[0], terms[1], FL_IDCT_COLUMN_SHIFT), halves[2];
    rows = _mm512_packs_epi32(columns.first, columns.second);
    for (int j = 0; j < 2; j++)
        inputs[j] = _mm512_permutexvar_epi16(idct->corner_picks[1][j], rows);
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++)
            terms[j] = _mm512_madd_epi16(inputs[j], idct->weights[corner_pairs[j]][i]);
        halves[i] = join_terms(terms[0], terms[1], FL_IDCT_ROW_SHIFT);
    }
    return narrow(halves);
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

static inline void store_rows(const idct_tables *idct, block samples, uint8_t *rows,
                              ptrdiff_t stride)
{
    __m512i bytes = _mm512_packs_epi16(samples.first, samples.second);
    bytes = _mm512_add_epi8(_mm512_permutexvar_epi8(idct->to_rows, bytes),
                            _mm512_set1_epi8((char)FL_MIDDLE_LEVEL));
    uint8_t square[FL_BLOCK_SIDE][FL_BLOCK_SIDE];
    _mm512_storeu_si512(square, bytes);
    for (int y = 0; y < FL_BLOCK_SIDE; y++)
        memcpy(rows + y * stride, square[y], FL_BLOCK_SIDE);
}

static bool idct_row(const void *restrict constants, int component, fl_block *blocks, int count,
                     uint8_t *restrict rows, ptrdiff_t stride)
{
    const idct_tables *idct = &((const tables *)constants)->idct;
    const quantiser *q = &((const tables *)constants)->quantisers[component];
    block largest_in = {0}, largest_out = {0};
    for (int i = 0; i < count; i++) {
        block b = {_mm512_load_si512(blocks[i]), _mm512_load_si512(blocks[i] + HALF_BLOCK)};
        largest_in = larger_magnitudes(largest_in, b);
        __m512i upper = _mm512_mullo_epi16(b.first, q->steps[0]);
        if (has_only_corner(b)) {
            b = transform_corner(idct, upper);
        } else {
            b = (block){upper, _mm512_mullo_epi16(b.second, q->steps[1])};
            b = run_pass(idct, 1, run_pass(idct, 0, b, FL_IDCT_COLUMN_SHIFT), FL_IDCT_ROW_SHIFT);
        }
        largest_out = larger_magnitudes(largest_out, b);
        store_rows(idct, b, rows + i * FL_BLOCK_SIDE, stride);
    }
    __m512i swing = _mm512_set1_epi16(FL_MAX_SWING);
    return is_within(largest_in, q->limits[0], q->limits[1]) &&
           is_within(largest_out, swing, swing);
}

/* Upsampling and color conversion. */

#define ALL(value) _mm512_set1_epi16(value)

static void init_color(color_tables *color)
{
    uint8_t to_rgb[sizeof color->to_rgb] = {0};
    uint16_t own[STEP], neighbour[STEP];
    for (int x = 0; x < STEP; x++) {
        int red = x / 8 * 16 + x % 8;
        memcpy(&to_rgb[3 * x], (uint8_t[]){red, red + 8, red + sizeof(__m512i)}, 3);
        own[x] = 1 + x / 2;
        neighbour[x] = x % 2 ? own[x] + 1 : own[x] - 1;
    }
    memcpy(color->to_rgb, to_rgb, sizeof to_rgb);
    color->own_chroma = _mm512_loadu_si512(own);
    color->neighbour = _mm512_loadu_si512(neighbour);
}

static inline __m512i widen(const uint8_t *samples)
{
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)samples));
}

static inline __m512i three_to_one(__m512i near, __m512i far)
{
    return _mm512_add_epi16(_mm512_add_epi16(near, near), _mm512_add_epi16(near, far));
}

static inline __m512i smooth(const color_tables *color, const uint8_t *near, const uint8_t *far,
                             __m512i bias, int x)
{
    __m512i columns = three_to_one(widen(near + x / 2 - 1), widen(far + x / 2 - 1));
    __m512i sum = three_to_one(_mm512_permutexvar_epi16(color->own_chroma, columns),
                               _mm512_permutexvar_epi16(color->neighbour, columns));
    return _mm512_srli_epi16(_mm512_add_epi16(sum, bias), 4);
}

static inline __m512i green_share(__m512i interleaved)
{
    __m512i sum = _mm512_madd_epi16(interleaved,
                                    _mm512_set1_epi32(FL_GREEN_CR << 16 | (uint16_t)FL_GREEN_CB));
    return _mm512_srai_epi32(_mm512_add_epi32(sum, _mm512_set1_epi32(1 << 15)), 16);
}

static inline void store_rgb(const color_tables *color, __m512i y, __m512i cb, __m512i cr,
                             uint8_t *rgb)
{
    cb = _mm512_sub_epi16(cb, ALL(FL_MIDDLE_LEVEL));
    cr = _mm512_sub_epi16(cr, ALL(FL_MIDDLE_LEVEL));
    __m512i red =
        _mm512_add_epi16(_mm512_add_epi16(y, cr), _mm512_mulhrs_epi16(cr, ALL(FL_RED_CR)));
    __m512i blue = _mm512_add_epi16(_mm512_add_epi16(y, _mm512_add_epi16(cb, cb)),
                                    _mm512_mulhrs_epi16(cb, ALL(FL_BLUE_CB)));
    __m512i green = _mm512_add_epi16(
        _mm512_sub_epi16(y, cr), _mm512_packs_epi32(green_share(_mm512_unpacklo_epi16(cb, cr)),
                                                    green_share(_mm512_unpackhi_epi16(cb, cr))));
    __m512i red_green = _mm512_packus_epi16(red, green), blues = _mm512_packus_epi16(blue, blue);
    __m512i rest = _mm512_permutex2var_epi8(red_green, color->to_rgb[1], blues);
    _mm512_storeu_si512(rgb, _mm512_permutex2var_epi8(red_green, color->to_rgb[0], blues));
    _mm256_storeu_si256((__m256i *)(rgb + sizeof(__m512i)), _mm512_castsi512_si256(rest));
}

static inline void color_row(const void *restrict constants, const fl_sample_rows *samples,
                             uint8_t *rgb)
{
    const color_tables *color = &((const tables *)constants)->color;
    const fl_sample_rows rows = *samples;
    __m512i bias = _mm512_set1_epi32(fl_smoothing_bias(rows.subsampling, true) << 16 |
                                     fl_smoothing_bias(rows.subsampling, false));
    uint8_t last[3 * STEP];
    for (int x = 0; x < rows.width; x += STEP) {
        uint8_t *to = x + STEP <= rows.width ? rgb + 3 * x : last;
        if (rows.subsampling.width == 1)
            store_rgb(color, widen(rows.luma + x), widen(rows.cb + x), widen(rows.cr + x), to);
        else
            store_rgb(color, widen(rows.luma + x), smooth(color, rows.cb, rows.far_cb, bias, x),
                      smooth(color, rows.cr, rows.far_cr, bias, x), to);
    }
    int rest = rows.width % STEP;
    memcpy(rgb + 3 * (rows.width - rest), last, 3 * (size_t)rest);
}

bool fl_jpeg_reconstruct_avx512(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    tables t;
    init_idct(&t.idct);
    for (int c = 0; c < FL_YCBCR; c++)
        init_quantiser(&t.quantisers[c], blocks->scan->jpeg->components[c].steps);
    init_color(&t.color);
    fl_reconstruct_loops loops = {idct_row, color_row, &t};
    return fl_reconstruct_with(&loops, blocks, pixels, scratch);
}
