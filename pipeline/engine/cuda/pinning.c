#include "pipeline/engine/cuda/pinning.h"

#include "kernels/cuda/runtime.h"
#include "pipeline/engine/gpu.h"

/* Streams read it. A writer goes first, since busy streams would never all be idle by chance. */
static pthread_rwlock_t idle_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_bool any_is_lost, has_logged;

void fl_gpu_work_begins(void)
{
    pthread_rwlock_rdlock(&idle_lock);
}

void fl_gpu_work_ends(bool device_is_lost)
{
    if (device_is_lost)
        any_is_lost = true;
    pthread_rwlock_unlock(&idle_lock);
}

/* Both calls choose the device first, because CUDA would otherwise take memory on device 0. The
 * memory is portable, because a later batch in it may come from another device. */
static fl_status pin(int device, void *data, size_t size, fl_error *err)
{
    FL_CUDA_TRY(cudaSetDevice(device));
    FL_CUDA_TRY(cudaHostRegister(data, size, cudaHostRegisterPortable));
    return FL_OK;
}

bool fl_gpu_pin(int device, void *data, size_t size, const fl_log *log)
{
    fl_error error = {FL_OK};
    if (any_is_lost)
        return false;
    pthread_rwlock_wrlock(&idle_lock);
    bool pinned = !any_is_lost && pin(device, data, size, &error) == FL_OK;
    pthread_rwlock_unlock(&idle_lock);
    if (error.status != FL_OK && !atomic_exchange(&has_logged, true))
        fl_log_line(log, "%s cannot pin a batch's memory, so such batches are copied once more: %s",
                    fl_device_name(device).text, error.message);
    return pinned;
}

bool fl_gpu_unpin(int device, void *data)
{
    if (any_is_lost) /* the other streams may still be waiting for it */
        return false;
    pthread_rwlock_wrlock(&idle_lock);
    bool unpinned = !any_is_lost && cudaSetDevice(device) == cudaSuccess &&
                    cudaHostUnregister(data) == cudaSuccess;
    pthread_rwlock_unlock(&idle_lock);
    return unpinned;
}
