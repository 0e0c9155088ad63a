#include "pipeline/engine/engine.h"

#include <assert.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/engine/sample_reading.h"
#include "pipeline/engine/worker.h"
#include "pipeline/storage/deferral.h"
#include "pipeline/support/thread.h"

enum {
    /* The buffers of an ordinary photo, of about 500 x 400 pixels, are no larger than this. */
    SMALL_BUFFER_BYTES = 1 << 20,
    MIN_SMALL_FILE_BYTES = 64 << 10,
    /* Files get a quarter of the memory, since a file is several times smaller than its pixels. */
    FILES_SHARE = 4,
    /* Always allowed, so that ordinary photos are processed in parallel under any limit. */
    MIN_FILE_ROOM = 8 << 20,
    MIN_PIXEL_ROOM = 24 << 20,
    REMOTE_GROUP = 32,
};

typedef struct sample_task {
    fl_deferral deferral; /* first, so that a pointer to it is one to the task */
    fl_engine *engine;
    fl_job *job;
    int row;
    fl_sample sample;
    fl_reservation memory; /* of the sample's files */
    STAILQ_ENTRY(sample_task) link;
    bool is_parked;      /* it waits for remote storage, in no queue */
    bool was_woken;      /* the answers came before it could be parked */
    int64_t deferred_at; /* or 0 */
} sample_task;

typedef STAILQ_HEAD(, sample_task) task_queue;
typedef TAILQ_HEAD(job_queue, fl_job) job_queue;

typedef struct thread {
    fl_engine *engine;
    int number; /* its index among a pipeline's counters, where the workers come first */
    pthread_t id;
    fl_worker worker; /* of which a reader has only the context, to draw in */
    sem_t wakeup;
    SLIST_ENTRY(thread) link; /* while it sleeps */
} thread;

typedef SLIST_HEAD(, thread) thread_stack;

struct fl_engine {
    int workers, readers, started;
    thread *threads;
    int task_count;
    int deferred_reads; /* how many of the tasks are for that */
    sample_task *tasks;
    fl_gpu *gpu;
    int event;
    fl_memory_budget file_budget, pixel_budget;

    pthread_mutex_t lock; /* over the rest, and each job's next_row, next_part and unfinished */
    /* The thread that fell asleep last is woken first, since its memory is still in the cache. */
    thread_stack idle_readers, idle_workers;
    thread_stack to_wake; /* by whoever releases the lock */
    job_queue unread, finishing, done;
    int64_t submitted;
    task_queue free, replaced, resumed, ready;
    int ready_count;
    int awake_readers, busy_readers; /* the busy ones are in a read */
    int deferred_count;              /* parked or resumed */
    int64_t freed_or_resumed;        /* since a reader last had nothing to do */
    bool stopping;
};

/* Sleeping and waking. A system call takes far longer than all the rest that is done under the
 * lock, so a thread is only chosen there, and is woken once the lock has been released. */

/* With the lock held. False if none is idle. */
static bool wake_one(fl_engine *e, thread_stack *idle)
{
    thread *sleeper = SLIST_FIRST(idle);
    if (sleeper) {
        SLIST_REMOVE_HEAD(idle, link);
        SLIST_INSERT_HEAD(&e->to_wake, sleeper, link);
    }
    return sleeper != NULL;
}

static void lock(fl_engine *e)
{
    pthread_mutex_lock(&e->lock);
}

static void unlock(fl_engine *e)
{
    thread *sleeper = SLIST_FIRST(&e->to_wake);
    SLIST_INIT(&e->to_wake);
    pthread_mutex_unlock(&e->lock);
    for (thread *next; sleeper; sleeper = next) {
        next = SLIST_NEXT(sleeper, link);
        sem_post(&sleeper->wakeup);
    }
}

/* Called with the lock held, which it drops meanwhile. */
static void sleep_among(thread *self, thread_stack *idle)
{
    SLIST_INSERT_HEAD(idle, self, link);
    unlock(self->engine);
    TEMP_FAILURE_RETRY(sem_wait(&self->wakeup));
    lock(self->engine);
}

/* Reading */

/* A job without samples still takes one task, so that a worker finishes it. */
static int tasks_needed(const fl_job *job)
{
    return FL_MAX(job->samples, 1);
}

static bool has_sample(const sample_task *task)
{
    return task->row < task->job->samples && !task->job->failed;
}

static fl_thread_counters *counters_of(const thread *self, const fl_job *job)
{
    return &job->pipeline->state->counters.per_thread[self->number];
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
    fl_job *job = STAILQ_EMPTY(&e->free) ? NULL : TAILQ_FIRST(&e->unread);
    while (job && !may_read_for(job))
        job = TAILQ_NEXT(job, link);
    return job;
}

static sample_task *replacement_to_read(const fl_engine *e)
{
    sample_task *task = STAILQ_FIRST(&e->replaced);
    while (task && !may_read_for(task->job))
        task = STAILQ_NEXT(task, link);
    return task;
}

static bool has_work_for_reader(const fl_engine *e)
{
    return !STAILQ_EMPTY(&e->resumed) || replacement_to_read(e) || job_to_read(e);
}

/* Waking a thread costs as much as reading a cached file. So one reader refills half the tasks
 * at a time, and more join in only while the workers are about to starve. Remote reads have to
 * start long before that, and are taken up in small groups. */
static void wake_reader_if_needed(fl_engine *e)
{
    int low_water = e->awake_readers == 0 ? (e->task_count - e->deferred_reads) / 2 : e->workers;
    bool has_group =
        e->deferred_reads > 0 && e->awake_readers == 0 && e->freed_or_resumed >= REMOTE_GROUP;
    if ((e->ready_count < low_water || has_group) && has_work_for_reader(e))
        e->awake_readers += wake_one(e, &e->idle_readers);
}

/* With the lock held. */
static void resume(fl_engine *e, sample_task *task)
{
    task->is_parked = false;
    e->freed_or_resumed++;
    STAILQ_INSERT_TAIL(&e->resumed, task, link);
    wake_reader_if_needed(e);
}

static void wake_task(fl_deferral *deferral)
{
    sample_task *task = (sample_task *)deferral;
    lock(task->engine);
    task->was_woken = true;
    if (task->is_parked)
        resume(task->engine, task);
    unlock(task->engine);
}

/* With the lock held. The readers then cancel the tasks' requests. */
static void resume_failed_job(fl_engine *e, const fl_job *job)
{
    for (int i = 0; e->deferred_count > 0 && i < e->task_count; i++)
        if (e->tasks[i].is_parked && e->tasks[i].job == job)
            resume(e, &e->tasks[i]);
}

static sample_task *next_new_read(fl_engine *e)
{
    sample_task *task = replacement_to_read(e);
    if (task) {
        STAILQ_REMOVE(&e->replaced, task, sample_task, link);
        return task;
    }
    fl_job *job = job_to_read(e);
    task = pop(&e->free);
    task->job = job;
    task->row = job->next_row++;
    fl_sample_start(&task->sample,
                    (fl_draw_key){.seed = job->slice.seed,
                                  .epoch = job->slice.epoch,
                                  .position = job->slice.start + task->row},
                    fl_job_is_measuring(job));
    if (job->failed) { /* skip the rows that have not been started */
        job->unfinished -= tasks_needed(job) - job->next_row;
        job->next_row = tasks_needed(job);
    }
    if (job->next_row == tasks_needed(job))
        TAILQ_REMOVE(&e->unread, job, link);
    return task;
}

static sample_task *next_to_read(fl_engine *e)
{
    bool is_resumed = !STAILQ_EMPTY(&e->resumed);
    sample_task *task = is_resumed ? pop(&e->resumed) : next_new_read(e);
    if (is_resumed)
        e->deferred_count--;
    else
        task->job->pipeline->state->reads_in_flight++;
    task->was_woken = task->deferral.is_deferred = false;
    return task;
}

static void read_sample(const thread *self, sample_task *task)
{
    fl_thread_counters *counters = counters_of(self, task->job);
    int64_t began = task->deferred_at ? task->deferred_at : fl_now();
    /* A read that hangs keeps its memory. With a group for each pipeline, that cannot stop the
     * other pipelines. */
    task->memory.group = task->job->pipeline;
    task->memory.cancelled = task->deferral.cancelled = &task->job->failed;
    task->memory.waited = 0;
    fl_current_deferral = &task->deferral;
    const fl_job *job = task->job;
    fl_decode_request request = {.pipeline = job->pipeline,
                                 .slice = job->slice,
                                 .fields = job->fields,
                                 .counters = counters};
    fl_sample_read(&request, &task->sample, self->worker.context);
    fl_current_deferral = NULL;
    task->deferred_at = fl_now();
    fl_count(counters, FL_COUNT_READ_TIME, task->deferred_at - began - task->memory.waited);
    fl_count(counters, FL_COUNT_READER_MEMORY_WAIT, task->memory.waited);
}

static void park(fl_engine *e, sample_task *task)
{
    e->deferred_count++;
    task->is_parked = true;
    if (task->was_woken || task->job->failed)
        resume(e, task);
}

static void pass_to_workers(fl_engine *e, sample_task *task)
{
    task->deferred_at = 0;
    task->job->pipeline->state->reads_in_flight--;
    e->ready_count++;
    STAILQ_INSERT_TAIL(&e->ready, task, link);
    wake_one(e, &e->idle_workers);
}

static void *run_reader(void *argument)
{
    thread *self = argument;
    fl_engine *e = self->engine;
    lock(e);
    while (!e->stopping) {
        if (!has_work_for_reader(e)) {
            e->freed_or_resumed = 0;
            e->awake_readers--;
            sleep_among(self, &e->idle_readers);
            continue;
        }
        sample_task *task = next_to_read(e);
        e->busy_readers++;
        wake_reader_if_needed(e);
        unlock(e);
        if (has_sample(task))
            read_sample(self, task);
        /* If parked tasks kept their memory, all the readers could be waiting for it. */
        if (task->deferral.is_deferred)
            fl_reservation_release(&task->memory);
        else
            fl_deferral_release(&task->deferral);
        lock(e);
        if (task->deferral.is_deferred)
            park(e, task);
        else
            pass_to_workers(e, task);
        e->busy_readers--;
    }
    unlock(e);
    return NULL;
}

/* Working */

/* With the lock held. A later pass keeps the job's place in the order of submission. */
static void start_pass(fl_engine *e, fl_job *job)
{
    job->next_row = 0;
    job->unfinished = tasks_needed(job);
    fl_job *earlier = TAILQ_LAST(&e->unread, job_queue);
    while (earlier && earlier->number > job->number)
        earlier = TAILQ_PREV(earlier, job_queue, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&e->unread, earlier, job, link);
    else
        TAILQ_INSERT_HEAD(&e->unread, job, link);
    wake_reader_if_needed(e);
}

static void hand_back(fl_engine *e, fl_job *job)
{
    fl_job_finish(job);
    lock(e);
    TAILQ_INSERT_TAIL(&e->done, job, link);
    unlock(e);
    fl_event_raise(e->event);
}

static void share_parts(fl_engine *e, fl_job *job)
{
    lock(e);
    job->next_part = 0;
    job->unfinished = job->parts;
    TAILQ_INSERT_TAIL(&e->finishing, job, link);
    wake_one(e, &e->idle_workers);
    unlock(e);
}

/* Called with the lock held, which it drops meanwhile. */
static void run_next_part(thread *self)
{
    fl_engine *e = self->engine;
    fl_job *job = TAILQ_FIRST(&e->finishing);
    int part = job->next_part++;
    if (job->next_part == job->parts)
        TAILQ_REMOVE(&e->finishing, job, link);
    /* Each worker wakes two more, so that all are soon at work and none spends long on waking. */
    for (int i = 0; i < 2 && !TAILQ_EMPTY(&e->finishing); i++)
        wake_one(e, &e->idle_workers);
    unlock(e);
    fl_job_run_part(job, part, counters_of(self, job));
    lock(e);
    if (--job->unfinished == 0) {
        unlock(e);
        hand_back(e, job);
        lock(e);
    }
}

static void finish_job(fl_engine *e, fl_job *job, fl_plan *spare_plans,
                       fl_thread_counters *counters)
{
    if (fl_job_start_next_pass(job)) {
        lock(e);
        start_pass(e, job);
        unlock(e);
        return;
    }
    fl_job_start_finishing(job, spare_plans);
    if (job->parts > 1) {
        share_parts(e, job);
        return;
    }
    fl_job_run_part(job, 0, counters);
    hand_back(e, job);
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
    unlock(e);
    fl_error error;
    if (fl_worker_context_fit(self->worker.context, job->pipeline, &error) != FL_OK)
        fl_job_fail(job, &error);
    if (job->device == FL_CPU || !fl_gpu_flush(e->gpu, job))
        finish_job(e, job, self->worker.context->plans, counters_of(self, job));
    lock(e);
}

/* False if the sample was replaced, and the task must go back to a reader. */
static bool work_on(thread *self, sample_task *task)
{
    bool is_done =
        !has_sample(task) || fl_worker_make_row(&self->worker, task->job, task->row, &task->sample,
                                                counters_of(self, task->job));
    fl_reservation_release(&task->memory);
    /* A task keeps its small buffers for the next sample, but remote storage has thousands of
     * tasks, and a mosaic has several files in each. */
    const fl_memory_budget *files = &self->engine->file_budget;
    if (is_done && files->small_bytes > FL_MAX(files->limit / 2, files->min_room))
        fl_sample_free(&task->sample);
    return is_done;
}

/* Called with the lock held, which it drops meanwhile. */
static void make_next_row(thread *self)
{
    fl_engine *e = self->engine;
    sample_task *task = pop(&e->ready);
    fl_job *job = task->job;
    e->ready_count--;
    unlock(e);
    bool is_done = work_on(self, task);
    lock(e);
    STAILQ_INSERT_HEAD(is_done ? &e->free : &e->replaced, task, link);
    e->freed_or_resumed++;
    if (job->failed)
        resume_failed_job(e, job);
    wake_reader_if_needed(e);
    if (is_done && --job->unfinished == 0)
        after_last_row(self, job);
}

static void *run_worker(void *argument)
{
    thread *self = argument;
    fl_engine *e = self->engine;
    lock(e);
    while (!e->stopping) {
        if (!TAILQ_EMPTY(&e->finishing))
            run_next_part(self);
        else if (!STAILQ_EMPTY(&e->ready))
            make_next_row(self);
        else
            sleep_among(self, &e->idle_workers);
    }
    unlock(e);
    return NULL;
}

/* The engine's caller */

static fl_status start_threads(fl_engine *e, fl_error *err)
{
    e->tasks = calloc(e->task_count, sizeof *e->tasks);
    e->threads = calloc(e->workers + e->readers, sizeof *e->threads);
    if (!e->tasks || !e->threads)
        return fl_fail_memory(err);
    for (sample_task *task = e->tasks; task < e->tasks + e->task_count; task++) {
        task->engine = e;
        task->deferral.wake = wake_task;
        fl_reservation_init(&task->memory, &e->file_budget);
        fl_sample_set_allocator(&task->sample, &task->memory.allocator);
        STAILQ_INSERT_TAIL(&e->free, task, link);
    }
    for (; e->started < e->workers + e->readers; e->started++) {
        thread *self = &e->threads[e->started];
        self->engine = e;
        self->number = e->started;
        sem_init(&self->wakeup, 0, 0);
        bool works = self->number < e->workers;
        if (works)
            FL_TRY(fl_worker_init(&self->worker, e->gpu, &e->pixel_budget, err));
        else
            FL_TRY(fl_worker_context_new(&self->worker.context, err));
        FL_TRY(fl_thread_start(&self->id, works ? "worker" : "reader",
                               works ? run_worker : run_reader, self, err));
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
        .task_count = 2 * config->readers + 4 * config->workers + config->deferred_reads,
        .deferred_reads = config->deferred_reads,
        .event = event,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .awake_readers = config->readers,
        .unread = TAILQ_HEAD_INITIALIZER(e->unread),
        .finishing = TAILQ_HEAD_INITIALIZER(e->finishing),
        .done = TAILQ_HEAD_INITIALIZER(e->done),
        .free = STAILQ_HEAD_INITIALIZER(e->free),
        .replaced = STAILQ_HEAD_INITIALIZER(e->replaced),
        .resumed = STAILQ_HEAD_INITIALIZER(e->resumed),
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
    lock(e);
    e->stopping = true;
    while (wake_one(e, &e->idle_readers) || wake_one(e, &e->idle_workers))
        continue;
    unlock(e);
    fl_memory_budget_close(&e->file_budget);
    fl_memory_budget_close(&e->pixel_budget);
    for (int i = 0; i < e->started; i++)
        pthread_join(e->threads[i].id, NULL);
    fl_gpu_destroy(&e->gpu);
    for (int i = 0; e->threads && i < e->workers + e->readers; i++)
        fl_worker_free(&e->threads[i].worker);
    for (int i = 0; e->tasks && i < e->task_count; i++) {
        fl_deferral_release(&e->tasks[i].deferral);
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

fl_status fl_engine_start_gpus(fl_engine *engine, const fl_pipeline *const *pipelines, int count,
                               fl_error *err)
{
    return fl_gpu_start(engine->gpu, pipelines, count, err);
}

void fl_engine_submit(fl_engine *engine, fl_job *job)
{
    assert(!job->engine);
    assert(job->pipeline->config.workers == engine->workers);
    assert(job->pipeline->config.readers == engine->readers);
    if (job->device != FL_CPU)
        job->device = fl_gpu_admit(engine->gpu, job);
    lock(engine);
    job->engine = engine;
    job->number = engine->submitted++;
    start_pass(engine, job);
    unlock(engine);
}

void fl_engine_cancel(fl_job *job)
{
    assert(job->engine);
    static const fl_error cancelled = {FL_ERR_REFUSED, "cancelled"};
    fl_job_fail(job, &cancelled);
    lock(job->engine);
    resume_failed_job(job->engine, job);
    unlock(job->engine);
    fl_memory_budget_wake(&job->engine->file_budget);
    fl_memory_budget_wake(&job->engine->pixel_budget);
}

fl_job *fl_engine_collect(fl_engine *engine)
{
    lock(engine);
    fl_job *job = TAILQ_FIRST(&engine->done);
    if (job)
        TAILQ_REMOVE(&engine->done, job, link);
    unlock(engine);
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
    /* Each task keeps its small buffers, which together should take at most half the budget. */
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
    lock(engine);
    *reading = FL_MAX(engine->busy_readers - waiting, 0) + engine->deferred_count;
    *ready = engine->ready_count;
    unlock(engine);
}
