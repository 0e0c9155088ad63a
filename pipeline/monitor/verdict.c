#include "pipeline/monitor/verdict.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/storage/remote/options.h"

/* Less waiting than this is jitter. */
#define NOTABLE_WAIT 0.05
/* A trainer that waits more than this works too little for its own speed to be estimated. */
#define MAX_WAIT_FOR_ESTIMATE 0.9
/* A resource that is busy for this share of the time counts as fully used. */
#define SATURATED 0.8

FL_PRINTF(2) static void append(fl_verdict *verdict, const char *format, ...)
{
    size_t used = strlen(verdict->sentence);
    va_list args;
    va_start(args, format);
    vsnprintf(verdict->sentence + used, sizeof verdict->sentence - used, format, args);
    va_end(args);
}

static double worker_share(const fl_verdict_input *in)
{
    return in->busy_workers / in->workers;
}

/* If the daemon were the limit, the waiting trainer's requests would keep it active. So when it is
 * partly idle, and sending or waiting takes longer than making batches, the delay is in the
 * network. */
static bool network_limits(const fl_verdict_input *in)
{
    return in->gets_copies && in->active < SATURATED && fmax(in->sending, in->waiting) > in->active;
}

static bool gpu_limits(const fl_verdict_input *in)
{
    return in->gpu_busy > SATURATED * in->active && in->gpu_busy > worker_share(in);
}

static bool workers_are_underused(const fl_verdict_input *in)
{
    return worker_share(in) < SATURATED * in->active;
}

/* Readers also wait for memory whenever they are ahead of busy workers, which does no harm. So such
 * waits count only while the workers are underused. */
static bool memory_limits(const fl_verdict_input *in)
{
    double free_workers = in->active * in->workers - in->busy_workers;
    return workers_are_underused(in) &&
           (in->workers_without_memory > free_workers / 2 ||
            in->readers_without_memory > fmax(in->active / 2, in->busy_readers));
}

static bool reading_limits(const fl_verdict_input *in)
{
    return workers_are_underused(in) && in->busy_readers > in->busy_workers;
}

static void describe_trainer_limit(fl_verdict *v, const fl_verdict_input *in)
{
    v->bottleneck = "trainer";
    if (in->images_per_second > 0)
        append(v,
               "no trainer waits for data; the trainer is the limit, with the workers %.0f%% busy; "
               "nothing needs changing here",
               100 * worker_share(in));
    else
        append(v, "no trainer waits for data, or has taken any lately; look at what the trainer is "
                  "doing");
}

static void describe_read_limit(fl_verdict *v, const fl_verdict_input *in)
{
    v->bottleneck = "read";
    if (in->read_seconds_per_file > 0)
        append(v,
               "reading is the limit, at %.1f ms a file; move the data to faster storage, or raise "
               "storage.reads",
               1000 * in->read_seconds_per_file);
    else
        append(v,
               "reading is the limit, as no read has ended lately; check that the storage answers");
}

/* More reads in flight hide latency, but only share the same bandwidth. */
static void describe_remote_speed(fl_verdict *v, const fl_remote_figures *remote)
{
    if (remote->receiving_seconds > remote->first_byte_seconds) {
        v->bottleneck = "storage_bandwidth";
        append(v,
               "the bandwidth to remote storage is the limit, at %.1f MB/s; train nearer to the "
               "data, or store smaller images",
               remote->bytes_per_second / 1e6);
        return;
    }
    v->bottleneck = "storage_latency";
    append(v,
           "the latency of remote storage is the limit, at %.0f ms a request with %.0f reads in "
           "flight; ",
           1000 * remote->first_byte_seconds, remote->reads);
    if (remote->reads < SATURATED * remote->max_reads)
        append(v, "raise the loader's prefetch");
    else if (remote->max_reads < FL_MAX_READS)
        append(v, "raise storage.reads above %d, and the loader's prefetch with it",
               remote->max_reads);
    else
        append(v, "keep the samples in shards and set sampler.window, so that one request brings "
                  "several");
}

static void describe_remote_limit(fl_verdict *v, const fl_remote_figures *remote)
{
    if (remote->answers == 0 || remote->retries > remote->answers / 2) {
        v->bottleneck = "storage_faults";
        if (remote->retries > 0)
            append(v, "remote storage is failing, and requests are tried again: %s",
                   remote->failure);
        else
            append(v, "remote storage has not answered lately; check the server and the network");
        return;
    }
    describe_remote_speed(v, remote);
    /* The window shuffle is meant for a cache that is smaller than the data. */
    if (!remote->is_cache_too_small)
        return;
    if (!remote->has_window)
        v->bottleneck = "storage_cache";
    append(v,
           "; the disk cache is too small to keep what is fetched, so raise storage.cache_size%s",
           remote->has_window ? " if the disk can hold the dataset" : ", or set sampler.window");
}

static void describe_stage_limit(fl_verdict *v, const fl_verdict_input *in)
{
    v->bottleneck = in->stage;
    append(v, "%s is the limit; ", in->stage);
    bool are_cores_taken = in->cpu_cores < SATURATED * in->busy_workers;
    if (!are_cores_taken && worker_share(in) < SATURATED) {
        append(v, "the workers are only %.0f%% busy, so raise the loader's prefetch",
               100 * worker_share(in));
        return;
    }
    if (are_cores_taken) {
        append(v, "the workers get only %.1f of their %d core%s, so free or add cores",
               in->cpu_cores, in->workers, in->workers == 1 ? "" : "s");
    } else if (in->waiting > MAX_WAIT_FOR_ESTIMATE) {
        append(v, "the rate would grow with every core added");
    } else {
        double cores = ceil(in->busy_workers * in->waiting / (1 - in->waiting));
        append(v, "about %.0f more core%s would remove the wait", cores, cores == 1 ? "" : "s");
    }
    if (in->could_stage_use_gpu && !in->has_own_transform)
        append(v, "; or set device: trainer, which moves this work to the trainer's GPU");
}

static void describe_cause_of_wait(fl_verdict *v, const fl_verdict_input *in)
{
    if (in->world_size > 1)
        append(v, "rank %" PRIu64, in->rank);
    else
        append(v, "%s", in->trainers > 1 ? in->name : "the trainer");
    append(v, " waits %.0f%% of the time; ", 100 * in->waiting);
    double samples = in->waiting_for_sample_transform;
    double in_process = fmax(fmax(in->waiting_for_transform, in->waiting_for_upload), samples);
    bool daemon_is_ahead =
        in_process > in->waiting - in->waiting_for_transform - in->waiting_for_upload - samples;
    if (daemon_is_ahead && samples >= in_process) {
        v->bottleneck = "sample_transform";
        append(v, "the loader's sample_transform is the limit; raise sample_workers if cores are "
                  "free, or move its work to the recipe's stages");
    } else if (daemon_is_ahead && in->waiting_for_transform >= in->waiting_for_upload) {
        v->bottleneck = "transform";
        append(v, "the loader's transform is the limit; make it faster, or move its work to the "
                  "recipe's stages or to the GPU");
    } else if (daemon_is_ahead && in->runs_packets && !in->has_own_transform) {
        v->bottleneck = "upload";
        append(v, "finishing batches on the trainer's GPU is the limit; try device: cpu");
    } else if (daemon_is_ahead) {
        v->bottleneck = "upload";
        append(v, "moving batches to the device is the limit; send uint8 or float16, and normalize "
                  "there");
    } else if (network_limits(in)) {
        v->bottleneck = "network";
        append(v,
               "the network is the limit; send uint8 or float16, raise the loader's prefetch, or "
               "serve from the trainer's host");
    } else if (gpu_limits(in)) {
        v->bottleneck = "gpu";
        append(v, "the daemon's GPU is the limit; give it a GPU of its own, or try device: cpu");
    } else if (memory_limits(in)) {
        v->bottleneck = "memory";
        append(v,
               "memory is the limit, as large images wait for room and leave the workers only "
               "%.0f%% busy; raise --memory (memory= in Python)",
               100 * worker_share(in));
    } else if (reading_limits(in) && in->remote.is_fetching) {
        describe_remote_limit(v, &in->remote);
    } else if (reading_limits(in)) {
        describe_read_limit(v, in);
    } else {
        describe_stage_limit(v, in);
    }
}

fl_verdict fl_verdict_of(const fl_verdict_input *input)
{
    fl_verdict verdict = {"idle"};
    if (input->trainers == 0)
        append(&verdict, "no trainer is asking for batches");
    else if (input->waiting < NOTABLE_WAIT)
        describe_trainer_limit(&verdict, input);
    else
        describe_cause_of_wait(&verdict, input);
    return verdict;
}
