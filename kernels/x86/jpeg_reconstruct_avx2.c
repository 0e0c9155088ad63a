/* The inverse DCT and the color conversion of kernels/jpeg/reconstruct.c. */
#include "kernels/jpeg/reconstruct_rows.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { PAIRS = FL_BLOCK_SIDE / 2 };

/* The pixels that are converted at a time. */
enum { STEP = 32 };
_Static_assert((int)STEP <= (int)FL_SAMPLE_MARGIN, "the last step of a row reads past its end");

typedef __m256i vector;

#define ALL(value) _mm256_set1_epi16(value)

/* For each row of a block. */
typedef struct {
    vector steps[FL_BLOCK_SIDE];
    vector limits[FL_BLOCK_SIDE]; /* the largest coefficients whose products fit in 16 bits */
    vector corner_steps[2], corner_limits[2]; /* the same as corner_of arranges them */
} quantiser;

/* The inverse DCT. Each half of a vector works on a block of its own, and vpmaddwd takes a line's
 * inputs two at a time. */

static const int pairs[PAIRS][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};

/* Many blocks, and most of the chroma, have coefficients only in their first four rows and columns.
 * Such a corner takes half the work. Its inputs go in these pairs. */
static const int corner_pairs[2][2] = {{0, 2}, {1, 3}};

/* Interleaves two rows of a corner, with its columns in the order of the pairs. */
static inline vector corner_of(const vector rows[4], int pair)
{
    return _mm256_shuffle_epi32(
        _mm256_unpacklo_epi16(rows[corner_pairs[pair][0]], rows[corner_pairs[pair][1]]), 0xd8);
}

static void init_quantiser(quantiser *q, const uint16_t steps[FL_BLOCK_SIZE])
{
    for (int y = 0; y < FL_BLOCK_SIDE; y++, steps += FL_BLOCK_SIDE) {
        uint16_t limits[FL_BLOCK_SIDE];
        for (int x = 0; x < FL_BLOCK_SIDE; x++)
            limits[x] = INT16_MAX / FL_MAX(steps[x], 1);
        q->steps[y] = fl_load16_twice(steps);
        q->limits[y] = fl_load16_twice(limits);
    }
    for (int pair = 0; pair < 2; pair++) {
        q->corner_steps[pair] = corner_of(q->steps, pair);
        q->corner_limits[pair] = corner_of(q->limits, pair);
    }
}

FL_SPECIALIZED vector weigh(vector inputs, const int pair[2], int output)
{
    const int16_t *weights = fl_idct_matrix[output];
    uint32_t both = (uint32_t)weights[pair[1]] << 16 | (uint16_t)weights[pair[0]];
    return _mm256_madd_epi16(inputs, _mm256_set1_epi32((int)both));
}

FL_SPECIALIZED vector term(const vector inputs[PAIRS], int pair, int output)
{
    return weigh(inputs[pair], pairs[pair], output);
}

FL_SPECIALIZED void set_outputs(vector even, vector odd, int i, int shift,
                                vector out[FL_BLOCK_SIDE])
{
    out[i] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), shift);
    out[FL_BLOCK_SIDE - 1 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), shift);
}

/* Four lines of each block. Outputs 3 and 2 have the terms of outputs 0 and 1 for the first pair of
 * inputs, and their negatives for the second. */
FL_SPECIALIZED void transform_lines(const vector inputs[PAIRS], int shift,
                                    vector out[FL_BLOCK_SIDE])
{
    vector even[4];
    for (int i = 0; i < 2; i++) {
        vector first = _mm256_add_epi32(term(inputs, 0, i), _mm256_set1_epi32(1 << (shift - 1)));
        vector second = term(inputs, 1, i);
        even[i] = _mm256_add_epi32(first, second);
        even[3 - i] = _mm256_sub_epi32(first, second);
    }
    for (int i = 0; i < 4; i++)
        set_outputs(even[i], _mm256_add_epi32(term(inputs, 2, i), term(inputs, 3, i)), i, shift,
                    out);
}

FL_SPECIALIZED void transform_corner_lines(vector evens, vector odds, int shift,
                                           vector out[FL_BLOCK_SIDE])
{
    for (int i = 0; i < 4; i++)
        set_outputs(
            _mm256_add_epi32(weigh(evens, corner_pairs[0], i), _mm256_set1_epi32(1 << (shift - 1))),
            weigh(odds, corner_pairs[1], i), i, shift, out);
}

/* Vector i of `out` gets output i of all eight lines. */
FL_SPECIALIZED void run_pass(vector inputs[2][PAIRS], int shift, vector out[FL_BLOCK_SIDE])
{
    vector halves[2][FL_BLOCK_SIDE];
    transform_lines(inputs[0], shift, halves[0]);
    transform_lines(inputs[1], shift, halves[1]);
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        out[i] = _mm256_packs_epi32(halves[0][i], halves[1][i]);
}

/* Transposes the 4 x 4 elements of 32 bits in each half of the vectors. */
FL_SPECIALIZED void transpose_pairs(const vector in[4], vector out[4])
{
    vector a = _mm256_unpacklo_epi32(in[0], in[1]), b = _mm256_unpackhi_epi32(in[0], in[1]);
    vector c = _mm256_unpacklo_epi32(in[2], in[3]), d = _mm256_unpackhi_epi32(in[2], in[3]);
    out[0] = _mm256_unpacklo_epi64(a, c);
    out[1] = _mm256_unpackhi_epi64(a, c);
    out[2] = _mm256_unpacklo_epi64(b, d);
    out[3] = _mm256_unpackhi_epi64(b, d);
}

/* Takes the rows of coefficients, and leaves the columns of samples. */
FL_SPECIALIZED void transform_blocks(vector v[FL_BLOCK_SIDE])
{
    const vector in_pairs = FL_BOTH_LANES(0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    vector inputs[2][PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        inputs[0][pair] = _mm256_unpacklo_epi16(v[pairs[pair][0]], v[pairs[pair][1]]);
        inputs[1][pair] = _mm256_unpackhi_epi16(v[pairs[pair][0]], v[pairs[pair][1]]);
    }
    run_pass(inputs, FL_IDCT_COLUMN_SHIFT, v);
    for (int y = 0; y < FL_BLOCK_SIDE; y++)
        v[y] = _mm256_shuffle_epi8(v[y], in_pairs);
    transpose_pairs(v, inputs[0]);
    transpose_pairs(v + 4, inputs[1]);
    run_pass(inputs, FL_IDCT_ROW_SHIFT, v);
}

/* The same from corners, whose other four columns stay zero in the first pass. */
FL_SPECIALIZED void transform_corners(const vector corners[2], vector v[FL_BLOCK_SIDE])
{
    vector halves[2][FL_BLOCK_SIDE];
    transform_corner_lines(corners[0], corners[1], FL_IDCT_COLUMN_SHIFT, v);
    for (int half = 0; half < 2; half++) {
        __m256 a = (__m256)_mm256_packs_epi32(v[4 * half], v[4 * half + 1]);
        __m256 b = (__m256)_mm256_packs_epi32(v[4 * half + 2], v[4 * half + 3]);
        transform_corner_lines((vector)_mm256_shuffle_ps(a, b, 0x88),
                               (vector)_mm256_shuffle_ps(a, b, 0xdd), FL_IDCT_ROW_SHIFT,
                               halves[half]);
    }
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        v[i] = _mm256_packs_epi32(halves[0][i], halves[1][i]);
}

static inline bool have_only_corners(const int16_t *left, const int16_t *right)
{
    vector two_rows[4];
    for (int i = 0; i < 4; i++)
        two_rows[i] = fl_load32(left + 16 * i) | fl_load32(right + 16 * i);
    vector beyond = ((two_rows[0] | two_rows[1]) & _mm256_setr_epi64x(0, -1, 0, -1)) | two_rows[2] |
                    two_rows[3];
    return _mm256_testz_si256(beyond, beyond);
}

static inline vector dequantise(vector coefficients, vector steps, vector limits, vector *excess)
{
    *excess |= _mm256_subs_epu16(_mm256_abs_epi16(coefficients), limits);
    return _mm256_mullo_epi16(coefficients, steps);
}

static inline vector load_row(const int16_t *left, const int16_t *right, int y)
{
    return _mm256_setr_m128i(fl_load16(left + y * FL_BLOCK_SIDE),
                             fl_load16(right + y * FL_BLOCK_SIDE));
}

FL_SPECIALIZED void store_rows(const vector columns[FL_BLOCK_SIDE], uint8_t *rows, ptrdiff_t stride)
{
    vector fours[2][2]; /* by the half of the columns, and of the rows */
    for (int half = 0; half < 2; half++, columns += 4) {
        vector even = _mm256_packs_epi16(columns[0], columns[2]);
        vector odd = _mm256_packs_epi16(columns[1], columns[3]);
        vector left = _mm256_unpacklo_epi8(even, odd), right = _mm256_unpackhi_epi8(even, odd);
        fours[half][0] = _mm256_unpacklo_epi16(left, right);
        fours[half][1] = _mm256_unpackhi_epi16(left, right);
    }
    for (int i = 0; i < 4; i++, rows += 2 * stride) {
        vector two_rows = i % 2 ? _mm256_unpackhi_epi32(fours[0][i / 2], fours[1][i / 2])
                                : _mm256_unpacklo_epi32(fours[0][i / 2], fours[1][i / 2]);
        two_rows = _mm256_permute4x64_epi64(two_rows, 0xd8) ^ _mm256_set1_epi8(-FL_MIDDLE_LEVEL);
        fl_store16(rows, _mm256_castsi256_si128(two_rows));
        fl_store16(rows + stride, _mm256_extracti128_si256(two_rows, 1));
    }
}

/* A last block without a neighbour is done twice, and its copy lands in the row's margin. */
static bool idct_row(const void *restrict constants, int component, fl_block *blocks, int count,
                     uint8_t *restrict rows, ptrdiff_t stride)
{
    const quantiser *q = (const quantiser *)constants + component;
    vector excess = ALL(0), swing = ALL(0);
    for (int i = 0; i < count; i += 2) {
        const int16_t *left = blocks[i], *right = blocks[FL_MIN(i + 1, count - 1)];
        vector v[FL_BLOCK_SIDE];
        if (have_only_corners(left, right)) {
            vector corners[2];
            for (int y = 0; y < 4; y++)
                v[y] = load_row(left, right, y);
            for (int j = 0; j < 2; j++)
                corners[j] =
                    dequantise(corner_of(v, j), q->corner_steps[j], q->corner_limits[j], &excess);
            transform_corners(corners, v);
        } else {
            for (int y = 0; y < FL_BLOCK_SIDE; y++)
                v[y] = dequantise(load_row(left, right, y), q->steps[y], q->limits[y], &excess);
            transform_blocks(v);
        }
        for (int x = 0; x < FL_BLOCK_SIDE; x++)
            swing = _mm256_max_epu16(swing, _mm256_abs_epi16(v[x]));
        store_rows(v, rows + (ptrdiff_t)i * FL_BLOCK_SIDE, stride);
    }
    excess |= _mm256_subs_epu16(swing, ALL(FL_MAX_SWING));
    return _mm256_testz_si256(excess, excess);
}

/* Upsampling and color conversion. Even and odd pixels are in vectors of their own. */

typedef struct {
    vector even, odd;
} samples;

static inline samples load_samples(const uint8_t *row)
{
    vector bytes = fl_load32(row);
    return (samples){bytes & ALL(0xff), _mm256_srli_epi16(bytes, 8)};
}

static inline vector three_to_one(vector near, vector far)
{
    return _mm256_add_epi16(_mm256_add_epi16(near, near), _mm256_add_epi16(near, far));
}

static inline vector smooth_down(const uint8_t *near, const uint8_t *far)
{
    return three_to_one(_mm256_cvtepu8_epi16(fl_load16(near)),
                        _mm256_cvtepu8_epi16(fl_load16(far)));
}

static inline samples smooth(const uint8_t *near, const uint8_t *far, samples bias)
{
    vector own = smooth_down(near, far);
    vector even = three_to_one(own, smooth_down(near - 1, far - 1));
    vector odd = three_to_one(own, smooth_down(near + 1, far + 1));
    return (samples){_mm256_srli_epi16(_mm256_add_epi16(even, bias.even), 4),
                     _mm256_srli_epi16(_mm256_add_epi16(odd, bias.odd), 4)};
}

static inline vector green_share(vector interleaved)
{
    vector factors = _mm256_set1_epi32(FL_GREEN_CR << 16 | (uint16_t)FL_GREEN_CB);
    vector sum = _mm256_madd_epi16(interleaved, factors);
    return _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)), 16);
}

static inline void to_rgb(vector y, vector cb, vector cr, vector rgb[3])
{
    cb = _mm256_sub_epi16(cb, ALL(FL_MIDDLE_LEVEL));
    cr = _mm256_sub_epi16(cr, ALL(FL_MIDDLE_LEVEL));
    rgb[0] = _mm256_add_epi16(_mm256_add_epi16(y, cr), _mm256_mulhrs_epi16(cr, ALL(FL_RED_CR)));
    rgb[1] = _mm256_add_epi16(_mm256_sub_epi16(y, cr),
                              _mm256_packs_epi32(green_share(_mm256_unpacklo_epi16(cb, cr)),
                                                 green_share(_mm256_unpackhi_epi16(cb, cr))));
    rgb[2] = _mm256_add_epi16(_mm256_add_epi16(y, _mm256_add_epi16(cb, cb)),
                              _mm256_mulhrs_epi16(cb, ALL(FL_BLUE_CB)));
}

/* Sixteen pixels are three pieces of sixteen bytes. This takes a channel's bytes of one piece out
 * of each half of `plane`, which has the even pixels first. The loop runs at compile time. */
FL_SPECIALIZED vector spread(vector plane, int channel, int piece)
{
    typedef int8_t bytes __attribute__((vector_size(sizeof(vector))));
    bytes picks = {0};
#pragma GCC unroll 32
    for (int i = 0; i < 32; i++) {
        int place = 16 * piece + i % 16, pixel = place / 3;
        picks[i] = (int8_t)(place % 3 == channel ? pixel % 2 * 8 + pixel / 2 : -1);
    }
    return _mm256_shuffle_epi8(plane, (vector)picks);
}

FL_SPECIALIZED void store_rgb(samples y, samples cb, samples cr, uint8_t *rgb)
{
    vector even[3], odd[3], planes[3];
    to_rgb(y.even, cb.even, cr.even, even);
    to_rgb(y.odd, cb.odd, cr.odd, odd);
    for (int c = 0; c < 3; c++)
        planes[c] = _mm256_packus_epi16(even[c], odd[c]);
#pragma GCC unroll 3
    for (int piece = 0; piece < 3; piece++, rgb += 16) {
        vector bytes =
            spread(planes[0], 0, piece) | spread(planes[1], 1, piece) | spread(planes[2], 2, piece);
        fl_store16(rgb, _mm256_castsi256_si128(bytes));
        fl_store16(rgb + 48, _mm256_extracti128_si256(bytes, 1));
    }
}

static inline void color_row(const void *constants, const fl_sample_rows *from, uint8_t *rgb)
{
    (void)constants;
    const fl_sample_rows rows = *from;
    samples bias = {ALL((short)fl_smoothing_bias(rows.subsampling, false)),
                    ALL((short)fl_smoothing_bias(rows.subsampling, true))};
    uint8_t last[3 * STEP];
    for (ptrdiff_t x = 0; x < rows.width; x += STEP) {
        uint8_t *to = x + STEP <= rows.width ? rgb + 3 * x : last;
        samples y = load_samples(rows.luma + x);
        if (rows.subsampling.width == 1)
            store_rgb(y, load_samples(rows.cb + x), load_samples(rows.cr + x), to);
        else
            store_rgb(y, smooth(rows.cb + x / 2, rows.far_cb + x / 2, bias),
                      smooth(rows.cr + x / 2, rows.far_cr + x / 2, bias), to);
    }
    ptrdiff_t rest = rows.width % STEP;
    memcpy(rgb + 3 * (rows.width - rest), last, 3 * rest);
}

bool fl_jpeg_reconstruct_avx2(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    quantiser quantisers[FL_YCBCR];
    for (int c = 0; c < FL_YCBCR; c++)
        init_quantiser(&quantisers[c], blocks->scan->jpeg->components[c].steps);
    fl_reconstruct_loops loops = {idct_row, color_row, quantisers};
    return fl_reconstruct_with(&loops, blocks, pixels, scratch);
}
