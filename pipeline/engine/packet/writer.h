/* Writes one batch's packet (packet.h). Workers add different rows at the same time, and each takes
 * its room with one atomic addition. So the order of the records varies, but not what they give. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "pipeline/engine/packet/packet.h"

/* It is aligned to 64 bytes, and at first has fl_packet_records_start of them. */
typedef struct {
    uint8_t *data;
    /* Makes it at least that large, where it lies. Several threads may call at once. */
    fl_status (*grow)(void *context, size_t bytes, fl_error *err);
    void *context;
} fl_packet_memory;

typedef struct fl_packet_writer {
    fl_packet_header header;
    size_t work_area;
    fl_packet_memory memory;
    atomic_size_t used, grown_to;
    atomic_size_t filled; /* the bytes of the output that the rows so far write */

    pthread_mutex_t lock; /* over the rest */
    size_t shared_room;   /* that is left for the recipe's tables */
    int shared_count;
    struct {
        const void *table;
        uint64_t offset;
    } shared[FL_GPU_BATCH_MAX_TABLES];
} fl_packet_writer;

/* The fewest and the most bytes that a packet with this header can take. */
size_t fl_packet_records_start(const fl_packet_header *header);
size_t fl_packet_capacity(const fl_packet_header *header);

/* Begins a packet of blank rows. The writer may have been used before. */
void fl_packet_writer_start(fl_packet_writer *writer, const fl_packet_header *header,
                            size_t work_area, fl_packet_memory memory);

/* Adds a row as plans and sources, with a place for each view.
 * Clears `is_added` if the row must be finished instead: it would be larger
 * this way, an op has no kernel, or it passes a limit of the executor's. `dry_run` is the thread's
 * own, with any contents; it serves to find out whether the row fits the work area. */
fl_status fl_packet_add_planned(fl_packet_writer *writer, int row, const fl_gpu_image *image,
                                const fl_packet_place *places, fl_gpu_batch *dry_run,
                                bool *is_added, fl_error *err);

/* Adds a row whose views the caller then packs into `views`, each of fl_packet_place_bytes. */
fl_status fl_packet_add_finished(fl_packet_writer *writer, int row, const fl_packet_place *places,
                                 uint8_t **views, fl_error *err);

/* After the last row, unless one has failed. Gives the packet's size. */
size_t fl_packet_writer_finish(fl_packet_writer *writer, const fl_packet_mix *mix);
