/* What a client must know to ask for packets. pipeline/engine/packet/packet.h has their layout. */
#pragma once

enum {
    /* A client and a daemon that differ in it use ordinary batches, so it may change freely. It
     * must change with any struct that a packet holds, such as an op's, and with what a kernel
     * computes. */
    FL_PACKET_VERSION = 2,
    FL_MIN_WORK_AREA = 1 << 20,
};

#define FL_MAX_WORK_AREA (1ULL << 40)

/* The batch's tensor that holds the packet, as uint8 along one axis. No field can have this name.
 */
#define FL_PACKET_TENSOR "images.packet"
