/* A pipeline is a recipe joined to its dataset: everything that a slice's bytes depend on.
 *
 * It is immutable once it is open, so any thread may read it. What changes while it runs, such as
 * counters and caches, is apart in its state, and none of that changes a byte of any batch. */
#pragma once

#include "pipeline/engine/cache/pixel_cache.h"
#include "pipeline/engine/cache/seek_cache.h"
#include "pipeline/engine/device.h"
#include "pipeline/monitor/counters.h"
#include "pipeline/recipe/schema.h"
#include "pipeline/support/address.h"

/* How the work is done. None of it changes a byte. */
typedef struct {
    int workers, readers;
    const fl_kernels *kernels;
    bool narrow, fuse, index, gpu_decode;
    bool index_memory;           /* seek indexes have a share of the memory */
    int64_t index_cache_size;    /* for a recipe without source.index_cache_size; or -1 */
    size_t gpu_memory;           /* bytes of each device that is used; 0 to suit the recipes */
    int64_t gpu_patience;        /* how long a device may take to answer */
    bool accepts_unusable_files; /* the pipeline opens anyway, so that they can be inspected */
    int deferred_reads; /* that may wait for remote storage without a reader; see deferral.h */
} fl_engine_config;

/* The fastest settings for that many workers; 0 takes every usable core. */
fl_engine_config fl_engine_config_default(int workers);

/* Raises the number of readers to what the recipe's `storage.reads` needs. Pipelines that share an
 * engine must be opened with one config, so do this for all their recipes first. */
void fl_engine_config_fit(fl_engine_config *config, const fl_recipe *recipe);

/* An output is one view of one raster field: number `raster * views + view`. Each has a plan, and
 * a tensor of the batch. */
enum { FL_MAX_OUTPUTS = 128 };

/* What changes while a pipeline runs. Every member is thread-safe unless it names a lock. */
typedef struct {
    fl_counters counters;         /* the workers', then the readers', then the GPU's */
    _Atomic uint64_t *reported;   /* a bit for each sample that was logged as bad */
    fl_sample_cache *indexes;     /* the JPEGs' seek indexes; NULL unless they are kept */
    fl_record_cache *index_cache; /* the same on disk */
    fl_pixel_cache pixel_cache;
    int reads_in_flight; /* under the engine's lock */
} fl_pipeline_state;

typedef struct {
    fl_recipe *recipe;
    fl_dataset *dataset;
    int64_t length; /* of an epoch, which may not be the dataset's size; the rest is padding */
    fl_sampler sampler;
    fl_size typical_size; /* of a source image, for a batch that has no image at all */

    fl_schema schema;
    int views; /* at least 1 */
    int raster_count, outputs;
    int rasters[FL_MAX_RASTER_FIELDS]; /* their positions in the schema, the main image's first */

    fl_engine_config config;
    int max_reads; /* in flight at a time */
    int device;
    int batch_stage; /* the position of `batch` in the recipe */
    fl_log log;
    fl_log_recorder opening; /* what was logged while it was opened */

    fl_pipeline_state *state;
} fl_pipeline;

/* The position in the schema of the field that an output belongs to. */
static inline int fl_output_field(const fl_pipeline *pipeline, int output)
{
    return pipeline->rasters[output / pipeline->views];
}

static inline fl_thread_counters *fl_pipeline_gpu_counters(const fl_pipeline *pipeline)
{
    int threads = pipeline->config.workers + pipeline->config.readers;
    return &pipeline->state->counters.per_thread[threads];
}

static inline fl_fingerprints fl_pipeline_fingerprints(const fl_pipeline *pipeline)
{
    return (fl_fingerprints){fl_dataset_fingerprint(pipeline->dataset),
                             pipeline->recipe->fingerprint};
}

/* What is probably a mistake in the recipe or its dataset, as opening found it. */
static inline fl_texts fl_pipeline_warnings(const fl_pipeline *pipeline)
{
    return (fl_texts){pipeline->opening.warnings.count, pipeline->opening.warnings.at};
}

/* Takes the recipe, also on failure, and lists its source. */
fl_status fl_pipeline_open(fl_recipe **recipe, const fl_engine_config *config, const fl_log *log,
                           fl_pipeline **pipeline, fl_error *err);
void fl_pipeline_destroy(fl_pipeline **pipeline);

/* Turns on the cache of seek indexes, which pays off only from a file's second read. Call it once,
 * before any thread uses the pipeline. */
fl_status fl_pipeline_keep_indexes(fl_pipeline *pipeline, fl_cache_budget *budget, fl_error *err);

/* Where and how they are kept on disk, or why they are not. */
fl_record_cache_opts fl_pipeline_seek_cache_opts(const fl_pipeline *pipeline);

/* Likewise turns that on. Pipelines that use the same file share its mapping and its thread. */
fl_status fl_pipelines_keep_indexes_on_disk(fl_pipeline *const *pipelines, int count,
                                            fl_error *err);

/* Likewise for the pixel cache, if the recipe asks for one. */
fl_status fl_pipeline_keep_pixels(fl_pipeline *pipeline, fl_error *err);

/* Starts the plans of the other raster fields from the main image's, which come first in `plans`
 * and are not yet fused. */
fl_status fl_pipeline_follow_plans(const fl_pipeline *pipeline, fl_plan *plans, fl_error *err);

/* The size that an output has in a batch whose largest sides for it are those. */
fl_size fl_pipeline_padded_size(const fl_pipeline *pipeline, int output, fl_size largest);

/* Sets each output's padded size for the slice; false if some depend on the images. */
bool fl_pipeline_shared_sizes(const fl_pipeline *pipeline, fl_slice slice, fl_size *sizes);

/* The position in the recipe of the batch stage whose work on the main image a GPU may do, or -1.
 */
int fl_pipeline_image_mix_stage(const fl_pipeline *pipeline);
