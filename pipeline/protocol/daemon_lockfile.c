#include "pipeline/protocol/daemon_lockfile.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* Every release must use this name, or it would not find and remove the files of the others. */
#define SUFFIX ".roster"

/* The daemon locks the bytes up to its fl_daemon_state; a member locks MEMBERS plus its pid. */
enum { MEMBERS = FL_DAEMON_SERVING + 1, TO_THE_END = 0 };

enum { JOIN_TRIES = 1000, PATH_SIZE = FL_ENDPOINT_SIZE + sizeof SUFFIX };

static const char *path_of(const fl_endpoint *endpoint, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "%s" SUFFIX, fl_endpoint_path(endpoint));
    return path;
}

static int open_lockfile(const fl_endpoint *endpoint, int flags)
{
    char path[PATH_SIZE];
    return open(path_of(endpoint, path), O_RDWR | O_CLOEXEC | flags, 0600);
}

static bool lock(int lockfile, short type, off_t start, off_t length)
{
    struct flock range = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(lockfile, F_SETLK, &range) == 0;
}

static bool is_locked(int lockfile, off_t byte, pid_t *holder)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    bool locked = fcntl(lockfile, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    if (holder)
        *holder = locked ? range.l_pid : 0;
    return locked;
}

static bool is_linked(int lockfile)
{
    struct stat info;
    return fstat(lockfile, &info) == 0 && info.st_nlink > 0;
}

fl_status fl_daemon_lockfile_join(const fl_endpoint *endpoint, int *lockfile, fl_error *err)
{
    /* A try fails when the file is being removed, and then the next makes a new one. */
    for (int tries = 0; tries < JOIN_TRIES; tries++, fl_sleep(FL_MILLISECOND)) {
        *lockfile = open_lockfile(endpoint, O_CREAT);
        bool joined = *lockfile >= 0 && lock(*lockfile, F_RDLCK, MEMBERS + getpid(), 1);
        if (joined && is_linked(*lockfile))
            return FL_OK;
        bool passes = *lockfile >= 0 && (joined || errno == EAGAIN);
        fl_fail(err, FL_ERR_IO, "cannot lock %s" SUFFIX " to share a daemon: %m",
                fl_endpoint_path(endpoint));
        fl_close(lockfile);
        if (!passes)
            break;
    }
    return FL_ERR_IO;
}

bool fl_daemon_lockfile_has(int lockfile, pid_t member)
{
    return is_locked(lockfile, MEMBERS + member, NULL);
}

bool fl_daemon_lockfile_lists(const fl_endpoint *endpoint, pid_t member)
{
    int lockfile = open_lockfile(endpoint, 0);
    bool listed = fl_daemon_lockfile_has(lockfile, member);
    fl_close(&lockfile);
    return listed;
}

bool fl_daemon_lockfile_leave(int lockfile, const fl_endpoint *endpoint)
{
    lock(lockfile, F_UNLCK, MEMBERS, TO_THE_END);
    if (!lock(lockfile, F_WRLCK, MEMBERS, TO_THE_END))
        return false;
    char path[PATH_SIZE];
    if (is_linked(lockfile)) {
        unlink(fl_endpoint_path(endpoint));
        unlink(path_of(endpoint, path));
    }
    return true;
}

void fl_daemon_lockfile_remove_stale(const fl_endpoint *endpoint)
{
    char own[PATH_SIZE], pattern[PATH_SIZE + 2];
    path_of(endpoint, own);
    snprintf(pattern, sizeof pattern, "%s/*" SUFFIX, dirname(own));
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fl_endpoint other;
        int length = (int)(strlen(found.gl_pathv[i]) - strlen(SUFFIX));
        snprintf(other.url, sizeof other.url, "ipc://%.*s", length, found.gl_pathv[i]);
        int lockfile = open_lockfile(&other, 0);
        fl_daemon_lockfile_leave(lockfile, &other);
        fl_close(&lockfile);
    }
    globfree(&found);
}

bool fl_daemon_lockfile_set_state(int lockfile, fl_daemon_state state)
{
    return lock(lockfile, F_WRLCK, 0, (off_t)state + 1);
}

fl_daemon_state fl_daemon_lockfile_state(int lockfile, pid_t *holder)
{
    if (is_locked(lockfile, FL_DAEMON_SERVING, holder))
        return FL_DAEMON_SERVING;
    return is_locked(lockfile, FL_DAEMON_STARTING, holder) ? FL_DAEMON_STARTING : FL_DAEMON_ABSENT;
}
