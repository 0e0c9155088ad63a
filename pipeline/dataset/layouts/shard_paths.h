/* The shards that a path, a glob or a {000..146} range stands for. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

enum { FL_MAX_SHARDS = 1000000 };

/* Whether the path has characters that ranges and globs use. */
bool fl_shard_paths_is_pattern(const char *path);

/* Appends a `const char *` for each, with the texts in `arena`: ranges in their order, and a glob's
 * matches sorted. The name of an existing file is taken as it is. Refuses a part of a range that
 * matches nothing, since that is how a lost shard shows. */
fl_status fl_shard_paths_expand(const char *pattern, fl_arena *arena, fl_buffer *paths,
                                fl_error *err);
