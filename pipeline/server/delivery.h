/* Sends replies to clients. A batch goes out in one of two ways.
 *
 * As a lease, the client gets a read-only descriptor of the slot's memory and maps it, so nothing
 * is copied (see memfd.h). This needs a client on the same host that asked for a lease, and room in
 * the budget.
 *
 * Otherwise it is a transfer: a `batch` message and then `chunk` messages, which libzmq reads
 * straight from the slot on its own threads. The slot stays busy until libzmq has released every
 * chunk, even if the session has ended by then.
 *
 * Only the socket thread calls these functions, and none of them blocks. */
#pragma once

#include "pipeline/protocol/message.h"
#include "pipeline/server/slots.h"

typedef struct fl_transfer fl_transfer;

/* Starts zeroed, except for `router`, `slots` and `event`. */
typedef struct {
    void *router;
    fl_slots *slots;
    int event;                       /* an eventfd, raised when a transfer has finished */
    int transfers;                   /* that have not been reaped */
    _Atomic(fl_transfer *) finished; /* a stack, on which libzmq's threads push them */
    int64_t leases, copies;          /* batches delivered each way */
} fl_delivery;

/* The fl_deliver functions set the session's `gone` if its client cannot be reached. */

void fl_deliver_message(const fl_delivery *delivery, fl_session *session,
                        const fl_message *message);

/* `id` is the request's, or 0. */
void fl_deliver_error(const fl_delivery *delivery, fl_session *session, uint64_t id,
                      const fl_error *error);

/* The slot's job must have ended. If it failed, the client gets its error. */
void fl_deliver_batch(fl_delivery *delivery, const fl_request *request, fl_slot *slot);

/* Frees the transfers that have finished, so that their slots can be reused. */
void fl_delivery_reap(fl_delivery *delivery);

/* Call before freeing a session, since its transfers may outlive it. */
void fl_delivery_detach_session(fl_session *session);

/* Needs no session. Returns false if the peer cannot be reached. */
bool fl_send_error(void *router, fl_bytes peer, uint64_t id, const fl_error *error);
