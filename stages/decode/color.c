#include "stages/decode/color.h"

#include "stages/decode/codec.h"

static uint8_t divide_by_255(int value)
{
    return (value + 127) / 255;
}

void fl_color_divide_by_alpha(const fl_patch *patch)
{
    assert(patch->dtype == FL_UINT8);
    int colors = patch->channels - 1;
    for (int y = 0; y < patch->rect.height; y++) {
        uint8_t *pixel = patch->data + y * patch->stride;
        for (int x = 0; x < patch->rect.width; x++, pixel += colors + 1)
            for (int c = 0, alpha = pixel[colors]; c < colors; c++)
                pixel[c] = alpha > 0 ? FL_MIN(pixel[c] * UINT8_MAX / alpha, UINT8_MAX) : 0;
    }
}

void fl_color_remove_alpha(fl_patch *patch, fl_ints background)
{
    assert(patch->channels == FL_RGBA && patch->dtype == FL_UINT8);
    int behind[FL_RGB] = {0};
    for (int c = 0; c < FL_RGB && background.count > 0; c++)
        behind[c] = background.at[c % background.count];
    for (int y = 0; y < patch->rect.height; y++) {
        uint8_t *in = patch->data + y * patch->stride, *out = in;
        for (int x = 0; x < patch->rect.width; x++, in += FL_RGBA, out += FL_RGB) {
            int alpha = background.count > 0 ? in[3] : 255;
            for (int c = 0; c < FL_RGB; c++)
                out[c] = divide_by_255(in[c] * alpha + behind[c] * (255 - alpha));
        }
    }
    patch->channels = FL_RGB;
}

/* Black ink darkens a color exactly as transparency over black does. */
void fl_color_from_inks(fl_patch *patch)
{
    static const int black = 0;
    fl_color_remove_alpha(patch, (fl_ints){1, &black});
}

/* Pillow's weights, which sum to 65536. Sixteen bits times that still fit in 32. */
enum { RED_WEIGHT = 19595, GREEN_WEIGHT = 38470, BLUE_WEIGHT = 7471 };

#define WEIGH(rgb, type) \
    ((type)RED_WEIGHT * (rgb)[0] + (type)GREEN_WEIGHT * (rgb)[1] + (type)BLUE_WEIGHT * (rgb)[2])

void fl_color_to_grey(fl_patch *patch)
{
    assert(patch->channels == FL_RGB);
    size_t width = patch->rect.width;
    for (int y = 0; y < patch->rect.height; y++) {
        void *row = patch->data + y * patch->stride;
        uint8_t *bytes = row;
        uint16_t *words = row;
        float *reals = row;
        if (patch->dtype == FL_UINT8)
            for (size_t x = 0; x < width; x++)
                bytes[x] = (WEIGH(bytes + FL_RGB * x, uint32_t) + 0x8000) >> 16;
        else if (patch->dtype == FL_UINT16)
            for (size_t x = 0; x < width; x++)
                words[x] = (WEIGH(words + FL_RGB * x, uint32_t) + 0x8000) >> 16;
        else
            for (size_t x = 0; x < width; x++)
                reals[x] = (float)(WEIGH(reals + FL_RGB * x, double) * 0x1p-16);
    }
    patch->channels = FL_GREY;
}
