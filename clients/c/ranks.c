#include "clients/c/ranks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "clients/c/settings.h"
#include "pipeline/support/text.h"

/* Slurm numbers the batch script, and the shell of salloc, from here up. */
#define SLURM_SPECIAL_STEPS INT64_C(0xfffffff0)

/* A batch script or an interactive shell has Slurm's variables too, but is one process. */
static bool in_srun_step(void)
{
    const char *step = getenv("SLURM_STEP_ID");
    int64_t number;
    return step && fl_text_to_count(step, &number) && number < SLURM_SPECIAL_STEPS &&
           !getenv("SLURM_PTY_PORT");
}

static const struct {
    const char *rank, *world_size;
    bool (*applies)(void);
} launchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", in_srun_step},
    {"SLURM_PROCID", "SLURM_NTASKS", in_srun_step},
};

fl_status fl_rank_check(const fl_rank *rank, fl_error *err)
{
    if (rank->rank < 0 || rank->rank >= rank->world_size || rank->world_size > FL_MAX_WORLD_SIZE)
        return fl_fail(err, FL_ERR_VALUE, "rank %" PRId64 " of %" PRId64 ", from %s, cannot be",
                       rank->rank, rank->world_size, rank->source);
    return FL_OK;
}

fl_status fl_rank_from_environment(fl_rank *rank, fl_error *err)
{
    for (size_t i = 0; i < FL_COUNT(launchers); i++) {
        const char *own = getenv(launchers[i].rank), *all = getenv(launchers[i].world_size);
        if (!own || !*own || !all || !*all || (launchers[i].applies && !launchers[i].applies()))
            continue;
        rank->source = launchers[i].rank;
        if (!fl_text_to_count(own, &rank->rank) || !fl_text_to_count(all, &rank->world_size))
            return fl_fail(err, FL_ERR_VALUE, "%s is '%s' and %s is '%s', but both must be numbers",
                           launchers[i].rank, own, launchers[i].world_size, all);
        return FL_OK;
    }
    *rank = (fl_rank){0, 1, "the lack of a launcher"};
    return FL_OK;
}
