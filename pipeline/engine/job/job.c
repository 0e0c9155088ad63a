#include "pipeline/engine/job/job.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/job/layout.h"
#include "pipeline/engine/packet/writer.h"
#include "pipeline/recipe/draw.h"

/* Only files that change meanwhile can make a job need more than three. */
enum { MAX_PASSES = 5 };

static fl_status start_ragged_field(fl_job *job, int field, fl_error *err)
{
    job->has_ragged_fields = true;
    if (!(job->ragged[field] = calloc(fl_job_views(job, field), sizeof(fl_ragged_rows *))))
        return fl_fail_memory(err);
    for (int view = 0; view < fl_job_views(job, field); view++)
        if (!(job->ragged[field][view] =
                  fl_ragged_rows_new(fl_job_field(job, field), (int)job->slice.count)))
            return fl_fail_memory(err);
    return FL_OK;
}

static fl_status start_concatenating(fl_job *job, fl_error *err)
{
    const fl_patch_format *patches = &job->pipeline->recipe->format.patches;
    job->pass = job->samples > 0;
    job->patch_offsets =
        fl_patch_offsets_new(job->pipeline->views, (int)job->slice.count,
                             fl_patchify_count(&patches->patchify, fl_blank_patches_size(patches)));
    return job->patch_offsets ? FL_OK : fl_fail_memory(err);
}

/* Whether the shape or the values of some wanted field depend on the batch's padded size. */
static bool needs_sizes(const fl_job *job)
{
    bool needed = !fl_format_has_patches(&job->pipeline->recipe->format);
    for (int i = FL_MAIN_IMAGE + 1; i < job->pipeline->schema.count; i++)
        needed |= fl_job_wants(job, i) &&
                  (fl_field_is_raster(fl_job_field(job, i)) || fl_job_field(job, i)->type->expand);
    return needed;
}

static fl_status start(fl_job *job, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    uint64_t count = job->slice.count;
    FL_TRY(fl_sampler_check_slice(&pipeline->sampler, job->slice, err));
    job->samples = (int)fl_sampler_count_samples(&pipeline->sampler, job->slice);
    for (uint64_t row = 0; row < count; row++)
        job->rows[row].index = -1;
    for (int i = 0; i < pipeline->schema.count; i++)
        if (fl_job_wants(job, i) && fl_job_field(job, i)->type->is_ragged)
            FL_TRY(start_ragged_field(job, i, err));
    const fl_format *format = &pipeline->recipe->format;
    if (fl_format_has_patches(format) && format->patches.pad_to == 0 &&
        fl_job_wants(job, FL_MAIN_IMAGE))
        return start_concatenating(job, err);
    /* A single row needs no measuring, so its size is kept for whoever wants to draw it. */
    if (fl_pipeline_shared_sizes(pipeline, job->slice, job->sizes) ||
        (job->samples > 1 && !needs_sizes(job)))
        return fl_job_lay_out(job, err);
    job->pass = format->padding.to_largest && job->samples > 1;
    return FL_OK;
}

fl_status fl_job_new(const fl_pipeline *pipeline, fl_slice slice, fl_field_set fields,
                     fl_reserve_fn *reserve, fl_job **job, fl_error *err)
{
    assert(fields != 0);
    if (slice.count < 1 || slice.count > FL_MAX_BATCH)
        return fl_fail(err, FL_ERR_REFUSED, "a batch has 1 to %d rows, not %" PRIu64, FL_MAX_BATCH,
                       slice.count);
    fl_job *j = *job = calloc(1, sizeof *j + slice.count * sizeof *j->rows);
    if (!j)
        return fl_fail_memory(err);
    j->pipeline = pipeline;
    j->device = pipeline->device;
    j->slice = slice;
    j->fields = fields;
    j->reserve = reserve;
    pthread_mutex_init(&j->lock, NULL);
    fl_status status = start(j, err);
    if (status != FL_OK)
        fl_job_destroy(job);
    return status;
}

fl_status fl_job_allow_own_sizes(fl_job *job, fl_error *err)
{
    const fl_recipe *recipe = job->pipeline->recipe;
    job->own_sizes = true;
    bool may_differ = job->expected_bytes == 0 && job->samples > 1 &&
                      fl_job_wants(job, FL_MAIN_IMAGE) &&
                      job->pipeline->batch_stage == recipe->stage_count - 1 &&
                      !fl_padding_is_on(&recipe->format.padding) &&
                      recipe->format.coordinates != FL_IN_PADDED_SHARES;
    /* The field `sizes` does not say where the padding of such a mask would start. */
    for (int i = 0; i < job->pipeline->schema.count; i++)
        may_differ &= !(fl_job_wants(job, i) && fl_job_field(job, i)->keeps_size);
    if (!may_differ)
        return FL_OK;
    job->pass = 1;
    job->joins_images = true;
    job->patch_offsets = fl_patch_offsets_new(job->pipeline->views, (int)job->slice.count, 1);
    return job->patch_offsets ? FL_OK : fl_fail_memory(err);
}

fl_status fl_job_allow_packet(fl_job *job, size_t work_area, fl_error *err)
{
    const fl_recipe *recipe = job->pipeline->recipe;
    job->work_area = work_area;
    bool needs_pixels = false; /* on the CPU, for a stage that acts on the whole batch */
    int mix_stage = fl_pipeline_image_mix_stage(job->pipeline);
    for (int i = job->pipeline->batch_stage; i < recipe->stage_count; i++)
        needs_pixels |= recipe->stages[i].def->batch.run && i != mix_stage;
    if (!fl_job_wants(job, FL_MAIN_IMAGE) || needs_pixels)
        return FL_OK;
    if (!(job->packet_manifest = malloc(sizeof *job->packet_manifest)) ||
        !(job->packet = malloc(sizeof *job->packet)))
        return fl_fail_memory(err);
    return job->expected_bytes > 0 ? fl_job_lay_out(job, err) : FL_OK;
}

void fl_job_destroy(fl_job **job)
{
    if (!*job)
        return;
    fl_job_free_ragged_rows(*job);
    fl_patch_offsets_destroy(&(*job)->patch_offsets);
    free((*job)->packet_manifest);
    free((*job)->packet);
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

/* Writing rows */

static fl_size padded_size(const fl_job *job, const fl_plan *plans, int output)
{
    return fl_pipeline_padded_size(job->pipeline, output, fl_plan_size(&plans[output]));
}

static fl_status check_pad_to(const fl_job *job, const fl_plan *plans, fl_error *err)
{
    for (int output = 0; output < job->pipeline->outputs; output++) {
        fl_size size = fl_plan_size(&plans[output]), padded = padded_size(job, plans, output);
        if (!fl_size_fits(size, padded))
            return fl_fail(err, FL_ERR_VALUE, "it comes out %s, which does not fit in pad_to, %s",
                           fl_size_describe(size).text, fl_size_describe(padded).text);
    }
    return FL_OK;
}

static fl_status check_sizes(const fl_job *job, const fl_plan *plans, fl_error *err)
{
    for (int output = 0; output < job->pipeline->outputs; output++) {
        fl_size size = padded_size(job, plans, output), fixed = job->sizes[output];
        if (fl_size_equal(size, fixed))
            continue;
        char other[PATH_MAX];
        fl_dataset_path(job->pipeline->dataset, job->first_index, other, sizeof other);
        int field = fl_output_field(job->pipeline, output);
        return fl_fail(err, FL_ERR_VALUE,
                       "%s of differing sizes need %sa batch size of 1: this one comes out %s, "
                       "but %s is %s; `batch: {pad_to: largest}` would pad them",
                       field == FL_MAIN_IMAGE ? "images" : fl_job_field(job, field)->name,
                       field == FL_MAIN_IMAGE ? "a crop, a resize to [height, width] or " : "",
                       fl_size_describe(size).text, other, fl_size_describe(fixed).text);
    }
    return FL_OK;
}

static fl_status fix_shape(fl_job *job, int row, const fl_plan *plans, fl_error *err)
{
    if (job->data)
        return needs_sizes(job) ? check_sizes(job, plans, err) : FL_OK;
    job->first_index = job->rows[row].index;
    for (int output = 0; output < job->pipeline->outputs; output++)
        job->sizes[output] = padded_size(job, plans, output);
    return fl_job_reserve_memory(job, err);
}

static fl_status measure_row(fl_job *job, int row, const fl_plan *plans, bool *fits, fl_error *err)
{
    *fits = !fl_job_is_measuring(job);
    for (int output = 0; output < job->pipeline->outputs; output++) {
        fl_size size = fl_plan_size(&plans[output]);
        job->largest[output] = fl_size_union(job->largest[output], size);
        *fits &= fl_size_fits(size, job->sizes[output]);
    }
    const fl_patchify *patchify = &job->pipeline->recipe->format.patches.patchify;
    for (int view = 0; job->patch_offsets && view < job->pipeline->views; view++) {
        fl_size size = fl_plan_size(&plans[view]);
        int64_t count = job->joins_images ? (int64_t)size.height * size.width
                                          : fl_patchify_count(patchify, size);
        *fits &= fl_patch_offsets_note(job->patch_offsets, view, row, count);
    }
    fl_status status = *fits && !job->data ? fl_job_reserve_memory(job, err) : FL_OK;
    if (status == FL_OK || fl_job_is_repeating(job))
        return status;
    /* Only a wrong prediction may be too large. No row fits now, so the pass finds the true sizes.
     */
    memset(job->sizes, 0, sizeof job->sizes);
    job->data = NULL;
    *fits = false;
    return FL_OK;
}

fl_status fl_job_fix_shape(fl_job *job, int row, const fl_plan *plans, bool *fits, fl_error *err)
{
    FL_TRY(check_pad_to(job, plans, err));
    *fits = true;
    pthread_mutex_lock(&job->lock);
    fl_status status =
        job->pass > 0 ? measure_row(job, row, plans, fits, err) : fix_shape(job, row, plans, err);
    pthread_mutex_unlock(&job->lock);
    return status;
}

fl_status fl_job_fix_shape_without_images(fl_job *job, fl_plan *plans, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    assert(pipeline->views >= 1);
    if (job->expected_bytes > 0)
        return fl_job_reserve_memory(job, err);
    fl_draw_key address = {
        .seed = job->slice.seed, .epoch = job->slice.epoch, .position = job->slice.start};
    fl_size bucket = fl_sampler_bucket(&pipeline->sampler, address);
    for (; address.view < (uint32_t)pipeline->views; address.view++) {
        fl_plan *plan = &plans[address.view];
        fl_plan_start(plan, pipeline->typical_size, pipeline->recipe->format.decode->dtype,
                      pipeline->recipe->format.decode->channels);
        /* If a stage fails, the size that the plan had before it is used. */
        if (fl_recipe_draw_for_size(pipeline->recipe, job->slice, address, bucket, plan, err) ==
            FL_ERR_MEMORY)
            return FL_ERR_MEMORY;
    }
    FL_TRY(fl_pipeline_follow_plans(pipeline, plans, err));
    return fix_shape(job, 0, plans, err);
}

static fl_status keep_ragged_value(fl_job *job, fl_ragged_rows *rows, int row, fl_bytes value,
                                   fl_error *err)
{
    FL_TRY(fl_manifest_check_size(job->manifest.bytes + job->ragged_bytes + value.size, err));
    job->ragged_bytes += value.size;
    return fl_ragged_rows_keep(rows, row, value, err);
}

fl_status fl_job_write_value(fl_job *job, int field, int view, int row, fl_bytes value,
                             fl_error *err)
{
    assert(job->data && fl_job_wants(job, field) && row >= 0 && row < (int)job->slice.count);
    if (job->ragged[field]) {
        pthread_mutex_lock(&job->lock);
        fl_status status = keep_ragged_value(job, job->ragged[field][view], row, value, err);
        pthread_mutex_unlock(&job->lock);
        return status;
    }
    const fl_field *f = fl_job_field(job, field);
    void *destination = fl_job_row(job, field, view, row);
    assert(f->type->expand || value.size == fl_job_row_bytes(job, field, view));
    if (f->type->expand)
        f->type->expand(f, &job->pipeline->recipe->format, value, job->sizes[view], destination);
    else
        memcpy(destination, value.data, value.size);
    return FL_OK;
}

/* Passes */

static void forget_rows(fl_job *job)
{
    job->data = NULL;
    job->expected_bytes = job->ragged_bytes = 0;
    job->flushed = job->mixed = false;
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        for (int view = 0; job->ragged[i] && view < fl_job_views(job, i); view++)
            fl_ragged_rows_clear(job->ragged[i][view]);
}

/* Takes the sizes that the pass found. True if it rendered the rows with those. */
static bool adopt_found_sizes(fl_job *job)
{
    bool is_right = !fl_job_is_measuring(job);
    for (int output = 0; output < job->pipeline->outputs; output++) {
        fl_size size = fl_pipeline_padded_size(job->pipeline, output, job->largest[output]);
        is_right &= fl_size_equal(size, job->sizes[output]);
        job->sizes[output] = size;
        job->largest[output] = (fl_size){0};
    }
    if (job->patch_offsets)
        is_right &= fl_patch_offsets_end_pass(job->patch_offsets);
    return is_right;
}

bool fl_job_start_next_pass(fl_job *job)
{
    if (job->failed)
        return false;
    bool has_sizes = job->pass == 0 || adopt_found_sizes(job);
    if (has_sizes && !job->needs_cpu_pass)
        return false;
    static const fl_error unsteady = {FL_ERR_IO, "the images' sizes change while they are read"};
    if (!has_sizes && ++job->pass > MAX_PASSES) {
        fl_job_fail(job, &unsteady);
        return false;
    }
    if (job->needs_cpu_pass) {
        job->needs_cpu_pass = false;
        job->is_cpu_pass = true;
        job->device = FL_CPU;
    }
    forget_rows(job);
    return true;
}
