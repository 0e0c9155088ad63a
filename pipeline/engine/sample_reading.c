#include "pipeline/engine/sample_reading.h"

#include "pipeline/recipe/draw.h"
#include "pipeline/storage/deferral.h"

enum { READ_RETRIES = 3 };

#define FIRST_RETRY_DELAY (50 * FL_MILLISECOND)

/* Whether a sample is bad must not depend on the request, so a field that is read only on request
 * fails its batch instead. */
fl_status fl_sample_fail_on_field(const fl_pipeline *pipeline, const fl_field *field, int64_t index,
                                  fl_error *err)
{
    if (field->is_on_request &&
        (err->status == FL_ERR_BAD_SAMPLE || err->status == FL_ERR_MISSING)) {
        err->status = FL_ERR_VALUE;
        fl_error_append(err, "; see source.fields");
    }
    return fl_field_add_location(field, pipeline->dataset, index, err);
}

/* The reads of one row. */
typedef struct {
    const fl_pipeline *pipeline;
    fl_field_set wanted;
    int64_t bytes;
    int sparse_count;
    fl_sparse_file *sparse[FL_MAX_RASTER_FIELDS + FL_MAX_INPUTS];
} row_reading;

/* Waits before the next try, if there is to be one. */
static bool retries(fl_status status, int retry)
{
    if (status != FL_ERR_IO || retry == READ_RETRIES || fl_is_deferred())
        return false;
    if (fl_current_deferral)
        fl_deferral_release(fl_current_deferral);
    fl_sleep(FIRST_RETRY_DELAY << 2 * retry);
    return true;
}

/* Files */

/* A field may also deliver an image's file as bytes. */
static fl_read_purpose purpose_of(const fl_schema *schema, int column)
{
    for (const fl_field *field = schema->fields; field < schema->fields + schema->count; field++)
        if (field->column == column && !fl_field_is_raster(field))
            return FL_READ_WHOLE;
    return FL_READ_FOR_PIXELS;
}

/* A column that several fields share is read once. After a deferred read it goes on, so that all of
 * the sample's requests start together. `end` is the position after the last field to read. */
static fl_status read_files(row_reading *row, int end, fl_sample *sample)
{
    const fl_pipeline *pipeline = row->pipeline;
    bool needs_image = !sample->cached && sample->listed_size.width == 0;
    /* A read checks the listing's row too, but a cached sample may need no read. */
    if (!needs_image)
        FL_TRY(fl_dataset_verify(pipeline->dataset, sample->index, &sample->error));
    bool is_read[FL_MAX_COLUMNS] = {0};
    for (int i = needs_image ? FL_MAIN_IMAGE : FL_MAIN_IMAGE + 1; i < end; i++) {
        const fl_field *field = &pipeline->schema.fields[i];
        int column = field->column;
        if (!fl_field_is_in_storage(pipeline, field) || is_read[column] ||
            (field->is_on_request && !fl_field_set_has(row->wanted, i)))
            continue;
        is_read[column] = true;
        fl_sample_file *file = &sample->files[column];
        fl_status status =
            fl_sample_file_read(file, pipeline->dataset, column, sample->index,
                                purpose_of(&pipeline->schema, column), &sample->error);
        if (fl_is_deferred())
            continue;
        if (status != FL_OK && i != FL_MAIN_IMAGE)
            return fl_sample_fail_on_field(pipeline, field, sample->index, &sample->error);
        FL_TRY(status);
        row->bytes += (int64_t)file->bytes.size;
        if (file->sparse)
            row->sparse[row->sparse_count++] = file->sparse;
    }
    return fl_is_deferred() ? FL_ERR_IO : FL_OK;
}

static void read_with_retries(row_reading *row, int end, fl_sample *sample)
{
    int64_t bytes = row->bytes;
    int sparse_count = row->sparse_count;
    for (int retry = 0; (sample->error.status = read_files(row, end, sample)) != FL_OK; retry++) {
        row->bytes = bytes;
        row->sparse_count = sparse_count;
        if (!retries(sample->error.status, retry))
            break;
    }
}

static void read_input(row_reading *row, bool is_partner, fl_sample *sample)
{
    const fl_pipeline *pipeline = row->pipeline;
    sample->index = is_partner ? fl_sampler_pick_partner(&pipeline->sampler, sample->address)
                               : fl_sampler_pick(&pipeline->sampler, sample->address);
    sample->cached = fl_cached_image_get(pipeline->state->pixel_cache.cache, sample->index);
    /* The stages' arithmetic holds only for the sizes that the decoder lets through. */
    if (!sample->only_size ||
        !fl_dataset_image_size(pipeline->dataset, sample->index, &sample->listed_size) ||
        fl_decode_check_size(pipeline->recipe->format.decode, sample->listed_size,
                             &sample->error) != FL_OK)
        sample->listed_size = (fl_size){0};
    int end = is_partner || sample->only_size ? FL_MAIN_IMAGE + 1 : pipeline->schema.count;
    read_with_retries(row, end, sample);
}

static void read_inputs(row_reading *row, fl_sample *sample)
{
    const fl_recipe *recipe = row->pipeline->recipe;
    sample->partner_set = fl_recipe_partners(recipe, sample->address);
    if (sample->partner_set &&
        fl_sample_reserve_partners(sample, recipe->inputs, &sample->error) != FL_OK)
        return;
    read_input(row, false, sample);
    for (int input = 1; input < recipe->inputs; input++) {
        if (!fl_sample_has_partner(sample, input))
            continue;
        fl_draw_key key = fl_partner_key(sample->address, input);
        key.attempt = sample->partner_attempts[input];
        fl_sample_start(&sample->partners[input], key, sample->only_size);
        read_input(row, true, &sample->partners[input]);
    }
}

/* Windows */

/* Gives FL_ERR_IO if any file failed so. Each file keeps its own failure for the worker, which
 * knows whose file it is. */
static fl_status load_windows(row_reading *row, const fl_decode_request *request, fl_sample *sample,
                              fl_worker_context *context)
{
    fl_sample_want_windows(request, sample, context);
    /* While a header has yet to come, not all of the windows are known. */
    bool has_headers = !fl_is_deferred();
    fl_status status = FL_OK;
    for (int i = 0; i < row->sparse_count && has_headers; i++) {
        fl_error ignored;
        if (fl_sparse_file_load(row->sparse[i], &ignored) == FL_ERR_IO)
            status = FL_ERR_IO;
        row->sparse[i]->is_frozen = true;
        row->bytes += row->sparse[i]->fetched_bytes;
    }
    return status;
}

void fl_sample_read(const fl_decode_request *request, fl_sample *sample, fl_worker_context *context)
{
    row_reading row;
    for (int retry = 0;; retry++) {
        row = (row_reading){request->pipeline, request->fields};
        read_inputs(&row, sample);
        if (row.sparse_count == 0 || !context || fl_is_deferred() ||
            !retries(load_windows(&row, request, sample, context), retry))
            break;
    }
    if (!fl_is_deferred())
        fl_count(request->counters, FL_COUNT_BYTES_READ, row.bytes);
}

fl_status fl_sample_read_index(const fl_pipeline *pipeline, int64_t index, fl_sample *sample)
{
    sample->index = index;
    read_with_retries(&(row_reading){pipeline}, pipeline->schema.count, sample);
    return sample->error.status;
}
