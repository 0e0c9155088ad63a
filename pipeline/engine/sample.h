/* One position's way from storage to decoded fields. The engine, `explain` and `check --files` all
 * use it, so they agree on which samples are bad.
 *
 *     fl_sample_read     on a reader   picks the sample, and reads its files (sample_reading.h)
 *     fl_sample_decode   on a worker   probes the main image, lets the stages draw its plans,
 *                                      reads the other fields, and decodes the pixels needed
 *
 * A row that is made of several images has a further sample and a further context for each partner,
 * which go through the same steps.
 *
 * worker.c then runs the plans and writes the row. A sample and a context each belong to one thread
 * at a time. */
#pragma once

#include "pipeline/dataset/sample_file.h"
#include "pipeline/engine/cpu/cpu.h"
#include "pipeline/engine/pipeline.h"

/* Starts zeroed. `error` has the outcome of the last step, read or decode. */
typedef struct fl_sample {
    fl_draw_key address;
    bool only_size; /* the row is being measured, so a listed size will do in place of the file */
    int64_t index;
    fl_sample_file files[FL_MAX_COLUMNS]; /* by column */
    const fl_cached_image *cached;        /* in place of the main image's file, or NULL */
    fl_size listed_size;                  /* likewise, or {0, 0} */
    fl_error error;

    uint32_t partner_set;                    /* the inputs that the row has, as bits */
    struct fl_sample *partners;              /* by input; NULL until a row has had some */
    int partner_capacity;                    /* of that array */
    uint8_t partner_attempts[FL_MAX_INPUTS]; /* how often each was replaced */
} fl_sample;

/* Before the first read of a position. */
void fl_sample_start(fl_sample *sample, fl_draw_key address, bool only_size);

static inline bool fl_sample_has_partner(const fl_sample *sample, int input)
{
    return sample->partner_set >> input & 1;
}

/* Before the first read. The sample's files then go to memory from `allocator`. */
void fl_sample_set_allocator(fl_sample *sample, fl_allocator *allocator);

/* Makes room for that many inputs. The partners' files are dropped if it has to grow. */
fl_status fl_sample_reserve_partners(fl_sample *sample, int inputs, fl_error *err);
void fl_sample_free(fl_sample *sample);

/* One thread's tools and results, reused from sample to sample. */
typedef struct fl_worker_context {
    struct {
        fl_decoder *decoder;
        fl_decode_opts opts;
        fl_patch pixels;      /* holds the source windows of all its views */
        fl_buffer own_pixels; /* for an absent field's stand-in, or a window of cached pieces */
    } rasters[FL_MAX_RASTER_FIELDS];
    /* In place of the main image's pixels, or NULL. Its window holds those of all the views. */
    const fl_coded_image *coded;
    fl_plan *plans;                  /* by output */
    int decoder_count, plan_count;   /* as many as any pipeline has needed so far */
    fl_buffer values[FL_MAX_FIELDS]; /* the rows that value types have read, by field */
    size_t value_ends[FL_MAX_FIELDS][FL_MAX_VIEWS];    /* where each view's part of that ends */
    struct fl_worker_context *partners[FL_MAX_INPUTS]; /* by input; NULL until one is needed */

    fl_cpu_executor executor;
    fl_plan fixed_plan; /* the first stages, whose result the pixel cache keeps */
    fl_buffer scratch;
} fl_worker_context;

fl_status fl_worker_context_new(fl_worker_context **context, fl_error *err);
void fl_worker_context_destroy(fl_worker_context **context);

/* Makes the decoders and the plans that the pipeline needs. The functions that take a sample do
 * this by themselves. */
fl_status fl_worker_context_fit(fl_worker_context *context, const fl_pipeline *pipeline,
                                fl_error *err);

/* What a value type has read for a view. */
fl_bytes fl_worker_context_value(const fl_worker_context *context, int field, int view);

/* Before its first sample. Every buffer that grows with a sample then comes from `allocator`, which
 * may empty them after fl_worker_context_close_files. */
void fl_worker_context_set_allocator(fl_worker_context *context, fl_allocator *allocator);
void fl_worker_context_close_files(fl_worker_context *context);

/* What a sample is decoded for. */
typedef struct {
    const fl_pipeline *pipeline;
    fl_slice slice;
    fl_field_set fields; /* others are read only if they can make the sample bad */
    json_t *notes;       /* NULL, or a JSON array for what each stage drew */
    fl_thread_counters *counters;
    bool is_repeat; /* its bad samples have been counted before */
    /* Gives coded images in place of pixels, for the main image and each partner, where a GPU can
     * decode the file and run all of the row's plans. */
    bool wants_coded;
} fl_decode_request;

typedef enum {
    FL_SAMPLE_GOOD,
    FL_SAMPLE_REPLACED, /* the address has its next attempt: read again */
    FL_SAMPLE_BLANK,
    FL_SAMPLE_FAILS_BATCH, /* the error says why */
} fl_sample_verdict;

/* Decodes a sample that was read into `context`, and applies `on_bad_sample`. */
fl_sample_verdict fl_sample_decode(const fl_decode_request *request, fl_sample *sample,
                                   fl_worker_context *context);

/* Decodes each coded image of a row that a GPU will not make after all. The files are still open.
 */
fl_status fl_sample_decode_coded(const fl_pipeline *pipeline, fl_sample *sample,
                                 fl_worker_context *context, fl_error *err);

/* Whether a GPU can run every plan of the main image and its partners, once they are drawn. */
bool fl_sample_runs_on_cuda(const fl_pipeline *pipeline, const fl_sample *sample,
                            const fl_worker_context *context);

/* Only draws the plans of a sample that was read. False if that fails, which decoding will too. */
bool fl_sample_measure(const fl_decode_request *request, fl_sample *sample,
                       fl_worker_context *context);

/* Takes the steps of fl_sample_decode, or of fl_sample_measure, but decodes nothing. Each sparse
 * file then has its header, and wants the ranges that decoding will read. It stops quietly at a
 * fault, which decoding will meet again. */
void fl_sample_want_windows(const fl_decode_request *request, fl_sample *sample,
                            fl_worker_context *context);

/* Reads the sample with that index and decodes all of it, without any stage, and a scene piece by
 * piece. `visitor` gets the main image, and may be NULL. That image's size is then the source size
 * of the context's first plan. The error does not name the sample. */
fl_status fl_sample_check(const fl_pipeline *pipeline, int64_t index, fl_sample *sample,
                          fl_worker_context *context, const fl_piece_visitor *visitor);

/* What a value type notes of a sample that has just been decoded. It is NULL or empty if the value
 * cannot be read. */
json_t *fl_sample_explain_field(const fl_pipeline *pipeline, fl_sample *sample,
                                fl_worker_context *context, const fl_field *field);

/* Puts the sample's path before the message of `err`. */
fl_status fl_sample_add_path(const fl_pipeline *pipeline, int64_t index, fl_error *err);
