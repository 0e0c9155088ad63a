/* Reads a packet (packet.h) whose bytes are not trusted, and may change meanwhile, as shared memory
 * can. Whatever a check depends on is first copied out. Pixels and tables stay in the packet, since
 * any values are safe there. Nothing here calls a device. One thread at a time. */
#pragma once

#include "pipeline/engine/packet/packet.h"

/* Starts zeroed, and serves one packet after another. */
typedef struct {
    fl_packet_header header;
    fl_bytes packet;
    size_t work_area;
    size_t unread; /* rows that shared a record could otherwise multiply the packet's work */
    fl_plan views[FL_MAX_VIEWS], partners[FL_MAX_INPUTS];
    fl_buffer coded[FL_MAX_INPUTS];
} fl_packet_reader;

typedef enum { FL_ROW_BLANK, FL_ROW_FINISHED, FL_ROW_PLANNED } fl_row_form;

/* A row that has passed every check. What it points to lasts until the next is read. */
typedef struct {
    fl_row_form form;
    fl_packet_place places[FL_MAX_VIEWS];
    fl_bytes finished[FL_MAX_VIEWS];

    /* Of a planned row. */
    fl_gpu_image image;
    int64_t work; /* see fl_packet_work_limit */
} fl_packet_row;

/* Reads the header. This and the next give FL_ERR_PROTOCOL for a packet that fails a check. */
fl_status fl_packet_reader_start(fl_packet_reader *reader, fl_bytes packet, size_t work_area,
                                 fl_error *err);

/* Read each row only once. */
fl_status fl_packet_read_row(fl_packet_reader *reader, int number, fl_packet_row *row,
                             fl_error *err);

void fl_packet_reader_free(fl_packet_reader *reader);
