/* Turns text into pixels.
 *
 * Where the system has Pango and a font, Pango does it: it shapes joined scripts, orders
 * right-to-left ones, breaks lines, and searches all the system's fonts for each character. It is
 * loaded when a font is opened, so neither the build nor any other command needs it. Elsewhere a
 * built-in font draws ASCII. Either way the caller learns whether all of the text shows. */
#pragma once

#include "kernels/base/buffer.h"

enum { FL_LINE_HEIGHT = 14 };

typedef struct fl_font fl_font;

fl_status fl_font_open(fl_font **font, fl_error *err);
void fl_font_close(fl_font **font);

/* What to install if a text lacks glyphs, as a clause for a message. */
const char *fl_font_advice(const fl_font *font);

typedef struct {
    /* 0xAARRGGBB, with the colors multiplied by alpha. They last until the font's next use. */
    const uint32_t *pixels;
    fl_size size; /* tall scripts may need a little more than the lines' height */
    int left;     /* of the pixels within the width; right-to-left text stands on the right */
    bool is_cut;  /* its end did not fit, and an ellipsis shows that */
    bool lacks_glyphs;
} fl_rendered_text;

/* Wraps `text`, which is UTF-8 without control characters, to at most that many lines. */
fl_status fl_font_render(fl_font *font, const char *text, int width, int lines,
                         const uint8_t color[3], fl_rendered_text *rendered, fl_error *err);
