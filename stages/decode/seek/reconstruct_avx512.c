#include "stages/decode/seek/reconstruct_avx512.h"

#include "stages/decode/seek/idct_avx512.h"

enum { LUMA, BLUE, RED, PLANES };

/* `MARGIN` bytes on either side of a row may be read. */
enum { STEP = 32, MARGIN = 32, RING_MCU_ROWS = 2 };

/* One component's latest samples, in a ring: smoothing looks into the previous row of MCUs. */
typedef struct {
    uint8_t *ring;
    int ring_rows; /* a power of two */
    fl_size size;
    fl_quantiser quantiser;
} plane;

typedef struct {
    fl_idct idct;
    plane planes[PLANES];
    ptrdiff_t stride;
    fl_size luma_sampling;
    __m512i to_rgb[2];             /* where each byte of STEP pixels is, once packed */
    __m512i own_chroma, neighbour; /* which of the chroma samples loaded each pixel takes */
} painter;

#define ALL(value) _mm512_set1_epi16(value)

static bool can_reconstruct(j_decompress_ptr model, const fl_size *sampling, int width)
{
    const fl_size single = {1, 1};
    return model->jpeg_color_space == JCS_YCbCr && model->out_color_space == JCS_RGB &&
           model->scale_num == model->scale_denom && width >= FL_MIN_SMOOTH_WIDTH &&
           sampling[LUMA].width <= 2 && sampling[LUMA].height <= sampling[LUMA].width &&
           fl_size_equal(sampling[BLUE], single) && fl_size_equal(sampling[RED], single);
}

static void init_shuffles(painter *p)
{
    uint8_t to_rgb[sizeof p->to_rgb] = {0};
    uint16_t own[STEP], neighbour[STEP];
    for (int x = 0; x < STEP; x++) {
        int red = x / 8 * 16 + x % 8;
        memcpy(&to_rgb[3 * x], (uint8_t[]){red, red + 8, red + sizeof(__m512i)}, 3);
        own[x] = 1 + x / 2;
        neighbour[x] = x % 2 ? own[x] + 1 : own[x] - 1;
    }
    memcpy(p->to_rgb, to_rgb, sizeof to_rgb);
    p->own_chroma = _mm512_loadu_si512(own);
    p->neighbour = _mm512_loadu_si512(neighbour);
}

static bool init_planes(painter *p, j_decompress_ptr model, fl_rect area, fl_buffer *scratch)
{
    fl_size luma = p->luma_sampling;
    fl_size chroma = {(area.height - 1) / luma.height + 1, (area.width - 1) / luma.width + 1};
    p->stride = (area.width / STEP + 1) * STEP + 2 * MARGIN;
    size_t plane_bytes = RING_MCU_ROWS * DCTSIZE * luma.height * p->stride;
    if (fl_buffer_resize(scratch, PLANES * plane_bytes, &(fl_error){0}) != FL_OK)
        return false;
    for (int c = 0; c < PLANES; c++) {
        plane *to = &p->planes[c];
        to->ring = scratch->data + c * plane_bytes + MARGIN;
        to->ring_rows = RING_MCU_ROWS * DCTSIZE * (c == LUMA ? luma.height : 1);
        to->size = c == LUMA ? (fl_size){area.height, area.width} : chroma;
        fl_quantiser_init(&to->quantiser, model->comp_info[c].quant_table);
    }
    return true;
}

/* Beyond the top and the bottom, the edge repeats. */
static uint8_t *row_of(const painter *p, int c, int y)
{
    const plane *from = &p->planes[c];
    y = FL_MIN(FL_MAX(y, 0), from->size.height - 1);
    return from->ring + (y & (from->ring_rows - 1)) * p->stride;
}

static bool transform_blocks(const painter *p, fl_blocks *blocks, int c, int block_row)
{
    const plane *to = &p->planes[c];
    int width = to->size.width;
    if (block_row * DCTSIZE >= to->size.height)
        return true;
    uint8_t *row = row_of(p, c, block_row * DCTSIZE);
    if (!fl_idct_row(&p->idct, &to->quantiser, fl_blocks_row(blocks, c, block_row),
                     (width - 1) / DCTSIZE + 1, row, p->stride))
        return false;
    for (int y = 0; y < DCTSIZE; y++, row += p->stride) {
        row[-1] = row[0];
        row[width] = row[width - 1];
    }
    return true;
}

static bool transform_mcus(const painter *p, fl_blocks *blocks, int mcu_row)
{
    for (int y = 0; y < p->luma_sampling.height; y++)
        if (!transform_blocks(p, blocks, LUMA, mcu_row * p->luma_sampling.height + y))
            return false;
    return transform_blocks(p, blocks, BLUE, mcu_row) && transform_blocks(p, blocks, RED, mcu_row);
}

static inline __m512i widen(const uint8_t *samples)
{
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)samples));
}

static inline __m512i three_to_one(__m512i near, __m512i far)
{
    return _mm512_add_epi16(_mm512_add_epi16(near, near), _mm512_add_epi16(near, far));
}

/* Without vertical subsampling `far` is `near`. libjpeg rounds even and odd pixels differently. */
static inline __m512i smooth(const painter *p, const uint8_t *near, const uint8_t *far, int x)
{
    __m512i columns = three_to_one(widen(near + x / 2 - 1), widen(far + x / 2 - 1));
    __m512i sum = three_to_one(_mm512_permutexvar_epi16(p->own_chroma, columns),
                               _mm512_permutexvar_epi16(p->neighbour, columns));
    int rounding = p->luma_sampling.height == 2 ? 7 << 16 | 8 : 8 << 16 | 4;
    return _mm512_srli_epi16(_mm512_add_epi16(sum, _mm512_set1_epi32(rounding)), 4);
}

/* -0.344 Cb + 0.286 Cr, in libjpeg's 16 fractional bits. */
static inline __m512i green_share(__m512i interleaved)
{
    __m512i sum = _mm512_madd_epi16(interleaved, _mm512_set1_epi32(18734 << 16 | (uint16_t)-22554));
    return _mm512_srai_epi32(_mm512_add_epi32(sum, _mm512_set1_epi32(1 << 15)), 16);
}

/* Red has 1.402 Cr and blue 1.772 Cb. These fractions round as libjpeg's do, for every byte. */
static inline void store_rgb(const painter *p, __m512i y, __m512i cb, __m512i cr, uint8_t *rgb)
{
    cb = _mm512_sub_epi16(cb, ALL(CENTERJSAMPLE));
    cr = _mm512_sub_epi16(cr, ALL(CENTERJSAMPLE));
    __m512i red = _mm512_add_epi16(_mm512_add_epi16(y, cr), _mm512_mulhrs_epi16(cr, ALL(13175)));
    __m512i blue = _mm512_add_epi16(_mm512_add_epi16(y, _mm512_add_epi16(cb, cb)),
                                    _mm512_mulhrs_epi16(cb, ALL(-7470)));
    __m512i green = _mm512_add_epi16(
        _mm512_sub_epi16(y, cr), _mm512_packs_epi32(green_share(_mm512_unpacklo_epi16(cb, cr)),
                                                    green_share(_mm512_unpackhi_epi16(cb, cr))));
    __m512i red_green = _mm512_packus_epi16(red, green), blues = _mm512_packus_epi16(blue, blue);
    __m512i rest = _mm512_permutex2var_epi8(red_green, p->to_rgb[1], blues);
    _mm512_storeu_si512(rgb, _mm512_permutex2var_epi8(red_green, p->to_rgb[0], blues));
    _mm256_storeu_si256((__m256i *)(rgb + sizeof(__m512i)), _mm512_castsi512_si256(rest));
}

static void reconstruct_row(const painter *restrict p, int y, uint8_t *rgb)
{
    int near = y / p->luma_sampling.height, width = p->planes[LUMA].size.width;
    int far = p->luma_sampling.height == 1 ? near : y % 2 ? near + 1 : near - 1;
    const uint8_t *luma = row_of(p, LUMA, y);
    const uint8_t *cb = row_of(p, BLUE, near), *far_cb = row_of(p, BLUE, far);
    const uint8_t *cr = row_of(p, RED, near), *far_cr = row_of(p, RED, far);
    uint8_t last[3 * STEP];
    for (int x = 0; x < width; x += STEP) {
        uint8_t *to = x + STEP <= width ? rgb + 3 * x : last;
        if (p->luma_sampling.width == 1)
            store_rgb(p, widen(luma + x), widen(cb + x), widen(cr + x), to);
        else
            store_rgb(p, widen(luma + x), smooth(p, cb, far_cb, x), smooth(p, cr, far_cr, x), to);
    }
    memcpy(rgb + 3 * (width - width % STEP), last, 3 * (size_t)(width % STEP));
}

bool fl_reconstruct_avx512(j_decompress_ptr model, fl_blocks *blocks, fl_buffer *scratch,
                           const fl_patch *pixels)
{
    fl_rect area = pixels->rect;
    painter p = {.luma_sampling = blocks->scan->sampling[LUMA]};
    if (!can_reconstruct(model, blocks->scan->sampling, area.width) ||
        !init_planes(&p, model, area, scratch))
        return false;
    fl_idct_init(&p.idct);
    init_shuffles(&p);
    for (int y = 0, mcu_row = 0; y < area.height; mcu_row++) {
        if (!transform_mcus(&p, blocks, mcu_row))
            return false;
        /* The last row waits for the chroma below it. */
        int ready = (mcu_row + 1) * blocks->scan->mcu_pixels.height;
        for (int end = ready >= area.height ? area.height : ready - 1; y < end; y++)
            reconstruct_row(&p, y, fl_patch_at(pixels, area.top + y, area.left));
    }
    return true;
}
