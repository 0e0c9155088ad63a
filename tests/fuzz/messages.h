/* For the targets whose input is a conversation: frames, with two bytes 0xc1 between them. */
#pragma once

#include "fuzzing.h"
#include "pipeline/protocol/socket.h"

fl_bytes take_frame(fl_bytes *input);

/* False if the frame is refused. Otherwise the message survives being encoded again. */
bool decode_checked(fl_bytes frame, fl_arena *arena, fl_message *message);

/* Binds one socket to an inproc endpoint and connects the other. Their queues have no limit. */
void join_sockets(void *context, const char *endpoint, int bound_type, void **bound,
                  int connected_type, void **connected);

void send_frame(void *socket, fl_bytes frame, bool more);
