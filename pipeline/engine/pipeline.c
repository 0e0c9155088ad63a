#include "pipeline/engine/pipeline.h"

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

static fl_status open_feed(fl_feed *feed, fl_error *err)
{
    if (!feed->recipe->source.path)
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s names no dataset; give --data PATH after it (data= in Python), or source.path",
            feed->recipe->name);
    FL_TRY(fl_device_choose(feed->recipe, &feed->log, &feed->device, err));
    feed->batch_stage = fl_recipe_find(feed->recipe, FL_ROLE_BATCH);
    FL_TRY(fl_dataset_open(&feed->recipe->source, &feed->log, &feed->dataset, err));
    feed->length = fl_dataset_size(feed->dataset);
    FL_TRY(fl_sampler_init(&feed->sampler, &feed->recipe->sampler, feed->dataset, err));
    FL_TRY(fl_feed_settle_outputs(feed, err));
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
    fl_pixel_cache_close(&(*feed)->pixel_cache);
    fl_sampler_free(&(*feed)->sampler);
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

fl_status fl_feed_keep_pixels(fl_feed *feed, fl_error *err)
{
    return fl_pixel_cache_open(&feed->pixel_cache, feed->recipe, feed->length, err);
}
