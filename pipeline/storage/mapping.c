#include "pipeline/storage/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sigaction earlier_action;
static _Thread_local sigjmp_buf *volatile copy_in_progress;
static _Thread_local bool is_unblocked;

static void on_bus_error(int signal, siginfo_t *info, void *context)
{
    (void)context;
    bool is_fault = info->si_code > 0; /* and not sent by a process */
    if (is_fault && copy_in_progress)
        siglongjmp(*copy_in_progress, 1);
    sigaction(signal, &earlier_action, NULL);
    if (!is_fault) /* a fault happens again by itself */
        raise(signal);
}

static void catch_bus_errors(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, old;
    pthread_mutex_lock(&lock);
    if (sigaction(SIGBUS, &ours, &old) == 0 && old.sa_sigaction != on_bus_error)
        earlier_action = old;
    pthread_mutex_unlock(&lock);
}

fl_status fl_mapping_open(int descriptor, size_t size, fl_bytes *mapping, fl_error *err)
{
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return fl_fail(err, errno == ENOMEM ? FL_ERR_MEMORY : FL_ERR_IO, "cannot map it: %m");
    madvise(data, size, MADV_RANDOM);
    catch_bus_errors();
    *mapping = (fl_bytes){data, size};
    return FL_OK;
}

void fl_mapping_close(fl_bytes *mapping)
{
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (fl_bytes){0};
}

bool fl_mapping_is_resident(fl_bytes part)
{
    unsigned char pages[64];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const uint8_t *end = part.data + part.size;
    for (const uint8_t *at = part.data - (uintptr_t)part.data % page; at < end;) {
        size_t size = FL_MIN((size_t)(end - at), sizeof pages * page);
        if (mincore((void *)at, size, pages) != 0)
            return false;
        for (size_t i = 0; i * page < size; i++)
            if (!(pages[i] & 1))
                return false;
        at += size;
    }
    return true;
}

/* Our threads block every signal, and a fault that is blocked ends the process. */
static void unblock_bus_errors(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    is_unblocked = pthread_sigmask(SIG_UNBLOCK, &set, NULL) == 0;
}

bool fl_mapping_copy(fl_bytes part, void *out)
{
    if (!is_unblocked)
        unblock_bus_errors();
    sigjmp_buf on_fault;
    if (sigsetjmp(on_fault, 0)) { /* saving the signal mask would cost a system call */
        copy_in_progress = NULL;
        unblock_bus_errors();
        return false;
    }
    copy_in_progress = &on_fault;
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(out, part.data, part.size);
    atomic_signal_fence(memory_order_seq_cst);
    copy_in_progress = NULL;
    return true;
}
