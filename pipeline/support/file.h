/* Small files that are read whole, such as recipes and keys. */
#pragma once

#include "stages/memory/buffer.h"

enum { FL_MAX_RECIPE_BYTES = 16 << 20 };

/* Replaces the buffer's contents; a NUL follows them. Pipes work too. Errors name the path. */
fl_status fl_file_read(const char *path, size_t max_bytes, fl_buffer *contents, fl_error *err);
