#include "pipeline/engine/sample.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/image/crop.h"
#include "pipeline/engine/cache/piece_cache.h"
#include "pipeline/engine/cpu/downscale.h"
#include "pipeline/engine/sample_reading.h"
#include "pipeline/recipe/draw.h"

enum { MAX_BAD_IN_A_ROW = 8 };

void fl_sample_set_allocator(fl_sample *sample, fl_allocator *allocator)
{
    for (int i = 0; i < FL_MAX_COLUMNS; i++)
        sample->files[i].bytes.allocator = allocator;
}

static void free_partners(fl_sample *sample)
{
    for (int input = 0; input < sample->partner_capacity; input++)
        fl_sample_free(&sample->partners[input]);
    free(sample->partners);
    sample->partners = NULL;
    sample->partner_capacity = 0;
}

/* With remote storage there are thousands of samples, and --memory does not count these arrays. So
 * each has only as many as a recipe needs. */
fl_status fl_sample_reserve_partners(fl_sample *sample, int inputs, fl_error *err)
{
    if (inputs <= sample->partner_capacity)
        return FL_OK;
    free_partners(sample);
    if (!(sample->partners = calloc(inputs, sizeof *sample->partners)))
        return fl_fail_memory(err);
    sample->partner_capacity = inputs;
    for (int input = 0; input < inputs; input++)
        fl_sample_set_allocator(&sample->partners[input], sample->files->bytes.allocator);
    return FL_OK;
}

void fl_sample_free(fl_sample *sample)
{
    for (int i = 0; i < FL_MAX_COLUMNS; i++)
        fl_sample_file_free(&sample->files[i]);
    free_partners(sample);
}

void fl_sample_start(fl_sample *sample, fl_draw_key address, bool only_size)
{
    sample->address = address;
    sample->only_size = only_size;
    memset(sample->partner_attempts, 0, sizeof sample->partner_attempts);
}

static void free_plans(fl_worker_context *context)
{
    for (int i = 0; i < context->plan_count; i++)
        fl_plan_free(&context->plans[i]);
    free(context->plans);
}

fl_status fl_worker_context_new(fl_worker_context **context, fl_error *err)
{
    return (*context = calloc(1, sizeof **context)) ? FL_OK : fl_fail_memory(err);
}

fl_status fl_worker_context_fit(fl_worker_context *context, const fl_pipeline *pipeline,
                                fl_error *err)
{
    for (int i = context->decoder_count; i < pipeline->raster_count; i = ++context->decoder_count) {
        if (!(context->rasters[i].decoder = fl_decoder_new()))
            return fl_fail_memory(err);
        fl_decoder_set_allocator(context->rasters[i].decoder, context->scratch.allocator);
        context->rasters[i].own_pixels.allocator = context->scratch.allocator;
    }
    if (context->plan_count >= pipeline->outputs)
        return FL_OK;
    /* Plans are large, and fresh pages take memory only as far as ops are written to them. */
    fl_plan *plans = calloc(pipeline->outputs, sizeof *plans);
    if (!plans)
        return fl_fail_memory(err);
    free_plans(context);
    context->plans = plans;
    context->plan_count = pipeline->outputs;
    return FL_OK;
}

void fl_worker_context_destroy(fl_worker_context **context)
{
    fl_worker_context *c = *context;
    if (!c)
        return;
    for (int i = 0; i < c->decoder_count; i++) {
        fl_decoder_destroy(&c->rasters[i].decoder);
        fl_buffer_free(&c->rasters[i].own_pixels);
    }
    free_plans(c);
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        fl_buffer_free(&c->values[i]);
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        fl_worker_context_destroy(&c->partners[input]);
    fl_cpu_executor_free(&c->executor);
    fl_plan_free(&c->fixed_plan);
    fl_buffer_free(&c->scratch);
    free(c);
    *context = NULL;
}

void fl_worker_context_set_allocator(fl_worker_context *context, fl_allocator *allocator)
{
    assert(context->decoder_count == 0);
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        context->values[i].allocator = allocator;
    context->scratch.allocator = allocator;
    fl_cpu_executor_set_allocator(&context->executor, allocator);
}

void fl_worker_context_close_files(fl_worker_context *context)
{
    for (int i = 0; i < context->decoder_count; i++)
        fl_decoder_close(context->rasters[i].decoder);
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        if (context->partners[input])
            fl_worker_context_close_files(context->partners[input]);
}

fl_bytes fl_worker_context_value(const fl_worker_context *context, int field, int view)
{
    size_t start = view > 0 ? context->value_ends[field][view - 1] : 0;
    return (fl_bytes){fl_buffer_value(&context->values[field]).data + start,
                      context->value_ends[field][view] - start};
}

/* Decoding */

typedef enum {
    DECODE_WINDOWS, /* the rectangles that the plans need */
    WANT_WINDOWS,   /* only note the ranges of sparse files that those take */
    CHECK_PIECES,   /* all of each image, of which nothing is kept */
} pixel_work;

/* The arguments that every step of decoding one sample needs. */
typedef struct {
    const fl_pipeline *pipeline;
    fl_sample *sample;
    fl_worker_context *context;
    fl_thread_counters *counters;
    fl_error *err;
    const fl_rect *shown; /* the part of a partner's result that its row needs; or NULL for all */
    bool wants_coded;
    pixel_work work;
} decoding;

static const fl_sample_file *main_file(const decoding *d)
{
    return &d->sample->files[d->pipeline->schema.fields[FL_MAIN_IMAGE].column];
}

/* Fuses and narrows the plans of one source, and gives the rectangle that they need of it. */
static fl_status optimize_plans(const decoding *d, fl_plan *plans, int count, fl_rect *needed)
{
    for (fl_plan *plan = plans; plan < plans + count; plan++) {
        if (d->pipeline->config.fuse)
            fl_plan_fuse(plan);
        if (d->pipeline->config.narrow)
            fl_plan_narrow_to(plan, d->shown ? *d->shown : fl_rect_whole(fl_plan_size(plan)));
        FL_TRY(fl_plan_check(plan, d->err));
        *needed = plan == plans ? plan->source_window : fl_rect_union(*needed, plan->source_window);
    }
    return FL_OK;
}

static fl_status read_raster(const decoding *d, int raster, fl_rect rect)
{
    fl_decoder *decoder = d->context->rasters[raster].decoder;
    if (d->work == WANT_WINDOWS)
        return fl_decoder_want(decoder, rect, d->err);
    if (d->work == CHECK_PIECES)
        return fl_decoder_visit(decoder, NULL, d->err);
    return fl_decoder_read(decoder, rect, &d->context->rasters[raster].pixels, d->err);
}

/* This decodes more than the plans need, so a failure does not make the sample bad. */
static fl_status fill_cache(const decoding *of_row, fl_size source)
{
    decoding whole = *of_row, *d = &whole;
    whole.shown = NULL;
    fl_worker_context *context = d->context;
    const fl_pixel_cache *pixels = &d->pipeline->state->pixel_cache;
    fl_plan_copy_head(&context->fixed_plan, context->plans, pixels->stages);
    if (!fl_cached_image_fits(pixels->cache, fl_plan_size(&context->fixed_plan),
                              context->fixed_plan.channels *
                                  fl_value_bytes(context->fixed_plan.dtype)))
        return FL_OK;
    fl_cached_image image = {source};
    FL_TRY(fl_decoder_orientation(context->rasters[0].decoder, &image.orientation, d->err));
    fl_rect needed = {0};
    fl_thread_counters uncounted = {0}; /* the time is decode's */
    FL_TRY(optimize_plans(d, &context->fixed_plan, 1, &needed));
    FL_TRY(read_raster(d, 0, needed));
    if (d->work == WANT_WINDOWS)
        return FL_OK;
    image.pixels = context->rasters[0].pixels;
    FL_TRY(fl_cpu_run(&context->executor, &d->pipeline->config, &context->fixed_plan, NULL, NULL,
                      &image.pixels, &(fl_stopwatch){&uncounted}, d->err));
    fl_cached_image_put(pixels->cache, d->sample->index, image);
    d->sample->cached = fl_cached_image_get(pixels->cache, d->sample->index);
    return FL_OK;
}

/* A damaged file is tried only once, or every window of a scene would decode all of it again. */
static void cache_unless_damaged(const decoding *d, fl_size source)
{
    fl_sample_cache *damaged = d->pipeline->state->pixel_cache.damaged;
    if (!fl_sample_cache_get(damaged, d->sample->index).data &&
        fill_cache(d, source) == FL_ERR_BAD_SAMPLE)
        fl_sample_cache_put(damaged, d->sample->index, (fl_bytes){(const uint8_t *)"", 0});
}

/* Reads `rect` of the file just probed, by its seek index if it has or can get one. */
static fl_status read_pixels(const decoding *d, fl_size size, fl_rect rect)
{
    fl_seek_cache indexes = {d->pipeline->state->indexes, d->pipeline->state->index_cache};
    fl_worker_context *context = d->context;
    if (!indexes.memory || !fl_seek_pays_off(size) || d->work == WANT_WINDOWS)
        return read_raster(d, 0, rect);
    fl_seek seek = fl_seek_cache_start(indexes, d->sample->index, d->pipeline->config.kernels);
    if (d->wants_coded)
        FL_TRY(fl_decoder_read_coded(context->rasters[0].decoder, rect, &seek, &context->coded,
                                     d->err));
    if (!context->coded)
        FL_TRY(fl_decoder_read_indexed(context->rasters[0].decoder, rect, &seek,
                                       &context->rasters[0].pixels, d->err));
    fl_seek_cache_finish(indexes, d->sample->index, &seek);
    fl_count(d->counters, FL_COUNT_INDEX_CACHE_HITS, seek.used && seek.loaded);
    fl_count(d->counters, FL_COUNT_INDEX_HITS, seek.used && !seek.made);
    return FL_OK;
}

static fl_status read_through_pieces(const decoding *d, fl_rect rect)
{
    fl_pixel_cache *cache = &d->pipeline->state->pixel_cache;
    fl_scene_window window = {d->sample->index, main_file(d), d->context->rasters[0].decoder,
                              d->pipeline->recipe->format.decode, rect};
    if (d->work == WANT_WINDOWS)
        return fl_piece_cache_want(cache, &window, d->err);
    bool is_hit;
    FL_TRY(fl_piece_cache_read(cache, &window, &d->context->rasters[0].own_pixels,
                               &d->context->rasters[0].pixels, &is_hit, d->err));
    fl_count(d->counters, FL_COUNT_PIXEL_HITS, is_hit);
    return FL_OK;
}

static fl_status prepare_images(const decoding *d, fl_size size)
{
    const fl_pixel_cache *pixels = &d->pipeline->state->pixel_cache;
    /* Many rows may be on their way with one scene, which only the first needs to decode. */
    if (!d->sample->cached && main_file(d)->sparse)
        d->sample->cached = fl_cached_image_get(pixels->cache, d->sample->index);
    fl_count(d->counters, FL_COUNT_PIXEL_HITS, d->sample->cached != NULL);
    if (pixels->cache && !d->sample->cached)
        cache_unless_damaged(d, size);
    const fl_cached_image *cached = d->sample->cached;
    for (int view = 0; cached && view < d->pipeline->views; view++)
        fl_plan_drop_head(&d->context->plans[view], pixels->stages);
    fl_rect needed = {0};
    FL_TRY(optimize_plans(d, d->context->plans, d->pipeline->views, &needed));
    if (!cached && pixels->cache && main_file(d)->sparse)
        return read_through_pieces(d, needed);
    if (!cached)
        return read_pixels(d, size, needed);
    d->context->rasters[0].pixels = cached->pixels;
    return FL_OK;
}

static fl_status find_input(const decoding *d, const fl_field *field, fl_field_input *input)
{
    const fl_sample *sample = d->sample;
    *input = (fl_field_input){.index = sample->index,
                              .format = &d->pipeline->recipe->format,
                              .key = sample->address,
                              .plan = d->context->plans};
    if (field->column == FL_NO_COLUMN)
        return FL_OK;
    bool is_file = fl_field_is_in_storage(d->pipeline, field);
    const fl_sample_file *file = &sample->files[field->column];
    input->sparse = file->sparse;
    if (!is_file)
        input->value = fl_dataset_value(d->pipeline->dataset, field->column, sample->index);
    else if (file->is_present)
        input->value = fl_buffer_value(&file->bytes);
    if (!field->is_declared && !field->is_on_request)
        return FL_OK;
    return fl_field_find_value(field, input->value, is_file, &d->context->scratch, &input->value,
                               d->err);
}

static fl_status attach_field(const decoding *d, const fl_field *field)
{
    fl_field_input input;
    FL_TRY(find_input(d, field, &input));
    if (d->sample->cached)
        input.orientation = d->sample->cached->orientation;
    else if (d->sample->listed_size.width == 0)
        FL_TRY(fl_decoder_orientation(d->context->rasters[0].decoder, &input.orientation, d->err));
    for (int view = 0; view < d->pipeline->views; view++) {
        input.plan = &d->context->plans[view];
        FL_TRY(field->type->attach(field, &input, &d->context->plans[view], d->err));
    }
    return FL_OK;
}

/* Reads the main image's header, and starts a plan for each view. */
static fl_status start_plans(const decoding *d)
{
    d->context->coded = NULL;
    FL_TRY(fl_worker_context_fit(d->context, d->pipeline, d->err));
    const fl_decode_opts *opts = d->pipeline->recipe->format.decode;
    const fl_schema *schema = &d->pipeline->schema;
    fl_size size = d->sample->cached ? d->sample->cached->source : d->sample->listed_size;
    if (size.width == 0)
        FL_TRY(fl_sample_file_probe(main_file(d), d->context->rasters[0].decoder, opts, &size,
                                    d->err));
    FL_TRY(fl_sampler_check_size(&d->pipeline->sampler, d->pipeline->dataset, d->sample->index,
                                 size, d->err));
    for (int view = 0; view < d->pipeline->views; view++)
        fl_plan_start(&d->context->plans[view], size, opts->dtype, opts->channels);
    for (const fl_field *field = schema->fields; field < schema->fields + schema->count; field++)
        if (field->type->attach)
            FL_TRY(attach_field(d, field));
    return FL_OK;
}

static fl_status make_stand_in(const decoding *d, const fl_field *field, int raster, fl_rect rect)
{
    fl_buffer *buffer = &d->context->rasters[raster].own_pixels;
    fl_patch *pixels = &d->context->rasters[raster].pixels;
    FL_TRY(fl_buffer_typed_patch(buffer, rect, field->pairing.dtype, field->pairing.channels,
                                 pixels, d->err));
    uint8_t fill[FL_MAX_PIXEL_BYTES];
    fl_pixel_set_all(fill, pixels->dtype, field->missing_level);
    fl_crop_run(&(fl_patch){0}, 0, 0, fill, pixels);
    return FL_OK;
}

static fl_status decode_raster(const decoding *d, const fl_field *field, int raster)
{
    fl_field_input input;
    FL_TRY(find_input(d, field, &input));
    fl_decoder *decoder = d->context->rasters[raster].decoder;
    bool is_absent = field->missing.data && input.value.data == field->missing.data;
    if (!is_absent)
        FL_TRY(
            field->type->probe(field, &input, decoder, &d->context->rasters[raster].opts, d->err));
    /* Only its header tells whether a mask needs 16 bits. */
    fl_plan *image = d->context->plans, *own = image + raster * d->pipeline->views;
    for (int view = 0; !is_absent && view < d->pipeline->views; view++)
        if (own[view].dtype != fl_decoder_dtype(decoder))
            FL_TRY(field->type->follow(field, &image[view], fl_decoder_dtype(decoder), &own[view],
                                       d->err));
    fl_rect needed = {0};
    FL_TRY(optimize_plans(d, d->context->plans + raster * d->pipeline->views, d->pipeline->views,
                          &needed));
    if (is_absent)
        return d->work == DECODE_WINDOWS ? make_stand_in(d, field, raster, needed) : FL_OK;
    return read_raster(d, raster, needed);
}

static fl_status read_value(const decoding *d, int position)
{
    const fl_field *field = &d->pipeline->schema.fields[position];
    fl_buffer *row = &d->context->values[position];
    fl_field_input input;
    FL_TRY(find_input(d, field, &input));
    row->size = 0;
    for (int view = 0; view < fl_field_views(field, input.format); view++) {
        input.plan = &d->context->plans[view];
        FL_TRY(field->type->read(field, &input, row, d->err));
        d->context->value_ends[position][view] = row->size;
    }
    return FL_OK;
}

/* Masks and matrices follow the main image's plans as the stages drew them, so this must come
 * before those plans are optimized. */
static fl_status read_other_fields(const decoding *d, fl_field_set wanted)
{
    const fl_schema *schema = &d->pipeline->schema;
    FL_TRY(fl_pipeline_follow_plans(d->pipeline, d->context->plans, d->err));
    for (int i = FL_MAIN_IMAGE + 1, raster = 1; i < schema->count; i++) {
        const fl_field *field = &schema->fields[i];
        fl_status status = FL_OK;
        if (fl_field_is_raster(field))
            status = decode_raster(d, field, raster++);
        else if (d->work != WANT_WINDOWS &&
                 (field->is_declared ||
                  (fl_field_set_has(wanted, i) && !field->type->describes_position)))
            status = read_value(d, i);
        if (status != FL_OK)
            return fl_sample_fail_on_field(d->pipeline, field, d->sample->index, d->err);
    }
    return FL_OK;
}

/* A row and its partners, by input. After a failure, `current` is the one that caused it. */
typedef struct {
    const fl_decode_request *request;
    decoding inputs[FL_MAX_INPUTS]; /* the sample is NULL for an input that the row lacks */
    int current;
} row_decoding;

static fl_status start_partner(row_decoding *row, int input)
{
    const decoding *own = row->inputs;
    fl_worker_context **context = &own->context->partners[input];
    if (!*context) {
        FL_TRY(fl_worker_context_new(context, own->err));
        fl_worker_context_set_allocator(*context, own->context->scratch.allocator);
    }
    decoding *partner = &row->inputs[row->current = input];
    *partner = *own;
    partner->sample = &own->sample->partners[input];
    partner->context = *context;
    if (partner->sample->error.status == FL_OK)
        return start_plans(partner);
    *own->err = partner->sample->error;
    return own->err->status;
}

static fl_status draw_plans(row_decoding *row)
{
    const decoding *d = row->inputs;
    const fl_recipe *recipe = d->pipeline->recipe;
    FL_TRY(d->sample->error.status);
    FL_TRY(start_plans(d));
    fl_partner_start partners[FL_MAX_INPUTS] = {0};
    for (int input = 1; input < recipe->inputs; input++) {
        if (!fl_sample_has_partner(d->sample, input))
            continue;
        FL_TRY(start_partner(row, input));
        partners[input] =
            (fl_partner_start){row->inputs[input].sample->index, row->inputs[input].context->plans};
        row->current = 0;
    }
    fl_size bucket = fl_sampler_bucket(&d->pipeline->sampler, d->sample->address);
    fl_status status = FL_OK;
    for (fl_draw_key key = d->sample->address;
         status == FL_OK && key.view < (uint32_t)d->pipeline->views; key.view++)
        status =
            fl_recipe_draw(recipe, row->request->slice, key, bucket, &d->context->plans[key.view],
                           partners, row->request->notes, d->err);
    /* Of the inputs that have failed, the last is the one at which the failure began. */
    for (int input = 1; input < recipe->inputs; input++)
        row->current = partners[input].has_failed ? input : row->current;
    return status;
}

static fl_status decode_pixels(const decoding *d, json_t *notes)
{
    const fl_pipeline *pipeline = d->pipeline;
    fl_size size = d->context->plans->source;
    /* A saved listing may have been overwritten since the read, and its values with it. */
    FL_TRY(fl_dataset_verify(pipeline->dataset, d->sample->index, d->err));
    if (pipeline->recipe->format.decode->downscale && !d->sample->cached)
        fl_downscale(d->context->rasters[0].decoder, d->context->plans, pipeline->views, notes);
    return prepare_images(d, size);
}

/* A partner's number is higher than that of the input which it joins. So in this order, narrowing
 * has found the part of a partner that shows before its turn comes. */
static fl_status decode(row_decoding *row)
{
    FL_TRY(draw_plans(row));
    FL_TRY(read_other_fields(row->inputs, row->request->fields));
    bool wants_coded =
        row->request->wants_coded &&
        fl_sample_runs_on_cuda(row->request->pipeline, row->inputs->sample, row->inputs->context);
    fl_rect shown[FL_MAX_INPUTS];
    for (int input = 0; input < row->request->pipeline->recipe->inputs; input++) {
        decoding d = row->inputs[row->current = input];
        if (!d.sample)
            continue;
        d.shown = input > 0 ? &shown[input] : NULL;
        d.wants_coded = wants_coded;
        FL_TRY(decode_pixels(&d, input == 0 ? row->request->notes : NULL));
        fl_plan_partner_sources(d.context->plans, shown);
    }
    return FL_OK;
}

static row_decoding start_row(const fl_decode_request *request, fl_sample *sample,
                              fl_worker_context *context)
{
    return (row_decoding){request, .inputs[0] = {.pipeline = request->pipeline,
                                                 .sample = sample,
                                                 .context = context,
                                                 .counters = request->counters,
                                                 .err = &sample->error}};
}

fl_status fl_sample_decode_coded(const fl_pipeline *pipeline, fl_sample *sample,
                                 fl_worker_context *context, fl_error *err)
{
    for (int input = 1; input < FL_MAX_INPUTS; input++)
        if (fl_sample_has_partner(sample, input))
            FL_TRY(fl_sample_decode_coded(pipeline, &sample->partners[input],
                                          context->partners[input], err));
    const fl_coded_image *coded = context->coded;
    if (!coded)
        return FL_OK;
    context->coded = NULL;
    fl_thread_counters uncounted = {0};
    const decoding d = {pipeline, sample, context, &uncounted, err};
    return read_pixels(&d, coded->size, coded->window);
}

bool fl_sample_runs_on_cuda(const fl_pipeline *pipeline, const fl_sample *sample,
                            const fl_worker_context *context)
{
    bool runs = true;
    for (int view = 0; view < pipeline->views; view++)
        runs &= fl_plan_runs_on_cuda(&context->plans[view]);
    for (int input = 1; input < FL_MAX_INPUTS; input++)
        runs &= !fl_sample_has_partner(sample, input) ||
                fl_plan_runs_on_cuda(context->partners[input]->plans);
    return runs;
}

bool fl_sample_measure(const fl_decode_request *request, fl_sample *sample,
                       fl_worker_context *context)
{
    row_decoding row = start_row(request, sample, context);
    return draw_plans(&row) == FL_OK &&
           fl_pipeline_follow_plans(request->pipeline, context->plans, &sample->error) == FL_OK;
}

void fl_sample_want_windows(const fl_decode_request *request, fl_sample *sample,
                            fl_worker_context *context)
{
    fl_thread_counters uncounted = {0};
    fl_error ignored;
    row_decoding row = start_row(request, sample, context);
    row.inputs->counters = &uncounted;
    row.inputs->err = &ignored;
    row.inputs->work = WANT_WINDOWS;
    (sample->only_size ? draw_plans : decode)(&row);
    fl_worker_context_close_files(context);
}

fl_status fl_sample_check(const fl_pipeline *pipeline, int64_t index, fl_sample *sample,
                          fl_worker_context *context, const fl_piece_visitor *visitor)
{
    assert(index >= 0 && index < fl_dataset_size(pipeline->dataset));
    assert(!sample->cached);
    fl_thread_counters uncounted = {0};
    const decoding d = {.pipeline = pipeline,
                        .sample = sample,
                        .context = context,
                        .counters = &uncounted,
                        .err = &sample->error,
                        .work = CHECK_PIECES};
    FL_TRY(fl_sample_read_index(pipeline, index, sample));
    FL_TRY(start_plans(&d));
    FL_TRY(fl_decoder_visit(context->rasters[0].decoder, visitor, d.err));
    return read_other_fields(&d, 0);
}

json_t *fl_sample_explain_field(const fl_pipeline *pipeline, fl_sample *sample,
                                fl_worker_context *context, const fl_field *field)
{
    fl_error ignored;
    const decoding d = {
        .pipeline = pipeline, .sample = sample, .context = context, .err = &ignored};
    fl_field_input input;
    fl_buffer row = {0};
    if (find_input(&d, field, &input) != FL_OK || !(input.notes = json_object()))
        return NULL;
    field->type->read(field, &input, &row, &ignored);
    fl_buffer_free(&row);
    return input.notes;
}

/* Bad samples */

fl_status fl_sample_add_path(const fl_pipeline *pipeline, int64_t index, fl_error *err)
{
    char path[PATH_MAX];
    return fl_error_context(err, "%s",
                            fl_dataset_path(pipeline->dataset, index, path, sizeof path));
}

static void log_once(const fl_pipeline *pipeline, int64_t index, const fl_error *err)
{
    uint64_t bit = (uint64_t)1 << index % 64;
    if (!(atomic_fetch_or(&pipeline->state->reported[index / 64], bit) & bit))
        fl_log_line(&pipeline->log, "bad sample: %s", err->message);
}

/* `input` is the one that has failed. A bad partner is replaced also under `blank`, since the row's
 * own sample is good. */
static fl_sample_verdict apply_bad_sample_policy(const fl_decode_request *request,
                                                 fl_sample *sample, int input)
{
    const fl_pipeline *pipeline = request->pipeline;
    const fl_recipe *recipe = pipeline->recipe;
    fl_error *err = &sample->error;
    int64_t index = input > 0 ? sample->partners[input].index : sample->index;
    bool is_bad = err->status == FL_ERR_BAD_SAMPLE ||
                  (err->status == FL_ERR_MISSING && recipe->source.allow_missing);
    if (is_bad)
        fl_bad_samples_add(pipeline->state->counters.bad_samples, index, err->message);
    fl_sample_add_path(pipeline, index, err);
    if (err->status == FL_ERR_MISSING && !is_bad)
        fl_error_append(err, "; set source.allow_missing to treat it as a bad sample");
    if (!is_bad)
        return FL_SAMPLE_FAILS_BATCH;

    fl_count(request->counters, FL_COUNT_BAD_SAMPLES, !request->is_repeat);
    log_once(pipeline, index, err);
    if (recipe->on_bad_sample == FL_BAD_BLANK && input == 0)
        return FL_SAMPLE_BLANK;
    if (recipe->on_bad_sample == FL_BAD_FAIL)
        return FL_SAMPLE_FAILS_BATCH;
    uint32_t attempt = input > 0 ? ++sample->partner_attempts[input] : ++sample->address.attempt;
    if (attempt < MAX_BAD_IN_A_ROW)
        return FL_SAMPLE_REPLACED;
    fl_error_context(err, "%d bad samples in a row, the last being", MAX_BAD_IN_A_ROW);
    return FL_SAMPLE_FAILS_BATCH;
}

fl_sample_verdict fl_sample_decode(const fl_decode_request *request, fl_sample *sample,
                                   fl_worker_context *context)
{
    assert(!sample->only_size);
    row_decoding row = start_row(request, sample, context);
    sample->error.status = decode(&row);
    return sample->error.status == FL_OK ? FL_SAMPLE_GOOD
                                         : apply_bad_sample_policy(request, sample, row.current);
}
