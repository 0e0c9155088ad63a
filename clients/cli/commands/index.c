#include <inttypes.h>

#include "clients/cli/command.h"
#include "clients/cli/pipelines.h"
#include "clients/cli/reports/seek_report.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/inspect/seek_indexing.h"

typedef struct {
    const char *output;
    bool seek;
} index_flags;

static const fl_flag flags[] = {
    FL_FLAG(index_flags, output, TEXT, .letter = 'o', .value = "FILE",
            .help = "where to save the listing"),
    FL_FLAG(index_flags, seek, SWITCH,
            .help = "make the JPEGs' seek indexes, and keep them in the index cache"),
    {0},
};

/* Opening the file shows that it serves the recipe, and gives the fingerprint that runs will have.
 */
static fl_status describe_listing(fl_source_opts source, const char *file, fl_error *err)
{
    fl_dataset *dataset;
    source.path = file;
    FL_TRY(fl_dataset_open(&source, &(fl_log){0}, &dataset, err));
    int64_t size = fl_dataset_size(dataset), listed = fl_dataset_listed_size(dataset);
    fl_print("%s: dataset %016" PRIx64 ", %" PRId64 " samples in %d classes", file,
             fl_dataset_fingerprint(dataset), size, fl_dataset_classes(dataset).count);
    if (size < listed)
        fl_print("The listing holds all %" PRId64
                 " samples; a filter, split or limit applies when it is opened.",
                 listed);
    fl_dataset_destroy(&dataset);
    return FL_OK;
}

static fl_status save_listing(fl_recipe *recipe, const char *file, fl_error *err)
{
    if (!fl_source_name(&recipe->source))
        return fl_fail(err, FL_ERR_VALUE, "%s names no dataset; give --data PATH after it",
                       recipe->name);
    FL_TRY(fl_recipe_open_storage(recipe, &fl_terminal, err));
    FL_TRY(fl_dataset_save_listing(&recipe->source, &fl_terminal, file, err));
    return describe_listing(recipe->source, file, err);
}

static fl_status index_pipeline(const fl_pipeline *pipeline, fl_error *err)
{
    fl_seek_indexing result;
    FL_TRY(fl_seek_indexing_run(pipeline, &result, err));
    fl_print("%s: %" PRId64 " seek indexes made, %" PRId64 " found",
             fl_source_name(&pipeline->recipe->source), result.made, result.found);
    if (result.unsuited > 0)
        fl_print("  files that get none, being tiny, flawed or no sequential JPEG: %" PRId64,
                 result.unsuited);
    if (result.unreadable > 0)
        fl_print("  files that cannot be read, which `feedline check --files` lists: %" PRId64,
                 result.unreadable);
    fl_seek_report_print(&result.cache);
    return FL_OK;
}

/* With a listing that was just saved, the dataset need not be listed again. */
static fl_status make_seek_indexes(fl_recipe **recipe, const char *listing, fl_error *err)
{
    fl_engine_config config;
    fl_pipeline *pipeline;
    FL_TRY(fl_engine_config_from_environment(0, &config, err));
    if (listing)
        (*recipe)->source.path = listing;
    FL_TRY(fl_pipeline_open(recipe, &config, &fl_terminal, &pipeline, err));
    fl_status status = index_pipeline(pipeline, err);
    fl_pipeline_destroy(&pipeline);
    return status;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const index_flags *f = flag_values;
    if (f->output ? !*f->output : !f->seek)
        return fl_fail(err, FL_ERR_VALUE,
                       "say where to save the listing, with -o FILE, or ask for --seek");
    fl_recipe *recipe;
    FL_TRY(fl_recipe_load(operands->at, &recipe, err));
    fl_status status = f->output ? save_listing(recipe, f->output, err) : FL_OK;
    if (status == FL_OK && f->seek)
        status = make_seek_indexes(&recipe, f->output, err);
    fl_recipe_destroy(&recipe);
    return status;
}

const fl_command fl_command_index = {
    .name = "index",
    .operands = "RECIPE",
    .summary = "List a dataset, and save the listing so that later runs start at once.\n"
               "Give the file to --data, or to data= in Python.\n"
               "--seek makes the first epoch as fast as the later ones.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const index_flags){0},
    .flags_size = sizeof(index_flags),
    .run = run,
};
