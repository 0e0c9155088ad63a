#include "clients/cli/terminal/terminal.h"

#include <stdarg.h>
#include <stdio.h>

#include "clients/cli/terminal/progress.h"
#include "pipeline/support/text.h"

enum { LINE_BYTES = 8192 };

static void write_line(FILE *out, const char *prefix, const char *text)
{
    char safe[LINE_BYTES];
    fl_progress_hide();
    fprintf(out, "%s%s\n", prefix, fl_text_escape(text, safe, sizeof safe));
    fl_progress_allow();
}

static void log_line(void *context, const char *text)
{
    (void)context;
    write_line(stderr, "feedline: ", text);
}

const fl_log fl_terminal = {.line = log_line, .progress = fl_progress_show};

void fl_print(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    write_line(stdout, "", text);
}
