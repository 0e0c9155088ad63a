#include "pipeline/engine/job.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/packet/writer.h"
#include "pipeline/recipe/draw.h"

/* Reserved for each row of a ragged field, so that a batch of captions seldom has to move. */
enum { USUAL_RAGGED_BYTES = 256 };

/* Only files that change meanwhile can make a job need more than three. */
enum { MAX_PASSES = 5 };

_Static_assert(FL_MAX_FIELD_NAME + sizeof ".99.offsets" <= FL_MAX_TENSOR_NAME,
               "a tensor's name fits");

static bool wants(const fl_job *job, int field)
{
    return fl_field_set_has(job->fields, field);
}

static const fl_field *field_at(const fl_job *job, int field)
{
    return &job->pipeline->schema.fields[field];
}

static int views_of(const fl_job *job, int field)
{
    return fl_field_views(field_at(job, field), &job->pipeline->recipe->format);
}

static bool is_in_packet(const fl_job *job, int field)
{
    return job->packet && field == FL_MAIN_IMAGE;
}

/* Whether the field's rows are written in place in the job's memory. */
static bool has_rows(const fl_job *job, int field)
{
    return wants(job, field) && !job->ragged[field] && !is_in_packet(job, field);
}

/* The layout */

static void name_tensor(const fl_job *job, int position, int view, const char *suffix,
                        char name[FL_MAX_TENSOR_NAME])
{
    const fl_field *field = field_at(job, position);
    if (field->type->per_view && job->pipeline->recipe->format.views > 0)
        snprintf(name, FL_MAX_TENSOR_NAME, "%s.%d%s", field->name, view, suffix);
    else
        snprintf(name, FL_MAX_TENSOR_NAME, "%s%s", field->name, suffix);
}

/* `sizes` has one for each view. */
static fl_status add_tensors(fl_job *job, int position, const fl_size *sizes, fl_error *err)
{
    const fl_recipe *recipe = job->pipeline->recipe;
    const fl_field *field = field_at(job, position);
    int64_t count = (int64_t)job->slice.count;
    fl_manifest *manifest = is_in_packet(job, position) ? job->packet_manifest : &job->manifest;
    job->first_tensor[position] = manifest->count;
    for (int view = 0; view < views_of(job, position); view++) {
        char name[FL_MAX_TENSOR_NAME];
        name_tensor(job, position, view, "", name);
        fl_size size = sizes[view];
        fl_dtype dtype;
        fl_shape shape = fl_field_shape(field, &recipe->format, count, size, &dtype);
        if (position == FL_MAIN_IMAGE)
            FL_TRY(fl_recipe_batch_shape(recipe, count, size, recipe->stage_count, &shape, err));
        if (position == FL_MAIN_IMAGE && job->patch_offsets)
            shape.dims[0] = fl_patch_offsets_start(job->patch_offsets, view, (int)count);
        if (position == FL_MAIN_IMAGE && job->joins_images)
            shape = (fl_shape){1, {shape.dims[0] * recipe->format.decode->channels}};
        FL_TRY(fl_manifest_append(manifest, name, dtype, &shape, err));
    }
    return FL_OK;
}

static fl_packet_header packet_header(const fl_job *job)
{
    const fl_pipeline *pipeline = job->pipeline;
    const fl_format *format = &pipeline->recipe->format;
    return (fl_packet_header){.version = FL_PACKET_VERSION,
                              .rows = (int)job->slice.count,
                              .views = pipeline->views,
                              .channels = format->decode->channels,
                              .output_bytes = job->packet_manifest->bytes,
                              .pack = format->pack,
                              .patchify = format->patches.patchify,
                              .pack_stage = pipeline->batch_stage,
                              .fuse = pipeline->config.fuse};
}

/* It comes last, so that it can grow with its rows. */
static fl_status add_packet_tensor(fl_job *job, size_t bytes, fl_error *err)
{
    fl_shape shape = {1, {(int64_t)bytes}};
    return fl_manifest_append(&job->manifest, FL_PACKET_TENSOR, FL_UINT8, &shape, err);
}

static size_t packet_offset(const fl_job *job)
{
    return job->manifest.tensors[job->manifest.count - 1].offset;
}

/* Lays out every field but the ragged ones. The sizes must be known. */
static fl_status lay_out(fl_job *job, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    job->manifest.count = 0;
    job->manifest.bytes = 0;
    if (job->packet)
        *job->packet_manifest = (fl_manifest){0};
    size_t ragged_bytes = 0;
    for (int i = 0; i < pipeline->schema.count; i++) {
        if (job->ragged[i])
            ragged_bytes += job->slice.count * USUAL_RAGGED_BYTES;
        else if (wants(job, i) && !fl_field_is_raster(field_at(job, i)))
            FL_TRY(add_tensors(job, i, job->sizes, err));
    }
    for (int raster = 0; raster < pipeline->raster_count; raster++)
        if (wants(job, pipeline->rasters[raster]))
            FL_TRY(add_tensors(job, pipeline->rasters[raster],
                               job->sizes + raster * pipeline->views, err));
    if (job->packet) {
        fl_packet_header header = packet_header(job);
        FL_TRY(add_packet_tensor(job, fl_packet_records_start(&header), err));
        job->most_bytes = packet_offset(job) + fl_packet_capacity(&header);
    }
    job->expected_bytes = job->manifest.bytes + ragged_bytes;
    return FL_OK;
}

static fl_status start_ragged_field(fl_job *job, int field, fl_error *err)
{
    job->has_ragged_fields = true;
    if (!(job->ragged[field] = calloc(views_of(job, field), sizeof(fl_ragged_rows *))))
        return fl_fail_memory(err);
    for (int view = 0; view < views_of(job, field); view++)
        if (!(job->ragged[field][view] =
                  fl_ragged_rows_new(field_at(job, field), (int)job->slice.count)))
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
        needed |= wants(job, i) &&
                  (fl_field_is_raster(field_at(job, i)) || field_at(job, i)->type->expand);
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
        if (wants(job, i) && field_at(job, i)->type->is_ragged)
            FL_TRY(start_ragged_field(job, i, err));
    const fl_format *format = &pipeline->recipe->format;
    if (fl_format_has_patches(format) && format->patches.pad_to == 0 && wants(job, FL_MAIN_IMAGE))
        return start_concatenating(job, err);
    /* A single row needs no measuring, so its size is kept for whoever wants to draw it. */
    if (fl_pipeline_shared_sizes(pipeline, job->slice, job->sizes) ||
        (job->samples > 1 && !needs_sizes(job)))
        return lay_out(job, err);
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
    bool may_differ = job->expected_bytes == 0 && job->samples > 1 && wants(job, FL_MAIN_IMAGE) &&
                      job->pipeline->batch_stage == recipe->stage_count - 1 &&
                      !fl_padding_is_on(&recipe->format.padding) &&
                      recipe->format.coordinates != FL_IN_PADDED_SHARES;
    /* The field `sizes` does not say where the padding of such a mask would start. */
    for (int i = 0; i < job->pipeline->schema.count; i++)
        may_differ &= !(wants(job, i) && field_at(job, i)->keeps_size);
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
    for (int i = job->pipeline->batch_stage; i < recipe->stage_count; i++)
        needs_pixels |= recipe->stages[i].def->batch.run && i != fl_job_image_mix(job, NULL);
    if (!wants(job, FL_MAIN_IMAGE) || needs_pixels)
        return FL_OK;
    if (!(job->packet_manifest = malloc(sizeof *job->packet_manifest)) ||
        !(job->packet = malloc(sizeof *job->packet)))
        return fl_fail_memory(err);
    return job->expected_bytes > 0 ? lay_out(job, err) : FL_OK;
}

static void free_ragged_rows(fl_job *job)
{
    for (int i = 0; i < FL_MAX_FIELDS; i++) {
        for (int view = 0; job->ragged[i] && view < views_of(job, i); view++)
            fl_ragged_rows_destroy(&job->ragged[i][view]);
        free(job->ragged[i]);
        job->ragged[i] = NULL;
    }
}

void fl_job_destroy(fl_job **job)
{
    if (!*job)
        return;
    free_ragged_rows(*job);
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
                       field == FL_MAIN_IMAGE ? "pictures" : field_at(job, field)->name,
                       field == FL_MAIN_IMAGE ? "a crop, a resize to [height, width] or " : "",
                       fl_size_describe(size).text, other, fl_size_describe(fixed).text);
    }
    return FL_OK;
}

static fl_status grow_packet(void *context, size_t bytes, fl_error *err)
{
    fl_job *job = context;
    size_t end = packet_offset(job) + bytes;
    uint8_t *data = job->data;
    pthread_mutex_lock(&job->lock);
    fl_status status = job->reserve(job->owner, end, end, &data, err);
    pthread_mutex_unlock(&job->lock);
    assert(data == job->data);
    return status;
}

static fl_status reserve_memory(fl_job *job, fl_error *err)
{
    FL_TRY(lay_out(job, err));
    FL_TRY(job->reserve(job->owner, job->expected_bytes, 0, &job->data, err));
    if (job->packet) {
        fl_packet_header header = packet_header(job);
        fl_packet_memory memory = {job->data + packet_offset(job), grow_packet, job};
        fl_packet_writer_start(job->packet, &header, job->work_area, memory);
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
    return reserve_memory(job, err);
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
    fl_status status = *fits && !job->data ? reserve_memory(job, err) : FL_OK;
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

static const fl_manifest_entry *tensor_of(const fl_job *job, int field, int view)
{
    const fl_manifest *manifest = is_in_packet(job, field) ? job->packet_manifest : &job->manifest;
    return &manifest->tensors[job->first_tensor[field] + view];
}

static size_t row_bytes(const fl_job *job, int field, int view)
{
    return tensor_of(job, field, view)->bytes / job->slice.count;
}

/* Counted from the tensor's start. The row after the last gives the tensor's end. */
static size_t row_offset(const fl_job *job, int field, int view, int row)
{
    const fl_format *format = &job->pipeline->recipe->format;
    if (field == FL_MAIN_IMAGE && job->joins_images)
        return fl_patch_offsets_start(job->patch_offsets, view, row) * format->decode->channels *
               fl_dtype_size(format->pack.dtype);
    if (field == FL_MAIN_IMAGE && job->patch_offsets)
        return fl_patch_offsets_start(job->patch_offsets, view, row) *
               fl_format_patch_bytes(format);
    return row * row_bytes(job, field, view);
}

void *fl_job_row(const fl_job *job, int field, int view, int row)
{
    assert(job->data && wants(job, field) && !field_at(job, field)->type->is_ragged);
    assert(!is_in_packet(job, field));
    return job->data + tensor_of(job, field, view)->offset + row_offset(job, field, view, row);
}

size_t fl_job_image_offset(const fl_job *job, int view, int row)
{
    assert(job->data && wants(job, FL_MAIN_IMAGE));
    return tensor_of(job, FL_MAIN_IMAGE, view)->offset + row_offset(job, FL_MAIN_IMAGE, view, row);
}

const void *fl_job_ragged_row(const fl_job *job, int field, int view, int row, int64_t *count)
{
    assert(job->data && wants(job, field) && field_at(job, field)->type->is_ragged);
    const fl_manifest_entry *offsets = &job->manifest.tensors[job->first_tensor[field] + 2 * view];
    const fl_manifest_entry *values = offsets + 1;
    const int64_t *starts = (const int64_t *)(job->data + offsets->offset);
    *count = starts[row + 1] - starts[row];
    return job->data + values->offset + starts[row] * (values->bytes / FL_MAX(values->dims[0], 1));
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
    assert(job->data && wants(job, field) && row >= 0 && row < (int)job->slice.count);
    if (job->ragged[field]) {
        pthread_mutex_lock(&job->lock);
        fl_status status = keep_ragged_value(job, job->ragged[field][view], row, value, err);
        pthread_mutex_unlock(&job->lock);
        return status;
    }
    const fl_field *f = field_at(job, field);
    void *destination = fl_job_row(job, field, view, row);
    assert(f->type->expand || value.size == row_bytes(job, field, view));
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
        for (int view = 0; job->ragged[i] && view < views_of(job, i); view++)
            fl_ragged_rows_clear(job->ragged[i][view]);
}

/* Takes the sizes that the pass found. True if it rendered the rows with those. */
static bool settle_sizes(fl_job *job)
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
    bool has_sizes = job->pass == 0 || settle_sizes(job);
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

/* Finishing */

/* A batch of padding alone still needs a shape that the model accepts. */
static fl_status fix_shape_without_images(fl_job *job, fl_plan *plans, fl_error *err)
{
    const fl_pipeline *pipeline = job->pipeline;
    if (job->expected_bytes > 0)
        return reserve_memory(job, err);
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

static void blank_rows(const fl_job *job, int position)
{
    const fl_field *field = field_at(job, position);
    for (int row = 0; row < (int)job->slice.count; row++) {
        for (int view = 0; !job->rows[row].valid && view < views_of(job, position); view++) {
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
    const fl_field *field = field_at(job, position);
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
        if (wants(job, i) && field_at(job, i)->type->describes_position)
            status = describe_positions(job, i, &value, err);
        else if (has_rows(job, i))
            blank_rows(job, i);
    }
    fl_buffer_free(&value);
    return status;
}

int fl_job_image_mix(const fl_job *job, fl_image_mix *mix)
{
    assert(!mix || job->data);
    int position = fl_pipeline_image_mix_stage(job->pipeline);
    if (mix && position >= 0) {
        const fl_stage *stage = &job->pipeline->recipe->stages[position];
        fl_rng rng = fl_stage_slice_rng(stage, job->slice, 0);
        *mix = stage->def->batch.draw_image_mix(fl_stage_phase(stage, job->slice.epoch)->opts, &rng,
                                                job->sizes[0]);
    }
    return position;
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
    if (!has_work || job->mixed || !has_rows(job, FL_MAIN_IMAGE))
        return 1;
    size_t bytes = job->slice.count * row_bytes(job, FL_MAIN_IMAGE, 0);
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
        if (has_rows(job, i) && part_has_field(job, part, i)) {
            batch.fields[i].data = fl_job_row(job, i, 0, 0);
            batch.fields[i].row_bytes = row_bytes(job, i, 0);
        }
    }
    if (job->mixed && position == fl_job_image_mix(job, NULL))
        batch.fields[FL_MAIN_IMAGE].data = NULL;
    fl_rng rng = fl_stage_slice_rng(stage, job->slice, 0);
    return stage->def->batch.run(fl_stage_phase(stage, job->slice.epoch)->opts, &rng, &batch, err);
}

static fl_status add_ragged_tensors(fl_job *job, int field, int view, fl_error *err)
{
    char name[FL_MAX_TENSOR_NAME];
    if (view == 0)
        job->first_tensor[field] = job->manifest.count;
    name_tensor(job, field, view, ".offsets", name);
    fl_shape shape = {1, {(int64_t)job->slice.count + 1}};
    FL_TRY(fl_manifest_append(&job->manifest, name, FL_INT64, &shape, err));
    fl_dtype dtype;
    shape =
        fl_field_shape(field_at(job, field), &job->pipeline->recipe->format,
                       fl_ragged_rows_items(job->ragged[field][view]), job->sizes[view], &dtype);
    name_tensor(job, field, view, ".values", name);
    return fl_manifest_append(&job->manifest, name, dtype, &shape, err);
}

static fl_status add_ragged_fields(fl_job *job, fl_error *err)
{
    size_t fixed_bytes = job->manifest.bytes;
    const fl_manifest_entry *tensor = job->manifest.tensors + job->manifest.count;
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        for (int view = 0; job->ragged[i] && view < views_of(job, i); view++)
            FL_TRY(add_ragged_tensors(job, i, view, err));
    if (job->manifest.bytes > fixed_bytes)
        FL_TRY(job->reserve(job->owner, job->manifest.bytes, fixed_bytes, &job->data, err));
    for (int i = 0; i < FL_MAX_FIELDS; i++) {
        for (int view = 0; job->ragged[i] && view < views_of(job, i); view++) {
            const fl_manifest_entry *offsets = tensor++, *values = tensor++;
            fl_ragged_rows_write(job->ragged[i][view], &job->pipeline->recipe->format,
                                 job->sizes[view], (int64_t *)(job->data + offsets->offset),
                                 job->data + values->offset,
                                 values->bytes / FL_MAX(values->dims[0], 1));
        }
    }
    return FL_OK;
}

/* The memory has held other batches, perhaps of another recipe. */
static void clear_gaps(const fl_job *job)
{
    size_t end = 0;
    for (int i = 0; i < job->manifest.count; i++) {
        const fl_manifest_entry *tensor = &job->manifest.tensors[i];
        memset(job->data + end, 0, tensor->offset - end);
        end = tensor->offset + tensor->bytes;
    }
}

static fl_status start_finishing(fl_job *job, fl_plan *spare_plans, fl_error *err)
{
    if (!job->data)
        FL_TRY(fix_shape_without_images(job, spare_plans, err));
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

static fl_status finish_packet(fl_job *job, fl_error *err)
{
    fl_image_mix drawn;
    fl_packet_mix mix = {0};
    int stage = fl_job_image_mix(job, &drawn);
    if (stage >= 0 && drawn.kind != FL_MIX_NONE)
        mix = (fl_packet_mix){.stage = stage,
                              .size = job->sizes[0],
                              .reverse = drawn.reverse,
                              .pastes = drawn.kind == FL_MIX_PASTE,
                              .box = drawn.box,
                              .weights = fl_image_mix_weights(&drawn)};
    job->manifest.bytes = packet_offset(job);
    job->manifest.count--;
    return add_packet_tensor(job, fl_packet_writer_finish(job->packet, &mix), err);
}

static fl_status finish(fl_job *job, fl_error *err)
{
    if (job->packet)
        FL_TRY(finish_packet(job, err));
    FL_TRY(add_ragged_fields(job, err));
    clear_gaps(job);
    return FL_OK;
}

void fl_job_finish(fl_job *job)
{
    fl_error error;
    if (!job->failed && finish(job, &error) != FL_OK)
        fl_job_fail(job, &error);
    free_ragged_rows(job);
}
