/* Packing and mixing. Sixteen pixels are loaded as one vector for each channel, so that a channel's
 * mean and deviation are the same in all lanes whatever the layout is. */
#include "kernels/arm/neon.h"

/* fl_normalize for one channel. A division would be slower than all the rest of packing, so it
 * multiplies by the reciprocal, which is the sum of two floats. */
typedef struct {
    float32x4_t mean, reciprocal, correction;
} normalizer;

/* Each byte over 255, rounded as a division does. In binary that quotient is the byte repeated for
 * ever, and a conversion from fixed point rounds the first four repeats. The last of them is raised
 * by one to stand for all the others, which breaks ties. */
static inline void divide_by_255(uint8x16_t bytes, float32x4_t quotients[4])
{
    uint8x16_t raised = vqaddq_u8(bytes, vminq_u8(bytes, vdupq_n_u8(1)));
    uint16x8_t lower[2] = {(uint16x8_t)vzip1q_u8(raised, bytes),
                           (uint16x8_t)vzip2q_u8(raised, bytes)};
    uint16x8_t upper[2] = {(uint16x8_t)vzip1q_u8(bytes, bytes),
                           (uint16x8_t)vzip2q_u8(bytes, bytes)};
    for (ptrdiff_t i = 0; i < 2; i++) {
        quotients[2 * i] = vcvtq_n_f32_u32((uint32x4_t)vzip1q_u16(lower[i], upper[i]), 32);
        quotients[2 * i + 1] = vcvtq_n_f32_u32((uint32x4_t)vzip2q_u16(lower[i], upper[i]), 32);
    }
}

static inline float32x4_t standardize(const normalizer *n, float32x4_t unit)
{
    float32x4_t centred = unit - n->mean;
    return vfmaq_f32(centred * n->correction, centred, n->reciprocal);
}

/* False if multiplying differs from dividing for any of the 256 bytes, which is rare. */
static bool find_normalizer(float mean, float std, normalizer *n)
{
    float reciprocal = 1 / std;
    *n = (normalizer){vdupq_n_f32(mean), vdupq_n_f32(reciprocal),
                      vdupq_n_f32((float)(1.0 / std - reciprocal))};
    uint32x4_t differences = {0};
    uint8x16_t bytes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int done = 0; done <= UINT8_MAX; done += FL_VECTOR, bytes += FL_VECTOR) {
        float32x4_t units[4];
        divide_by_255(bytes, units);
        for (int i = 0; i < 4; i++)
            differences |=
                (uint32x4_t)standardize(n, units[i]) ^ (uint32x4_t)((units[i] - mean) / std);
    }
    return vmaxvq_u32(differences) == 0;
}

/* fl_to_float16 or fl_to_bfloat16 for eight values. */
FL_SPECIALIZED uint16x8_t to_halves(fl_dtype dtype, const float32x4_t values[2])
{
    if (dtype == FL_FLOAT16)
        return (uint16x8_t)vcvt_high_f16_f32(vcvt_f16_f32(values[0]), values[1]);
    uint32x4_t bits[2], half = vdupq_n_u32(INT16_MAX);
    for (int i = 0; i < 2; i++) /* a true comparison is -1 */
        bits[i] = (uint32x4_t)values[i] - vtstq_u32((uint32x4_t)values[i], vdupq_n_u32(1 << 16));
    return vaddhn_high_u32(vaddhn_u32(bits[0], half), bits[1], half);
}

/* fl_dtype_size, as a constant. */
FL_SPECIALIZED size_t size_of(fl_dtype dtype)
{
    return dtype == FL_UINT8 ? 1 : dtype == FL_FLOAT32 ? 4 : 2;
}

/* Gives as many vectors as a value has bytes. Without `n`, the values are the bytes themselves. */
FL_SPECIALIZED void convert(fl_dtype dtype, const normalizer *n, uint8x16_t bytes,
                            uint8x16_t out[4])
{
    float32x4_t values[4];
    if (n)
        divide_by_255(bytes, values);
    for (int i = 0; i < 4; i++)
        values[i] = n ? standardize(n, values[i]) : vcvtq_f32_u32(fl_pick_bytes(bytes, 4 * i, 1));
    for (size_t i = 0; i < size_of(dtype); i++)
        out[i] = dtype == FL_UINT8     ? bytes
                 : dtype == FL_FLOAT32 ? (uint8x16_t)values[i]
                                       : (uint8x16_t)to_halves(dtype, values + 2 * i);
}

/* Interleaves values of `size` bytes. */
FL_SPECIALIZED void store_interleaved(void *dst, size_t size, uint8x16_t r, uint8x16_t g,
                                      uint8x16_t b)
{
    if (size == 1)
        fl_store_rgb(dst, r, g, b);
    else if (size == 2)
        vst3q_u16(dst, ((uint16x8x3_t){{(uint16x8_t)r, (uint16x8_t)g, (uint16x8_t)b}}));
    else
        vst3q_u32(dst, ((uint32x4x3_t){{(uint32x4_t)r, (uint32x4_t)g, (uint32x4_t)b}}));
}

/* `n` has a normalizer for each channel, or is NULL. The planes lie `plane_bytes` apart. */
FL_SPECIALIZED void pack_row(fl_dtype dtype, const normalizer *n, int channels, int planes,
                             const uint8_t *src, int width, uint8_t *restrict dst,
                             size_t plane_bytes)
{
    const size_t size = size_of(dtype);
    FL_FOR_BLOCKS (x, width, FL_VECTOR) {
        uint8x16x3_t pixels =
            channels == 3 ? vld3q_u8(src + 3 * x) : (uint8x16x3_t){{vld1q_u8(src + x)}};
        uint8x16_t out[3][4];
#pragma GCC unroll 3
        for (int c = 0; c < channels; c++) {
            convert(dtype, n ? n + c : NULL, pixels.val[c], out[c]);
            for (size_t i = 0; planes == channels && i < size; i++)
                vst1q_u8(dst + c * plane_bytes + x * size + i * FL_VECTOR, out[c][i]);
        }
        for (size_t i = 0; planes < channels && i < size; i++)
            store_interleaved(dst + 3 * (x * size + i * FL_VECTOR), size, out[0][i], out[1][i],
                              out[2][i]);
    }
}

FL_SPECIALIZED void pack_rows(fl_dtype dtype, const normalizer *n, fl_layout layout, fl_patch src,
                              fl_size padded, uint8_t *dst)
{
    int planes = layout == FL_NCHW ? src.channels : 1, width = src.rect.width;
    size_t pixel = size_of(dtype) * (src.channels / planes), row_bytes = pixel * padded.width;
    size_t plane_bytes = row_bytes * padded.height;
    for (int y = 0; y < src.rect.height; y++, src.data += src.stride, dst += row_bytes) {
        if (planes > 1)
            pack_row(dtype, n, 3, 3, src.data, width, dst, plane_bytes);
        else if (fl_is_rgb(src.channels))
            pack_row(dtype, n, 3, 1, src.data, width, dst, plane_bytes);
        else
            pack_row(dtype, n, 1, 1, src.data, width, dst, plane_bytes);
        for (int plane = 0; width < padded.width && plane < planes; plane++)
            memset(dst + plane * plane_bytes + width * pixel, 0, (padded.width - width) * pixel);
    }
}

FL_SPECIALIZED void pack_floats(const fl_pack *pack, const normalizer *n, const fl_patch *src,
                                fl_size padded, void *dst)
{
    if (pack->dtype == FL_FLOAT32)
        pack_rows(FL_FLOAT32, n, pack->layout, *src, padded, dst);
    else if (pack->dtype == FL_FLOAT16)
        pack_rows(FL_FLOAT16, n, pack->layout, *src, padded, dst);
    else
        pack_rows(FL_BFLOAT16, n, pack->layout, *src, padded, dst);
}

void fl_pack_neon(const fl_pack *pack, const fl_patch *src, fl_size padded, void *dst)
{
    normalizer normalizers[FL_COLOR_CHANNELS] = {0};
    bool suits = src->rect.width >= FL_VECTOR;
    for (int c = 0; suits && pack->normalize && c < src->channels; c++)
        suits = find_normalizer(pack->mean[c], pack->std[c], &normalizers[c]);
    if (!suits)
        fl_pack_c(pack, src, padded, dst);
    else if (pack->dtype == FL_UINT8)
        pack_rows(FL_UINT8, NULL, pack->layout, *src, padded, dst);
    else if (pack->normalize)
        pack_floats(pack, normalizers, src, padded, dst);
    else
        pack_floats(pack, NULL, src, padded, dst);
}

FL_SPECIALIZED void from_halves(fl_dtype dtype, uint16x8_t halves, float32x4_t values[2])
{
    if (dtype == FL_FLOAT16) {
        values[0] = vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
        values[1] = vcvt_high_f32_f16((float16x8_t)halves);
    } else {
        values[0] = (float32x4_t)vshll_n_u16(vget_low_u16(halves), 16);
        values[1] = (float32x4_t)vshll_high_n_u16(halves, 16);
    }
}

FL_SPECIALIZED void mix_halves(fl_dtype dtype, fl_mix_weights weights, uint16_t *own,
                               const uint16_t *partner, size_t count)
{
    enum { STEP = FL_VECTOR / sizeof *own };
    for (; count >= STEP; count -= STEP, own += STEP, partner += STEP) {
        float32x4_t mixed[2], other[2];
        from_halves(dtype, vld1q_u16(own), mixed);
        from_halves(dtype, vld1q_u16(partner), other);
        for (int i = 0; i < 2; i++) {
            float32x4_t sum = other[i] * weights.partner + mixed[i] * weights.own;
            /* Only a NaN differs from itself. */
            mixed[i] = vbslq_f32(vceqq_f32(sum, sum), sum, (float32x4_t)vdupq_n_u32(FL_NAN_BITS));
        }
        vst1q_u16(own, to_halves(dtype, mixed));
    }
    fl_mix_values_c(dtype, weights, own, partner, count);
}

static void mix_floats(fl_mix_weights weights, float *restrict own, const float *restrict partner,
                       size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        own[i] = fl_mix_float32(own[i], partner[i], weights);
}

void fl_mix_values_neon(fl_dtype dtype, fl_mix_weights weights, void *own, const void *partner,
                        size_t count)
{
    if (dtype == FL_FLOAT16)
        mix_halves(FL_FLOAT16, weights, own, partner, count);
    else if (dtype == FL_BFLOAT16)
        mix_halves(FL_BFLOAT16, weights, own, partner, count);
    else
        mix_floats(weights, own, partner, count);
}
