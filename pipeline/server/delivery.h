/* Hands replies to clients: a batch as a lease on its slot, or else as chunks. */
#pragma once

#include "pipeline/protocol/message.h"
#include "pipeline/server/slots.h"

typedef struct fl_transfer fl_transfer;

/* Starts zeroed but for its first three members. */
typedef struct {
    void *router;
    fl_slots *slots;
    int event; /* raised, from libzmq's thread, when there is something to reap */
    LIST_HEAD(, fl_transfer) transfers;
    int64_t leases, copies; /* batches delivered each way */
} fl_delivery;

/* Each of these marks a session as gone if it cannot be reached. */

void fl_deliver_message(const fl_delivery *delivery, fl_session *session,
                        const fl_message *message);

/* `id` is the request's, or 0. */
void fl_deliver_error(const fl_delivery *delivery, fl_session *session, uint64_t id,
                      const fl_error *error);

/* The slot's job is done; if it failed, its error is the reply. */
void fl_deliver_batch(fl_delivery *delivery, const fl_request *request, fl_slot *slot);

/* Gives back the slots whose chunks have all left. */
void fl_delivery_reap(fl_delivery *delivery);

/* Before a session is freed. */
void fl_delivery_detach_session(fl_delivery *delivery, const fl_session *session);

/* For a peer without a session. */
bool fl_send_error(void *router, fl_bytes peer, uint64_t id, const fl_error *error);
