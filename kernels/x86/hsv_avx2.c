/* fl_apply_hsv_gains and fl_turn_hue for sixteen pixels at a time, with a 16-bit lane for each. The
 * compiler would use 32 or 64 bits throughout, though only the ratios need more than 16. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 16, RUN = 64 };

typedef struct {
    __m256i r, g, b;
} planes;

static inline __m256i words(int value)
{
    return _mm256_set1_epi16((short)value);
}

/* Each half of a vector has eight pixels: the first five in `head`, the last three in `tail`. */
FL_SPECIALIZED __m256i pick_channel(__m256i head, __m256i tail, char c)
{
    __m256i from_head =
        FL_BOTH_LANES(c, -1, c + 3, -1, c + 6, -1, c + 9, -1, c + 12, -1, -1, -1, -1, -1, -1, -1);
    __m256i from_tail =
        FL_BOTH_LANES(-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, c + 7, -1, c + 10, -1, c + 13, -1);
    return _mm256_shuffle_epi8(head, from_head) | _mm256_shuffle_epi8(tail, from_tail);
}

static inline planes load_planes(const uint8_t *src)
{
    __m256i head = _mm256_setr_m128i(fl_load16(src), fl_load16(src + 24));
    __m256i tail = _mm256_setr_m128i(fl_load16(src + 8), fl_load16(src + 32));
    return (planes){pick_channel(head, tail, 0), pick_channel(head, tail, 1),
                    pick_channel(head, tail, 2)};
}

static inline void store_planes(uint8_t *dst, planes p)
{
    __m256i rg = _mm256_packus_epi16(p.r, p.g);
    __m256i head = _mm256_shuffle_epi8(
                       rg, FL_BOTH_LANES(0, 8, -1, 1, 9, -1, 2, 10, -1, 3, 11, -1, 4, 12, -1, 5)) |
                   _mm256_shuffle_epi8(p.b, FL_BOTH_LANES(-1, -1, 0, -1, -1, 2, -1, -1, 4, -1, -1,
                                                          6, -1, -1, 8, -1));
    __m256i tail = _mm256_shuffle_epi8(
                       rg, FL_BOTH_LANES(13, -1, 6, 14, -1, 7, 15, -1, 0, 0, 0, 0, 0, 0, 0, 0)) |
                   _mm256_shuffle_epi8(
                       p.b, FL_BOTH_LANES(-1, 10, -1, -1, 12, -1, -1, 14, 0, 0, 0, 0, 0, 0, 0, 0));
    fl_store16(dst, _mm256_castsi256_si128(head));
    _mm_storeu_si64(dst + 16, _mm256_castsi256_si128(tail));
    fl_store16(dst + 24, _mm256_extracti128_si256(head, 1));
    _mm_storeu_si64(dst + 40, _mm256_extracti128_si256(tail, 1));
}

/* For every divisor from 1 to 255, the quotient in float32 rounds as the exact one does. */
static inline __m256i ratio8(__m256i part, __m256i divisor, int full)
{
    __m256 quotient = (float)(full << FL_RECIPROCAL_BITS) / _mm256_cvtepi32_ps(divisor);
    __m256i product = _mm256_mullo_epi32(part, _mm256_cvtps_epi32(quotient));
    __m256i half = _mm256_set1_epi32(1 << (FL_RECIPROCAL_BITS - 1));
    return _mm256_srai_epi32(_mm256_add_epi32(product, half), FL_RECIPROCAL_BITS);
}

/* fl_hsv_ratio. `signs` has the upper 16 bits of each part. */
static inline __m256i ratio(__m256i part, __m256i signs, __m256i whole, int full)
{
    __m256i divisor = _mm256_max_epi16(whole, words(1)), zero = words(0);
    return _mm256_packs_epi32(
        ratio8(_mm256_unpacklo_epi16(part, signs), _mm256_unpacklo_epi16(divisor, zero), full),
        ratio8(_mm256_unpackhi_epi16(part, signs), _mm256_unpackhi_epi16(divisor, zero), full));
}

static inline __m256i apply_gain(__m256i level, int gain)
{
    __m256i scaled = _mm256_add_epi16(_mm256_mullo_epi16(level, words(gain >> FL_GAIN_BITS)),
                                      _mm256_mulhi_epu16(level, words(gain & UINT16_MAX)));
    return _mm256_min_epi16(scaled, words(UINT8_MAX));
}

/* Brings a hue that is less than a turn too low or too high into range. Taken as unsigned, the
 * candidate that is in range is the smaller one. */
static inline __m256i wrap_hue(__m256i hue)
{
    hue = _mm256_min_epu16(hue, _mm256_add_epi16(hue, words(FL_HUE_STEPS)));
    return _mm256_min_epu16(hue, _mm256_sub_epi16(hue, words(FL_HUE_STEPS)));
}

static inline __m256i distance_to(__m256i hue, int sixths)
{
    return _mm256_abs_epi16(_mm256_sub_epi16(hue, words(sixths * FL_HUE_SIXTH)));
}

/* fl_hsv_channel. Each operand is first shifted up, so that the formula's shift is one by 16. */
static inline __m256i channel(__m256i distance, __m256i saturation, __m256i value)
{
    __m256i fall =
        _mm256_min_epi16(_mm256_subs_epu16(distance, words(FL_HUE_SIXTH)), words(FL_HUE_SIXTH));
    __m256i part = _mm256_mullo_epi16(_mm256_slli_epi16(saturation, 16 - FL_SHARE_SHIFT), fall);
    __m256i lost = _mm256_mulhi_epu16(part, words(FL_SHARE_FACTOR));
    return _mm256_mulhi_epu16(_mm256_slli_epi16(value, 16 - FL_SHARE_BITS),
                              _mm256_sub_epi16(words(1 << FL_SHARE_BITS), lost));
}

/* The hue in sixths of a turn, times the chroma. */
static inline __m256i sixths_of(planes p, __m256i value, __m256i chroma)
{
    __m256i if_red = _mm256_sub_epi16(p.g, p.b);
    __m256i if_green = _mm256_add_epi16(_mm256_sub_epi16(p.b, p.r), _mm256_slli_epi16(chroma, 1));
    __m256i if_blue = _mm256_add_epi16(_mm256_sub_epi16(p.r, p.g), _mm256_slli_epi16(chroma, 2));
    __m256i unless_red = _mm256_blendv_epi8(if_blue, if_green, _mm256_cmpeq_epi16(p.g, value));
    return _mm256_blendv_epi8(unless_red, if_red, _mm256_cmpeq_epi16(p.r, value));
}

typedef struct {
    __m256i hue, saturation, value;
} hsv_planes;

static inline hsv_planes to_hsv(planes p)
{
    __m256i value = _mm256_max_epi16(p.r, _mm256_max_epi16(p.g, p.b));
    __m256i chroma = _mm256_sub_epi16(value, _mm256_min_epi16(p.r, _mm256_min_epi16(p.g, p.b)));
    __m256i sixths = sixths_of(p, value, chroma);
    return (hsv_planes){ratio(sixths, _mm256_srai_epi16(sixths, 15), chroma, FL_HUE_SIXTH),
                        ratio(chroma, words(0), value, UINT8_MAX), value};
}

static inline __m256i add_levels(__m256i level, __m256i more)
{
    return _mm256_min_epi16(_mm256_max_epi16(_mm256_add_epi16(level, more), words(0)),
                            words(UINT8_MAX));
}

static inline planes from_hsv(hsv_planes p, fl_hsv_gains gains)
{
    __m256i hue = wrap_hue(_mm256_add_epi16(p.hue, words(gains.hue)));
    /* Only grey has a saturation of 0, and the sign of that makes its addend 0. */
    __m256i saturation = add_levels(apply_gain(p.saturation, gains.saturation),
                                    _mm256_sign_epi16(words(gains.more_saturation), p.saturation));
    __m256i value = add_levels(apply_gain(p.value, gains.value), words(gains.more_value));
    __m256i from_red = _mm256_sub_epi16(words(3 * FL_HUE_SIXTH), distance_to(hue, 3));
    return (planes){channel(from_red, saturation, value),
                    channel(distance_to(hue, 2), saturation, value),
                    channel(distance_to(hue, 4), saturation, value)};
}

/* Pillow's HSV. Its formula rounds some steps in double precision. The ones here are all in
 * float32, and the tests show for every color that the result is the same. */

static inline __m256 floats_of(__m256i levels, int half)
{
    __m256i signs = _mm256_srai_epi16(levels, 15);
    return _mm256_cvtepi32_ps(half ? _mm256_unpackhi_epi16(levels, signs)
                                   : _mm256_unpacklo_epi16(levels, signs));
}

/* `share * 255`, truncated without being rounded first. */
static inline __m256i to_level(__m256 share)
{
    __m256i level = _mm256_cvttps_epi32(share * 255);
    __m256 was_rounded_up =
        _mm256_cmp_ps(share * 256 - _mm256_cvtepi32_ps(level), share, _CMP_LT_OQ);
    return _mm256_add_epi32(level, _mm256_castps_si256(was_rounded_up));
}

/* Of the formula's `ahead` and `behind`, one is 1 unless the pixel is grey. So a hue is a whole
 * number of sixths, plus or minus the middle channel's distance from the value. */
static inline hsv_planes to_pillow_hsv(planes p)
{
    __m256i value = _mm256_max_epi16(p.r, _mm256_max_epi16(p.g, p.b));
    __m256i chroma = _mm256_sub_epi16(value, _mm256_min_epi16(p.r, _mm256_min_epi16(p.g, p.b)));
    __m256i is_red = _mm256_cmpeq_epi16(p.r, value), is_green = _mm256_cmpeq_epi16(p.g, value);
    __m256i primary = _mm256_andnot_si256(is_red, _mm256_blendv_epi8(words(4), words(2), is_green));
    __m256i before = _mm256_blendv_epi8(_mm256_blendv_epi8(p.g, p.r, is_green), p.b, is_red);
    __m256i after = _mm256_blendv_epi8(_mm256_blendv_epi8(p.r, p.b, is_green), p.g, is_red);
    __m256i direction = _mm256_sub_epi16(after, before);
    __m256i whole = _mm256_add_epi16(primary, _mm256_sign_epi16(words(1), direction));
    __m256i part =
        _mm256_sign_epi16(_mm256_sub_epi16(_mm256_max_epi16(before, after), value), direction);
    __m256i hue[2], saturation[2];
    for (int half = 0; half < 2; half++) {
        __m256 span = floats_of(chroma, half), one = _mm256_set1_ps(1);
        __m256 sixths = floats_of(whole, half) + floats_of(part, half) / _mm256_max_ps(span, one);
        __m256 is_negative = _mm256_cmp_ps(sixths, _mm256_setzero_ps(), _CMP_LT_OQ);
        hue[half] = to_level(sixths / 6 + _mm256_and_ps(is_negative, one));
        saturation[half] = to_level(span / _mm256_max_ps(floats_of(value, half), one));
    }
    return (hsv_planes){_mm256_packs_epi32(hue[0], hue[1]),
                        _mm256_packs_epi32(saturation[0], saturation[1]), value};
}

/* fl_darken by `saturation * fall`. */
static inline __m256i darken(__m256i value, __m256i saturation, __m256i fall)
{
    __m256i darkened[2];
    for (int half = 0; half < 2; half++) {
        __m256 kept = 255 * 255 - floats_of(saturation, half) * floats_of(fall, half);
        darkened[half] = _mm256_cvtps_epi32(floats_of(value, half) * kept / (255 * 255));
    }
    return _mm256_packs_epi32(darkened[0], darkened[1]);
}

/* How far a channel has fallen, from 0 to 255, at a distance from its own hue. */
static inline __m256i fall_at(__m256i distance)
{
    return _mm256_min_epi16(_mm256_subs_epu16(distance, words(255)), words(255));
}

static inline __m256i choose_level(__m256i fall, __m256i high, __m256i middle, __m256i low)
{
    return _mm256_blendv_epi8(_mm256_blendv_epi8(middle, low, _mm256_cmpeq_epi16(fall, words(255))),
                              high, _mm256_cmpeq_epi16(fall, words(0)));
}

/* A sixth of a turn is 255 here. One channel has fallen by 0 and one by 255. */
static inline planes from_pillow_hsv(hsv_planes p, int steps)
{
    __m256i hue = _mm256_add_epi16(p.hue, words(steps & UINT8_MAX)) & words(UINT8_MAX);
    hue = _mm256_mullo_epi16(hue, words(6));
    __m256i from_cyan = _mm256_abs_epi16(_mm256_sub_epi16(hue, words(3 * 255)));
    __m256i r = fall_at(_mm256_sub_epi16(words(3 * 255), from_cyan));
    __m256i g = fall_at(_mm256_abs_epi16(_mm256_sub_epi16(hue, words(2 * 255))));
    __m256i b = fall_at(_mm256_abs_epi16(_mm256_sub_epi16(hue, words(4 * 255))));
    __m256i fall = _mm256_add_epi16(_mm256_add_epi16(r, g), _mm256_sub_epi16(b, words(255)));
    __m256i middle = darken(p.value, p.saturation, fall);
    /* Adding 128 and taking 257 / 65536 of that divides by 255, rounding. */
    __m256i kept = _mm256_mullo_epi16(p.value, _mm256_sub_epi16(words(255), p.saturation));
    __m256i low = _mm256_mulhi_epu16(_mm256_add_epi16(kept, words(128)), words(257));
    return (planes){choose_level(r, p.value, middle, low), choose_level(g, p.value, middle, low),
                    choose_level(b, p.value, middle, low)};
}

/* A block's steps form one long chain. In two short loops over a run of blocks, the processor
 * overlaps more blocks than it can in one. */
FL_SPECIALIZED void change_row(fl_color color, bool has_gains, const uint8_t *src, uint8_t *dst,
                               size_t width)
{
    assert(width >= BLOCK);
    hsv_planes run[RUN];
    for (size_t done = 0; done < width; done += (size_t)RUN * BLOCK) {
        size_t blocks = FL_MIN((width - done + BLOCK - 1) / BLOCK, RUN);
        for (size_t i = 0; i < blocks; i++) {
            planes pixels = load_planes(src + 3 * FL_MIN(done + i * BLOCK, width - BLOCK));
            run[i] = has_gains ? to_hsv(pixels) : to_pillow_hsv(pixels);
        }
        for (size_t i = 0; i < blocks; i++)
            store_planes(dst + 3 * FL_MIN(done + i * BLOCK, width - BLOCK),
                         has_gains ? from_hsv(run[i], color.gains)
                                   : from_pillow_hsv(run[i], color.steps));
    }
}

void fl_hsv_row_avx2(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width)
{
    if (color->kind == FL_COLOR_HSV)
        change_row(*color, true, src, dst, width);
    else
        change_row(*color, false, src, dst, width);
}
