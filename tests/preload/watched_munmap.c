/* Prints the name of each thread that unmaps about WATCHED_MUNMAP_BYTES at once. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((visibility("default"))) int munmap(void *address, size_t size)
{
    int (*real)(void *, size_t) = dlsym(RTLD_NEXT, "munmap");
    const char *text = getenv("WATCHED_MUNMAP_BYTES");
    size_t watched = text ? strtoul(text, NULL, 10) : 0;
    char name[16];
    if (watched > 0 && size >= watched && size < watched + 4096 && prctl(PR_GET_NAME, name) == 0)
        dprintf(STDOUT_FILENO, "%s\n", name);
    return real(address, size);
}
