/* What becomes of one pixel's color, to the byte as in Pillow. Nothing branches, so that loops
 * over these vectorise. */
#pragma once

#include "kernels/base/status.h"
#include "kernels/formulas/common.h"

typedef struct {
    int r, g, b;
} fl_rgb;

/* Each from 0 to 255. A hue of 255 is a full turn. */
typedef struct {
    int hue, saturation, value;
} fl_hsv;

FL_FORMULA fl_rgb fl_rgb_at(const uint8_t *pixel)
{
    fl_rgb color = {pixel[0], pixel[1], pixel[2]};
    return color;
}

FL_FORMULA void fl_rgb_store(fl_rgb color, uint8_t *pixel)
{
    pixel[0] = (uint8_t)color.r;
    pixel[1] = (uint8_t)color.g;
    pixel[2] = (uint8_t)color.b;
}

/* ITU-R 601, with weights of 16 bits. */
FL_FORMULA int fl_luma(fl_rgb color)
{
    return (19595 * color.r + 38470 * color.g + 7471 * color.b + (1 << 15)) >> 16;
}

/* A grey pixel is its own luma. */
FL_FORMULA int fl_luma_at(const uint8_t *pixel, int channels)
{
    return channels == 3 ? fl_luma(fl_rgb_at(pixel)) : *pixel;
}

/* A factor of 0 gives `base`, 1 gives `level`, and more goes beyond it. Truncates. */
FL_FORMULA int fl_enhance(int base, int level, float factor)
{
    int blended = (int)((float)base + factor * (float)(level - base));
    return FL_MIN(FL_MAX(blended, 0), UINT8_MAX);
}

FL_FORMULA fl_rgb fl_saturate(fl_rgb color, float factor)
{
    int grey = fl_luma(color);
    fl_rgb result = {fl_enhance(grey, color.r, factor), fl_enhance(grey, color.g, factor),
                     fl_enhance(grey, color.b, factor)};
    return result;
}

/* `condition` is 0 or 1. Compilers turn nested ?: into jumps, which ends vectorising. */
FL_FORMULA int fl_choose(int condition, int yes, int no)
{
    return no ^ ((yes ^ no) & -condition);
}

/* Keep every float operation here as it is. Hue and saturation are truncated, so one last bit can
 * change them by a step, and a step of hue moves a color by up to six levels. */
FL_FORMULA fl_hsv fl_to_hsv(fl_rgb color)
{
    int r = color.r, g = color.g, b = color.b;
    int value = FL_MAX(r, FL_MAX(g, b)), chroma = value - FL_MIN(r, FL_MIN(g, b));
    int primary = fl_choose(r == value, 0, fl_choose(g == value, 2, 4)); /* in sixths of a turn */
    int before = fl_choose(r == value, b, fl_choose(g == value, r, g));
    int after = r + g + b - value - before;
    float span = (float)(chroma + (chroma == 0));
    float ahead = (float)(value - before) / span, behind = (float)(value - after) / span;
    float sixths = (float)(primary + (double)ahead - behind);
    int negative = (primary == 0) & (before > after);
    float turns = (float)(sixths * (1.0 / 6) + negative);
    float saturation = (float)chroma / (float)(value + (value == 0));
    fl_hsv result = {(int)(turns * 255.0), (int)(saturation * 255.0), value};
    return result;
}

/* `value` less the share of it that `part` is of 255 * 255, rounded. */
FL_FORMULA int fl_darken(int value, int part)
{
    const unsigned whole = 255 * 255;
    return (int)((value * (whole - part) + whole / 2) / whole);
}

FL_FORMULA fl_rgb fl_from_hsv(fl_hsv color)
{
    int sixth = color.hue * 6 / 255, into = color.hue * 6 - sixth * 255;
    int high = color.value, low = fl_darken(high, color.saturation * 255);
    int middle = fl_darken(high, color.saturation * fl_choose(sixth & 1, into, 255 - into));
    /* Each channel is high for two sixths, falls for one, is low for two, and rises for one. */
    int r = fl_choose(sixth < 4, fl_choose(sixth < 1, high, fl_choose(sixth < 2, middle, low)),
                      fl_choose(sixth < 5, middle, high));
    int b = fl_choose(sixth < 5, fl_choose(sixth < 2, low, fl_choose(sixth < 3, middle, high)),
                      fl_choose(sixth < 6, middle, low));
    fl_rgb result = {r, high + middle + low - r - b, b};
    return result;
}

FL_FORMULA fl_rgb fl_turn_hue(fl_rgb color, int steps)
{
    fl_hsv turned = fl_to_hsv(color);
    turned.hue = (turned.hue + steps) & UINT8_MAX;
    return fl_from_hsv(turned);
}

typedef struct {
    bool turns_hue; /* by `steps`, of which 256 make a turn; or else scales the saturation */
    int steps;
    float factor;
} fl_color;

/* A caller that passes a constant for `turns_hue` compiles only that half. */
FL_FORMULA fl_rgb fl_color_apply(const fl_color *change, bool turns_hue, fl_rgb color)
{
    return turns_hue ? fl_turn_hue(color, change->steps) : fl_saturate(color, change->factor);
}
