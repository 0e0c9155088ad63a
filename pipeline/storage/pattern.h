/* The files that a path, a glob or a {000..146} range stands for. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"

/* Appends at least one `const char *` to `paths`, with the texts in `arena`. */
fl_status fl_pattern_expand(const fl_storage *storage, const char *pattern, fl_arena *arena,
                            fl_buffer *paths, fl_error *err);

/* The end of the alternative in braces that starts at `at`: its comma, its closing brace, or the
 * NUL. */
const char *fl_pattern_alternative_end(const char *at);
