#include "clients/c/gpu/worker.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/gpu/device_batch.h"
#include "clients/c/gpu/library.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"

/* One is filled while the trainer copies from the other. */
enum { BUFFERS = 2 };

typedef enum { FREE, HELD, DRAINING } buffer_state;

struct fl_gpu_buffer {
    fl_gpu_worker *worker;
    buffer_state state;
    int64_t released_at;
    fl_gpu_memory memory;
};

struct fl_gpu_worker {
    fl_gpu_limits limits;
    pid_t process;
    pthread_t thread;
    const fl_gpu_backend *backend;
    fl_packet_executor *executor;
    bool is_lost; /* so that its memory must be left to the driver */

    pthread_mutex_t lock; /* over the rest, but for the memory of a buffer that is held */
    pthread_cond_t changed;
    int references; /* the owner's and the thread's */
    int event;      /* -1 once the owner has stopped it */
    fl_error failure;
    feedline_batch *submitted;
    fl_gpu_outcome outcome;
    fl_gpu_buffer buffers[BUFFERS];
};

static fl_gpu_buffer *find_buffer(fl_gpu_worker *w, buffer_state state)
{
    for (fl_gpu_buffer *buffer = w->buffers; buffer < w->buffers + BUFFERS; buffer++)
        if (buffer->state == state)
            return buffer;
    return NULL;
}

static void tell_owner(const fl_gpu_worker *w)
{
    if (w->event >= 0)
        fl_event_raise(w->event);
}

static void fail(fl_gpu_worker *w, const fl_error *err)
{
    if (w->failure.status == FL_OK)
        w->failure = *err;
    tell_owner(w);
}

/* Also unlocks. */
static void unreference(fl_gpu_worker *w)
{
    bool is_last = --w->references == 0;
    pthread_mutex_unlock(&w->lock);
    if (is_last)
        free(w);
}

/* The thread's functions are called with the lock held, and drop it around each call of CUDA's. */

static void open_device(fl_gpu_worker *w)
{
    fl_error err;
    pthread_mutex_unlock(&w->lock);
    fl_status status = fl_gpu_library_open(&w->backend, &err);
    if (status == FL_OK)
        status = w->backend->open(w->buffers->memory.device, w->limits.memory, w->limits.patience,
                                  &w->executor, &err);
    pthread_mutex_lock(&w->lock);
    if (status != FL_OK)
        fail(w, &err);
}

static fl_status run_packet(fl_gpu_worker *w, feedline_batch *batch, fl_gpu_work *work,
                            bool *overflowed, fl_error *err)
{
    fl_gpu_memory *memory = &batch->gpu.buffer->memory;
    size_t size = batch->gpu.packet_tensors->bytes;
    fl_bytes packet;
    FL_TRY(fl_batch_open_packet(batch, &packet, err));
    FL_TRY(w->backend->reserve(memory, size, err));
    return w->backend->run(w->executor, packet, memory->data, size, work, overflowed, err);
}

static void run_submitted(fl_gpu_worker *w)
{
    fl_gpu_outcome outcome = {.is_done = true, .batch = w->submitted};
    w->submitted = NULL;
    pthread_mutex_unlock(&w->lock);
    fl_error err;
    bool overflowed = false;
    fl_status status = run_packet(w, outcome.batch, &outcome.work, &overflowed, &err);
    if (status != FL_OK || overflowed)
        feedline_batch_release(&outcome.batch);
    w->is_lost |= w->backend->is_lost(w->executor);
    pthread_mutex_lock(&w->lock);
    if (status == FL_ERR_PROTOCOL)
        outcome.refusal = err;
    else if (status != FL_OK)
        fail(w, &err);
    w->outcome = outcome;
    tell_owner(w);
}

static void poll_buffer(fl_gpu_worker *w, fl_gpu_buffer *buffer)
{
    fl_error err;
    pthread_mutex_unlock(&w->lock);
    fl_status status = w->backend->poll(&buffer->memory, &err);
    pthread_mutex_lock(&w->lock);
    if (status != FL_OK) {
        w->is_lost = true;
        fail(w, &err);
    }
    if (!buffer->memory.is_being_read) {
        buffer->state = FREE;
        tell_owner(w);
    }
}

/* Our stream could wait for the event instead, but the trainer's may lag for minutes at a barrier,
 * and the GPU would then seem lost. */
static void poll_buffers(fl_gpu_worker *w)
{
    for (fl_gpu_buffer *buffer = w->buffers; buffer < w->buffers + BUFFERS; buffer++)
        if (buffer->state == DRAINING)
            poll_buffer(w, buffer);
}

/* Nothing signals that a buffer has drained, so the sleep is short while one does. */
static void sleep_until_change(fl_gpu_worker *w)
{
    const fl_gpu_buffer *draining = find_buffer(w, DRAINING);
    if (!draining) {
        pthread_cond_wait(&w->changed, &w->lock);
        return;
    }
    int64_t now = fl_now();
    struct timespec until = fl_timespec(now + fl_gpu_poll_interval(now - draining->released_at));
    pthread_cond_timedwait(&w->changed, &w->lock, &until);
}

static bool is_serving(const fl_gpu_worker *w)
{
    return w->event >= 0 && w->failure.status == FL_OK;
}

static void close_device(fl_gpu_worker *w)
{
    feedline_batch *unrun = w->submitted, *uncollected = w->outcome.batch;
    w->submitted = w->outcome.batch = NULL;
    pthread_mutex_unlock(&w->lock);
    feedline_batch_release(&unrun);
    feedline_batch_release(&uncollected);
    if (w->executor)
        w->backend->close(&w->executor);
    pthread_mutex_lock(&w->lock);
    while (find_buffer(w, HELD) || (!w->is_lost && find_buffer(w, DRAINING))) {
        sleep_until_change(w);
        poll_buffers(w);
    }
    pthread_mutex_unlock(&w->lock);
    for (int i = 0; i < BUFFERS && w->backend && !w->is_lost; i++)
        w->backend->free(&w->buffers[i].memory);
    pthread_mutex_lock(&w->lock);
}

static void *run(void *argument)
{
    fl_gpu_worker *w = argument;
    pthread_mutex_lock(&w->lock);
    for (open_device(w); is_serving(w); poll_buffers(w)) {
        if (w->submitted)
            run_submitted(w);
        else
            sleep_until_change(w);
    }
    close_device(w);
    unreference(w);
    return NULL;
}

fl_status fl_gpu_worker_start(int device, fl_gpu_limits limits, int event, fl_gpu_worker **worker,
                              fl_error *err)
{
    fl_gpu_worker *w = malloc(sizeof *w);
    if (!w)
        return fl_fail_memory(err);
    *w = (fl_gpu_worker){.limits = limits,
                         .process = getpid(),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .references = 2,
                         .event = event};
    fl_condition_init(&w->changed);
    for (int i = 0; i < BUFFERS; i++)
        w->buffers[i] = (fl_gpu_buffer){.worker = w, .memory.device = device};
    fl_status status = fl_thread_start(&w->thread, "feedline-gpu", run, w, err);
    if (status == FL_OK)
        *worker = w;
    else
        free(w);
    return status;
}

void fl_gpu_worker_stop(fl_gpu_worker **worker, int64_t patience)
{
    fl_gpu_worker *w = *worker;
    if (!w)
        return;
    *worker = NULL;
    pthread_mutex_lock(&w->lock);
    w->event = -1;
    pthread_cond_signal(&w->changed);
    pthread_t thread = w->thread;
    unreference(w);
    struct timespec until = fl_timespec(fl_clock_read(CLOCK_REALTIME) + patience);
    if (pthread_timedjoin_np(thread, NULL, &until) != 0)
        pthread_detach(thread);
}

fl_gpu_submission fl_gpu_worker_submit(fl_gpu_worker *w, feedline_batch **batch)
{
    pthread_mutex_lock(&w->lock);
    assert(!w->submitted && !w->outcome.is_done);
    /* After a failure the thread takes no more, and the next collection says so. */
    fl_gpu_buffer *buffer = is_serving(w) ? find_buffer(w, FREE) : NULL;
    fl_gpu_submission result = buffer                     ? FL_GPU_SUBMITTED
                               : find_buffer(w, DRAINING) ? FL_GPU_DRAINING
                                                          : FL_GPU_ALL_HELD;
    if (buffer) {
        buffer->state = HELD;
        (*batch)->gpu.buffer = buffer;
        w->submitted = *batch;
        *batch = NULL;
        pthread_cond_signal(&w->changed);
    }
    pthread_mutex_unlock(&w->lock);
    return result;
}

fl_status fl_gpu_worker_collect(fl_gpu_worker *w, fl_gpu_outcome *outcome, fl_error *err)
{
    pthread_mutex_lock(&w->lock);
    fl_status status = w->failure.status;
    outcome->is_done = false;
    if (status != FL_OK) {
        *err = w->failure;
    } else if (w->outcome.is_done) {
        *outcome = w->outcome;
        w->outcome = (fl_gpu_outcome){0};
    }
    pthread_mutex_unlock(&w->lock);
    return status;
}

const fl_gpu_memory *fl_gpu_buffer_memory(const fl_gpu_buffer *buffer)
{
    return &buffer->memory;
}

fl_status fl_gpu_buffer_read(fl_gpu_buffer *buffer, size_t offset, size_t size, void *destination,
                             void *stream, fl_error *err)
{
    if (buffer->worker->process != getpid())
        return fl_fail(err, FL_ERR_REFUSED, "the batch is on the GPU of this process's parent");
    return buffer->worker->backend->read(&buffer->memory, offset, size, destination, stream, err);
}

void fl_gpu_buffer_release(fl_gpu_buffer **buffer)
{
    fl_gpu_buffer *b = *buffer;
    *buffer = NULL;
    if (!b || b->worker->process != getpid())
        return;
    fl_gpu_worker *w = b->worker;
    pthread_mutex_lock(&w->lock);
    b->state = b->memory.is_being_read ? DRAINING : FREE;
    b->released_at = fl_now();
    tell_owner(w);
    pthread_cond_signal(&w->changed);
    pthread_mutex_unlock(&w->lock);
}
