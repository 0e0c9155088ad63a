#include "stages/decode/mask_labels.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stages/decode/codec.h"

/* What no label can be stays apart from all that can. A threshold only needs the order. */
static uint32_t level_of_real(const fl_mask_rule *rule, float real)
{
    if (rule->threshold > 0)
        return real > FL_MAX_MASK_VALUE ? FL_MAX_MASK_VALUE : real > 0 ? (uint32_t)real : 0;
    if (real != truncf(real))
        return FL_MASK_FRACTION;
    return real < 0 ? FL_MASK_NEGATIVE : real > FL_MAX_MASK_VALUE ? FL_MASK_HUGE : (uint32_t)real;
}

static uint32_t value_of(const fl_mask_rule *rule, const fl_patch *pixels, const void *pixel)
{
    /* Rounding 16 bits to a table's 8 would make every small value black, so only the exact
     * equivalents of 8-bit colors count as colors there. */
    uint32_t levels[FL_RGB];
    bool fits_8_bits = true;
    for (int c = 0; c < FL_RGB; c++) {
        int at = pixels->channels == FL_RGB ? c : 0;
        levels[c] = pixels->dtype == FL_UINT8    ? ((const uint8_t *)pixel)[at]
                    : pixels->dtype == FL_UINT16 ? ((const uint16_t *)pixel)[at]
                                                 : level_of_real(rule, ((const float *)pixel)[at]);
        fits_8_bits &= pixels->dtype == FL_UINT16 ? levels[c] >> 8 == (levels[c] & UINT8_MAX)
                                                  : levels[c] <= UINT8_MAX;
    }
    uint32_t brightest = FL_MAX(levels[0], FL_MAX(levels[1], levels[2]));
    bool is_grey = levels[0] == levels[1] && levels[1] == levels[2];
    bool is_color = fl_mask_rule_has_colors(rule) ? fits_8_bits : rule->threshold == 0 && !is_grey;
    int shift = pixels->dtype == FL_UINT16 ? 8 : 0;
    return is_color ? fl_mask_color(levels[0] >> shift, levels[1] >> shift, levels[2] >> shift)
                    : brightest;
}

fl_mask_run fl_mask_run_at(const fl_mask_rule *rule, const fl_patch *pixels, int row, int column)
{
    assert(row < pixels->rect.height && column < pixels->rect.width);
    enum { WORD = 8 };
    size_t size = fl_patch_pixel_bytes(pixels), last = (pixels->rect.width - column - 1) * size,
           equal = 0;
    const uint8_t *first = pixels->data + row * pixels->stride + column * size;
    /* Within a run, each byte equals the one that lies a pixel further on. */
    while (equal + WORD <= last && memcmp(first + equal, first + equal + size, WORD) == 0)
        equal += WORD;
    while (equal < last && first[equal] == first[equal + size])
        equal++;
    return (fl_mask_run){value_of(rule, pixels, first), (int)(equal / size) + 1};
}

static int compare_with_entry(const void *value, const void *entry)
{
    return (int)*(const uint32_t *)value - (int)((const fl_mask_entry *)entry)->value;
}

/* A table of values cannot speak for colors, nor the reverse, so neither takes its default. */
static bool is_of_another_kind(const fl_mask_rule *rule, uint32_t value)
{
    return fl_mask_rule_has_colors(rule) != ((value & FL_MASK_COLOR) != 0);
}

int fl_mask_label_of(const fl_mask_rule *rule, uint32_t value)
{
    const fl_mask_table *table = &rule->table;
    if (rule->threshold > 0)
        return value >= (uint32_t)rule->threshold;
    if (table->count == 0)
        return value <= FL_MAX_MASK_VALUE ? (int)value : -1;
    const fl_mask_entry *entry =
        bsearch(&value, table->at, table->count, sizeof *entry, compare_with_entry);
    if (entry)
        return entry->label;
    bool takes_default =
        table->has_default && !is_of_another_kind(rule, value) && value != FL_MASK_FRACTION;
    return takes_default ? table->default_label : -1;
}

fl_status fl_mask_refuse_value(const fl_mask_rule *rule, uint32_t value, fl_error *err)
{
    fl_mask_value_text name = fl_mask_value_describe(value);
    bool is_color = value & FL_MASK_COLOR;
    if (is_color && is_of_another_kind(rule, value))
        return fl_fail_sample(err,
                              "it has colors, such as %s; give mask_labels a table of colors, as "
                              "in {\"%s\": 1}, or set mask_threshold if there are two classes",
                              name.text, name.text);
    if (value == FL_MASK_FRACTION)
        return fl_fail_sample(err, "it has values that are not whole numbers; set mask_threshold, "
                                   "or declare it as a field of type image with dtype float32");
    if (is_of_another_kind(rule, value))
        return fl_fail_sample(err, "it has 16-bit values, such as %s, but mask_labels lists colors",
                              name.text);
    if (!is_color && value > FL_MAX_MASK_VALUE)
        return fl_fail_sample(err,
                              "it has values %s, which no label can be; give them one as the "
                              "`default` of mask_labels, as in {0-254: 0-254, default: 255}",
                              value == FL_MASK_NEGATIVE ? "below 0" : "above 65535");
    return fl_fail_sample(err,
                          "it has the %s %s, which mask_labels lacks; add it, or give "
                          "mask_labels a `default` label for all that it does not list",
                          is_color ? "color" : "value", name.text);
}

static void set_labels(const fl_patch *labels, int row, int column, int count, int label)
{
    void *first = fl_patch_at(labels, labels->rect.top + row, labels->rect.left + column);
    if (labels->dtype == FL_UINT8)
        memset(first, label, count);
    else
        for (int i = 0; i < count; i++)
            ((uint16_t *)first)[i] = (uint16_t)label;
}

fl_status fl_mask_to_labels(const fl_mask_rule *rule, fl_dtype dtype, fl_buffer *buffer,
                            fl_patch *pixels, fl_error *err)
{
    assert(dtype == FL_UINT8 || dtype == FL_UINT16);
    if (pixels->channels == FL_GREY && pixels->dtype == dtype && fl_mask_rule_keeps_values(rule))
        return FL_OK;
    fl_patch labels = {pixels->data, pixels->stride, FL_GREY, pixels->rect, dtype};
    if (fl_value_bytes(dtype) > fl_value_bytes(pixels->dtype))
        FL_TRY(fl_buffer_typed_patch(buffer, pixels->rect, dtype, FL_GREY, &labels, err));
    for (int y = 0; y < pixels->rect.height; y++) {
        for (int x = 0; x < pixels->rect.width;) {
            fl_mask_run run = fl_mask_run_at(rule, pixels, y, x);
            int label = fl_mask_label_of(rule, run.value);
            if (label < 0)
                return fl_mask_refuse_value(rule, run.value, err);
            assert(label <= fl_full_scale(dtype));
            set_labels(&labels, y, x, run.length, label);
            x += run.length;
        }
    }
    *pixels = labels;
    return FL_OK;
}

fl_mask_value_text fl_mask_value_describe(uint32_t value)
{
    static const char *const odd_names[] = {"negative", "over 65535", "fraction"};
    fl_mask_value_text out;
    if (value & FL_MASK_COLOR)
        snprintf(out.text, sizeof out.text, "%u,%u,%u", value >> 16 & 255, value >> 8 & 255,
                 value & 255);
    else if (value > FL_MAX_MASK_VALUE)
        snprintf(out.text, sizeof out.text, "%s", odd_names[value - FL_MASK_NEGATIVE]);
    else
        snprintf(out.text, sizeof out.text, "%u", value);
    return out;
}
