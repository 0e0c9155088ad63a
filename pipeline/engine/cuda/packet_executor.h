/* Runs packets on a GPU, in the trainer's process. It shares the daemon's executor (gpu_batch.h and
 * stream.h), and needs neither the engine nor a socket.
 *
 * A packet's bytes are not trusted, and may even change while they are read. Each image is copied
 * out of it once, and that copy is checked before anything of it reaches the device.
 *
 * One thread at a time may use an executor. */
#pragma once

#include "kernels/base/buffer.h"
#include "pipeline/engine/cuda/stream.h"

typedef struct fl_packet_executor fl_packet_executor;

typedef struct {
    /* A JPEG overflowed the range in which all decoders agree. The output is then of no use: ask
     * for the batch again in the ordinary form. */
    bool overflowed;
    int coded, pixels, finished; /* how many of the batch's images came in each form */
    int gpu_batches;
    fl_gpu_times times; /* summed over the GPU batches; `download` is 0 */
} fl_packet_report;

/* Takes `work_area` bytes of the device, at least FL_MIN_WORK_AREA, and loads every kernel. Running
 * allocates nothing more there. The hello must name the same work area. A wait for the device gives
 * up after `patience` nanoseconds. */
fl_status fl_packet_executor_new(int device, size_t work_area, int64_t patience,
                                 fl_packet_executor **executor, fl_error *err);

/* Clears the pointer, and is safe twice. A lost executor leaves its memory to the driver. */
void fl_packet_executor_destroy(fl_packet_executor **executor);

/* Makes the main image's tensors, mixed if the recipe mixes, in the device's memory at `output`,
 * and blocks until they are there. `output` is aligned to 64 bytes, and `output_bytes` is the
 * `bytes` of the batch's packet manifest, which says where each tensor lies. The packet may be
 * anywhere in the host's memory, and is not needed afterwards.
 *
 * A packet that fails its checks gives FL_ERR_PROTOCOL, which harms neither the executor nor the
 * device. After any failure the output's contents are unspecified. */
fl_status fl_packet_executor_run(fl_packet_executor *executor, fl_bytes packet, void *output,
                                 size_t output_bytes, fl_packet_report *report, fl_error *err);

/* Whether the device has failed or has not answered in time. It may then still write to the output,
 * and every later run fails. */
bool fl_packet_executor_is_lost(const fl_packet_executor *executor);
