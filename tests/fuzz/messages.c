#include "messages.h"

#include <stdlib.h>
#include <string.h>

/* The one byte with which no msgpack value starts. */
static const char separator[] = "\xc1\xc1";

fl_bytes take_frame(fl_bytes *input)
{
    return take_part(input, separator, sizeof separator - 1);
}

static void require_round_trip(const fl_message *message, fl_arena *arena)
{
    fl_buffer first = {0}, second = {0};
    fl_message again;
    fl_error err;
    require_ok(fl_message_encode(message, &first, &err));
    require_ok(fl_message_decode(fl_buffer_bytes(&first), arena, &again, &err));
    require_ok(fl_message_encode(&again, &second, &err));
    require(first.size == second.size && memcmp(first.data, second.data, first.size) == 0);
    fl_buffer_free(&first);
    fl_buffer_free(&second);
}

bool decode_checked(fl_bytes frame, fl_arena *arena, fl_message *message)
{
    /* Of the exact size, so that the sanitizer sees a read past the end. */
    uint8_t *copy = malloc(FL_MAX(frame.size, 1));
    require(copy);
    memcpy(copy, frame.data, frame.size);
    fl_error err;
    fl_status status = fl_message_decode((fl_bytes){copy, frame.size}, arena, message, &err);
    free(copy);
    if (status != FL_OK)
        require_refusal(err, FL_ERR_PROTOCOL);
    else if (message->type != FL_UNKNOWN_MESSAGE)
        require_round_trip(message, arena);
    return status == FL_OK;
}

static void *unlimited_socket(void *context, int type)
{
    void *socket;
    fl_error err;
    require_ok(fl_socket_new(context, type, -1, &socket, &err));
    fl_socket_set(socket, ZMQ_SNDHWM, 0);
    fl_socket_set(socket, ZMQ_RCVHWM, 0);
    return socket;
}

void join_sockets(void *context, const char *endpoint, int bound_type, void **bound,
                  int connected_type, void **connected)
{
    require(zmq_bind(*bound = unlimited_socket(context, bound_type), endpoint) == 0);
    require(zmq_connect(*connected = unlimited_socket(context, connected_type), endpoint) == 0);
}

void send_frame(void *socket, fl_bytes frame, bool more)
{
    require(zmq_send(socket, frame.data, frame.size, more ? ZMQ_SNDMORE : 0) >= 0);
}
