/* Preloaded, makes each read of a sample take SLOW_STORAGE_MS longer, once the path
 * SLOW_STORAGE_AFTER exists. With SLOW_STORAGE_UNDER, only of the files in that folder. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_affected(int file)
{
    const char *under = getenv("SLOW_STORAGE_UNDER");
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return !under || (realpath(link, path) && strncmp(path, under, strlen(under)) == 0);
}

__attribute__((visibility("default"))) ssize_t pread(int file, void *to, size_t size, off_t offset)
{
    ssize_t (*real)(int, void *, size_t, off_t) = dlsym(RTLD_NEXT, "pread");
    const char *delay = getenv("SLOW_STORAGE_MS"), *after = getenv("SLOW_STORAGE_AFTER");
    if (delay && after && access(after, F_OK) == 0 && is_affected(file))
        usleep(1000 * strtol(delay, NULL, 10));
    return real(file, to, size, offset);
}
