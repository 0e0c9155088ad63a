#include "clients/cli/watch.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "pipeline/protocol/daemon_lockfile.h"
#include "pipeline/protocol/keys.h"
#include "pipeline/protocol/lookup.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

/* A killed daemon leaves its socket's file behind, and ZeroMQ would keep trying it in silence. */
static bool is_listening(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool listening =
        probe >= 0 &&
        (connect(probe, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN);
    fl_close(&probe);
    return listening;
}

static bool belongs_to(const fl_endpoint *endpoint, int64_t trainer)
{
    char mark[64];
    snprintf(mark, sizeof mark, "/" FL_PRIVATE_SOCKET_PREFIX "%" PRId64 "-", trainer);
    return strstr(endpoint->url, mark) || fl_daemon_lockfile_lists(endpoint, (pid_t)trainer);
}

/* Finds the private daemons of the trainer with that PID, or of all trainers for -1. */
static void find_private(const char *folder, int64_t trainer, fl_watched *found)
{
    static const char prefix[] = FL_PRIVATE_SOCKET_PREFIX;
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        char text[PATH_MAX];
        snprintf(text, sizeof text, "ipc://%s/%s", folder, entries[i]->d_name);
        fl_endpoint *next = &found->at[found->count];
        if (found->count < FL_MAX_WATCHED &&
            strncmp(entries[i]->d_name, prefix, strlen(prefix)) == 0 &&
            fl_endpoint_parse(text, next, &(fl_error){0}) == FL_OK &&
            (trainer < 0 || belongs_to(next, trainer)))
            found->count += is_listening(fl_endpoint_path(next));
        free(entries[i]);
    }
    free(entries);
}

fl_status fl_watch_find(const char *wanted, fl_watched *found, fl_error *err)
{
    int64_t pid;
    bool by_pid = wanted && fl_text_to_count(wanted, &pid);
    FL_TRY(fl_endpoint_parse(wanted && !by_pid ? wanted : "local", found->at, err));
    found->count = wanted ? !by_pid : is_listening(fl_endpoint_path(found->at));
    if (found->count > 0)
        return FL_OK;

    char local[FL_ENDPOINT_SIZE];
    snprintf(local, sizeof local, "%s", fl_endpoint_path(found->at));
    const char *folder = dirname(local);
    find_private(folder, by_pid ? pid : -1, found);
    if (found->count > 0)
        return FL_OK;
    if (by_pid)
        return fl_fail(err, FL_ERR_IO, "process %s has no daemon of its own in %s", wanted, folder);
    return fl_fail(err, FL_ERR_IO, "no daemon is listening in %s; start one, or give its endpoint",
                   folder);
}

static fl_status parse_reply(fl_bytes frame, fl_arena *arena, json_t **stats, fl_error *err)
{
    fl_message reply;
    FL_TRY(fl_message_decode(frame, arena, &reply, err));
    if (reply.type == FL_FAILURE)
        return fl_fail(err, reply.status, "%s", reply.text);
    *stats = reply.type == FL_REPORT ? json_loads(reply.text, 0, NULL) : NULL;
    return *stats ? FL_OK : fl_fail(err, FL_ERR_PROTOCOL, "its answer holds no statistics");
}

static fl_status await_reply(void *socket, const fl_watch_opts *opts, json_t **stats, fl_error *err)
{
    zmq_pollitem_t items[] = {{.socket = socket, .events = ZMQ_POLLIN},
                              {.fd = opts->interrupt, .events = ZMQ_POLLIN}};
    if (zmq_poll(items, FL_COUNT(items), (long)(1000 * opts->timeout)) < 0 || items[1].revents)
        return FL_OK;
    fl_frames frames;
    if (!fl_frames_receive(socket, &frames))
        return fl_fail(err, FL_ERR_TIMEOUT,
                       "no answer within %g s; the daemon is absent, is still listing its dataset, "
                       "or %s",
                       opts->timeout, opts->keys ? "has other keys" : "needs --keys");
    fl_arena arena = {0};
    fl_status status = parse_reply(fl_frame(&frames, 0), &arena, stats, err);
    fl_arena_free(&arena);
    fl_frames_close(&frames);
    return status;
}

/* Asks at every address, since any of them may be the one where the daemon listens. A DEALER takes
 * its connections in turn, so each gets one question. */
static fl_status ask_addresses(void *socket, const fl_lookup *lookup, fl_error *err)
{
    const fl_endpoint *addresses;
    int count;
    FL_TRY(fl_lookup_addresses(lookup, &addresses, &count, err));
    for (int i = 0; i < count; i++) {
        fl_socket_set(socket, ZMQ_IPV6, fl_endpoint_is_ipv6(&addresses[i]));
        if (zmq_connect(socket, addresses[i].url) != 0)
            return fl_fail(err, FL_ERR_IO, "cannot connect: %s", zmq_strerror(errno));
    }
    for (int i = 0; i < count; i++)
        if (!fl_socket_send(socket, (fl_bytes){0}, &(fl_message){.type = FL_STATS}, NULL))
            return fl_fail(err, FL_ERR_IO, "cannot connect: %s", zmq_strerror(errno));
    return FL_OK;
}

/* False if the user has interrupted the wait. */
static bool await_lookup(const fl_lookup *lookup, const fl_watch_opts *opts)
{
    int64_t deadline = fl_now() + (int64_t)(opts->timeout * FL_SECOND);
    struct pollfd interrupt = {.fd = opts->interrupt, .events = POLLIN};
    while (!fl_lookup_is_done(lookup) && fl_now() < deadline)
        if (poll(&interrupt, 1, 1) != 0)
            return false;
    return true;
}

static fl_status ask(void *socket, const fl_endpoint *endpoint, const fl_watch_opts *opts,
                     json_t **stats, fl_error *err)
{
    if (opts->keys)
        FL_TRY(fl_keys_secure_client(opts->keys, socket, err));
    FL_TRY(fl_endpoint_check_access(endpoint, err));
    const char *path = fl_endpoint_path(endpoint);
    if (path && !is_listening(path))
        return fl_fail(err, FL_ERR_IO, "no daemon is listening");
    fl_lookup *lookup;
    FL_TRY(fl_lookup_start(endpoint, &lookup, err));
    bool interrupted = !await_lookup(lookup, opts);
    fl_status status =
        interrupted ? FL_OK
        : fl_lookup_is_done(lookup)
            ? ask_addresses(socket, lookup, err)
            : fl_fail(err, FL_ERR_TIMEOUT, "the lookup of its name has not ended within %g s",
                      opts->timeout);
    fl_lookup_release(&lookup);
    return status == FL_OK && !interrupted ? await_reply(socket, opts, stats, err) : status;
}

fl_status fl_watch_ask(const fl_endpoint *endpoint, const fl_watch_opts *opts, json_t **stats,
                       fl_error *err)
{
    *stats = NULL;
    void *context, *socket = NULL;
    FL_TRY(fl_context_new(&context, err));
    fl_status status = fl_socket_new(context, ZMQ_DEALER, FL_MAX_REPLY_BYTES, &socket, err);
    if (status == FL_OK && (status = ask(socket, endpoint, opts, stats, err)) != FL_OK)
        fl_error_context(err, "%s", endpoint->url);
    fl_socket_destroy(&socket);
    fl_context_destroy(&context);
    return status;
}
