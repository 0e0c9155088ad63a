#include "pipeline/engine/pipeline.h"

#include <assert.h>
#include <stdlib.h>

#include "pipeline/dataset/sample_file.h"
#include "pipeline/engine/image_values.h"
#include "pipeline/engine/mask_values.h"
#include "pipeline/recipe/draw.h"
#include "pipeline/support/cores.h"
#include "pipeline/support/gpu_limits.h"

enum { MIN_READERS = 8, MAX_READERS = 128, TYPICAL_SIZE_TRIES = 8, FALLBACK_SIDE = 224 };

/* Readers mostly wait, so they outnumber the cores; they sleep while storage keeps up. */
static int default_readers(int workers)
{
    return FL_MIN(FL_MAX(4 * workers, MIN_READERS), MAX_READERS);
}

fl_engine_config fl_engine_config_default(int workers)
{
    if (workers == 0)
        workers = fl_usable_cores();
    return (fl_engine_config){.workers = workers,
                              .readers = default_readers(workers),
                              .kernels = fl_kernels_for(fl_cpu_features()),
                              .narrow = true,
                              .fuse = true,
                              .index = true,
                              .index_memory = true,
                              .index_cache_size = -1,
                              .gpu_decode = true,
                              .gpu_patience = FL_GPU_PATIENCE};
}

/* A quarter of the readers stay free for other pipelines, in case this one's storage hangs. */
void fl_engine_config_fit(fl_engine_config *config, const fl_recipe *recipe)
{
    int reads = fl_recipe_names_url(recipe) ? 0 : recipe->storage.reads;
    config->readers = FL_MAX(config->readers, reads + reads / 3);
}

static fl_size find_typical_size(const fl_pipeline *pipeline)
{
    fl_decoder *decoder = fl_decoder_new();
    int column = pipeline->schema.fields[FL_MAIN_IMAGE].column;
    fl_sample_file file = {0};
    fl_size size;
    fl_error ignored;
    bool found = false;
    for (int i = 0; decoder && !found && i < FL_MIN(pipeline->sampler.size, TYPICAL_SIZE_TRIES);
         i++)
        found = fl_sample_file_read(&file, pipeline->dataset, column, i, FL_READ_FOR_PIXELS,
                                    &ignored) == FL_OK &&
                fl_sample_file_probe(&file, decoder, pipeline->recipe->format.decode, &size,
                                     &ignored) == FL_OK;
    fl_decoder_destroy(&decoder);
    fl_sample_file_free(&file);
    return found ? size : (fl_size){FALLBACK_SIDE, FALLBACK_SIDE};
}

_Static_assert(FL_MAX_RASTER_FIELDS >= 2 + FL_MAX_DECLARED_FIELDS, "every field can be a pair");

static fl_status list_outputs(fl_pipeline *pipeline, fl_error *err)
{
    for (int i = 0; i < pipeline->schema.count; i++) {
        if (!fl_field_is_raster(&pipeline->schema.fields[i]))
            continue;
        assert(pipeline->raster_count < FL_MAX_RASTER_FIELDS);
        pipeline->rasters[pipeline->raster_count++] = i;
    }
    pipeline->views = FL_MAX(pipeline->recipe->format.views, 1);
    pipeline->outputs = pipeline->raster_count * pipeline->views;
    if (pipeline->outputs > FL_MAX_OUTPUTS)
        return fl_fail(err, FL_ERR_VALUE,
                       "%d views of %d images and masks are over the limit of %d in all",
                       pipeline->views, pipeline->raster_count, FL_MAX_OUTPUTS);
    return FL_OK;
}

static fl_status start_state(fl_pipeline *pipeline, fl_error *err)
{
    fl_pipeline_state *state = pipeline->state = calloc(1, sizeof *state);
    if (!state ||
        !(state->reported = calloc(pipeline->sampler.size / 64 + 1, sizeof *state->reported)))
        return fl_fail_memory(err);
    const fl_engine_config *config = &pipeline->config;
    return fl_counters_init(&state->counters, config->workers + config->readers + 1, err);
}

static void limit_reads(fl_pipeline *pipeline)
{
    enum { REMOTE_READS_PER_WORKER = 64, MIN_REMOTE_READS = 256 };
    const fl_recipe *recipe = pipeline->recipe;
    int workers = pipeline->config.workers, readers = default_readers(workers);
    bool is_remote =
        fl_remote_is_used(recipe->remote) || fl_dataset_seems_remote(pipeline->dataset);
    if (recipe->storage.reads)
        pipeline->max_reads = recipe->storage.reads;
    else if (is_remote)
        pipeline->max_reads =
            FL_MIN(FL_MAX(REMOTE_READS_PER_WORKER * workers, MIN_REMOTE_READS), FL_MAX_READS);
    else
        pipeline->max_reads = readers - readers / 4;
    pipeline->config.deferred_reads = is_remote ? pipeline->max_reads : 0;
}

static fl_status open_pipeline(fl_pipeline *pipeline, fl_error *err)
{
    const fl_recipe *recipe = pipeline->recipe;
    if (!fl_source_name(&recipe->source))
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s names no dataset; give --data PATH after it (data= in Python), or source.path",
            recipe->name);
    fl_engine_config_fit(&pipeline->config, recipe);
    FL_TRY(fl_device_choose(recipe, &pipeline->log, &pipeline->device, err));
    pipeline->batch_stage = fl_recipe_find(recipe, FL_ROLE_BATCH);

    FL_TRY(fl_recipe_open_storage(pipeline->recipe, &pipeline->log, err));
    FL_TRY(fl_dataset_open(&recipe->source, &pipeline->log, &pipeline->dataset, err));
    FL_TRY(fl_sampler_init(&pipeline->sampler, &recipe->sampler, pipeline->dataset, &pipeline->log,
                           err));
    pipeline->length = pipeline->sampler.length;
    FL_TRY(fl_schema_build(recipe, pipeline->dataset, &pipeline->log, &pipeline->schema, err));
    FL_TRY(list_outputs(pipeline, err));
    FL_TRY(fl_images_check_at_start(pipeline, err));
    FL_TRY(fl_masks_check_at_start(pipeline, err));
    pipeline->typical_size = find_typical_size(pipeline);
    limit_reads(pipeline);
    return start_state(pipeline, err);
}

fl_status fl_pipeline_open(fl_recipe **recipe, const fl_engine_config *config, const fl_log *log,
                           fl_pipeline **pipeline, fl_error *err)
{
    if (!(*pipeline = calloc(1, sizeof **pipeline))) {
        fl_recipe_destroy(recipe);
        return fl_fail_memory(err);
    }
    **pipeline = (fl_pipeline){.recipe = *recipe, .config = *config};
    *recipe = NULL;
    fl_log_recorder_init(&(*pipeline)->opening, log);
    (*pipeline)->log = (*pipeline)->opening.log;
    fl_status status = open_pipeline(*pipeline, err);
    (*pipeline)->log = *log;
    if (status != FL_OK)
        fl_pipeline_destroy(pipeline);
    return status;
}

void fl_pipeline_destroy(fl_pipeline **pipeline)
{
    fl_pipeline *p = *pipeline;
    if (!p)
        return;
    if (p->state) {
        fl_counters_free(&p->state->counters);
        fl_sample_cache_destroy(&p->state->indexes);
        fl_record_cache_close(&p->state->index_cache);
        fl_pixel_cache_close(&p->state->pixel_cache);
        free(p->state->reported);
        free(p->state);
    }
    fl_sampler_free(&p->sampler);
    fl_dataset_destroy(&p->dataset);
    fl_recipe_destroy(&p->recipe);
    fl_log_recorder_free(&p->opening);
    free(p);
    *pipeline = NULL;
}

fl_status fl_pipeline_keep_indexes(fl_pipeline *pipeline, fl_cache_budget *budget, fl_error *err)
{
    assert(!pipeline->state->indexes);
    return fl_sample_cache_new(pipeline->sampler.size, budget, &pipeline->state->indexes, err);
}

fl_record_cache_opts fl_pipeline_seek_cache_opts(const fl_pipeline *pipeline)
{
    fl_record_cache_opts opts = fl_seek_cache_opts(
        &pipeline->recipe->source, pipeline->config.index_cache_size, &pipeline->log);
    if (!pipeline->config.index)
        opts.objection = "FEEDLINE_DISABLE turns seek indexes off";
    return opts;
}

fl_status fl_pipelines_keep_indexes_on_disk(fl_pipeline *const *pipelines, int count, fl_error *err)
{
    for (int i = 0; i < count; i++) {
        fl_record_cache **cache = &pipelines[i]->state->index_cache;
        assert(!*cache);
        fl_record_cache_opts opts = fl_pipeline_seek_cache_opts(pipelines[i]);
        for (int earlier = 0; earlier < i && !*cache; earlier++)
            *cache = fl_record_cache_share(pipelines[earlier]->state->index_cache, &opts);
        if (!*cache)
            FL_TRY(fl_record_cache_open(&opts, cache, err));
    }
    return FL_OK;
}

fl_status fl_pipeline_keep_pixels(fl_pipeline *pipeline, fl_error *err)
{
    return fl_pixel_cache_open(&pipeline->state->pixel_cache, pipeline->recipe,
                               pipeline->sampler.size, err);
}

fl_status fl_pipeline_follow_plans(const fl_pipeline *pipeline, fl_plan *plans, fl_error *err)
{
    for (int output = pipeline->views; output < pipeline->outputs; output++) {
        const fl_field *field = &pipeline->schema.fields[fl_output_field(pipeline, output)];
        FL_TRY(field->type->follow(field, &plans[output % pipeline->views], field->pairing.dtype,
                                   &plans[output], err));
    }
    return FL_OK;
}

static bool keeps_size(const fl_pipeline *pipeline, int output)
{
    return pipeline->schema.fields[fl_output_field(pipeline, output)].keeps_size;
}

static int scale_of(const fl_pipeline *pipeline, int output)
{
    return fl_field_scale(&pipeline->schema.fields[fl_output_field(pipeline, output)]);
}

/* A pair's padding is the main image's, scaled. */
fl_size fl_pipeline_padded_size(const fl_pipeline *pipeline, int output, fl_size largest)
{
    if (keeps_size(pipeline, output))
        return largest;
    int scale = scale_of(pipeline, output);
    const fl_padding *padding = &pipeline->recipe->format.padding;
    return fl_size_enlarged(fl_padded_size(padding, fl_size_shrunk(largest, scale)), scale);
}

bool fl_pipeline_shared_sizes(const fl_pipeline *pipeline, fl_slice slice, fl_size *sizes)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_size bucket =
        fl_sampler_bucket(&pipeline->sampler, (fl_draw_key){slice.seed, slice.epoch, slice.start});
    bool known = true;
    for (int output = 0; output < pipeline->outputs; output++) {
        fl_size size = fl_recipe_shared_size(recipe, slice, bucket, output % pipeline->views,
                                             recipe->stage_count);
        sizes[output] = fl_pipeline_padded_size(pipeline, output,
                                                fl_size_enlarged(size, scale_of(pipeline, output)));
        known &= sizes[output].width > 0 && !keeps_size(pipeline, output);
    }
    return known;
}

/* Any other stage that comes first needs the images, and only the CPU can run it. */
int fl_pipeline_image_mix_stage(const fl_pipeline *pipeline)
{
    const fl_recipe *recipe = pipeline->recipe;
    for (int i = pipeline->batch_stage; i < recipe->stage_count; i++)
        if (recipe->stages[i].def->batch.run)
            return recipe->stages[i].def->batch.draw_image_mix ? i : -1;
    return -1;
}
