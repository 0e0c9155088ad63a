#include "pipeline/support/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/support/url.h"

enum { LINE_SIZE = 2 * FL_MESSAGE_SIZE };

__attribute__((format(printf, 2, 0))) static void format_redacted(char text[LINE_SIZE],
                                                                  const char *format, va_list args)
{
    vsnprintf(text, LINE_SIZE, format, args);
    fl_url_redact(text);
}

void fl_log_line(const fl_log *log, const char *format, ...)
{
    if (!log->line)
        return;
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    format_redacted(text, format, args);
    va_end(args);
    log->line(log->context, text);
}

void fl_log_warning(const fl_log *log, const char *format, ...)
{
    char text[LINE_SIZE];
    va_list args;
    va_start(args, format);
    format_redacted(text, format, args);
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

static void keep_line(fl_log_recorder *recorder, fl_kept_lines *lines, const char *text)
{
    pthread_mutex_lock(&recorder->lock);
    const char *copy = lines->count < (int)FL_COUNT(lines->at)
                           ? fl_arena_text(&recorder->arena, text, strlen(text))
                           : NULL;
    if (copy)
        lines->at[lines->count++] = copy;
    pthread_mutex_unlock(&recorder->lock);
}

static void keep_and_log_line(void *context, const char *text)
{
    fl_log_recorder *recorder = context;
    fl_log_line(recorder->next, "%s", text);
    keep_line(recorder, &recorder->lines, text);
}

static void keep_and_log_warning(void *context, const char *text)
{
    fl_log_recorder *recorder = context;
    fl_log_warning(recorder->next, "%s", text);
    keep_line(recorder, &recorder->warnings, text);
}

static void pass_progress_on(void *context, const char *what, uint64_t done, uint64_t total)
{
    fl_log_progress(((fl_log_recorder *)context)->next, what, done, total);
}

void fl_log_recorder_init(fl_log_recorder *recorder, const fl_log *next)
{
    *recorder = (fl_log_recorder){.log = {.line = keep_and_log_line,
                                          .progress = pass_progress_on,
                                          .warning = keep_and_log_warning,
                                          .context = recorder},
                                  .next = next,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
}

void fl_log_recorder_free(fl_log_recorder *recorder)
{
    fl_arena_free(&recorder->arena);
    pthread_mutex_destroy(&recorder->lock);
}
