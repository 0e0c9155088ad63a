#include "pipeline/server/delivery.h"

#include <assert.h>
#include <stdlib.h>

#include "pipeline/protocol/socket.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

/* A batch whose chunks libzmq reads straight from the slot. */
struct fl_transfer {
    atomic_int references; /* one for each chunk that libzmq holds */
    fl_delivery *delivery;
    fl_slot *slot;
    fl_session *session; /* NULL once it has ended */
    size_t bytes;
    LIST_ENTRY(fl_transfer) in_session;
    fl_transfer *next_finished;
};

static void send_to(const fl_delivery *delivery, fl_session *session, const fl_message *message,
                    zmq_msg_t *payload)
{
    if (!session->gone &&
        !fl_socket_send(delivery->router, fl_session_peer(session), message, payload))
        fl_session_set_gone(session);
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
    if (!fl_send_error(delivery->router, fl_session_peer(session), id, error))
        fl_session_set_gone(session);
}

static void send_batch_header(const fl_delivery *delivery, const fl_request *request,
                              const fl_slot *slot, bool leased)
{
    fl_message batch = {.type = FL_BATCH,
                        .id = request->id,
                        .slot = leased,
                        .manifest = &slot->job->manifest,
                        .packet_manifest = slot->job->packet_manifest};
    fl_deliver_message(delivery, request->session, &batch);
}

/* Returns false, having sent nothing, if the batch must be copied instead. */
static bool send_lease(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    const fl_lease_channel *channel = &request->session->leases;
    if (!request->takes_lease || channel->socket < 0 || !fl_slots_can_lease(delivery->slots, slot))
        return false;
    int lease = fl_memfd_lease(&slot->memory);
    bool leased = lease >= 0 && fl_lease_send(channel, request->id, lease);
    fl_close(&lease);
    if (leased) {
        fl_slots_mark_leased(delivery->slots, slot);
        delivery->leases++;
        send_batch_header(delivery, request, slot, true);
    }
    return leased;
}

/* libzmq calls this, on any of its threads, when it has finished with a chunk. */
static void release_chunk(void *data, void *context)
{
    (void)data;
    fl_transfer *transfer = context;
    /* This load is for ThreadSanitizer, which cannot see that libzmq's queue already orders this
     * call after the send. */
    (void)atomic_load(&transfer->references);
    if (atomic_fetch_sub(&transfer->references, 1) > 1)
        return;
    fl_delivery *delivery = transfer->delivery; /* once it is pushed, `transfer` may be freed */
    fl_transfer *top = delivery->finished;
    do
        transfer->next_finished = top;
    while (!atomic_compare_exchange_weak(&delivery->finished, &top, transfer));
    fl_event_raise(delivery->event);
}

static void set_unsent_bytes(fl_session *session, size_t bytes)
{
    session->unsent_bytes = bytes;
    fl_timer_set(&session->trainer.sending, bytes > 0);
    fl_session_changed(session);
}

static void send_chunk(const fl_delivery *delivery, fl_transfer *transfer, uint64_t id,
                       size_t offset)
{
    zmq_msg_t payload;
    size_t size = FL_MIN(transfer->bytes - offset, FL_CHUNK_BYTES);
    uint8_t *data = transfer->slot->memory.data + offset;
    if (zmq_msg_init_data(&payload, data, size, release_chunk, transfer) != 0) {
        fl_session_set_gone(transfer->session);
        return;
    }
    atomic_fetch_add(&transfer->references, 1);
    fl_message chunk = {.type = FL_CHUNK, .id = id, .offset = offset};
    send_to(delivery, transfer->session, &chunk, &payload);
    zmq_msg_close(&payload);
}

static void send_copy(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    fl_session *session = request->session;
    fl_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) {
        fl_deliver_error(delivery, session, request->id,
                         &(fl_error){FL_ERR_MEMORY, "out of memory"});
        return;
    }
    /* This function holds one reference, so that the count cannot reach 0 between two chunks. */
    *transfer = (fl_transfer){.references = 1,
                              .delivery = delivery,
                              .slot = slot,
                              .session = session,
                              .bytes = slot->job->manifest.bytes};
    LIST_INSERT_HEAD(&session->transfers, transfer, in_session);
    delivery->transfers++;
    slot->transfers++;
    set_unsent_bytes(session, session->unsent_bytes + transfer->bytes);
    delivery->copies++;
    send_batch_header(delivery, request, slot, false);
    for (size_t offset = 0; offset < transfer->bytes && !session->gone; offset += FL_CHUNK_BYTES)
        send_chunk(delivery, transfer, request->id, offset);
    release_chunk(NULL, transfer);
}

static void count_delivery(const fl_request *request, fl_slot *slot, bool copied)
{
    const fl_job *job = slot->job;
    fl_delivered_batch batch = {.slice = job->slice,
                                .bytes = (int64_t)job->manifest.bytes,
                                .requested_at = request->requested_at,
                                .copied = copied,
                                .shared = slot->delivered};
    for (uint64_t row = 0; row < job->slice.count; row++)
        batch.images += job->rows[row].valid;
    fl_trainer_count_batch(&request->session->trainer, &batch);
    slot->delivered = true;
}

void fl_deliver_batch(fl_delivery *delivery, const fl_request *request, fl_slot *slot)
{
    assert(slot->job && !slot->running);
    slot->last_used = fl_now();
    if (slot->job->failed) {
        fl_deliver_error(delivery, request->session, request->id, &slot->job->error);
        return;
    }
    bool leased = send_lease(delivery, request, slot);
    if (!leased)
        send_copy(delivery, request, slot);
    if (!request->session->gone)
        count_delivery(request, slot, !leased);
}

void fl_delivery_reap(fl_delivery *delivery)
{
    fl_transfer *transfer = atomic_exchange(&delivery->finished, NULL);
    for (fl_transfer *next; transfer; transfer = next) {
        next = transfer->next_finished;
        transfer->slot->transfers--;
        delivery->transfers--;
        if (transfer->session) {
            set_unsent_bytes(transfer->session, transfer->session->unsent_bytes - transfer->bytes);
            LIST_REMOVE(transfer, in_session);
        }
        free(transfer);
    }
}

void fl_delivery_detach_session(fl_session *session)
{
    fl_transfer *transfer;
    LIST_FOREACH (transfer, &session->transfers, in_session)
        transfer->session = NULL;
}
