/* What a file's name says about it, and a count of the files that a source passes over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "pipeline/support/log.h"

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

/* One kind of thing left out: how many, and the first by name. Starts zeroed. */
typedef struct {
    size_t count;
    char example[256];
} fl_omission;

void fl_omission_add(fl_omission *omission, const char *name);

/* Logs "SOURCE: WHAT: COUNT, such as EXAMPLE", unless the count is 0. */
void fl_omission_log(const fl_omission *omission, const fl_log *log, const char *source,
                     const char *what);
