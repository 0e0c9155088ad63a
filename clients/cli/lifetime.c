#include "clients/cli/lifetime.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"
#include "pipeline/wire/message.h"

/* A reader can be stuck on dead storage, and must not keep the process alive. */
enum { SECONDS_TO_STOP = 5 };

static int stop_event = -1;
static pid_t watched_parent;
static atomic_bool serving;
static _Atomic(const char *) socket_path;

static void on_stop(int signal)
{
    (void)signal;
    if (!serving) {
        const char *path = socket_path;
        if (path)
            unlink(path);
        _exit(0);
    }
    alarm(SECONDS_TO_STOP);
    fl_event_raise(stop_event);
}

/* Not PR_SET_PDEATHSIG, which fires when the starting thread ends, nor a pipe, which a forked
 * child of the trainer would hold open. */
static void *watch_parent(void *unused)
{
    while (getppid() == watched_parent)
        fl_sleep(200 * FL_MILLISECOND);
    on_stop(SIGTERM);
    return unused;
}

/* Each client and each slot takes a descriptor or two. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

fl_status fl_lifetime_begin(pid_t parent, fl_error *err)
{
    if (parent)
        closefrom(FL_REPORT_DESCRIPTOR + 1); /* the trainer's pipes and sockets */
    raise_descriptor_limit();
    FL_TRY(fl_event_open(&stop_event, err));
    struct sigaction stop = {.sa_handler = on_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as nohup asks */
        sigaction(SIGHUP, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    if (!(watched_parent = parent))
        return FL_OK;
    pthread_t watcher;
    FL_TRY(fl_thread_start(&watcher, "watcher", watch_parent, NULL, err));
    pthread_detach(watcher);
    return FL_OK;
}

void fl_lifetime_own_socket(const char *path)
{
    socket_path = path;
}

int fl_lifetime_serve(void)
{
    serving = true;
    return stop_event;
}

void fl_lifetime_report(fl_status status, const fl_error *err)
{
    fl_message message = {.type = FL_PONG};
    if (status != FL_OK)
        message = (fl_message){.type = FL_FAILURE, .status = status, .text = err->message};
    fl_buffer bytes = {0};
    fl_error ignored;
    if (fl_message_encode(&message, &bytes, &ignored) == FL_OK)
        TEMP_FAILURE_RETRY(write(FL_REPORT_DESCRIPTOR, bytes.data, bytes.size));
    fl_buffer_free(&bytes);
    close(FL_REPORT_DESCRIPTOR);
}
