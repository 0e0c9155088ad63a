/* Each device has a few lanes, and a lane has a stream and a thread. A lane goes round: free ->
 * open, while workers stage one job's rows in it -> sealed, while its thread takes them through the
 * device -> free. So one lane's copies overlap another's kernels, and the workers fill a third. */
#include "pipeline/engine/gpu.h"

#include <stdlib.h>

#include "pipeline/engine/cuda/stream.h"
#include "pipeline/engine/mixing.h"
#include "pipeline/support/thread.h"

/* Two open, as one job ends and the next begins, and two on the device. */
enum { LANES = 4 };

typedef struct pool pool;

typedef struct fl_gpu_lane {
    pool *pool;
    fl_gpu_stream *stream;
    pthread_t thread;
    pthread_cond_t can_run;
    fl_job *job; /* NULL while free */
    bool sealed;
    int writers; /* workers that have a booking in it */
} lane;

struct pool {
    fl_gpu *gpu;
    int device, started;
    lane lanes[LANES];
    bool stopping;
    fl_error loss;      /* why the device can be used no more, unless its status is FL_OK */
    int64_t busy_until; /* how far its busy time has been counted */
    pool *next;
};

struct fl_gpu {
    fl_tuning tuning;
    fl_gpu_done_fn *done;
    void *context;

    /* Over the pools, the waves of open lanes, each job's `flushed` and each feed's GPU tally. */
    pthread_mutex_t lock;
    pthread_cond_t lanes_changed;
    pool *pools;
    atomic_size_t staging_bytes;
};

static void fail_job(fl_job *job, fl_error error)
{
    fl_error_context(&error, "%s", fl_device_name(job->feed->device).text);
    fl_job_fail(job, &error);
}

static bool holds(const pool *p, const fl_job *job)
{
    for (const lane *l = p->lanes; l < p->lanes + LANES; l++)
        if (l->job == job)
            return true;
    return false;
}

static void count_time(pool *p, const fl_feed *feed, const fl_gpu_times *times)
{
    fl_tally *tally = fl_feed_gpu_tally(feed);
    int64_t total = times->upload + times->download, now = fl_now();
    fl_tally_add(tally, FL_COUNT_GPU_STAGE_TIME, times->upload); /* decode is the first stage */
    fl_tally_add(tally, FL_COUNT_GPU_STAGE_TIME + feed->batch_stage, times->download);
    for (int stage = 0; stage < feed->recipe->stage_count; stage++) {
        fl_tally_add(tally, FL_COUNT_GPU_STAGE_TIME + stage, times->stages[stage]);
        total += times->stages[stage];
    }
    /* Lanes overlap, and a moment is busy only once. */
    fl_tally_add(tally, FL_COUNT_GPU_BUSY_TIME, FL_MIN(total, now - p->busy_until));
    p->busy_until = now;
}

/* Only a wave that holds every picture of its batch can mix them; otherwise the host does. */
static void plan_mix(fl_job *job, fl_wave *wave)
{
    const fl_recipe *recipe = job->feed->recipe;
    if (!recipe->format.mix || !job->flushed)
        return;
    int pictures = 0;
    for (int row = 0; row < job->samples; row++)
        pictures += job->rows[row].valid;
    fl_mix mix = fl_feed_draw_mix(job->feed, job->slice, job->sizes[0]);
    if (pictures != fl_wave_kept_rows(wave) || mix.kind == FL_MIX_NONE)
        return;
    wave->mix = (fl_cuda_mix){.count = pictures,
                              .size = job->sizes[0],
                              .channels = wave->channels,
                              .pack = recipe->format.pack,
                              .reverse = recipe->format.mix->partner == FL_PARTNER_REVERSE,
                              .pastes = mix.kind == FL_MIX_PASTE,
                              .box = mix.box,
                              .weights = fl_mix_weights_of(&mix)};
    wave->mix_stage = fl_recipe_find(recipe, FL_ROLE_MIX);
    job->mixed = true;
}

static fl_status cross_device(const lane *l, fl_gpu_times *times, fl_error *err)
{
    const fl_job *job = l->job;
    FL_TRY(fl_gpu_stream_compute(l->stream, times, err));
    return job->failed ? FL_OK : fl_gpu_stream_download(l->stream, job->data, times, err);
}

/* Called with the lock held, which it drops meanwhile. */
static void run_wave(lane *l)
{
    pool *p = l->pool;
    fl_gpu_times times = {0};
    fl_error error;
    plan_mix(l->job, &l->stream->wave);
    pthread_mutex_unlock(&p->gpu->lock);
    fl_status status = cross_device(l, &times, &error);
    pthread_mutex_lock(&p->gpu->lock);
    count_time(p, l->job->feed, &times);
    if (l->stream->lost) {
        fl_error_append(&error, "; the GPU is lost until the daemon restarts");
        p->loss = error;
    }
    if (status != FL_OK)
        fail_job(l->job, error);
}

/* Called with the lock held, which it may drop meanwhile. */
static void free_lane(lane *l)
{
    fl_gpu *gpu = l->pool->gpu;
    fl_job *job = l->job;
    l->job = NULL;
    l->sealed = false;
    pthread_cond_broadcast(&gpu->lanes_changed);
    if (job->flushed && !holds(l->pool, job)) {
        pthread_mutex_unlock(&gpu->lock);
        gpu->done(gpu->context, job);
        pthread_mutex_lock(&gpu->lock);
    }
}

static void *run_lane(void *argument)
{
    lane *l = argument;
    pool *p = l->pool;
    pthread_mutex_lock(&p->gpu->lock);
    while (!p->stopping) {
        if (!l->sealed || l->writers > 0) {
            pthread_cond_wait(&l->can_run, &p->gpu->lock);
            continue;
        }
        if (p->loss.status != FL_OK)
            fail_job(l->job, p->loss);
        if (!l->job->failed)
            run_wave(l);
        free_lane(l);
    }
    pthread_mutex_unlock(&p->gpu->lock);
    return NULL;
}

/* Called with the lock held, which it drops meanwhile. */
static void destroy_pool(pool *p)
{
    p->stopping = true;
    for (int i = 0; i < p->started; i++)
        pthread_cond_signal(&p->lanes[i].can_run);
    pthread_mutex_unlock(&p->gpu->lock);
    for (int i = 0; i < p->started; i++)
        pthread_join(p->lanes[i].thread, NULL);
    pthread_mutex_lock(&p->gpu->lock);
    for (lane *l = p->lanes; l < p->lanes + LANES && l->stream; l++) {
        l->stream->lost |= p->loss.status != FL_OK;
        fl_gpu_stream_destroy(&l->stream);
    }
    free(p);
}

static fl_status start_lanes(pool *p, fl_error *err)
{
    const fl_tuning *tuning = &p->gpu->tuning;
    for (lane *l = p->lanes; l < p->lanes + LANES; l++) {
        *l = (lane){p, .can_run = PTHREAD_COND_INITIALIZER};
        if (fl_gpu_stream_new(p->device, tuning->gpu_memory / LANES, tuning->gpu_patience,
                              &l->stream, err) != FL_OK)
            return fl_error_context(err, "cannot set aside %zu MiB (FEEDLINE_GPU_MEMORY)",
                                    tuning->gpu_memory >> 20);
    }
    for (; p->started < LANES; p->started++)
        FL_TRY(fl_thread_start(&p->lanes[p->started].thread, "gpu lane", run_lane,
                               &p->lanes[p->started], err));
    return FL_OK;
}

static pool *find_pool(const fl_gpu *gpu, int device)
{
    pool *p = gpu->pools;
    while (p && p->device != device)
        p = p->next;
    return p;
}

/* After a failure the next job tries again, as the trainer may have freed some memory. */
static fl_status need_pool(fl_gpu *gpu, int device, pool **found, fl_error *err)
{
    if ((*found = find_pool(gpu, device)))
        return FL_OK;
    pool *p = malloc(sizeof *p);
    if (!p)
        return fl_fail_memory(err);
    *p = (pool){gpu, device, .next = gpu->pools};
    fl_status status = start_lanes(p, err);
    if (status != FL_OK) {
        destroy_pool(p);
        return status;
    }
    *found = gpu->pools = p;
    gpu->staging_bytes += LANES * p->lanes->stream->wave.memory.staging_size;
    return FL_OK;
}

static void seal(lane *l)
{
    l->sealed = true;
    pthread_cond_signal(&l->can_run);
}

static lane *find_open_lane(pool *p, const fl_job *job)
{
    for (lane *l = p->lanes; l < p->lanes + LANES; l++)
        if (l->job == job && !l->sealed)
            return l;
    return NULL;
}

/* Open lanes may all be waiting for rows that this very worker must make, so one is sent early. */
static void wait_for_lane(pool *p)
{
    lane *fullest = p->lanes;
    for (lane *l = p->lanes; l < p->lanes + LANES && !fullest->sealed; l++)
        if (l->sealed || l->stream->wave.fill.rows > fullest->stream->wave.fill.rows)
            fullest = l;
    seal(fullest);
    pthread_cond_wait(&p->gpu->lanes_changed, &p->gpu->lock);
}

/* The lane that has taken the rows, or NULL if not even an empty one could. */
static lane *add_rows(pool *p, fl_job *job, const fl_plan *plans, int count, fl_patch *staged)
{
    const fl_feed *feed = job->feed;
    for (lane *l;;) {
        if ((l = find_open_lane(p, job))) {
            if (fl_wave_add(&l->stream->wave, plans, count, staged))
                return l;
            seal(l);
        } else if ((l = find_open_lane(p, NULL))) {
            fl_wave_format format = {feed->recipe->format.pack, feed->batch_stage,
                                     feed->tuning.fuse, feed->recipe->format.mix != NULL};
            fl_wave_open(&l->stream->wave, &format);
            l->job = fl_wave_add(&l->stream->wave, plans, count, staged) ? job : NULL;
            return l->job ? l : NULL;
        } else {
            wait_for_lane(p);
        }
    }
}

/* NULL also if the job has failed. */
static lane *reserve_rows(fl_gpu *gpu, fl_job *job, const fl_plan *plans, int count,
                          fl_patch *staged)
{
    pool *p;
    fl_error error;
    if (job->failed)
        return NULL;
    if (need_pool(gpu, job->feed->device, &p, &error) != FL_OK) {
        fail_job(job, error);
        return NULL;
    }
    if (p->loss.status != FL_OK) {
        fail_job(job, p->loss);
        return NULL;
    }
    return add_rows(p, job, plans, count, staged);
}

bool fl_gpu_book(fl_gpu *gpu, fl_job *job, const fl_plan *plans, int count, fl_patch *staged,
                 fl_gpu_booking *booking)
{
    pthread_mutex_lock(&gpu->lock);
    lane *l = reserve_rows(gpu, job, plans, count, staged);
    if (l) {
        l->writers++;
        *booking = (fl_gpu_booking){l, l->stream->wave.fill.rows - count, count};
    }
    pthread_mutex_unlock(&gpu->lock);
    return l != NULL;
}

void fl_gpu_end_booking(fl_gpu_booking *booking, const size_t *offsets)
{
    lane *l = booking->lane;
    fl_gpu *gpu = l->pool->gpu;
    fl_wave *wave = &l->stream->wave;
    pthread_mutex_lock(&gpu->lock);
    for (int i = 0; i < booking->count; i++) {
        if (offsets)
            wave->rows[booking->first_row + i].offset = offsets[i];
        else
            fl_wave_drop(wave, booking->first_row + i);
    }
    l->writers--;
    if (fl_wave_kept_rows(wave) == 0)
        free_lane(l);
    else if (l->writers == 0 && l->sealed)
        pthread_cond_signal(&l->can_run);
    pthread_mutex_unlock(&gpu->lock);
    *booking = (fl_gpu_booking){0};
}

bool fl_gpu_flush(fl_gpu *gpu, fl_job *job)
{
    pthread_mutex_lock(&gpu->lock);
    pool *p = find_pool(gpu, job->feed->device);
    bool held = job->flushed = p && holds(p, job);
    lane *open = held ? find_open_lane(p, job) : NULL;
    if (open)
        seal(open);
    pthread_mutex_unlock(&gpu->lock);
    return held;
}

fl_status fl_gpu_new(const fl_tuning *tuning, fl_gpu_done_fn *done, void *context, fl_gpu **gpu,
                     fl_error *err)
{
    if (!(*gpu = malloc(sizeof **gpu)))
        return fl_fail_memory(err);
    **gpu = (fl_gpu){*tuning, done, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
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
