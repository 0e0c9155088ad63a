/* Each device has a pool of a few GPU streams. Each of those is a CUDA stream, a thread that drives
 * it, and the memory for one GPU batch. A stream goes round three states:
 *
 *     free ----------------> open ---------------------> sealed ---------------------> free
 *          a worker reserves      it is full, its job's         when no worker is left
 *          rows for a job         rows are all reserved, or     writing, its thread uploads,
 *                                 no stream is free             computes and downloads
 *
 * So one stream's copies overlap another's kernels, while the workers fill a third.
 *
 * A stream holds the rows of one job, and a job has at most one open stream. A worker holds at most
 * one reservation, and never waits for a stream while it does, so a sealed stream always gets to
 * run. A flushed job is done when the last stream that holds it becomes free. One lock guards all
 * of this, and is dropped while a GPU batch is on the device.
 *
 * No failure of a device fails a job: the job is repeated on the CPU. A device that is lost gets no
 * more work, and its memory is never freed or reused, since it may still be writing there. */
#include "pipeline/engine/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/cuda/pinning.h"
#include "pipeline/engine/cuda/stream.h"
#include "pipeline/support/thread.h"

/* Enough for two to be open, as one job ends and the next begins, while two are on the device. */
enum { STREAMS = 4 };

/* Of each device, unless the config names an amount or a mixed batch needs more. */
enum { USUAL_MEMORY = 1 << 30 };

typedef struct pool pool;

typedef struct fl_gpu_stream {
    pool *pool;
    fl_cuda_stream *cuda;
    pthread_t thread;
    pthread_cond_t can_run;
    fl_job *job; /* NULL while free */
    bool sealed;
    int writers; /* workers that have a reservation in it */
} gpu_stream;

struct pool {
    fl_gpu *gpu;
    int device, started;
    gpu_stream streams[STREAMS];
    bool stopping;
    bool is_lost, has_failed; /* the second keeps the log to one line */
    int64_t busy_until;       /* how far its busy time has been counted */
    pool *next;
};

struct fl_gpu {
    fl_engine_config config;
    fl_gpu_done_fn *done;
    void *context;

    /* Guards the pools, the GPU batches of open streams, each job's `flushed` and each pipeline's
     * GPU counters. */
    pthread_mutex_t lock;
    pthread_cond_t streams_changed;
    pool *pools;
    atomic_size_t staging_bytes;
};

static bool holds(const pool *p, const fl_job *job)
{
    for (const gpu_stream *stream = p->streams; stream < p->streams + STREAMS; stream++)
        if (stream->job == job)
            return true;
    return false;
}

static void count_time(pool *p, const fl_pipeline *pipeline, const fl_gpu_times *times)
{
    fl_thread_counters *counters = fl_pipeline_gpu_counters(pipeline);
    int64_t total = times->upload + times->download, now = fl_now();
    fl_count(counters, FL_COUNT_GPU_STAGE_TIME, times->upload); /* decode is the first stage */
    fl_count(counters, FL_COUNT_GPU_STAGE_TIME + pipeline->batch_stage, times->download);
    for (int stage = 0; stage < pipeline->recipe->stage_count; stage++) {
        fl_count(counters, FL_COUNT_GPU_STAGE_TIME + stage, times->stages[stage]);
        total += times->stages[stage];
    }
    /* Streams overlap, so time that another has counted as busy is not counted again. */
    fl_count(counters, FL_COUNT_GPU_BUSY_TIME, FL_MIN(total, now - p->busy_until));
    p->busy_until = now;
}

/* Only a GPU batch that holds every image of its batch can mix them; otherwise the host does. */
static void plan_mix(fl_job *job, fl_gpu_batch *gpu_batch)
{
    if (!job->flushed || !job->data)
        return;
    fl_image_mix drawn = fl_job_image_mix(job);
    int images = 0;
    for (int row = 0; row < job->samples; row++)
        images += job->rows[row].valid;
    if (images != gpu_batch->fill.rows || drawn.kind == FL_MIX_NONE)
        return;
    gpu_batch->mix = (fl_cuda_mix){.count = images,
                                   .size = job->sizes[0],
                                   .channels = gpu_batch->channels,
                                   .pack = gpu_batch->format.pack,
                                   .drawn = drawn};
    gpu_batch->mix_stage = fl_pipeline_image_mix_stage(job->pipeline);
    job->mixed = true;
}

/* The flag of an overflow is read first, since a download may pass through the staging. */
static fl_status cross_device(const gpu_stream *stream, bool *overflowed, fl_gpu_times *times,
                              fl_error *err)
{
    fl_job *job = stream->job;
    stream->cuda->was_unpinned = false;
    FL_TRY(fl_cuda_stream_compute(stream->cuda, times, err));
    *overflowed = fl_gpu_batch_overflowed(&stream->cuda->gpu_batch);
    if (job->failed || *overflowed)
        return FL_OK;
    fl_status status = fl_cuda_stream_download(stream->cuda, job->data, times, err);
    if (stream->cuda->lost)
        job->memory_is_unsafe = true;
    return status;
}

/* With the lock held. */
static void repeat_on_cpu(fl_job *job)
{
    fl_count(fl_pipeline_gpu_counters(job->pipeline), FL_COUNT_GPU_FALLBACKS, !job->needs_cpu_pass);
    fl_job_repeat_on_cpu(job);
}

static void note_failure(gpu_stream *stream, const fl_error *error)
{
    pool *p = stream->pool;
    const fl_log *log = &stream->job->pipeline->log;
    fl_device_text name = fl_device_name(p->device);
    if (stream->cuda->lost && !p->is_lost)
        fl_log_line(log, "%s is lost, so the CPU makes its batches until the daemon restarts: %s",
                    name.text, error->message);
    else if (!p->has_failed)
        fl_log_line(log, "%s failed to make a batch, so the CPU makes any such batch: %s",
                    name.text, error->message);
    p->has_failed = true;
    p->is_lost |= stream->cuda->lost;
}

/* Called with the lock held, which it drops meanwhile. */
static void run_gpu_batch(gpu_stream *stream)
{
    pool *p = stream->pool;
    const fl_pipeline *pipeline = stream->job->pipeline;
    fl_gpu_times times = {0};
    bool overflowed = false;
    fl_error error;
    plan_mix(stream->job, &stream->cuda->gpu_batch);
    pthread_mutex_unlock(&p->gpu->lock);
    fl_gpu_work_begins();
    fl_status status = cross_device(stream, &overflowed, &times, &error);
    fl_gpu_work_ends(stream->cuda->lost);
    pthread_mutex_lock(&p->gpu->lock);
    count_time(p, pipeline, &times);
    fl_count(fl_pipeline_gpu_counters(pipeline), FL_COUNT_GPU_UNPINNED, stream->cuda->was_unpinned);
    if (status != FL_OK)
        note_failure(stream, &error);
    if (status != FL_OK || overflowed)
        repeat_on_cpu(stream->job);
}

/* Called with the lock held, which it may drop meanwhile. */
static void free_stream(gpu_stream *stream)
{
    fl_gpu *gpu = stream->pool->gpu;
    fl_job *job = stream->job;
    stream->job = NULL;
    stream->sealed = false;
    pthread_cond_broadcast(&gpu->streams_changed);
    if (job->flushed && !holds(stream->pool, job)) {
        pthread_mutex_unlock(&gpu->lock);
        gpu->done(gpu->context, job);
        pthread_mutex_lock(&gpu->lock);
    }
}

static void *run_stream(void *argument)
{
    gpu_stream *stream = argument;
    pool *p = stream->pool;
    pthread_mutex_lock(&p->gpu->lock);
    while (!p->stopping) {
        if (!stream->sealed || stream->writers > 0) {
            pthread_cond_wait(&stream->can_run, &p->gpu->lock);
            continue;
        }
        if (p->is_lost)
            repeat_on_cpu(stream->job);
        if (!stream->job->failed && !stream->job->needs_cpu_pass)
            run_gpu_batch(stream);
        free_stream(stream);
    }
    pthread_mutex_unlock(&p->gpu->lock);
    return NULL;
}

/* Called with the lock held, which it drops meanwhile. */
static void destroy_pool(pool *p)
{
    p->stopping = true;
    for (int i = 0; i < p->started; i++)
        pthread_cond_signal(&p->streams[i].can_run);
    pthread_mutex_unlock(&p->gpu->lock);
    for (int i = 0; i < p->started; i++)
        pthread_join(p->streams[i].thread, NULL);
    pthread_mutex_lock(&p->gpu->lock);
    for (gpu_stream *stream = p->streams; stream < p->streams + STREAMS && stream->cuda; stream++) {
        stream->cuda->lost |= p->is_lost;
        fl_cuda_stream_destroy(&stream->cuda);
    }
    free(p);
}

/* What a stream needs beside its staging to hold a whole batch that is mixed, or else 0. A batch
 * that crosses in pieces must be mixed by the host. */
static size_t room_to_mix(const fl_pipeline *pipeline)
{
    enum { WORK_PER_IMAGE = 3 << 19, MOST = 1 << 30 }; /* for decoding a photo and a few steps */
    const fl_format *format = &pipeline->recipe->format;
    fl_slice slice = {.count = (uint64_t)format->batch_size};
    fl_size sizes[FL_MAX_OUTPUTS];
    if (fl_pipeline_image_mix_stage(pipeline) < 0)
        return 0;
    if (!fl_pipeline_shared_sizes(pipeline, slice, sizes))
        sizes[0] = pipeline->typical_size;
    size_t row = fl_gpu_row_bytes(&format->pack, &format->patches.patchify,
                                  format->decode->channels, sizes[0], (fl_size){0});
    return FL_MIN(slice.count * (row + WORK_PER_IMAGE), (size_t)MOST);
}

static fl_gpu_batch_memory stream_memory(const fl_gpu *gpu, int device,
                                         const fl_pipeline *const *pipelines, int count)
{
    size_t total = gpu->config.gpu_memory;
    fl_gpu_batch_memory sizes = fl_gpu_batch_memory_for((total ? total : USUAL_MEMORY) / STREAMS);
    for (int i = 0; total == 0 && i < count; i++)
        if (pipelines[i]->device == device)
            sizes.device_size =
                FL_MAX(sizes.device_size, sizes.staging_size + room_to_mix(pipelines[i]));
    return sizes;
}

static fl_status start_streams(pool *p, fl_gpu_batch_memory sizes, fl_error *err)
{
    int64_t patience = p->gpu->config.gpu_patience;
    for (gpu_stream *stream = p->streams; stream < p->streams + STREAMS; stream++) {
        *stream = (gpu_stream){p, .can_run = PTHREAD_COND_INITIALIZER};
        if (fl_cuda_stream_new(p->device, sizes, patience, &stream->cuda, err) != FL_OK)
            return fl_error_context(err, "cannot set aside %zu MiB (FEEDLINE_GPU_MEMORY)",
                                    STREAMS * sizes.device_size >> 20);
    }
    for (; p->started < STREAMS; p->started++)
        FL_TRY(fl_thread_start(&p->streams[p->started].thread, "gpu stream", run_stream,
                               &p->streams[p->started], err));
    return FL_OK;
}

static pool *find_pool(const fl_gpu *gpu, int device)
{
    pool *p = gpu->pools;
    while (p && p->device != device)
        p = p->next;
    return p;
}

static fl_status add_pool(fl_gpu *gpu, int device, fl_gpu_batch_memory sizes, fl_error *err)
{
    pool *p = malloc(sizeof *p);
    if (!p)
        return fl_fail_memory(err);
    *p = (pool){gpu, device, .next = gpu->pools};
    fl_status status = start_streams(p, sizes, err);
    if (status != FL_OK) {
        destroy_pool(p);
        return status;
    }
    gpu->pools = p;
    gpu->staging_bytes += STREAMS * sizes.staging_size;
    return FL_OK;
}

/* With the lock held. */
static fl_status start_pools(fl_gpu *gpu, const fl_pipeline *const *pipelines, int count,
                             fl_error *err)
{
    for (int i = 0; i < count; i++) {
        const fl_recipe *recipe = pipelines[i]->recipe;
        int device = pipelines[i]->device;
        if (device == FL_CPU || find_pool(gpu, device) ||
            add_pool(gpu, device, stream_memory(gpu, device, pipelines, count), err) == FL_OK)
            continue;
        fl_error_context(err, "%s", fl_device_name(device).text);
        if (strcmp(recipe->device, "auto") != 0)
            return err->status;
        fl_log_line(&pipelines[i]->log, "%s: device auto is cpu after all; %s", recipe->name,
                    err->message);
    }
    return FL_OK;
}

fl_status fl_gpu_start(fl_gpu *gpu, const fl_pipeline *const *pipelines, int count, fl_error *err)
{
    pthread_mutex_lock(&gpu->lock);
    fl_status status = start_pools(gpu, pipelines, count, err);
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

int fl_gpu_admit(fl_gpu *gpu, const fl_job *job)
{
    pthread_mutex_lock(&gpu->lock);
    const pool *p = find_pool(gpu, job->pipeline->device);
    int device = p && !p->is_lost ? p->device : FL_CPU;
    fl_count(fl_pipeline_gpu_counters(job->pipeline), FL_COUNT_GPU_FALLBACKS, device == FL_CPU);
    pthread_mutex_unlock(&gpu->lock);
    return device;
}

static void seal(gpu_stream *stream)
{
    stream->sealed = true;
    pthread_cond_signal(&stream->can_run);
}

static gpu_stream *find_open_stream(pool *p, const fl_job *job)
{
    for (gpu_stream *stream = p->streams; stream < p->streams + STREAMS; stream++)
        if (stream->job == job && !stream->sealed)
            return stream;
    return NULL;
}

/* The open streams may all be waiting for rows that this very worker has yet to make. So unless one
 * is sealed already, the fullest is sealed early. */
static void wait_for_stream(pool *p)
{
    gpu_stream *fullest = p->streams;
    for (gpu_stream *stream = p->streams; stream < p->streams + STREAMS && !fullest->sealed;
         stream++)
        if (stream->sealed ||
            stream->cuda->gpu_batch.fill.rows > fullest->cuda->gpu_batch.fill.rows)
            fullest = stream;
    seal(fullest);
    pthread_cond_wait(&p->gpu->streams_changed, &p->gpu->lock);
}

/* The stream that has taken the rows, or NULL if not even an empty one could, or if the job or the
 * device has failed. */
static gpu_stream *add_rows(pool *p, fl_job *job, fl_gpu_image *image)
{
    const fl_pipeline *pipeline = job->pipeline;
    while (!p->is_lost && !job->failed && !job->needs_cpu_pass) {
        gpu_stream *stream;
        if ((stream = find_open_stream(p, job))) {
            if (fl_gpu_batch_add(&stream->cuda->gpu_batch, image))
                return stream;
            seal(stream);
        } else if ((stream = find_open_stream(p, NULL))) {
            fl_gpu_batch_format format = {pipeline->recipe->format.pack, pipeline->batch_stage,
                                          pipeline->config.fuse,
                                          fl_format_pads_images(&pipeline->recipe->format),
                                          pipeline->recipe->format.patches.patchify};
            fl_gpu_batch_open(&stream->cuda->gpu_batch, &format);
            stream->job = fl_gpu_batch_add(&stream->cuda->gpu_batch, image) ? job : NULL;
            return stream->job ? stream : NULL;
        } else {
            wait_for_stream(p);
        }
    }
    return NULL;
}

bool fl_gpu_reserve(fl_gpu *gpu, fl_job *job, fl_gpu_image *image, fl_gpu_reservation *reservation)
{
    pthread_mutex_lock(&gpu->lock);
    gpu_stream *stream = add_rows(find_pool(gpu, job->device), job, image);
    if (stream) {
        stream->writers++;
        *reservation = (fl_gpu_reservation){
            stream, stream->cuda->gpu_batch.fill.rows - image->count, image->count};
    }
    pthread_mutex_unlock(&gpu->lock);
    return stream != NULL;
}

void fl_gpu_end_reservation(fl_gpu_reservation *reservation, const size_t *offsets)
{
    gpu_stream *stream = reservation->gpu_stream;
    fl_gpu *gpu = stream->pool->gpu;
    fl_gpu_batch *gpu_batch = &stream->cuda->gpu_batch;
    pthread_mutex_lock(&gpu->lock);
    for (int i = 0; i < reservation->count; i++)
        gpu_batch->rows[reservation->first_row + i].offset = offsets[i];
    if (--stream->writers == 0 && stream->sealed)
        pthread_cond_signal(&stream->can_run);
    pthread_mutex_unlock(&gpu->lock);
    *reservation = (fl_gpu_reservation){0};
}

bool fl_gpu_flush(fl_gpu *gpu, fl_job *job)
{
    pthread_mutex_lock(&gpu->lock);
    pool *p = find_pool(gpu, job->device);
    bool held = job->flushed = holds(p, job);
    gpu_stream *open = held ? find_open_stream(p, job) : NULL;
    if (open)
        seal(open);
    pthread_mutex_unlock(&gpu->lock);
    return held;
}

fl_status fl_gpu_new(const fl_engine_config *config, fl_gpu_done_fn *done, void *context,
                     fl_gpu **gpu, fl_error *err)
{
    if (!(*gpu = malloc(sizeof **gpu)))
        return fl_fail_memory(err);
    **gpu = (fl_gpu){*config, done, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return FL_OK;
}

size_t fl_gpu_staging_bytes(const fl_gpu *gpu)
{
    return gpu->staging_bytes;
}

void fl_gpu_destroy(fl_gpu **gpu)
{
    fl_gpu *g = *gpu;
    if (!g)
        return;
    pthread_mutex_lock(&g->lock);
    for (pool *p; (p = g->pools);) {
        g->pools = p->next;
        destroy_pool(p);
    }
    pthread_mutex_unlock(&g->lock);
    free(g);
    *gpu = NULL;
}
