#include "clients/cli/terminal/console.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

static struct termios original;
static int signals = -1, watcher = -1;

/* Keys come one by one and unseen, on a screen of our own without a cursor. */
static void take_terminal(void)
{
    tcgetattr(STDIN_FILENO, &original);
    struct termios settings = original;
    settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    settings.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    fputs("\033[?1049h\033[?25l", stdout);
}

static void give_terminal_back(void)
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

fl_status fl_console_open(int *news, fl_error *err)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < FL_COUNT(handled); i++)
        sigaddset(&set, handled[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, SFD_CLOEXEC);
    *news = watcher = epoll_create1(EPOLL_CLOEXEC);
    if (!watch(signals) || (isatty(STDIN_FILENO) && !watch(STDIN_FILENO)))
        return fl_fail(err, FL_ERR_IO, "cannot watch the terminal: %m");
    take_terminal();
    return FL_OK;
}

void fl_console_close(void)
{
    give_terminal_back();
    fl_close(&signals);
    fl_close(&watcher);
}

static fl_console_event on_signal(void)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return FL_CONSOLE_QUIT;
    if (signal.ssi_signo != SIGTSTP)
        return signal.ssi_signo == SIGWINCH ? FL_CONSOLE_REDRAW : FL_CONSOLE_QUIT;
    give_terminal_back();
    raise(SIGSTOP);
    take_terminal();
    return FL_CONSOLE_REDRAW;
}

static fl_console_event on_key(void)
{
    char key;
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')
        return FL_CONSOLE_QUIT;
    return key == '\t' ? FL_CONSOLE_NEXT : FL_CONSOLE_NOTHING;
}

fl_console_event fl_console_wait(int64_t deadline)
{
    struct epoll_event ready;
    int milliseconds = (int)((deadline - fl_now()) / FL_MILLISECOND) + 1;
    if (epoll_wait(watcher, &ready, 1, FL_MAX(milliseconds, 0)) != 1)
        return FL_CONSOLE_NOTHING;
    return ready.data.fd == signals ? on_signal() : on_key();
}
