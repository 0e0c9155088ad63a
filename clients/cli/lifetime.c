#include "clients/cli/lifetime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pipeline/protocol/daemon_lockfile.h"
#include "pipeline/protocol/launch.h"
#include "pipeline/protocol/message.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

/* A reader can be stuck on dead storage, and must not keep the process alive. */
enum { SECONDS_TO_STOP = 5 };

#define WATCH_INTERVAL (200 * FL_MILLISECOND)
#define ELECTION_INTERVAL (10 * FL_MILLISECOND)

static int stop_event = -1;
static pid_t watched_parent;
static fl_endpoint shared_endpoint; /* empty unless it is shared */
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

/* After an exec the parent has the same id but no loader, which only the loss of its lock shows. */
static bool parent_has_loader(void)
{
    struct flock lock = {.l_type = F_WRLCK};
    return getppid() == watched_parent &&
           (!getenv(FL_LAUNCH_LOCKED) || fcntl(STDIN_FILENO, F_GETLK, &lock) != 0 ||
            lock.l_type != F_UNLCK);
}

/* Not PR_SET_PDEATHSIG, which fires when the starting thread ends, nor a pipe, which a forked
 * child of the trainer would hold open. */
static void *watch_parent(void *unused)
{
    while (parent_has_loader())
        fl_sleep(WATCH_INTERVAL);
    on_stop(SIGTERM);
    return unused;
}

/* Whoever waits for the end of a trainer's output must not wait for the other trainers. */
static void let_go_of_log(void)
{
    dup2(STDOUT_FILENO, STDERR_FILENO); /* the loader has sent that to /dev/null */
}

static void *watch_lockfile(void *unused)
{
    while (!fl_daemon_lockfile_leave(FL_LOCKFILE_DESCRIPTOR, &shared_endpoint)) {
        if (!fl_daemon_lockfile_has(FL_LOCKFILE_DESCRIPTOR, watched_parent))
            let_go_of_log();
        fl_sleep(WATCH_INTERVAL);
    }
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

static fl_status begin(void *(*watch)(void *), fl_error *err)
{
    raise_descriptor_limit();
    FL_TRY(fl_event_open(&stop_event, err));
    struct sigaction stop = {.sa_handler = on_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as nohup asks */
        sigaction(SIGHUP, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    if (!watch)
        return FL_OK;
    pthread_t watcher;
    FL_TRY(fl_thread_start(&watcher, "watcher", watch, NULL, err));
    pthread_detach(watcher);
    return FL_OK;
}

int fl_lifetime_run_listing(void)
{
    return watched_parent && getenv(FL_LAUNCH_LISTING) ? FL_LISTING_DESCRIPTOR : 0;
}

int64_t fl_lifetime_loader_timeout(void)
{
    const char *text = watched_parent ? getenv(FL_LAUNCH_TIMEOUT) : NULL;
    int64_t milliseconds;
    return text && fl_text_to_count(text, &milliseconds) ? milliseconds * FL_MILLISECOND : 0;
}

/* Closes the pipes and sockets that the trainer did not mark close-on-exec, and goes to the folder
 * in which the loader was opened. */
static fl_status detach_from_trainer(int last_kept_descriptor, fl_error *err)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return fl_fail(err, FL_ERR_IO, "cannot read /proc/self/fd: %m");
    const char *has_table = getenv(FL_LAUNCH_TABLE);
    int64_t number, table = has_table && *has_table ? FL_TABLE_DESCRIPTOR : 0;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        if (fl_text_to_count(entry->d_name, &number) && number > last_kept_descriptor &&
            number != dirfd(descriptors) && number != fl_lifetime_run_listing() && number != table)
            close((int)number);
    closedir(descriptors);
    const char *folder = getenv(FL_LAUNCH_FOLDER);
    if (folder && chdir(folder) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot enter %s, where the loader was opened: %m", folder);
    return FL_OK;
}

fl_status fl_lifetime_begin(pid_t parent, fl_error *err)
{
    if ((watched_parent = parent))
        FL_TRY(detach_from_trainer(FL_REPORT_DESCRIPTOR, err));
    return begin(parent ? watch_parent : NULL, err);
}

/* Ranks start daemons at the same moment. Each waits its turn rather than give up, so that if they
 * all fail, every rank learns why from its own. False if another serves. */
static bool become_the_daemon(void)
{
    while (!fl_daemon_lockfile_set_state(FL_LOCKFILE_DESCRIPTOR, FL_DAEMON_STARTING)) {
        if (fl_daemon_lockfile_state(FL_LOCKFILE_DESCRIPTOR, NULL) == FL_DAEMON_SERVING ||
            !fl_daemon_lockfile_has(FL_LOCKFILE_DESCRIPTOR, watched_parent))
            return false;
        fl_sleep(ELECTION_INTERVAL);
    }
    return true;
}

fl_status fl_lifetime_begin_shared(pid_t starter, const char *endpoint, fl_error *err)
{
    watched_parent = starter;
    FL_TRY(detach_from_trainer(FL_LOCKFILE_DESCRIPTOR, err));
    FL_TRY(fl_endpoint_parse(endpoint, &shared_endpoint, err));
    if (!fl_endpoint_path(&shared_endpoint))
        return fl_fail(err, FL_ERR_VALUE, "a shared daemon needs an ipc endpoint");
    fl_daemon_lockfile_remove_stale(&shared_endpoint);
    pid_t child = fork();
    if (child < 0)
        return fl_fail(err, FL_ERR_IO, "cannot start the daemon: %m");
    if (child > 0 || !become_the_daemon())
        _exit(0);
    return begin(watch_lockfile, err);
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
    else if (*shared_endpoint.url)
        fl_daemon_lockfile_set_state(FL_LOCKFILE_DESCRIPTOR, FL_DAEMON_SERVING);
    fl_buffer bytes = {0};
    fl_error ignored;
    if (fl_message_encode(&message, &bytes, &ignored) == FL_OK)
        TEMP_FAILURE_RETRY(write(FL_REPORT_DESCRIPTOR, bytes.data, bytes.size));
    fl_buffer_free(&bytes);
    close(FL_REPORT_DESCRIPTOR);
}
