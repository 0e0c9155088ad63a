/* Between the public types of feedline.h and the library's own. */
#pragma once

#include "clients/c/include/feedline.h"
#include "kernels/base/status.h"

/* Returns `status` as a public one, copying the message of a failure to `out` unless it is NULL. */
feedline_status fl_api_result(fl_status status, const fl_error *err, feedline_error *out);

/* Lays a caller's option struct, from any release, over `options`, which holds the defaults.
 * Refuses one from a later release that sets a member which this one lacks. */
fl_status fl_api_options(const void *given, void *options, size_t size, fl_error *err);
