#include "pipeline/engine/worker_context.h"

#include <stdlib.h>

#include "pipeline/engine/cpu/downscale.h"
#include "pipeline/recipe/draw.h"

/* Below this, checking and following a seek index costs more than it saves. */
enum { MIN_INDEXED_PIXELS = 64 * 64 };

fl_status fl_worker_context_new(fl_worker_context **context, fl_error *err)
{
    if ((*context = calloc(1, sizeof **context)) && ((*context)->decoder = fl_decoder_new()) &&
        ((*context)->mask_decoder = fl_decoder_new()))
        return FL_OK;
    fl_worker_context_destroy(context);
    return fl_fail_memory(err);
}

void fl_worker_context_destroy(fl_worker_context **context)
{
    fl_worker_context *b = *context;
    if (!b)
        return;
    fl_decoder_destroy(&b->decoder);
    fl_decoder_destroy(&b->mask_decoder);
    fl_cpu_executor_free(&b->executor);
    fl_plan_free(&b->fixed_plan);
    for (int i = 0; i < FL_MAX_OUTPUTS; i++)
        fl_plan_free(&b->plans[i]);
    free(b);
    *context = NULL;
}

void fl_worker_context_set_allocator(fl_worker_context *context, fl_allocator *allocator)
{
    fl_decoder_set_allocator(context->decoder, allocator);
    fl_decoder_set_allocator(context->mask_decoder, allocator);
    fl_cpu_executor_set_allocator(&context->executor, allocator);
}

void fl_worker_context_close_files(fl_worker_context *context)
{
    fl_decoder_close(context->decoder);
    fl_decoder_close(context->mask_decoder);
}

typedef struct {
    fl_worker_context *context;
    const fl_pipeline *pipeline;
    fl_sample *sample;
    fl_thread_counters *counters;
    fl_error *err;
} work;

static fl_status probe(const work *w, fl_size *size)
{
    if (w->sample->cached) {
        *size = w->sample->cached->source;
        return FL_OK;
    }
    return fl_decoder_probe(w->context->decoder, w->pipeline->recipe->format.decode,
                            fl_buffer_bytes(&w->sample->file), size, w->err);
}

static fl_status draw_views(const work *w, fl_slice slice, fl_size size, json_t *notes)
{
    const fl_recipe *recipe = w->pipeline->recipe;
    fl_draw_key address = w->sample->address;
    for (; address.view < (uint32_t)w->pipeline->views; address.view++) {
        fl_plan *plan = &w->context->plans[address.view];
        fl_plan_start(plan, size, recipe->format.decode->channels);
        FL_TRY(fl_recipe_draw(recipe, slice, address, plan, notes, w->err));
    }
    return FL_OK;
}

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

static fl_status decode_masks(const work *w, fl_size size)
{
    fl_worker_context *b = w->context;
    b->mask_opts = fl_decode_opts_for_masks(w->pipeline->recipe->format.decode);
    FL_TRY(fl_decoder_probe_mask(b->mask_decoder, &b->mask_opts,
                                 fl_buffer_bytes(&w->sample->mask_file), size, w->err));
    fl_rect needed = {0};
    FL_TRY(tighten(w, b->plans + w->pipeline->views, w->pipeline->views, &needed));
    return fl_decoder_read(b->mask_decoder, needed, &b->mask, w->err);
}

/* Before the images' plans are changed. */
static fl_status prepare_masks(const work *w, fl_size size)
{
    fl_pipeline_plan_masks(w->pipeline, w->context->plans);
    if (decode_masks(w, size) == FL_OK)
        return FL_OK;
    return fl_dataset_add_mask_path(w->pipeline->dataset, w->sample->index, w->err);
}

/* This decodes more than the sample needs, so a failure is no verdict: the sample goes uncached. */
static fl_status fill_cache(const work *w, fl_size source)
{
    fl_worker_context *b = w->context;
    const fl_pixel_cache *cache = &w->pipeline->pixel_cache;
    fl_plan_copy_head(&b->fixed_plan, b->plans, cache->stages);
    if (!fl_pixel_cache_has_room(cache, fl_plan_size(&b->fixed_plan), b->fixed_plan.channels))
        return FL_OK;
    fl_cached_image image = {source};
    fl_rect needed = {0};
    fl_thread_counters uncounted = {0}; /* the time is decode's */
    FL_TRY(tighten(w, &b->fixed_plan, 1, &needed));
    FL_TRY(fl_decoder_read(b->decoder, needed, &image.pixels, w->err));
    FL_TRY(fl_cpu_run(&b->executor, &w->pipeline->config, &b->fixed_plan, &image.pixels,
                      &(fl_stopwatch){&uncounted}, w->err));
    fl_pixel_cache_put(cache, w->sample->index, image);
    w->sample->cached = fl_pixel_cache_get(cache, w->sample->index);
    return FL_OK;
}

/* Reads `rect` of the file just probed, by its seek index if it has or can get one. */
static fl_status read_pixels(const work *w, fl_size size, fl_rect rect)
{
    fl_sample_cache *indexes = w->pipeline->indexes;
    fl_worker_context *b = w->context;
    fl_decoder_set_pixel_allocator(b->decoder, b->pixel_allocator);
    if (!indexes || (int64_t)size.height * size.width < MIN_INDEXED_PIXELS)
        return fl_decoder_read(b->decoder, rect, &b->pixels, w->err);
    fl_seek seek = {fl_sample_cache_get(indexes, w->sample->index), fl_sample_cache_room(indexes),
                    .kernels = w->pipeline->config.kernels};
    FL_TRY(fl_decoder_read_indexed(b->decoder, rect, &seek, &b->pixels, w->err));
    if (seek.made)
        fl_sample_cache_put(indexes, w->sample->index, seek.index);
    fl_count(w->counters, FL_COUNT_INDEX_HITS, seek.used && !seek.made);
    return FL_OK;
}

static fl_status prepare_images(const work *w, fl_size size)
{
    const fl_pixel_cache *cache = &w->pipeline->pixel_cache;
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
    w->context->pixels = cached->pixels;
    return FL_OK;
}

fl_status fl_worker_context_prepare(fl_worker_context *context, const fl_pipeline *pipeline,
                                    fl_slice slice, fl_sample *sample, json_t *notes,
                                    fl_thread_counters *counters)
{
    const work w = {context, pipeline, sample, counters, &sample->error};
    fl_size size;
    FL_TRY(probe(&w, &size));
    FL_TRY(draw_views(&w, slice, size, notes));
    if (pipeline->outputs > pipeline->views)
        FL_TRY(prepare_masks(&w, size));
    if (pipeline->recipe->format.decode->downscale && !sample->cached)
        fl_downscale(context->decoder, context->plans, pipeline->views, notes);
    return prepare_images(&w, size);
}

fl_patch fl_worker_context_source(const fl_worker_context *context, const fl_pipeline *pipeline,
                                  int output)
{
    return fl_patch_view(output < pipeline->views ? &context->pixels : &context->mask,
                         context->plans[output].source_window);
}
