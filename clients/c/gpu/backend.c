/* libfeedline_cuda's side of backend.h. */
#include "clients/c/gpu/backend.h"

#include <string.h>

#include "clients/c/include/feedline_cuda.h"
#include "kernels/cuda/runtime.h"
#include "pipeline/engine/cuda/packet_executor.h"
#include "pipeline/support/packet_terms.h"

_Static_assert((int)FL_GPU_TIMED_STAGES == (int)FL_MAX_STAGES, "every stage has a time");

static fl_status open_executor(int device, size_t work_area, int64_t patience,
                               fl_packet_executor **executor, fl_error *err)
{
    /* Or this thread's calls would break a CUDA graph that the trainer is capturing. */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    FL_CUDA_TRY(cudaSetDevice(device));
    FL_CUDA_TRY(cudaThreadExchangeStreamCaptureMode(&mode));
    return fl_packet_executor_new(device, work_area, patience, executor, err);
}

static void free_outgrown(fl_gpu_memory *memory)
{
    uint8_t **outgrown = (uint8_t **)memory->outgrown.data;
    for (size_t i = 0; i < memory->outgrown.size / sizeof *outgrown; i++)
        cudaFree(outgrown[i]);
    fl_buffer_free(&memory->outgrown);
}

/* cudaFree waits for all that the trainer has queued, which takes minutes at a barrier. So the
 * smaller allocation is kept, unless the GPU has no room otherwise. Each is at least half as large
 * again as the one before, so the outgrown ones together take less than twice the newest. */
static fl_status grow(fl_gpu_memory *memory, size_t size, fl_error *err)
{
    size_t generous = FL_MAX(size, memory->size + memory->size / 2);
    if (memory->data)
        FL_TRY(fl_buffer_append(&memory->outgrown, &memory->data, sizeof memory->data, err));
    memory->data = NULL;
    memory->size = 0;
    void *data;
    if (cudaMalloc(&data, generous) == cudaSuccess) {
        size = generous;
    } else {
        free_outgrown(memory);
        FL_CUDA_TRY(cudaMalloc(&data, size));
    }
    memory->data = data;
    memory->size = size;
    return FL_OK;
}

static fl_status reserve(fl_gpu_memory *memory, size_t size, fl_error *err)
{
    if (!memory->read_event) {
        cudaEvent_t event;
        FL_CUDA_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
        memory->read_event = event;
    }
    return size <= memory->size ? FL_OK : grow(memory, size, err);
}

static void free_memory(fl_gpu_memory *memory)
{
    if (memory->read_event)
        cudaEventDestroy(memory->read_event);
    if (memory->data)
        cudaFree(memory->data);
    free_outgrown(memory);
}

static fl_status run(fl_packet_executor *executor, fl_bytes packet, void *output, size_t size,
                     fl_gpu_work *work, bool *overflowed, fl_error *err)
{
    fl_packet_report report;
    FL_TRY(fl_packet_executor_run(executor, packet, output, size, &report, err));
    *overflowed = report.overflowed;
    *work = (fl_gpu_work){report.coded + report.pixels + report.finished, report.coded};
    memcpy(work->stage_times, report.times.stages, sizeof work->stage_times);
    work->stage_times[0] += report.times.upload;
    return FL_OK;
}

static fl_status poll_reads(fl_gpu_memory *memory, fl_error *err)
{
    cudaError_t result = cudaEventQuery(memory->read_event);
    memory->is_being_read = result == cudaErrorNotReady;
    return memory->is_being_read ? FL_OK : fl_cuda_status(result, "cudaEventQuery", err);
}

static fl_status queue_read(fl_gpu_memory *memory, size_t offset, size_t size, void *destination,
                            void *stream, fl_error *err)
{
    /* Switching to the device and back could make a context on a GPU that the caller never uses. */
    int current;
    FL_CUDA_TRY(cudaGetDevice(&current));
    if (current != memory->device)
        return fl_fail(err, FL_ERR_VALUE,
                       "the batch is on GPU %d, but the calling thread's current device is %d",
                       memory->device, current);
    if (size > 0)
        FL_CUDA_TRY(
            cudaMemcpyAsync(destination, memory->data + offset, size, cudaMemcpyDefault, stream));
    /* One event stands for all the reads, which may be on different streams. */
    if (memory->is_being_read)
        FL_CUDA_TRY(cudaStreamWaitEvent(stream, memory->read_event, 0));
    FL_CUDA_TRY(cudaEventRecord(memory->read_event, stream));
    memory->is_being_read = true;
    return FL_OK;
}

const void *feedline_cuda_backend(const char *release, int version)
{
    static const fl_gpu_backend backend = {
        .open = open_executor,
        .close = fl_packet_executor_destroy,
        .reserve = reserve,
        .free = free_memory,
        .run = run,
        .is_lost = fl_packet_executor_is_lost,
        .poll = poll_reads,
        .read = queue_read,
    };
    bool fits = strcmp(release, FEEDLINE_VERSION) == 0 &&
                version == FL_GPU_BACKEND_VERSION(FL_PACKET_VERSION);
    return fits ? &backend : NULL;
}
