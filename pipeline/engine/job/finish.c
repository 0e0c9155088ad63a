/* What is left to do after a job's last row: the rows that have no sample, and the stages that act
 * on the whole batch. */
#include <assert.h>
#include <limits.h>
#include <string.h>

#include "pipeline/engine/job/layout.h"
#include "pipeline/recipe/draw.h"

static void blank_rows(const fl_job *job, int position)
{
    const fl_field *field = fl_job_field(job, position);
    for (int row = 0; row < (int)job->slice.count; row++) {
        for (int view = 0; !job->rows[row].valid && view < fl_job_views(job, position); view++) {
            void *data = fl_job_row(job, position, view, row);
            size_t bytes = (uint8_t *)fl_job_row(job, position, view, row + 1) - (uint8_t *)data;
            if (field->type->blank)
                field->type->blank(field, data, bytes);
            else
                memset(data, 0, bytes);
        }
    }
}

static fl_status describe_positions(fl_job *job, int position, fl_buffer *value, fl_error *err)
{
    const fl_field *field = fl_job_field(job, position);
    for (int row = 0; row < (int)job->slice.count; row++) {
        char path[2 * PATH_MAX]; /* room for a shard's path and a member's name */
        fl_field_input input = {
            .index = job->rows[row].index, .valid = job->rows[row].valid, .path = ""};
        if (field->type->needs_path && input.index >= 0)
            input.path = fl_dataset_path(job->pipeline->dataset, input.index, path, sizeof path);
        value->size = 0;
        FL_TRY(field->type->read(field, &input, value, err));
        FL_TRY(fl_job_write_value(job, position, 0, row, fl_buffer_bytes(value), err));
    }
    return FL_OK;
}

static fl_status complete_rows(fl_job *job, fl_error *err)
{
    fl_buffer value = {0};
    fl_status status = FL_OK;
    for (int i = 0; i < job->pipeline->schema.count && status == FL_OK; i++) {
        if (fl_job_wants(job, i) && fl_job_field(job, i)->type->describes_position)
            status = describe_positions(job, i, &value, err);
        else if (fl_job_has_rows(job, i))
            blank_rows(job, i);
    }
    fl_buffer_free(&value);
    return status;
}

fl_image_mix fl_job_image_mix(const fl_job *job)
{
    assert(job->data);
    int position = fl_pipeline_image_mix_stage(job->pipeline);
    if (position < 0)
        return (fl_image_mix){.kind = FL_MIX_NONE};
    const fl_stage *stage = &job->pipeline->recipe->stages[position];
    fl_rng rng = fl_stage_slice_rng(stage, job->slice, 0);
    return stage->def->batch.draw_image_mix(fl_stage_phase(stage, job->slice.epoch)->opts, &rng,
                                            job->sizes[0]);
}

/* A batch is one part, unless its images are worth sharing. Then each part but the first is a band
 * of lines across all the images, and the first has the other fields. */
static int count_parts(const fl_job *job)
{
    enum { MIN_BAND_LINES = 2, MIN_PART_BYTES = 512 << 10 };
    const fl_pipeline *pipeline = job->pipeline;
    bool has_work = false;
    for (int i = pipeline->batch_stage; i < pipeline->recipe->stage_count; i++)
        has_work |= pipeline->recipe->stages[i].def->batch.run != NULL;
    if (!has_work || job->mixed || !fl_job_has_rows(job, FL_MAIN_IMAGE))
        return 1;
    size_t bytes = job->slice.count * fl_job_row_bytes(job, FL_MAIN_IMAGE, 0);
    int bands = FL_MIN(pipeline->config.workers, job->sizes[0].height / MIN_BAND_LINES);
    bands = FL_MIN(bands, (int)(bytes / MIN_PART_BYTES));
    return bands > 1 ? 1 + bands : 1;
}

static fl_rect band_of(const fl_job *job, int part)
{
    fl_rect band = fl_rect_whole(job->sizes[0]);
    if (part > 0) {
        int64_t lines = band.height, bands = job->parts - 1;
        band.top = (int)(lines * (part - 1) / bands);
        band.height = (int)(lines * part / bands) - band.top;
    }
    return band;
}

static bool part_has_field(const fl_job *job, int part, int field)
{
    return job->parts == 1 || (part > 0) == (field == FL_MAIN_IMAGE);
}

static fl_status run_batch_stage(const fl_job *job, int position, int part, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    const fl_stage *stage = &pipeline->recipe->stages[position];
    fl_batch batch = {.format = &pipeline->recipe->format,
                      .schema = &pipeline->schema,
                      .kernels = pipeline->config.kernels,
                      .start = job->slice.start,
                      .count = (int)job->slice.count,
                      .rows = job->rows,
                      .size = job->sizes[0],
                      .band = band_of(job, part)};
    for (int i = 0; i < pipeline->schema.count; i++) {
        if (fl_job_has_rows(job, i) && part_has_field(job, part, i)) {
            batch.fields[i].data = fl_job_row(job, i, 0, 0);
            batch.fields[i].row_bytes = fl_job_row_bytes(job, i, 0);
        }
    }
    if (job->mixed && position == fl_pipeline_image_mix_stage(pipeline))
        batch.fields[FL_MAIN_IMAGE].data = NULL;
    fl_rng rng = fl_stage_slice_rng(stage, job->slice, 0);
    return stage->def->batch.run(fl_stage_phase(stage, job->slice.epoch)->opts, &rng, &batch, err);
}

static fl_status start_finishing(fl_job *job, fl_plan *spare_plans, fl_error *err)
{
    if (!job->data)
        FL_TRY(fl_job_fix_shape_without_images(job, spare_plans, err));
    return complete_rows(job, err);
}

void fl_job_start_finishing(fl_job *job, fl_plan *spare_plans)
{
    fl_error error;
    if (!job->failed && start_finishing(job, spare_plans, &error) != FL_OK)
        fl_job_fail(job, &error);
    job->parts = job->failed ? 1 : count_parts(job);
}

void fl_job_run_part(fl_job *job, int part, fl_thread_counters *counters)
{
    assert(part >= 0 && part < job->parts);
    const fl_recipe *recipe = job->pipeline->recipe;
    for (int i = job->pipeline->batch_stage; i < recipe->stage_count && !job->failed; i++) {
        if (!recipe->stages[i].def->batch.run)
            continue;
        fl_error error;
        fl_stopwatch watch = {.counters = counters, .since = fl_now()};
        if (run_batch_stage(job, i, part, &error) != FL_OK)
            fl_job_fail(job, &error);
        fl_stopwatch_lap(&watch, i);
    }
}

void fl_job_finish(fl_job *job)
{
    fl_error error;
    if (!job->failed && fl_job_complete_layout(job, &error) != FL_OK)
        fl_job_fail(job, &error);
    fl_job_free_ragged_rows(job);
}
