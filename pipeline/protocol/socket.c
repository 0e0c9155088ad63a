#include "pipeline/protocol/socket.h"

#include <assert.h>
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Enough for a context's threads, a socket, its monitor and its connection. */
enum { DESCRIPTORS_FOR_A_SOCKET = 8 };

/* An I/O thread has a poller and a mailbox. */
enum { DESCRIPTORS_FOR_A_THREAD = 2 };

static bool receive_frame(void *socket, zmq_msg_t *frame)
{
    int size;
    while ((size = zmq_msg_recv(frame, socket, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    return size >= 0;
}

bool fl_frames_receive(void *socket, fl_frames *frames)
{
    frames->count = 0;
    for (bool more = true; more;) {
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        bool received = receive_frame(socket, &frame);
        more = received && zmq_msg_more(&frame);
        if (received && frames->count < FL_MAX_FRAMES) {
            zmq_msg_init(&frames->at[frames->count]);
            zmq_msg_move(&frames->at[frames->count++], &frame);
        }
        zmq_msg_close(&frame);
    }
    return frames->count > 0;
}

void fl_frames_close(fl_frames *frames)
{
    while (frames->count > 0)
        zmq_msg_close(&frames->at[--frames->count]);
}

fl_bytes fl_frame(fl_frames *frames, int index)
{
    assert(index >= 0);
    if (index >= frames->count)
        return (fl_bytes){(const uint8_t *)"", 0};
    return (fl_bytes){zmq_msg_data(&frames->at[index]), zmq_msg_size(&frames->at[index])};
}

/* When libzmq runs out of descriptors, it aborts the process or silently retries for ever. */
static fl_status check_spare_descriptors(int more_threads, fl_error *err)
{
    int spare[DESCRIPTORS_FOR_A_SOCKET + DESCRIPTORS_FOR_A_THREAD * FL_MAX_IO_THREADS], count = 0;
    int needed = DESCRIPTORS_FOR_A_SOCKET + DESCRIPTORS_FOR_A_THREAD * more_threads;
    while (count < needed && (spare[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    fl_status status =
        count < needed ? fl_fail(err, FL_ERR_IO, "cannot open a socket: %m; see ulimit -n") : FL_OK;
    while (count > 0)
        close(spare[--count]);
    return status;
}

fl_status fl_socket_new(void *context, int type, int64_t max_frame_bytes, void **socket,
                        fl_error *err)
{
    *socket = NULL;
    FL_TRY(check_spare_descriptors(0, err));
    if (!(*socket = zmq_socket(context, type)))
        return fl_fail(err, FL_ERR_IO, "cannot open a socket: %s", zmq_strerror(errno));
    fl_socket_set(*socket, ZMQ_LINGER, 0);
    zmq_setsockopt(*socket, ZMQ_MAXMSGSIZE, &max_frame_bytes, sizeof max_frame_bytes);
    return FL_OK;
}

void fl_socket_destroy(void **socket)
{
    if (*socket)
        zmq_close(*socket);
    *socket = NULL;
}

void fl_socket_set(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

static bool send_frame(void *socket, fl_bytes bytes, bool more)
{
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0), size;
    while ((size = zmq_send(socket, bytes.data, bytes.size, flags)) < 0 && errno == EINTR)
        continue;
    return size >= 0;
}

static bool send_payload(void *socket, zmq_msg_t *payload)
{
    int size;
    while ((size = zmq_msg_send(payload, socket, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    return size >= 0;
}

bool fl_socket_send(void *socket, fl_bytes peer, const fl_message *message, zmq_msg_t *payload)
{
    fl_buffer header = {0};
    fl_error ignored;
    bool sent = fl_message_encode(message, &header, &ignored) == FL_OK &&
                (peer.size == 0 || send_frame(socket, peer, true)) &&
                send_frame(socket, fl_buffer_bytes(&header), payload != NULL) &&
                (!payload || send_payload(socket, payload));
    fl_buffer_free(&header);
    return sent;
}

fl_status fl_context_new(void **context, fl_error *err)
{
    if (!(*context = zmq_ctx_new()))
        return fl_fail(err, FL_ERR_IO, "cannot start ZeroMQ: %s", zmq_strerror(errno));
    return FL_OK;
}

fl_status fl_context_set_threads(void *context, int count, fl_error *err)
{
    assert(count >= 1 && count <= FL_MAX_IO_THREADS);
    FL_TRY(check_spare_descriptors(count - 1, err));
    zmq_ctx_set(context, ZMQ_IO_THREADS, count);
    return FL_OK;
}

void fl_context_destroy(void **context)
{
    while (*context && zmq_ctx_term(*context) != 0 && errno == EINTR)
        continue;
    *context = NULL;
}
