/* Files that a user names: whose fault a failure is, and reading a small one whole. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "kernels/base/buffer.h"

enum { FL_MAX_RECIPE_BYTES = 16 << 20 };

/* Whether that errno means a wrong path, and not a shortage or failing storage, which may pass. */
bool fl_is_wrong_path(int cause);

/* Like fl_fail, with the status that errno calls for. A supervisor gives up on FL_ERR_VALUE. */
#define fl_fail_on_path(err, ...)                                      \
    (fl_is_wrong_path(errno) ? fl_fail(err, FL_ERR_VALUE, __VA_ARGS__) \
                             : fl_fail(err, FL_ERR_IO, __VA_ARGS__))

/* Replaces the buffer's contents; a NUL follows them. Pipes work too. Errors name the path. */
fl_status fl_file_read(const char *path, size_t max_bytes, fl_buffer *contents, fl_error *err);
