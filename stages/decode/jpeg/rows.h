/* Taking rows from libjpeg, for the ordinary decode and the indexed one alike. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "kernels/base/image.h"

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
