#include "pipeline/support/file.h"

#include <errno.h>
#include <stdio.h>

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
        return fl_fail(err, FL_ERR_IO, "%m");
    contents->data[contents->size] = '\0'; /* in the slack */
    return FL_OK;
}

fl_status fl_file_read(const char *path, size_t max_bytes, fl_buffer *contents, fl_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        fl_status status = errno == ENOENT ? FL_ERR_MISSING : FL_ERR_IO;
        return fl_fail(err, status, "%s: %m", path);
    }
    fl_status status = read_all(file, max_bytes, contents, err);
    fclose(file);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%s", path);
}
