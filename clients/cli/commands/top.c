/* `feedline top`: redraws a daemon's statistics every second, until q or a signal. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "clients/cli/command.h"
#include "clients/cli/terminal/view.h"
#include "clients/cli/watch.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

enum { MIN_GRAPH_ROWS = 2, MAX_GRAPH_ROWS = 10, TIMEOUT_SECONDS = 3, FRAME_BYTES = 1 << 16 };

typedef struct {
    const char *keys;
} top_flags;

static const fl_flag flags[] = {
    FL_FLAG(top_flags, keys, TEXT, .value = "DIR", .help = FL_WATCH_KEYS_HELP),
    {0},
};

/* Taking over the terminal, and reading keys and signals */

typedef enum {
    CONSOLE_NOTHING,
    CONSOLE_REDRAW, /* the terminal was resized, or the command resumed */
    CONSOLE_NEXT,   /* Tab */
    CONSOLE_QUIT,   /* q, or a signal */
} console_event;

static struct termios original;
static int signals = -1, watcher = -1;

/* Turns off line buffering and echo, switches to the alternate screen, and hides the cursor. */
static void take_terminal(void)
{
    tcgetattr(STDIN_FILENO, &original);
    struct termios settings = original;
    settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    settings.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    fputs("\033[?1049h\033[?25l", stdout);
}

static void restore_terminal(void)
{
    fputs("\033[?25h\033[?1049l", stdout);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static bool watch(int descriptor)
{
    struct epoll_event readable = {EPOLLIN, {.fd = descriptor}};
    return epoll_ctl(watcher, EPOLL_CTL_ADD, descriptor, &readable) == 0;
}

/* Call it before any thread starts, so that all block the signals. `pending` becomes a descriptor
 * that is readable while a key or a signal waits. */
static fl_status open_console(int *pending, fl_error *err)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < FL_COUNT(handled); i++)
        sigaddset(&set, handled[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, SFD_CLOEXEC);
    *pending = watcher = epoll_create1(EPOLL_CLOEXEC);
    if (!watch(signals) || (isatty(STDIN_FILENO) && !watch(STDIN_FILENO)))
        return fl_fail(err, FL_ERR_IO, "cannot watch the terminal: %m");
    take_terminal();
    return FL_OK;
}

static void close_console(void)
{
    restore_terminal();
    fl_close(&signals);
    fl_close(&watcher);
}

static console_event on_signal(void)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return CONSOLE_QUIT;
    if (signal.ssi_signo != SIGTSTP)
        return signal.ssi_signo == SIGWINCH ? CONSOLE_REDRAW : CONSOLE_QUIT;
    restore_terminal();
    raise(SIGSTOP);
    take_terminal();
    return CONSOLE_REDRAW;
}

static console_event on_key(void)
{
    char key;
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')
        return CONSOLE_QUIT;
    return key == '\t' ? CONSOLE_NEXT : CONSOLE_NOTHING;
}

/* Waits for a key or a signal, or until the deadline, by fl_now(). */
static console_event wait_for_event(int64_t deadline)
{
    struct epoll_event ready;
    int milliseconds = (int)((deadline - fl_now()) / FL_MILLISECOND) + 1;
    if (epoll_wait(watcher, &ready, 1, FL_MAX(milliseconds, 0)) != 1)
        return CONSOLE_NOTHING;
    return ready.data.fd == signals ? on_signal() : on_key();
}

/* The live view */

typedef struct {
    const char *wanted;
    fl_watch_opts opts;
    fl_watched found;
    int chosen;
    json_t *stats;  /* NULL while no daemon answers */
    fl_error error; /* why none does */
} monitor_view;

/* Looks for daemons anew each time, as trainers start and end their own. */
static void refresh(monitor_view *v)
{
    json_t *stats = NULL;
    fl_status status = fl_watch_find(v->wanted, &v->found, &v->error);
    if (status == FL_OK) {
        v->chosen %= v->found.count;
        status = fl_watch_ask(&v->found.at[v->chosen], &v->opts, &stats, &v->error);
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
    fl_screen measured = {.width = screen->width};
    fl_view_draw(&measured, endpoint, v->stats, MIN_GRAPH_ROWS);
    int spare = FL_MAX(screen->height - screen->row - measured.row, 0);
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
        fl_screen_paragraph(&screen, FL_BAD, v->error.message);
    }
    if (screen.row < screen.height)
        fputs("\033[J", stdout);
    fflush(stdout);
}

static void follow(monitor_view *v)
{
    int64_t next_refresh = 0;
    for (console_event event = CONSOLE_REDRAW; event != CONSOLE_QUIT;
         event = wait_for_event(next_refresh)) {
        v->chosen += event == CONSOLE_NEXT;
        if (event == CONSOLE_NEXT || fl_now() >= next_refresh) {
            next_refresh = fl_now() + FL_SECOND;
            refresh(v);
        }
        draw(v);
    }
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    monitor_view v = {
        .wanted = operands->count > 0 ? operands->at->recipe : NULL,
        .opts = {.keys = ((const top_flags *)flag_values)->keys, .timeout = TIMEOUT_SECONDS}};
    fl_status status = fl_watch_find(v.wanted, &v.found, err); /* finding none is no error yet */
    if (status != FL_OK && status != FL_ERR_IO)
        return status;
    if (!isatty(STDOUT_FILENO))
        return fl_fail(err, FL_ERR_VALUE, "top needs a terminal; use `feedline stats` in a pipe");
    /* A frame that is written in one piece does not flicker. */
    static char frame[FRAME_BYTES];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    FL_TRY(open_console(&v.opts.interrupt, err));
    draw(&v); /* the first answer may take a while */
    follow(&v);
    close_console();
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
