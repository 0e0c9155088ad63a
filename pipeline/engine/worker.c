#include "pipeline/engine/worker.h"

#include <assert.h>
#include <string.h>

#include "kernels/image/crop.h"

typedef struct {
    fl_worker *worker;
    fl_job *job;
    int row;
    const fl_sample *sample;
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

static bool runs_on_cuda(const fl_gpu_image *image)
{
    bool runs = true;
    for (int view = 0; view < image->count; view++)
        runs &= fl_plan_runs_on_cuda(&image->plans[view]);
    for (int input = 1; input < FL_MAX_INPUTS; input++)
        runs &= !image->partners[input] || fl_plan_runs_on_cuda(image->partners[input]);
    return runs;
}

/* Staging counts as decoding, which is always the first stage. Waiting for the device does not. */
static bool reserve(row_context *ctx, fl_gpu_image *image)
{
    if (!runs_on_cuda(image))
        return false;
    fl_stopwatch_lap(&ctx->watch, 0);
    bool reserved = fl_gpu_reserve(ctx->worker->gpu, ctx->job, image, &ctx->reservation);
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
    fl_gpu_image image = {ctx->worker->context->plans, views, .staged[0] = *patch};
    if (area_of(patch->rect) > 2 * used || !reserve(ctx, &image))
        return false;
    *patch = image.staged[0];
    return true;
}

/* Room on the device is reserved for a whole row at once. While its first image is being decoded,
 * neither the row's padding nor what its partners need is known. */
static bool can_decode_into_staging(const fl_job *job, const fl_sample *sample)
{
    const fl_pipeline *pipeline = job->pipeline;
    return job->device != FL_CPU && fl_field_set_has(job->fields, FL_MAIN_IMAGE) &&
           !sample->partner_set && !job->joins_images &&
           !fl_format_pads_images(&pipeline->recipe->format);
}

/* Tells the GPU where the reserved views belong in the batch, and returns how many there are. */
static int submit_to_gpu(row_context *ctx, int first_view)
{
    size_t offsets[FL_MAX_VIEWS];
    int count = ctx->reservation.count;
    for (int i = 0; i < count; i++)
        offsets[i] = (uint8_t *)fl_job_row(ctx->job, FL_MAIN_IMAGE, first_view + i, ctx->row) -
                     ctx->job->data;
    end_reservation(ctx, offsets);
    return count;
}

static fl_patch source_of(const fl_worker_context *context, int raster, const fl_plan *plan)
{
    return fl_patch_view(&context->rasters[raster].pixels, plan->source_window);
}

/* For pixels that the decoder did not put in staging. False leaves the view to the CPU. */
static bool copy_to_device(row_context *ctx, int view)
{
    const fl_worker_context *context = ctx->worker->context;
    fl_size size = fl_plan_size(&context->plans[view]);
    fl_size padded =
        fl_format_pads_images(&ctx->job->pipeline->recipe->format) ? ctx->job->sizes[view] : size;
    fl_gpu_image image = {&context->plans[view], 1,
                          .padding = {padded.height - size.height, padded.width - size.width}};
    fl_patch sources[FL_MAX_INPUTS] = {source_of(context, 0, image.plans)};
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        if (fl_sample_has_partner(ctx->sample, input)) {
            image.partners[input] = context->partners[input]->plans;
            sources[input] = source_of(context->partners[input], 0, image.partners[input]);
        }
        image.staged[input].rect = sources[input].rect;
    }
    if (!reserve(ctx, &image))
        return ctx->job->failed;
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        if (sources[input].data)
            fl_crop_run(&sources[input], 0, 0, (const uint8_t[FL_MAX_CHANNELS]){0},
                        &image.staged[input]);
    fl_stopwatch_lap(&ctx->watch, 0);
    submit_to_gpu(ctx, view);
    return true;
}

/* Runs the partners' plans, each before the one that draws its result. */
static fl_status run_partners(row_context *ctx, fl_patch results[FL_MAX_INPUTS], fl_error *err)
{
    const fl_pipeline *pipeline = ctx->job->pipeline;
    for (int input = pipeline->recipe->inputs - 1; input > 0; input--) {
        if (!fl_sample_has_partner(ctx->sample, input))
            continue;
        fl_worker_context *partner = ctx->worker->context->partners[input];
        results[input] = source_of(partner, 0, partner->plans);
        FL_TRY(fl_cpu_run(&partner->executor, &pipeline->config, partner->plans, results,
                          &results[input], &ctx->watch, err));
    }
    return FL_OK;
}

static fl_status write_output(row_context *ctx, int output, fl_error *err)
{
    const fl_pipeline *pipeline = ctx->job->pipeline;
    fl_worker_context *context = ctx->worker->context;
    int field = fl_output_field(pipeline, output), view = output % pipeline->views;
    const fl_plan *plan = &context->plans[output];
    /* The other raster fields are cheaper to make here than to fetch from the device. */
    if (field == FL_MAIN_IMAGE && ctx->job->device != FL_CPU && copy_to_device(ctx, view))
        return FL_OK;
    fl_patch pixels = source_of(context, output / pipeline->views, plan), partners[FL_MAX_INPUTS];
    FL_TRY(run_partners(ctx, partners, err));
    FL_TRY(fl_cpu_run(&context->executor, &pipeline->config, plan, partners, &pixels, &ctx->watch,
                      err));
    void *row = fl_job_row(ctx->job, field, view, ctx->row);
    bool is_joined = field == FL_MAIN_IMAGE && ctx->job->joins_images;
    fl_size padded = is_joined ? fl_plan_size(plan) : ctx->job->sizes[output];
    const fl_field *raster = &pipeline->schema.fields[field];
    if (field == FL_MAIN_IMAGE && fl_format_has_patches(&pipeline->recipe->format))
        FL_TRY(fl_cpu_patchify(&context->executor, &pipeline->config, plan,
                               &pipeline->recipe->format, &pixels, row, err));
    else if (field == FL_MAIN_IMAGE)
        fl_cpu_pack(&pipeline->config, plan, &pipeline->recipe->format.pack, &pixels, padded, row);
    else
        raster->type->write(raster, pipeline->config.kernels, &pixels, padded, row);
    fl_stopwatch_lap(&ctx->watch, pipeline->batch_stage);
    return FL_OK;
}

/* The executors write only an image's own patches. */
static void clear_spare_patches(const row_context *ctx)
{
    const fl_format *format = &ctx->job->pipeline->recipe->format;
    for (int view = 0; view < ctx->job->pipeline->views; view++) {
        int64_t used = fl_patchify_count(&format->patches.patchify,
                                         fl_plan_size(&ctx->worker->context->plans[view]));
        size_t bytes = fl_format_patch_bytes(format);
        uint8_t *row = fl_job_row(ctx->job, FL_MAIN_IMAGE, view, ctx->row);
        memset(row + used * bytes, 0, (format->patches.pad_to - used) * bytes);
    }
}

static fl_status write_row(row_context *ctx, fl_error *err)
{
    fl_job *job = ctx->job;
    const fl_pipeline *pipeline = job->pipeline;
    const fl_worker_context *context = ctx->worker->context;
    bool fits;
    FL_TRY(fl_job_fix_shape(job, ctx->row, context->plans, &fits, err));
    if (!fits)
        return FL_OK;
    if (pipeline->recipe->format.patches.pad_to > 0 && fl_field_set_has(job->fields, FL_MAIN_IMAGE))
        clear_spare_patches(ctx);
    int staged = ctx->reservation.gpu_stream ? submit_to_gpu(ctx, 0) : 0;
    for (int output = staged; output < pipeline->outputs; output++)
        if (fl_field_set_has(job->fields, fl_output_field(pipeline, output)))
            FL_TRY(write_output(ctx, output, err));
    for (int i = 0; i < pipeline->schema.count; i++) {
        const fl_field *field = &pipeline->schema.fields[i];
        if (!fl_field_set_has(job->fields, i) || !field->type->read ||
            field->type->describes_position)
            continue;
        for (int view = 0; view < fl_field_views(field, &pipeline->recipe->format); view++)
            FL_TRY(fl_job_write_value(job, i, view, ctx->row,
                                      fl_worker_context_value(context, i, view), err));
    }
    return FL_OK;
}

/* A row that cannot be measured counts as blank. The next pass deals with its fault. */
static fl_sample_verdict plan_or_decode(row_context *ctx, fl_sample *sample)
{
    const fl_job *job = ctx->job;
    fl_worker_context *context = ctx->worker->context;
    fl_decode_request request = {.pipeline = job->pipeline,
                                 .slice = job->slice,
                                 .fields = job->fields,
                                 .counters = ctx->watch.counters,
                                 .is_repeat = fl_job_is_repeating(job)};
    if (fl_job_is_measuring(job))
        return fl_sample_measure(&request, sample, context) ? FL_SAMPLE_GOOD : FL_SAMPLE_BLANK;
    if (can_decode_into_staging(job, sample))
        context->pixel_allocator = (fl_pixel_allocator){allocate_in_staging, ctx};
    fl_sample_verdict verdict = fl_sample_decode(&request, sample, context);
    context->pixel_allocator = (fl_pixel_allocator){0};
    return verdict;
}

bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample,
                        fl_thread_counters *counters)
{
    assert(row >= 0 && row < job->samples);
    row_context ctx = {.worker = worker,
                       .job = job,
                       .row = row,
                       .sample = sample,
                       .watch = {counters, fl_now(), &worker->memory.waited}};
    worker->memory.cancelled = &job->failed;
    fl_sample_verdict verdict = plan_or_decode(&ctx, sample);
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
    fl_count(counters, FL_COUNT_IMAGES,
             verdict == FL_SAMPLE_GOOD && !fl_job_is_measuring(job) && !fl_job_is_repeating(job));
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
