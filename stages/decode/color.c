#include "stages/decode/color.h"

#include "stages/decode/codec.h"

static uint8_t divide_by_255(int value)
{
    return (value + 127) / 255;
}

void fl_color_remove_alpha(fl_patch *patch, fl_ints background)
{
    assert(patch->channels == FL_RGBA);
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

void fl_color_to_grey(fl_patch *patch)
{
    assert(patch->channels == FL_RGB);
    for (int y = 0; y < patch->rect.height; y++) {
        uint8_t *in = patch->data + y * patch->stride, *out = in;
        for (int x = 0; x < patch->rect.width; x++, in += FL_RGB)
            out[x] = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;
    }
    patch->channels = FL_GREY;
}
