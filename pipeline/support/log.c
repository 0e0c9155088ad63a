#include "pipeline/support/log.h"

#include <stdarg.h>
#include <stdio.h>

enum { LINE_SIZE = 2 * FL_MESSAGE_SIZE };

void fl_log_line(const fl_log *log, const char *format, ...)
{
    if (!log->line)
        return;
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    log->line(log->context, text);
}

void fl_log_warning(const fl_log *log, const char *format, ...)
{
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (log->warning)
        log->warning(log->context, text);
    else
        fl_log_line(log, "warning: %s", text);
}

void fl_log_progress(const fl_log *log, const char *what, uint64_t done, uint64_t total)
{
    if (log->progress)
        log->progress(log->context, what, done, total);
}
