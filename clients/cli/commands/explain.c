#include "pipeline/inspect/explain.h"

#include <stdio.h>

#include "clients/cli/address_flags.h"
#include "clients/cli/pipelines.h"

static const fl_flag flags[] = {
    FL_ADDRESS_FLAGS,
    FL_FLAG(fl_address_flags, count, COUNT, .value = "N", .min = 1, .max = FL_MAX_EPOCH,
            .help = "how many positions; by default one batch, up to the epoch's end"),
    {0},
};

static fl_status print_positions(const fl_pipeline *pipeline, fl_address_flags f,
                                 fl_worker_context *context, fl_error *err)
{
    FL_TRY(fl_address_flags_resolve(&f, pipeline, err));
    int64_t batch_size = f.batch_size;
    int64_t count = f.count ? f.count : FL_MAX(FL_MIN(batch_size, pipeline->length - f.start), 1);
    fl_slice slice = {(uint64_t)f.seed, (uint64_t)f.epoch, (uint64_t)f.start, (uint64_t)batch_size};
    fl_status status = FL_OK;
    for (; count > 0 && status == FL_OK && !ferror(stdout); count -= batch_size) {
        json_t *accounts = json_array(), *account;
        status =
            fl_explain(pipeline, slice, (int)FL_MIN(count, batch_size), context, accounts, err);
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
    fl_pipeline *pipeline;
    FL_TRY(fl_pipeline_load(operands->at, 1, &pipeline, err));
    fl_worker_context *context;
    fl_status status = fl_worker_context_new(&context, err);
    if (status == FL_OK)
        status = print_positions(pipeline, *(const fl_address_flags *)flag_values, context, err);
    fl_worker_context_destroy(&context);
    fl_pipeline_destroy(&pipeline);
    return status;
}

const fl_command fl_command_explain = {
    .name = "explain",
    .operands = "RECIPE",
    .summary = "Print each sample's file and random augmentation parameters, as JSON lines.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const fl_address_flags)FL_ADDRESS_DEFAULTS,
    .flags_size = sizeof(fl_address_flags),
    .run = run,
};
