/* What a file's name says about it, and joining names into paths. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "kernels/base/status.h"

/* The part of `path` after its last slash. */
const char *fl_name_base(const char *path);

/* Whether `name` ends in a dot and `extension`, in any letter case. */
bool fl_name_has_extension(const char *name, const char *extension);

/* Whether the extension is one that images have. It picks the samples, never their decoder. */
bool fl_name_is_image(const char *name);

/* The name of the image format with this extension if it is one that is not read, such as HEIC, or
 * else NULL. */
const char *fl_name_other_image_format(const char *name);

static inline bool fl_name_is_other_image(const char *name)
{
    return fl_name_other_image_format(name) != NULL;
}

/* Whether it is a .npy file. That may hold an image, but as well features or labels. */
static inline bool fl_name_is_array(const char *name)
{
    return fl_name_has_extension(name, "npy");
}

/* Whether the file has a name that Hugging Face's imagefolder gives its table. */
bool fl_name_is_metadata(const char *path);

/* What Roboflow writes beside each split's images. */
#define FL_ROBOFLOW_FILE "_annotations.coco.json"

/* Whether some part of the path is a folder that a file server or an operating system adds, such as
 * Synology's @eaDir, and whose name has no dot to hide it. */
bool fl_name_is_system(const char *path);

/* The same, or some part starts with a dot or is macOS's __MACOSX. */
bool fl_name_is_hidden(const char *path);

/* Whether the file's own name starts with a dot, or it lies in a folder that some tool keeps for
 * itself, such as .git. Unlike a hidden path, it is never a sample. */
bool fl_name_is_clutter(const char *path);

/* False for an image and for the files that usually lie beside a dataset, such as labels.csv. */
bool fl_name_may_be_folder(const char *name);

/* Writes `folder`/`name`, or just `name` if that is absolute or a URL, or `folder` is empty. False
 * if it had to be cut. */
bool fl_name_join(const char *folder, const char *name, char *out, size_t out_size);

/* The same for a path that has to be whole. */
fl_status fl_name_path(const char *folder, const char *name, char path[PATH_MAX], fl_error *err);

/* The part of an image's name that places a file of the same name in another folder. Only the
 * file's own name does if the path would lead out of that folder. */
const char *fl_name_within_folder(const char *name);

/* Turns the backslashes of a path that was written on Windows into slashes. */
void fl_name_use_slashes(char *path);

/* The length of the path without the last extension of its file. */
size_t fl_name_stem_length(const char *path);
