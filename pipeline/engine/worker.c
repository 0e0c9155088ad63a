#include "pipeline/engine/worker.h"

#include <assert.h>

#include "kernels/image/crop.h"

typedef struct {
    fl_worker *worker;
    fl_job *job;
    int row;
    fl_stopwatch watch;
    fl_gpu_reservation reservation;
} row_context;

static void end_reservation(row_context *ctx, const size_t *offsets)
{
    fl_gpu_end_reservation(&ctx->reservation, offsets);
    ctx->worker->memory.never_waits = false;
}

static void drop_reservation(row_context *ctx)
{
    if (ctx->reservation.gpu_stream)
        end_reservation(ctx, NULL);
}

/* Staging counts as decoding, which is always the first stage. Waiting for the device does not. */
static bool reserve(row_context *ctx, int first_view, int count, fl_patch *staged)
{
    fl_stopwatch_lap(&ctx->watch, 0);
    const fl_plan *plans = ctx->worker->context->plans + first_view;
    bool reserved =
        fl_gpu_reserve(ctx->worker->gpu, ctx->job, plans, count, staged, &ctx->reservation);
    ctx->watch.since = fl_now();
    /* The workers that hold the memory may be waiting for this stream, so waiting for memory while
     * holding a reservation could deadlock. */
    ctx->worker->memory.never_waits = reserved;
    return reserved;
}

static int64_t area_of(fl_rect rect)
{
    return (int64_t)rect.height * rect.width;
}

/* Lets the decoder write straight into staging memory. The whole patch is then uploaded, so this
 * declines if the views need less than half of it. */
static bool allocate_in_staging(void *context, fl_patch *patch)
{
    row_context *ctx = context;
    int views = ctx->job->pipeline->views;
    int64_t used = 0;
    for (int view = 0; view < views; view++)
        used += area_of(ctx->worker->context->plans[view].source_window);
    drop_reservation(ctx); /* left by an earlier attempt to decode this file */
    return area_of(patch->rect) <= 2 * used && reserve(ctx, 0, views, patch);
}

/* Tells the GPU where the reserved views belong in the batch, and returns how many there are. */
static int submit_to_gpu(row_context *ctx, int first_view)
{
    size_t offsets[FL_MAX_OUTPUTS];
    int count = ctx->reservation.count;
    for (int i = 0; i < count; i++)
        offsets[i] = (uint8_t *)fl_job_row(ctx->job, FL_MAIN_IMAGE, first_view + i, ctx->row) -
                     ctx->job->data;
    end_reservation(ctx, offsets);
    return count;
}

/* For pixels that the decoder did not put in staging. False leaves the view to the CPU. */
static bool copy_to_device(row_context *ctx, int view, const fl_patch *pixels)
{
    fl_patch staged = {.rect = pixels->rect};
    if (!reserve(ctx, view, 1, &staged))
        return ctx->job->failed;
    fl_crop_run(pixels, 0, 0, (const uint8_t[FL_MAX_CHANNELS]){0}, &staged);
    fl_stopwatch_lap(&ctx->watch, 0);
    submit_to_gpu(ctx, view);
    return true;
}

static fl_status write_output(row_context *ctx, int output, fl_error *err)
{
    const fl_pipeline *pipeline = ctx->job->pipeline;
    fl_worker_context *context = ctx->worker->context;
    int field = fl_output_field(pipeline, output), view = output % pipeline->views;
    const fl_plan *plan = &context->plans[output];
    fl_patch pixels =
        fl_patch_view(&context->rasters[output / pipeline->views].pixels, plan->source_window);
    /* The other raster fields are cheaper to make here than to fetch from the device. */
    if (field == FL_MAIN_IMAGE && pipeline->device != FL_CPU && copy_to_device(ctx, view, &pixels))
        return FL_OK;
    FL_TRY(fl_cpu_run(&context->executor, &pipeline->config, plan, &pixels, &ctx->watch, err));
    void *destination = fl_job_row(ctx->job, field, view, ctx->row);
    if (field == FL_MAIN_IMAGE)
        fl_cpu_pack(&pipeline->config, plan, &pipeline->recipe->format.pack, &pixels, destination);
    else
        pipeline->schema.fields[field].type->write(&pixels, destination);
    fl_stopwatch_lap(&ctx->watch, pipeline->batch_stage);
    return FL_OK;
}

static fl_status write_row(row_context *ctx, fl_error *err)
{
    fl_job *job = ctx->job;
    const fl_pipeline *pipeline = job->pipeline;
    const fl_worker_context *context = ctx->worker->context;
    FL_TRY(fl_job_fix_shape(job, ctx->row, context->plans, err));
    int staged = ctx->reservation.gpu_stream ? submit_to_gpu(ctx, 0) : 0;
    for (int output = staged; output < pipeline->outputs; output++)
        if (fl_field_set_has(job->fields, fl_output_field(pipeline, output)))
            FL_TRY(write_output(ctx, output, err));
    for (int i = 0; i < pipeline->schema.count; i++) {
        const fl_field_type *type = pipeline->schema.fields[i].type;
        if (fl_field_set_has(job->fields, i) && type->read && !type->describes_position)
            FL_TRY(fl_job_write_value(job, i, ctx->row, fl_buffer_bytes(&context->values[i]), err));
    }
    return FL_OK;
}

bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample,
                        fl_thread_counters *counters)
{
    assert(row >= 0 && row < job->samples);
    row_context ctx = {.worker = worker,
                       .job = job,
                       .row = row,
                       .watch = {counters, fl_now(), &worker->memory.waited}};
    worker->memory.cancelled = &job->failed;
    if (job->pipeline->device != FL_CPU && fl_field_set_has(job->fields, FL_MAIN_IMAGE))
        worker->context->pixel_allocator = (fl_pixel_allocator){allocate_in_staging, &ctx};
    fl_decode_request request = {.pipeline = job->pipeline,
                                 .slice = job->slice,
                                 .fields = job->fields,
                                 .counters = counters};
    fl_sample_verdict verdict = fl_sample_decode(&request, sample, worker->context);
    worker->context->pixel_allocator = (fl_pixel_allocator){0};
    fl_stopwatch_lap(&ctx.watch, 0);
    job->rows[row].index = sample->index;
    if (verdict == FL_SAMPLE_GOOD && write_row(&ctx, &sample->error) != FL_OK) {
        fl_sample_add_path(job->pipeline, sample->index, &sample->error);
        verdict = FL_SAMPLE_FAILS_BATCH;
    }
    drop_reservation(&ctx);
    fl_worker_context_close_files(worker->context);
    fl_reservation_release(&worker->memory);
    if (worker->memory.waited > 0) /* a stage waited for memory and then failed */
        fl_stopwatch_lap(&ctx.watch, 0);
    if (verdict == FL_SAMPLE_FAILS_BATCH)
        fl_job_fail(job, &sample->error);
    job->rows[row].valid = verdict == FL_SAMPLE_GOOD;
    fl_count(counters, FL_COUNT_IMAGES, verdict == FL_SAMPLE_GOOD);
    return verdict != FL_SAMPLE_REPLACED;
}

fl_status fl_worker_init(fl_worker *worker, fl_gpu *gpu, fl_memory_budget *budget, fl_error *err)
{
    worker->gpu = gpu;
    fl_reservation_init(&worker->memory, budget);
    FL_TRY(fl_worker_context_new(&worker->context, err));
    fl_worker_context_set_allocator(worker->context, &worker->memory.allocator);
    return FL_OK;
}

void fl_worker_free(fl_worker *worker)
{
    fl_worker_context_destroy(&worker->context);
}
