#include "pipeline/support/parallel.h"

#include <assert.h>

#include "pipeline/support/thread.h"

typedef struct {
    const fl_parallel_work *work;
    pthread_mutex_t lock; /* guards the rest */
    int threads_started;
    size_t next, done;
    size_t end; /* the count, or the lowest index that has failed */
    fl_error *err;
} shared_state;

static void *run_indices(void *argument)
{
    shared_state *shared = argument;
    const fl_parallel_work *work = shared->work;
    pthread_mutex_lock(&shared->lock);
    int thread = shared->threads_started++;
    while (shared->next < shared->end) {
        size_t index = shared->next++;
        pthread_mutex_unlock(&shared->lock);
        fl_error err;
        fl_status status = work->run(work->context, index, thread, &err);
        pthread_mutex_lock(&shared->lock);
        if (status != FL_OK && index < shared->end) {
            shared->end = index;
            *shared->err = err;
        }
        if (++shared->done < work->count && work->what)
            fl_log_progress(work->log, work->what, shared->done, work->count);
    }
    pthread_mutex_unlock(&shared->lock);
    return NULL;
}

fl_status fl_parallel_run(const fl_parallel_work *work, fl_error *err)
{
    assert(work->threads > 0 || work->count == 0);
    assert(work->log || !work->what);
    shared_state shared = {
        .work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .end = work->count, .err = err};
    size_t wanted = FL_MIN(work->count, (size_t)FL_MIN(work->threads, FL_MAX_PARALLEL_THREADS));
    pthread_t others[FL_MAX_PARALLEL_THREADS];
    size_t started = 0;
    /* The caller works too, so threads that cannot start only cost time. */
    while (started + 1 < wanted && fl_thread_start(&others[started], "feedline-scan", run_indices,
                                                   &shared, &(fl_error){0}) == FL_OK)
        started++;
    run_indices(&shared);
    while (started > 0)
        pthread_join(others[--started], NULL);
    pthread_mutex_destroy(&shared.lock);
    if (work->what && work->count > 0)
        fl_log_progress(work->log, work->what, work->count, work->count);
    return shared.end < work->count ? err->status : FL_OK;
}
