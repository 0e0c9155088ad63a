#include "kernels/base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *const fl_status_names[] = {
    "ok",     "invalid_value", "invalid_type", "bad_sample", "missing", "io",
    "memory", "timeout",       "protocol",     "mismatch",   "refused", NULL,
};
_Static_assert(FL_COUNT(fl_status_names) == FL_STATUS_COUNT + 1, "a name for each status");

void fl_error_set(fl_error *err, fl_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

fl_status fl_error_context(fl_error *err, const char *format, ...)
{
    fl_error cause = *err;
    va_list args;
    va_start(args, format);
    /* A long path must not push the cause out. */
    vsnprintf(err->message, sizeof err->message / 2, format, args);
    va_end(args);
    return fl_error_append(err, ": %s", cause.message);
}

fl_status fl_error_append(fl_error *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
    return err->status;
}
