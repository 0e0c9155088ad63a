/* Look-up tables that replace each level of an image, some of them made from its own statistics. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/coloring.h"

enum { FL_LEVELS = 256 };

typedef enum {
    FL_TONE_FIXED,        /* nothing */
    FL_TONE_CONTRAST,     /* scales the distance from the mean luma by `factor` */
    FL_TONE_AUTOCONTRAST, /* stretches each channel to reach 0 and 255 */
    FL_TONE_EQUALIZE,     /* flattens each channel's histogram */
} fl_tone_rule;

/* A level goes through the rule and then through the table. */
typedef struct {
    fl_tone_rule rule;
    float factor;
    uint8_t table[FL_LEVELS];
} fl_tone;

/* What a rule knows of the image: contrast the sum of lumas, and the others the histograms. */
typedef struct {
    unsigned long long luma; /* the types are those that CUDA can add to atomically */
    unsigned counts[FL_COLOR_CHANNELS][FL_LEVELS];
} fl_histogram;

FL_FORMULA void fl_identity_table(uint8_t *table)
{
    for (int level = 0; level < FL_LEVELS; level++)
        table[level] = (uint8_t)level;
}

FL_FORMULA void fl_enhance_table(int base, float factor, uint8_t *table)
{
    for (int level = 0; level < FL_LEVELS; level++)
        table[level] = (uint8_t)fl_enhance(base, level, factor);
}

/* The first level in use, looking from `level` in steps of `step`. */
FL_FORMULA int fl_level_in_use(const unsigned *counts, int level, int step)
{
    while (counts[level] == 0)
        level += step;
    return level;
}

/* This and the next leave `table` alone for a channel that is too flat. */
FL_FORMULA void fl_autocontrast_table(const unsigned *counts, uint8_t *table)
{
    int low = fl_level_in_use(counts, 0, 1), high = fl_level_in_use(counts, UINT8_MAX, -1);
    if (low == high)
        return;
    double scale = 255.0 / (high - low);
    for (int level = 0; level < FL_LEVELS; level++)
        table[level] = (uint8_t)fl_clamp((int)(level * scale - low * scale), 0, UINT8_MAX);
}

FL_FORMULA void fl_equalize_table(const unsigned *counts, int64_t pixels, uint8_t *table)
{
    int64_t step = (pixels - counts[fl_level_in_use(counts, UINT8_MAX, -1)]) / 255;
    if (step == 0)
        return;
    int64_t below = step / 2;
    for (int level = 0; level < FL_LEVELS; below += counts[level++])
        table[level] = (uint8_t)fl_clamp(below / step, 0, UINT8_MAX);
}

/* All that `tone` does to one channel of the image that `histogram` counted. */
FL_FORMULA void fl_tone_table(const fl_tone *tone, const fl_histogram *histogram, fl_rect image,
                              int channel, uint8_t *table)
{
    int64_t pixels = (int64_t)image.height * image.width;
    fl_identity_table(table);
    if (tone->rule == FL_TONE_CONTRAST)
        fl_enhance_table((int)((2 * histogram->luma + pixels) / (2 * pixels)), tone->factor, table);
    else if (tone->rule == FL_TONE_AUTOCONTRAST)
        fl_autocontrast_table(histogram->counts[channel], table);
    else if (tone->rule == FL_TONE_EQUALIZE)
        fl_equalize_table(histogram->counts[channel], pixels, table);
    for (int level = 0; level < FL_LEVELS; level++)
        table[level] = tone->table[table[level]];
}
