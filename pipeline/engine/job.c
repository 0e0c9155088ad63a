#include "pipeline/engine/job.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_job_new(const fl_feed *feed, fl_slice slice, fl_reserve_fn *reserve, fl_job **job, fl_error *err)
{
    if (slice.count < 1 || slice.count > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_REFUSED, "a batch has 1 to %d rows, not %" PRIu64, FL_MAX_BATCH,
                       slice.count);
    fl_job *j = *job = calloc(1, sizeof *j + slice.count * sizeof *j->rows);
    if (!j)
        return fl_fail_memory(err);
    j->feed = feed;
    j->slice = slice;
    j->reserve = reserve;
    pthread_mutex_init(&j->lock, NULL);
    uint64_t length = (uint64_t)feed->length;
    j->samples = slice.start < length ? (int)FL_MIN(slice.count, length - slice.start) : 0;
    for (uint64_t row = 0; row < slice.count; row++)
        j->rows[row].index = -1;

    j->size = fl_recipe_shared_size(feed->recipe, slice, feed->recipe->stage_count);
    if (j->size.width == 0 ||
        fl_feed_manifest(feed, (int64_t)slice.count, j->size, &j->manifest, err) == FL_OK)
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
    pthread_mutex_lock(&job->lock);
    if (!atomic_exchange(&job->failed, true))
        job->error = *error;
    pthread_mutex_unlock(&job->lock);
}

static fl_status fail_sizes_differ(const fl_job *job, fl_size size, fl_error *err)
{
    char other[PATH_MAX];
    fl_dataset_path(job->feed->dataset, job->first_index, other, sizeof other);
    return fl_fail(err, FL_ERR_VALUE,
                   "pictures of differing sizes need a crop, a resize to [height, width] or a "
                   "batch size of 1: this one comes out %dx%d, but %s %dx%d",
                   size.height, size.width, other, job->size.height, job->size.width);
}

static fl_status settle_shape(fl_job *job, int64_t index, fl_size size, fl_error *err)
{
    if (job->data)
        return fl_size_equal(size, job->size) ? FL_OK : fail_sizes_differ(job, size, err);
    job->size = size;
    job->first_index = index;
    FL_TRY(fl_feed_manifest(job->feed, (int64_t)job->slice.count, size, &job->manifest, err));
    return job->reserve(job->owner, job->manifest.bytes, &job->data, err);
}

static size_t row_bytes(const fl_job *job, int field)
{
    return job->manifest.fields[field].bytes / job->slice.count;
}

static void *row_of(const fl_job *job, int field, int row)
{
    return job->data + job->manifest.fields[field].offset + row * row_bytes(job, field);
}

fl_status fl_job_row_pixels(fl_job *job, int row, fl_size size, void **pixels, fl_error *err)
{
    pthread_mutex_lock(&job->lock);
    fl_status status = settle_shape(job, job->rows[row].index, size, err);
    if (status == FL_OK)
        *pixels = row_of(job, FL_FIELD_IMAGES, row);
    pthread_mutex_unlock(&job->lock);
    return status;
}

/* A batch of padding alone still needs a shape that the model accepts. */
static fl_size size_without_pictures(const fl_job *job, fl_plan *plan)
{
    if (job->size.width > 0)
        return job->size;
    const fl_recipe *recipe = job->feed->recipe;
    fl_address address = {job->slice.seed, job->slice.epoch, job->slice.start};
    fl_error ignored; /* the size before a stage that fails will do */
    fl_plan_start(plan, job->feed->typical_size, recipe->format.decode->channels);
    fl_recipe_draw(recipe, job->slice, address, plan, NULL, &ignored);
    return fl_plan_size(plan);
}

static void finish_row(const fl_job *job, int row)
{
    fl_row state = job->rows[row];
    *(int64_t *)row_of(job, FL_FIELD_INDICES, row) = state.index;
    *(bool *)row_of(job, FL_FIELD_VALID, row) = state.valid;
    void *label = row_of(job, FL_FIELD_LABELS, row);
    if (state.valid) {
        fl_dataset_label(job->feed->dataset, state.index, label);
        return;
    }
    memset(row_of(job, FL_FIELD_IMAGES, row), 0, row_bytes(job, FL_FIELD_IMAGES));
    if (job->manifest.fields[FL_FIELD_LABELS].dtype == FL_INT64)
        *(int64_t *)label = FL_NO_LABEL;
    else
        memset(label, 0, row_bytes(job, FL_FIELD_LABELS));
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

void fl_job_finish(fl_job *job, fl_plan *spare_plan)
{
    fl_error error;
    if (!job->failed && !job->data &&
        settle_shape(job, -1, size_without_pictures(job, spare_plan), &error) != FL_OK)
        fl_job_fail(job, &error);
    if (job->failed)
        return;
    for (int row = 0; row < (int)job->slice.count; row++)
        finish_row(job, row);
    clear_gaps(job);
}
