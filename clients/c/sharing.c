#include "clients/c/sharing.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "pipeline/support/cores.h"

/* Two loaders that meet in one counter can only fail to share. */
enum { COUNTERS = 4096 };

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, hash);
}

static uint64_t add_text(uint64_t hash, const char *text)
{
    return add_bytes(hash, text ? text : "", text ? strlen(text) + 1 : 0);
}

/* A daemon inherits its starter's cores, so ranks that are pinned apart each keep their own. */
static uint64_t add_cores(uint64_t hash)
{
    cpu_set_t mask[FL_MAX_CPUS / CPU_SETSIZE] = {0};
    sched_getaffinity(0, sizeof mask, mask);
    return add_bytes(hash, mask, sizeof mask);
}

uint64_t fl_sharing_kinship(const fl_settings *settings)
{
    static atomic_uint opened[COUNTERS];
    const feedline_loader_options *o = &settings->options;
    const char *texts[] = {o->recipe, o->data, o->memory, o->program, settings->folder};
    uint64_t hash = add_bytes(0, settings->recipe_bytes.data, settings->recipe_bytes.size);
    for (size_t i = 0; i < FL_COUNT(texts); i++)
        hash = add_text(hash, texts[i]);
    for (const char *const *override = o->overrides; *override; override++)
        hash = add_text(hash, *override);
    hash = add_cores(add_bytes(hash, &o->threads, sizeof o->threads));
    unsigned earlier = opened[hash % COUNTERS]++;
    return add_bytes(hash, &earlier, sizeof earlier);
}

/* Lightning's own launcher gives its processes no RANK. */
static bool is_launched(const fl_rank *suggested)
{
    fl_rank rank;
    fl_error ignored;
    return suggested->world_size > 1 || (getenv("LOCAL_RANK") && getenv("MASTER_PORT")) ||
           (fl_rank_from_environment(&rank, &ignored) == FL_OK && rank.world_size > 1);
}

/* What tells a job from the others on its host; without any such variable, its launcher does. */
static uint64_t add_job(uint64_t hash)
{
    static const char *const marks[][2] = {
        {"SLURM_JOB_ID", "SLURM_STEP_ID"},
        {"PADDLE_TRAINER_ENDPOINTS", "PADDLE_JOB_ID"},
        {"MASTER_PORT", "MASTER_ADDR"},
    };
    bool marked = false;
    for (size_t i = 0; i < FL_COUNT(marks); i++) {
        marked |= getenv(marks[i][0]) != NULL;
        hash = add_text(add_text(hash, getenv(marks[i][0])), getenv(marks[i][1]));
    }
    pid_t launcher = marked ? 0 : getppid();
    return add_bytes(hash, &launcher, sizeof launcher);
}

uint64_t fl_sharing_key(uint64_t kinship, const fl_rank *suggested)
{
    return is_launched(suggested) ? add_job(kinship) | 1 : 0;
}
