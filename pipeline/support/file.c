#include "pipeline/support/file.h"

#include <stdio.h>

bool fl_is_wrong_path(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == ELOOP ||
           cause == ENAMETOOLONG || cause == EACCES || cause == EPERM || cause == ESPIPE ||
           cause == ENXIO;
}

static fl_status read_all(FILE *file, size_t max_bytes, fl_buffer *contents, fl_error *err)
{
    FL_TRY(fl_buffer_resize(contents, 0, err));
    char block[16 << 10];
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0;) {
        if (contents->size + got > max_bytes)
            return fl_fail(err, FL_ERR_VALUE, "larger than the limit of %zu bytes", max_bytes);
        FL_TRY(fl_buffer_append(contents, block, got, err));
    }
    if (ferror(file))
        return fl_fail_on_path(err, "%m");
    contents->data[contents->size] = '\0'; /* a buffer has spare bytes after its end */
    return FL_OK;
}

fl_status fl_file_read(const char *path, size_t max_bytes, fl_buffer *contents, fl_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file && errno == ENOENT)
        return fl_fail(err, FL_ERR_MISSING, "%s: %m", path);
    if (!file)
        return fl_fail_on_path(err, "%s: %m", path);
    fl_status status = read_all(file, max_bytes, contents, err);
    fclose(file);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%s", path);
}
