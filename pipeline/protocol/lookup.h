/* Turns the host name of a TCP endpoint into addresses, without making anything else wait.
 *
 * Given a name, libzmq calls getaddrinfo on the I/O thread that carries every connection, uses only
 * the first IPv4 address, and does not report a failure. So it is given only addresses. A call to
 * getaddrinfo cannot be cancelled, and therefore runs on a detached thread that may outlive the
 * caller's interest in it. */
#pragma once

#include "pipeline/protocol/endpoint.h"

typedef struct fl_lookup fl_lookup;

/* An endpoint without a host name needs no thread, and is its own only address. */
fl_status fl_lookup_start(const fl_endpoint *endpoint, fl_lookup **lookup, fl_error *err);

/* Never blocks. Clears the pointer, and is safe twice. */
void fl_lookup_release(fl_lookup **lookup);

bool fl_lookup_is_done(const fl_lookup *lookup);

/* The lookup must be done. Gives its addresses, IPv4 first, which last as long as the lookup. If
 * there is none, the error says why the name does not resolve. */
fl_status fl_lookup_addresses(const fl_lookup *lookup, const fl_endpoint **addresses, int *count,
                              fl_error *err);
