#include "pipeline/engine/feed.h"

#include <stdlib.h>

#include "pipeline/support/cores.h"

enum { MIN_READERS = 8, MAX_READERS = 128, TYPICAL_SIZE_TRIES = 8, FALLBACK_SIDE = 224 };

#define GPU_MEMORY ((size_t)1 << 30)
#define GPU_PATIENCE (60 * FL_SECOND)

fl_tuning fl_tuning_default(int workers)
{
    if (workers == 0)
        workers = fl_usable_cores();
    /* Readers mostly wait, so they outnumber the cores; they sleep while storage keeps up. */
    int readers = FL_MIN(FL_MAX(4 * workers, MIN_READERS), MAX_READERS);
    return (fl_tuning){workers,
                       readers,
                       fl_kernels_for(fl_cpu_features()),
                       .narrow = true,
                       .fuse = true,
                       .index = true,
                       .gpu_memory = GPU_MEMORY,
                       .gpu_patience = GPU_PATIENCE};
}

static fl_size find_typical_size(const fl_feed *feed)
{
    fl_decoder *decoder = fl_decoder_new();
    fl_buffer file = {0};
    fl_size size;
    fl_error ignored;
    bool found = false;
    for (int i = 0; decoder && !found && i < FL_MIN(feed->length, TYPICAL_SIZE_TRIES); i++)
        found = fl_dataset_read(feed->dataset, i, &file, &ignored) == FL_OK &&
                fl_decoder_probe(decoder, feed->recipe->format.decode, fl_buffer_bytes(&file),
                                 &size, &ignored) == FL_OK;
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&file);
    return found ? size : (fl_size){FALLBACK_SIDE, FALLBACK_SIDE};
}

static int find_batch_stage(const fl_recipe *recipe)
{
    int stage = recipe->stage_count - 1;
    while (recipe->stages[stage].def->role != FL_ROLE_BATCH)
        stage--;
    return stage;
}

static fl_status open_feed(fl_feed *feed, fl_error *err)
{
    if (!feed->recipe->source.path)
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s names no dataset; give --data PATH after it (data= in Python), or source.path",
            feed->recipe->name);
    FL_TRY(fl_device_choose(feed->recipe, &feed->log, &feed->device, err));
    feed->batch_stage = find_batch_stage(feed->recipe);
    FL_TRY(fl_dataset_open(&feed->recipe->source, &feed->log, &feed->dataset, err));
    feed->length = fl_dataset_size(feed->dataset);
    feed->typical_size = find_typical_size(feed);
    if (!(feed->reported = calloc(feed->length / 64 + 1, sizeof *feed->reported)))
        return fl_fail_memory(err);
    return fl_counters_init(&feed->counters, feed->tuning.workers + feed->tuning.readers + 1, err);
}

fl_status fl_feed_open(fl_recipe **recipe, const fl_tuning *tuning, const fl_log *log,
                       fl_feed **feed, fl_error *err)
{
    if (!(*feed = calloc(1, sizeof **feed))) {
        fl_recipe_destroy(recipe);
        return fl_fail_memory(err);
    }
    **feed = (fl_feed){.recipe = *recipe, .tuning = *tuning, .log = *log};
    *recipe = NULL;
    fl_status status = open_feed(*feed, err);
    if (status != FL_OK)
        fl_feed_destroy(feed);
    return status;
}

void fl_feed_destroy(fl_feed **feed)
{
    if (!*feed)
        return;
    fl_counters_free(&(*feed)->counters);
    fl_shelf_destroy(&(*feed)->indexes);
    free((*feed)->reported);
    fl_dataset_destroy(&(*feed)->dataset);
    fl_recipe_destroy(&(*feed)->recipe);
    free(*feed);
    *feed = NULL;
}

fl_status fl_feed_keep_indexes(fl_feed *feed, fl_allowance *allowance, fl_error *err)
{
    return fl_shelf_new(fl_dataset_size(feed->dataset), allowance, &feed->indexes, err);
}

/* No sample has this view, so a slice's draws are independent of its first row's. */
static fl_rng slice_rng(fl_slice slice, const fl_stage *stage)
{
    fl_address address = {slice.seed, slice.epoch, slice.start, .view = UINT32_MAX};
    return fl_rng_at(address, stage->stream);
}

fl_size fl_recipe_shared_size(const fl_recipe *recipe, fl_slice slice, int stages)
{
    fl_size size = {0, 0};
    for (const fl_stage *stage = recipe->stages; stage < recipe->stages + stages; stage++) {
        fl_rng rng = slice_rng(slice, stage);
        if (stage->def->shared_size)
            size = stage->def->shared_size(fl_stage_opts(stage, slice.epoch), &rng, size);
    }
    return size;
}

static json_t *start_notes(json_t *notes, const fl_stage *stage)
{
    if (!notes)
        return NULL;
    json_t *object = json_pack("{s:s, s:s*}", "stage", stage->def->name, "id", stage->id);
    return json_array_append_new(notes, object) == 0 ? object : NULL;
}

fl_status fl_recipe_draw(const fl_recipe *recipe, fl_slice slice, fl_address address, fl_plan *plan,
                         json_t *notes, fl_error *err)
{
    for (int i = 0; i < recipe->stage_count; i++) {
        const fl_stage *stage = &recipe->stages[i];
        fl_draw draw = {plan, i, fl_rng_at(address, stage->stream), slice_rng(slice, stage),
                        start_notes(notes, stage)};
        if (stage->def->draw &&
            stage->def->draw(fl_stage_opts(stage, slice.epoch), &draw, err) != FL_OK)
            return fl_error_context(err, "%s", fl_stage_label(stage));
    }
    return FL_OK;
}

fl_status fl_feed_manifest(const fl_feed *feed, int64_t count, fl_size size, fl_manifest *manifest,
                           fl_error *err)
{
    fl_label_format label = fl_dataset_label_format(feed->dataset);
    fl_shape images, labels = {label.columns > 0 ? 2 : 1, {count, label.columns}};
    fl_shape column = {1, {count}};
    manifest->count = 0;
    manifest->bytes = 0;
    FL_TRY(fl_format_image_shape(&feed->recipe->format, count, size, &images, err));
    FL_TRY(fl_manifest_append(manifest, "images", feed->recipe->format.pack.dtype, &images, err));
    FL_TRY(fl_manifest_append(manifest, "labels", label.dtype, &labels, err));
    FL_TRY(fl_manifest_append(manifest, "indices", FL_INT64, &column, err));
    return fl_manifest_append(manifest, "valid", FL_BOOL, &column, err);
}
