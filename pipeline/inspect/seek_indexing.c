#include "pipeline/inspect/seek_indexing.h"

#include "pipeline/engine/sample.h"
#include "pipeline/inspect/dataset_check.h"
#include "pipeline/support/parallel.h"

typedef struct {
    fl_decoder *decoder;
    fl_sample_file file;
} thread_state;

typedef struct {
    const fl_pipeline *pipeline;
    fl_seek_cache cache;
    thread_state threads[FL_MAX_PARALLEL_THREADS];
    _Atomic int64_t made, found, unsuited, unreadable;
} indexer;

static fl_status check_cache(fl_record_cache *cache, fl_record_cache_state *state, fl_error *err)
{
    fl_record_cache_describe(cache, state);
    if (!*state->problem)
        return FL_OK;
    return fl_fail(err, FL_ERR_IO, "cannot keep seek indexes%s%s: %s", *state->path ? " in " : "",
                   state->path, state->problem);
}

static fl_status index_file(indexer *run, thread_state *state, int64_t sample, fl_error *err)
{
    const fl_pipeline *pipeline = run->pipeline;
    fl_size size;
    FL_TRY(fl_sample_file_read(&state->file, pipeline->dataset,
                               pipeline->schema.fields[FL_MAIN_IMAGE].column, sample,
                               FL_READ_FOR_PIXELS, err));
    FL_TRY(fl_sample_file_probe(&state->file, state->decoder, pipeline->recipe->format.decode,
                                &size, err));
    fl_seek seek = fl_seek_cache_start(run->cache, sample, pipeline->config.kernels);
    if (fl_seek_pays_off(size))
        FL_TRY(fl_decoder_index(state->decoder, &seek, err));
    fl_seek_cache_finish(run->cache, sample, &seek);
    ++*(seek.made ? &run->made : seek.loaded ? &run->found : &run->unsuited);
    return FL_OK;
}

static fl_status index_sample(void *context, size_t sample, int thread, fl_error *err)
{
    indexer *run = context;
    thread_state *state = &run->threads[thread];
    FL_TRY(check_cache(run->cache.disk, &(fl_record_cache_state){0}, err));
    if (!state->decoder && !(state->decoder = fl_decoder_new()))
        return fl_fail_memory(err);
    fl_status status = index_file(run, state, (int64_t)sample, err);
    bool is_bad = status == FL_ERR_BAD_SAMPLE || status == FL_ERR_MISSING;
    run->unreadable += is_bad;
    return status == FL_OK || is_bad ? FL_OK
                                     : fl_sample_add_path(run->pipeline, (int64_t)sample, err);
}

fl_status fl_seek_indexing_run(const fl_pipeline *pipeline, fl_seek_indexing *result, fl_error *err)
{
    fl_record_cache_opts opts = fl_pipeline_seek_cache_opts(pipeline);
    opts.waits = true;
    opts.log = (fl_log){0}; /* its troubles are this function's failures */
    indexer run = {pipeline};
    FL_TRY(fl_record_cache_open(&opts, &run.cache.disk, err));
    fl_parallel_work work = {.count = fl_dataset_size(pipeline->dataset),
                             .run = index_sample,
                             .context = &run,
                             .threads = fl_dataset_check_threads(pipeline),
                             .log = &pipeline->log,
                             .what = "making seek indexes"};
    fl_status status = fl_parallel_run(&work, err);
    for (thread_state *state = run.threads; state < run.threads + FL_COUNT(run.threads); state++) {
        fl_decoder_destroy(&state->decoder);
        fl_sample_file_free(&state->file);
    }
    fl_record_cache_flush(run.cache.disk);
    *result = (fl_seek_indexing){run.made, run.found, run.unsuited, run.unreadable};
    if (status == FL_OK)
        status = check_cache(run.cache.disk, &result->cache, err);
    fl_record_cache_close(&run.cache.disk);
    return status;
}
