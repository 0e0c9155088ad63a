#include "pipeline/engine/worker.h"

static fl_status render_output(fl_worker *worker, fl_job *job, int row, int output,
                               fl_stopwatch *watch, fl_error *err)
{
    const fl_feed *feed = job->feed;
    const fl_plan *plan = &worker->bench->plans[output];
    fl_patch pixels = fl_workbench_source(worker->bench, feed, output);
    void *destination = fl_job_row(job, FL_FIELD_IMAGES + output, row);
    /* A mask is cheaper to make here than to fetch as int64. */
    if (feed->device != FL_CPU && output < feed->views &&
        fl_gpu_take_row(worker->gpu, job, (uint8_t *)destination - job->data, plan, &pixels, watch))
        return FL_OK;
    FL_TRY(fl_cpu_run(&worker->bench->executor, &feed->tuning, plan, &pixels, watch, err));
    if (output < feed->views)
        fl_cpu_pack(&feed->tuning, plan, &feed->recipe->format.pack, &pixels, destination);
    else
        fl_pack_mask(&pixels, destination);
    fl_stopwatch_lap(watch, feed->batch_stage);
    return FL_OK;
}

static fl_status render(fl_worker *worker, fl_job *job, int row, fl_stopwatch *watch, fl_error *err)
{
    FL_TRY(fl_job_settle(job, row, worker->bench->plans, err));
    for (int output = 0; output < job->feed->outputs; output++)
        FL_TRY(render_output(worker, job, row, output, watch, err));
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
}
