/* Messages over a ZeroMQ socket. Nothing here blocks. */
#pragma once

#include <zmq.h>

#include "pipeline/protocol/message.h"

enum { FL_MAX_FRAMES = 8 };

/* The frames of one ZeroMQ message. Those past the limit are dropped. */
typedef struct {
    int count;
    zmq_msg_t at[FL_MAX_FRAMES];
} fl_frames;

/* False if nothing is waiting; otherwise the caller closes the frames. */
bool fl_frames_receive(void *socket, fl_frames *frames);
void fl_frames_close(fl_frames *frames);

/* Empty if there is no such frame. */
fl_bytes fl_frame(fl_frames *frames, int index);

/* A socket that does not linger and takes no frame over `max_frame_bytes`. */
fl_status fl_socket_new(void *context, int type, int64_t max_frame_bytes, void **socket,
                        fl_error *err);
void fl_socket_destroy(void **socket);

void fl_socket_set(void *socket, int option, int value);

/* Sends the message, followed by `payload` unless that is NULL. A ROUTER names the `peer`; a
 * DEALER leaves it empty. False if the peer is gone or has stopped reading. */
bool fl_socket_send(void *socket, fl_bytes peer, const fl_message *message, zmq_msg_t *payload);

fl_status fl_context_new(void **context, fl_error *err);

/* libzmq serves each connection on one of its I/O threads, and by default has only one. Call this
 * just before the context's first socket, which starts them. */
enum { FL_MAX_IO_THREADS = 32 };
fl_status fl_context_set_threads(void *context, int count, fl_error *err);

/* Its sockets must be closed. */
void fl_context_destroy(void **context);
