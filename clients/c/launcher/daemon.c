#include "clients/c/launcher/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline/protocol/launch.h"
#include "pipeline/protocol/message.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/process.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { MAX_DEATHS = 25, MAX_REDIRECTIONS = 7 };

/* A daemon that served for this long did not die of the same cause as the one before it. */
#define HEALTHY_LIFE (60 * FL_SECOND)
#define RETRY_INTERVAL FL_SECOND
#define TIME_TO_STOP FL_SECOND

fl_status fl_daemon_init(fl_daemon *daemon, const fl_settings *settings, fl_sharing sharing,
                         fl_error *err)
{
    *daemon = (fl_daemon){.settings = settings,
                          .endpoint = settings->bind,
                          .daemons_on_host = FL_MAX(sharing.daemons_on_host, 1),
                          .listing = {.file = -1, .socket = -1},
                          .input = -1,
                          .lockfile = -1,
                          .report = -1};
    fl_bytes recipe = settings->recipe_bytes;
    if ((daemon->input = memfd_create("feedline-recipe", MFD_CLOEXEC)) < 0 ||
        write(daemon->input, recipe.data, recipe.size) != (ssize_t)recipe.size ||
        fcntl(daemon->input, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot start %s: %m", settings->options.program);
    FL_TRY(fl_run_listing_join(sharing.listing_key, &daemon->listing, err));
    if (!*settings->bind.url)
        FL_TRY(fl_endpoint_private(sharing.key, &daemon->endpoint, err));
    return sharing.key ? fl_daemon_lockfile_join(&daemon->endpoint, &daemon->lockfile, err) : FL_OK;
}

static bool is_shared(const fl_daemon *daemon)
{
    return daemon->lockfile >= 0;
}

static bool has_private_socket(const fl_daemon *daemon)
{
    return !*daemon->settings->bind.url;
}

/* `first` and then `rest`, which ends in NULL. The result is NULL if it, or any of `first`, found
 * no memory. */
static const char **join_lists(fl_arena *arena, const char *const *first, size_t first_count,
                               const char *const *rest)
{
    size_t rest_count = 0;
    while (rest[rest_count])
        rest_count++;
    const char **list = fl_arena_alloc(arena, (first_count + rest_count + 1) * sizeof *list);
    for (size_t i = 0; i < first_count; i++)
        if (!first[i])
            return NULL;
    if (list) {
        memcpy(list, first, first_count * sizeof *list);
        memcpy(list + first_count, rest, rest_count * sizeof *list);
    }
    return list;
}

/* Adds the last redirections, which every command gets, and returns the number of all. */
static int redirect_dataset(const fl_daemon *daemon, fl_redirection files[MAX_REDIRECTIONS],
                            int count)
{
    int table = (int)daemon->settings->options.table_descriptor;
    files[count++] = (fl_redirection){daemon->listing.file, FL_LISTING_DESCRIPTOR};
    if (table)
        files[count++] = (fl_redirection){table, FL_TABLE_DESCRIPTOR};
    files[count++] = (fl_redirection){FL_NULL_DEVICE, STDOUT_FILENO};
    return count;
}

/* Returns their number. */
static int list_redirections(const fl_daemon *daemon, int report,
                             fl_redirection files[MAX_REDIRECTIONS])
{
    int count = 0;
    files[count++] = (fl_redirection){daemon->input, STDIN_FILENO};
    /* By way of standard output, since each of the two may lie where the other is to go. */
    if (is_shared(daemon))
        files[count++] = (fl_redirection){daemon->lockfile, STDOUT_FILENO};
    files[count++] = (fl_redirection){report, FL_REPORT_DESCRIPTOR};
    if (is_shared(daemon))
        files[count++] = (fl_redirection){STDOUT_FILENO, FL_LOCKFILE_DESCRIPTOR};
    return redirect_dataset(daemon, files, count);
}

/* Runs the command in the loader's surroundings. Returns 0 or an errno. */
static int launch(const fl_daemon *daemon, const char *const *arguments,
                  const fl_redirection *files, int file_count, fl_arena *arena, pid_t *process)
{
    const fl_settings *settings = daemon->settings;
    const char *python = settings->options.python;
    const char *variables[] = {
        fl_text_format(arena, FL_LAUNCH_FOLDER "=%s", settings->folder),
        fl_text_format(arena, FL_LAUNCH_DAEMONS "=%" PRId64, daemon->daemons_on_host),
        fl_text_format(arena, FL_LAUNCH_TIMEOUT "=%.0f",
                       1000 * FL_MIN(settings->options.timeout, 1e9)),
        FL_LAUNCH_LOCKED "=1",
        FL_LAUNCH_LISTING "=1",
        settings->options.table_descriptor ? FL_LAUNCH_TABLE "=1" : FL_LAUNCH_TABLE "=",
        fl_text_format(arena, FL_PYTHON_VARIABLE "=%s", python ? python : ""),
    };
    /* In a group of its own, the daemon does not get the Ctrl-C that a notebook survives. */
    fl_process_opts how = {
        .program = settings->options.program,
        .arguments = arguments,
        .environment = join_lists(arena, variables, FL_COUNT(variables), settings->environment),
        .redirections = files,
        .redirection_count = file_count,
        .has_own_group = true};
    return how.arguments && how.environment ? fl_process_start(&how, process) : ENOMEM;
}

/* Returns 0 or an errno. */
static int spawn(fl_daemon *daemon, int report)
{
    const fl_settings *settings = daemon->settings;
    const char *program = settings->options.program, *keys = settings->options.keys;
    fl_arena arena = {0};
    const char *words[8] = {program,    "serve",
                            "--parent", fl_text_format(&arena, "%d", getpid()),
                            "--bind",   daemon->endpoint.url};
    size_t count = 6;
    if (is_shared(daemon))
        words[count++] = "--shared";
    else if (!has_private_socket(daemon))
        words[count++] = keys ? fl_text_format(&arena, "--keys=%s", keys) : "--insecure";
    fl_redirection files[MAX_REDIRECTIONS];
    int code = launch(daemon, join_lists(&arena, words, count, settings->arguments), files,
                      list_redirections(daemon, report, files), &arena, &daemon->pid);
    fl_arena_free(&arena);
    return code;
}

fl_status fl_daemon_start_preview(const fl_daemon *daemon, const char *const *flags, int messages,
                                  pid_t *process, fl_error *err)
{
    const fl_settings *settings = daemon->settings;
    fl_arena arena = {0};
    const char *words[] = {settings->options.program, "preview", "--parent",
                           fl_text_format(&arena, "%d", getpid())};
    size_t flag_count = 0;
    while (flags[flag_count])
        flag_count++;
    const char **rest = join_lists(&arena, flags, flag_count, settings->recipe_arguments);
    fl_redirection files[MAX_REDIRECTIONS] = {{daemon->input, STDIN_FILENO},
                                              {messages, STDERR_FILENO}};
    int code = launch(daemon, rest ? join_lists(&arena, words, FL_COUNT(words), rest) : NULL, files,
                      redirect_dataset(daemon, files, 2), &arena, process);
    fl_arena_free(&arena);
    if (code != 0)
        return fl_fail(err, FL_ERR_IO, "cannot start %s: %s", words[0], strerror(code));
    return FL_OK;
}

static fl_status start(fl_daemon *daemon, fl_error *err)
{
    if (has_private_socket(daemon))
        FL_TRY(fl_endpoint_make_folder(&daemon->endpoint, err)); /* a cleaner may have removed it */
    int ends[2] = {-1, -1};
    int code = pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 ? spawn(daemon, ends[1]) : errno;
    fl_close(&ends[1]);
    daemon->report = ends[0];
    daemon->has_reported = false;
    if (code == 0)
        return FL_OK;
    daemon->pid = 0;
    fl_close(&daemon->report);
    return fl_fail(err, FL_ERR_IO, "cannot start %s: %s", daemon->settings->options.program,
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
    daemon->has_reported = status == FL_OK;
    daemon->has_served |= status == FL_OK;
    return status;
}

/* The program may reap children itself, in which case `how` stays 0. */
static bool reap(fl_daemon *daemon, int *how)
{
    *how = 0;
    if (daemon->pid > 0 && waitpid(daemon->pid, how, WNOHANG) != 0) {
        daemon->pid = 0;
        if (!is_shared(daemon) && has_private_socket(daemon))
            unlink(fl_endpoint_path(&daemon->endpoint));
    }
    return daemon->pid == 0;
}

/* As of the last check. A shared daemon that has not yet locked the lock file still holds the
 * report open. */
static bool is_running(const fl_daemon *daemon)
{
    return daemon->pid > 0 ||
           (is_shared(daemon) && (daemon->report >= 0 || daemon->shared_state != FL_DAEMON_ABSENT));
}

static void read_shared_state(fl_daemon *daemon)
{
    if (is_shared(daemon))
        daemon->shared_state = fl_daemon_lockfile_state(daemon->lockfile, NULL);
    daemon->has_served |= daemon->shared_state == FL_DAEMON_SERVING;
}

/* The process to signal, or 0 if there is none. */
static pid_t find_process(fl_daemon *daemon, bool any_starter)
{
    int how;
    pid_t holder = 0;
    if (reap(daemon, &how) && is_shared(daemon) && any_starter)
        fl_daemon_lockfile_state(daemon->lockfile, &holder);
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
    read_shared_state(daemon);
    if (!fl_daemon_is_serving(daemon))
        daemon->serving_since = fl_now();
    else if (fl_now() - daemon->serving_since > HEALTHY_LIFE)
        daemon->deaths = 0;
    if (is_running(daemon))
        return FL_OK;
    fl_close(&daemon->report);
    if (was_running) {
        daemon->deaths++;
        describe_death(daemon, how, &daemon->trouble);
        if (++daemon->total_deaths > 1)
            fl_error_append(&daemon->trouble, " (death %d)", daemon->total_deaths);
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

bool fl_daemon_has_progressed(fl_daemon *daemon)
{
    struct stat about;
    if (fstat(daemon->listing.file, &about) != 0)
        return false;
    int64_t before = daemon->listing_touched_at;
    daemon->listing_touched_at = about.st_mtim.tv_sec * FL_SECOND + about.st_mtim.tv_nsec;
    return before != 0 && before != daemon->listing_touched_at && daemon->trouble.status == FL_OK;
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
    stop(daemon,
         is_shared(daemon) && fl_daemon_lockfile_leave(daemon->lockfile, &daemon->endpoint));
    fl_close(&daemon->lockfile);
    fl_close(&daemon->input);
    fl_run_listing_leave(&daemon->listing);
}
