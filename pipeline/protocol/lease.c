#include "pipeline/protocol/lease.h"

#include <assert.h>
#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "pipeline/support/thread.h"

/* How many datagrams with a wrong secret or request are skipped before giving up. */
enum { MAX_SKIPPED = 1024 };

typedef struct {
    uint64_t words[2]; /* the secret and the request, little-endian */
    struct iovec body;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
} datagram;

static void init_datagram(datagram *d)
{
    memset(d, 0, sizeof *d);
    d->body = (struct iovec){d->words, sizeof d->words};
    d->header = (struct msghdr){.msg_iov = &d->body,
                                .msg_iovlen = 1,
                                .msg_control = d->control,
                                .msg_controllen = CMSG_LEN(sizeof(int))};
}

typedef enum { CLIENT_END, DAEMON_END } channel_end;

/* Binds the socket to an end's address, or connects it there. Other releases expect the same
 * addresses. */
static bool attach(int fd, uint64_t name, channel_end end, bool binds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          "feedline-%s-%016" PRIx64, end == CLIENT_END ? "slots" : "lender", name);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    const struct sockaddr *named = (const struct sockaddr *)&address;
    return (binds ? bind(fd, named, size) : connect(fd, named, size)) == 0;
}

static int open_end(uint64_t name, channel_end end)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && !attach(fd, name, end, true))
        fl_close(&fd);
    return fd;
}

int fl_reopen_to_read(int descriptor)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, O_RDONLY | O_CLOEXEC);
}

fl_status fl_random_number(uint64_t *number, fl_error *err)
{
    if (getentropy(number, sizeof *number) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot get random bytes: %m");
    *number |= 1;
    return FL_OK;
}

fl_status fl_lease_listen(fl_lease_channel *channel, fl_error *err)
{
    FL_TRY(fl_random_number(&channel->name, err));
    FL_TRY(fl_random_number(&channel->secret, err));
    if ((channel->socket = open_end(channel->name, CLIENT_END)) < 0)
        return fl_fail(err, FL_ERR_IO, "cannot open a socket: %m");
    return FL_OK;
}

fl_lease_channel fl_lease_connect(uint64_t name, uint64_t secret)
{
    int fd = name ? open_end(name, DAEMON_END) : -1;
    if (fd >= 0 && !attach(fd, name, CLIENT_END, false))
        fl_close(&fd);
    return (fl_lease_channel){fd, name, secret};
}

void fl_lease_connect_back(const fl_lease_channel *channel)
{
    attach(channel->socket, channel->name, DAEMON_END, false);
}

bool fl_lease_send(const fl_lease_channel *channel, uint64_t request, int descriptor)
{
    assert(channel->socket >= 0 && descriptor >= 0);
    datagram d;
    init_datagram(&d);
    d.words[0] = htole64(channel->secret);
    d.words[1] = htole64(request);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&d.header);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    return sendmsg(channel->socket, &d.header, MSG_NOSIGNAL) >= 0;
}

fl_status fl_lease_receive(const fl_lease_channel *channel, uint64_t request, int *descriptor,
                           fl_error *err)
{
    for (int skipped = 0; skipped < MAX_SKIPPED; skipped++) {
        datagram d;
        init_datagram(&d);
        if (recvmsg(channel->socket, &d.header, MSG_CMSG_CLOEXEC) < 0)
            break;
        *descriptor = -1;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&d.header);
        if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
            memcpy(descriptor, CMSG_DATA(rights), sizeof *descriptor);
        if (le64toh(d.words[0]) == channel->secret && le64toh(d.words[1]) == request)
            return *descriptor >= 0 ? FL_OK
                                    : fl_fail(err, FL_ERR_IO,
                                              "too many open files to take a batch; see ulimit -n");
        fl_close(descriptor);
    }
    return fl_fail(err, FL_ERR_PROTOCOL, "a batch's shared memory did not arrive");
}
