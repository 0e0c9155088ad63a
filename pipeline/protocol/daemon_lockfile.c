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

#define SUFFIX ".roster"

/* The daemon locks the bytes up to its post's; a member locks MEMBERS plus its process id. */
enum { MEMBERS = FL_POST_SERVING + 1, TO_THE_END = 0 };

enum { JOIN_TRIES = 1000, PATH_SIZE = FL_ENDPOINT_SIZE + sizeof SUFFIX };

static const char *path_of(const fl_endpoint *endpoint, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "%s" SUFFIX, fl_endpoint_path(endpoint));
    return path;
}

static int open_roster(const fl_endpoint *endpoint, int flags)
{
    char path[PATH_SIZE];
    return open(path_of(endpoint, path), O_RDWR | O_CLOEXEC | flags, 0600);
}

static bool lock(int roster, short type, off_t start, off_t length)
{
    struct flock range = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(roster, F_SETLK, &range) == 0;
}

static bool is_locked(int roster, off_t byte, pid_t *holder)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    bool locked = fcntl(roster, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    if (holder)
        *holder = locked ? range.l_pid : 0;
    return locked;
}

static bool is_linked(int roster)
{
    struct stat info;
    return fstat(roster, &info) == 0 && info.st_nlink > 0;
}

fl_status fl_roster_join(const fl_endpoint *endpoint, int *roster, fl_error *err)
{
    /* A try fails when the file is being dissolved, and then the next makes a new one. */
    for (int tries = 0; tries < JOIN_TRIES; tries++, fl_sleep(FL_MILLISECOND)) {
        *roster = open_roster(endpoint, O_CREAT);
        bool joined = *roster >= 0 && lock(*roster, F_RDLCK, MEMBERS + getpid(), 1);
        if (joined && is_linked(*roster))
            return FL_OK;
        bool passes = *roster >= 0 && (joined || errno == EAGAIN);
        fl_fail(err, FL_ERR_IO, "cannot lock %s" SUFFIX " to share a daemon: %m",
                fl_endpoint_path(endpoint));
        fl_close(roster);
        if (!passes)
            break;
    }
    return FL_ERR_IO;
}

bool fl_roster_has(int roster, pid_t member)
{
    return is_locked(roster, MEMBERS + member, NULL);
}

bool fl_roster_lists(const fl_endpoint *endpoint, pid_t member)
{
    int roster = open_roster(endpoint, 0);
    bool listed = fl_roster_has(roster, member);
    fl_close(&roster);
    return listed;
}

bool fl_roster_dissolve(int roster, const fl_endpoint *endpoint)
{
    lock(roster, F_UNLCK, MEMBERS, TO_THE_END);
    if (!lock(roster, F_WRLCK, MEMBERS, TO_THE_END))
        return false;
    char path[PATH_SIZE];
    if (is_linked(roster)) {
        unlink(fl_endpoint_path(endpoint));
        unlink(path_of(endpoint, path));
    }
    return true;
}

void fl_roster_sweep(const fl_endpoint *endpoint)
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
        int roster = open_roster(&other, 0);
        fl_roster_dissolve(roster, &other);
        fl_close(&roster);
    }
    globfree(&found);
}

bool fl_roster_take_post(int roster, fl_post post)
{
    return lock(roster, F_WRLCK, 0, (off_t)post + 1);
}

fl_post fl_roster_post(int roster, pid_t *holder)
{
    if (is_locked(roster, FL_POST_SERVING, holder))
        return FL_POST_SERVING;
    return is_locked(roster, FL_POST_TAKEN, holder) ? FL_POST_TAKEN : FL_POST_VACANT;
}
