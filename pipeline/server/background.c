#include "pipeline/server/background.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "pipeline/support/thread.h"

typedef struct task {
    fl_task_fn *run;
    STAILQ_ENTRY(task) link;
    alignas(max_align_t) char argument[];
} task;

struct fl_background {
    pthread_t thread;
    int max_pending;
    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    STAILQ_HEAD(, task) tasks;
    int pending;
    bool stopping;
};

static void *run_tasks(void *argument)
{
    fl_background *b = argument;
    pthread_mutex_lock(&b->lock);
    while (b->pending > 0 || !b->stopping) {
        task *next = STAILQ_FIRST(&b->tasks);
        if (!next) {
            pthread_cond_wait(&b->changed, &b->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&b->tasks, link);
        pthread_mutex_unlock(&b->lock);
        next->run(next->argument);
        free(next);
        pthread_mutex_lock(&b->lock);
        b->pending--;
    }
    pthread_mutex_unlock(&b->lock);
    return NULL;
}

fl_status fl_background_new(const char *thread_name, int max_pending, fl_background **background,
                            fl_error *err)
{
    assert(max_pending > 0);
    *background = NULL;
    fl_background *b = malloc(sizeof *b);
    if (!b)
        return fl_fail_memory(err);
    *b = (fl_background){.max_pending = max_pending,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .tasks = STAILQ_HEAD_INITIALIZER(b->tasks)};
    fl_status status = fl_thread_start(&b->thread, thread_name, run_tasks, b, err);
    if (status == FL_OK)
        *background = b;
    else
        free(b);
    return status;
}

void fl_background_destroy(fl_background **background)
{
    fl_background *b = *background;
    if (!b)
        return;
    pthread_mutex_lock(&b->lock);
    b->stopping = true;
    pthread_cond_signal(&b->changed);
    pthread_mutex_unlock(&b->lock);
    pthread_join(b->thread, NULL);
    free(b);
    *background = NULL;
}

bool fl_background_post(fl_background *background, fl_task_fn *run, const void *argument,
                        size_t size)
{
    task *added = malloc(sizeof *added + size);
    if (!added)
        return false;
    added->run = run;
    memcpy(added->argument, argument, size);
    pthread_mutex_lock(&background->lock);
    bool has_room = background->pending < background->max_pending;
    if (has_room) {
        STAILQ_INSERT_TAIL(&background->tasks, added, link);
        background->pending++;
        pthread_cond_signal(&background->changed);
    }
    pthread_mutex_unlock(&background->lock);
    if (!has_room)
        free(added);
    return has_room;
}
