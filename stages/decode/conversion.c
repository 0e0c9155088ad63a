#include "stages/decode/conversion.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/formulas/mixing.h"
#include "stages/decode/codec.h"
#include "stages/decode/color.h"

const char *const fl_stored_type_names[] = {"uint8",   "int8",    "uint16", "int16",
                                            "uint32",  "int32",   "uint64", "int64",
                                            "float16", "float32", "float64"};

int fl_stored_type_bytes(fl_stored_type type)
{
    static const uint8_t sizes[FL_STORED_TYPES] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
    return sizes[type];
}

/* Planning */

/* A grey value stands for each of the first `count` channels. */
static void pick_colors(fl_conversion *c, int count, bool with_alpha)
{
    for (c->picked = 0; c->picked < count; c->picked++)
        c->bands[c->picked] = fl_stored_colors(c->from) == FL_GREY ? 0 : c->picked;
    if (with_alpha)
        c->bands[c->picked++] = c->from.channels - 1;
}

/* What stands before an option's name in a message. */
static const char *owner(const fl_decode_opts *opts)
{
    return opts->is_of_field ? "the field's " : "decode.";
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static fl_status pick_listed_bands(fl_conversion *c, fl_error *err)
{
    int stored = c->from.channels;
    bool is_grey = stored == FL_GREY && c->from.meaning == FL_COLORS;
    for (c->picked = 0; c->picked < c->opts->bands.count; c->picked++) {
        int band = c->opts->bands.at[c->picked];
        c->bands[c->picked] = is_grey && band < FL_RGB ? 0 : band;
        if (c->bands[c->picked] >= stored)
            return fl_fail_sample(err,
                                  "it has %d channel%s, but %schannels lists band %d; bands are "
                                  "numbered from 0",
                                  stored, plural(stored), owner(c->opts), band);
    }
    return FL_OK;
}

static fl_status refuse_channels(const fl_conversion *c, fl_error *err)
{
    int stored = c->from.channels, asked = c->opts->channels;
    fl_fail_sample(err, "it has %d channel%s, but %schannels is %d; ", stored, plural(stored),
                   owner(c->opts), asked);
    if (stored <= FL_MAX_CHANNELS)
        fl_error_append(err, "set it to %d, or to ", stored);
    else
        fl_error_append(err, "set it to ");
    return fl_error_append(err, "a list of the bands to take, numbered from 0, such as %s",
                           asked >= FL_RGB && stored >= FL_RGB ? "[0, 1, 2]" : "[0]");
}

static fl_status pick_channels(fl_conversion *c, fl_error *err)
{
    const fl_decode_opts *opts = c->opts;
    int colors = fl_stored_colors(c->from), asked = opts->channels;
    bool has_alpha = c->from.meaning == FL_COLORS_AND_ALPHA;
    bool can_be_grey = colors == FL_RGB && c->from.meaning != FL_BANDS;
    if (opts->bands.at)
        return pick_listed_bands(c, err);
    c->divides_by_alpha =
        has_alpha && c->from.is_premultiplied && !opts->mask && fl_decode_opts_are_plain(opts);
    /* Eight bits of RGBA lose their alpha in place, which saves a copy. */
    c->removes_alpha =
        has_alpha &&
        (opts->background.count > 0 || c->divides_by_alpha ||
         (c->from.type == FL_STORED_UINT8 && colors == FL_RGB && fl_decode_opts_are_plain(opts)));
    if (c->removes_alpha || (has_alpha && asked == FL_RGBA))
        pick_colors(c, FL_RGB, true);
    else if (opts->mask && !fl_is_grey_or_rgb(colors))
        return fl_fail_sample(err, "it has %d channels, but a mask has one, or else colors",
                              colors);
    else if (opts->mask || asked == colors || (asked == FL_GREY && can_be_grey))
        pick_colors(c, colors, false);
    else if (asked == FL_RGB && colors == FL_GREY)
        pick_colors(c, FL_RGB, false);
    else if (asked == c->from.channels)
        pick_colors(c, colors, true);
    else
        return refuse_channels(c, err);
    return FL_OK;
}

static fl_status choose_numbers(fl_conversion *c, fl_error *err)
{
    const fl_decode_opts *opts = c->opts;
    fl_stored_type type = c->from.type;
    bool fits = fl_stored_fits_uint16(type);
    c->dtype = opts->dtype;
    if (opts->mask)
        c->dtype = !fits ? FL_FLOAT32 : type == FL_STORED_UINT8 ? FL_UINT8 : FL_UINT16;
    else if (opts->range.count > 0)
        c->window = (fl_range){opts->range.at[0], opts->range.at[1]};
    else if (c->dtype == FL_UINT8 && type == FL_STORED_UINT16)
        c->window.high = c->from.white;
    else if (c->dtype != FL_FLOAT32 && !fits)
        return fl_fail_sample(err,
                              "its values are %s, which %s cannot hold; set %sdtype to float32 to "
                              "keep them, or %srange to the [low, high] that you need of them",
                              fl_stored_type_names[type], fl_dtype_names[c->dtype], owner(opts),
                              owner(opts));
    return FL_OK;
}

fl_status fl_conversion_plan(const fl_decode_opts *opts, fl_stored_format from,
                             fl_conversion *conversion, fl_error *err)
{
    assert(from.channels >= 1);
    assert(from.meaning == FL_BANDS || fl_is_grey_or_rgb(fl_stored_colors(from)));
    *conversion = (fl_conversion){.opts = opts, .from = from};
    FL_TRY(pick_channels(conversion, err));
    return choose_numbers(conversion, err);
}

/* Converting. A row goes through in pieces that stay in the first-level cache, so that each step is
 * a simple loop over contiguous numbers, which the compiler vectorizes. */

enum { PIECE_VALUES = 1024 };

static bool picks_all_in_order(const fl_conversion *c)
{
    for (int i = 0; i < c->picked; i++)
        if (c->bands[i] != i)
            return false;
    return c->picked == c->from.channels;
}

static bool needs_swapping(fl_stored_format format)
{
    return format.is_big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) &&
           fl_stored_type_bytes(format.type) > 1;
}

static bool has_window(const fl_conversion *c)
{
    return c->window.low != c->window.high;
}

static bool keeps_numbers(const fl_conversion *c)
{
    fl_stored_type same = c->dtype == FL_UINT8    ? FL_STORED_UINT8
                          : c->dtype == FL_UINT16 ? FL_STORED_UINT16
                                                  : FL_STORED_FLOAT32;
    return c->from.type == same && !has_window(c) && c->opts->nodata.count == 0;
}

FL_FORMULA void gather_sized(const fl_conversion *c, size_t size, const uint8_t *restrict in,
                             size_t pixels, uint8_t *restrict out)
{
    size_t in_step = size * c->from.channels, out_step = size * c->picked;
    for (int i = 0; i < c->picked; i++, out += size) {
        const uint8_t *band = in + size * c->bands[i];
        for (size_t x = 0; x < pixels; x++)
            memcpy(out + x * out_step, band + x * in_step, size);
    }
}

static void gather(const fl_conversion *c, const uint8_t *in, size_t pixels, uint8_t *out)
{
    switch (fl_stored_type_bytes(c->from.type)) {
    case 1:
        gather_sized(c, 1, in, pixels, out);
        break;
    case 2:
        gather_sized(c, 2, in, pixels, out);
        break;
    case 4:
        gather_sized(c, 4, in, pixels, out);
        break;
    default:
        gather_sized(c, 8, in, pixels, out);
    }
}

/* Runs `body` for each `value` of the `count` at `in`, which need not be aligned. */
#define FOR_EACH_VALUE(type, body)                           \
    for (size_t i = 0; i < count; i++) {                     \
        type value;                                          \
        memcpy(&value, in + i * sizeof value, sizeof value); \
        body;                                                \
    }

#define SWAP(bits)                                                       \
    FOR_EACH_VALUE(uint##bits##_t, value = __builtin_bswap##bits(value); \
                   memcpy(out + i * sizeof value, &value, sizeof value))

static void swap_bytes(int size, const uint8_t *restrict in, size_t count, uint8_t *restrict out)
{
    if (size == 2) {
        SWAP(16)
    } else if (size == 4) {
        SWAP(32)
    } else {
        SWAP(64)
    }
}

#define WIDEN(stored, type)                          \
    case FL_STORED_##stored:                         \
        FOR_EACH_VALUE(type, out[i] = (double)value) \
        break

static void widen(fl_stored_type type, const uint8_t *restrict in, size_t count,
                  double *restrict out)
{
    switch (type) {
        WIDEN(UINT8, uint8_t);
        WIDEN(INT8, int8_t);
        WIDEN(UINT16, uint16_t);
        WIDEN(INT16, int16_t);
        WIDEN(UINT32, uint32_t);
        WIDEN(INT32, int32_t);
        WIDEN(UINT64, uint64_t);
        WIDEN(INT64, int64_t);
        WIDEN(FLOAT32, float);
        WIDEN(FLOAT64, double);
    default:
        FOR_EACH_VALUE(uint16_t, out[i] = fl_from_float16(value))
    }
}

/* A recipe has the value in decimal, which for a short float is seldom exactly what the file holds.
 */
static void mark_nodata(const fl_conversion *c, double *values, size_t count)
{
    double nodata = *c->opts->nodata.at;
    if (c->from.type == FL_STORED_FLOAT32)
        nodata = (float)nodata;
    else if (c->from.type == FL_STORED_FLOAT16)
        nodata = fl_from_float16(fl_to_float16((float)nodata));
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] == nodata ? NAN : values[i];
}

/* A range falls into 256 equal steps of uint8. So [0, 4095] takes the high eight of twelve bits,
 * as the usual scaling takes those of sixteen. Every other result is rounded to the nearest. */
static bool has_equal_steps(const fl_conversion *c)
{
    return c->dtype == FL_UINT8 && c->opts->range.count > 0;
}

/* NaN stays NaN. */
static void map_window(const fl_conversion *c, double *values, size_t count)
{
    double low = c->window.low, width = c->window.high - low;
    double top = fl_full_scale(c->dtype), scale = top + has_equal_steps(c);
    for (size_t i = 0; i < count; i++) {
        double level = (values[i] - low) / width * scale;
        level = 0 > level ? 0 : level;
        values[i] = top < level ? top : level;
    }
}

/* NaN becomes 0. `rounding` is 0 to round down. Adding 2^52 leaves no room for a fraction, and so
 * rounds to the nearest, with ties to even. Unlike lrint, that is vectorized on every processor. */
static inline int32_t to_integer(double level, double rounding)
{
    return (int32_t)((level > 0 ? level : 0) + rounding - rounding);
}

static void narrow(const fl_conversion *c, const double *restrict values, size_t count,
                   void *restrict out)
{
    double rounding = has_equal_steps(c) ? 0 : 0x1p52;
    if (c->dtype == FL_UINT8)
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)out)[i] = (uint8_t)to_integer(values[i], rounding);
    else if (c->dtype == FL_UINT16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = (uint16_t)to_integer(values[i], rounding);
    else
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)values[i];
}

static fl_status check_float32_holds(const double *values, size_t count, fl_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (fabs(values[i]) > FLT_MAX && isfinite(values[i]))
            return fl_fail_sample(err,
                                  "it has the value %.17g, which float32 cannot hold; if it marks "
                                  "a lack of data, give it as nodata",
                                  values[i]);
    return FL_OK;
}

static fl_status convert_numbers(const fl_conversion *c, const uint8_t *restrict in, size_t count,
                                 uint8_t *restrict out, fl_error *err)
{
    if (keeps_numbers(c)) {
        memcpy(out, in, count * fl_value_bytes(c->dtype));
    } else if (c->dtype == FL_UINT8 && !has_window(c)) {
        FOR_EACH_VALUE(uint16_t, out[i] = (uint8_t)(value >> 8))
    } else {
        double values[PIECE_VALUES];
        widen(c->from.type, in, count, values);
        if (c->opts->nodata.count > 0)
            mark_nodata(c, values, count);
        if (has_window(c))
            map_window(c, values, count);
        else if (c->from.type == FL_STORED_FLOAT64)
            FL_TRY(check_float32_holds(values, count, err));
        narrow(c, values, count, out);
    }
    return FL_OK;
}

/* Mapping a value takes a division, and looking it up is several times as fast. So where there are
 * far more values than a type of 8 or 16 bits has, each of those is converted once. This gives how
 * many entries such a table has, or 0 if there should be none. */
static size_t count_table_entries(const fl_conversion *c, fl_rect rect)
{
    int size = fl_stored_type_bytes(c->from.type);
    size_t entries = size <= 2 && has_window(c) ? (size_t)1 << 8 * size : 0;
    return (size_t)rect.height * rect.width * c->picked >= 2 * entries ? entries : 0;
}

static fl_status fill_table(const fl_conversion *c, size_t entries, uint8_t *table, fl_error *err)
{
    enum { STEP = 256 };
    uint8_t bytes[STEP];
    uint16_t words[STEP];
    for (size_t first = 0; first < entries; first += STEP) {
        for (size_t i = 0; i < STEP; i++) {
            bytes[i] = (uint8_t)i;
            words[i] = (uint16_t)(first + i);
        }
        FL_TRY(convert_numbers(c, entries == STEP ? bytes : (const uint8_t *)words, STEP,
                               table + first * fl_value_bytes(c->dtype), err));
    }
    return FL_OK;
}

FL_FORMULA void look_up_sized(const fl_conversion *c, size_t size, const uint8_t *restrict table,
                              const uint8_t *restrict in, size_t count, uint8_t *restrict out)
{
    if (fl_stored_type_bytes(c->from.type) == 1) {
        FOR_EACH_VALUE(uint8_t, memcpy(out + i * size, table + value * size, size))
    } else {
        FOR_EACH_VALUE(uint16_t, memcpy(out + i * size, table + value * size, size))
    }
}

static void look_up(const fl_conversion *c, const uint8_t *table, const uint8_t *in, size_t count,
                    uint8_t *out)
{
    if (c->dtype == FL_UINT8)
        look_up_sized(c, 1, table, in, count, out);
    else if (c->dtype == FL_UINT16)
        look_up_sized(c, 2, table, in, count, out);
    else
        look_up_sized(c, 4, table, in, count, out);
}

/* `table` may be NULL. */
static fl_status convert_rows(const fl_conversion *c, const uint8_t *table, const fl_patch *from,
                              const fl_patch *to, fl_error *err)
{
    uint8_t gathered[PIECE_VALUES * sizeof(double)], swapped[sizeof gathered];
    bool gathers = !picks_all_in_order(c), swaps = needs_swapping(c->from);
    int piece = PIECE_VALUES / c->picked, right = to->rect.left + to->rect.width;
    for (int y = to->rect.top; y < to->rect.top + to->rect.height; y++) {
        for (int x = to->rect.left; x < right; x += piece) {
            size_t pixels = FL_MIN(piece, right - x), count = pixels * c->picked;
            const uint8_t *in = fl_patch_at(from, y, x);
            if (gathers) {
                gather(c, in, pixels, gathered);
                in = gathered;
            }
            if (swaps) {
                swap_bytes(fl_stored_type_bytes(c->from.type), in, count, swapped);
                in = swapped;
            }
            if (table)
                look_up(c, table, in, count, fl_patch_at(to, y, x));
            else
                FL_TRY(convert_numbers(c, in, count, fl_patch_at(to, y, x), err));
        }
    }
    return FL_OK;
}

/* The buffer holds the table, if there is one, and then the pixels. */
static fl_status convert_into(const fl_conversion *c, fl_buffer *buffer, fl_patch *pixels,
                              fl_error *err)
{
    fl_patch stored = *pixels;
    size_t size = fl_value_bytes(c->dtype), entries = count_table_entries(c, stored.rect);
    size_t stride = size * c->picked * stored.rect.width;
    FL_TRY(fl_buffer_resize(buffer, size * entries + stride * stored.rect.height, err));
    FL_TRY(fill_table(c, entries, buffer->data, err));
    *pixels = (fl_patch){buffer->data + size * entries, (ptrdiff_t)stride, c->picked, stored.rect,
                         c->dtype};
    return convert_rows(c, entries > 0 ? buffer->data : NULL, &stored, pixels, err);
}

static bool is_aligned(const fl_patch *bytes, fl_dtype dtype)
{
    return ((uintptr_t)bytes->data | (uintptr_t)bytes->stride) % fl_value_bytes(dtype) == 0;
}

fl_status fl_conversion_run(const fl_conversion *c, bool is_writable, fl_buffer *buffer,
                            fl_patch *pixels, fl_error *err)
{
    assert(pixels->dtype == FL_UINT8 && pixels->channels == fl_stored_pixel_bytes(c->from));
    if (is_writable && keeps_numbers(c) && picks_all_in_order(c) && !needs_swapping(c->from) &&
        is_aligned(pixels, c->dtype)) {
        pixels->channels = c->picked;
        pixels->dtype = c->dtype;
    } else {
        FL_TRY(convert_into(c, buffer, pixels, err));
    }
    if (c->divides_by_alpha)
        fl_color_divide_by_alpha(pixels);
    if (c->removes_alpha)
        fl_color_remove_alpha(pixels, c->opts->background);
    if (pixels->channels > c->opts->channels)
        fl_color_to_grey(pixels);
    return FL_OK;
}
