#include "clients/cli/terminal/terminal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "clients/cli/terminal/figures.h"
#include "clients/cli/terminal/screen.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"

enum { LINE_BYTES = 8192 };

/* The progress line */

/* Work that ends sooner than this shows no progress. */
#define SHOWN_AFTER (500 * FL_MILLISECOND)
#define REDRAWN_AFTER (100 * FL_MILLISECOND)

enum { BAR_COLUMNS = 24 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    char what[128]; /* empty between pieces of work */
    int64_t began, next_draw;
    uint64_t done_at_first;
    bool visible;
} work;

static void erase(void)
{
    if (work.visible)
        fputs("\r\033[K", stderr);
    work.visible = false;
}

static void draw_estimate(fl_screen *screen, uint64_t done, uint64_t total)
{
    double share = (double)done / (double)total;
    fl_screen_put(screen, FL_BOLD, "%3d%% ", (int)(100 * share));
    fl_screen_bar(screen, FL_ACCENT, FL_MIN(BAR_COLUMNS, screen->width / 4), share);
    if (done <= work.done_at_first)
        return;
    double each = fl_seconds(fl_now() - work.began) / (double)(done - work.done_at_first);
    fl_screen_put(screen, FL_FAINT, " about %s left",
                  fl_figure_duration(each * (double)(total - done) + 0.5).text);
}

static void draw(uint64_t done, uint64_t total)
{
    fl_screen screen = fl_screen_of(stderr);
    screen.width--; /* a full line might wrap */
    fputc('\r', stderr);
    fl_screen_put(&screen, FL_PLAIN, "%s ", work.what);
    if (total > 0)
        draw_estimate(&screen, done, total);
    else
        fl_screen_put(&screen, FL_BOLD, "%s", fl_figure_count((double)done).text);
    fputs("\033[K", stderr);
    work.visible = true;
}

static void show_progress(void *context, const char *what, uint64_t done, uint64_t total)
{
    (void)context;
    pthread_mutex_lock(&lock);
    int64_t now = fl_now();
    if (total > 0 && done >= total) {
        erase();
        *work.what = '\0';
    } else if (strncmp(what, work.what, sizeof work.what - 1) != 0) {
        snprintf(work.what, sizeof work.what, "%s", what);
        work.began = now;
        work.next_draw = now + SHOWN_AFTER;
        work.done_at_first = done;
    } else if (now >= work.next_draw) {
        work.next_draw = now + REDRAWN_AFTER;
        if (isatty(STDERR_FILENO))
            draw(done, total);
    }
    pthread_mutex_unlock(&lock);
}

/* Lines of text */

static void write_line(FILE *out, const char *prefix, const char *text)
{
    char safe[LINE_BYTES];
    pthread_mutex_lock(&lock);
    erase();
    fprintf(out, "%s%s\n", prefix, fl_text_escape(text, safe, sizeof safe));
    pthread_mutex_unlock(&lock);
}

static void log_line(void *context, const char *text)
{
    (void)context;
    write_line(stderr, "feedline: ", text);
}

const fl_log fl_terminal = {.line = log_line, .progress = show_progress};

void fl_print(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    write_line(stdout, "", text);
}
