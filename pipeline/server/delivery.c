#include "pipeline/server/delivery.h"

#include <stdlib.h>

#include "pipeline/protocol/socket.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

/* A batch whose chunks libzmq reads straight from the slot. */
struct fl_sending {
    atomic_int chunks_held;
    int event;
    fl_slot *slot;
    fl_session *session; /* NULL once it has ended */
    size_t bytes;
    LIST_ENTRY(fl_sending) link;
};

static void send_to(const fl_delivery *delivery, fl_session *session, const fl_message *message,
                    zmq_msg_t *payload)
{
    session->gone = session->gone ||
                    !fl_socket_send(delivery->router, fl_session_peer(session), message, payload);
}

void fl_deliver_message(const fl_delivery *delivery, fl_session *session, const fl_message *message)
{
    send_to(delivery, session, message, NULL);
}

bool fl_send_error(void *router, fl_bytes peer, uint64_t id, const fl_error *error)
{
    char text[2 * FL_MESSAGE_SIZE];
    fl_message message = {.type = FL_FAILURE,
                          .id = id,
                          .status = error->status,
                          .text = fl_text_escape(error->message, text, sizeof text)};
    return fl_socket_send(router, peer, &message, NULL);
}

void fl_deliver_error(const fl_delivery *delivery, fl_session *session, uint64_t id,
                      const fl_error *error)
{
    session->gone |= !fl_send_error(delivery->router, fl_session_peer(session), id, error);
}

static void announce(const fl_delivery *delivery, const fl_request *request, const fl_slot *slot,
                     bool leased)
{
    fl_message batch = {
        .type = FL_BATCH, .id = request->id, .slot = leased, .manifest = &slot->job->manifest};
    fl_deliver_message(delivery, request->session, &batch);
}

static bool lend(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    const fl_lease_channel *channel = &request->session->leases;
    if (!request->takes_lease || channel->socket < 0 || !fl_slots_can_lease(delivery->slots, slot))
        return false;
    int lease = fl_memfd_lease(&slot->memory);
    bool lent = lease >= 0 && fl_lease_send(channel, request->id, lease);
    fl_close(&lease);
    if (lent) {
        slot->leased = true;
        delivery->leases++;
        announce(delivery, request, slot, true);
    }
    return lent;
}

static void let_go_of_chunk(void *data, void *context)
{
    (void)data;
    fl_sending *sending = context;
    /* libzmq's queue orders this after the sender too, but ThreadSanitizer cannot see into it. */
    (void)atomic_load(&sending->chunks_held);
    int event = sending->event; /* the last release lets another thread free `sending` */
    if (atomic_fetch_sub(&sending->chunks_held, 1) == 1)
        fl_event_raise(event);
}

static void send_chunk(const fl_delivery *delivery, fl_sending *sending, uint64_t id, size_t offset)
{
    zmq_msg_t payload;
    size_t size = FL_MIN(sending->bytes - offset, FL_CHUNK_BYTES);
    uint8_t *data = sending->slot->memory.data + offset;
    if (zmq_msg_init_data(&payload, data, size, let_go_of_chunk, sending) != 0) {
        sending->session->gone = true;
        return;
    }
    atomic_fetch_add(&sending->chunks_held, 1);
    fl_message chunk = {.type = FL_CHUNK, .id = id, .offset = offset};
    send_to(delivery, sending->session, &chunk, &payload);
    zmq_msg_close(&payload);
}

static void send_copy(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    fl_session *session = request->session;
    fl_sending *sending = malloc(sizeof *sending);
    if (!sending) {
        fl_deliver_error(delivery, session, request->id,
                         &(fl_error){FL_ERR_MEMORY, "out of memory"});
        return;
    }
    /* The one hold that it starts with is this function's own. */
    *sending = (fl_sending){1, delivery->event, slot, session, slot->job->manifest.bytes};
    LIST_INSERT_HEAD(&delivery->sendings, sending, link);
    slot->sendings++;
    session->unsent_bytes += sending->bytes;
    delivery->copies++;
    announce(delivery, request, slot, false);
    for (size_t offset = 0; offset < sending->bytes && !session->gone; offset += FL_CHUNK_BYTES)
        send_chunk(delivery, sending, request->id, offset);
    let_go_of_chunk(NULL, sending);
}

static void count_delivery(const fl_request *request, fl_slot *slot, bool copied)
{
    const fl_job *job = slot->job;
    fl_delivery_record delivery = {.slice = job->slice,
                                   .bytes = (int64_t)job->manifest.bytes,
                                   .asked_at = request->asked_at,
                                   .copied = copied,
                                   .shared = slot->delivered};
    for (uint64_t row = 0; row < job->slice.count; row++)
        delivery.images += job->rows[row].valid;
    fl_trainer_receive(&request->session->trainer, &delivery);
    slot->delivered = true;
}

void fl_deliver_batch(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    slot->last_used = fl_now();
    if (slot->job->failed) {
        fl_deliver_error(delivery, request->session, request->id, &slot->job->error);
        return;
    }
    bool lent = lend(delivery, request, slot);
    if (!lent)
        send_copy(delivery, request, slot);
    if (!request->session->gone)
        count_delivery(request, slot, !lent);
}

void fl_delivery_reap(fl_delivery *delivery)
{
    for (fl_sending *sending = LIST_FIRST(&delivery->sendings), *next; sending; sending = next) {
        next = LIST_NEXT(sending, link);
        if (sending->chunks_held > 0)
            continue;
        sending->slot->sendings--;
        if (sending->session)
            sending->session->unsent_bytes -= sending->bytes;
        LIST_REMOVE(sending, link);
        free(sending);
    }
}

void fl_delivery_forget(fl_delivery *delivery, const fl_session *session)
{
    fl_sending *sending;
    LIST_FOREACH (sending, &delivery->sendings, link)
        if (sending->session == session)
            sending->session = NULL;
}
