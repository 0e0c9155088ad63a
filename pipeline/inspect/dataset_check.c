#include "pipeline/inspect/dataset_check.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/sample.h"
#include "pipeline/support/parallel.h"

/* Each thread reads as well as decodes, so a second one keeps a core busy while the first waits. */
enum { THREADS_PER_WORKER = 2, MIN_REMOTE_THREADS = 64 };

typedef struct {
    fl_worker_context *context;
    fl_sample sample;
} thread_state;

/* One sample's, which count only once all of it has proved sound. */
typedef struct {
    fl_channel_stats decoded, stored;
} sample_stats;

typedef struct {
    const fl_pipeline *pipeline;
    thread_state threads[FL_MAX_PARALLEL_THREADS];
    pthread_mutex_t lock; /* guards the rest */
    fl_dataset_check *result;
    int *heights, *widths; /* of the sound images, in no order */
    int64_t image_count;
} checker;

static void record_image(checker *check, int64_t index, fl_size size, const sample_stats *stats)
{
    fl_channel_stats_add(&check->result->decoded, &stats->decoded);
    fl_channel_stats_add(&check->result->stored, &stats->stored);
    check->result->sizes[index] = size;
    check->heights[check->image_count] = size.height;
    check->widths[check->image_count++] = size.width;
    int64_t label = FL_NO_LABEL;
    if (check->result->class_sizes)
        fl_dataset_label(check->pipeline->dataset, index, &label);
    if (label != FL_NO_LABEL)
        check->result->class_sizes[label]++;
}

static fl_status record_fault(fl_dataset_check *result, int64_t index, fl_error *err)
{
    result->fault_count++;
    result->faults[index] = fl_arena_text(&result->arena, err->message, strlen(err->message));
    return result->faults[index] ? FL_OK : fl_fail_memory(err);
}

/* For the sample whose files have just been read. Its own check has reported any fault. */
static fl_status count_mask_values(checker *check, thread_state *state, fl_error *err)
{
    const fl_pipeline *pipeline = check->pipeline;
    int position = fl_schema_find(&pipeline->schema, &fl_field_mask);
    const fl_field *field = position < 0 ? NULL : &pipeline->schema.fields[position];
    if (!field)
        return FL_OK;
    FL_TRY(fl_worker_context_fit(state->context, pipeline, err));
    fl_decode_opts opts = fl_decode_opts_for_masks(pipeline->recipe->format.decode, &field->rule);
    const fl_sample_file *file = &state->sample.files[field->column];
    fl_mask_values values;
    fl_status status =
        fl_mask_values_count(state->context->rasters[0].decoder, &opts, file, &values, err);
    if (status != FL_OK)
        return status == FL_ERR_MEMORY ? status : FL_OK;
    pthread_mutex_lock(&check->lock);
    fl_mask_values_add(&check->result->mask_values, &values);
    pthread_mutex_unlock(&check->lock);
    return FL_OK;
}

static fl_status add_to_stats(void *stats, const fl_patch *piece, fl_error *err)
{
    (void)err;
    fl_channel_stats_add_pixels(stats, piece);
    return FL_OK;
}

/* Users choose `decode.range` from the stored values, so an image whose values were scaled is
 * decoded once more. `decoder` has just read it. */
static fl_status measure_stored_values(const fl_decode_opts *opts, const fl_sample_file *file,
                                       fl_decoder *decoder, fl_channel_stats *stats, fl_error *err)
{
    bool is_deep = fl_decoder_stored_format(decoder).type != FL_STORED_UINT8;
    if (opts->range.count == 0 && !(is_deep && opts->dtype == FL_UINT8))
        return FL_OK;
    fl_decode_opts as_stored = fl_decode_opts_as_stored(opts);
    fl_status status = fl_sample_file_probe(file, decoder, &as_stored, &(fl_size){0}, err);
    if (status == FL_OK)
        status = fl_decoder_visit(decoder, &(fl_piece_visitor){add_to_stats, stats}, err);
    /* The sample is sound, even if its values pass a limit as floats. */
    return status == FL_ERR_MEMORY ? status : FL_OK;
}

static fl_status check_sample(void *context, size_t position, int thread, fl_error *err)
{
    checker *check = context;
    thread_state *state = &check->threads[thread];
    int64_t index = (int64_t)position;
    if (!state->context)
        FL_TRY(fl_worker_context_new(&state->context, err));
    int column = check->pipeline->schema.fields[FL_MAIN_IMAGE].column;
    for (int i = 0; i < FL_MAX_COLUMNS; i++)
        fl_sample_file_clear(&state->sample.files[i]);
    sample_stats stats = {0};
    fl_status status = fl_sample_check(check->pipeline, index, &state->sample, state->context,
                                       &(fl_piece_visitor){add_to_stats, &stats.decoded});
    int64_t bytes = fl_sample_file_size(&state->sample.files[column]);
    fl_size size = status == FL_OK ? state->context->plans->source : (fl_size){0};
    if (status == FL_OK)
        FL_TRY(measure_stored_values(check->pipeline->recipe->format.decode,
                                     &state->sample.files[column],
                                     state->context->rasters[0].decoder, &stats.stored, err));
    if (status == FL_OK || status == FL_ERR_BAD_SAMPLE)
        FL_TRY(count_mask_values(check, state, err));
    *err = state->sample.error;
    if (status == FL_ERR_MEMORY)
        return status;

    pthread_mutex_lock(&check->lock);
    check->result->bytes += bytes;
    if (status == FL_OK)
        record_image(check, index, size, &stats);
    else
        status = record_fault(check->result, index, err);
    pthread_mutex_unlock(&check->lock);
    return status;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static fl_spread spread_of(int *values, int64_t count)
{
    if (count == 0)
        return (fl_spread){0};
    qsort(values, count, sizeof *values, compare_ints);
    return (fl_spread){values[0], values[count / 2], values[count - 1]};
}

static fl_status allocate(checker *check, size_t count, fl_error *err)
{
    fl_dataset_check *result = check->result;
    result->faults = fl_arena_alloc(&result->arena, count * sizeof *result->faults);
    result->sizes = fl_arena_alloc(&result->arena, count * sizeof *result->sizes);
    check->heights = fl_arena_alloc(&result->arena, count * sizeof *check->heights);
    check->widths = fl_arena_alloc(&result->arena, count * sizeof *check->widths);
    if (!result->faults || !result->sizes || !check->heights || !check->widths)
        return fl_fail_memory(err);
    int classes = fl_dataset_classes(check->pipeline->dataset).count;
    if (classes == 0 || fl_dataset_label_format(check->pipeline->dataset).columns > 0)
        return FL_OK;
    result->class_sizes = fl_arena_alloc(&result->arena, classes * sizeof *result->class_sizes);
    return result->class_sizes ? FL_OK : fl_fail_memory(err);
}

int fl_dataset_check_threads(const fl_pipeline *pipeline)
{
    return FL_MAX(THREADS_PER_WORKER * pipeline->config.workers,
                  pipeline->config.deferred_reads > 0 ? MIN_REMOTE_THREADS : 0);
}

fl_status fl_dataset_check_run(const fl_pipeline *pipeline, fl_dataset_check *result, fl_error *err)
{
    *result = (fl_dataset_check){0};
    checker check = {.pipeline = pipeline, .lock = PTHREAD_MUTEX_INITIALIZER, .result = result};
    fl_parallel_work work = {.count = fl_dataset_size(pipeline->dataset),
                             .run = check_sample,
                             .context = &check,
                             .threads = fl_dataset_check_threads(pipeline),
                             .log = &pipeline->log,
                             .what = "decoding files"};
    FL_TRY(allocate(&check, work.count, err));
    fl_status status = fl_parallel_run(&work, err);
    result->height = spread_of(check.heights, check.image_count);
    result->width = spread_of(check.widths, check.image_count);
    for (thread_state *state = check.threads; state < check.threads + FL_COUNT(check.threads);
         state++) {
        fl_worker_context_destroy(&state->context);
        fl_sample_free(&state->sample);
    }
    pthread_mutex_destroy(&check.lock);
    return status;
}

void fl_dataset_check_free(fl_dataset_check *result)
{
    fl_arena_free(&result->arena);
    *result = (fl_dataset_check){0};
}
