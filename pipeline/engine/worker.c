#include "pipeline/engine/worker.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    fl_worker *worker;
    fl_job *job;
    int row;
    fl_sample *sample;
    fl_stopwatch watch;
} row_context;

static fl_patch source_of(const fl_worker_context *context, int raster, const fl_plan *plan)
{
    return fl_patch_view(&context->rasters[raster].pixels, plan->source_window);
}

static bool uses_gpu(const fl_job *job)
{
    return job->device != FL_CPU && fl_field_set_has(job->fields, FL_MAIN_IMAGE);
}

static const fl_worker_context *context_of(const row_context *ctx, int input)
{
    const fl_worker_context *own = ctx->worker->context;
    assert(own);
    if (input == 0)
        return own;
    return fl_sample_has_partner(ctx->sample, input) ? own->partners[input] : NULL;
}

static fl_gpu_image describe_for_gpu(const row_context *ctx, int first_view, int views)
{
    const fl_job *job = ctx->job;
    fl_gpu_image image = {&ctx->worker->context->plans[first_view], views};
    for (int i = 0; i < views && fl_format_pads_images(&job->pipeline->recipe->format); i++) {
        fl_size size = fl_plan_size(&image.plans[i]), padded = job->sizes[first_view + i];
        image.padding[i] = (fl_size){padded.height - size.height, padded.width - size.width};
    }
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        const fl_worker_context *context = context_of(ctx, input);
        if (!context)
            continue;
        image.partners[input] = input > 0 ? context->plans : NULL;
        image.coded[input] = context->coded;
        fl_rect needed = (input > 0 ? context->plans : image.plans)->source_window;
        for (int i = 1; input == 0 && i < views; i++)
            needed = fl_rect_union(needed, image.plans[i].source_window);
        if (!context->coded)
            image.pixels[input] = fl_patch_view(&context->rasters[0].pixels, needed);
    }
    return image;
}

/* Hands the device one view of pixels, or any number of a coded image. False if it has no room for
 * them. Staging counts as decoding, which is always the first stage. Waiting does not. */
static bool send_to_gpu(row_context *ctx, int first_view, int views)
{
    assert(views == 1 || ctx->worker->context->coded);
    fl_gpu_image image = describe_for_gpu(ctx, first_view, views);
    fl_gpu_reservation reservation;
    fl_stopwatch_lap(&ctx->watch, 0);
    bool reserved = fl_gpu_reserve(ctx->worker->gpu, ctx->job, &image, &reservation);
    ctx->watch.since = fl_now();
    if (!reserved)
        return ctx->job->failed;
    fl_gpu_image_stage(&image);
    size_t offsets[FL_MAX_VIEWS];
    for (int i = 0; i < views; i++)
        offsets[i] = fl_job_image_offset(ctx->job, first_view + i, ctx->row);
    fl_gpu_end_reservation(&reservation, offsets);
    fl_stopwatch_lap(&ctx->watch, 0);
    return true;
}

/* Sends all the views of a coded image together, so that it is decoded once. Gives how many. */
static int send_coded_views(row_context *ctx)
{
    int views = ctx->job->pipeline->views;
    bool is_sent = ctx->worker->context->coded && uses_gpu(ctx->job) && send_to_gpu(ctx, 0, views);
    return is_sent ? views : 0;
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
        FL_TRY(fl_cpu_run(&partner->executor, &pipeline->config, partner->plans, results, NULL,
                          &results[input], &ctx->watch, err));
    }
    return FL_OK;
}

static fl_status make_on_cpu(row_context *ctx, int output, void *row, fl_error *err)
{
    const fl_pipeline *pipeline = ctx->job->pipeline;
    fl_worker_context *context = ctx->worker->context;
    int field = fl_output_field(pipeline, output);
    const fl_plan *plan = &context->plans[output];
    if (field == FL_MAIN_IMAGE || ctx->sample->partner_set) {
        FL_TRY(fl_sample_decode_coded(pipeline, ctx->sample, context, err));
        fl_stopwatch_lap(&ctx->watch, 0);
    }
    fl_patch pixels = source_of(context, output / pipeline->views, plan), partners[FL_MAX_INPUTS];
    FL_TRY(run_partners(ctx, partners, err));
    bool is_joined = field == FL_MAIN_IMAGE && ctx->job->joins_images;
    fl_size padded = is_joined ? fl_plan_size(plan) : ctx->job->sizes[output];
    bool may_fill_row = field == FL_MAIN_IMAGE && pipeline->config.fuse &&
                        fl_cpu_packs_by_copying(plan, &pipeline->recipe->format, padded);
    FL_TRY(fl_cpu_run(&context->executor, &pipeline->config, plan, partners,
                      may_fill_row ? row : NULL, &pixels, &ctx->watch, err));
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

static fl_status write_output(row_context *ctx, int output, fl_error *err)
{
    const fl_pipeline *pipeline = ctx->job->pipeline;
    const fl_worker_context *context = ctx->worker->context;
    int field = fl_output_field(pipeline, output), view = output % pipeline->views;
    /* The other raster fields are cheaper to make here than to fetch from the device. */
    if (field == FL_MAIN_IMAGE && uses_gpu(ctx->job) && !context->coded &&
        fl_sample_runs_on_cuda(pipeline, ctx->sample, context) && send_to_gpu(ctx, view, 1))
        return FL_OK;
    return make_on_cpu(ctx, output, fl_job_row(ctx->job, field, view, ctx->row), err);
}

/* Puts all the views of the main image into the job's packet. */
static fl_status write_to_packet(row_context *ctx, fl_error *err)
{
    fl_worker *worker = ctx->worker;
    int views = ctx->job->pipeline->views;
    if (!worker->dry_run && !(worker->dry_run = malloc(sizeof *worker->dry_run)))
        return fl_fail_memory(err);
    fl_gpu_image image = describe_for_gpu(ctx, 0, views);
    fl_packet_place places[FL_MAX_VIEWS];
    for (int view = 0; view < views; view++)
        places[view] = (fl_packet_place){fl_job_image_offset(ctx->job, view, ctx->row),
                                         fl_plan_size(&image.plans[view]), image.padding[view]};
    bool is_planned;
    FL_TRY(fl_packet_add_planned(ctx->job->packet, ctx->row, &image, places, worker->dry_run,
                                 &is_planned, err));
    fl_stopwatch_lap(&ctx->watch, 0);
    if (is_planned)
        return FL_OK;
    uint8_t *rows[FL_MAX_VIEWS];
    FL_TRY(fl_packet_add_finished(ctx->job->packet, ctx->row, places, rows, err));
    for (int view = 0; view < views; view++)
        FL_TRY(make_on_cpu(ctx, view, rows[view], err));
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
    if (job->packet)
        FL_TRY(write_to_packet(ctx, err));
    else if (pipeline->recipe->format.patches.pad_to > 0 &&
             fl_field_set_has(job->fields, FL_MAIN_IMAGE))
        clear_spare_patches(ctx);
    int first = job->packet ? pipeline->views : send_coded_views(ctx);
    for (int output = first; output < pipeline->outputs; output++)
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
                                 .is_repeat = fl_job_is_repeating(job),
                                 .wants_coded = (job->packet || uses_gpu(job)) &&
                                                job->pipeline->config.gpu_decode};
    if (fl_job_is_measuring(job))
        return fl_sample_measure(&request, sample, context) ? FL_SAMPLE_GOOD : FL_SAMPLE_BLANK;
    return fl_sample_decode(&request, sample, context);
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
    fl_worker_context_close_files(worker->context);
    fl_reservation_release(&worker->memory);
    if (worker->memory.waited > 0) /* a stage waited for memory and then failed */
        fl_stopwatch_lap(&ctx.watch, 0);
    if (verdict == FL_SAMPLE_FAILS_BATCH)
        fl_job_fail(job, &sample->error);
    job->rows[row].valid = verdict == FL_SAMPLE_GOOD;
    if (verdict == FL_SAMPLE_GOOD && !fl_job_is_measuring(job) && !fl_job_is_repeating(job)) {
        /* In this order, stats taken between the two do not show a share that is too low. */
        fl_count(counters, FL_COUNT_GPU_DECODED, worker->context->coded != NULL);
        fl_count(counters, FL_COUNT_IMAGES, 1);
    }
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
    free(worker->dry_run);
    worker->dry_run = NULL;
}
