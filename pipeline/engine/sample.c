#include "pipeline/engine/sample.h"

#include <limits.h>

enum { READ_RETRIES = 3, MAX_BAD_IN_A_ROW = 8 };

#define FIRST_RETRY_DELAY (50 * FL_MILLISECOND)

static fl_status read_files(const fl_pipeline *pipeline, fl_sample *sample,
                            fl_thread_counters *counters)
{
    if (!sample->cached) {
        FL_TRY(fl_dataset_read(pipeline->dataset, sample->index, &sample->file, &sample->error));
        fl_count(counters, FL_COUNT_BYTES_READ, (int64_t)sample->file.size);
    }
    if (pipeline->outputs > pipeline->views) {
        FL_TRY(fl_dataset_read_mask(pipeline->dataset, sample->index, &sample->mask_file,
                                    &sample->error));
        fl_count(counters, FL_COUNT_BYTES_READ, (int64_t)sample->mask_file.size);
    }
    return FL_OK;
}

void fl_sample_read(const fl_pipeline *pipeline, fl_sample *sample, fl_thread_counters *counters)
{
    sample->index = fl_sampler_pick(&pipeline->sampler, sample->address);
    sample->cached = fl_pixel_cache_get(&pipeline->pixel_cache, sample->index);
    for (int retry = 0;; retry++) {
        sample->error.status = read_files(pipeline, sample, counters);
        if (sample->error.status != FL_ERR_IO || retry == READ_RETRIES)
            break;
        fl_sleep(FIRST_RETRY_DELAY << 2 * retry);
    }
}

fl_status fl_sample_add_path(const fl_pipeline *pipeline, int64_t index, fl_error *err)
{
    char path[PATH_MAX];
    return fl_error_context(err, "%s",
                            fl_dataset_path(pipeline->dataset, index, path, sizeof path));
}

static void log_once(const fl_pipeline *pipeline, const fl_sample *sample)
{
    uint64_t bit = (uint64_t)1 << sample->index % 64;
    if (!(atomic_fetch_or(&pipeline->reported[sample->index / 64], bit) & bit))
        fl_log_line(&pipeline->log, "bad sample: %s", sample->error.message);
}

static fl_sample_verdict judge_failure(const fl_pipeline *pipeline, fl_sample *sample,
                                       fl_thread_counters *counters)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_error *err = &sample->error;
    bool is_bad = err->status == FL_ERR_BAD_SAMPLE ||
                  (err->status == FL_ERR_MISSING && recipe->source.allow_missing);
    if (is_bad)
        fl_bad_samples_add(pipeline->counters.bad_samples, sample->index, err->message);
    fl_sample_add_path(pipeline, sample->index, err);
    if (err->status == FL_ERR_MISSING && !is_bad)
        fl_error_append(err, "; set source.allow_missing to treat it as a bad sample");
    if (!is_bad)
        return FL_SAMPLE_FAILS_BATCH;

    fl_count(counters, FL_COUNT_BAD_SAMPLES, 1);
    log_once(pipeline, sample);
    if (recipe->on_bad_sample == FL_BAD_BLANK)
        return FL_SAMPLE_BLANK;
    if (recipe->on_bad_sample == FL_BAD_FAIL)
        return FL_SAMPLE_FAILS_BATCH;
    if (++sample->address.attempt < MAX_BAD_IN_A_ROW)
        return FL_SAMPLE_REPLACED;
    fl_error_context(err, "%d bad samples in a row, the last being", MAX_BAD_IN_A_ROW);
    return FL_SAMPLE_FAILS_BATCH;
}

fl_sample_verdict fl_sample_decode(const fl_pipeline *pipeline, fl_slice slice, fl_sample *sample,
                                   fl_worker_context *context, json_t *notes,
                                   fl_thread_counters *counters)
{
    if (sample->error.status == FL_OK)
        sample->error.status =
            fl_worker_context_prepare(context, pipeline, slice, sample, notes, counters);
    return sample->error.status == FL_OK ? FL_SAMPLE_GOOD
                                         : judge_failure(pipeline, sample, counters);
}

void fl_sample_set_allocator(fl_sample *sample, fl_allocator *allocator)
{
    sample->file.allocator = sample->mask_file.allocator = allocator;
}

void fl_sample_free(fl_sample *sample)
{
    fl_buffer_free(&sample->file);
    fl_buffer_free(&sample->mask_file);
}
