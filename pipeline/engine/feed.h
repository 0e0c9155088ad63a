/* A recipe joined to its dataset: everything that a slice's bytes depend on. */
#pragma once

#include "pipeline/engine/device.h"
#include "pipeline/engine/shelf.h"
#include "pipeline/monitor/counters.h"
#include "pipeline/recipe/recipe.h"
#include "pipeline/support/manifest.h"
#include "pipeline/support/slice.h"

/* How the work is done. None of it changes a byte. */
typedef struct {
    int workers, readers;
    const fl_kernels *kernels;
    bool narrow, fuse, index;
    size_t gpu_memory;    /* bytes of each device that is used */
    int64_t gpu_patience; /* how long a device may take to answer */
} fl_tuning;

/* The fastest settings for that many workers; 0 takes every usable core. */
fl_tuning fl_tuning_default(int workers);

/* Any thread may use it. */
typedef struct {
    fl_recipe *recipe;
    fl_dataset *dataset;
    int64_t length; /* of an epoch; later positions are padding */
    fl_tuning tuning;
    int device;
    int batch_stage; /* the position of `batch` in the recipe */
    fl_log log;
    fl_size typical_size;       /* of a source picture, for a batch that has no picture at all */
    _Atomic uint64_t *reported; /* a bit for each sample that was logged as bad */
    fl_counters counters;       /* the workers' tallies, then the readers', then the GPU's */
    fl_shelf *indexes;          /* the JPEGs' seek indexes; NULL unless they are kept */
} fl_feed;

static inline fl_tally *fl_feed_gpu_tally(const fl_feed *feed)
{
    return &feed->counters.tallies[feed->tuning.workers + feed->tuning.readers];
}

/* Takes the recipe, also on failure, and lists its source. */
fl_status fl_feed_open(fl_recipe **recipe, const fl_tuning *tuning, const fl_log *log,
                       fl_feed **feed, fl_error *err);
void fl_feed_destroy(fl_feed **feed);

/* Before any thread uses the feed. Indexes pay off only from a file's second read. */
fl_status fl_feed_keep_indexes(fl_feed *feed, fl_allowance *allowance, fl_error *err);

/* The size of every picture of the slice after the first `stages` stages, or {0, 0} if that
 * depends on the pictures. */
fl_size fl_recipe_shared_size(const fl_recipe *recipe, fl_slice slice, int stages);

/* The tensors of a manifest, in order. */
enum { FL_FIELD_IMAGES, FL_FIELD_LABELS, FL_FIELD_INDICES, FL_FIELD_VALID };

fl_status fl_feed_manifest(const fl_feed *feed, int64_t count, fl_size size, fl_manifest *manifest,
                           fl_error *err);

/* Runs every stage's draw on a plan that was just started. If `notes` is a JSON array, it gains
 * an object for each stage. */
fl_status fl_recipe_draw(const fl_recipe *recipe, fl_slice slice, fl_address address, fl_plan *plan,
                         json_t *notes, fl_error *err);
