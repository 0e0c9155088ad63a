#include "pipeline/engine/cuda/stream.h"

#include <stdlib.h>

#include "pipeline/engine/gpu.h"
#include "pipeline/support/clock.h"

/* A photo's pixels are about half as large as what it becomes in float32. */
enum { STAGING_EIGHTHS = 3 };

#define SHORTEST_NAP (FL_MILLISECOND / 20)
#define LONGEST_NAP (10 * FL_MILLISECOND)
#define OVERDUE FL_SECOND

/* The device's streams that are overdue or lost. Like a context, the count is the process's. */
static atomic_int *silent_streams(int device)
{
    static atomic_int counts[256];
    return &counts[device % FL_COUNT(counts)];
}

bool fl_gpu_answers(int device)
{
    return *silent_streams(device) == 0;
}

static void set_silent(fl_gpu_stream *s, bool silent)
{
    if (silent != s->silent)
        *silent_streams(s->device) += silent ? 1 : -1;
    s->silent = silent;
}

static fl_status acquire(fl_gpu_stream *s, size_t bytes, fl_error *err)
{
    fl_wave_memory *memory = &s->wave.memory;
    memory->device_size = bytes;
    memory->staging_size = fl_scratch_round(bytes / 8 * STAGING_EIGHTHS);
    FL_CUDA_TRY(cudaSetDevice(s->device));
    FL_CUDA_TRY(cudaMalloc((void **)&memory->device, memory->device_size));
    FL_CUDA_TRY(cudaMallocHost((void **)&memory->staging, memory->staging_size));
    FL_CUDA_TRY(cudaStreamCreateWithFlags(&s->handle, cudaStreamNonBlocking));
    for (size_t i = 0; i < FL_COUNT(s->events); i++)
        FL_CUDA_TRY(cudaEventCreate(&s->events[i]));
    return FL_OK;
}

fl_status fl_gpu_stream_new(int device, size_t bytes, int64_t patience, fl_gpu_stream **stream,
                            fl_error *err)
{
    if (!(*stream = calloc(1, sizeof **stream)))
        return fl_fail_memory(err);
    (*stream)->device = device;
    (*stream)->patience = patience;
    fl_status status = acquire(*stream, bytes, err);
    if (status != FL_OK)
        fl_gpu_stream_destroy(stream);
    return status;
}

static fl_status release(fl_gpu_stream *s, fl_error *err)
{
    FL_CUDA_TRY(cudaSetDevice(s->device));
    for (size_t i = 0; i < FL_COUNT(s->events) && s->events[i]; i++)
        FL_CUDA_TRY(cudaEventDestroy(s->events[i]));
    if (s->handle)
        FL_CUDA_TRY(cudaStreamDestroy(s->handle));
    if (s->wave.memory.staging)
        FL_CUDA_TRY(cudaFreeHost(s->wave.memory.staging));
    FL_CUDA_TRY(cudaFree(s->wave.memory.device));
    return FL_OK;
}

void fl_gpu_stream_destroy(fl_gpu_stream **stream)
{
    fl_error ignored; /* what cannot be freed goes with the process */
    /* Freeing waits for the device, which a lost one may never answer. */
    if (*stream && !(*stream)->lost)
        release(*stream, &ignored);
    free(*stream);
    *stream = NULL;
}

/* Polls, because cudaEventSynchronize has no timeout. Naps are an eighth of the wait so far. */
static fl_status wait_for_all(fl_gpu_stream *s, fl_error *err)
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
        set_silent(s, waited > OVERDUE);
        fl_sleep(FL_MIN(FL_MAX(waited / 8, SHORTEST_NAP), LONGEST_NAP));
    }
}

/* Waits even if not everything could be `queued`, since what was may be using the memory. */
static fl_status settle(fl_gpu_stream *s, fl_status queued, fl_error *err)
{
    fl_error second;
    fl_status waited = wait_for_all(s, queued == FL_OK ? err : &second);
    s->lost = waited != FL_OK;
    set_silent(s, s->lost);
    return queued == FL_OK ? waited : queued;
}

static fl_status read_time(const fl_gpu_stream *s, int from, int to, int64_t *time, fl_error *err)
{
    float milliseconds;
    FL_CUDA_TRY(cudaEventElapsedTime(&milliseconds, s->events[from], s->events[to]));
    *time = (int64_t)((double)milliseconds * FL_MILLISECOND);
    return FL_OK;
}

static fl_status queue_work(fl_gpu_stream *s, fl_error *err)
{
    const fl_wave *wave = &s->wave;
    FL_CUDA_TRY(cudaSetDevice(s->device));
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    FL_CUDA_TRY(cudaMemcpyAsync(wave->memory.device, wave->memory.staging, wave->fill.upload.used,
                                cudaMemcpyHostToDevice, s->handle));
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_UPLOADED], s->handle));
    for (int next = 0; next < wave->fill.steps;) {
        const fl_step *step = &wave->steps[next];
        fl_cuda_batch batch = fl_wave_launch_at(wave, next);
        FL_TRY(step->launch(&batch, s->handle, err));
        next += (int)batch.count;
        if (next == wave->fill.steps || wave->steps[next].stage != step->stage)
            FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_STAGE + step->stage], s->handle));
    }
    if (wave->mix.count > 0) {
        FL_TRY(fl_cuda_run_mix(&wave->mix, s->handle, err));
        FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_STAGE + wave->mix_stage], s->handle));
    }
    return FL_OK;
}

fl_status fl_gpu_stream_compute(fl_gpu_stream *s, fl_gpu_times *times, fl_error *err)
{
    fl_wave_close(&s->wave);
    FL_TRY(settle(s, queue_work(s, err), err));
    *times = (fl_gpu_times){0};
    FL_TRY(read_time(s, FL_EVENT_START, FL_EVENT_UPLOADED, &times->upload, err));
    for (int i = 0, latest = FL_EVENT_UPLOADED; i < s->wave.fill.steps + (s->wave.mix.count > 0);
         i++) {
        int stage = i < s->wave.fill.steps ? s->wave.steps[i].stage : s->wave.mix_stage;
        if (latest != FL_EVENT_STAGE + stage)
            FL_TRY(read_time(s, latest, FL_EVENT_STAGE + stage, &times->stages[stage], err));
        latest = FL_EVENT_STAGE + stage;
    }
    return FL_OK;
}

/* One copy for each run of neighbouring rows: those between are blank, or another wave's. */
static fl_status queue_download(fl_gpu_stream *s, uint8_t *batch, fl_error *err)
{
    const fl_wave *wave = &s->wave;
    const fl_wave_row *rows = wave->rows;
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    const uint8_t *results = wave->results;
    for (int next = 0; next < wave->fill.rows;) {
        size_t offset = rows[next].offset, bytes = 0;
        while (next < wave->fill.rows && rows[next].offset == offset + bytes)
            bytes += rows[next++].bytes;
        FL_CUDA_TRY(
            cudaMemcpyAsync(batch + offset, results, bytes, cudaMemcpyDeviceToHost, s->handle));
        results += bytes;
    }
    return FL_OK;
}

fl_status fl_gpu_stream_download(fl_gpu_stream *s, uint8_t *batch, fl_gpu_times *times,
                                 fl_error *err)
{
    FL_TRY(settle(s, queue_download(s, batch, err), err));
    return read_time(s, FL_EVENT_START, FL_EVENT_END, &times->download, err);
}
