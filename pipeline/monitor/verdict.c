#include "pipeline/monitor/verdict.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Less waiting than this is jitter. */
#define NOTABLE_WAIT 0.05
/* Beyond this the trainer's own pace is too small a remainder to estimate from. */
#define ONLY_WAITS 0.9
/* What is in use for this share of the time counts as fully used. */
#define SATURATED 0.8

FL_PRINTF(2) static void say(fl_verdict *verdict, const char *format, ...)
{
    size_t used = strlen(verdict->sentence);
    va_list args;
    va_start(args, format);
    vsnprintf(verdict->sentence + used, sizeof verdict->sentence - used, format, args);
    va_end(args);
}

static double worker_share(const fl_evidence *e)
{
    return e->busy_workers / e->workers;
}

/* While a trainer waits for the daemon, its requests keep the daemon active. So if the daemon
 * rests, and the batches spend longer leaving or being waited for, they are held up on the way. */
static bool network_limits(const fl_evidence *e)
{
    return e->gets_copies && e->active < SATURATED && fmax(e->sending, e->waiting) > e->active;
}

static bool gpu_limits(const fl_evidence *e)
{
    return e->gpu_busy > SATURATED * e->active && e->gpu_busy > worker_share(e);
}

static bool workers_have_time(const fl_evidence *e)
{
    return worker_share(e) < SATURATED * e->active;
}

/* Readers also wait for room whenever they are ahead of busy workers, which costs nothing. */
static bool memory_limits(const fl_evidence *e)
{
    double free_workers = e->active * e->workers - e->busy_workers;
    return workers_have_time(e) &&
           (e->workers_without_memory > free_workers / 2 ||
            e->readers_without_memory > fmax(e->active / 2, e->busy_readers));
}

static bool reading_limits(const fl_evidence *e)
{
    return workers_have_time(e) && e->busy_readers > e->busy_workers;
}

static void name_trainer(fl_verdict *v, const fl_evidence *e)
{
    v->bottleneck = "trainer";
    if (e->images_per_second > 0)
        say(v,
            "no trainer waits for data; the trainer is the limit, with the workers %.0f%% busy; "
            "nothing needs changing here",
            100 * worker_share(e));
    else
        say(v, "no trainer waits for data, or has taken any lately; look at what the trainer is "
               "doing");
}

static void name_reading(fl_verdict *v, const fl_evidence *e)
{
    v->bottleneck = "read";
    if (e->read_seconds_per_file > 0)
        say(v,
            "reading is the limit, at %.1f ms a file; move the data to faster storage, or raise "
            "storage.reads",
            1000 * e->read_seconds_per_file);
    else
        say(v, "reading is the limit, as no read has ended lately; check that the storage answers");
}

static void name_stage(fl_verdict *v, const fl_evidence *e)
{
    v->bottleneck = e->stage;
    say(v, "%s is the limit; ", e->stage);
    if (e->cpu_cores < SATURATED * e->busy_workers) {
        say(v, "the workers get only %.1f of their %d core%s, so free or add cores", e->cpu_cores,
            e->workers, e->workers == 1 ? "" : "s");
    } else if (worker_share(e) < SATURATED) {
        say(v, "the workers are only %.0f%% busy, so raise the loader's prefetch",
            100 * worker_share(e));
    } else if (e->waiting > ONLY_WAITS) {
        say(v, "the rate would grow with every core added");
    } else {
        double cores = ceil(e->busy_workers * e->waiting / (1 - e->waiting));
        say(v, "about %.0f more core%s would remove the wait", cores, cores == 1 ? "" : "s");
    }
}

static void name_cause_of_wait(fl_verdict *v, const fl_evidence *e)
{
    if (e->world_size > 1)
        say(v, "rank %" PRIu64, e->rank);
    else
        say(v, "%s", e->trainers > 1 ? e->name : "the trainer");
    say(v, " waits %.0f%% of the time; ", 100 * e->waiting);
    double in_process = fmax(e->waiting_for_transform, e->waiting_for_upload);
    bool daemon_is_ahead =
        in_process > e->waiting - e->waiting_for_transform - e->waiting_for_upload;
    if (daemon_is_ahead && e->waiting_for_transform >= e->waiting_for_upload) {
        v->bottleneck = "transform";
        say(v, "the loader's transform is the limit; make it faster, or move its work to the "
               "recipe's stages or to the GPU");
    } else if (daemon_is_ahead) {
        v->bottleneck = "upload";
        say(v, "moving batches to the device is the limit; send uint8 or float16, and normalize "
               "there");
    } else if (network_limits(e)) {
        v->bottleneck = "network";
        say(v, "the network is the limit; send uint8 or float16, raise the loader's prefetch, or "
               "serve from the trainer's host");
    } else if (gpu_limits(e)) {
        v->bottleneck = "gpu";
        say(v, "the daemon's GPU is the limit; give it a GPU of its own, or try device: cpu");
    } else if (memory_limits(e)) {
        v->bottleneck = "memory";
        say(v,
            "memory is the limit, as large pictures wait for room and leave the workers only "
            "%.0f%% busy; raise --memory (memory= in Python)",
            100 * worker_share(e));
    } else if (reading_limits(e)) {
        name_reading(v, e);
    } else {
        name_stage(v, e);
    }
}

fl_verdict fl_verdict_of(const fl_evidence *evidence)
{
    fl_verdict verdict = {"idle"};
    if (evidence->trainers == 0)
        say(&verdict, "no trainer is asking for batches");
    else if (evidence->waiting < NOTABLE_WAIT)
        name_trainer(&verdict, evidence);
    else
        name_cause_of_wait(&verdict, evidence);
    return verdict;
}
