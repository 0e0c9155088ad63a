#include "pipeline/protocol/endpoint.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "pipeline/protocol/lease.h"
#include "pipeline/support/text.h"

enum { SCHEME_LENGTH = sizeof "tcp://" - 1 };

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static fl_status from_path(const char *path, fl_endpoint *endpoint, fl_error *err)
{
    size_t limit = sizeof((struct sockaddr_un *)0)->sun_path - 1;
    if (*path == '\0' || *path == '@' || *path == '*')
        return fl_fail(err, FL_ERR_VALUE, "ipc://%s does not name a file", path);
    if (strlen(path) > limit)
        return fl_fail(err, FL_ERR_VALUE, "the socket's path, %s, is longer than %zu bytes", path,
                       limit);
    /* Prefer an absolute path, which stays valid after a chdir, if it fits a socket's address. */
    char folder[PATH_MAX];
    if (*path != '/' && getcwd(folder, sizeof folder) && strlen(folder) + 1 + strlen(path) <= limit)
        snprintf(endpoint->url, sizeof endpoint->url, "ipc://%.*s/%.*s", (int)limit, folder,
                 (int)limit, path);
    else
        snprintf(endpoint->url, sizeof endpoint->url, "ipc://%.*s", (int)limit, path);
    return FL_OK;
}

static fl_status make_private_folder(const char *folder, fl_error *err)
{
    struct stat info;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &info) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot make %s: %m; set FEEDLINE_RUNTIME_DIR", folder);
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 077))
        return fl_fail(err, FL_ERR_REFUSED,
                       "%s must be a folder of yours with mode 700; fix it, or set "
                       "FEEDLINE_RUNTIME_DIR",
                       folder);
    return FL_OK;
}

fl_status fl_endpoint_make_folder(const fl_endpoint *endpoint, fl_error *err)
{
    assert(fl_endpoint_path(endpoint));
    fl_endpoint copy = *endpoint;
    return make_private_folder(dirname(copy.url + SCHEME_LENGTH), err);
}

/* Not XDG_RUNTIME_DIR, which vanishes at logout and is often wrong inside a scheduler's job. */
static fl_status in_runtime_folder(const char *name, fl_endpoint *endpoint, fl_error *err)
{
    char usual[64], path[PATH_MAX];
    snprintf(usual, sizeof usual, "/tmp/feedline-%u", (unsigned)geteuid());
    const char *chosen = getenv("FEEDLINE_RUNTIME_DIR");
    const char *folder = chosen && *chosen ? chosen : usual;
    FL_TRY(make_private_folder(folder, err));
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return from_path(path, endpoint, err);
}

static fl_status from_tcp(const char *text, fl_endpoint *endpoint, fl_error *err)
{
    const char *host = text + SCHEME_LENGTH, *port = strrchr(host, ':');
    int64_t number;
    if (!port || port == host || strlen(text) >= sizeof endpoint->url ||
        (strcmp(port, ":*") != 0 && (!fl_text_to_count(port + 1, &number) || number > UINT16_MAX)))
        return fl_fail(err, FL_ERR_VALUE, "'%s' is not tcp://HOST:PORT", text);
    /* ZeroMQ binds to addresses and interfaces, but not to names. */
    if (starts_with(host, "localhost:"))
        snprintf(endpoint->url, sizeof endpoint->url, "tcp://127.0.0.1%s", port);
    else
        snprintf(endpoint->url, sizeof endpoint->url, "%s", text);
    return FL_OK;
}

fl_status fl_endpoint_parse(const char *text, fl_endpoint *endpoint, fl_error *err)
{
    if (strcmp(text, "local") == 0)
        return in_runtime_folder("local.sock", endpoint, err);
    if (starts_with(text, "ipc://"))
        return from_path(text + SCHEME_LENGTH, endpoint, err);
    if (starts_with(text, "tcp://"))
        return from_tcp(text, endpoint, err);
    return fl_fail(err, FL_ERR_VALUE,
                   "the endpoint '%s' is not local, ipc://PATH or tcp://HOST:PORT", text);
}

fl_status fl_endpoint_private(uint64_t shared_key, fl_endpoint *endpoint, fl_error *err)
{
    uint64_t unique;
    FL_TRY(fl_random_number(&unique, err));
    char name[64];
    if (shared_key)
        snprintf(name, sizeof name, FL_PRIVATE_SOCKET_PREFIX "job-%016" PRIx64 ".sock", shared_key);
    else
        snprintf(name, sizeof name, FL_PRIVATE_SOCKET_PREFIX "%d-%08" PRIx32 ".sock", (int)getpid(),
                 (uint32_t)unique);
    return in_runtime_folder(name, endpoint, err);
}

const char *fl_endpoint_path(const fl_endpoint *endpoint)
{
    return starts_with(endpoint->url, "ipc://") ? endpoint->url + SCHEME_LENGTH : NULL;
}

fl_status fl_endpoint_check_access(const fl_endpoint *endpoint, fl_error *err)
{
    const char *path = fl_endpoint_path(endpoint);
    if (path && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 && errno == EACCES)
        return fl_fail(err, FL_ERR_REFUSED,
                       "permission denied: this user needs write access to the socket, and access "
                       "to its folders; start the daemon with a umask that allows that");
    return FL_OK;
}

bool fl_endpoint_is_local(const fl_endpoint *endpoint)
{
    if (fl_endpoint_path(endpoint))
        return true;
    char host[FL_ENDPOINT_SIZE];
    const char *start = endpoint->url + SCHEME_LENGTH;
    snprintf(host, sizeof host, "%.*s", (int)(strrchr(start, ':') - start), start);
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcmp(host, "[::1]") == 0 || strcmp(host, "lo") == 0;
}

bool fl_endpoint_is_ipv6(const fl_endpoint *endpoint)
{
    return !fl_endpoint_path(endpoint) && strchr(endpoint->url, '[');
}
