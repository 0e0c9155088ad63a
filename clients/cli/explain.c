#include "pipeline/engine/explain.h"

#include <stdio.h>

#include "clients/c/steps.h"
#include "clients/cli/command.h"
#include "clients/cli/feeds.h"

typedef struct {
    int64_t epoch, start, count, seed;
} explain_flags;

static const fl_flag flags[] = {
    FL_FLAG(explain_flags, epoch, COUNT, .value = "E", .max = FL_MAX_EPOCH, .help = "0 by default"),
    FL_FLAG(explain_flags, start, COUNT, .value = "P", .max = FL_MAX_EPOCH,
            .help = "the first position; 0 by default"),
    FL_FLAG(explain_flags, count, COUNT, .value = "N", .min = 1, .max = FL_MAX_EPOCH,
            .help = "how many positions; by default one batch, up to the epoch's end"),
    FL_FLAG(explain_flags, seed, COUNT, .value = "S", .max = INT64_MAX,
            .help = "if the trainer brought its own"),
    {0},
};

static fl_status print_positions(const fl_feed *feed, const explain_flags *f, fl_workbench *bench,
                                 fl_error *err)
{
    int64_t batch_size = feed->recipe->format.batch_size;
    int64_t count = f->count ? f->count : FL_MAX(FL_MIN(batch_size, feed->length - f->start), 1);
    fl_slice slice = {(uint64_t)(f->seed < 0 ? feed->recipe->seed : f->seed), (uint64_t)f->epoch,
                      (uint64_t)f->start, (uint64_t)batch_size};
    fl_status status = FL_OK;
    for (; count > 0 && status == FL_OK && !ferror(stdout); count -= batch_size) {
        json_t *accounts = json_array(), *account;
        status = fl_explain(feed, slice, (int)FL_MIN(count, batch_size), bench, accounts, err);
        size_t i;
        json_array_foreach (accounts, i, account) {
            json_dumpf(account, stdout, 0);
            putchar('\n');
        }
        json_decref(accounts);
        slice.start += slice.count;
    }
    return status;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    fl_feed *feed;
    FL_TRY(fl_feed_load(operands->at, 1, &feed, err));
    fl_workbench *bench;
    fl_status status = fl_workbench_new(&bench, err);
    if (status == FL_OK)
        status = print_positions(feed, flag_values, bench, err);
    fl_workbench_destroy(&bench);
    fl_feed_destroy(&feed);
    return status;
}

const fl_command fl_command_explain = {
    .name = "explain",
    .operands = "RECIPE",
    .summary = "Print the file at each position and what every stage drew, as JSON lines.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const explain_flags){.seed = -1},
    .flags_size = sizeof(explain_flags),
    .run = run,
};
