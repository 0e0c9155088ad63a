#include "pipeline/inspect/dataset_check.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/sample.h"
#include "pipeline/support/parallel.h"

/* Each thread reads as well as decodes, so a second one keeps a core busy while the first waits. */
enum { THREADS_PER_WORKER = 2 };

typedef struct {
    fl_worker_context *context;
    fl_sample sample;
} thread_state;

typedef struct {
    const fl_pipeline *pipeline;
    thread_state thread_states[FL_MAX_PARALLEL_THREADS];
    pthread_mutex_t lock; /* guards the rest */
    fl_dataset_check *dataset_check;
    int *heights, *widths; /* of the sound images, in no order */
    int64_t sound_count;
} checker;

static void count_sound(checker *s, int64_t index, fl_size size)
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
    checker *s = context;
    thread_state *at = &s->thread_states[thread];
    int64_t index = (int64_t)position;
    if (!at->context)
        FL_TRY(fl_worker_context_new(&at->context, err));
    int column = s->pipeline->schema.fields[FL_MAIN_IMAGE].column;
    at->sample.files[column].size = 0;
    fl_status status = fl_sample_check(s->pipeline, index, &at->sample, at->context);
    size_t bytes = at->sample.files[column].size;
    fl_size size = at->context->plans->source;
    *err = at->sample.error;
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

static fl_status allocate(checker *s, size_t count, fl_error *err)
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
    checker s = {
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
        fl_worker_context_destroy(&at->context);
        fl_sample_free(&at->sample);
    }
    pthread_mutex_destroy(&s.lock);
    return status;
}

void fl_dataset_check_free(fl_dataset_check *dataset_check)
{
    fl_arena_free(&dataset_check->arena);
    *dataset_check = (fl_dataset_check){0};
}
