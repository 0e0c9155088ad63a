#include "pipeline/monitor/web/http.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "pipeline/monitor/web/metrics.h"
#include "pipeline/monitor/web/page.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { MAX_CONNECTIONS = 64, IDLE_SECONDS = 10, HOST_SIZE = 256, PORT_SIZE = 8 };

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define POLICY                                                                    \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
    "connect-src 'self'; img-src data:"

struct fl_http {
    struct MHD_Daemon *daemon;
    char url[HOST_SIZE + 32];
    bool insecure;
    char listen_name[HOST_SIZE], machine_name[HOST_SIZE];
    int64_t deadline;
    const fl_http_source *source; /* during a run */
};

/* Takes the body, which is NULL if memory ran out. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type,
                             char *body)
{
    struct MHD_Response *response =
        body ? MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_COPY) : NULL;
    free(body);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "Content-Security-Policy", POLICY);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result route(const fl_http_source *source, struct MHD_Connection *connection,
                             const char *path)
{
    if (strcmp(path, "/") == 0)
        return reply(connection, MHD_HTTP_OK, "text/html; charset=utf-8", strdup(fl_page));
    if (strcmp(path, "/healthz") == 0)
        return reply(connection, MHD_HTTP_OK, PLAIN_TEXT, strdup("ok\n"));
    bool wants_metrics = strcmp(path, "/metrics") == 0;
    if (!wants_metrics && strcmp(path, "/stats") != 0)
        return reply(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
                     strdup("The paths are /, /stats, /metrics and /healthz.\n"));
    json_t *stats = source->stats(source->context);
    char *body = wants_metrics ? fl_metrics_new(source->monitor, stats) : fl_stats_dump(stats);
    json_decref(stats);
    const char *type = wants_metrics ? PLAIN_TEXT "; version=0.0.4" : "application/json";
    return reply(connection, MHD_HTTP_OK, type, body);
}

/* The host of HOST or HOST:PORT, without the brackets of an IPv6 address or a name's final dot. */
static void copy_host(const char *authority, char host[HOST_SIZE])
{
    bool brackets = authority[0] == '[';
    const char *start = authority + brackets;
    size_t length = strcspn(start, brackets ? "]" : ":");
    length -= length > 0 && start[length - 1] == '.';
    /* A name that does not fit becomes empty, since a truncated one could match an allowed name. */
    snprintf(host, HOST_SIZE, "%.*s", length < HOST_SIZE ? (int)length : 0, start);
}

static bool is_localhost(const char *host)
{
    const char *dot = strrchr(host, '.');
    return strcasecmp(dot ? dot + 1 : host, "localhost") == 0;
}

/* A web page can point its own name at 127.0.0.1 and then read from us (DNS rebinding), but the
 * browser still sends that name as the Host. An address cannot be rebound. The port is not checked,
 * since a tunnel changes it. */
static bool is_addressed_to_us(const fl_http *http, struct MHD_Connection *connection)
{
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    if (http->insecure || !header) /* every browser sends one */
        return true;
    char host[HOST_SIZE];
    struct in6_addr address;
    copy_host(header, host);
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1 ||
           is_localhost(host) ||
           (*host && (strcasecmp(host, http->listen_name) == 0 ||
                      strcasecmp(host, http->machine_name) == 0));
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **seen)
{
    (void)version, (void)upload;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
                     strdup("This server is read-only.\n"));
    /* libmicrohttpd closes the connection if we reply before the whole request has been read. */
    if (!*seen || *upload_size > 0) {
        *seen = context;
        *upload_size = 0;
        return MHD_YES;
    }
    const fl_http *http = context;
    if (!is_addressed_to_us(http, connection))
        return reply(connection, MHD_HTTP_FORBIDDEN, PLAIN_TEXT,
                     strdup("The request names another host. Use localhost or an IP address, or "
                            "start the daemon with --insecure.\n"));
    return route(http->source, connection, path);
}

static fl_status resolve(const char *address, struct addrinfo **found, fl_error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || colon == address || !fl_text_to_count(colon + 1, &port) || port > UINT16_MAX)
        return fl_fail(err, FL_ERR_VALUE, "--http takes HOST:PORT, as in 127.0.0.1:9100, not '%s'",
                       address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    char host[HOST_SIZE];
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    /* localhost may resolve to ::1 first, but most clients try 127.0.0.1. */
    struct addrinfo hints = {.ai_family = strcmp(host, "localhost") == 0 ? AF_INET : AF_UNSPEC,
                             .ai_socktype = SOCK_STREAM};
    int code = getaddrinfo(host, colon + 1, &hints, found);
    if (code != 0)
        return fl_fail(err, FL_ERR_VALUE, "--http cannot use '%s': %s", host, gai_strerror(code));
    return FL_OK;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    in_addr_t ipv4 = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return ipv4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* We open the socket ourselves, because libmicrohttpd would not say why it cannot bind. */
static fl_status listen_at(const char *address, struct addrinfo *place, int *listener,
                           fl_error *err)
{
    *listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*listener < 0 ||
        setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(*listener, place->ai_addr, place->ai_addrlen) != 0 ||
        listen(*listener, SOMAXCONN) != 0 ||
        getsockname(*listener, place->ai_addr, &place->ai_addrlen) != 0)
        return fl_fail(err, FL_ERR_REFUSED, "cannot listen on %s: %m", address);
    return FL_OK;
}

static fl_status start(fl_http *http, const char *address, struct addrinfo *place, bool insecure,
                       fl_error *err)
{
    if (!insecure && !is_loopback(place->ai_addr))
        return fl_fail(err, FL_ERR_VALUE,
                       "--http %s would show other hosts the names of files and trainers; use "
                       "127.0.0.1, or --insecure on a network that you trust",
                       address);
    int listener;
    if (listen_at(address, place, &listener, err) != FL_OK) {
        fl_close(&listener);
        return err->status;
    }
    http->insecure = insecure;
    copy_host(address, http->listen_name);
    gethostname(http->machine_name, sizeof http->machine_name - 1);
    char port[PORT_SIZE] = "";
    getnameinfo(place->ai_addr, place->ai_addrlen, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    snprintf(http->url, sizeof http->url, "http://%.*s:%s/", (int)(strrchr(address, ':') - address),
             address, port);
    http->daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    return http->daemon ? FL_OK : fl_fail(err, FL_ERR_IO, "cannot serve HTTP on %s: %m", address);
}

fl_status fl_http_new(const char *address, bool insecure, fl_http **http, fl_error *err)
{
    *http = NULL;
    struct addrinfo *found;
    FL_TRY(resolve(address, &found, err));
    *http = calloc(1, sizeof **http);
    fl_status status = *http ? start(*http, address, found, insecure, err) : fl_fail_memory(err);
    freeaddrinfo(found);
    if (status != FL_OK)
        fl_http_destroy(http);
    return status;
}

void fl_http_destroy(fl_http **http)
{
    if (*http && (*http)->daemon)
        MHD_stop_daemon((*http)->daemon);
    free(*http);
    *http = NULL;
}

const char *fl_http_url(const fl_http *http)
{
    return http->url;
}

int fl_http_descriptor(const fl_http *http)
{
    return MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int64_t fl_http_deadline(const fl_http *http)
{
    return http->deadline;
}

void fl_http_run(fl_http *http, const fl_http_source *source)
{
    http->source = source;
    MHD_run(http->daemon);
    http->source = NULL;
    /* Run at least once a second. After reaching its limit of connections, libmicrohttpd resumes
     * listening only during a run. */
    MHD_UNSIGNED_LONG_LONG milliseconds = 1000;
    MHD_get_timeout(http->daemon, &milliseconds);
    http->deadline = fl_now() + (int64_t)FL_MIN(milliseconds, 1000) * FL_MILLISECOND;
}
