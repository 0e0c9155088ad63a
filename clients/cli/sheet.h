/* A contact sheet: images with captions, in a grid of equal cells. */
#pragma once

#include "kernels/base/buffer.h"
#include "kernels/kernels.h"

typedef struct {
    fl_buffer memory;
    fl_patch pixels; /* RGB */
    fl_size cell;    /* the room for each image */
    int columns;
} fl_sheet;

/* `sheet` starts zeroed, and the caller frees its memory. Refuses one that would be huge. */
fl_status fl_sheet_init(fl_sheet *sheet, int cells, int columns, fl_size cell, fl_error *err);

/* The size at which an image shows within `room`: reduced to fit, or magnified a whole number of
 * times so that each of its pixels stays itself. */
fl_size fl_sheet_fit(fl_size image, fl_size room);

/* Cells count along the rows. `image` is RGB. */
fl_status fl_sheet_place(const fl_sheet *sheet, int cell, const fl_kernels *kernels,
                         const fl_patch *image, fl_error *err);

/* `note` stands on the right, and `name` in the room that it leaves. The font has only ASCII. */
void fl_sheet_caption(const fl_sheet *sheet, int cell, const char *name, const char *note);

fl_status fl_sheet_write(const fl_sheet *sheet, const char *path, fl_error *err);
