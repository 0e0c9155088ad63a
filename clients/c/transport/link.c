#include "clients/c/transport/link.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/c/gpu/device_batch.h"
#include "pipeline/protocol/keys.h"
#include "pipeline/protocol/socket.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

#define PING_INTERVAL FL_SECOND
#define SILENCE_LIMIT (5 * FL_SECOND)

/* A daemon with another key, one that dies during the handshake, and a forwarder with nothing
 * behind it all close the connection alike. So a mismatch of keys is reported only once handshakes
 * have failed for this long, and none has ever succeeded. */
#define KEY_MISMATCH_AFTER (2 * FL_SECOND)

/* Few, so that libzmq's buffers are reused while they are in cache. */
enum { QUEUED_CHUNKS = 8 };

enum { NAME_SIZE = 128 };

enum {
    KEY_EVENTS = ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL,
    WATCHED_EVENTS = KEY_EVENTS | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_DISCONNECTED,
};

static fl_status fail_zmq(const fl_link *link, fl_error *err)
{
    return fl_fail(err, FL_ERR_IO, "cannot connect to %s: %s", link->endpoint.url,
                   zmq_strerror(errno));
}

/* With `has_others`, an address that refuses the connection is given up at once, for the next. */
static fl_status connect_socket(fl_link *link, const fl_endpoint *address, bool has_others,
                                fl_error *err)
{
    link->leases.socket = -1;
    FL_TRY(fl_endpoint_check_access(address, err));
    FL_TRY(fl_socket_new(link->context, ZMQ_DEALER, FL_MAX_REPLY_BYTES, &link->socket, err));
    FL_TRY(fl_socket_new(link->context, ZMQ_PAIR, -1, &link->monitor, err));
    FL_TRY(fl_lease_listen(&link->leases, err));
    if (link->keys)
        FL_TRY(fl_keys_secure_client(link->keys, link->socket, err));
    fl_socket_set(link->socket, ZMQ_RCVHWM, QUEUED_CHUNKS);
    fl_socket_set(link->socket, ZMQ_IPV6, fl_endpoint_is_ipv6(address));
    char events[64];
    snprintf(events, sizeof events, "inproc://events-%" PRIx64, link->leases.name);
    int watched = WATCHED_EVENTS | (has_others ? ZMQ_EVENT_CONNECT_RETRIED : 0);
    if (zmq_socket_monitor(link->socket, events, watched) != 0 ||
        zmq_connect(link->monitor, events) != 0 || zmq_connect(link->socket, address->url) != 0)
        return fail_zmq(link, err);
    return FL_OK;
}

/* The name of this trainer in the daemon's statistics. */
static const char *trainer_name(char name[NAME_SIZE])
{
    const char *chosen = getenv("FEEDLINE_TRAINER_NAME");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    if (chosen && *chosen)
        snprintf(name, NAME_SIZE, "%s", chosen);
    else
        snprintf(name, NAME_SIZE, "%s:%d", host, (int)getpid());
    return name;
}

fl_status fl_link_find_address(fl_link *link, bool *found, fl_error *err)
{
    *found = false;
    if (!link->lookup) {
        link->tried_addresses = 0;
        FL_TRY(fl_lookup_start(&link->endpoint, &link->lookup, err));
    }
    if (!fl_lookup_is_done(link->lookup))
        return FL_OK;
    const fl_endpoint *addresses;
    fl_status status = fl_lookup_addresses(link->lookup, &addresses, &link->address_count, err);
    if ((*found = status == FL_OK))
        link->address = addresses[link->tried_addresses++];
    if (link->tried_addresses == link->address_count)
        fl_lookup_release(&link->lookup);
    return status;
}

fl_status fl_link_open(fl_link *link, fl_error *err)
{
    assert(!link->socket);
    if (connect_socket(link, &link->address, link->address_count > 1, err) != FL_OK) {
        fl_link_close(link);
        return err->status;
    }
    link->last_heard = link->last_ping = fl_now();
    char name[NAME_SIZE];
    fl_link_send(link, &(fl_message){.type = FL_HELLO,
                                     .name = trainer_name(name),
                                     .recipe = link->recipe,
                                     .packet_version = FL_PACKET_VERSION,
                                     .work_area = link->work_area,
                                     .slot_socket = link->leases.name,
                                     .slot_secret = link->leases.secret});
    return FL_OK;
}

void fl_link_close(fl_link *link)
{
    if (!link->socket)
        return;
    fl_link_send(link, &(fl_message){.type = FL_BYE});
    /* libzmq's thread would block on an event that nobody reads. */
    zmq_socket_monitor(link->socket, NULL, 0);
    fl_socket_destroy(&link->monitor);
    fl_socket_destroy(&link->socket);
    fl_close(&link->leases.socket);
    feedline_batch_release(&link->arriving);
    fl_arena_free(&link->arena);
}

void fl_link_destroy(fl_link *link)
{
    fl_link_close(link);
    fl_lookup_release(&link->lookup);
}

void fl_link_send(fl_link *link, const fl_message *message)
{
    fl_message stamped = *message;
    stamped.waited_for_transform = (uint64_t)fl_timer_read(&link->waits[FEEDLINE_WAIT_TRANSFORM]);
    stamped.waited_for_upload = (uint64_t)fl_timer_read(&link->waits[FEEDLINE_WAIT_UPLOAD]);
    stamped.waited_for_sample_transform =
        (uint64_t)fl_timer_read(&link->waits[FEEDLINE_WAIT_SAMPLE_TRANSFORM]);
    stamped.waited = (uint64_t)fl_timer_read(&link->waits[FL_WAIT_DAEMON]) +
                     stamped.waited_for_transform + stamped.waited_for_upload +
                     stamped.waited_for_sample_transform;
    if (!fl_socket_send(link->socket, (fl_bytes){0}, &stamped, NULL))
        link->last_heard = fl_now() - SILENCE_LIMIT;
}

static fl_link_event_kind lost(fl_link_event *event, const char *why)
{
    fl_fail(&event->error, FL_ERR_IO, "%s", why);
    return FL_LINK_LOST;
}

/* A failure releases the batch. */
static void note_packet(feedline_batch **batch, fl_link_event *event)
{
    const fl_manifest *tensors = event->message.packet_manifest;
    if (*batch && tensors && fl_batch_expect_packet(*batch, tensors, &event->error) != FL_OK)
        feedline_batch_release(batch);
}

static fl_link_event_kind on_batch(fl_link *link, fl_link_event *event)
{
    const fl_message *message = &event->message;
    if (link->arriving)
        return lost(event, "it began a batch inside another");
    if (!message->slot) {
        link->arriving_id = message->id;
        link->arrived_bytes = 0;
        fl_batch_allocate(link->pool, message->manifest, &link->arriving, &event->error);
        note_packet(&link->arriving, event);
        return link->arriving ? FL_LINK_PROGRESS : FL_LINK_ANSWER;
    }
    int descriptor = -1;
    if (fl_lease_receive(&link->leases, message->id, &descriptor, &event->error) == FL_OK)
        fl_batch_map(link->pool, message->manifest, descriptor, &event->batch, &event->error);
    fl_close(&descriptor);
    note_packet(&event->batch, event);
    return FL_LINK_ANSWER;
}

static fl_link_event_kind on_chunk(fl_link *link, fl_bytes payload, fl_link_event *event)
{
    feedline_batch *batch = link->arriving;
    if (!batch)
        return FL_LINK_PROGRESS; /* there was no memory for this batch, so skip its chunks */
    if (event->message.id != link->arriving_id || event->message.offset != link->arrived_bytes ||
        payload.size > batch->manifest.bytes - link->arrived_bytes)
        return lost(event, "it sent a chunk out of place");
    memcpy(batch->data + link->arrived_bytes, payload.data, payload.size);
    link->arrived_bytes += payload.size;
    if (link->arrived_bytes < batch->manifest.bytes)
        return FL_LINK_PROGRESS;
    event->batch = batch;
    link->arriving = NULL;
    return FL_LINK_ANSWER;
}

static fl_link_event_kind on_message(fl_link *link, fl_frames *frames, fl_link_event *event)
{
    fl_message *message = &event->message;
    link->last_heard = fl_now();
    link->has_heard = true;
    fl_arena_reset(&link->arena);
    if (fl_message_decode(fl_frame(frames, 0), &link->arena, message, &event->error) != FL_OK)
        return FL_LINK_REFUSED;
    switch (message->type) {
    case FL_WELCOME:
        fl_lease_connect_back(&link->leases);
        return FL_LINK_WELCOME;
    case FL_BATCH:
        return on_batch(link, event);
    case FL_CHUNK:
        return on_chunk(link, fl_frame(frames, 1), event);
    case FL_FAILURE:
        fl_fail(&event->error, message->status, "%s", message->text);
        return message->id ? FL_LINK_ANSWER : FL_LINK_REFUSED;
    case FL_REPORT:
    case FL_PATHS:
    case FL_LABELS:
        return FL_LINK_REPLY;
    case FL_PONG:
        return FL_LINK_PONG;
    case FL_STRANGER:
        return lost(event, "it has restarted, or forgotten this client");
    default:
        return FL_LINK_PROGRESS;
    }
}

static fl_link_event_kind on_monitor_event(fl_link *link, fl_bytes frame, fl_link_event *event)
{
    struct __attribute__((packed)) {
        uint16_t happened;
        uint32_t value;
    } report = {0};
    memcpy(&report, frame.data, FL_MIN(frame.size, sizeof report));
    uint16_t happened = report.happened;
    if (happened == ZMQ_EVENT_DISCONNECTED)
        return lost(event, "the connection closed");
    if (happened == ZMQ_EVENT_CONNECT_RETRIED) {
        fl_fail(&event->error, FL_ERR_TIMEOUT, "none of its addresses accepts a connection");
        return FL_LINK_LOST;
    }
    if (link->failing_since == 0)
        link->failing_since = fl_now();
    bool may_recover = link->has_heard || fl_now() - link->failing_since < KEY_MISMATCH_AFTER;
    if (happened == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && report.value == FL_ZAP_CANNOT_CHECK) {
        fl_fail(&event->error, FL_ERR_REFUSED, "it cannot read its list of allowed keys");
        return may_recover ? FL_LINK_LOST : FL_LINK_REFUSED;
    }
    if (!(happened & KEY_EVENTS) && may_recover)
        return lost(event, "the handshake failed");
    const char *why =
        happened == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH ? "it does not allow this client's key"
        : link->keys ? "the handshake failed: it has another server key, or none"
                     : "the handshake failed: it needs keys, or no daemon is behind it";
    fl_fail(&event->error, FL_ERR_REFUSED, "%s", why);
    return FL_LINK_REFUSED;
}

static void send_ping(fl_link *link)
{
    fl_counts times = {FL_COUNT(link->gpu_times), link->gpu_times};
    while (times.count > 0 && times.at[times.count - 1] == 0)
        times.count--;
    fl_link_send(link, &(fl_message){.type = FL_PING, .gpu_stage_times = times});
    memset(link->gpu_times, 0, sizeof link->gpu_times);
}

static fl_link_event_kind check_liveness(fl_link *link, fl_link_event *event)
{
    int64_t now = fl_now();
    if (now - link->last_heard >= SILENCE_LIMIT) {
        fl_fail(&event->error, FL_ERR_TIMEOUT, "it does not answer");
        return FL_LINK_LOST;
    }
    if (now - link->last_ping >= PING_INTERVAL) {
        link->last_ping = now;
        send_ping(link);
    }
    return FL_LINK_NONE;
}

void fl_link_poll(fl_link *link, fl_link_event *event)
{
    assert(link->socket);
    event->batch = NULL;
    fl_frames frames;
    /* Messages first: what arrived before a daemon died is still good. */
    if (fl_frames_receive(link->socket, &frames))
        event->kind = on_message(link, &frames, event);
    else if (fl_frames_receive(link->monitor, &frames))
        event->kind = on_monitor_event(link, fl_frame(&frames, 0), event);
    else
        event->kind = FL_LINK_NONE;
    fl_frames_close(&frames);
    if (event->kind <= FL_LINK_PROGRESS && check_liveness(link, event) == FL_LINK_LOST)
        event->kind = FL_LINK_LOST;
}
