#include "pipeline/engine/job/layout.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/engine/packet/writer.h"
#include "pipeline/recipe/draw.h"

/* Reserved for each row of a ragged field, so that a batch of captions seldom has to move. */
enum { USUAL_RAGGED_BYTES = 256 };

_Static_assert(FL_MAX_FIELD_NAME + sizeof ".99.offsets" <= FL_MAX_TENSOR_NAME,
               "a tensor's name fits");

/* Before the rows */

static void name_tensor(const fl_job *job, int position, int view, const char *suffix,
                        char name[FL_MAX_TENSOR_NAME])
{
    const fl_field *field = fl_job_field(job, position);
    if (field->type->per_view && job->pipeline->recipe->format.views > 0)
        snprintf(name, FL_MAX_TENSOR_NAME, "%s.%d%s", field->name, view, suffix);
    else
        snprintf(name, FL_MAX_TENSOR_NAME, "%s%s", field->name, suffix);
}

/* `sizes` has one for each view. */
static fl_status add_tensors(fl_job *job, int position, const fl_size *sizes, fl_error *err)
{
    const fl_recipe *recipe = job->pipeline->recipe;
    const fl_field *field = fl_job_field(job, position);
    int64_t count = (int64_t)job->slice.count;
    fl_manifest *manifest =
        fl_job_is_in_packet(job, position) ? job->packet_manifest : &job->manifest;
    job->first_tensor[position] = manifest->count;
    for (int view = 0; view < fl_job_views(job, position); view++) {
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
                              .dtype = format->decode->dtype,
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

fl_status fl_job_lay_out(fl_job *job, fl_error *err)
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
        else if (fl_job_wants(job, i) && !fl_field_is_raster(fl_job_field(job, i)))
            FL_TRY(add_tensors(job, i, job->sizes, err));
    }
    for (int raster = 0; raster < pipeline->raster_count; raster++)
        if (fl_job_wants(job, pipeline->rasters[raster]))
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

fl_status fl_job_reserve_memory(fl_job *job, fl_error *err)
{
    FL_TRY(fl_job_lay_out(job, err));
    FL_TRY(job->reserve(job->owner, job->expected_bytes, 0, &job->data, err));
    if (job->packet) {
        fl_packet_header header = packet_header(job);
        fl_packet_memory memory = {job->data + packet_offset(job), grow_packet, job};
        fl_packet_writer_start(job->packet, &header, job->work_area, memory);
    }
    return FL_OK;
}

/* Where a row lies */

static const fl_manifest_entry *tensor_of(const fl_job *job, int field, int view)
{
    const fl_manifest *manifest =
        fl_job_is_in_packet(job, field) ? job->packet_manifest : &job->manifest;
    return &manifest->tensors[job->first_tensor[field] + view];
}

size_t fl_job_row_bytes(const fl_job *job, int field, int view)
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
    return row * fl_job_row_bytes(job, field, view);
}

void *fl_job_row(const fl_job *job, int field, int view, int row)
{
    assert(job->data && fl_job_wants(job, field) && !fl_job_field(job, field)->type->is_ragged);
    assert(!fl_job_is_in_packet(job, field));
    return job->data + tensor_of(job, field, view)->offset + row_offset(job, field, view, row);
}

size_t fl_job_image_offset(const fl_job *job, int view, int row)
{
    assert(job->data && fl_job_wants(job, FL_MAIN_IMAGE));
    return tensor_of(job, FL_MAIN_IMAGE, view)->offset + row_offset(job, FL_MAIN_IMAGE, view, row);
}

const void *fl_job_ragged_row(const fl_job *job, int field, int view, int row, int64_t *count)
{
    assert(job->data && fl_job_wants(job, field) && fl_job_field(job, field)->type->is_ragged);
    const fl_manifest_entry *offsets = &job->manifest.tensors[job->first_tensor[field] + 2 * view];
    const fl_manifest_entry *values = offsets + 1;
    const int64_t *starts = (const int64_t *)(job->data + offsets->offset);
    *count = starts[row + 1] - starts[row];
    return job->data + values->offset + starts[row] * (values->bytes / FL_MAX(values->dims[0], 1));
}

/* After the rows */

static fl_status finish_packet(fl_job *job, fl_error *err)
{
    fl_packet_mix mix = {fl_job_image_mix(job), job->sizes[0],
                         fl_pipeline_image_mix_stage(job->pipeline)};
    job->manifest.bytes = packet_offset(job);
    job->manifest.count--;
    return add_packet_tensor(job, fl_packet_writer_finish(job->packet, &mix), err);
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
        fl_field_shape(fl_job_field(job, field), &job->pipeline->recipe->format,
                       fl_ragged_rows_items(job->ragged[field][view]), job->sizes[view], &dtype);
    name_tensor(job, field, view, ".values", name);
    return fl_manifest_append(&job->manifest, name, dtype, &shape, err);
}

static fl_status add_ragged_fields(fl_job *job, fl_error *err)
{
    size_t fixed_bytes = job->manifest.bytes;
    const fl_manifest_entry *tensor = job->manifest.tensors + job->manifest.count;
    for (int i = 0; i < FL_MAX_FIELDS; i++)
        for (int view = 0; job->ragged[i] && view < fl_job_views(job, i); view++)
            FL_TRY(add_ragged_tensors(job, i, view, err));
    if (job->manifest.bytes > fixed_bytes)
        FL_TRY(job->reserve(job->owner, job->manifest.bytes, fixed_bytes, &job->data, err));
    for (int i = 0; i < FL_MAX_FIELDS; i++) {
        for (int view = 0; job->ragged[i] && view < fl_job_views(job, i); view++) {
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

fl_status fl_job_complete_layout(fl_job *job, fl_error *err)
{
    if (job->packet)
        FL_TRY(finish_packet(job, err));
    FL_TRY(add_ragged_fields(job, err));
    clear_gaps(job);
    return FL_OK;
}

void fl_job_free_ragged_rows(fl_job *job)
{
    for (int i = 0; i < FL_MAX_FIELDS; i++) {
        for (int view = 0; job->ragged[i] && view < fl_job_views(job, i); view++)
            fl_ragged_rows_destroy(&job->ragged[i][view]);
        free(job->ragged[i]);
        job->ragged[i] = NULL;
    }
}
