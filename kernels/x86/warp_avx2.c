#include "kernels/image/warp_positions.h"
#include "kernels/x86/sampling_avx2.h"

void fl_warp_positions_avx2(const fl_warp *warp, int y, int left, const fl_positions *at)
{
    fl_positions_find(warp, y, left, at);
}

FL_SPECIALIZED __m256 channel_of(__m256i pixels, char c)
{
    __m256i pick =
        FL_BOTH_LANES(c, -1, -1, -1, c + 4, -1, -1, -1, c + 8, -1, -1, -1, c + 12, -1, -1, -1);
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(pixels, pick));
}

/* Saturates eight values of each channel, and interleaves them. */
FL_SPECIALIZED void store_pixels(const __m256i *values, int channels, uint8_t *dst)
{
    if (channels == 1) {
        fl_store8_as_bytes(dst, values[0]);
        return;
    }
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(values[0], values[1]),
                                        _mm256_packs_epi32(values[2], values[2]));
    bytes =
        _mm256_shuffle_epi8(bytes, FL_BOTH_LANES(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    fl_store16(dst, _mm256_castsi256_si128(bytes));
    _mm_storeu_si64(dst + 16, _mm256_extracti128_si256(bytes, 1));
}

FL_SPECIALIZED void read_block(const fl_block8 *block, int count, const uint8_t *src, int channels,
                               __m256i fill, uint8_t *dst)
{
    __m256 rows[FL_COLOR_CHANNELS][FL_MAX_TAPS];
#pragma GCC unroll 4
    for (int j = 0; j < count; j++) {
        __m256i taps[FL_MAX_TAPS];
        fl_load_taps8(count, block, j, src, channels, fill, taps);
        for (int c = 0; c < channels; c++) {
            __m256 values[FL_MAX_TAPS];
            for (int k = 0; k < count; k++)
                values[k] = channel_of(taps[k], (char)c);
            rows[c][j] = fl_blend8(count, &block->across, values);
        }
    }
    __m256i rounded[FL_COLOR_CHANNELS];
    for (int c = 0; c < channels; c++)
        rounded[c] = _mm256_cvttps_epi32(fl_blend8(count, &block->down, rows[c]) + 0.5f);
    store_pixels(rounded, channels, dst);
}

FL_SPECIALIZED void finish_block(const fl_warp *warp, int count, const fl_patch *src, int channels,
                                 const fl_block8 *block, fl_positions at, uint8_t *dst)
{
    __m256i fill = _mm256_set1_epi32(warp->fill[0] | warp->fill[1] << 8 | warp->fill[2] << 16);
    if (__builtin_expect(block->exact, true))
        read_block(block, count, src->data, channels, fill, dst);
    else
        fl_warp_sample_c(warp, src, &at, dst);
}

FL_SPECIALIZED void sample_row(const fl_warp *warp, int count, const fl_patch *src, int channels,
                               fl_positions at, uint8_t *dst)
{
    fl_sampler8 sampler =
        fl_sampler8_for(warp->sampling, warp->in, src->rect, src->stride, channels);
    fl_block8 blocks[FL_RUN_BLOCKS];
    for (int64_t done = 0; done < at.count; done += FL_RUN_LENGTH) {
        int run = fl_locate_run(&sampler, count, at, done, blocks);
        for (int b = 0; b < run; b++) {
            int64_t i = fl_block_start(done, b, at.count);
            finish_block(warp, count, src, channels, &blocks[b],
                         (fl_positions){8, at.x + i, at.y + i}, dst + i * channels);
        }
    }
}

/* Most blocks of a bilinear warp have all their taps inside, and need nothing of the padding. */

typedef struct {
    __m256 right, lower; /* the weights of the second taps */
    int32_t offsets[8];  /* of the upper left taps */
} inner_block;

/* Gives the first taps among the held pixels, and makes `beyond` negative unless both are held. */
static inline __m256i locate_along(const fl_axis8 *axis, __m256 p, __m256 *weight, __m256i *beyond)
{
    if (axis->padding_mode == FL_PAD_REFLECTION)
        p = (p + axis->margin) - axis->margin; /* all that fl_pad8 does to a position inside */
    __m256 whole = _mm256_floor_ps(p);
    __m256i index = _mm256_sub_epi32(_mm256_cvttps_epi32(whole), axis->first_held);
    *weight = p - whole;
    *beyond |=
        index | _mm256_sub_epi32(_mm256_add_epi32(axis->last_held, _mm256_set1_epi32(-1)), index);
    return index;
}

/* False if a tap is not inside. */
FL_SPECIALIZED bool locate_inner(const fl_sampler8 *sampler, int channels, __m256 x, __m256 y,
                                 inner_block *block)
{
    __m256i beyond = _mm256_setzero_si256();
    __m256i column = locate_along(&sampler->across, x, &block->right, &beyond);
    __m256i row = locate_along(&sampler->down, y, &block->lower, &beyond);
    if (channels == 3)
        column = _mm256_add_epi32(column, _mm256_add_epi32(column, column));
    fl_store32(block->offsets,
               _mm256_add_epi32(_mm256_mullo_epi32(row, sampler->down.step), column));
    return _mm256_movemask_ps(_mm256_castsi256_ps(beyond)) == 0;
}

FL_SPECIALIZED void read_inner(const inner_block *block, const uint8_t *src, ptrdiff_t stride,
                               int channels, uint8_t *dst)
{
    __m256 left = 1 - block->right, rows[2][FL_COLOR_CHANNELS];
    for (int j = 0; j < 2; j++) {
        __m256i words[4];
        fl_load_fours(src + j * stride, block->offsets, 4, words);
        for (int c = 0, next = channels; c < channels; c++, next++)
            rows[j][c] = left * channel_of(words[0], (char)c) +
                         block->right * channel_of(words[next / 4], (char)(next % 4));
    }
    __m256i rounded[FL_COLOR_CHANNELS];
    for (int c = 0; c < channels; c++)
        rounded[c] =
            _mm256_cvttps_epi32((1 - block->lower) * rows[0][c] + block->lower * rows[1][c] + 0.5f);
    store_pixels(rounded, channels, dst);
}

/* Whether every position is a whole pixel or more outside. Blending the fill then gives the fill.
 */
static inline bool is_all_outside(const fl_sampler8 *sampler, __m256 x, __m256 y)
{
    __m256i outside = (__m256i)((x < -1) | (x >= sampler->across.last + 1) | (y < -1) |
                                (y >= sampler->down.last + 1));
    return _mm256_movemask_epi8(outside) == -1;
}

FL_SPECIALIZED void sample_bilinear_row(const fl_warp *warp, const fl_patch *src, int channels,
                                        fl_positions at, uint8_t *dst)
{
    const fl_sampler8 sampler =
        fl_sampler8_for(warp->sampling, warp->in, src->rect, src->stride, channels);
    const uint8_t *data = src->data;
    const ptrdiff_t stride = src->stride;
    const __m256i fill[] = {_mm256_set1_epi32(warp->fill[0]), _mm256_set1_epi32(warp->fill[1]),
                            _mm256_set1_epi32(warp->fill[2])};
    inner_block blocks[FL_RUN_BLOCKS];
    for (int64_t done = 0; done < at.count; done += FL_RUN_LENGTH) {
        int run = fl_run_blocks(done, at.count);
        unsigned inner = 0;
        for (int b = 0; b < run; b++) {
            int64_t i = fl_block_start(done, b, at.count);
            inner |= (unsigned)locate_inner(&sampler, channels, _mm256_loadu_ps(at.x + i),
                                            _mm256_loadu_ps(at.y + i), &blocks[b])
                     << b;
        }
        for (unsigned left = inner; left; left &= left - 1) {
            int b = __builtin_ctz(left);
            read_inner(&blocks[b], data, stride, channels,
                       dst + fl_block_start(done, b, at.count) * channels);
        }
        for (unsigned left = inner ^ ((1U << run) - 1); left; left &= left - 1) {
            int64_t i = fl_block_start(done, __builtin_ctz(left), at.count);
            __m256 x = _mm256_loadu_ps(at.x + i), y = _mm256_loadu_ps(at.y + i);
            if (warp->sampling.padding_mode == FL_PAD_ZEROS && is_all_outside(&sampler, x, y)) {
                store_pixels(fill, channels, dst + i * channels);
                continue;
            }
            fl_block8 block;
            fl_locate8(&sampler, 2, x, y, &block);
            finish_block(warp, 2, src, channels, &block, (fl_positions){8, at.x + i, at.y + i},
                         dst + i * channels);
        }
    }
}

FL_SPECIALIZED void sample_by_mode(const fl_warp *warp, const fl_patch *src, int channels,
                                   const fl_positions *at, uint8_t *dst)
{
    if (warp->sampling.mode == FL_SAMPLE_NEAREST)
        sample_row(warp, 1, src, channels, *at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BILINEAR)
        sample_bilinear_row(warp, src, channels, *at, dst);
    else
        sample_row(warp, 4, src, channels, *at, dst);
}

void fl_warp_sample_avx2(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                         uint8_t *dst)
{
    if (at->count < 8 || !fl_sampler8_fits(warp->in, src->rect, src->stride))
        fl_warp_sample_c(warp, src, at, dst);
    else if (fl_is_rgb(src->channels))
        sample_by_mode(warp, src, 3, at, dst);
    else
        sample_by_mode(warp, src, 1, at, dst);
}
