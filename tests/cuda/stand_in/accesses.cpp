/* Checks every load and store of a kernel. In a build without sanitizers, the .cu files are
 * compiled as if for ThreadSanitizer, which makes GCC call a function before each access. Those
 * functions are defined here, and ThreadSanitizer's library is not linked. */
#include "internal.h"

using namespace stand_in;

static thread_local const char *kernel_stack;

void stand_in::set_kernel_stack(const void *top)
{
    kernel_stack = (const char *)top;
}

#ifdef STAND_IN_CHECKS_ACCESSES

/* The linker's bounds of this program or library, which hold its constants and `threadIdx`. */
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

/* Launchers come here too, since they share the kernels' files. */
static __attribute__((noinline)) void check_host(const char *at, bool writes)
{
    if (!kernel_stack || (at < kernel_stack && at > __builtin_frame_address(0)))
        return;
    if (at >= __start_stand_in_shared && at < __stop_stand_in_shared)
        return;
    if (writes || at < __ehdr_start || at >= _end)
        die("a kernel %s the host's memory at %p", writes ? "writes" : "reads", at);
}

static inline void check(const char *at, size_t size, size_t alignment, bool writes)
{
    size_t offset = (uintptr_t)at - (uintptr_t)arena;
    if (offset >= ARENA_BYTES || !arena)
        return check_host(at, writes);
    if (offset % alignment != 0)
        die("a kernel touches %zu bytes at the misaligned address %p", size, at);
    size_t last = offset + size - 1;
    if (last % LINE + gaps[last / LINE] >= LINE)
        die("a kernel %s a gap at %p", writes ? "writes" : "reads", at);
}

/* GCC also names a pair of 8-byte values as an access of 16. */
#define CHECK_ACCESSES_OF(size, alignment)             \
    extern "C" void __tsan_read##size(const char *at)  \
    {                                                  \
        check(at, size, alignment, false);             \
    }                                                  \
    extern "C" void __tsan_write##size(const char *at) \
    {                                                  \
        check(at, size, alignment, true);              \
    }

CHECK_ACCESSES_OF(1, 1)
CHECK_ACCESSES_OF(2, 2)
CHECK_ACCESSES_OF(4, 4)
CHECK_ACCESSES_OF(8, 8)
CHECK_ACCESSES_OF(16, 8)

extern "C" void __tsan_read_range(const char *at, size_t size)
{
    check(at, size, 1, false);
}

extern "C" void __tsan_write_range(const char *at, size_t size)
{
    check(at, size, 1, true);
}

extern "C" void __tsan_init()
{
}

#endif
