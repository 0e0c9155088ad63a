#include "pipeline/protocol/lookup.h"

#include <arpa/inet.h>
#include <assert.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/thread.h"

enum { MAX_ADDRESSES = 8 };

struct fl_lookup {
    atomic_int users; /* the caller and the thread */
    atomic_bool done; /* the thread writes the results before it sets this */
    fl_endpoint endpoint;
    char host[FL_ENDPOINT_SIZE];
    int host_start, host_end; /* in the endpoint's URL */
    fl_endpoint addresses[MAX_ADDRESSES];
    int count;
    fl_error error;
};

/* False if there is nothing to look up. ZeroMQ allows "tcp://SOURCE;HOST:PORT" too. */
static bool find_host_name(fl_lookup *lookup)
{
    const char *url = lookup->endpoint.url;
    if (fl_endpoint_path(&lookup->endpoint))
        return false;
    const char *source_end = strrchr(url, ';'), *end = strrchr(url, ':');
    const char *start = source_end && source_end < end ? source_end + 1 : url + strlen("tcp://");
    lookup->host_start = (int)(start - url);
    lookup->host_end = (int)(end - url);
    snprintf(lookup->host, sizeof lookup->host, "%.*s", (int)(end - start), start);
    return *start != '[' && *start != '*' &&
           inet_pton(AF_INET, lookup->host, &(struct in_addr){0}) != 1;
}

static void add_addresses(fl_lookup *lookup, const struct addrinfo *found, int family)
{
    const char *url = lookup->endpoint.url;
    for (; found && lookup->count < MAX_ADDRESSES; found = found->ai_next) {
        char number[NI_MAXHOST];
        if (found->ai_family != family || getnameinfo(found->ai_addr, found->ai_addrlen, number,
                                                      sizeof number, NULL, 0, NI_NUMERICHOST) != 0)
            continue;
        lookup->count +=
            snprintf(lookup->addresses[lookup->count].url, FL_ENDPOINT_SIZE,
                     family == AF_INET6 ? "%.*s[%s]%s" : "%.*s%s%s", lookup->host_start, url,
                     number, url + lookup->host_end) < FL_ENDPOINT_SIZE;
    }
}

static void *resolve(void *argument)
{
    fl_lookup *lookup = argument;
    struct addrinfo *found;
    int code =
        getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code == 0) {
        add_addresses(lookup, found, AF_INET);
        add_addresses(lookup, found, AF_INET6);
        freeaddrinfo(found);
    }
    if (lookup->count == 0)
        fl_fail(&lookup->error, FL_ERR_IO, "the name '%s' does not resolve: %s", lookup->host,
                gai_strerror(code ? code : EAI_NONAME));
    lookup->done = true;
    fl_lookup_release(&lookup);
    return NULL;
}

fl_status fl_lookup_start(const fl_endpoint *endpoint, fl_lookup **lookup, fl_error *err)
{
    fl_lookup *l = *lookup = calloc(1, sizeof *l);
    if (!l)
        return fl_fail_memory(err);
    l->endpoint = *endpoint;
    if (!find_host_name(l)) {
        l->users = 1;
        l->addresses[l->count++] = *endpoint;
        l->done = true;
        return FL_OK;
    }
    l->users = 2;
    pthread_t thread;
    if (fl_thread_start(&thread, "feedline-lookup", resolve, l, err) != FL_OK) {
        free(l);
        *lookup = NULL;
        return err->status;
    }
    pthread_detach(thread);
    return FL_OK;
}

void fl_lookup_release(fl_lookup **lookup)
{
    if (*lookup && atomic_fetch_sub(&(*lookup)->users, 1) == 1)
        free(*lookup);
    *lookup = NULL;
}

bool fl_lookup_is_done(const fl_lookup *lookup)
{
    return lookup->done;
}

fl_status fl_lookup_addresses(const fl_lookup *lookup, const fl_endpoint **addresses, int *count,
                              fl_error *err)
{
    assert(lookup->done);
    *addresses = lookup->addresses;
    if ((*count = lookup->count) > 0)
        return FL_OK;
    *err = lookup->error;
    return err->status;
}
