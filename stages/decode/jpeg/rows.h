/* Taking rows from libjpeg, for the ordinary decode and the indexed one alike. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "stages/decode/codec.h"

/* Finds memory for the rows of `area`. The pixel allocator is asked only if they will have the
 * channels that the caller wants. */
static inline fl_status fl_jpeg_place_rows(fl_image_file *file, j_decompress_ptr info, fl_rect area,
                                           fl_patch *patch, fl_error *err)
{
    *patch = (fl_patch){.channels = info->output_components, .rect = area};
    if (file->pixel_allocator.allocate && patch->channels == file->opts->channels &&
        file->pixel_allocator.allocate(file->pixel_allocator.context, patch))
        return FL_OK;
    return fl_buffer_patch(&file->pixels, area, patch->channels, patch, err);
}

/* Fills `patch`, which is as wide as the decompressor's output, with its next rows. */
static inline void fl_jpeg_read_rows(j_decompress_ptr info, const fl_patch *patch)
{
    enum { ROWS_PER_CALL = 16 };
    int bottom = patch->rect.top + patch->rect.height;
    for (int y = patch->rect.top; y < bottom;) {
        JSAMPROW rows[ROWS_PER_CALL];
        int count = FL_MIN(ROWS_PER_CALL, bottom - y);
        for (int i = 0; i < count; i++)
            rows[i] = fl_patch_at(patch, y + i, patch->rect.left);
        y += (int)jpeg_read_scanlines(info, rows, count);
    }
}
