#include "pipeline/server/socket_file.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "pipeline/protocol/endpoint.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

enum { LOCK_TRIES = 200 };

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_socket(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISSOCK(info.st_mode);
}

static void remove_if_dead(const struct sockaddr_un *address)
{
    int probe = is_socket(address->sun_path) ? new_socket() : -1;
    if (probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
    fl_close(&probe);
}

static void remove_dead_private_sockets(DIR *folder, const char *folder_path)
{
    static const char prefix[] = FL_PRIVATE_SOCKET_PREFIX;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder_path,
                     entry->d_name) < (int)sizeof address.sun_path)
            remove_if_dead(&address);
    }
}

/* Between bind and listen a socket looks dead, so daemons that start together take turns. A folder
 * that cannot be locked only loses that protection. */
static bool lock_folder(DIR *folder)
{
    for (int tries = 0; flock(dirfd(folder), LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return false;
        fl_sleep(10 * FL_MILLISECOND);
    }
    return true;
}

static fl_status claim(const struct sockaddr_un *address, int fd, int backlog, ino_t *inode,
                       fl_error *err)
{
    const char *path = address->sun_path;
    struct stat info;
    remove_if_dead(address);
    if (bind(fd, (const struct sockaddr *)address, sizeof *address) == 0 &&
        listen(fd, backlog) == 0 && lstat(path, &info) == 0) {
        *inode = info.st_ino;
        return FL_OK;
    }
    if (errno != EADDRINUSE)
        return fl_fail(err, FL_ERR_IO, "cannot listen on %s: %m", path);
    return fl_fail(err, FL_ERR_REFUSED, "%s is in use by %s; choose another endpoint with --bind",
                   path, is_socket(path) ? "another daemon" : "a file that is not a socket");
}

fl_status fl_socket_file_listen(const char *path, int backlog, int *descriptor, ino_t *inode,
                                fl_error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    struct sockaddr_un copy = address;
    const char *folder_path = dirname(copy.sun_path);
    if ((*descriptor = new_socket()) < 0)
        return fl_fail(err, FL_ERR_IO, "cannot open a socket: %m");

    DIR *folder = opendir(folder_path);
    if (folder && lock_folder(folder))
        remove_dead_private_sockets(folder, folder_path);
    fl_status status = claim(&address, *descriptor, backlog, inode, err);
    if (folder)
        closedir(folder);
    if (status != FL_OK)
        fl_close(descriptor);
    return status;
}
