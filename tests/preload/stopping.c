/* Preloaded, stops the process with SIGSTOP at the moment that STOP_AT names, so that a test can
 * look at it and kill it there. Some moments last microseconds, and a timer would seldom hit them.
 *
 *     "N cpu"     after N microseconds of CPU time
 *     "N recv"    when the transfers thread has received bytes for the Nth time
 *     "N SUFFIX"  halfway through the Nth write to a file whose name contains SUFFIX
 *
 * In the last two cases it first logs what it has interrupted. */
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static const char *event = "";
static atomic_long countdown;

__attribute__((constructor)) static void read_plan(void)
{
    const char *plan = getenv("STOP_AT");
    if (!plan)
        return;
    char *end;
    long count = strtol(plan, &end, 10);
    countdown = count;
    event = end + 1;
    timer_t timer;
    struct sigevent stop = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSTOP};
    struct itimerspec when = {.it_value = {count / 1000000, count % 1000000 * 1000}};
    if (strcmp(event, "cpu") == 0 && timer_create(CLOCK_PROCESS_CPUTIME_ID, &stop, &timer) == 0)
        timer_settime(timer, 0, &when, NULL);
}

static void stop_in(const char *what)
{
    dprintf(STDERR_FILENO, "\nstopped in %s\n", what);
    raise(SIGSTOP);
}

EXPORTED ssize_t recv(int socket, void *to, size_t size, int flags)
{
    ssize_t (*real)(int, void *, size_t, int) = dlsym(RTLD_NEXT, "recv");
    ssize_t got = real(socket, to, size, flags);
    char thread[16] = "";
    if (got > 0 && strcmp(event, "recv") == 0 && prctl(PR_GET_NAME, thread) == 0 &&
        strstr(thread, "transfers") && --countdown == 0)
        stop_in("a download");
    return got;
}

static int is_affected(int file)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return *event && readlink(link, path, sizeof path - 1) > 0 && strstr(strrchr(path, '/'), event);
}

EXPORTED ssize_t pwrite(int file, const void *from, size_t size, off_t offset)
{
    enum { LARGEST_TABLE_WRITE = 4096 }; /* a cache's larger writes are data */
    ssize_t (*real)(int, const void *, size_t, off_t) = dlsym(RTLD_NEXT, "pwrite");
    struct stat about;
    if (is_affected(file) && --countdown == 0 && fstat(file, &about) == 0) {
        real(file, from, size / 2, offset);
        stop_in(size > LARGEST_TABLE_WRITE && offset < about.st_size ? "an overwrite" : "a write");
    }
    return real(file, from, size, offset);
}
