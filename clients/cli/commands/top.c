#include <unistd.h>

#include "clients/cli/command.h"
#include "clients/cli/terminal/console.h"
#include "clients/cli/terminal/view.h"
#include "clients/cli/watch.h"

enum { MIN_GRAPH_ROWS = 2, MAX_GRAPH_ROWS = 10, TIMEOUT_SECONDS = 3, FRAME_BYTES = 1 << 16 };

typedef struct {
    const char *keys;
} top_flags;

static const fl_flag flags[] = {
    FL_FLAG(top_flags, keys, TEXT, .value = "DIR", .help = FL_WATCH_KEYS_HELP),
    {0},
};

typedef struct {
    const char *wanted;
    fl_watch_opts opts;
    fl_watched found;
    int chosen;
    json_t *stats;    /* NULL while no daemon answers */
    fl_error trouble; /* and why */
} monitor_view;

/* Looks for daemons anew each time, as trainers start and end their own. */
static void refresh(monitor_view *v)
{
    json_t *stats = NULL;
    fl_status status = fl_watch_find(v->wanted, &v->found, &v->trouble);
    if (status == FL_OK) {
        v->chosen %= v->found.count;
        status = fl_watch_ask(&v->found.at[v->chosen], &v->opts, &stats, &v->trouble);
    }
    if (status != FL_OK || stats) {
        json_decref(v->stats);
        v->stats = stats;
    }
}

/* The graph takes the rows that the rest leaves. */
static void draw_daemon(fl_screen *screen, const monitor_view *v)
{
    const char *endpoint = v->found.at[v->chosen].url;
    fl_screen trial = {.width = screen->width};
    fl_view_draw(&trial, endpoint, v->stats, MIN_GRAPH_ROWS);
    int spare = FL_MAX(screen->height - screen->row - trial.row, 0);
    fl_view_draw(screen, endpoint, v->stats, FL_MIN(MIN_GRAPH_ROWS + spare, MAX_GRAPH_ROWS));
}

static void draw(const monitor_view *v)
{
    fl_screen screen = fl_screen_of(stdout);
    screen.overwrites = true;
    fputs("\033[H", stdout);
    if (v->found.count > 1) {
        fl_screen_put(&screen, FL_ACCENT, "daemon %d of %d; Tab shows the next", v->chosen + 1,
                      v->found.count);
        fl_screen_newline(&screen);
    }
    if (v->stats) {
        draw_daemon(&screen, v);
    } else {
        fl_screen_paragraph(&screen, FL_BOLD, "waiting for a daemon; q quits");
        fl_screen_paragraph(&screen, FL_BAD, v->trouble.message);
    }
    if (screen.row < screen.height)
        fputs("\033[J", stdout);
    fflush(stdout);
}

static void follow(monitor_view *v)
{
    int64_t next_refresh = 0;
    for (fl_console_event event = FL_CONSOLE_REDRAW; event != FL_CONSOLE_QUIT;
         event = fl_console_wait(next_refresh)) {
        v->chosen += event == FL_CONSOLE_NEXT;
        if (event == FL_CONSOLE_NEXT || fl_now() >= next_refresh) {
            next_refresh = fl_now() + FL_SECOND;
            refresh(v);
        }
        draw(v);
    }
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    monitor_view v = {operands->count > 0 ? operands->at->recipe : NULL,
                      {((const top_flags *)flag_values)->keys, TIMEOUT_SECONDS}};
    fl_status status = fl_watch_find(v.wanted, &v.found, err); /* one may yet start */
    if (status != FL_OK && status != FL_ERR_IO)
        return status;
    if (!isatty(STDOUT_FILENO))
        return fl_fail(err, FL_ERR_VALUE, "top needs a terminal; use `feedline stats` in a pipe");
    /* A frame that leaves in one piece does not flicker. */
    static char frame[FRAME_BYTES];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    FL_TRY(fl_console_open(&v.opts.interrupt, err));
    draw(&v); /* the first answer may take a while */
    follow(&v);
    fl_console_close();
    json_decref(v.stats);
    return FL_OK;
}

const fl_command fl_command_top = {
    .name = "top",
    .operands = "[ENDPOINT | PID]",
    .summary = "Watch a daemon live: throughput, stages, trainers and the verdict." FL_WATCH_HELP
               "\nTab moves to the next daemon, and q quits.",
    .max_operands = 1,
    .flags = flags,
    .flags_size = sizeof(top_flags),
    .run = run,
};
