/* A contact sheet: images in a grid of equal cells, with text under and on them.
 *
 *     sheet.c       the grid, and where text goes
 *     font.c        text as pixels
 *     overlay.c     boxes, instance masks and keypoints on a placed image
 *     rows.c        from a finished batch back to images, objects and texts
 *     image_file.c  PNG and JPEG
 *
 * A text that lacks a glyph, or a caption that is too long, gets a footnote number on the sheet,
 * and is printed under that number when the sheet is finished. */
#pragma once

#include "clients/cli/preview/font.h"
#include "kernels/base/arena.h"
#include "kernels/kernels.h"
#include "pipeline/support/log.h"

enum { FL_SHEET_CHANNELS = 3, FL_MAX_FOOTNOTES = 1000 };

typedef struct {
    int cells, columns;
    fl_size cell; /* the room for each image */
    int span;     /* how many cells in a row belong to one sample, and share its captions */
    int captions; /* of each sample */
} fl_sheet_layout;

typedef struct {
    fl_sheet_layout layout;
    fl_buffer memory;
    fl_patch pixels; /* RGB */
    fl_font *font;

    const char *footnotes[FL_MAX_FOOTNOTES]; /* the texts that do not show whole */
    int footnote_count;
    bool has_more_footnotes, lacks_glyphs;
    fl_arena arena;
} fl_sheet;

/* `sheet` starts zeroed, and is freed also after a failure. Refuses one that would be huge. */
fl_status fl_sheet_init(fl_sheet *sheet, fl_sheet_layout layout, fl_error *err);
void fl_sheet_free(fl_sheet *sheet);

/* The size at which an image shows within `room`: reduced to fit, or magnified a whole number of
 * times so that each of its pixels stays itself. */
fl_size fl_sheet_fit(fl_size image, fl_size room);

/* Cells count along the rows. `image` is RGB, and `place` becomes where it lies on the sheet. */
fl_status fl_sheet_place(const fl_sheet *sheet, int cell, const fl_kernels *kernels,
                         const fl_patch *image, fl_rect *place, fl_error *err);

/* `rect` must lie on the sheet, unless it is empty. */
void fl_sheet_fill(const fl_sheet *sheet, fl_rect rect, const uint8_t color[FL_SHEET_CHANNELS]);

/* The texts below may be any bytes. */

/* The line under an image. `note` stands on the right, and `name` in the room that it leaves. */
fl_status fl_sheet_title(fl_sheet *sheet, int cell, const char *name, const char *note,
                         fl_error *err);

/* One of the captions of the sample that begins at `cell`. */
fl_status fl_sheet_caption(fl_sheet *sheet, int cell, int number, const char *name, fl_bytes text,
                           fl_error *err);

/* Where the labels of one image lie so far. Starts zeroed. Any further ones are forgotten. */
typedef struct {
    fl_rect at[256];
    int count;
} fl_label_places;

/* Writes dark text on a light color at an edge of the box, within `bounds`. Where every edge is
 * taken, it covers other labels, unless it `is_optional`. */
fl_status fl_sheet_label(fl_sheet *sheet, fl_rect box, fl_rect bounds, const char *text,
                         const uint8_t color[FL_SHEET_CHANNELS], bool is_optional,
                         fl_label_places *taken, fl_error *err);

/* If there are footnotes, logs them, and adds a line to the sheet that says where they are. */
fl_status fl_sheet_finish(fl_sheet *sheet, const fl_log *log, fl_error *err);
