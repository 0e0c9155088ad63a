#include "pipeline/support/thread.h"

#include <assert.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

fl_status fl_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                          fl_error *err)
{
    assert(strlen(name) <= 15);
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (code != 0)
        return fl_fail(err, FL_ERR_MEMORY, "cannot start a thread: %s", strerror(code));
    pthread_setname_np(*thread, name);
    return FL_OK;
}

void fl_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

fl_status fl_event_open(int *event, fl_error *err)
{
    *event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *event < 0 ? fl_fail(err, FL_ERR_IO, "cannot open a descriptor: %m") : FL_OK;
}

void fl_event_raise(int event)
{
    eventfd_write(event, 1);
}

void fl_event_clear(int event)
{
    eventfd_t count;
    eventfd_read(event, &count);
}

void fl_close(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}
