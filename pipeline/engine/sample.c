#include "pipeline/engine/sample.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/engine/cpu/downscale.h"
#include "pipeline/recipe/draw.h"

enum { READ_RETRIES = 3, MAX_BAD_IN_A_ROW = 8 };

#define FIRST_RETRY_DELAY (50 * FL_MILLISECOND)

/* Below this, checking and following a seek index costs more than it saves. */
enum { MIN_INDEXED_PIXELS = 64 * 64 };

void fl_sample_set_allocator(fl_sample *sample, fl_allocator *allocator)
{
    for (int i = 0; i < FL_MAX_COLUMNS; i++)
        sample->files[i].allocator = allocator;
}

void fl_sample_free(fl_sample *sample)
{
    for (int i = 0; i < FL_MAX_COLUMNS; i++)
        fl_buffer_free(&sample->files[i]);
}

fl_status fl_worker_context_new(fl_worker_context **context, fl_error *err)
{
    bool allocated = (*context = calloc(1, sizeof **context)) != NULL;
    for (int i = 0; allocated && i < FL_MAX_RASTER_FIELDS; i++)
        allocated = ((*context)->rasters[i].decoder = fl_decoder_new()) != NULL;
    if (allocated)
        return FL_OK;
    fl_worker_context_destroy(context);
    return fl_fail_memory(err);
}

void fl_worker_context_destroy(fl_worker_context **context)
{
    fl_worker_context *c = *context;
    if (!c)
        return;
    for (int i = 0; i < FL_MAX_RASTER_FIELDS; i++)
        fl_decoder_destroy(&c->rasters[i].decoder);
    for (int i = 0; i < FL_MAX_OUTPUTS; i++)
        fl_plan_free(&c->plans[i]);
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        fl_buffer_free(&c->values[i]);
    fl_cpu_executor_free(&c->executor);
    fl_plan_free(&c->fixed_plan);
    fl_buffer_free(&c->scratch);
    free(c);
    *context = NULL;
}

void fl_worker_context_set_allocator(fl_worker_context *context, fl_allocator *allocator)
{
    for (int i = 0; i < FL_MAX_RASTER_FIELDS; i++)
        fl_decoder_set_allocator(context->rasters[i].decoder, allocator);
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        context->values[i].allocator = allocator;
    context->scratch.allocator = allocator;
    fl_cpu_executor_set_allocator(&context->executor, allocator);
}

void fl_worker_context_close_files(fl_worker_context *context)
{
    for (int i = 0; i < FL_MAX_RASTER_FIELDS; i++)
        fl_decoder_close(context->rasters[i].decoder);
}

/* Reading */

static bool is_in_storage(const fl_pipeline *pipeline, const fl_field *field)
{
    return field->column != FL_NO_COLUMN &&
           fl_dataset_column(pipeline->dataset, field->column).is_reference;
}

/* A column that several fields share is read once. */
static fl_status read_files(const fl_pipeline *pipeline, fl_sample *sample,
                            fl_thread_counters *counters)
{
    bool is_read[FL_MAX_COLUMNS] = {0};
    for (int i = sample->cached ? FL_MAIN_IMAGE + 1 : 0; i < pipeline->schema.count; i++) {
        const fl_field *field = &pipeline->schema.fields[i];
        int column = field->column;
        if (!is_in_storage(pipeline, field) || is_read[column])
            continue;
        is_read[column] = true;
        fl_status status =
            fl_dataset_read_value(pipeline->dataset, column, sample->index, &sample->files[column],
                                  &sample->is_present[column], &sample->error);
        if (status != FL_OK && i != FL_MAIN_IMAGE)
            fl_field_add_location(field, pipeline->dataset, sample->index, &sample->error);
        FL_TRY(status);
        if (sample->is_present[column])
            fl_count(counters, FL_COUNT_BYTES_READ, (int64_t)sample->files[column].size);
    }
    return FL_OK;
}

static void read_with_retries(const fl_pipeline *pipeline, fl_sample *sample,
                              fl_thread_counters *counters)
{
    for (int retry = 0;; retry++) {
        sample->error.status = read_files(pipeline, sample, counters);
        if (sample->error.status != FL_ERR_IO || retry == READ_RETRIES)
            break;
        fl_sleep(FIRST_RETRY_DELAY << 2 * retry);
    }
}

void fl_sample_read(const fl_pipeline *pipeline, fl_sample *sample, fl_thread_counters *counters)
{
    sample->index = fl_sampler_pick(&pipeline->sampler, sample->address);
    sample->cached = fl_pixel_cache_get(&pipeline->state->pixel_cache, sample->index);
    read_with_retries(pipeline, sample, counters);
}

/* Decoding */

typedef struct {
    const fl_pipeline *pipeline;
    fl_sample *sample;
    fl_worker_context *context;
    fl_thread_counters *counters;
    fl_error *err;
} work;

/* Fuses and narrows the plans of one source, and gives the rectangle that they need of it. */
static fl_status tighten(const work *w, fl_plan *plans, int count, fl_rect *needed)
{
    for (fl_plan *plan = plans; plan < plans + count; plan++) {
        if (w->pipeline->config.fuse)
            fl_plan_fuse(plan);
        if (w->pipeline->config.narrow)
            fl_plan_narrow(plan);
        FL_TRY(fl_plan_check(plan, w->err));
        *needed = plan == plans ? plan->source_window : fl_rect_union(*needed, plan->source_window);
    }
    return FL_OK;
}

/* This decodes more than the sample needs, so a failure is no verdict: the sample goes uncached. */
static fl_status fill_cache(const work *w, fl_size source)
{
    fl_worker_context *b = w->context;
    const fl_pixel_cache *cache = &w->pipeline->state->pixel_cache;
    fl_plan_copy_head(&b->fixed_plan, b->plans, cache->stages);
    if (!fl_pixel_cache_has_room(cache, fl_plan_size(&b->fixed_plan), b->fixed_plan.channels))
        return FL_OK;
    fl_cached_image image = {source};
    fl_rect needed = {0};
    fl_thread_counters uncounted = {0}; /* the time is decode's */
    FL_TRY(tighten(w, &b->fixed_plan, 1, &needed));
    FL_TRY(fl_decoder_read(b->rasters[0].decoder, needed, &image.pixels, w->err));
    FL_TRY(fl_cpu_run(&b->executor, &w->pipeline->config, &b->fixed_plan, &image.pixels,
                      &(fl_stopwatch){&uncounted}, w->err));
    fl_pixel_cache_put(cache, w->sample->index, image);
    w->sample->cached = fl_pixel_cache_get(cache, w->sample->index);
    return FL_OK;
}

/* Reads `rect` of the file just probed, by its seek index if it has or can get one. */
static fl_status read_pixels(const work *w, fl_size size, fl_rect rect)
{
    fl_sample_cache *indexes = w->pipeline->state->indexes;
    fl_worker_context *b = w->context;
    fl_decoder_set_pixel_allocator(b->rasters[0].decoder, b->pixel_allocator);
    if (!indexes || (int64_t)size.height * size.width < MIN_INDEXED_PIXELS)
        return fl_decoder_read(b->rasters[0].decoder, rect, &b->rasters[0].pixels, w->err);
    fl_seek seek = {fl_sample_cache_get(indexes, w->sample->index), fl_sample_cache_room(indexes),
                    .kernels = w->pipeline->config.kernels};
    FL_TRY(
        fl_decoder_read_indexed(b->rasters[0].decoder, rect, &seek, &b->rasters[0].pixels, w->err));
    if (seek.made)
        fl_sample_cache_put(indexes, w->sample->index, seek.index);
    fl_count(w->counters, FL_COUNT_INDEX_HITS, seek.used && !seek.made);
    return FL_OK;
}

static fl_status prepare_images(const work *w, fl_size size)
{
    const fl_pixel_cache *cache = &w->pipeline->state->pixel_cache;
    fl_count(w->counters, FL_COUNT_PIXEL_HITS, w->sample->cached != NULL);
    if (cache->cache && !w->sample->cached)
        fill_cache(w, size);
    const fl_cached_image *cached = w->sample->cached;
    for (int view = 0; cached && view < w->pipeline->views; view++)
        fl_plan_drop_head(&w->context->plans[view], cache->stages);
    fl_rect needed = {0};
    FL_TRY(tighten(w, w->context->plans, w->pipeline->views, &needed));
    if (!cached)
        return read_pixels(w, size, needed);
    w->context->rasters[0].pixels = cached->pixels;
    return FL_OK;
}

/* Reads the main image's header, and starts a plan for each view. */
static fl_status start_plans(const work *w)
{
    const fl_decode_opts *opts = w->pipeline->recipe->format.decode;
    const fl_buffer *file = &w->sample->files[w->pipeline->schema.fields[FL_MAIN_IMAGE].column];
    fl_size size = w->sample->cached ? w->sample->cached->source : (fl_size){0};
    if (!w->sample->cached)
        FL_TRY(fl_decoder_probe(w->context->rasters[0].decoder, opts, fl_buffer_bytes(file), &size,
                                w->err));
    for (int view = 0; view < w->pipeline->views; view++)
        fl_plan_start(&w->context->plans[view], size, opts->channels);
    return FL_OK;
}

static fl_status find_input(const work *w, const fl_field *field, fl_field_input *input)
{
    const fl_sample *sample = w->sample;
    *input = (fl_field_input){
        .index = sample->index, .format = &w->pipeline->recipe->format, .plan = w->context->plans};
    if (field->column == FL_NO_COLUMN)
        return FL_OK;
    bool is_file = is_in_storage(w->pipeline, field);
    if (!is_file)
        input->value = fl_dataset_value(w->pipeline->dataset, field->column, sample->index);
    else if (sample->is_present[field->column])
        input->value = fl_buffer_value(&sample->files[field->column]);
    if (!field->is_declared)
        return FL_OK;
    return fl_field_find_value(field, input->value, is_file, &w->context->scratch, &input->value,
                               w->err);
}

static fl_status decode_raster(const work *w, const fl_field *field, int raster)
{
    fl_field_input input;
    FL_TRY(find_input(w, field, &input));
    fl_decoder *decoder = w->context->rasters[raster].decoder;
    FL_TRY(field->type->probe(&input, decoder, &w->context->rasters[raster].opts, w->err));
    fl_rect needed = {0};
    FL_TRY(
        tighten(w, w->context->plans + raster * w->pipeline->views, w->pipeline->views, &needed));
    return fl_decoder_read(decoder, needed, &w->context->rasters[raster].pixels, w->err);
}

static fl_status read_value(const work *w, const fl_field *field, fl_buffer *row)
{
    fl_field_input input;
    FL_TRY(find_input(w, field, &input));
    row->size = 0;
    for (int view = 0; view < fl_field_views(field, input.format); view++) {
        input.plan = &w->context->plans[view];
        FL_TRY(field->type->read(field, &input, row, w->err));
    }
    return FL_OK;
}

/* While the main image's plans are still as the stages drew them. */
static fl_status read_other_fields(const work *w, fl_field_set wanted)
{
    const fl_schema *schema = &w->pipeline->schema;
    fl_pipeline_follow_plans(w->pipeline, w->context->plans);
    for (int i = FL_MAIN_IMAGE + 1, raster = 1; i < schema->count; i++) {
        const fl_field *field = &schema->fields[i];
        fl_status status = FL_OK;
        if (fl_field_is_raster(field))
            status = decode_raster(w, field, raster++);
        else if (field->is_declared ||
                 (fl_field_set_has(wanted, i) && !field->type->describes_position))
            status = read_value(w, field, &w->context->values[i]);
        if (status != FL_OK)
            return fl_field_add_location(field, w->pipeline->dataset, w->sample->index, w->err);
    }
    return FL_OK;
}

static fl_status decode(const work *w, const fl_decode_request *request)
{
    const fl_pipeline *pipeline = w->pipeline;
    fl_plan *plans = w->context->plans;
    FL_TRY(start_plans(w));
    fl_size size = plans->source;
    for (fl_draw_key key = w->sample->address; key.view < (uint32_t)pipeline->views; key.view++)
        FL_TRY(fl_recipe_draw(pipeline->recipe, request->slice, key, &plans[key.view],
                              request->notes, w->err));
    FL_TRY(read_other_fields(w, request->fields));
    if (pipeline->recipe->format.decode->downscale && !w->sample->cached)
        fl_downscale(w->context->rasters[0].decoder, plans, pipeline->views, request->notes);
    return prepare_images(w, size);
}

fl_status fl_sample_check(const fl_pipeline *pipeline, int64_t index, fl_sample *sample,
                          fl_worker_context *context)
{
    fl_thread_counters uncounted = {0};
    const work w = {pipeline, sample, context, &uncounted, &sample->error};
    sample->index = index;
    read_with_retries(pipeline, sample, &uncounted);
    FL_TRY(sample->error.status);
    FL_TRY(start_plans(&w));
    FL_TRY(fl_decoder_read(context->rasters[0].decoder, fl_rect_whole(context->plans->source),
                           &context->rasters[0].pixels, w.err));
    return read_other_fields(&w, 0);
}

/* Bad samples */

fl_status fl_sample_add_path(const fl_pipeline *pipeline, int64_t index, fl_error *err)
{
    char path[PATH_MAX];
    return fl_error_context(err, "%s",
                            fl_dataset_path(pipeline->dataset, index, path, sizeof path));
}

static void log_once(const fl_pipeline *pipeline, const fl_sample *sample)
{
    uint64_t bit = (uint64_t)1 << sample->index % 64;
    if (!(atomic_fetch_or(&pipeline->state->reported[sample->index / 64], bit) & bit))
        fl_log_line(&pipeline->log, "bad sample: %s", sample->error.message);
}

static fl_sample_verdict judge_failure(const fl_pipeline *pipeline, fl_sample *sample,
                                       fl_thread_counters *counters)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_error *err = &sample->error;
    bool is_bad = err->status == FL_ERR_BAD_SAMPLE ||
                  (err->status == FL_ERR_MISSING && recipe->source.allow_missing);
    if (is_bad)
        fl_bad_samples_add(pipeline->state->counters.bad_samples, sample->index, err->message);
    fl_sample_add_path(pipeline, sample->index, err);
    if (err->status == FL_ERR_MISSING && !is_bad)
        fl_error_append(err, "; set source.allow_missing to treat it as a bad sample");
    if (!is_bad)
        return FL_SAMPLE_FAILS_BATCH;

    fl_count(counters, FL_COUNT_BAD_SAMPLES, 1);
    log_once(pipeline, sample);
    if (recipe->on_bad_sample == FL_BAD_BLANK)
        return FL_SAMPLE_BLANK;
    if (recipe->on_bad_sample == FL_BAD_FAIL)
        return FL_SAMPLE_FAILS_BATCH;
    if (++sample->address.attempt < MAX_BAD_IN_A_ROW)
        return FL_SAMPLE_REPLACED;
    fl_error_context(err, "%d bad samples in a row, the last being", MAX_BAD_IN_A_ROW);
    return FL_SAMPLE_FAILS_BATCH;
}

fl_sample_verdict fl_sample_decode(const fl_decode_request *request, fl_sample *sample,
                                   fl_worker_context *context)
{
    const work w = {request->pipeline, sample, context, request->counters, &sample->error};
    if (sample->error.status == FL_OK)
        sample->error.status = decode(&w, request);
    return sample->error.status == FL_OK
               ? FL_SAMPLE_GOOD
               : judge_failure(request->pipeline, sample, request->counters);
}
