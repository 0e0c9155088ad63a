#include "pipeline/server/memfd.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/protocol/lease.h"
#include "pipeline/support/cores.h"
#include "pipeline/support/thread.h"

/* How many times its first size a memfd can grow to. */
enum { MAX_GROWTH = 8 };

/* SIGSTOP, a debugger or a cgroup's freezer interrupts fallocate even though signals are blocked,
 * and the kernel then undoes that call's work. Allocating in steps keeps what was done before the
 * interruption. */
static bool allocate(int fd, size_t from, size_t size)
{
    enum { STEP_BYTES = 4 << 20 };
    for (size_t done = from; done < size; done += STEP_BYTES) {
        off_t step = (off_t)FL_MIN(size - done, STEP_BYTES);
        if (TEMP_FAILURE_RETRY(fallocate(fd, 0, (off_t)done, step)) != 0)
            return false;
    }
    return true;
}

#ifndef F_SEAL_FUTURE_WRITE /* The headers of glibc 2.28 lack it. */
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

/* Keeps clients from writing. A lease is read-only, but its holder could open it again through
 * /proc, since a memfd starts with mode 0777. The mode lets other users do that only to read. The
 * seal on writing also stops root and the daemon's own user, but Linux before 5.1 refuses it. */
static bool protect(int fd)
{
    if (fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) != 0)
        return false;
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
    fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL);
    return true;
}

/* Room to grow takes addresses and length but no memory, so only those two limits count it. */
static size_t capacity_for(size_t size)
{
    return fl_is_limited(RLIMIT_AS) || fl_is_limited(RLIMIT_FSIZE) ? size : size * MAX_GROWTH;
}

static fl_status fail_to_allocate(size_t size, fl_error *err)
{
    return fl_fail(err, FL_ERR_MEMORY, "cannot make a batch of %zu bytes: %m", size);
}

static fl_status create(fl_memfd *memory, size_t size, size_t most, fl_error *err)
{
    size_t capacity = FL_MAX(capacity_for(size), most);
    int fd = memfd_create("feedline-slot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *data = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)capacity) == 0)
        data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) {
        fail_to_allocate(size, err);
        fl_close(&fd);
        return FL_ERR_MEMORY;
    }
    *memory = (fl_memfd){.data = data, .capacity = capacity, .descriptor = fd};
    if (!protect(fd)) {
        fl_fail(err, FL_ERR_IO, "cannot make a batch read-only for clients: %m");
        fl_memfd_free(memory);
        return FL_ERR_IO;
    }
    return FL_OK;
}

#ifndef MADV_POPULATE_READ /* The headers of glibc 2.28 lack it. */
#define MADV_POPULATE_READ 22
#endif

/* Allocating the pages now reports a shortage as an error. Later it would be a SIGBUS. Mapping them
 * in one call only saves time, and before Linux 5.14 they are left to be faulted in. */
static fl_status grow(fl_memfd *memory, size_t size, fl_error *err)
{
    if (!allocate(memory->descriptor, memory->size, size))
        return fail_to_allocate(size, err);
    size_t from = memory->size - memory->size % (size_t)sysconf(_SC_PAGESIZE);
    madvise(memory->data + from, size - from, MADV_POPULATE_READ);
    memory->size = size;
    return FL_OK;
}

fl_status fl_memfd_reserve_up_to(fl_memfd *memory, size_t size, size_t most, fl_error *err)
{
    if (memory->capacity < FL_MAX(size, most)) {
        fl_memfd_free(memory);
        FL_TRY(create(memory, size, most, err));
    }
    if (memory->size >= size)
        return FL_OK;
    fl_status status = grow(memory, size, err);
    if (status != FL_OK && memory->size == 0)
        fl_memfd_free(memory);
    return status;
}

fl_status fl_memfd_reserve(fl_memfd *memory, size_t size, fl_error *err)
{
    return fl_memfd_reserve_up_to(memory, size, size, err);
}

void fl_memfd_free(fl_memfd *memory)
{
    if (memory->data) {
        munmap(memory->data, memory->capacity);
        close(memory->descriptor);
    }
    *memory = (fl_memfd){0};
}

int fl_memfd_lease(const fl_memfd *memory)
{
    assert(memory->data);
    int lease = fl_reopen_to_read(memory->descriptor);
    if (lease >= 0 && flock(lease, LOCK_SH | LOCK_NB) != 0)
        fl_close(&lease);
    return lease;
}

bool fl_memfd_is_leased(const fl_memfd *memory)
{
    assert(memory->data);
    if (flock(memory->descriptor, LOCK_EX | LOCK_NB) != 0)
        return true;
    flock(memory->descriptor, LOCK_UN);
    return false;
}
