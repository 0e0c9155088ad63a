/* Users' text: showing it safely, reading sizes from it, and guessing what it meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* Copies `text` as valid UTF-8 that no terminal acts on: control characters, direction overrides
 * and stray bytes become \xNN, and URLs lose their secrets. Cuts it to fit `out_size`, which must
 * not be 0, and returns `out`. */
char *fl_text_escape(const char *text, char *out, size_t out_size);

/* Like sprintf, into the arena; NULL when out of memory. */
char *fl_text_format(fl_arena *arena, const char *format, ...) FL_PRINTF(2);

/* Like strcmp, but in the order in which Python sorts file names: by code point, a byte that is
 * not UTF-8 counting as a surrogate. */
int fl_text_compare(const char *a, const char *b);

#define FL_NO_BREAK_SPACE "\xc2\xa0"

/* Cuts blanks, no-break spaces among them, off both ends in place, and returns the new start. */
char *fl_text_trim(char *text);

/* The length of the UTF-8 byte-order mark with which Windows starts a file, or 0. */
size_t fl_text_mark_length(const char *start, size_t size);

/* Reads 4096, 64K, 256M, 1.5G or 2T, in powers of 1024; a B or iB may follow. */
bool fl_text_to_bytes(const char *text, int64_t *bytes);

/* Reads a whole decimal number that is not negative. */
bool fl_text_to_count(const char *text, int64_t *count);

/* The position of `name` in `names`, which ends in NULL, or -1. */
int fl_text_find(const char *name, const char *const *names);

/* Ends the message with the one of `names` that `wrong` most resembles, or else with them all. */
fl_status fl_text_suggest(fl_error *err, const char *wrong, const char *const *names);
