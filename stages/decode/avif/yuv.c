#include "yuv.h"

#include <math.h>
#include <string.h>

/* A row is converted in spans of this many pixels, so that each step is a short loop over arrays.
 */
enum { SPAN = 256 };

/* Interpolated chroma is kept in sixteenths, which 16 bits hold at every depth. */
enum { CHROMA_SCALE = 16 };

enum { Y, U, V, ALPHA };

typedef struct {
    int count;
    uint16_t planes[FL_RGBA][SPAN]; /* Y, U, V and alpha, and after converting R, G, B and alpha */
} span;

/* In 64ths of a level. */
typedef struct {
    uint16_t luma; /* for a value widened to 16 bits, and with 16 more bits of fraction */
    int16_t bias, v_to_red, u_to_green, v_to_green, u_to_blue;
} libyuv_weights;

typedef struct {
    const avifImage *image;
    float matrix[FL_RGB][FL_RGB]; /* from Y in 0 to 1, and U and V in -0.5 to 0.5 */
    float luma_zero, luma_extent, chroma_zero, chroma_extent;
    int white;
    bool is_like_libyuv;
    libyuv_weights weights;
    int dropped_bits; /* beyond 8, which libyuv drops before anything else */
    int kept_bits;    /* beyond 8, which it drops only as it converts */
    int dropped_alpha_bits;
    bool divides_like_libyuv; /* by a premultiplied alpha */
    bool repeats_chroma;      /* in place of interpolating it */
} conversion;

static int clamp(int value, int largest)
{
    return FL_MIN(FL_MAX(value, 0), largest);
}

/* The color space */

static void set_luma_weights(conversion *c, float red, float blue)
{
    float green = 1 - red - blue, v_to_red = 2 * (1 - red), u_to_blue = 2 * (1 - blue);
    float matrix[FL_RGB][FL_RGB] = {{1, 0, v_to_red},
                                    {1, -blue * u_to_blue / green, -red * v_to_red / green},
                                    {1, u_to_blue, 0}};
    memcpy(c->matrix, matrix, sizeof matrix);
}

static int matrix_of(const avifImage *image)
{
    /* Without alpha, grey never goes through libyuv. With it, its matrix picks the weight of Y. */
    if (image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400 && !image->alphaPlane)
        return AVIF_MATRIX_COEFFICIENTS_IDENTITY;
    if (image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400 &&
        image->matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_IDENTITY)
        return AVIF_MATRIX_COEFFICIENTS_BT601;
    if (image->matrixCoefficients != AVIF_MATRIX_COEFFICIENTS_CHROMA_DERIVED_NCL)
        return image->matrixCoefficients;
    switch (image->colorPrimaries) {
    case AVIF_COLOR_PRIMARIES_BT709:
    case AVIF_COLOR_PRIMARIES_UNSPECIFIED:
        return AVIF_MATRIX_COEFFICIENTS_BT709;
    case AVIF_COLOR_PRIMARIES_BT470BG:
    case AVIF_COLOR_PRIMARIES_BT601:
        return AVIF_MATRIX_COEFFICIENTS_BT601;
    case AVIF_COLOR_PRIMARIES_BT2020:
        return AVIF_MATRIX_COEFFICIENTS_BT2020_NCL;
    default:
        return image->matrixCoefficients;
    }
}

/* The numbers are those of ITU-T H.273. */
static fl_status set_matrix(conversion *c, fl_error *err)
{
    static const float identity[FL_RGB][FL_RGB] = {{0, 0, 1}, {1, 0, 0}, {0, 1, 0}},
                       ycgco[FL_RGB][FL_RGB] = {{1, -1, 1}, {1, 1, 0}, {1, -1, -1}};
    switch (matrix_of(c->image)) {
    case AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED:
    case AVIF_MATRIX_COEFFICIENTS_BT470BG:
    case AVIF_MATRIX_COEFFICIENTS_BT601:
        set_luma_weights(c, 0.299F, 0.114F);
        return FL_OK;
    case AVIF_MATRIX_COEFFICIENTS_BT709:
        set_luma_weights(c, 0.2126F, 0.0722F);
        return FL_OK;
    case AVIF_MATRIX_COEFFICIENTS_BT2020_NCL:
        set_luma_weights(c, 0.2627F, 0.0593F);
        return FL_OK;
    case AVIF_MATRIX_COEFFICIENTS_FCC:
        set_luma_weights(c, 0.30F, 0.11F);
        break;
    case AVIF_MATRIX_COEFFICIENTS_SMPTE240:
        set_luma_weights(c, 0.212F, 0.087F);
        break;
    case AVIF_MATRIX_COEFFICIENTS_YCGCO:
        memcpy(c->matrix, ycgco, sizeof ycgco);
        break;
    case AVIF_MATRIX_COEFFICIENTS_IDENTITY:
        memcpy(c->matrix, identity, sizeof identity);
        c->chroma_zero = c->luma_zero;
        c->chroma_extent = c->luma_extent;
        break;
    default:
        if (c->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400)
            break;
        return fl_fail_sample(err, "AVIF: matrix coefficients %d are not supported",
                              (int)c->image->matrixCoefficients);
    }
    c->is_like_libyuv = false;
    return FL_OK;
}

/* libyuv rounds the weights, and has no room for one above 2. */
static libyuv_weights round_like_libyuv(const conversion *c, bool is_limited)
{
    bool is_2020 = matrix_of(c->image) == AVIF_MATRIX_COEFFICIENTS_BT2020_NCL;
    float gain = is_limited ? 64 * 255.F / 224 : 64;
    return (libyuv_weights){.luma = is_limited ? (is_2020 ? 19003 : 18997) : 16320,
                            .bias = (int16_t)(is_limited ? -1160 : 32),
                            .v_to_red = (int16_t)lroundf(gain * c->matrix[0][V]),
                            .u_to_green = (int16_t)lroundf(gain * c->matrix[1][U]),
                            .v_to_green = (int16_t)lroundf(gain * c->matrix[1][V]),
                            .u_to_blue = (int16_t)lroundf(fminf(gain * c->matrix[2][U], 128))};
}

/* Pillow asks for RGBA if a file has alpha, and only then does libyuv convert 10 bits, or 12 bits
 * at 4:2:0, without first dropping bits. For the latter, and for grey, libavif rounds the alpha. */
static void choose_libyuv_depths(conversion *c)
{
    const avifImage *image = c->image;
    int extra_bits = (int)image->depth - 8;
    bool is_grey = image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
    c->repeats_chroma =
        image->alphaPlane && image->depth == 12 && image->yuvFormat == AVIF_PIXEL_FORMAT_YUV420;
    bool keeps_bits = c->repeats_chroma || (image->alphaPlane && image->depth == 10 && !is_grey);
    c->kept_bits = keeps_bits ? extra_bits : 0;
    c->dropped_bits = extra_bits - c->kept_bits;
    c->dropped_alpha_bits = is_grey || c->repeats_chroma ? 0 : extra_bits;
}

static fl_status prepare(const avifImage *image, bool is_deep, conversion *c, fl_error *err)
{
    int extra_bits = (int)image->depth - 8, largest = (1 << image->depth) - 1;
    bool is_limited = image->yuvRange == AVIF_RANGE_LIMITED;
    *c = (conversion){.image = image,
                      .luma_zero = (float)(is_limited ? 16 << extra_bits : 0),
                      .luma_extent = (float)(is_limited ? 219 << extra_bits : largest),
                      .chroma_zero = (float)(128 << extra_bits),
                      .chroma_extent = (float)(is_limited ? 224 << extra_bits : largest),
                      .white = is_deep ? largest : UINT8_MAX,
                      .is_like_libyuv = !is_deep};
    FL_TRY(set_matrix(c, err));
    bool is_plain_rgb = image->depth == 8 && !is_limited &&
                        image->matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_IDENTITY;
    c->divides_like_libyuv = c->is_like_libyuv || (is_plain_rgb && !is_deep);
    if (c->is_like_libyuv) {
        c->weights = round_like_libyuv(c, is_limited);
        choose_libyuv_depths(c);
    }
    return FL_OK;
}

/* Reading the planes */

static void load(const conversion *c, int plane, int y, int x, int count, uint16_t *out)
{
    const avifImage *image = c->image;
    const uint8_t *row = plane == ALPHA
                             ? image->alphaPlane + (size_t)y * image->alphaRowBytes
                             : image->yuvPlanes[plane] + (size_t)y * image->yuvRowBytes[plane];
    int dropped_bits = plane == ALPHA ? c->dropped_alpha_bits : c->dropped_bits;
    if (image->depth > 8)
        for (int i = 0; i < count; i++)
            out[i] = ((const uint16_t *)row)[x + i] >> dropped_bits;
    else
        for (int i = 0; i < count; i++)
            out[i] = row[x + i];
}

/* Each pixel takes three parts of the sample that covers it and one of the next nearest, down the
 * columns and then along the row. Past an edge of the plane, its last sample is repeated. */
static void interpolate(const conversion *c, int plane, int y, int x, int count, uint16_t *out)
{
    int width = (int)c->image->width, height = (int)c->image->height, near_y = y, far_y = y;
    if (c->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV420) {
        near_y = y / 2;
        far_y = clamp(near_y + (y % 2 ? 1 : -1), (height - 1) / 2);
    }
    int first = x / 2, last = (x + count - 1) / 2;
    int from = FL_MAX(first - 1, 0), loaded = FL_MIN(last + 1, (width - 1) / 2) + 1 - from;
    uint16_t near[SPAN], far[SPAN], sums[SPAN], pairs[SPAN + 2];
    assert(loaded > 0 && loaded + 2 <= SPAN);
    load(c, plane, near_y, from, loaded, near);
    load(c, plane, far_y, from, loaded, far);
    for (int i = 0; i < loaded; i++)
        sums[1 + i] = 3 * near[i] + far[i];
    sums[0] = sums[1];
    sums[1 + loaded] = sums[loaded];

    const uint16_t *sum = sums + 1 + (first - from);
    for (ptrdiff_t i = 0; i <= last - first; i++) {
        pairs[2 * i] = 3 * sum[i] + sum[i - 1];
        pairs[2 * i + 1] = 3 * sum[i] + sum[i + 1];
    }
    memcpy(out, pairs + x % 2, count * sizeof *out);
    /* libyuv does not interpolate the last column, even of an odd width. */
    if (c->is_like_libyuv && x + count == width)
        out[count - 1] = 4 * sum[last - first];
}

static void load_chroma(const conversion *c, int plane, int y, int x, int count, uint16_t *out)
{
    if (c->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400) {
        for (int i = 0; i < count; i++)
            out[i] = 128 * CHROMA_SCALE;
        return;
    }
    if (c->repeats_chroma) {
        uint16_t samples[SPAN];
        load(c, plane, y / 2, x / 2, (x + count - 1) / 2 + 1 - x / 2, samples);
        for (int i = 0; i < count; i++)
            out[i] = samples[(x % 2 + i) / 2] * CHROMA_SCALE;
        return;
    }
    if (c->image->yuvFormat != AVIF_PIXEL_FORMAT_YUV444) {
        interpolate(c, plane, y, x, count, out);
        return;
    }
    load(c, plane, y, x, count, out);
    for (int i = 0; i < count; i++)
        out[i] *= CHROMA_SCALE;
}

/* Converting */

/* Gives a level. All stays within 16 bits, so that a vector holds twice as many pixels. */
static int16_t add_64ths(int16_t luma, int16_t chroma)
{
    int16_t room = (int16_t)(UINT8_MAX * 64 - luma);
    int16_t level = (int16_t)((int16_t)(luma + FL_MIN(chroma, room)) >> 6);
    return (int16_t)FL_MAX(level, 0);
}

/* From the scale of interpolated chroma to 8 bits around 0. */
FL_FORMULA int16_t centered_chroma(uint16_t chroma, int kept_bits)
{
    return (int16_t)(((uint16_t)(chroma + CHROMA_SCALE / 2) / CHROMA_SCALE >> kept_bits) - 128);
}

FL_FORMULA void convert_keeping(int kept_bits, const conversion *c, span *s)
{
    const libyuv_weights w = c->weights;
    for (int i = 0; i < s->count; i++) {
        /* Y is widened to 16 bits by repeating its own. */
        uint16_t y = s->planes[Y][i] << (8 - kept_bits) | s->planes[Y][i] >> 2 * kept_bits;
        int16_t luma = (int16_t)(((uint32_t)y * w.luma >> 16) + w.bias);
        int16_t u = centered_chroma(s->planes[U][i], kept_bits);
        int16_t v = centered_chroma(s->planes[V][i], kept_bits);
        s->planes[0][i] = add_64ths(luma, (int16_t)(v * w.v_to_red));
        s->planes[1][i] = add_64ths(luma, (int16_t)(u * w.u_to_green + v * w.v_to_green));
        s->planes[2][i] = add_64ths(luma, (int16_t)(u * w.u_to_blue));
    }
}

/* The usual case is compiled apart, because constant shifts stay within 16 bits. */
static void convert_like_libyuv(const conversion *c, span *s)
{
    if (c->kept_bits == 0)
        convert_keeping(0, c, s);
    else
        convert_keeping(c->kept_bits, c, s);
}

static int to_level(const conversion *c, float share)
{
    return clamp((int)(share * (float)c->white + 0.5F), c->white);
}

static void convert_exactly(const conversion *c, span *s)
{
    for (int i = 0; i < s->count; i++) {
        float y = ((float)s->planes[Y][i] - c->luma_zero) / c->luma_extent;
        float u = ((float)s->planes[U][i] / CHROMA_SCALE - c->chroma_zero) / c->chroma_extent;
        float v = ((float)s->planes[V][i] / CHROMA_SCALE - c->chroma_zero) / c->chroma_extent;
        for (int k = 0; k < FL_RGB; k++)
            s->planes[k][i] =
                to_level(c, c->matrix[k][Y] * y + c->matrix[k][U] * u + c->matrix[k][V] * v);
    }
}

static void convert_grey(const conversion *c, span *s)
{
    for (int i = 0; i < s->count; i++)
        s->planes[0][i] = s->planes[1][i] = s->planes[2][i] =
            to_level(c, ((float)s->planes[Y][i] - c->luma_zero) / c->luma_extent);
}

static void read_colors(const conversion *c, int y, int x, span *s)
{
    load(c, Y, y, x, s->count, s->planes[Y]);
    if (c->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400 && !c->is_like_libyuv) {
        convert_grey(c, s);
        return;
    }
    load_chroma(c, U, y, x, s->count, s->planes[U]);
    load_chroma(c, V, y, x, s->count, s->planes[V]);
    (c->is_like_libyuv ? convert_like_libyuv : convert_exactly)(c, s);
}

/* libyuv multiplies by a reciprocal of 16 bits. On x86-64 it takes a product of over 15 bits for
 * negative, which only a color far above its alpha can give. */
static int divide_like_libyuv(uint32_t color, uint32_t alpha)
{
    uint32_t reciprocal = alpha == UINT8_MAX ? 1 << 8 : FL_MIN((1 << 16) / alpha, UINT16_MAX);
    uint32_t level = color * 257 * reciprocal >> 16;
    return level > INT16_MAX ? 0 : (int)FL_MIN(level, UINT8_MAX);
}

static int divide_by_alpha(const conversion *c, int color, int alpha)
{
    if (alpha == 0)
        return 0;
    return c->divides_like_libyuv ? divide_like_libyuv(color, alpha)
                                  : to_level(c, (float)color / (float)alpha);
}

static void read_alpha(const conversion *c, int y, int x, span *s)
{
    uint16_t *alpha = s->planes[ALPHA];
    load(c, ALPHA, y, x, s->count, alpha);
    int opaque = ((1 << c->image->depth) - 1) >> c->dropped_alpha_bits;
    for (int i = 0; opaque != c->white && i < s->count; i++)
        alpha[i] = to_level(c, (float)alpha[i] / (float)opaque);
    for (int k = 0; c->image->alphaPremultiplied && k < FL_RGB; k++)
        for (int i = 0; i < s->count; i++)
            s->planes[k][i] = divide_by_alpha(c, s->planes[k][i], alpha[i]);
}

static void interleave(const span *s, fl_stored_format format, uint8_t *restrict out)
{
    size_t channels = format.channels, count = s->count;
    if (format.type == FL_STORED_UINT8 && channels == FL_RGB) { /* the usual case, in one pass */
        for (size_t i = 0; i < count; i++)
            for (size_t k = 0; k < FL_RGB; k++)
                out[i * FL_RGB + k] = (uint8_t)s->planes[k][i];
        return;
    }
    for (size_t k = 0; k < channels; k++) {
        const uint16_t *in = s->planes[(int)k < fl_stored_colors(format) ? k : ALPHA];
        if (format.type == FL_STORED_UINT16)
            for (size_t i = 0; i < count; i++)
                ((uint16_t *)out)[i * channels + k] = in[i];
        else
            for (size_t i = 0; i < count; i++)
                out[i * channels + k] = (uint8_t)in[i];
    }
}

fl_status fl_avif_to_pixels(const avifImage *image, fl_stored_format format, const fl_patch *pixels,
                            fl_error *err)
{
    assert(pixels->channels == fl_stored_pixel_bytes(format));
    bool gives_alpha = format.meaning == FL_COLORS_AND_ALPHA;
    assert(!gives_alpha || image->alphaPlane);
    conversion c;
    FL_TRY(prepare(image, format.type == FL_STORED_UINT16, &c, err));
    fl_rect rect = pixels->rect;
    span s;
    for (int y = rect.top; y < rect.top + rect.height; y++) {
        for (int x = rect.left; x < rect.left + rect.width; x += SPAN) {
            s.count = FL_MIN(rect.left + rect.width - x, SPAN);
            read_colors(&c, y, x, &s);
            if (gives_alpha || (image->alphaPlane && image->alphaPremultiplied))
                read_alpha(&c, y, x, &s);
            interleave(&s, format, fl_patch_at(pixels, y, x));
        }
    }
    return FL_OK;
}
