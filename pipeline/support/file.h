/* Reads a small file that a user has named, and tells a wrong path from failing storage. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "kernels/base/buffer.h"

enum { FL_MAX_RECIPE_BYTES = 16 << 20 };

/* Whether an errno means that the path is wrong. The other causes, such as a shortage or failing
 * storage, may be temporary. */
bool fl_is_wrong_path(int cause);

/* Like fl_fail, with FL_ERR_VALUE if errno means a wrong path and otherwise FL_ERR_IO. This matters
 * because a daemon that fails with FL_ERR_VALUE is not restarted. */
#define fl_fail_on_path(err, ...)                                      \
    (fl_is_wrong_path(errno) ? fl_fail(err, FL_ERR_VALUE, __VA_ARGS__) \
                             : fl_fail(err, FL_ERR_IO, __VA_ARGS__))

/* Replaces the buffer's contents; a NUL follows them. Pipes work too. Errors name the path. */
fl_status fl_file_read(const char *path, size_t max_bytes, fl_buffer *contents, fl_error *err);
