#include "clients/c/launcher/sharing.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "pipeline/support/cores.h"

/* A hash collision here is harmless: the two loaders just start separate daemons. */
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

/* Loaders are matched across ranks by the order in which they are opened. */
static uint64_t add_count(uint64_t hash, atomic_uint opened[COUNTERS])
{
    unsigned earlier = opened[hash % COUNTERS]++;
    return add_bytes(hash, &earlier, sizeof earlier);
}

fl_config_hash fl_sharing_config_hash(const fl_settings *settings)
{
    static atomic_uint daemons[COUNTERS], listings[COUNTERS];
    const feedline_loader_options *o = &settings->options;
    const char *texts[] = {o->recipe, o->data, o->program, settings->folder};
    uint64_t hash =
        add_bytes(settings->table_hash, settings->recipe_bytes.data, settings->recipe_bytes.size);
    for (size_t i = 0; i < FL_COUNT(texts); i++)
        hash = add_text(hash, texts[i]);
    for (const char *const *override = o->overrides; *override; override++)
        hash = add_text(hash, *override);
    uint64_t daemon =
        add_cores(add_bytes(add_text(hash, o->memory), &o->threads, sizeof o->threads));
    /* Jobs that keep their sockets in different folders must not meet through their listings. */
    uint64_t listing = add_text(hash, getenv("FEEDLINE_RUNTIME_DIR"));
    return (fl_config_hash){.daemon = o->shared ? add_count(daemon, daemons) : 0,
                            .listing = add_count(listing, listings)};
}

/* What tells a job from the others on its host; without any such variable, its launcher does. */
static uint64_t add_job(uint64_t hash)
{
    static const char *const marks[][2] = {
        {"SLURM_JOB_ID", "SLURM_STEP_ID"},
        {"PADDLE_TRAINER_ENDPOINTS", "PADDLE_JOB_ID"},
        {"MASTER_PORT", "MASTER_ADDR"},
        {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
    };
    bool marked = false;
    for (size_t i = 0; i < FL_COUNT(marks); i++) {
        marked |= getenv(marks[i][0]) != NULL;
        hash = add_text(add_text(hash, getenv(marks[i][0])), getenv(marks[i][1]));
    }
    pid_t launcher = marked ? 0 : getppid();
    return add_bytes(hash, &launcher, sizeof launcher);
}

/* Ranks that are pinned apart start a daemon each. No rank knows how the others are pinned, so one
 * that has fewer cores than it could have assumes that it is alone on them. */
static int64_t count_daemons_on_host(bool shares, int64_t world_size)
{
    int own = fl_affinity_cores(), allowed = fl_cpuset_cores();
    if (shares && own >= allowed)
        return 1;
    int64_t ranks = fl_ranks_on_host();
    return ranks > 0 ? ranks : FL_MIN(FL_MAX(world_size, 1), (allowed + own - 1) / own);
}

fl_sharing fl_sharing_find(fl_config_hash config_hash, const fl_rank *suggested)
{
    fl_rank rank = *suggested;
    if (rank.world_size <= 1 && fl_rank_from_environment(&rank, &(fl_error){0}) != FL_OK)
        rank.world_size = 1;
    /* Lightning's own launcher gives its processes no RANK. */
    bool launched = rank.world_size > 1 || (getenv("LOCAL_RANK") && getenv("MASTER_PORT"));
    if (!launched)
        return (fl_sharing){.daemons_on_host = 1};
    return (fl_sharing){.key = config_hash.daemon ? add_job(config_hash.daemon) | 1 : 0,
                        .listing_key = add_job(config_hash.listing) | 1,
                        .daemons_on_host =
                            count_daemons_on_host(config_hash.daemon != 0, rank.world_size)};
}
