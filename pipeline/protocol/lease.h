/* The Unix datagram socket over which a daemon passes a slot's descriptor to a client on its host.
 * The client owns the socket and names it in its hello. The name is abstract, so no file is left
 * behind; anyone on the host can see it, so each datagram carries a secret from the hello. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/base/status.h"

typedef struct {
    int socket; /* -1 if there is none */
    uint64_t name, secret;
} fl_lease_channel;

/* The client's end, with a new name and secret. */
fl_status fl_lease_listen(fl_lease_channel *channel, fl_error *err);

/* The daemon's end. Its socket is -1 if the client is on another host. */
fl_lease_channel fl_lease_connect(uint64_t name, uint64_t secret);

/* For the client, once welcomed. It shuts out other senders, and lifts the kernel's limit on
 * queued datagrams, which is often 10. It does nothing if the daemon is on another host. */
void fl_lease_connect_back(const fl_lease_channel *channel);

/* Never blocks; false if the descriptor could not be passed. */
bool fl_lease_send(const fl_lease_channel *channel, uint64_t request, int descriptor);

/* Takes the descriptor that was sent for the request, which precedes the batch's message. */
fl_status fl_lease_receive(const fl_lease_channel *channel, uint64_t request, int *descriptor,
                           fl_error *err);

/* From the kernel, and not 0. */
fl_status fl_random_number(uint64_t *number, fl_error *err);
