#include "pipeline/engine/worker_context.h"

#include <stdlib.h>

#include "pipeline/engine/cpu/downscale.h"
#include "pipeline/recipe/draw.h"

/* Below this, checking and following a seek index costs more than it saves. */
enum { MIN_INDEXED_PIXELS = 64 * 64 };

fl_status fl_workbench_new(fl_workbench **bench, fl_error *err)
{
    if ((*bench = calloc(1, sizeof **bench)) && ((*bench)->decoder = fl_decoder_new()) &&
        ((*bench)->mask_decoder = fl_decoder_new()))
        return FL_OK;
    fl_workbench_destroy(bench);
    return fl_fail_memory(err);
}

void fl_workbench_destroy(fl_workbench **bench)
{
    fl_workbench *b = *bench;
    if (!b)
        return;
    fl_decoder_destroy(&b->decoder);
    fl_decoder_destroy(&b->mask_decoder);
    fl_cpu_executor_free(&b->executor);
    fl_plan_free(&b->fixed_plan);
    for (int i = 0; i < FL_MAX_OUTPUTS; i++)
        fl_plan_free(&b->plans[i]);
    free(b);
    *bench = NULL;
}

void fl_workbench_set_allocator(fl_workbench *bench, fl_allocator *allocator)
{
    fl_decoder_set_allocator(bench->decoder, allocator);
    fl_decoder_set_allocator(bench->mask_decoder, allocator);
    fl_cpu_executor_set_allocator(&bench->executor, allocator);
}

void fl_workbench_close_files(fl_workbench *bench)
{
    fl_decoder_close(bench->decoder);
    fl_decoder_close(bench->mask_decoder);
}

typedef struct {
    fl_workbench *bench;
    const fl_feed *feed;
    fl_sample *sample;
    fl_tally *tally;
    fl_error *err;
} work;

static fl_status probe(const work *w, fl_size *size)
{
    if (w->sample->cached) {
        *size = w->sample->cached->source;
        return FL_OK;
    }
    return fl_decoder_probe(w->bench->decoder, w->feed->recipe->format.decode,
                            fl_buffer_bytes(&w->sample->file), size, w->err);
}

static fl_status draw_views(const work *w, fl_slice slice, fl_size size, json_t *notes)
{
    const fl_recipe *recipe = w->feed->recipe;
    fl_address address = w->sample->address;
    for (; address.view < (uint32_t)w->feed->views; address.view++) {
        fl_plan *plan = &w->bench->plans[address.view];
        fl_plan_start(plan, size, recipe->format.decode->channels);
        FL_TRY(fl_recipe_draw(recipe, slice, address, plan, notes, w->err));
    }
    return FL_OK;
}

/* Fuses and narrows the plans of one source, and gives the rectangle that they need of it. */
static fl_status tighten(const work *w, fl_plan *plans, int count, fl_rect *needed)
{
    for (fl_plan *plan = plans; plan < plans + count; plan++) {
        if (w->feed->tuning.fuse)
            fl_plan_fuse(plan);
        if (w->feed->tuning.narrow)
            fl_plan_narrow(plan);
        FL_TRY(fl_plan_check(plan, w->err));
        *needed = plan == plans ? plan->source_window : fl_rect_union(*needed, plan->source_window);
    }
    return FL_OK;
}

static fl_status decode_masks(const work *w, fl_size size)
{
    fl_workbench *b = w->bench;
    b->mask_opts = fl_decode_opts_for_masks(w->feed->recipe->format.decode);
    FL_TRY(fl_decoder_probe_mask(b->mask_decoder, &b->mask_opts,
                                 fl_buffer_bytes(&w->sample->mask_file), size, w->err));
    fl_rect needed = {0};
    FL_TRY(tighten(w, b->plans + w->feed->views, w->feed->views, &needed));
    return fl_decoder_read(b->mask_decoder, needed, &b->mask, w->err);
}

/* Before the pictures' plans are changed. */
static fl_status prepare_masks(const work *w, fl_size size)
{
    fl_feed_plan_masks(w->feed, w->bench->plans);
    if (decode_masks(w, size) == FL_OK)
        return FL_OK;
    return fl_dataset_blame_mask(w->feed->dataset, w->sample->index, w->err);
}

/* This decodes more than the sample needs, so a failure is no verdict: the sample goes uncached. */
static fl_status fill_cache(const work *w, fl_size source)
{
    fl_workbench *b = w->bench;
    const fl_pixel_cache *cache = &w->feed->pixel_cache;
    fl_plan_copy_head(&b->fixed_plan, b->plans, cache->stages);
    if (!fl_pixel_cache_has_room(cache, fl_plan_size(&b->fixed_plan), b->fixed_plan.channels))
        return FL_OK;
    fl_cached_picture picture = {source};
    fl_rect needed = {0};
    fl_tally uncounted = {0}; /* the time is decode's */
    FL_TRY(tighten(w, &b->fixed_plan, 1, &needed));
    FL_TRY(fl_decoder_read(b->decoder, needed, &picture.pixels, w->err));
    FL_TRY(fl_cpu_run(&b->executor, &w->feed->tuning, &b->fixed_plan, &picture.pixels,
                      &(fl_stopwatch){&uncounted}, w->err));
    fl_pixel_cache_put(cache, w->sample->index, picture);
    w->sample->cached = fl_pixel_cache_get(cache, w->sample->index);
    return FL_OK;
}

/* Reads `rect` of the file just probed, by its seek index if it has or can get one. */
static fl_status read_pixels(const work *w, fl_size size, fl_rect rect)
{
    fl_shelf *indexes = w->feed->indexes;
    fl_workbench *b = w->bench;
    fl_decoder_borrow_from(b->decoder, b->lender);
    if (!indexes || (int64_t)size.height * size.width < MIN_INDEXED_PIXELS)
        return fl_decoder_read(b->decoder, rect, &b->pixels, w->err);
    fl_seek seek = {fl_shelf_get(indexes, w->sample->index), fl_shelf_room(indexes),
                    .plain_c = w->feed->tuning.kernels == fl_kernels_for(0)};
    FL_TRY(fl_decoder_read_indexed(b->decoder, rect, &seek, &b->pixels, w->err));
    if (seek.made)
        fl_shelf_put(indexes, w->sample->index, seek.index);
    fl_tally_add(w->tally, FL_COUNT_INDEX_HITS, seek.used && !seek.made);
    return FL_OK;
}

static fl_status prepare_pictures(const work *w, fl_size size)
{
    const fl_pixel_cache *cache = &w->feed->pixel_cache;
    fl_tally_add(w->tally, FL_COUNT_PIXEL_HITS, w->sample->cached != NULL);
    if (cache->shelf && !w->sample->cached)
        fill_cache(w, size);
    const fl_cached_picture *cached = w->sample->cached;
    for (int view = 0; cached && view < w->feed->views; view++)
        fl_plan_drop_head(&w->bench->plans[view], cache->stages);
    fl_rect needed = {0};
    FL_TRY(tighten(w, w->bench->plans, w->feed->views, &needed));
    if (!cached)
        return read_pixels(w, size, needed);
    w->bench->pixels = cached->pixels;
    return FL_OK;
}

fl_status fl_workbench_prepare(fl_workbench *bench, const fl_feed *feed, fl_slice slice,
                               fl_sample *sample, json_t *notes, fl_tally *tally)
{
    const work w = {bench, feed, sample, tally, &sample->error};
    fl_size size;
    FL_TRY(probe(&w, &size));
    FL_TRY(draw_views(&w, slice, size, notes));
    if (feed->outputs > feed->views)
        FL_TRY(prepare_masks(&w, size));
    if (feed->recipe->format.decode->downscale && !sample->cached)
        fl_downscale(bench->decoder, bench->plans, feed->views, notes);
    return prepare_pictures(&w, size);
}

fl_patch fl_workbench_source(const fl_workbench *bench, const fl_feed *feed, int output)
{
    return fl_patch_view(output < feed->views ? &bench->pixels : &bench->mask,
                         bench->plans[output].source_window);
}
