/* The built-in font: a small bitmap for each printable character of ASCII. */
#pragma once

#include <stdbool.h>

/* The last two rows lie below the baseline. */
enum { FL_GLYPH_HEIGHT = 9, FL_GLYPH_WIDTH = 5 };

/* Any other byte than a printable character has an empty box for its glyph. */
bool fl_glyph_has_ink(char character, int y, int x);

/* How far the next character lies to the right. */
int fl_glyph_advance(char character);
