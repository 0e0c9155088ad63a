/* Images that store indices of colors. A codec starts a patch, puts the indices in it in any order,
 * and finishes it, which replaces them by their colors in place. */
#pragma once

#include "stages/decode/codec.h"

enum { FL_PALETTE_COLORS = 256 };

typedef struct {
    uint8_t colors[FL_PALETTE_COLORS][FL_RGB]; /* zeroed, so that a missing color is black */
    int transparent;                           /* an index, or -1 */
} fl_palette;

/* Gives `rect` in `file->pixels` as one channel, with every index set to `fill`. */
fl_status fl_palette_start(fl_image_file *file, const fl_palette *palette, fl_rect rect, int fill,
                           fl_patch *pixels, fl_error *err);

/* Writes indices from that place rightwards, and leaves out those that lie outside the patch. */
void fl_palette_put(const fl_patch *pixels, int y, int x, const uint8_t *indices, int count);

/* Leaves the indices as they are for a mask that wants them. */
void fl_palette_finish(const fl_image_file *file, const fl_palette *palette, fl_patch *pixels);
