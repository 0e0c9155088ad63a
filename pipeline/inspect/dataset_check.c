#include "pipeline/inspect/dataset_check.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/parallel.h"

/* Each thread reads as well as decodes, so a second one keeps a core busy while the first waits. */
enum { THREADS_PER_WORKER = 2 };

typedef struct {
    fl_decoder *decoder;
    fl_buffer file;
} thread_state;

typedef struct {
    const fl_pipeline *pipeline;
    thread_state thread_states[FL_MAX_PARALLEL_THREADS];
    pthread_mutex_t lock; /* guards the rest */
    fl_dataset_check *dataset_check;
    int *heights, *widths; /* of the sound images, in no order */
    int64_t sound_count;
} surveyor;

static fl_status decode_whole(const fl_pipeline *pipeline, thread_state *at, fl_size *size,
                              fl_error *err)
{
    if (!at->decoder && !(at->decoder = fl_decoder_new()))
        return fl_fail_memory(err);
    FL_TRY(fl_decoder_probe(at->decoder, pipeline->recipe->format.decode,
                            fl_buffer_bytes(&at->file), size, err));
    return fl_decoder_read(at->decoder, fl_rect_whole(*size), &(fl_patch){0}, err);
}

static fl_status examine_mask(const fl_pipeline *pipeline, int64_t index, thread_state *at,
                              fl_size size, fl_error *err)
{
    fl_decode_opts opts = fl_decode_opts_for_masks(pipeline->recipe->format.decode);
    FL_TRY(fl_dataset_read_mask(pipeline->dataset, index, &at->file, err));
    if (fl_decoder_probe_mask(at->decoder, &opts, fl_buffer_bytes(&at->file), size, err) == FL_OK &&
        fl_decoder_read(at->decoder, fl_rect_whole(size), &(fl_patch){0}, err) == FL_OK)
        return FL_OK;
    return fl_dataset_add_mask_path(pipeline->dataset, index, err);
}

static void count_sound(surveyor *s, int64_t index, fl_size size)
{
    s->heights[s->sound_count] = size.height;
    s->widths[s->sound_count++] = size.width;
    int64_t label = FL_NO_LABEL;
    if (s->dataset_check->class_sizes)
        fl_dataset_label(s->pipeline->dataset, index, &label);
    if (label != FL_NO_LABEL)
        s->dataset_check->class_sizes[label]++;
}

static fl_status count_fault(fl_dataset_check *dataset_check, int64_t index, fl_error *err)
{
    dataset_check->fault_count++;
    dataset_check->faults[index] =
        fl_arena_text(&dataset_check->arena, err->message, strlen(err->message));
    return dataset_check->faults[index] ? FL_OK : fl_fail_memory(err);
}

static fl_status examine(void *context, size_t position, int thread, fl_error *err)
{
    surveyor *s = context;
    thread_state *at = &s->thread_states[thread];
    int64_t index = (int64_t)position;
    fl_size size = {0};
    fl_status status = fl_dataset_read(s->pipeline->dataset, index, &at->file, err);
    size_t bytes = status == FL_OK ? at->file.size : 0;
    if (status == FL_OK)
        status = decode_whole(s->pipeline, at, &size, err);
    if (status == FL_OK && fl_dataset_has_masks(s->pipeline->dataset))
        status = examine_mask(s->pipeline, index, at, size, err);
    if (status == FL_ERR_MEMORY)
        return status;

    pthread_mutex_lock(&s->lock);
    s->dataset_check->bytes += (int64_t)bytes;
    if (status == FL_OK)
        count_sound(s, index, size);
    else
        status = count_fault(s->dataset_check, index, err);
    pthread_mutex_unlock(&s->lock);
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

static fl_status allocate(surveyor *s, size_t count, fl_error *err)
{
    fl_dataset_check *dataset_check = s->dataset_check;
    dataset_check->faults =
        fl_arena_alloc(&dataset_check->arena, count * sizeof *dataset_check->faults);
    s->heights = fl_arena_alloc(&dataset_check->arena, count * sizeof *s->heights);
    s->widths = fl_arena_alloc(&dataset_check->arena, count * sizeof *s->widths);
    if (!dataset_check->faults || !s->heights || !s->widths)
        return fl_fail_memory(err);
    int classes = fl_dataset_classes(s->pipeline->dataset).count;
    if (classes == 0 || fl_dataset_label_format(s->pipeline->dataset).columns > 0)
        return FL_OK;
    dataset_check->class_sizes =
        fl_arena_alloc(&dataset_check->arena, classes * sizeof *dataset_check->class_sizes);
    return dataset_check->class_sizes ? FL_OK : fl_fail_memory(err);
}

fl_status fl_dataset_check_run(const fl_pipeline *pipeline, fl_dataset_check *dataset_check,
                               fl_error *err)
{
    *dataset_check = (fl_dataset_check){0};
    surveyor s = {
        .pipeline = pipeline, .lock = PTHREAD_MUTEX_INITIALIZER, .dataset_check = dataset_check};
    fl_parallel_work work = {.count = fl_dataset_size(pipeline->dataset),
                             .run = examine,
                             .context = &s,
                             .threads = THREADS_PER_WORKER * pipeline->config.workers,
                             .log = &pipeline->log,
                             .what = "decoding files"};
    FL_TRY(allocate(&s, work.count, err));
    fl_status status = fl_parallel_run(&work, err);
    dataset_check->height = spread_of(s.heights, s.sound_count);
    dataset_check->width = spread_of(s.widths, s.sound_count);
    for (thread_state *at = s.thread_states; at < s.thread_states + FL_COUNT(s.thread_states);
         at++) {
        fl_decoder_destroy(&at->decoder);
        fl_buffer_free(&at->file);
    }
    pthread_mutex_destroy(&s.lock);
    return status;
}

void fl_dataset_check_free(fl_dataset_check *dataset_check)
{
    fl_arena_free(&dataset_check->arena);
    *dataset_check = (fl_dataset_check){0};
}
