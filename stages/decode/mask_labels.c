#include "stages/decode/mask_labels.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stages/decode/codec.h"

static uint32_t value_of(const fl_mask_rule *rule, const uint8_t *pixel, int pixel_bytes)
{
    bool is_deep = pixel_bytes % 2 == 0, fits_8_bits = true;
    size_t step = pixel_bytes < FL_RGB ? 0 : pixel_bytes / FL_RGB;
    uint32_t levels[FL_RGB];
    for (int c = 0; c < FL_RGB; c++) {
        const uint8_t *level = pixel + c * step;
        levels[c] = is_deep ? level[0] << 8 | level[1] : level[0];
        fits_8_bits &= !is_deep || level[0] == level[1];
    }
    uint32_t brightest = FL_MAX(levels[0], FL_MAX(levels[1], levels[2]));
    bool is_grey = levels[0] == levels[1] && levels[1] == levels[2];
    /* Rounding 16 bits to a table's 8 would make every small value black, so only the exact
     * equivalents of 8-bit colors count as colors there. */
    bool is_color = fl_mask_rule_has_colors(rule) ? fits_8_bits : rule->threshold == 0 && !is_grey;
    return is_color ? fl_mask_color(pixel[0], pixel[step], pixel[2 * step]) : brightest;
}

fl_mask_run fl_mask_run_at(const fl_mask_rule *rule, const fl_patch *pixels, int row, int column)
{
    assert(row < pixels->rect.height && column < pixels->rect.width);
    enum { WORD = 8 };
    size_t size = pixels->channels, last = (pixels->rect.width - column - 1) * size, equal = 0;
    const uint8_t *first = pixels->data + row * pixels->stride + column * size;
    /* Within a run, each byte equals the one that lies a pixel further on. */
    while (equal + WORD <= last && memcmp(first + equal, first + equal + size, WORD) == 0)
        equal += WORD;
    while (equal < last && first[equal] == first[equal + size])
        equal++;
    return (fl_mask_run){value_of(rule, first, pixels->channels), (int)(equal / size) + 1};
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
        return value <= FL_MAX_MASK_LABEL ? (int)value : -1;
    const fl_mask_entry *entry =
        bsearch(&value, table->at, table->count, sizeof *entry, compare_with_entry);
    if (entry)
        return entry->label;
    return table->has_default && !is_of_another_kind(rule, value) ? table->default_label : -1;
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
    if (is_of_another_kind(rule, value))
        return fl_fail_sample(err, "it has 16-bit values, such as %s, but mask_labels lists colors",
                              name.text);
    if (rule->table.count == 0)
        return fl_fail_sample(err,
                              "a label is above %d, namely %s; give it a smaller one in "
                              "mask_labels, or set mask_threshold if there are two classes",
                              FL_MAX_MASK_LABEL, name.text);
    return fl_fail_sample(err,
                          "it has the %s %s, which mask_labels lacks; add it, or give "
                          "mask_labels a `default` label for all that it does not list",
                          is_color ? "color" : "value", name.text);
}

fl_status fl_mask_to_labels(const fl_mask_rule *rule, fl_patch *pixels, fl_error *err)
{
    if (pixels->channels == FL_GREY && rule->table.count == 0 && rule->threshold == 0)
        return FL_OK;
    for (int y = 0; y < pixels->rect.height; y++) {
        for (int x = 0; x < pixels->rect.width;) {
            fl_mask_run run = fl_mask_run_at(rule, pixels, y, x);
            int label = fl_mask_label_of(rule, run.value);
            if (label < 0)
                return fl_mask_refuse_value(rule, run.value, err);
            memset(pixels->data + y * pixels->stride + x, label, run.length);
            x += run.length;
        }
    }
    pixels->channels = FL_GREY;
    return FL_OK;
}

fl_mask_value_text fl_mask_value_describe(uint32_t value)
{
    fl_mask_value_text out;
    if (value & FL_MASK_COLOR)
        snprintf(out.text, sizeof out.text, "%u,%u,%u", value >> 16 & 255, value >> 8 & 255,
                 value & 255);
    else
        snprintf(out.text, sizeof out.text, "%u", value);
    return out;
}
