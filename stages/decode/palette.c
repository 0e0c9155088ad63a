#include "stages/decode/palette.h"

#include <string.h>

static int final_channels(const fl_image_file *file, const fl_palette *palette)
{
    if (fl_wants_stored_values(file))
        return FL_GREY;
    return palette->transparent >= 0 && fl_wants_alpha(file) ? FL_RGBA : FL_RGB;
}

fl_status fl_palette_start(fl_image_file *file, const fl_palette *palette, fl_rect rect, int fill,
                           fl_patch *pixels, fl_error *err)
{
    FL_TRY(fl_buffer_patch(&file->pixels, rect, final_channels(file, palette), pixels, err));
    pixels->channels = FL_GREY; /* the stride keeps the room for the colors */
    for (int y = 0; y < rect.height; y++)
        memset(pixels->data + y * pixels->stride, fill, rect.width);
    return FL_OK;
}

void fl_palette_put(const fl_patch *pixels, int y, int x, const uint8_t *indices, int count)
{
    fl_rect part = fl_rect_intersect(pixels->rect, (fl_rect){y, x, 1, count});
    if (!fl_rect_is_empty(part))
        memcpy(fl_patch_at(pixels, y, part.left), indices + (part.left - x), part.width);
}

void fl_palette_finish(const fl_image_file *file, const fl_palette *palette, fl_patch *pixels)
{
    size_t channels = pixels->channels = final_channels(file, palette);
    for (int y = 0; channels > FL_GREY && y < pixels->rect.height; y++) {
        uint8_t *row = pixels->data + y * pixels->stride;
        /* From the right, so that no color covers an index that is still needed. */
        for (size_t x = pixels->rect.width; x-- > 0;) {
            int index = row[x];
            memcpy(row + x * channels, palette->colors[index], FL_RGB);
            if (channels == FL_RGBA)
                row[x * channels + FL_RGB] = index == palette->transparent ? 0 : UINT8_MAX;
        }
    }
}
