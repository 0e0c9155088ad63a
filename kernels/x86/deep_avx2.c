/* The loops over deep pixels. None depends on the count of channels for its lanes, except the warp,
 * which puts the pixels in them when they are small and the channels otherwise. */
#include "kernels/x86/floats.h"
#include "kernels/x86/sampling_avx2.h"

enum { BLOCK = FL_DEEP_BLOCK };

/* Calls `body` with a constant in place of a pixel's dtype, which is its first argument. */
#define WITH_DTYPE(body, dtype, ...)                        \
    ((dtype) == FL_FLOAT32  ? body(FL_FLOAT32, __VA_ARGS__) \
     : (dtype) == FL_UINT16 ? body(FL_UINT16, __VA_ARGS__)  \
                            : body(FL_UINT8, __VA_ARGS__))

/* Resizing */

/* So many sums at a time hide the latency of each one's additions. */
enum { SUMS = 4, SUMS_LENGTH = SUMS * BLOCK };

FL_SPECIALIZED void sum_down(fl_dtype dtype, fl_patch src, const fl_deep_tap *taps, int count,
                             float *restrict dst, size_t length)
{
    ptrdiff_t size = fl_size_of(dtype);
    FL_FOR_BLOCKS (at, length, SUMS_LENGTH) {
        __m256 sums[SUMS];
        for (int b = 0; b < SUMS; b++)
            sums[b] = _mm256_set1_ps(FL_EMPTY_SUM);
        for (int k = 0; k < count; k++) {
            const uint8_t *values = src.data + taps[k].index * src.stride + at * size;
            for (ptrdiff_t b = 0; b < SUMS; b++)
                sums[b] += taps[k].weight * fl_load_floats(values + b * BLOCK * size, dtype);
        }
        for (ptrdiff_t b = 0; b < SUMS; b++)
            _mm256_storeu_ps(dst + at + b * BLOCK, sums[b]);
    }
}

void fl_deep_down_avx2(const fl_patch *src, const fl_deep_tap *taps, int count, float *dst)
{
    size_t length = (size_t)src->rect.width * src->channels;
    if (length < SUMS_LENGTH)
        fl_deep_down_c(src, taps, count, dst);
    else
        WITH_DTYPE(sum_down, src->dtype, *src, taps, count, dst, length);
}

static inline void transpose8(__m256 v[BLOCK])
{
    __m256 pairs[BLOCK], fours[BLOCK];
    for (int i = 0; i < BLOCK; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
    }
    for (int i = 0; i < BLOCK; i += 2) {
        int from = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    for (int i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

static inline void store_transposed(const __m256 sums[BLOCK], float *dst, size_t stride)
{
    __m256 v[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        v[i] = sums[i];
    transpose8(v);
    for (int y = 0; y < BLOCK; y++)
        _mm256_store_ps(dst + y * stride, v[y]);
}

/* Transposed, a vector holds one value of each row, and all of its lanes take the same taps. */
void fl_deep_across_avx2(const fl_deep_bank *bank, fl_float_rows src, fl_float_rows dst, int rows,
                         void *scratch)
{
    __m256 *columns = scratch, sums[BLOCK] = {0};
    for (size_t at = 0; at < src.length; at += BLOCK) {
        __m256 v[BLOCK];
        for (int y = 0; y < BLOCK; y++)
            v[y] = _mm256_load_ps(src.data + FL_MIN(y, rows - 1) * src.stride + at);
        transpose8(v);
        for (int i = 0; i < BLOCK; i++)
            columns[at + i] = v[i];
    }
    const fl_deep_bank own = *bank;
    int summed = 0;
    for (ptrdiff_t x = 0; x < own.width; x++) {
        const fl_deep_tap *first = own.taps + x * own.max_taps, *end = first + own.counts[x];
        for (const __m256 *channel = columns; channel < columns + own.channels; channel++) {
            __m256 sum = first->weight * channel[(ptrdiff_t)first->index * own.channels];
            for (const fl_deep_tap *tap = first + 1; tap < end; tap++)
                sum += tap->weight * channel[(ptrdiff_t)tap->index * own.channels];
            sums[summed++] = sum;
            if (summed == BLOCK) {
                store_transposed(sums, dst.data, dst.stride);
                dst.data += BLOCK;
                summed = 0;
            }
        }
    }
    if (summed > 0)
        store_transposed(sums, dst.data, dst.stride);
}

FL_SPECIALIZED void round_values(fl_dtype dtype, const float *src, char *dst, size_t length)
{
    FL_FOR_BLOCKS (at, length, BLOCK)
        fl_store_floats(dst + at * fl_size_of(dtype), dtype, _mm256_loadu_ps(src + at), false);
}

void fl_deep_round_avx2(const float *src, fl_dtype dtype, void *dst, size_t length)
{
    if (length < BLOCK)
        fl_deep_round_c(src, dtype, dst, length);
    else
        WITH_DTYPE(round_values, dtype, src, dst, length);
}

/* Warping */

typedef int32_t int32x8 __attribute__((vector_size(32)));

/* The sum that fl_deep_add makes. Only floats can hold a value that a weight of 0 does not cancel.
 */
FL_SPECIALIZED __m256 weigh(fl_dtype dtype, int count, const __m256 *weights, const __m256 *values)
{
    if (count == 1)
        return values[0];
    const __m256 empty = _mm256_set1_ps(FL_EMPTY_SUM);
    __m256 sum = empty;
    for (int k = 0; k < count; k++) {
        __m256 term = weights[k] * values[k];
        if (dtype == FL_FLOAT32)
            term = _mm256_blendv_ps(term, empty, _mm256_cmp_ps(weights[k], empty, _CMP_EQ_OQ));
        sum += term;
    }
    return sum;
}

/* Pixels of up to four bytes: a lane holds all of one, as for 8-bit pixels. */
FL_SPECIALIZED void sample_small(fl_dtype dtype, int count, const fl_block8 *block,
                                 const fl_patch *src, const uint8_t *fill, float *dst)
{
    int channels = dtype == FL_FLOAT32 ? 1 : src->channels, size = fl_value_bytes(dtype);
    __m256i taps[FL_MAX_TAPS][FL_MAX_TAPS], outside = _mm256_broadcastd_epi32(_mm_loadu_si32(fill));
#pragma GCC unroll 4
    for (int j = 0; j < count; j++)
        fl_load_taps8(count, block, j, src->data, channels * size, outside, taps[j]);
    for (int c = 0; c < channels; c++) {
        __m256 rows[FL_MAX_TAPS], values[FL_MAX_TAPS];
        for (int j = 0; j < count; j++) {
            for (int k = 0; k < count; k++)
                values[k] = fl_first_values(_mm256_srli_epi32(taps[j][k], 8 * size * c), dtype);
            rows[j] = weigh(dtype, count, block->across.weight, values);
        }
        __m256 sums = weigh(dtype, count, block->down.weight, rows);
        if (channels == 1)
            _mm256_storeu_ps(dst, sums);
        else
            for (int i = 0; i < BLOCK; i++)
                dst[i * channels + c] = sums[i];
    }
}

/* Where a tap of position `i` lies. For two taps, fl_block8 has the offset of the pair. */
FL_SPECIALIZED const uint8_t *find_tap(int count, const fl_block8 *block, int i, int j, int k,
                                       const fl_patch *src, const uint8_t *fill)
{
    int swapped = 0;
    if (!block->all_inside) {
        if (!((int32x8)(block->down.inside[j] & block->across.inside[k]))[i])
            return fill;
        swapped = count == 2 && ((int32x8)block->swapped)[i];
    }
    return count == 2 ? src->data + block->offsets[j][0][i] +
                            (ptrdiff_t)(k ^ swapped) * fl_patch_pixel_bytes(src)
                      : src->data + block->offsets[j][k][i];
}

/* Larger pixels: the lanes hold channels. A pixel's last vector runs on into the next pixel, which
 * then overwrites it. */
FL_SPECIALIZED void sample_large(fl_dtype dtype, int count, const fl_block8 *block,
                                 const fl_patch *src, const uint8_t *fill, float *dst)
{
    for (int i = 0; i < BLOCK; i++, dst += src->channels) {
        const uint8_t *pixels[FL_MAX_TAPS][FL_MAX_TAPS];
        __m256 across[FL_MAX_TAPS], down[FL_MAX_TAPS];
        for (int j = 0; j < count; j++)
            for (int k = 0; k < count; k++)
                pixels[j][k] = find_tap(count, block, i, j, k, src, fill);
        for (int k = 0; count > 1 && k < count; k++) {
            across[k] = _mm256_set1_ps(block->across.weight[k][i]);
            down[k] = _mm256_set1_ps(block->down.weight[k][i]);
        }
        for (int c = 0; c < src->channels; c += BLOCK) {
            __m256 rows[FL_MAX_TAPS], values[FL_MAX_TAPS];
            for (int j = 0; j < count; j++) {
                for (int k = 0; k < count; k++)
                    values[k] = fl_load_floats(pixels[j][k] + c * fl_size_of(dtype), dtype);
                rows[j] = weigh(dtype, count, across, values);
            }
            _mm256_storeu_ps(dst + c, weigh(dtype, count, down, rows));
        }
    }
}

FL_SPECIALIZED void sample(fl_dtype dtype, int count, const fl_warp *warp, const fl_patch *image,
                           fl_positions at, float *dst)
{
    const fl_patch src = {image->data, image->stride, image->channels, image->rect, dtype};
    int pixel = fl_patch_pixel_bytes(&src);
    fl_sampler8 sampler = fl_sampler8_for(warp->sampling, warp->in, src.rect, src.stride, pixel);
    fl_block8 blocks[FL_RUN_BLOCKS];
    for (int64_t done = 0; done < at.count; done += FL_RUN_LENGTH) {
        int run = fl_locate_run(&sampler, count, at, done, blocks);
        for (int b = 0; b < run; b++) {
            int64_t i = fl_block_start(done, b, at.count);
            float *out = dst + i * src.channels;
            if (!blocks[b].exact)
                fl_deep_sample_c(warp, image, &(fl_positions){BLOCK, at.x + i, at.y + i}, out);
            else if (pixel <= 4)
                sample_small(dtype, count, &blocks[b], &src, warp->fill, out);
            else
                sample_large(dtype, count, &blocks[b], &src, warp->fill, out);
        }
    }
}

void fl_deep_sample_avx2(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                         float *dst)
{
    if (at->count < BLOCK || !fl_sampler8_fits(warp->in, src->rect, src->stride))
        fl_deep_sample_c(warp, src, at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_NEAREST)
        WITH_DTYPE(sample, src->dtype, 1, warp, src, *at, dst);
    else if (warp->sampling.mode == FL_SAMPLE_BILINEAR)
        WITH_DTYPE(sample, src->dtype, 2, warp, src, *at, dst);
    else
        WITH_DTYPE(sample, src->dtype, 4, warp, src, *at, dst);
}

/* Packing */

/* Each row of the image is one run of values, or one for each channel if they go into planes. */
typedef struct {
    fl_dtype dtype;
    bool normalize, stream;
    ptrdiff_t length;
    ptrdiff_t step; /* between its values in the image, in bytes */
    int period;     /* after so many values their channels repeat */
} run;

/* `mean` and `std` have a block more than a period. */
FL_SPECIALIZED void pack_run(fl_dtype dtype, run r, const float *mean, const float *std,
                             const uint8_t *src, char *dst)
{
    int32_t offsets[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        offsets[i] = (int32_t)(i * r.step);
    ptrdiff_t size = fl_size_of(r.dtype), phase = 0, advance = BLOCK % r.period;
    FL_FOR_BLOCKS (at, r.length, BLOCK) {
        __m256 values = r.step == fl_size_of(dtype)
                            ? fl_load_floats(src + at * r.step, dtype)
                            : fl_first_values(fl_load_dwords(src + at * r.step, offsets, 1), dtype);
        if (r.normalize) {
            if (at % BLOCK != 0) /* the last block has stepped back */
                phase = at % r.period;
            values = (values / fl_full_scale(dtype) - _mm256_loadu_ps(mean + phase)) /
                     _mm256_loadu_ps(std + phase);
            phase += phase + advance < r.period ? advance : advance - r.period;
        }
        fl_store_floats(dst + at * size, r.dtype, values, r.stream);
    }
}

void fl_deep_pack_avx2(const fl_pack *pack, const fl_patch *src, fl_size padded, void *dst)
{
    int planes = pack->layout == FL_NCHW ? src->channels : 1, period = src->channels / planes;
    run r = {pack->dtype, pack->normalize, .length = (ptrdiff_t)src->rect.width * period,
             .step = planes * fl_size_of(src->dtype), .period = period};
    if (r.length < BLOCK) {
        fl_deep_pack_c(pack, src, padded, dst);
        return;
    }
    size_t line = (size_t)padded.width * period * fl_size_of(r.dtype);
    size_t used = r.length * fl_size_of(r.dtype), plane_bytes = line * padded.height;
    r.stream = plane_bytes * planes >= FL_STREAM_BYTES && r.length % BLOCK == 0 && line % 32 == 0 &&
               (uintptr_t)dst % 32 == 0;
    /* A plane's statistics are a block of its own channel's. */
    float mean[FL_MAX_CHANNELS * BLOCK], std[FL_MAX_CHANNELS * BLOCK];
    for (int i = 0; i < (planes > 1 ? planes * BLOCK : period + BLOCK); i++) {
        int c = planes > 1 ? i / BLOCK : i % period;
        mean[i] = pack->mean[c];
        std[i] = pack->std[c];
    }
    for (int y = 0; y < src->rect.height; y++) {
        for (ptrdiff_t plane = 0; plane < planes; plane++) {
            const uint8_t *in = src->data + y * src->stride + plane * fl_size_of(src->dtype);
            char *out = (char *)dst + plane * plane_bytes + y * line;
            WITH_DTYPE(pack_run, src->dtype, r, mean + plane * BLOCK, std + plane * BLOCK, in, out);
            if (used < line)
                memset(out + used, 0, line - used);
        }
    }
    /* Streaming stores are not ordered before the store that announces the batch. */
    if (r.stream)
        _mm_sfence();
}
