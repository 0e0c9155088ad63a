/* What a file's name says about it, and joining names into paths. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "kernels/status.h"

/* The part of `path` after its last slash. */
const char *fl_name_base(const char *path);

/* Whether `name` ends in a dot and `extension`, in any letter case. */
bool fl_name_has_extension(const char *name, const char *extension);

/* Whether the extension is one that images have. It picks the samples, never their decoder. */
bool fl_name_is_image(const char *name);

/* Whether some part of the path starts with a dot or is macOS's __MACOSX. */
bool fl_name_is_hidden(const char *path);

/* Writes `folder`/`name`, or just `name` if that is absolute or `folder` is empty. False if it
 * had to be cut. */
bool fl_name_join(const char *folder, const char *name, char *out, size_t out_size);

/* The same for a path that has to be whole. */
fl_status fl_name_path(const char *folder, const char *name, char path[PATH_MAX], fl_error *err);
