#include "pipeline/server/listener.h"

#include <assert.h>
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
#include "pipeline/protocol/keys.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* The socket file of an ipc endpoint */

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

/* A socket looks dead between bind and listen, so daemons that start together lock the folder and
 * take turns. If the folder cannot be locked, the daemon starts anyway. */
static bool lock_folder(DIR *folder)
{
    for (int tries = 0; flock(dirfd(folder), LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return false;
        fl_sleep(10 * FL_MILLISECOND);
    }
    return true;
}

static fl_status bind_and_listen(const struct sockaddr_un *address, int fd, int backlog,
                                 ino_t *inode, fl_error *err)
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

/* libzmq's own bind would delete whatever has the path, even a regular file or the socket of a live
 * daemon, so we give it a socket that already listens. This replaces only a socket that nobody
 * listens on. It also removes the sockets that killed private daemons left in the same folder. */
static fl_status listen_on_file(const char *path, int backlog, int *descriptor, ino_t *inode,
                                fl_error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    assert(strlen(path) < sizeof address.sun_path); /* fl_endpoint_parse checks this */
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    struct sockaddr_un copy = address;
    const char *folder_path = dirname(copy.sun_path);
    if ((*descriptor = new_socket()) < 0)
        return fl_fail(err, FL_ERR_IO, "cannot open a socket: %m");

    DIR *folder = opendir(folder_path);
    if (folder && lock_folder(folder))
        remove_dead_private_sockets(folder, folder_path);
    fl_status status = bind_and_listen(&address, *descriptor, backlog, inode, err);
    if (folder)
        closedir(folder);
    if (status != FL_OK)
        fl_close(descriptor);
    return status;
}

/* The ROUTER socket and its authentication */

/* The reply queue has room for all the chunks that a client can have requested, so a full queue
 * means that the client has stopped reading. */
enum { MAX_QUEUED_REPLIES = 1 << 16, MAX_QUEUED_REQUESTS = 4 * FL_MAX_IN_FLIGHT, BACKLOG = 1024 };

/* Encrypting a float32 image takes about half as long as making it, and even a plain copy to a
 * socket soon fills a thread. So there is one sender thread for every two workers. */
enum { WORKERS_PER_SENDER = 2 };

/* The positions of the frames in a ZAP request. */
enum { ZAP_REQUEST_ID = 1, ZAP_ADDRESS = 3, ZAP_CLIENT_KEY = 6 };

static fl_status open_zap_handler(fl_listener *listener, fl_error *err)
{
    fl_buffer allowed = {0};
    fl_status status = fl_keys_read_allowed(listener->keys, &allowed, err);
    fl_buffer_free(&allowed);
    FL_TRY(status);
    FL_TRY(fl_socket_new(listener->context, ZMQ_REP, -1, &listener->zap_handler, err));
    if (zmq_bind(listener->zap_handler, "inproc://zeromq.zap.01") != 0)
        return fl_fail(err, FL_ERR_IO, "cannot check keys: %s", zmq_strerror(errno));
    return fl_keys_secure_server(listener->keys, listener->router, err);
}

static fl_status bind_router(fl_listener *listener, fl_error *err)
{
    fl_endpoint *endpoint = &listener->endpoint;
    const char *path = fl_endpoint_path(endpoint);
    if (path) {
        int fd;
        FL_TRY(listen_on_file(path, BACKLOG, &fd, &listener->socket_file, err));
        fl_socket_set(listener->router, ZMQ_USE_FD, fd);
    }
    fl_socket_set(listener->router, ZMQ_IPV6, fl_endpoint_is_ipv6(endpoint));
    if (zmq_bind(listener->router, endpoint->url) != 0) {
        const char *reason = errno == ENODEV
                                 ? "give an address or interface of this host, not a name"
                                 : zmq_strerror(errno);
        return fl_fail(err, FL_ERR_REFUSED, "cannot listen on %s: %s", endpoint->url, reason);
    }
    if (!path)
        zmq_getsockopt(listener->router, ZMQ_LAST_ENDPOINT, endpoint->url,
                       &(size_t){sizeof endpoint->url});
    return FL_OK;
}

fl_status fl_listener_open(fl_listener *listener, const fl_listen_opts *opts, fl_error *err)
{
    assert(!listener->context);
    FL_TRY(fl_endpoint_parse(opts->endpoint, &listener->endpoint, err));
    if (!fl_endpoint_is_local(&listener->endpoint) && !opts->keys && !opts->insecure)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s would let other hosts read the dataset; give --keys DIR (see `feedline "
                       "keygen`), or --insecure on a network that you trust",
                       opts->endpoint);
    FL_TRY(fl_context_new(&listener->context, err));
    int senders = FL_MIN(opts->workers / WORKERS_PER_SENDER, FL_MAX_IO_THREADS);
    FL_TRY(fl_context_set_threads(listener->context, FL_MAX(senders, 1), err));
    FL_TRY(
        fl_socket_new(listener->context, ZMQ_ROUTER, FL_MAX_REQUEST_BYTES, &listener->router, err));
    fl_socket_set(listener->router, ZMQ_ROUTER_MANDATORY, 1);
    fl_socket_set(listener->router, ZMQ_SNDHWM, MAX_QUEUED_REPLIES);
    fl_socket_set(listener->router, ZMQ_RCVHWM, MAX_QUEUED_REQUESTS);
    fl_socket_set(listener->router, ZMQ_BACKLOG, BACKLOG);
    /* Frees what is queued for a host that vanished. */
    fl_socket_set(listener->router, ZMQ_TCP_KEEPALIVE, 1);
    if ((listener->keys = opts->keys))
        FL_TRY(open_zap_handler(listener, err));
    return bind_router(listener, err);
}

/* The file is read for each connection, so that a client can be added or removed without a
 * restart. */
static fl_zap_status check_key(const fl_listener *listener, fl_bytes key, const fl_log *log)
{
    fl_buffer allowed = {0};
    fl_error err;
    fl_zap_status status = FL_ZAP_DENIED;
    if (fl_keys_read_allowed(listener->keys, &allowed, &err) != FL_OK) {
        fl_log_line(log, "%s", err.message);
        status = FL_ZAP_CANNOT_CHECK;
    } else if (key.size == FL_KEY_BYTES) {
        for (size_t at = 0; at < allowed.size; at += FL_KEY_BYTES)
            if (memcmp(allowed.data + at, key.data, FL_KEY_BYTES) == 0)
                status = FL_ZAP_ALLOWED;
    }
    fl_buffer_free(&allowed);
    return status;
}

void fl_listener_authenticate(fl_listener *listener, const fl_log *log)
{
    fl_frames request;
    if (!listener->zap_handler || !fl_frames_receive(listener->zap_handler, &request))
        return;
    fl_zap_status status = check_key(listener, fl_frame(&request, ZAP_CLIENT_KEY), log);
    fl_bytes id = fl_frame(&request, ZAP_REQUEST_ID), from = fl_frame(&request, ZAP_ADDRESS);
    if (status == FL_ZAP_DENIED)
        fl_log_line(log, "refused a client at '%.*s': its key is not in %s/allowed", (int)from.size,
                    (const char *)from.data, listener->keys);
    char code[4];
    snprintf(code, sizeof code, "%d", (int)status);
    zmq_send(listener->zap_handler, "1.0", 3, ZMQ_SNDMORE);
    zmq_send(listener->zap_handler, id.data, id.size, ZMQ_SNDMORE);
    zmq_send(listener->zap_handler, code, 3, ZMQ_SNDMORE);
    zmq_send(listener->zap_handler, "", 0, ZMQ_SNDMORE); /* no status text, */
    zmq_send(listener->zap_handler, "", 0, ZMQ_SNDMORE); /* user */
    zmq_send(listener->zap_handler, "", 0, 0);           /* or metadata */
    fl_frames_close(&request);
}

void fl_listener_close(fl_listener *listener)
{
    const char *path = fl_endpoint_path(&listener->endpoint);
    struct stat info;
    if (listener->socket_file && lstat(path, &info) == 0 && info.st_ino == listener->socket_file)
        unlink(path);
    listener->socket_file = 0;
    fl_socket_destroy(&listener->router);
    fl_socket_destroy(&listener->zap_handler);
    fl_context_destroy(&listener->context);
}
