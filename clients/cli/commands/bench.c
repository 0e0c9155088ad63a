#include "clients/cli/command.h"
#include "clients/cli/measure.h"
#include "pipeline/support/cores.h"

typedef struct {
    double seconds;
    int64_t threads;
} bench_flags;

static const fl_flag flags[] = {
    FL_FLAG(bench_flags, seconds, REAL, .value = "S", .help = "how long to measure; 5 by default"),
    FL_FLAG(bench_flags, threads, COUNT, .value = "N", .min = 1, .max = FL_MAX_THREADS,
            .help = "workers; by default one for each usable core"),
    {0},
};

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const bench_flags *f = flag_values;
    return fl_measure(operands->at, f->threads, f->seconds, err);
}

const fl_command fl_command_bench = {
    .name = "bench",
    .operands = "RECIPE",
    .summary = "Measure images/s, CPU per image and time per stage, through a real client.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const bench_flags){.seconds = 5},
    .flags_size = sizeof(bench_flags),
    .run = run,
};
