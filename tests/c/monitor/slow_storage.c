/* Preloaded, makes each read of a sample take SLOW_STORAGE_MS longer, once the path
 * SLOW_STORAGE_AFTER exists. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("default"))) ssize_t pread(int file, void *to, size_t size, off_t offset)
{
    ssize_t (*real)(int, void *, size_t, off_t) = dlsym(RTLD_NEXT, "pread");
    const char *delay = getenv("SLOW_STORAGE_MS"), *after = getenv("SLOW_STORAGE_AFTER");
    if (delay && after && access(after, F_OK) == 0)
        usleep(1000 * strtol(delay, NULL, 10));
    return real(file, to, size, offset);
}
