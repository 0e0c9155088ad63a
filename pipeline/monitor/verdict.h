/* Turns the figures of the last few seconds into one sentence that names the bottleneck and says
 * what would help. It is a pure function of its input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/base/status.h"

/* Of one recipe's remote storage. */
typedef struct {
    bool is_fetching;
    int64_t answers, retries;
    char failure[256];
    double first_byte_seconds, receiving_seconds; /* of an average answer */
    double bytes_per_second;
    double reads; /* of samples, in flight on average */
    int max_reads;
    bool is_cache_too_small, has_window;
} fl_remote_figures;

/* Waits and other shares are fractions of the time, from 0 to 1. */
typedef struct {
    int trainers;
    double images_per_second;

    /* The trainer that waits most. */
    const char *name;
    uint64_t rank, world_size;
    double waiting;
    double waiting_for_transform, waiting_for_upload, waiting_for_sample_transform; /* its parts */
    bool gets_copies;
    bool runs_packets; /* its recipe has `device: trainer` */
    double sending;    /* the share in which a batch for it was on its way out */

    double active; /* the share in which some batch was being made */
    int workers;
    double busy_workers, busy_readers;                     /* how many, on average */
    double workers_without_memory, readers_without_memory; /* likewise, waiting for room */
    double cpu_cores;                                      /* that the daemon got */
    double read_seconds_per_file;                          /* 0 if no read has ended */
    double gpu_busy;
    fl_remote_figures remote;
    const char *stage;        /* that takes most of the workers' time */
    bool could_stage_use_gpu; /* its recipe runs on the CPU, and a GPU could do that work */
    bool has_own_transform;   /* the trainer has either kind, so it needs batches on the host */
} fl_verdict_input;

typedef struct {
    const char *bottleneck; /* a name from docs/reference/monitoring.md, or the input's `stage` */
    char sentence[FL_MESSAGE_SIZE];
} fl_verdict;

fl_verdict fl_verdict_of(const fl_verdict_input *input);
