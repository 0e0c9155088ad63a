#include "clients/c/launcher/run_listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "pipeline/protocol/launch.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* Each holder takes the first free one of these addresses, so the file can still be found after
 * the rank that made it has left. Further ranks share it without announcing it. */
enum { SLOTS = 32 };

enum { NAME_SIZE = 64, TRIES_TO_CONNECT = 50 };

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static socklen_t find_address(const char *name, int slot, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s-%u-%d", name,
                          geteuid(), slot);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* The process that listens at the slot, or 0. Any user can take an abstract address, so only this
 * user's processes count. */
static pid_t find_holder(const char *name, int slot)
{
    struct sockaddr_un address;
    socklen_t length = find_address(name, slot, &address);
    struct ucred peer = {0};
    int probe = new_socket();
    bool is_found =
        probe >= 0 && connect(probe, (struct sockaddr *)&address, length) == 0 &&
        getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    fl_close(&probe);
    return is_found && peer.uid == geteuid() ? peer.pid : 0;
}

static bool is_link_to_file(int folder, const char *link, const char *name)
{
    char expected[2 * NAME_SIZE], target[2 * NAME_SIZE] = "";
    snprintf(expected, sizeof expected, "/memfd:%s (deleted)", name);
    return readlinkat(folder, link, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
}

/* -1 if the process has no such file, as when only its forked child keeps the socket. */
static int open_file_of(pid_t holder, const char *name)
{
    char path[NAME_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd", holder);
    DIR *descriptors = holder > 0 ? opendir(path) : NULL;
    int file = -1;
    for (const struct dirent *entry; descriptors && file < 0 && (entry = readdir(descriptors));) {
        if (!is_link_to_file(dirfd(descriptors), entry->d_name, name))
            continue;
        file =
            openat(dirfd(descriptors), entry->d_name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        /* The holder may have reused the descriptor in between. */
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        if (!is_link_to_file(AT_FDCWD, path, name))
            fl_close(&file);
    }
    if (descriptors)
        closedir(descriptors);
    return file;
}

/* Takes `file`. Starting a daemon moves descriptors to low numbers, which must not overwrite it. */
static int move_up(int file)
{
    int moved = file >= 0 ? fcntl(file, F_DUPFD_CLOEXEC, FL_TABLE_DESCRIPTOR + 1) : -1;
    int cause = errno;
    fl_close(&file);
    errno = cause;
    return moved;
}

/* Returns 0 or an errno. */
static int take_slot(fl_run_listing *listing, const char *name, int slot)
{
    struct sockaddr_un address;
    socklen_t length = find_address(name, slot, &address);
    listing->socket = new_socket();
    if (listing->socket >= 0 && bind(listing->socket, (struct sockaddr *)&address, length) == 0 &&
        listen(listing->socket, SOMAXCONN) == 0)
        return 0;
    int cause = errno;
    fl_close(&listing->socket);
    return cause;
}

/* Ranks that start together all try the slots in the same order. The one that gets the first keeps
 * its file, and the others exchange theirs for it before they announce any. */
static void announce(fl_run_listing *listing, const char *name, bool is_shared)
{
    for (int slot = 0; slot < SLOTS && take_slot(listing, name, slot) == EADDRINUSE; slot++) {
        pid_t holder = 0;
        /* The winner may be between its bind and its listen. */
        for (int tries = 0;
             !is_shared && tries < TRIES_TO_CONNECT && !(holder = find_holder(name, slot)); tries++)
            fl_sleep(FL_MILLISECOND);
        int file = move_up(open_file_of(holder, name));
        if (file >= 0) {
            fl_close(&listing->file);
            listing->file = file;
            is_shared = true;
        }
    }
}

fl_status fl_run_listing_join(uint64_t key, fl_run_listing *listing, fl_error *err)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "feedline-listing-%016" PRIx64, key);
    *listing = (fl_run_listing){.file = -1, .socket = -1};
    for (int slot = 0; key && slot < SLOTS && listing->file < 0; slot++)
        listing->file = move_up(open_file_of(find_holder(name, slot), name));
    bool is_shared = listing->file >= 0;
    if (!is_shared)
        listing->file = move_up(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (listing->file < 0)
        return fl_fail(err, FL_ERR_IO, "cannot make a file for the dataset's listing: %m");
    if (key)
        announce(listing, name, is_shared);
    return FL_OK;
}

void fl_run_listing_leave(fl_run_listing *listing)
{
    fl_close(&listing->socket);
    fl_close(&listing->file);
}
