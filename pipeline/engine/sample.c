#include "pipeline/engine/sample.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/engine/downscale.h"

enum { READ_RETRIES = 3, MAX_BAD_IN_A_ROW = 8 };

#define FIRST_RETRY_DELAY (50 * FL_MILLISECOND)

fl_status fl_workbench_new(fl_workbench **bench, fl_error *err)
{
    if ((*bench = calloc(1, sizeof **bench)) && ((*bench)->decoder = fl_decoder_new()))
        return FL_OK;
    fl_workbench_destroy(bench);
    return fl_fail_memory(err);
}

void fl_workbench_destroy(fl_workbench **bench)
{
    if (!*bench)
        return;
    fl_decoder_destroy(&(*bench)->decoder);
    fl_plan_free(&(*bench)->plan);
    free(*bench);
    *bench = NULL;
}

void fl_sample_read(const fl_feed *feed, fl_sample *sample, fl_tally *tally)
{
    int64_t began = fl_now();
    sample->index = fl_sampler_pick(&feed->recipe->sampler, feed->length, sample->address);
    for (int retry = 0;; retry++) {
        sample->error.status =
            fl_dataset_read(feed->dataset, sample->index, &sample->file, &sample->error);
        if (sample->error.status != FL_ERR_IO || retry == READ_RETRIES)
            break;
        fl_sleep(FIRST_RETRY_DELAY << 2 * retry);
    }
    if (sample->error.status == FL_OK)
        fl_tally_add(tally, FL_COUNT_BYTES_READ, (int64_t)sample->file.size);
    fl_tally_add(tally, FL_COUNT_READ_TIME, fl_now() - began);
}

/* Reads `rect` of the file just probed, by its seek index if it has or can get one. */
static fl_status read_pixels(const fl_feed *feed, fl_sample *sample, fl_rect rect,
                             fl_workbench *bench, fl_tally *tally)
{
    if (!feed->indexes)
        return fl_decoder_read(bench->decoder, rect, &bench->pixels, &sample->error);
    fl_seek seek = {fl_shelf_get(feed->indexes, sample->index), fl_shelf_room(feed->indexes),
                    .plain_c = feed->tuning.kernels == fl_kernels_for(0)};
    FL_TRY(fl_decoder_read_indexed(bench->decoder, rect, &seek, &bench->pixels, &sample->error));
    if (seek.made)
        fl_shelf_put(feed->indexes, sample->index, seek.index);
    fl_tally_add(tally, FL_COUNT_INDEX_HITS, seek.used && !seek.made);
    return FL_OK;
}

static fl_status decode(const fl_feed *feed, fl_slice slice, fl_sample *sample, fl_workbench *bench,
                        json_t *notes, fl_tally *tally)
{
    const fl_decode_opts *opts = feed->recipe->format.decode;
    fl_error *err = &sample->error;
    fl_size size;
    FL_TRY(fl_decoder_probe(bench->decoder, opts, fl_buffer_bytes(&sample->file), &size, err));
    fl_plan_start(&bench->plan, size, opts->channels);
    FL_TRY(fl_recipe_draw(feed->recipe, slice, sample->address, &bench->plan, notes, err));
    if (opts->downscale)
        fl_downscale(bench->decoder, &bench->plan, 1, notes);
    if (feed->tuning.fuse)
        fl_plan_fuse(&bench->plan);
    if (feed->tuning.narrow)
        fl_plan_narrow(&bench->plan);
    FL_TRY(fl_plan_check(&bench->plan, err));
    return read_pixels(feed, sample, bench->plan.source_window, bench, tally);
}

fl_status fl_sample_blame(const fl_feed *feed, int64_t index, fl_error *err)
{
    char path[PATH_MAX];
    return fl_error_context(err, "%s", fl_dataset_path(feed->dataset, index, path, sizeof path));
}

static void log_once(const fl_feed *feed, const fl_sample *sample)
{
    uint64_t bit = (uint64_t)1 << sample->index % 64;
    if (!(atomic_fetch_or(&feed->reported[sample->index / 64], bit) & bit))
        fl_log_line(&feed->log, "bad sample: %s", sample->error.message);
}

static fl_sample_verdict judge_failure(const fl_feed *feed, fl_sample *sample, fl_tally *tally)
{
    const fl_recipe *recipe = feed->recipe;
    fl_error *err = &sample->error;
    bool is_bad = err->status == FL_ERR_BAD_SAMPLE ||
                  (err->status == FL_ERR_MISSING && recipe->source.allow_missing);
    if (is_bad)
        fl_bad_samples_add(feed->counters.bad_samples, sample->index, err->message);
    fl_sample_blame(feed, sample->index, err);
    if (err->status == FL_ERR_MISSING && !is_bad)
        fl_error_append(err, "; set source.allow_missing to treat it as a bad sample");
    if (!is_bad)
        return FL_SAMPLE_FAILS_BATCH;

    fl_tally_add(tally, FL_COUNT_BAD_SAMPLES, 1);
    log_once(feed, sample);
    if (recipe->on_bad_sample == FL_BAD_BLANK)
        return FL_SAMPLE_BLANK;
    if (recipe->on_bad_sample == FL_BAD_FAIL)
        return FL_SAMPLE_FAILS_BATCH;
    if (++sample->address.attempt < MAX_BAD_IN_A_ROW)
        return FL_SAMPLE_REPLACED;
    fl_error_context(err, "%d bad samples in a row, the last being", MAX_BAD_IN_A_ROW);
    return FL_SAMPLE_FAILS_BATCH;
}

fl_sample_verdict fl_sample_decode(const fl_feed *feed, fl_slice slice, fl_sample *sample,
                                   fl_workbench *bench, json_t *notes, fl_tally *tally)
{
    if (sample->error.status == FL_OK)
        sample->error.status = decode(feed, slice, sample, bench, notes, tally);
    return sample->error.status == FL_OK ? FL_SAMPLE_GOOD : judge_failure(feed, sample, tally);
}
