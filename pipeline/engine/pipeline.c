#include "pipeline/engine/pipeline.h"

#include <stdlib.h>

#include "pipeline/support/cores.h"

enum { MIN_READERS = 8, MAX_READERS = 128, TYPICAL_SIZE_TRIES = 8, FALLBACK_SIDE = 224 };

#define GPU_MEMORY ((size_t)1 << 30)
#define GPU_PATIENCE (60 * FL_SECOND)

fl_engine_config fl_engine_config_default(int workers)
{
    if (workers == 0)
        workers = fl_usable_cores();
    /* Readers mostly wait, so they outnumber the cores; they sleep while storage keeps up. */
    int readers = FL_MIN(FL_MAX(4 * workers, MIN_READERS), MAX_READERS);
    return (fl_engine_config){workers,
                              readers,
                              fl_kernels_for(fl_cpu_features()),
                              .narrow = true,
                              .fuse = true,
                              .index = true,
                              .gpu_memory = GPU_MEMORY,
                              .gpu_patience = GPU_PATIENCE};
}

static fl_size find_typical_size(const fl_pipeline *pipeline)
{
    fl_decoder *decoder = fl_decoder_new();
    fl_buffer file = {0};
    fl_size size;
    fl_error ignored;
    bool found = false;
    for (int i = 0; decoder && !found && i < FL_MIN(pipeline->length, TYPICAL_SIZE_TRIES); i++)
        found = fl_dataset_read(pipeline->dataset, i, &file, &ignored) == FL_OK &&
                fl_decoder_probe(decoder, pipeline->recipe->format.decode, fl_buffer_bytes(&file),
                                 &size, &ignored) == FL_OK;
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&file);
    return found ? size : (fl_size){FALLBACK_SIDE, FALLBACK_SIDE};
}

static fl_status open_pipeline(fl_pipeline *pipeline, fl_error *err)
{
    if (!pipeline->recipe->source.path)
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s names no dataset; give --data PATH after it (data= in Python), or source.path",
            pipeline->recipe->name);
    FL_TRY(fl_device_choose(pipeline->recipe, &pipeline->log, &pipeline->device, err));
    pipeline->batch_stage = fl_recipe_find(pipeline->recipe, FL_ROLE_BATCH);
    FL_TRY(fl_dataset_open(&pipeline->recipe->source, &pipeline->log, &pipeline->dataset, err));
    pipeline->length = fl_dataset_size(pipeline->dataset);
    FL_TRY(fl_sampler_init(&pipeline->sampler, &pipeline->recipe->sampler, pipeline->dataset, err));
    FL_TRY(fl_pipeline_find_outputs(pipeline, err));
    pipeline->typical_size = find_typical_size(pipeline);
    if (!(pipeline->reported = calloc(pipeline->length / 64 + 1, sizeof *pipeline->reported)))
        return fl_fail_memory(err);
    return fl_counters_init(&pipeline->counters,
                            pipeline->config.workers + pipeline->config.readers + 1, err);
}

fl_status fl_pipeline_open(fl_recipe **recipe, const fl_engine_config *config, const fl_log *log,
                           fl_pipeline **pipeline, fl_error *err)
{
    if (!(*pipeline = calloc(1, sizeof **pipeline))) {
        fl_recipe_destroy(recipe);
        return fl_fail_memory(err);
    }
    **pipeline = (fl_pipeline){.recipe = *recipe, .config = *config, .log = *log};
    *recipe = NULL;
    fl_status status = open_pipeline(*pipeline, err);
    if (status != FL_OK)
        fl_pipeline_destroy(pipeline);
    return status;
}

void fl_pipeline_destroy(fl_pipeline **pipeline)
{
    if (!*pipeline)
        return;
    fl_counters_free(&(*pipeline)->counters);
    fl_sample_cache_destroy(&(*pipeline)->indexes);
    fl_pixel_cache_close(&(*pipeline)->pixel_cache);
    fl_sampler_free(&(*pipeline)->sampler);
    free((*pipeline)->reported);
    fl_dataset_destroy(&(*pipeline)->dataset);
    fl_recipe_destroy(&(*pipeline)->recipe);
    free(*pipeline);
    *pipeline = NULL;
}

fl_status fl_pipeline_keep_indexes(fl_pipeline *pipeline, fl_cache_budget *budget, fl_error *err)
{
    return fl_sample_cache_new(fl_dataset_size(pipeline->dataset), budget, &pipeline->indexes, err);
}

fl_status fl_pipeline_keep_pixels(fl_pipeline *pipeline, fl_error *err)
{
    return fl_pixel_cache_open(&pipeline->pixel_cache, pipeline->recipe, pipeline->length, err);
}
