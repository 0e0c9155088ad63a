#include "pipeline/engine/worker.h"

#include "kernels/image/crop.h"

/* A row in the making. */
typedef struct {
    fl_worker *worker;
    fl_job *job;
    int row;
    fl_stopwatch watch;
    fl_gpu_booking booking;
} making;

static void end_booking(making *m, const size_t *offsets)
{
    fl_gpu_end_booking(&m->booking, offsets);
    m->worker->memory.never_waits = false;
}

static void drop_booking(making *m)
{
    if (m->booking.lane)
        end_booking(m, NULL);
}

/* Staging counts as decoding, which is always the first stage. Waiting for the device does not. */
static bool book(making *m, int first_view, int count, fl_patch *staged)
{
    fl_stopwatch_lap(&m->watch, 0);
    const fl_plan *plans = m->worker->bench->plans + first_view;
    bool booked = fl_gpu_book(m->worker->gpu, m->job, plans, count, staged, &m->booking);
    m->watch.since = fl_now();
    /* A booking holds up its lane, for which the workers that have the memory may be waiting. */
    m->worker->memory.never_waits = booked;
    return booked;
}

static int64_t area_of(fl_rect rect)
{
    return (int64_t)rect.height * rect.width;
}

/* All of the patch would be uploaded, so small views that lie far apart are better copied. */
static bool lend_staging(void *context, fl_patch *patch)
{
    making *m = context;
    int views = m->job->feed->views;
    int64_t used = 0;
    for (int view = 0; view < views; view++)
        used += area_of(m->worker->bench->plans[view].source_window);
    drop_booking(m); /* of a decode that gave up */
    return area_of(patch->rect) <= 2 * used && book(m, 0, views, patch);
}

/* Leaves the booked views, whose pixels are staged, to the device. Gives their number. */
static int hand_over(making *m, int first_view)
{
    size_t offsets[FL_MAX_OUTPUTS];
    int count = m->booking.count;
    for (int i = 0; i < count; i++)
        offsets[i] =
            (uint8_t *)fl_job_row(m->job, FL_FIELD_IMAGES + first_view + i, m->row) - m->job->data;
    end_booking(m, offsets);
    return count;
}

/* For pixels that the decoder did not put in staging. False leaves the view to the CPU. */
static bool copy_to_device(making *m, int view, const fl_patch *pixels)
{
    fl_patch staged = {.rect = pixels->rect};
    if (!book(m, view, 1, &staged))
        return m->job->failed;
    fl_crop_run(pixels, 0, 0, (const uint8_t[FL_MAX_CHANNELS]){0}, &staged);
    fl_stopwatch_lap(&m->watch, 0);
    hand_over(m, view);
    return true;
}

static fl_status render_output(making *m, int output, fl_error *err)
{
    const fl_feed *feed = m->job->feed;
    fl_workbench *bench = m->worker->bench;
    const fl_plan *plan = &bench->plans[output];
    fl_patch pixels = fl_workbench_source(bench, feed, output);
    /* A mask is cheaper to make here than to fetch as int64. */
    if (feed->device != FL_CPU && output < feed->views && copy_to_device(m, output, &pixels))
        return FL_OK;
    FL_TRY(fl_cpu_run(&bench->executor, &feed->tuning, plan, &pixels, &m->watch, err));
    void *destination = fl_job_row(m->job, FL_FIELD_IMAGES + output, m->row);
    if (output < feed->views)
        fl_cpu_pack(&feed->tuning, plan, &feed->recipe->format.pack, &pixels, destination);
    else
        fl_pack_mask(&pixels, destination);
    fl_stopwatch_lap(&m->watch, feed->batch_stage);
    return FL_OK;
}

static fl_status render(making *m, fl_error *err)
{
    FL_TRY(fl_job_settle(m->job, m->row, m->worker->bench->plans, err));
    int staged = m->booking.lane ? hand_over(m, 0) : 0;
    for (int output = staged; output < m->job->feed->outputs; output++)
        FL_TRY(render_output(m, output, err));
    return FL_OK;
}

bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample, fl_tally *tally)
{
    making m = {worker, job, row, {tally, fl_now(), &worker->memory.waited}};
    worker->memory.cancelled = &job->failed;
    worker->bench->lender = (fl_lender){job->feed->device == FL_CPU ? NULL : lend_staging, &m};
    fl_sample_verdict verdict =
        fl_sample_decode(job->feed, job->slice, sample, worker->bench, NULL, tally);
    worker->bench->lender = (fl_lender){0};
    fl_stopwatch_lap(&m.watch, 0);
    job->rows[row].index = sample->index;
    if (verdict == FL_SAMPLE_GOOD && render(&m, &sample->error) != FL_OK) {
        fl_sample_blame(job->feed, sample->index, &sample->error);
        verdict = FL_SAMPLE_FAILS_BATCH;
    }
    drop_booking(&m);
    fl_workbench_close_files(worker->bench);
    fl_reservation_release(&worker->memory);
    if (worker->memory.waited > 0) /* for a stage that then failed */
        fl_stopwatch_lap(&m.watch, 0);
    if (verdict == FL_SAMPLE_FAILS_BATCH)
        fl_job_fail(job, &sample->error);
    job->rows[row].valid = verdict == FL_SAMPLE_GOOD;
    fl_tally_add(tally, FL_COUNT_IMAGES, verdict == FL_SAMPLE_GOOD);
    return verdict != FL_SAMPLE_REPLACED;
}

fl_status fl_worker_init(fl_worker *worker, fl_gpu *gpu, fl_memory_budget *budget, fl_error *err)
{
    worker->gpu = gpu;
    fl_reservation_init(&worker->memory, budget);
    FL_TRY(fl_workbench_new(&worker->bench, err));
    fl_workbench_set_allocator(worker->bench, &worker->memory.allocator);
    return FL_OK;
}

void fl_worker_free(fl_worker *worker)
{
    fl_workbench_destroy(&worker->bench);
}
