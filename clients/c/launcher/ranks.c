#include "clients/c/launcher/ranks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/launcher/settings.h"
#include "pipeline/support/text.h"

/* Slurm numbers the batch script, and the shell of salloc, from here up. */
#define SLURM_SPECIAL_STEPS INT64_C(0xfffffff0)

const char fl_rank_no_launcher[] = "the lack of a launcher";

/* `srun --pty bash` gives one shell the variables of a whole step. The tasks of an srun that is
 * typed into that shell inherit SLURM_PTY_PORT too, but they do not get its terminal. */
static bool is_not_interactive(void)
{
    return !getenv("SLURM_PTY_PORT") || !isatty(STDIN_FILENO);
}

/* A batch script has Slurm's variables too, but is one process. */
static bool in_srun_step(void)
{
    const char *step = getenv("SLURM_STEP_ID");
    int64_t number;
    return step && fl_text_to_count(step, &number) && number < SLURM_SPECIAL_STEPS &&
           is_not_interactive();
}

#define LAUNCHER(rank, world_size, ...) {rank, world_size, rank " and " world_size, __VA_ARGS__}

/* A launcher comes before those that may have started it. Within a Slurm job, for example, mpirun
 * uses srun to start one helper on each host, whose Slurm variables all its ranks inherit. */
static const struct {
    const char *rank, *world_size, *both;
    bool (*applies)(void);
} launchers[] = {
    LAUNCHER("RANK", "WORLD_SIZE", NULL),
    LAUNCHER("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", NULL),
    LAUNCHER("HOROVOD_RANK", "HOROVOD_SIZE", NULL),
    LAUNCHER("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL),
    LAUNCHER("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", NULL),
    LAUNCHER("PMI_RANK", "PMI_SIZE", is_not_interactive),
    LAUNCHER("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", in_srun_step),
    LAUNCHER("SLURM_PROCID", "SLURM_NTASKS", in_srun_step),
};

/* NULL if it is empty or not set. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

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
        const char *own = variable(launchers[i].rank), *all = variable(launchers[i].world_size);
        if (!own || !all || (launchers[i].applies && !launchers[i].applies()))
            continue;
        rank->source = launchers[i].both;
        if (!fl_text_to_count(own, &rank->rank) || !fl_text_to_count(all, &rank->world_size))
            return fl_fail(err, FL_ERR_VALUE, "%s is '%s' and %s is '%s', but both must be numbers",
                           launchers[i].rank, own, launchers[i].world_size, all);
        return FL_OK;
    }
    *rank = (fl_rank){0, 1, fl_rank_no_launcher};
    return FL_OK;
}

const char *fl_rank_launcher_variable(void)
{
    /* These come without a world size. */
    static const char *const others[] = {"LOCAL_RANK", "PMIX_RANK", "PMI_ID", "PALS_RANKID"};
    for (size_t i = 0; i < FL_COUNT(launchers); i++)
        if (variable(launchers[i].rank))
            return launchers[i].rank;
    for (size_t i = 0; i < FL_COUNT(others); i++)
        if (variable(others[i]))
            return others[i];
    return NULL;
}

int64_t fl_ranks_on_host(void)
{
    /* Slurm's is a list such as "8(x2),4", whose first number is the largest as a rule. */
    static const char *const names[] = {
        "LOCAL_WORLD_SIZE",
        "PADDLE_LOCAL_SIZE",
        "HOROVOD_LOCAL_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "MV2_COMM_WORLD_LOCAL_SIZE",
        "MPI_LOCALNRANKS",
        "PMI_LOCAL_SIZE",
        "SLURM_STEP_TASKS_PER_NODE",
    };
    for (size_t i = 0; i < FL_COUNT(names); i++) {
        const char *value = variable(names[i]);
        int64_t count = value ? strtoll(value, NULL, 10) : 0;
        if (count > 0)
            return FL_MIN(count, FL_MAX_WORLD_SIZE);
    }
    return 0;
}
