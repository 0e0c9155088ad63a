/* Endpoints as people write them: local, ipc://PATH and tcp://HOST:PORT. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/base/status.h"

enum { FL_ENDPOINT_SIZE = 320 };

#define FL_PRIVATE_SOCKET_PREFIX "private-"

typedef struct {
    char url[FL_ENDPOINT_SIZE]; /* as ZeroMQ takes it */
} fl_endpoint;

/* Makes a socket's path absolute, if that fits in the 107 bytes of an address. */
fl_status fl_endpoint_parse(const char *text, fl_endpoint *endpoint, fl_error *err);

/* An endpoint for a daemon that a trainer starts itself, in the same folder as `local`. With a
 * `shared_key` of 0 it is unique. Otherwise all who give that key get the same endpoint. */
fl_status fl_endpoint_private(uint64_t shared_key, fl_endpoint *endpoint, fl_error *err);

/* Makes a private endpoint's folder again, if it has gone. */
fl_status fl_endpoint_make_folder(const fl_endpoint *endpoint, fl_error *err);

/* The socket's file, or NULL for TCP. */
const char *fl_endpoint_path(const fl_endpoint *endpoint);

/* Fails if the permissions of a socket's file shut this user out. ZeroMQ would retry in silence. */
fl_status fl_endpoint_check_access(const fl_endpoint *endpoint, fl_error *err);

/* Whether only this host can reach it. */
bool fl_endpoint_is_local(const fl_endpoint *endpoint);

/* An IPv6 endpoint needs the socket option ZMQ_IPV6. */
bool fl_endpoint_is_ipv6(const fl_endpoint *endpoint);
