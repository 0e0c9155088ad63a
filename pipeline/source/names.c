#include "pipeline/source/names.h"

#include <stdio.h>
#include <string.h>

/* ImageFolder's, then the other spellings of formats that the decoder reads. */
static const char *const image_extensions[] = {
    "jpg",  "jpeg", "png", "ppm",  "bmp", "pgm", "tif",
    "tiff", "webp", "gif", "jfif", "jpe", "pbm", "pnm",
};

const char *fl_name_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool fl_name_has_extension(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

bool fl_name_is_image(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(image_extensions); i++)
        if (fl_name_has_extension(name, image_extensions[i]))
            return true;
    return false;
}

static bool part_is(const char *part, size_t length, const char *name)
{
    return length == strlen(name) && memcmp(part, name, length) == 0;
}

bool fl_name_is_hidden(const char *path)
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        bool navigates = part_is(path, length, ".") || part_is(path, length, "..");
        if ((*path == '.' && !navigates) || part_is(path, length, "__MACOSX"))
            return true;
    }
    return false;
}

bool fl_name_join(const char *folder, const char *name, char *out, size_t out_size)
{
    size_t length = *name == '/' ? 0 : strlen(folder);
    const char *slash = length > 0 && folder[length - 1] != '/' ? "/" : "";
    return (size_t)snprintf(out, out_size, "%.*s%s%s", (int)length, folder, slash, name) < out_size;
}

void fl_omission_add(fl_omission *omission, const char *name)
{
    if (omission->count++ == 0 || strcmp(name, omission->example) < 0)
        snprintf(omission->example, sizeof omission->example, "%s", name);
}

void fl_omission_log(const fl_omission *omission, const fl_log *log, const char *source,
                     const char *what)
{
    if (omission->count > 0)
        fl_log_line(log, "%s: %s: %zu%s %s", source, what, omission->count,
                    omission->count > 1 ? ", such as" : ", namely", omission->example);
}
