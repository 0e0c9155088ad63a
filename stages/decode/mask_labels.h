/* Turns the pixels of a mask's file into labels.
 *
 *     the codec's pixels -> a value for each pixel -> the table or the threshold -> a label
 *
 * - The rule alone decides what a pixel's value is, so it means the same in every format. Under a
 *   table of colors it is the pixel's color, and under a threshold its brightest channel. Otherwise
 *   it is what the file stores: a palette index or a grey value.
 * - A value that the rule gives no label makes a bad sample. It never becomes a label. */
#pragma once

#include "stages/option.h"

enum { FL_MAX_MASK_LABEL = 65535, FL_MAX_MASK_VALUE = 65535 };

/* Each of these values stands for all the stored numbers of its kind. NaN counts as a fraction. */
enum { FL_MASK_NEGATIVE = FL_MAX_MASK_VALUE + 1, FL_MASK_HUGE, FL_MASK_FRACTION };

/* A value that is a color has this bit above its red, green and blue bytes. */
enum { FL_MASK_COLOR = 1 << 24 };

/* It has at most one of the two. With neither, the stored values are the labels. */
typedef struct {
    fl_mask_table table;
    int threshold; /* or 0 */
} fl_mask_rule;

static inline uint32_t fl_mask_color(uint8_t red, uint8_t green, uint8_t blue)
{
    return FL_MASK_COLOR | red << 16 | green << 8 | blue;
}

static inline bool fl_mask_rule_has_colors(const fl_mask_rule *rule)
{
    return rule->table.count > 0 && rule->table.at->value & FL_MASK_COLOR;
}

/* Whether the stored values are the labels. */
static inline bool fl_mask_rule_keeps_values(const fl_mask_rule *rule)
{
    return rule->threshold == 0 && rule->table.count == 0;
}

/* Whether a palette gives its indices, and a grey value of few bits stays unscaled. */
static inline bool fl_mask_rule_takes_stored_values(const fl_mask_rule *rule)
{
    return rule->threshold == 0 && !fl_mask_rule_has_colors(rule);
}

/* The patches below are grey or RGB, in any dtype. */

/* Neighboring pixels of a row that are equal. */
typedef struct {
    uint32_t value;
    int length;
} fl_mask_run;

/* The run that starts at that row and column of the patch, counted from its own corner. */
fl_mask_run fl_mask_run_at(const fl_mask_rule *rule, const fl_patch *pixels, int row, int column);

/* The value's label, or -1 if it has none. */
int fl_mask_label_of(const fl_mask_rule *rule, uint32_t value);

/* Gives FL_ERR_BAD_SAMPLE for a value without a label, and names the option that gives it one. */
fl_status fl_mask_refuse_value(const fl_mask_rule *rule, uint32_t value, fl_error *err);

/* Replaces the pixels by one channel of labels, whose `dtype` must hold them all. They lie where
 * the pixels were, or in `buffer` if they are wider. */
fl_status fl_mask_to_labels(const fl_mask_rule *rule, fl_dtype dtype, fl_buffer *buffer,
                            fl_patch *pixels, fl_error *err);

typedef struct {
    char text[sizeof "255,255,255"];
} fl_mask_value_text;

/* As mask_labels spells it. */
fl_mask_value_text fl_mask_value_describe(uint32_t value);
