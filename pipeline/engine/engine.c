/* A sample travels on a task: free -> a reader -> ready -> a worker -> free. The tasks are
 * the only bound that the queues need, and a replaced sample keeps its task, so nothing blocks
 * on a full queue.
 *
 * Files and pixels have a memory budget each. If they shared one, the files that were read ahead
 * could leave no room to decode them. A worker never waits for the files' budget, so the files that
 * are ready always drain. */
#include "pipeline/engine/engine.h"

#include <stdlib.h>

#include "pipeline/engine/worker.h"
#include "pipeline/support/thread.h"

enum {
    /* The buffers of an ordinary photo, of about 500 x 400 pixels, are no larger than this. */
    SMALL_BUFFER_BYTES = 1 << 20,
    MIN_SMALL_FILE_BYTES = 64 << 10,
    /* A file is several times smaller than its pixels. */
    FILES_SHARE = 4,
    /* So that ordinary photos are made in parallel whatever the limit. */
    MIN_FILE_ROOM = 8 << 20,
    MIN_PIXEL_ROOM = 24 << 20,
};

typedef struct sample_task {
    fl_job *job;
    int row;
    fl_sample sample;
    fl_reservation memory; /* of the sample's files */
    STAILQ_ENTRY(sample_task) link;
} sample_task;

typedef STAILQ_HEAD(, sample_task) task_queue;
typedef STAILQ_HEAD(, fl_job) job_queue;

typedef struct {
    fl_engine *engine;
    int number; /* of its counters: the workers come first */
    pthread_t id;
    fl_worker worker;
} thread;

struct fl_engine {
    int workers, readers, started;
    thread *threads;
    int task_count;
    sample_task *tasks;
    fl_gpu *gpu;
    int event;
    fl_memory_budget file_budget, pixel_budget;

    pthread_mutex_t lock; /* over the rest, and each job's next_row and unfinished */
    pthread_cond_t can_read, can_work;
    job_queue unread, done;
    task_queue free, replaced, ready;
    int ready_count, busy_readers;
    bool stopping;
};

/* A job without samples still takes one task, so that a worker finishes it. */
static int tasks_needed(const fl_job *job)
{
    return FL_MAX(job->samples, 1);
}

static bool has_sample(const sample_task *t)
{
    return t->row < t->job->samples && !t->job->failed;
}

static fl_thread_counters *counters_of(const thread *self, const sample_task *t)
{
    return &t->job->pipeline->state->counters.per_thread[self->number];
}

static sample_task *pop(task_queue *queue)
{
    sample_task *first = STAILQ_FIRST(queue);
    STAILQ_REMOVE_HEAD(queue, link);
    return first;
}

/* A failed job reads nothing, and must be able to end even if its pipeline's storage hangs. */
static bool may_read_for(const fl_job *job)
{
    return job->pipeline->state->reads_in_flight < job->pipeline->max_reads || job->failed;
}

static fl_job *job_to_read(const fl_engine *e)
{
    fl_job *job = STAILQ_EMPTY(&e->free) ? NULL : STAILQ_FIRST(&e->unread);
    while (job && !may_read_for(job))
        job = STAILQ_NEXT(job, link);
    return job;
}

static sample_task *replacement_to_read(const fl_engine *e)
{
    sample_task *t = STAILQ_FIRST(&e->replaced);
    while (t && !may_read_for(t->job))
        t = STAILQ_NEXT(t, link);
    return t;
}

static bool reading_waits(const fl_engine *e)
{
    return replacement_to_read(e) || job_to_read(e);
}

/* Waking a thread costs as much as reading a cached file. So one reader refills half the tasks
 * at a time, and more join in only while the workers are about to starve. */
static void recruit_reader(fl_engine *e)
{
    int low_water = e->busy_readers == 0 ? e->task_count / 2 : e->workers;
    if (e->ready_count < low_water && reading_waits(e))
        pthread_cond_signal(&e->can_read);
}

static sample_task *next_to_read(fl_engine *e)
{
    sample_task *t = replacement_to_read(e);
    if (t) {
        STAILQ_REMOVE(&e->replaced, t, sample_task, link);
        return t;
    }
    fl_job *job = job_to_read(e);
    t = pop(&e->free);
    t->job = job;
    t->row = job->next_row++;
    t->sample.address = (fl_draw_key){job->slice.seed, job->slice.epoch, job->slice.start + t->row};
    if (job->failed) {
        job->unfinished -= tasks_needed(job) - job->next_row;
        job->next_row = tasks_needed(job);
    }
    if (job->next_row == tasks_needed(job))
        STAILQ_REMOVE(&e->unread, job, fl_job, link);
    return t;
}

static void read_sample(const thread *self, sample_task *t)
{
    fl_thread_counters *counters = counters_of(self, t);
    int64_t began = fl_now();
    /* A read that hangs keeps its memory, so a pipeline never waits for other pipelines' reads
     * alone. */
    t->memory.group = t->job->pipeline;
    t->memory.cancelled = &t->job->failed;
    t->memory.waited = 0;
    fl_sample_read(t->job->pipeline, &t->sample, counters);
    fl_count(counters, FL_COUNT_READ_TIME, fl_now() - began - t->memory.waited);
    fl_count(counters, FL_COUNT_READER_MEMORY_WAIT, t->memory.waited);
}

static void *run_reader(void *argument)
{
    thread *self = argument;
    fl_engine *e = self->engine;
    pthread_mutex_lock(&e->lock);
    while (!e->stopping) {
        if (!reading_waits(e)) {
            pthread_cond_wait(&e->can_read, &e->lock);
            continue;
        }
        sample_task *t = next_to_read(e);
        e->busy_readers++;
        t->job->pipeline->state->reads_in_flight++;
        recruit_reader(e);
        pthread_mutex_unlock(&e->lock);
        if (has_sample(t))
            read_sample(self, t);
        pthread_mutex_lock(&e->lock);
        e->busy_readers--;
        t->job->pipeline->state->reads_in_flight--;
        e->ready_count++;
        STAILQ_INSERT_TAIL(&e->ready, t, link);
        pthread_cond_signal(&e->can_work);
    }
    pthread_mutex_unlock(&e->lock);
    return NULL;
}

static void finish_job(fl_engine *e, fl_job *job, fl_plan *spare_plans,
                       fl_thread_counters *counters)
{
    fl_job_finish(job, spare_plans, counters);
    pthread_mutex_lock(&e->lock);
    STAILQ_INSERT_TAIL(&e->done, job, link);
    fl_event_raise(e->event);
    pthread_mutex_unlock(&e->lock);
}

static void finish_after_gpu(void *engine, fl_job *job)
{
    fl_thread_counters uncounted = {0}; /* a stream has no counters of its own */
    finish_job(engine, job, NULL, &uncounted);
}

/* Called with the lock held, which it drops meanwhile. */
static void after_last_row(thread *self, fl_job *job)
{
    fl_engine *e = self->engine;
    pthread_mutex_unlock(&e->lock);
    if (job->pipeline->device == FL_CPU || !fl_gpu_flush(e->gpu, job))
        finish_job(e, job, self->worker.context->plans,
                   &job->pipeline->state->counters.per_thread[self->number]);
    pthread_mutex_lock(&e->lock);
}

static bool work_on(thread *self, sample_task *t)
{
    bool settled = !has_sample(t) || fl_worker_make_row(&self->worker, t->job, t->row, &t->sample,
                                                        counters_of(self, t));
    fl_reservation_release(&t->memory);
    return settled;
}

static void *run_worker(void *argument)
{
    thread *self = argument;
    fl_engine *e = self->engine;
    pthread_mutex_lock(&e->lock);
    while (!e->stopping) {
        if (STAILQ_EMPTY(&e->ready)) {
            pthread_cond_wait(&e->can_work, &e->lock);
            continue;
        }
        sample_task *t = pop(&e->ready);
        fl_job *job = t->job;
        e->ready_count--;
        pthread_mutex_unlock(&e->lock);
        bool settled = work_on(self, t);
        pthread_mutex_lock(&e->lock);
        STAILQ_INSERT_HEAD(settled ? &e->free : &e->replaced, t, link);
        recruit_reader(e);
        if (settled && --job->unfinished == 0)
            after_last_row(self, job);
    }
    pthread_mutex_unlock(&e->lock);
    return NULL;
}

static fl_status start_threads(fl_engine *e, fl_error *err)
{
    e->tasks = calloc(e->task_count, sizeof *e->tasks);
    e->threads = calloc(e->workers + e->readers, sizeof *e->threads);
    if (!e->tasks || !e->threads)
        return fl_fail_memory(err);
    for (sample_task *t = e->tasks; t < e->tasks + e->task_count; t++) {
        fl_reservation_init(&t->memory, &e->file_budget);
        fl_sample_set_allocator(&t->sample, &t->memory.allocator);
        STAILQ_INSERT_TAIL(&e->free, t, link);
    }
    for (; e->started < e->workers + e->readers; e->started++) {
        thread *t = &e->threads[e->started];
        t->engine = e;
        t->number = e->started;
        bool works = t->number < e->workers;
        if (works)
            FL_TRY(fl_worker_init(&t->worker, e->gpu, &e->pixel_budget, err));
        FL_TRY(fl_thread_start(&t->id, works ? "worker" : "reader", works ? run_worker : run_reader,
                               t, err));
    }
    return FL_OK;
}

fl_status fl_engine_new(const fl_engine_config *config, int event, fl_engine **engine,
                        fl_error *err)
{
    fl_engine *e = *engine = calloc(1, sizeof *e);
    if (!e)
        return fl_fail_memory(err);
    *e = (fl_engine){
        .workers = config->workers,
        .readers = config->readers,
        .task_count = 2 * config->readers + 4 * config->workers,
        .event = event,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .can_read = PTHREAD_COND_INITIALIZER,
        .can_work = PTHREAD_COND_INITIALIZER,
        .unread = STAILQ_HEAD_INITIALIZER(e->unread),
        .done = STAILQ_HEAD_INITIALIZER(e->done),
        .free = STAILQ_HEAD_INITIALIZER(e->free),
        .replaced = STAILQ_HEAD_INITIALIZER(e->replaced),
        .ready = STAILQ_HEAD_INITIALIZER(e->ready),
    };
    fl_memory_budget_init(&e->file_budget, SMALL_BUFFER_BYTES, MIN_FILE_ROOM);
    fl_memory_budget_init(&e->pixel_budget, SMALL_BUFFER_BYTES, MIN_PIXEL_ROOM);
    fl_status status = fl_gpu_new(config, finish_after_gpu, e, &e->gpu, err);
    if (status == FL_OK)
        status = start_threads(e, err);
    if (status != FL_OK)
        fl_engine_destroy(engine);
    return status;
}

void fl_engine_destroy(fl_engine **engine)
{
    fl_engine *e = *engine;
    if (!e)
        return;
    pthread_mutex_lock(&e->lock);
    e->stopping = true;
    pthread_cond_broadcast(&e->can_read);
    pthread_cond_broadcast(&e->can_work);
    pthread_mutex_unlock(&e->lock);
    fl_memory_budget_close(&e->file_budget);
    fl_memory_budget_close(&e->pixel_budget);
    for (int i = 0; i < e->started; i++)
        pthread_join(e->threads[i].id, NULL);
    fl_gpu_destroy(&e->gpu);
    for (int i = 0; e->threads && i < e->workers; i++)
        fl_worker_free(&e->threads[i].worker);
    for (int i = 0; e->tasks && i < e->task_count; i++) {
        fl_reservation_release(&e->tasks[i].memory);
        fl_sample_free(&e->tasks[i].sample);
    }
    fl_memory_budget_free(&e->file_budget);
    fl_memory_budget_free(&e->pixel_budget);
    free(e->threads);
    free(e->tasks);
    free(e);
    *engine = NULL;
}

void fl_engine_submit(fl_engine *engine, fl_job *job)
{
    pthread_mutex_lock(&engine->lock);
    job->engine = engine;
    job->unfinished = tasks_needed(job);
    STAILQ_INSERT_TAIL(&engine->unread, job, link);
    recruit_reader(engine);
    pthread_mutex_unlock(&engine->lock);
}

void fl_engine_cancel(fl_job *job)
{
    static const fl_error cancelled = {FL_ERR_REFUSED, "cancelled"};
    fl_job_fail(job, &cancelled);
    fl_memory_budget_wake(&job->engine->file_budget);
    fl_memory_budget_wake(&job->engine->pixel_budget);
}

fl_job *fl_engine_collect(fl_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    fl_job *job = STAILQ_FIRST(&engine->done);
    if (job)
        STAILQ_REMOVE_HEAD(&engine->done, link);
    pthread_mutex_unlock(&engine->lock);
    return job;
}

bool fl_engine_wants_more(const fl_engine *engine, int jobs, int rows)
{
    /* A third job keeps the threads busy while one slow file holds back the first. */
    return jobs < 3 || rows < 2 * engine->task_count;
}

void fl_engine_limit_buffers(fl_engine *engine, size_t bytes)
{
    size_t staging = fl_gpu_staging_bytes(engine->gpu);
    bytes -= FL_MIN(staging, bytes);
    size_t for_files = bytes / FILES_SHARE;
    /* Each task keeps its small buffers, and together they should leave half to the large. */
    size_t small_file = for_files / 2 / (size_t)engine->task_count;
    engine->file_budget.small_size =
        FL_MIN(FL_MAX(small_file, MIN_SMALL_FILE_BYTES), SMALL_BUFFER_BYTES);
    fl_memory_budget_set_limit(&engine->file_budget, for_files);
    fl_memory_budget_set_limit(&engine->pixel_budget, bytes - for_files);
}

fl_memory_usage fl_engine_buffer_usage(fl_engine *engine)
{
    fl_memory_usage files = fl_memory_budget_usage(&engine->file_budget);
    fl_memory_usage pixels = fl_memory_budget_usage(&engine->pixel_budget);
    size_t staging = fl_gpu_staging_bytes(engine->gpu);
    return (fl_memory_usage){.bytes = files.bytes + pixels.bytes + staging,
                             .peak_bytes = files.peak_bytes + pixels.peak_bytes + staging,
                             .waiting = files.waiting + pixels.waiting};
}

void fl_engine_trim_buffers(fl_engine *engine, int64_t used_before)
{
    fl_memory_budget_trim(&engine->file_budget, used_before);
    fl_memory_budget_trim(&engine->pixel_budget, used_before);
}

void fl_engine_queues(fl_engine *engine, int *reading, int *ready)
{
    int waiting = fl_memory_budget_usage(&engine->file_budget).waiting;
    pthread_mutex_lock(&engine->lock);
    *reading = FL_MAX(engine->busy_readers - waiting, 0);
    *ready = engine->ready_count;
    pthread_mutex_unlock(&engine->lock);
}
