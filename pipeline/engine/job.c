#include "pipeline/engine/job.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/mixing.h"
#include "pipeline/recipe/draw.h"

fl_status fl_job_new(const fl_pipeline *pipeline, fl_slice slice, fl_reserve_fn *reserve,
                     fl_job **job, fl_error *err)
{
    if (slice.count < 1 || slice.count > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_REFUSED, "a batch has 1 to %d rows, not %" PRIu64, FL_MAX_BATCH,
                       slice.count);
    fl_job *j = *job = calloc(1, sizeof *j + slice.count * sizeof *j->rows);
    if (!j)
        return fl_fail_memory(err);
    j->pipeline = pipeline;
    j->slice = slice;
    j->reserve = reserve;
    pthread_mutex_init(&j->lock, NULL);
    uint64_t length = (uint64_t)pipeline->length;
    j->samples = slice.start < length ? (int)FL_MIN(slice.count, length - slice.start) : 0;
    for (uint64_t row = 0; row < slice.count; row++)
        j->rows[row].index = -1;

    if (!fl_pipeline_shared_sizes(pipeline, slice, j->sizes) ||
        fl_pipeline_manifest(pipeline, (int64_t)slice.count, j->sizes, &j->manifest, err) == FL_OK)
        return FL_OK;
    fl_job_destroy(job);
    return err->status;
}

void fl_job_destroy(fl_job **job)
{
    if (*job)
        pthread_mutex_destroy(&(*job)->lock);
    free(*job);
    *job = NULL;
}

void fl_job_fail(fl_job *job, const fl_error *error)
{
    /* One thread wins the exchange, and nobody reads the error before the job is collected. */
    if (!atomic_exchange(&job->failed, true))
        job->error = *error;
}

static fl_status check_sizes(const fl_job *job, const fl_plan *plans, fl_error *err)
{
    for (int output = 0; output < job->pipeline->outputs; output++) {
        fl_size size = fl_plan_size(&plans[output]), settled = job->sizes[output];
        if (fl_size_equal(size, settled))
            continue;
        char other[PATH_MAX];
        fl_dataset_path(job->pipeline->dataset, job->first_index, other, sizeof other);
        return fl_fail(err, FL_ERR_VALUE,
                       "%s of differing sizes need %sa batch size of 1: this one comes out %s, "
                       "but %s is %s",
                       output < job->pipeline->views ? "pictures" : "masks",
                       output < job->pipeline->views ? "a crop, a resize to [height, width] or "
                                                     : "",
                       fl_size_describe(size).text, other, fl_size_describe(settled).text);
    }
    return FL_OK;
}

static fl_status take_sizes(fl_job *job, const fl_plan *plans, fl_error *err)
{
    for (int output = 0; output < job->pipeline->outputs; output++)
        job->sizes[output] = fl_plan_size(&plans[output]);
    return fl_pipeline_manifest(job->pipeline, (int64_t)job->slice.count, job->sizes,
                                &job->manifest, err);
}

static fl_status fix_shape(fl_job *job, int row, const fl_plan *plans, fl_error *err)
{
    if (job->data)
        return check_sizes(job, plans, err);
    job->first_index = job->rows[row].index;
    FL_TRY(take_sizes(job, plans, err));
    return job->reserve(job->owner, job->manifest.bytes, &job->data, err);
}

fl_status fl_job_fix_shape(fl_job *job, int row, const fl_plan *plans, fl_error *err)
{
    pthread_mutex_lock(&job->lock);
    fl_status status = fix_shape(job, row, plans, err);
    pthread_mutex_unlock(&job->lock);
    return status;
}

/* A batch of padding alone still needs a shape that the model accepts. */
static fl_status fix_shape_without_images(fl_job *job, fl_plan *plans, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    if (job->manifest.count > 0)
        return job->reserve(job->owner, job->manifest.bytes, &job->data, err);
    fl_draw_key address = {job->slice.seed, job->slice.epoch, job->slice.start};
    for (; address.view < (uint32_t)pipeline->views; address.view++) {
        fl_plan *plan = &plans[address.view];
        fl_plan_start(plan, pipeline->typical_size, pipeline->recipe->format.decode->channels);
        /* The size before a stage that fails will do. */
        fl_recipe_draw(pipeline->recipe, job->slice, address, plan, NULL, err);
    }
    fl_pipeline_plan_masks(pipeline, plans);
    return fix_shape(job, 0, plans, err);
}

static void fill_int64(int64_t *values, size_t bytes, int64_t value)
{
    for (size_t i = 0; i < bytes / sizeof *values; i++)
        values[i] = value;
}

static void blank_row(const fl_job *job, int row)
{
    const fl_pipeline *pipeline = job->pipeline;
    for (int field = FL_FIELD_IMAGES; field < FL_FIELD_IMAGES + pipeline->outputs; field++) {
        if (field < FL_FIELD_IMAGES + pipeline->views)
            memset(fl_job_row(job, field, row), 0, fl_job_row_bytes(job, field));
        else
            fill_int64(fl_job_row(job, field, row), fl_job_row_bytes(job, field),
                       pipeline->recipe->mask_fill);
    }
    void *label = fl_job_row(job, FL_FIELD_LABELS, row);
    if (pipeline->labels.dtype == FL_INT64)
        *(int64_t *)label = FL_NO_LABEL;
    else
        memset(label, 0, fl_job_row_bytes(job, FL_FIELD_LABELS));
}

static void finish_row(const fl_job *job, int row)
{
    fl_batch_row state = job->rows[row];
    *(int64_t *)fl_job_row(job, FL_FIELD_INDICES, row) = state.index;
    *(bool *)fl_job_row(job, FL_FIELD_VALID, row) = state.valid;
    if (!state.valid)
        blank_row(job, row);
    else if (!job->pipeline->recipe->format.mix)
        fl_dataset_label(job->pipeline->dataset, state.index,
                         fl_job_row(job, FL_FIELD_LABELS, row));
}

/* The memory has held other batches, perhaps of another recipe. */
static void clear_gaps(const fl_job *job)
{
    size_t end = 0;
    for (int i = 0; i < job->manifest.count; i++) {
        const fl_field *field = &job->manifest.fields[i];
        memset(job->data + end, 0, field->offset - end);
        end = field->offset + field->bytes;
    }
}

static fl_status finish(fl_job *job, fl_plan *spare_plans, fl_thread_counters *counters,
                        fl_error *err)
{
    const fl_recipe *recipe = job->pipeline->recipe;
    if (!job->data)
        FL_TRY(fix_shape_without_images(job, spare_plans, err));
    for (int row = 0; row < (int)job->slice.count; row++)
        finish_row(job, row);
    clear_gaps(job);
    if (!recipe->format.mix)
        return FL_OK;
    fl_stopwatch watch = {counters, fl_now()};
    FL_TRY(fl_job_mix(job, err));
    fl_stopwatch_lap(&watch, fl_recipe_find(recipe, FL_ROLE_MIX));
    return FL_OK;
}

void fl_job_finish(fl_job *job, fl_plan *spare_plans, fl_thread_counters *counters)
{
    fl_error error;
    if (!job->failed && finish(job, spare_plans, counters, &error) != FL_OK)
        fl_job_fail(job, &error);
}
