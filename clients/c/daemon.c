#include "clients/c/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"
#include "pipeline/wire/launch.h"
#include "pipeline/wire/message.h"

enum { MAX_DEATHS = 25, FIXED_ARGUMENTS = 17 };

#define RETRY_INTERVAL FL_SECOND
#define TIME_TO_STOP FL_SECOND

fl_status fl_daemon_init(fl_daemon *daemon, const fl_settings *settings, uint64_t shared_key,
                         fl_error *err)
{
    *daemon = (fl_daemon){.settings = settings, .roster = -1, .report = -1};
    FL_TRY(fl_endpoint_private(shared_key, &daemon->endpoint, err));
    return shared_key ? fl_roster_join(&daemon->endpoint, &daemon->roster, err) : FL_OK;
}

static bool is_shared(const fl_daemon *daemon)
{
    return daemon->roster >= 0;
}

/* Without a value the flag is left out. */
static const char **add_flag(const char **next, const char *flag, const char *value)
{
    if (value) {
        *next++ = flag;
        *next++ = value;
    }
    return next;
}

static int spawn_program(fl_daemon *daemon, const posix_spawn_file_actions_t *files,
                         const posix_spawnattr_t *attributes)
{
    const feedline_loader_options *o = &daemon->settings->options;
    size_t overrides = 0;
    while (o->overrides[overrides])
        overrides++;
    const char **arguments = calloc(FIXED_ARGUMENTS + 2 * overrides, sizeof *arguments);
    if (!arguments)
        return ENOMEM;
    char parent[24], threads[24];
    snprintf(parent, sizeof parent, "%d", (int)getpid());
    snprintf(threads, sizeof threads, "%d", (int)o->threads);

    const char **next = add_flag(arguments, o->program ? o->program : "feedline", "serve");
    next = add_flag(next, "--parent", parent);
    if (is_shared(daemon))
        *next++ = "--shared";
    next = add_flag(next, "--bind", daemon->endpoint.url);
    next = add_flag(next, "--threads", o->threads ? threads : NULL);
    next = add_flag(next, "--memory", o->memory);
    next = add_flag(next, "--data", o->data);
    for (size_t i = 0; i < overrides; i++)
        next = add_flag(next, "--set", o->overrides[i]);
    add_flag(next, "--", o->recipe ? o->recipe : "-");
    int code = posix_spawnp(&daemon->pid, arguments[0], files, attributes, (char **)arguments,
                            (char **)daemon->settings->environment);
    free(arguments);
    return code;
}

/* Each step fails only for lack of memory or of descriptors. Returns 0 or an errno. */
static int arrange_files(const fl_daemon *daemon, int input, int report,
                         posix_spawn_file_actions_t *files)
{
    int code = posix_spawn_file_actions_adddup2(files, input, STDIN_FILENO);
    /* By way of standard output, since each of the two may lie where the other is to go. */
    if (code == 0 && is_shared(daemon))
        code = posix_spawn_file_actions_adddup2(files, daemon->roster, STDOUT_FILENO);
    if (code == 0)
        code = posix_spawn_file_actions_adddup2(files, report, FL_REPORT_DESCRIPTOR);
    if (code == 0 && is_shared(daemon))
        code = posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, FL_ROSTER_DESCRIPTOR);
    if (code == 0)
        code = posix_spawn_file_actions_addopen(files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    return code;
}

/* Returns 0 or an errno. */
static int spawn(fl_daemon *daemon, int input, int report)
{
    /* In a group of its own, the daemon does not get the Ctrl-C that a notebook survives. */
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int code = arrange_files(daemon, input, report, &files);
    if (code == 0)
        code = spawn_program(daemon, &files, &attributes);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static fl_status start(fl_daemon *daemon, fl_error *err)
{
    const feedline_loader_options *o = &daemon->settings->options;
    FL_TRY(fl_endpoint_make_folder(&daemon->endpoint, err)); /* a cleaner may have removed it */
    fl_bytes recipe = daemon->settings->recipe_bytes;
    int ends[2] = {-1, -1}, input = memfd_create("feedline-recipe", MFD_CLOEXEC);
    bool prepared = input >= 0 && write(input, recipe.data, recipe.size) == (ssize_t)recipe.size &&
                    pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0;
    int code = prepared ? spawn(daemon, input, ends[1]) : errno;
    fl_close(&input);
    fl_close(&ends[1]);
    daemon->report = ends[0];
    if (code == 0)
        return FL_OK;
    daemon->pid = 0;
    fl_close(&daemon->report);
    return fl_fail(err, FL_ERR_IO, "cannot start %s: %s", o->program ? o->program : "feedline",
                   strerror(code));
}

/* The report is one wire message: a pong once it serves, or else an error. */
static fl_status read_report(fl_daemon *daemon, fl_error *err)
{
    uint8_t bytes[FL_MAX_REQUEST_BYTES];
    ssize_t size = daemon->report >= 0 ? read(daemon->report, bytes, sizeof bytes) : -1;
    if (size < 0)
        return FL_OK;
    fl_close(&daemon->report);
    if (size == 0)
        return FL_OK; /* it died, as waitpid is about to tell */
    fl_arena arena = {0};
    fl_message message;
    fl_status status = fl_message_decode((fl_bytes){bytes, (size_t)size}, &arena, &message, err);
    if (status == FL_OK && message.type == FL_FAILURE)
        status = fl_fail(err, message.status, "%s", message.text);
    fl_arena_free(&arena);
    daemon->has_served |= status == FL_OK;
    return status;
}

/* The program may reap children itself, in which case `how` stays 0. */
static bool reap(fl_daemon *daemon, int *how)
{
    *how = 0;
    if (daemon->pid > 0 && waitpid(daemon->pid, how, WNOHANG) != 0) {
        daemon->pid = 0;
        if (!is_shared(daemon))
            unlink(fl_endpoint_path(&daemon->endpoint));
    }
    return daemon->pid == 0;
}

/* By the last look. A shared daemon that has yet to take its post holds the report open. */
static bool is_running(const fl_daemon *daemon)
{
    return daemon->pid > 0 ||
           (is_shared(daemon) && (daemon->report >= 0 || daemon->post != FL_POST_VACANT));
}

static void look_at_post(fl_daemon *daemon)
{
    if (is_shared(daemon))
        daemon->post = fl_roster_post(daemon->roster, NULL);
    daemon->has_served |= daemon->post == FL_POST_SERVING;
}

/* The process to signal, or 0 if there is none. */
static pid_t find_process(fl_daemon *daemon, bool any_starter)
{
    int how;
    pid_t holder = 0;
    if (reap(daemon, &how) && is_shared(daemon) && any_starter)
        fl_roster_post(daemon->roster, &holder);
    return daemon->pid > 0 ? daemon->pid : holder;
}

static void stop(fl_daemon *daemon, bool any_starter)
{
    static const int signals[] = {SIGTERM, SIGKILL};
    for (size_t i = 0; i < FL_COUNT(signals); i++) {
        pid_t process = find_process(daemon, any_starter);
        if (process > 0)
            kill(process, signals[i]);
        int64_t end = fl_now() + TIME_TO_STOP;
        while (find_process(daemon, any_starter) > 0 && fl_now() < end)
            fl_sleep(FL_MILLISECOND);
    }
    fl_close(&daemon->report);
}

static fl_status describe_death(const fl_daemon *daemon, int how, fl_error *err)
{
    if (is_shared(daemon) && how == 0)
        return fl_fail(err, FL_ERR_IO, "it ended; with shared=False the loader can tell how");
    if (WIFSIGNALED(how))
        return fl_fail(err, FL_ERR_IO, "it died of signal %d (%s)%s", WTERMSIG(how),
                       strsignal(WTERMSIG(how)),
                       WTERMSIG(how) == SIGKILL ? ", perhaps for lack of memory" : "");
    return fl_fail(err, FL_ERR_IO, "it exited with status %d", WEXITSTATUS(how));
}

static fl_status keep_running(fl_daemon *daemon, fl_error *err)
{
    int how;
    bool was_running = is_running(daemon);
    reap(daemon, &how);
    FL_TRY(read_report(daemon, err));
    look_at_post(daemon);
    if (is_running(daemon))
        return FL_OK;
    fl_close(&daemon->report);
    if (was_running) {
        daemon->deaths++;
        describe_death(daemon, how, &daemon->trouble);
    }
    if (WIFEXITED(how) && WEXITSTATUS(how) != 0)
        return fl_fail(err, FL_ERR_IO, "the daemon cannot run: %s", daemon->trouble.message);
    return daemon->deaths < MAX_DEATHS ? start(daemon, err) : FL_OK;
}

fl_status fl_daemon_check(fl_daemon *daemon, fl_error *err)
{
    if (fl_now() >= daemon->retry_at && keep_running(daemon, err) != FL_OK) {
        if (!daemon->has_served)
            return err->status;
        stop(daemon, false);
        daemon->trouble = *err;
        daemon->retry_at = fl_now() + RETRY_INTERVAL;
    }
    if (daemon->deaths >= MAX_DEATHS)
        return fl_fail(err, FL_ERR_IO, "the daemon keeps dying: %s", daemon->trouble.message);
    return FL_OK;
}

void fl_daemon_kill(fl_daemon *daemon)
{
    pid_t process = find_process(daemon, true);
    if (process > 0)
        kill(process, SIGKILL);
}

void fl_daemon_explain(const fl_daemon *daemon, fl_error *err)
{
    if (daemon->trouble.status != FL_OK)
        fl_error_append(err, "; the daemon is being restarted: %s", daemon->trouble.message);
    else
        fl_error_append(err, "; the daemon is still listing the dataset, so raise the timeout");
}

void fl_daemon_leave(fl_daemon *daemon)
{
    stop(daemon, is_shared(daemon) && fl_roster_dissolve(daemon->roster, &daemon->endpoint));
    fl_close(&daemon->roster);
}
