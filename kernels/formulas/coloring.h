/* What becomes of one pixel's color: saturation and hue to the byte as in Pillow, and gains in
 * OpenCV's HSV. Nothing in Pillow's part branches, so that loops over it vectorise. */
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

/* OpenCV's 8-bit HSV, which has fewer steps of hue than Pillow's and rounds differently. */

enum { FL_HUE_STEPS = 180, FL_HUE_SIXTH = FL_HUE_STEPS / 6 };

/* The bits after the point: of a reciprocal, of a gain, and of a share of the value. */
enum { FL_RECIPROCAL_BITS = 12, FL_GAIN_BITS = 16, FL_SHARE_BITS = 15 };

/* Multiplying by the factor and then shifting down turns a part of 255 * FL_HUE_SIXTH into a share.
 * The shift is the largest that leaves the factor within 16 bits. */
enum {
    FL_SHARE_SHIFT = 13,
    FL_SHARE_FACTOR = (1 << (FL_SHARE_BITS + FL_SHARE_SHIFT)) / (255 * FL_HUE_SIXTH),
};

typedef struct {
    int hue;                         /* steps to add, from 0 to 179 */
    int saturation, value;           /* factors from 0 to 2, in fixed point */
    int more_saturation, more_value; /* levels to add after that; grey stays grey */
} fl_hsv_gains;

/* `part * full / whole`, through a rounded reciprocal as in OpenCV. If `whole` is 0, so is `part`.
 */
FL_FORMULA int fl_hsv_ratio(int part, int whole, int full)
{
    int divisor = FL_MAX(whole, 1);
    int reciprocal = ((full << FL_RECIPROCAL_BITS) + divisor / 2) / divisor;
    return (part * reciprocal + (1 << (FL_RECIPROCAL_BITS - 1))) >> FL_RECIPROCAL_BITS;
}

FL_FORMULA int fl_apply_gain(int level, int gain)
{
    return FL_MIN((level * gain) >> FL_GAIN_BITS, UINT8_MAX);
}

/* A channel has the whole value up to a sixth of a turn from its own hue, and over the next sixth
 * it loses the saturation's share of that. Truncates, as OpenCV's vector code does. */
FL_FORMULA int fl_hsv_channel(int distance, int saturation, int value)
{
    int fall = fl_clamp(distance - FL_HUE_SIXTH, 0, FL_HUE_SIXTH);
    int lost = (saturation * fall * FL_SHARE_FACTOR) >> FL_SHARE_SHIFT;
    return (value * ((1 << FL_SHARE_BITS) - lost)) >> FL_SHARE_BITS;
}

FL_FORMULA int fl_distance(int a, int b)
{
    return a < b ? b - a : a - b;
}

FL_FORMULA fl_rgb fl_apply_hsv_gains(fl_rgb color, fl_hsv_gains gains)
{
    int r = color.r, g = color.g, b = color.b;
    int value = FL_MAX(r, FL_MAX(g, b)), chroma = value - FL_MIN(r, FL_MIN(g, b));
    int sixths = r == value ? g - b : g == value ? b - r + 2 * chroma : r - g + 4 * chroma;
    int hue =
        (fl_hsv_ratio(sixths, chroma, FL_HUE_SIXTH) + FL_HUE_STEPS + gains.hue) % FL_HUE_STEPS;
    int saturation = fl_apply_gain(fl_hsv_ratio(chroma, value, UINT8_MAX), gains.saturation);
    saturation = chroma == 0 ? 0 : fl_clamp(saturation + gains.more_saturation, 0, UINT8_MAX);
    value = fl_clamp(fl_apply_gain(value, gains.value) + gains.more_value, 0, UINT8_MAX);
    /* Only red's distance goes round through 0. The others have lost all that they can by then. */
    fl_rgb result = {
        fl_hsv_channel(3 * FL_HUE_SIXTH - fl_distance(hue, 3 * FL_HUE_SIXTH), saturation, value),
        fl_hsv_channel(fl_distance(hue, 2 * FL_HUE_SIXTH), saturation, value),
        fl_hsv_channel(fl_distance(hue, 4 * FL_HUE_SIXTH), saturation, value)};
    return result;
}

/* Any of the changes. */

FL_FORMULA int fl_channel_of(fl_rgb color, int channel)
{
    return channel == 0 ? color.r : channel == 1 ? color.g : color.b;
}

FL_FORMULA fl_rgb fl_permute(fl_rgb color, const uint8_t order[3])
{
    fl_rgb result = {fl_channel_of(color, order[0]), fl_channel_of(color, order[1]),
                     fl_channel_of(color, order[2])};
    return result;
}

FL_FORMULA fl_rgb fl_shift_channels(fl_rgb color, fl_rgb shift)
{
    fl_rgb result = {FL_MIN(FL_MAX(color.r + shift.r, 0), UINT8_MAX),
                     FL_MIN(FL_MAX(color.g + shift.g, 0), UINT8_MAX),
                     FL_MIN(FL_MAX(color.b + shift.b, 0), UINT8_MAX)};
    return result;
}

typedef enum {
    FL_COLOR_SATURATE,
    FL_COLOR_TURN_HUE,
    FL_COLOR_HSV,
    FL_COLOR_PERMUTE,
    FL_COLOR_SHIFT,
    FL_COLOR_KINDS /* how many there are */
} fl_color_kind;

/* The members after `kind` are in the order of the kinds, and each kind reads only its own. */
typedef struct {
    fl_color_kind kind;
    float factor;
    int steps; /* of which 256 make a turn */
    fl_hsv_gains gains;
    uint8_t order[3]; /* the channel of the input that each of the output takes */
    fl_rgb shift;     /* levels to add, from -255 to 255 */
} fl_color;

/* A caller that passes a constant for `kind` compiles only that case. */
FL_FORMULA fl_rgb fl_color_apply(const fl_color *change, fl_color_kind kind, fl_rgb color)
{
    switch (kind) {
    case FL_COLOR_TURN_HUE:
        return fl_turn_hue(color, change->steps);
    case FL_COLOR_HSV:
        return fl_apply_hsv_gains(color, change->gains);
    case FL_COLOR_PERMUTE:
        return fl_permute(color, change->order);
    case FL_COLOR_SHIFT:
        return fl_shift_channels(color, change->shift);
    default:
        return fl_saturate(color, change->factor);
    }
}
