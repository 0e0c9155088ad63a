/* Times a daemon's readers and workers by their own CPU clocks, for tests/bench/ceilings.py.
 *
 * It writes 64-bit nanoseconds to the file SERIAL_TIMES_FILE: the total time for which they have
 * held any mutex, the number of steps so far, and then each step. A step is what a thread does
 * between two holds; the short ones are left out. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_STEPS = 1 << 20, SHORTEST_STEP = 50000 };

static struct {
    _Atomic int64_t held, step_count;
    int64_t steps[MAX_STEPS];
} *times;

static int (*real_lock)(pthread_mutex_t *), (*real_unlock)(pthread_mutex_t *);
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *);

static _Thread_local int depth; /* of the mutexes that the thread holds */
static _Thread_local int64_t held_since, free_since;
static _Thread_local bool is_timed;

/* Other libraries' constructors may take a mutex before this one has run. */
__attribute__((constructor)) static void start(void)
{
    if (real_lock)
        return;
    real_unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    real_wait = dlsym(RTLD_NEXT, "pthread_cond_wait");
    real_lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    const char *path = getenv("SERIAL_TIMES_FILE");
    int file = path ? open(path, O_RDWR | O_CREAT | O_TRUNC, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof *times) != 0 ||
        (times = mmap(NULL, sizeof *times, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) ==
            MAP_FAILED)
        abort();
    close(file);
}

static int64_t thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A thread is named only after it has started, so any other is asked again each time. */
static bool is_engine_thread(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strcmp(name, "worker") == 0 || strcmp(name, "reader") == 0;
}

static void end_step(void)
{
    int64_t step = thread_time() - free_since;
    int64_t index = step >= SHORTEST_STEP ? times->step_count++ : MAX_STEPS;
    if (index < MAX_STEPS)
        times->steps[index] = step;
}

static void end_hold(void)
{
    free_since = thread_time();
    times->held += free_since - held_since;
}

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    start();
    if (depth++ > 0 || !(is_timed = is_timed || is_engine_thread()))
        return real_lock(mutex);
    end_step();
    int result = real_lock(mutex);
    held_since = thread_time();
    return result;
}

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    start();
    if (depth > 0 && --depth == 0 && is_timed)
        end_hold();
    return real_unlock(mutex);
}

EXPORT int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    if (is_timed)
        end_hold();
    int result = real_wait(condition, mutex);
    held_since = thread_time();
    return result;
}
