#include "pipeline/engine/worker.h"

static fl_status render(fl_worker *worker, fl_job *job, int row, fl_stopwatch *watch, fl_error *err)
{
    const fl_feed *feed = job->feed;
    const fl_plan *plan = &worker->bench->plan;
    fl_patch pixels = worker->bench->pixels;
    void *destination;
    FL_TRY(fl_job_row_pixels(job, row, fl_plan_size(plan), &destination, err));
    if (feed->device != FL_CPU && fl_gpu_take_row(worker->gpu, job, row, plan, &pixels, watch))
        return FL_OK;
    FL_TRY(fl_cpu_run(&worker->executor, &feed->tuning, plan, &pixels, watch, err));
    fl_cpu_pack(&feed->tuning, plan, &feed->recipe->format.pack, &pixels, destination);
    fl_stopwatch_lap(watch, feed->batch_stage);
    return FL_OK;
}

bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample, fl_tally *tally)
{
    fl_stopwatch watch = {tally, fl_now()};
    fl_sample_verdict verdict =
        fl_sample_decode(job->feed, job->slice, sample, worker->bench, NULL, tally);
    fl_stopwatch_lap(&watch, 0); /* decode is always the first stage */
    job->rows[row].index = sample->index;
    if (verdict == FL_SAMPLE_GOOD && render(worker, job, row, &watch, &sample->error) != FL_OK) {
        fl_sample_blame(job->feed, sample->index, &sample->error);
        verdict = FL_SAMPLE_FAILS_BATCH;
    }
    if (verdict == FL_SAMPLE_FAILS_BATCH)
        fl_job_fail(job, &sample->error);
    job->rows[row].valid = verdict == FL_SAMPLE_GOOD;
    fl_tally_add(tally, FL_COUNT_IMAGES, verdict == FL_SAMPLE_GOOD);
    return verdict != FL_SAMPLE_REPLACED;
}

void fl_worker_free(fl_worker *worker)
{
    fl_workbench_destroy(&worker->bench);
    fl_cpu_executor_free(&worker->executor);
}
