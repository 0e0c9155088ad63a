/* The Unix datagram socket over which a daemon passes a lease, the descriptor of a batch's shared
 * memory, to a client on the same host. ZeroMQ cannot carry descriptors. server/memfd.h explains
 * how a lease ends.
 *
 *     client                                             daemon
 *     fl_lease_listen        -- hello: name, secret -->  fl_lease_connect
 *     fl_lease_connect_back  <-- welcome --------------
 *                            <== secret, id, lease ====  fl_lease_send (on this socket)
 *     fl_lease_receive       <-- batch: id ------------
 *
 * The datagram is sent before its `batch` message, so receiving never has to wait. The socket's
 * name is abstract, so no file is left behind. Anyone on the host can see the name, so each
 * datagram carries the secret from the hello. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/base/status.h"
#include "pipeline/support/clock.h"

/* libfeedline keeps its mapping of a slot for this long after a lease, unless the batch is so small
 * that mapping it anew is as cheap. The daemon therefore gives a client the same slots again. */
#define FL_MAPPING_KEPT (2 * FL_SECOND)
enum { FL_MIN_KEPT_BYTES = 512 << 10 };

typedef struct {
    int socket; /* -1 if there is none */
    uint64_t name, secret;
} fl_lease_channel;

/* The client's end, with a new name and secret. */
fl_status fl_lease_listen(fl_lease_channel *channel, fl_error *err);

/* The daemon's end. Its socket is -1 if the client is on another host. */
fl_lease_channel fl_lease_connect(uint64_t name, uint64_t secret);

/* The client calls this after the welcome. It shuts out other senders, and lifts the kernel's limit
 * on queued datagrams, which is often 10. It does nothing if the daemon is on another host. */
void fl_lease_connect_back(const fl_lease_channel *channel);

/* Never blocks; false if the descriptor could not be passed. */
bool fl_lease_send(const fl_lease_channel *channel, uint64_t request, int descriptor);

/* Takes the descriptor that was sent for the request, and closes any that precede it. */
fl_status fl_lease_receive(const fl_lease_channel *channel, uint64_t request, int *descriptor,
                           fl_error *err);

/* Opens the descriptor's file anew, or returns -1. A flock belongs to an open file, so the result
 * has none, where a duplicate would share it. */
int fl_reopen_to_read(int descriptor);

/* A random number from the kernel. It is never 0. */
fl_status fl_random_number(uint64_t *number, fl_error *err);
