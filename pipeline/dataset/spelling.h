/* The ways in which one name can be written. A name that is not UTF-8 is treated as bytes. */
#pragma once

#include "kernels/base/arena.h"

/* The name in Unicode's composed form, NFC. macOS writes an accent as a character of its own,
 * which looks the same. NULL when out of memory. */
const char *fl_spelling_composed(const char *name, fl_arena *arena);

/* The name without letter case, character width, spaces, full stops and invisible characters: the
 * same for names that a slip of typing sets apart. NULL when out of memory. */
const char *fl_spelling_plain(const char *name, fl_arena *arena);
