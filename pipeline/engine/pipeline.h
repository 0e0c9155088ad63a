/* A recipe joined to its dataset: everything that a slice's bytes depend on. */
#pragma once

#include "pipeline/engine/cache/pixel_cache.h"
#include "pipeline/engine/device.h"
#include "pipeline/monitor/counters.h"
#include "pipeline/recipe/recipe.h"
#include "pipeline/support/address.h"
#include "pipeline/support/manifest.h"

/* How the work is done. None of it changes a byte. */
typedef struct {
    int workers, readers;
    const fl_kernels *kernels;
    bool narrow, fuse, index;
    size_t gpu_memory;    /* bytes of each device that is used */
    int64_t gpu_patience; /* how long a device may take to answer */
} fl_engine_config;

/* The fastest settings for that many workers; 0 takes every usable core. */
fl_engine_config fl_engine_config_default(int workers);

enum { FL_MAX_OUTPUTS = 2 * FL_MAX_VIEWS };

/* Any thread may use it. */
typedef struct {
    fl_recipe *recipe;
    fl_dataset *dataset;
    int64_t length; /* of an epoch; later positions are padding */
    fl_sampler sampler;
    int views;              /* images of each sample; at least 1 */
    int outputs;            /* the views, and after them their masks if there are any */
    fl_label_format labels; /* as delivered */
    fl_engine_config config;
    int device;
    int batch_stage; /* the position of `batch` in the recipe */
    fl_log log;
    fl_size typical_size;       /* of a source image, for a batch that has no image at all */
    _Atomic uint64_t *reported; /* a bit for each sample that was logged as bad */
    fl_counters counters;       /* the workers' counters, then the readers', then the GPU's */
    fl_sample_cache *indexes;   /* the JPEGs' seek indexes; NULL unless they are kept */
    fl_pixel_cache pixel_cache;
} fl_pipeline;

static inline fl_thread_counters *fl_pipeline_gpu_counters(const fl_pipeline *pipeline)
{
    return &pipeline->counters.per_thread[pipeline->config.workers + pipeline->config.readers];
}

static inline fl_fingerprints fl_pipeline_fingerprints(const fl_pipeline *pipeline)
{
    return (fl_fingerprints){fl_dataset_fingerprint(pipeline->dataset),
                             pipeline->recipe->fingerprint};
}

/* Takes the recipe, also on failure, and lists its source. */
fl_status fl_pipeline_open(fl_recipe **recipe, const fl_engine_config *config, const fl_log *log,
                           fl_pipeline **pipeline, fl_error *err);
void fl_pipeline_destroy(fl_pipeline **pipeline);

/* Before any thread uses the pipeline. Indexes pay off only from a file's second read. */
fl_status fl_pipeline_keep_indexes(fl_pipeline *pipeline, fl_cache_budget *budget, fl_error *err);

/* Likewise for the pixel cache, if the recipe asks for one. */
fl_status fl_pipeline_keep_pixels(fl_pipeline *pipeline, fl_error *err);

/* The rest is in outputs.c. */

/* Part of opening: sets `views`, `outputs` and `labels`. */
fl_status fl_pipeline_find_outputs(fl_pipeline *pipeline, fl_error *err);

/* Makes the masks' plans from the views', which come before them and are not yet fused. */
void fl_pipeline_plan_masks(const fl_pipeline *pipeline, fl_plan *plans);

/* Sets each output's size for the slice; false if some depend on the images. */
bool fl_pipeline_shared_sizes(const fl_pipeline *pipeline, fl_slice slice, fl_size *sizes);

/* The tensors of a manifest, in order. An output's is FL_FIELD_IMAGES plus its number. */
enum { FL_FIELD_LABELS, FL_FIELD_INDICES, FL_FIELD_VALID, FL_FIELD_IMAGES };

fl_status fl_pipeline_manifest(const fl_pipeline *pipeline, int64_t count, const fl_size *sizes,
                               fl_manifest *manifest, fl_error *err);
