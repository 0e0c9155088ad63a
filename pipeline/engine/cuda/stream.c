#include "pipeline/engine/cuda/stream.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/support/gpu_limits.h"

static fl_status acquire(fl_cuda_stream *s, fl_error *err)
{
    fl_gpu_batch_memory *memory = &s->gpu_batch.memory;
    FL_CUDA_TRY(cudaSetDevice(s->device));
    FL_CUDA_TRY(cudaMalloc((void **)&memory->device, memory->device_size));
    FL_CUDA_TRY(cudaMallocHost((void **)&memory->staging, memory->staging_size));
    FL_CUDA_TRY(cudaStreamCreateWithFlags(&s->handle, cudaStreamNonBlocking));
    for (size_t i = 0; i < FL_COUNT(s->events); i++)
        FL_CUDA_TRY(cudaEventCreate(&s->events[i]));
    return FL_OK;
}

fl_status fl_cuda_stream_new(int device, fl_gpu_batch_memory sizes, int64_t patience,
                             fl_cuda_stream **stream, fl_error *err)
{
    if (!(*stream = calloc(1, sizeof **stream)))
        return fl_fail_memory(err);
    (*stream)->device = device;
    (*stream)->patience = patience;
    (*stream)->gpu_batch.memory = sizes;
    fl_status status = acquire(*stream, err);
    if (status != FL_OK)
        fl_cuda_stream_destroy(stream);
    return status;
}

static fl_status release(fl_cuda_stream *s, fl_error *err)
{
    FL_CUDA_TRY(cudaSetDevice(s->device));
    for (size_t i = 0; i < FL_COUNT(s->events) && s->events[i]; i++)
        FL_CUDA_TRY(cudaEventDestroy(s->events[i]));
    if (s->handle)
        FL_CUDA_TRY(cudaStreamDestroy(s->handle));
    if (s->gpu_batch.memory.staging)
        FL_CUDA_TRY(cudaFreeHost(s->gpu_batch.memory.staging));
    FL_CUDA_TRY(cudaFree(s->gpu_batch.memory.device));
    return FL_OK;
}

void fl_cuda_stream_destroy(fl_cuda_stream **stream)
{
    fl_error ignored; /* what cannot be freed goes with the process */
    /* Freeing waits for the device, which a lost one may never answer. */
    if (*stream && !(*stream)->lost)
        release(*stream, &ignored);
    free(*stream);
    *stream = NULL;
}

/* Polls, because cudaEventSynchronize has no timeout. */
static fl_status wait_for_all(fl_cuda_stream *s, fl_error *err)
{
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_END], s->handle));
    for (int64_t began = fl_now();;) {
        cudaError_t result = cudaEventQuery(s->events[FL_EVENT_END]);
        int64_t waited = fl_now() - began;
        if (result != cudaErrorNotReady)
            return fl_cuda_status(result, "cudaEventQuery", err);
        if (waited > s->patience)
            return fl_fail(err, FL_ERR_IO, "the GPU has not answered for %g s",
                           fl_seconds(s->patience));
        fl_sleep(fl_gpu_poll_interval(waited));
    }
}

/* Waits even if queueing failed half way, because the work queued before may be using the memory.
 */
static fl_status wait_for_stream(fl_cuda_stream *s, fl_status queued, fl_error *err)
{
    fl_error second;
    fl_status waited = wait_for_all(s, queued == FL_OK ? err : &second);
    s->lost = waited != FL_OK;
    return queued == FL_OK ? waited : queued;
}

static fl_status read_time(const fl_cuda_stream *s, int from, int to, int64_t *time, fl_error *err)
{
    float milliseconds;
    FL_CUDA_TRY(cudaEventElapsedTime(&milliseconds, s->events[from], s->events[to]));
    *time = (int64_t)((double)milliseconds * FL_MILLISECOND);
    return FL_OK;
}

fl_status fl_cuda_stream_wait(fl_cuda_stream *s, fl_status queued, int64_t *total, fl_error *err)
{
    FL_TRY(wait_for_stream(s, queued, err));
    if (!total)
        return FL_OK;
    int64_t time;
    FL_TRY(read_time(s, FL_EVENT_START, FL_EVENT_END, &time, err));
    *total += time;
    return FL_OK;
}

static fl_status queue_work(fl_cuda_stream *s, fl_error *err)
{
    const fl_gpu_batch *gpu_batch = &s->gpu_batch;
    FL_CUDA_TRY(cudaSetDevice(s->device));
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    FL_CUDA_TRY(cudaMemcpyAsync(gpu_batch->memory.device, gpu_batch->memory.staging,
                                gpu_batch->fill.upload.used, cudaMemcpyHostToDevice, s->handle));
    if (gpu_batch->format.pads)
        FL_CUDA_TRY(cudaMemsetAsync(gpu_batch->results, 0, gpu_batch->fill.results, s->handle));
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_UPLOADED], s->handle));
    for (int next = 0; next < gpu_batch->fill.steps;) {
        const fl_step *step = &gpu_batch->steps[next];
        fl_cuda_batch batch = fl_gpu_batch_launch_at(gpu_batch, next);
        FL_TRY(fl_cuda_run(&batch, s->handle, err));
        next += (int)batch.count;
        if (next == gpu_batch->fill.steps || gpu_batch->steps[next].stage != step->stage)
            FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_STAGE + step->stage], s->handle));
    }
    if (gpu_batch->fill.coded > 0) /* the flag starts the upload */
        FL_CUDA_TRY(cudaMemcpyAsync(gpu_batch->memory.staging, gpu_batch->overflowed,
                                    sizeof *gpu_batch->overflowed, cudaMemcpyDeviceToHost,
                                    s->handle));
    if (gpu_batch->mix.count > 0) {
        FL_TRY(fl_cuda_run_mix(&gpu_batch->mix, s->handle, err));
        FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_STAGE + gpu_batch->mix_stage], s->handle));
    }
    return FL_OK;
}

/* Has the stand-in for CUDA keep kernels out of the gaps between images, or lets them in again. */
static void guard_gaps(const fl_gpu_batch_fill *fill, bool guards)
{
#ifdef CUDA_STAND_IN
    const fl_scratch parts[] = {fill->upload, fill->work};
    for (const fl_scratch *part = parts; part < parts + FL_COUNT(parts); part++) {
        stand_in_close_gaps(part->base, part->used);
        for (int i = 0; guards && i < part->end_count; i++)
            stand_in_make_gap(part->base + part->ends[i]);
    }
#else
    (void)fill, (void)guards;
#endif
}

fl_status fl_cuda_stream_compute(fl_cuda_stream *s, fl_gpu_times *times, fl_error *err)
{
    fl_gpu_batch_close(&s->gpu_batch);
    guard_gaps(&s->gpu_batch.fill, true);
    fl_status status = wait_for_stream(s, queue_work(s, err), err);
    guard_gaps(&s->gpu_batch.fill, false);
    FL_TRY(status);
    *times = (fl_gpu_times){0};
    FL_TRY(read_time(s, FL_EVENT_START, FL_EVENT_UPLOADED, &times->upload, err));
    for (int i = 0, latest = FL_EVENT_UPLOADED;
         i < s->gpu_batch.fill.steps + (s->gpu_batch.mix.count > 0); i++) {
        int stage =
            i < s->gpu_batch.fill.steps ? s->gpu_batch.steps[i].stage : s->gpu_batch.mix_stage;
        if (latest != FL_EVENT_STAGE + stage)
            FL_TRY(read_time(s, latest, FL_EVENT_STAGE + stage, &times->stages[stage], err));
        latest = FL_EVENT_STAGE + stage;
    }
    return FL_OK;
}

/* One copy for each run of neighbouring rows: those between are blank, or another GPU batch's. */
static fl_status queue_download(fl_cuda_stream *s, uint8_t *batch, fl_error *err)
{
    const fl_gpu_batch *gpu_batch = &s->gpu_batch;
    const fl_gpu_batch_row *rows = gpu_batch->rows;
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    const uint8_t *results = gpu_batch->results;
    for (int next = 0; next < gpu_batch->fill.rows;) {
        size_t offset = rows[next].offset, bytes = 0;
        while (next < gpu_batch->fill.rows && rows[next].offset == offset + bytes)
            bytes += rows[next++].bytes;
        FL_CUDA_TRY(
            cudaMemcpyAsync(batch + offset, results, bytes, cudaMemcpyDeviceToHost, s->handle));
        results += bytes;
    }
    return FL_OK;
}

static fl_status queue_piece(fl_cuda_stream *s, size_t start, size_t bytes, fl_error *err)
{
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    FL_CUDA_TRY(cudaMemcpyAsync(s->gpu_batch.memory.staging, s->gpu_batch.results + start, bytes,
                                cudaMemcpyDeviceToHost, s->handle));
    return FL_OK;
}

/* Gives each row its share of a piece of the results, which is in the staging. */
static void scatter_piece(const fl_gpu_batch *gpu_batch, size_t start, size_t bytes, uint8_t *batch)
{
    size_t row_start = 0;
    for (int i = 0; i < gpu_batch->fill.rows; row_start += gpu_batch->rows[i++].bytes) {
        size_t from = FL_MAX(row_start, start);
        size_t to = FL_MIN(row_start + gpu_batch->rows[i].bytes, start + bytes);
        if (from < to)
            memcpy(batch + gpu_batch->rows[i].offset + (from - row_start),
                   gpu_batch->memory.staging + (from - start), to - from);
    }
}

/* A copy to memory that is not pinned would block without a timeout. */
static fl_status download_through_staging(fl_cuda_stream *s, uint8_t *batch, int64_t *time,
                                          fl_error *err)
{
    size_t total = s->gpu_batch.fill.results, most = s->gpu_batch.memory.staging_size;
    for (size_t start = 0; start < total; start += most) {
        size_t bytes = FL_MIN(total - start, most);
        FL_TRY(fl_cuda_stream_wait(s, queue_piece(s, start, bytes, err), time, err));
        scatter_piece(&s->gpu_batch, start, bytes, batch);
    }
    return FL_OK;
}

fl_status fl_cuda_stream_download(fl_cuda_stream *s, uint8_t *batch, fl_gpu_times *times,
                                  fl_error *err)
{
    struct cudaPointerAttributes memory;
    FL_CUDA_TRY(cudaPointerGetAttributes(&memory, batch));
    s->was_unpinned = memory.type == cudaMemoryTypeUnregistered;
    times->download = 0;
    if (s->was_unpinned)
        return download_through_staging(s, batch, &times->download, err);
    return fl_cuda_stream_wait(s, queue_download(s, batch, err), &times->download, err);
}
