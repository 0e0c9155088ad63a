/* A job makes one batch: it owns the batch's shape, its memory and its rows.
 *
 *     | labels | indices | valid | other values | images | masks || offsets | values | ...
 *     |<---- laid out by the first good row, written in place --->|<- added at the end
 *
 * A batch for `device: trainer` has a packet (packet/packet.h) after the masks, in place of the
 * images.
 *
 * Only the fields that were asked for are there. Workers write different rows at the same time,
 * without a lock. A batch's bytes never depend on the order in which its rows were made, or on what
 * its memory held before.
 *
 * A batch that is padded to its largest row goes through the engine more than once. The first pass
 * only measures: it plans each row from its listed size or its header. The second renders. If the
 * rows then turn out to have another largest size, because a bad sample was replaced or a listed
 * size was wrong, they are rendered again. So measuring is only a prediction, and changes no byte.
 * Concatenated patches take the same passes, which then must also predict each row's count.
 *
 * Any job takes one more pass, on the CPU, if its GPU fails to make some of its rows.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "pipeline/engine/job/patch_offsets.h"
#include "pipeline/engine/job/ragged_rows.h"
#include "pipeline/engine/pipeline.h"
#include "pipeline/support/manifest.h"

/* Gives at least `bytes` of memory for the batch, aligned to 64 bytes. It is called from any
 * thread, and again for a packet or ragged fields, when the first `kept` bytes must survive. */
typedef fl_status fl_reserve_fn(void *owner, size_t bytes, size_t kept, uint8_t **data,
                                fl_error *err);

typedef struct fl_job {
    const fl_pipeline *pipeline;
    fl_slice slice;
    fl_field_set fields;
    bool own_sizes;   /* see fl_job_allow_own_sizes */
    size_t work_area; /* see fl_job_allow_packet; otherwise 0 */
    fl_reserve_fn *reserve;
    void *owner;            /* for the caller to set before it submits the job */
    size_t expected_bytes;  /* 0 if that depends on the images' sizes */
    bool has_ragged_fields; /* which may take far more than is expected */
    /* 0, or the size up to which later calls of `reserve` must not move the memory. A packet takes
     * memory as its rows need it, which is often a tenth of this, while others are being written.
     */
    size_t most_bytes;

    /* The result, once the engine has handed the job back. */
    fl_error error;
    fl_manifest manifest;
    uint8_t *data;
    fl_manifest *packet_manifest; /* NULL, or the main image's tensors, which a packet makes */

    /* A GPU that stopped answering may yet write to the memory that was reserved last. The owner
     * must replace that memory before it reserves again or reuses it, and then clear this. */
    atomic_bool memory_is_unsafe;

    /* The rest is the engine's. */
    struct fl_engine *engine;
    int64_t number;       /* in the order of submission */
    pthread_mutex_t lock; /* over the shape and the ragged values; held while memory is reserved */
    atomic_bool failed;
    int device;                             /* of this pass: the pipeline's, or else FL_CPU */
    atomic_bool needs_cpu_pass;             /* see fl_job_repeat_on_cpu */
    bool is_cpu_pass;                       /* the one that it needed */
    fl_size sizes[FL_MAX_OUTPUTS];          /* with the padding */
    fl_size largest[FL_MAX_OUTPUTS];        /* of the rows so far in this pass */
    int pass;                               /* 0 if the job needs only one, and otherwise from 1 */
    int64_t first_index;                    /* the sample that fixed the sizes */
    int first_tensor[FL_MAX_FIELDS];        /* in the manifest */
    fl_ragged_rows **ragged[FL_MAX_FIELDS]; /* by view; NULL unless it is ragged and wanted */
    size_t ragged_bytes;
    fl_patch_offsets *patch_offsets; /* NULL unless patches or images are concatenated */
    bool joins_images;
    struct fl_packet_writer *packet; /* NULL unless there is a packet manifest */
    int samples;                     /* rows that are not padding */
    int next_row, unfinished;        /* the next row to start, and the rows that have not ended */
    bool flushed;                    /* the workers are done with it, but the GPU is not */
    bool mixed;                      /* the GPU has mixed its images */
    int parts, next_part; /* of the work on the whole batch; `unfinished` then counts these */
    TAILQ_ENTRY(fl_job) link;
    fl_batch_row rows[];
} fl_job;

/* Refuses a slice that is too large. */
fl_status fl_job_new(const fl_pipeline *pipeline, fl_slice slice, fl_field_set fields,
                     fl_reserve_fn *reserve, fl_job **job, fl_error *err);
void fl_job_destroy(fl_job **job);

/* Before the job is submitted: rows of differing sizes no longer fail the batch, unless the recipe
 * needs one size. The main images are then concatenated as if each pixel were a patch, since
 * padding whole photos to the largest would cost more than decoding them. The rest is padded. */
fl_status fl_job_allow_own_sizes(fl_job *job, fl_error *err);

/* Before the job is submitted, and after that: the batch holds a packet in place of the main image,
 * for an executor with that work area. It stays an ordinary batch if the main image is not wanted.
 */
fl_status fl_job_allow_packet(fl_job *job, size_t work_area, fl_error *err);

/* Where one view of a field lies for a row. The field is wanted, not ragged and not in a packet,
 * and the shape is fixed. A row ends where the next one would start. */
void *fl_job_row(const fl_job *job, int field, int view, int row);

/* The same for the main image, counted from the start of the batch or of its packet's output. */
size_t fl_job_image_offset(const fl_job *job, int view, int row);

/* The same for a ragged field of a finished job, with the number of the row's items. */
const void *fl_job_ragged_row(const fl_job *job, int field, int view, int row, int64_t *count);

/* The rest is for the engine's threads. */

/* Fails the job with this error, unless it has failed already. Never blocks. */
void fl_job_fail(fl_job *job, const fl_error *error);

static inline bool fl_job_is_measuring(const fl_job *job)
{
    return job->pass == 1;
}

/* Whether its rows have all been decoded before. */
static inline bool fl_job_is_repeating(const fl_job *job)
{
    return job->pass > 2 || job->is_cpu_pass;
}

/* For a job with rows that the GPU could not make: after this pass, the CPU makes them all again.
 * The bytes are the same. Never blocks. */
static inline void fl_job_repeat_on_cpu(fl_job *job)
{
    job->needs_cpu_pass = true;
}

/* Call it with a row's plans, and write the row only if it `fits`. Unless the job has measured its
 * rows, the first one fixes the batch's shapes, and the others must agree. */
fl_status fl_job_fix_shape(fl_job *job, int row, const fl_plan *plans, bool *fits, fl_error *err);

/* Stores what a value type has read for a view of a row. */
fl_status fl_job_write_value(fl_job *job, int field, int view, int row, fl_bytes value,
                             fl_error *err);

/* After a pass's last row: true if the rows must go through the engine again. */
bool fl_job_start_next_pass(fl_job *job);

/* What fl_pipeline_image_mix_stage draws, or FL_MIX_NONE without one. The shape is fixed. */
fl_image_mix fl_job_image_mix(const fl_job *job);

/* After the last row, these three finish the job. */

/* Blanks the rows that have no sample, and sets `parts` to at least 1. The plans, one for each
 * output, are used only if no row is valid. */
void fl_job_start_finishing(fl_job *job, fl_plan *spare_plans);

/* Runs the stages that act on the whole batch on one part of it. Parts may run at the same time. */
void fl_job_run_part(fl_job *job, int part, fl_thread_counters *counters);

/* After every part: adds the ragged fields. */
void fl_job_finish(fl_job *job);
