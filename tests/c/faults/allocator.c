#include "allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

#ifdef SANITIZER_ALLOCATES
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif

/* These are called before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#define REPLACEMENT EARLY __attribute__((visibility("default")))

/* When some of their allocations fail, these abort or crash, and Jansson misreads its input. libzmq
 * brings libpgm and libstdc++. */
static const char *const spared_names[] = {"libzmq",     "libpgm",   "libstdc++",
                                           "libarchive", "libwebp.", "libjansson",
                                           "libyajl",    "libtiff",  "ld-linux"};

static struct {
    uintptr_t start, end;
} spared[FL_COUNT(spared_names)];

atomic_bool appends_may_fail = true;
static atomic_bool armed, lasting, has_failed;
static atomic_long successes_left;
static _Thread_local bool is_thread_starting;

/* A sanitizer calls this in each new thread, and aborts if it cannot allocate. */
REPLACEMENT int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    is_thread_starting = true;
    int (*real)(pthread_t, pthread_attr_t *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int result = real(thread, attributes);
    is_thread_starting = false;
    return result;
}

static int note_if_spared(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = 0; i < FL_COUNT(spared); i++) {
        for (int n = 0; n < library->dlpi_phnum; n++) {
            const ElfW(Phdr) *segment = &library->dlpi_phdr[n];
            if (segment->p_flags & PF_X && strstr(library->dlpi_name, spared_names[i])) {
                spared[i].start = library->dlpi_addr + segment->p_vaddr;
                spared[i].end = spared[i].start + segment->p_memsz;
            }
        }
    }
    return 0;
}

void fail_allocation(long after, bool lasts)
{
    if (spared->end == 0)
        dl_iterate_phdr(note_if_spared, NULL);
    successes_left = after;
    lasting = lasts;
    has_failed = false;
    armed = true;
}

bool stop_failing(void)
{
    armed = false;
    return has_failed;
}

EARLY static bool fails_for(const void *caller)
{
    if (!armed || is_thread_starting)
        return false;
    for (size_t i = 0; i < FL_COUNT(spared); i++)
        if ((uintptr_t)caller >= spared[i].start && (uintptr_t)caller < spared[i].end)
            return false;
    long left = atomic_fetch_sub(&successes_left, 1);
    if (left > 0 || (left < 0 && !lasting))
        return false;
    errno = ENOMEM;
    has_failed = true;
    return true;
}

#define FAILS() fails_for(__builtin_return_address(0))

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *old, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);

REPLACEMENT void *malloc(size_t size)
{
    return FAILS() ? NULL : REAL(malloc)(size);
}

REPLACEMENT void *calloc(size_t count, size_t size)
{
    return FAILS() ? NULL : REAL(calloc)(count, size);
}

REPLACEMENT void *realloc(void *old, size_t size)
{
    return FAILS() ? NULL : REAL(realloc)(old, size);
}

REPLACEMENT void *aligned_alloc(size_t alignment, size_t size)
{
    return FAILS() ? NULL : REAL(memalign)(alignment, size);
}

REPLACEMENT int posix_memalign(void **memory, size_t alignment, size_t size)
{
    return FAILS() || !(*memory = REAL(memalign)(alignment, size)) ? ENOMEM : 0;
}

void *__real_fl_arena_alloc(fl_arena *arena, size_t size);
void *__wrap_fl_arena_alloc(fl_arena *arena, size_t size);
char *__real_fl_arena_text(fl_arena *arena, const char *text, size_t length);
char *__wrap_fl_arena_text(fl_arena *arena, const char *text, size_t length);
fl_status __real_fl_buffer_append(fl_buffer *to, const void *bytes, size_t size, fl_error *err);
fl_status __wrap_fl_buffer_append(fl_buffer *to, const void *bytes, size_t size, fl_error *err);

void *__wrap_fl_arena_alloc(fl_arena *arena, size_t size)
{
    return FAILS() ? NULL : __real_fl_arena_alloc(arena, size);
}

char *__wrap_fl_arena_text(fl_arena *arena, const char *text, size_t length)
{
    return FAILS() ? NULL : __real_fl_arena_text(arena, text, length);
}

fl_status __wrap_fl_buffer_append(fl_buffer *to, const void *bytes, size_t size, fl_error *err)
{
    /* Of a run of appends from one place, the first stands for all. */
    static _Thread_local const void *last_caller;
    bool repeats = to->size > 0 && last_caller == __builtin_return_address(0);
    last_caller = __builtin_return_address(0);
    return appends_may_fail && !repeats && FAILS() ? fl_fail_memory(err)
                                                   : __real_fl_buffer_append(to, bytes, size, err);
}
