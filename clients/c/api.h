/* Conversions between the public types of feedline.h and those used inside the library. */
#pragma once

#include "clients/c/include/feedline.h"
#include "kernels/base/status.h"

/* Returns `status` as a public one, copying the message of a failure to `out` unless it is NULL. */
feedline_status fl_api_result(fl_status status, const fl_error *err, feedline_error *out);

/* Copies a caller's options over the defaults in `options`. The caller's struct may be shorter or
 * longer, if it was built against another release; a longer one must leave the extra members 0. */
fl_status fl_api_options(const void *given, void *options, size_t size, fl_error *err);
