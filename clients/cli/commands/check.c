/* `feedline check`: prints a recipe, then opens its dataset and makes the first batch. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "clients/cli/command.h"
#include "clients/cli/pipelines.h"
#include "clients/cli/reports/bucket_report.h"
#include "clients/cli/reports/channel_report.h"
#include "clients/cli/reports/object_report.h"
#include "clients/cli/reports/seek_report.h"
#include "clients/cli/reports/window_report.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/inspect/dataset_check.h"
#include "pipeline/inspect/dry_run.h"
#include "pipeline/recipe/draw.h"

enum { SHAPE_TEXT = 128 };

typedef struct {
    bool files;
} check_flags;

static const fl_flag flags[] = {
    FL_FLAG(check_flags, files, SWITCH,
            .help =
                "decode every file; list the bad ones, classes, sizes, channels, masks and boxes"),
    {0},
};

/* Printing the recipe */

/* A side that depends on the image is written as a letter. */
static void write_shape(const fl_shape *shape, const char *const *unknown, char text[SHAPE_TEXT])
{
    for (int axis = 0, used = 0, letters = 0; axis < shape->rank; axis++) {
        used += snprintf(text + used, SHAPE_TEXT - used, "%s", axis ? " x " : "");
        if (shape->dims[axis] > 0)
            used += snprintf(text + used, SHAPE_TEXT - used, "%" PRId64, shape->dims[axis]);
        else
            used += snprintf(text + used, SHAPE_TEXT - used, "%s", unknown[letters++ > 0]);
    }
}

/* How many branches the stage lies within. */
static int depth_of(const fl_recipe *recipe, int index)
{
    int depth = 0;
    for (int earlier = 0; earlier < index; earlier++)
        depth += recipe->stages[earlier].end > index;
    return depth;
}

static fl_status print_stage(const fl_recipe *recipe, int index, int device, fl_error *err)
{
    static const char *const sides[] = {"H", "W"}, *const merged[] = {"?", "?"};
    const fl_stage *stage = &recipe->stages[index];
    const fl_format *format = &recipe->format;
    fl_stage_role role = stage->def->role;
    fl_size size = fl_recipe_shared_size(recipe, fl_recipe_first_slice(recipe), (fl_size){0},
                                         fl_recipe_view_at(recipe, index), index);
    if (role >= FL_ROLE_BATCH)
        size = fl_padded_size(&format->padding, size);
    fl_shape shape = {3, {size.height, size.width, format->decode->channels}};
    if (role >= FL_ROLE_BATCH)
        FL_TRY(fl_recipe_batch_shape(recipe, format->batch_size, size, index, &shape, err));
    fl_dtype dtype = role < FL_ROLE_NORMALIZE ? format->decode->dtype : format->pack.dtype;

    char text[SHAPE_TEXT];
    if (role < FL_ROLE_BATCH && size.width > 0)
        snprintf(text, sizeof text, "%s x %d", fl_size_describe(size).text,
                 format->decode->channels);
    else
        write_shape(&shape, role == FL_ROLE_RESHAPE ? merged : sides, text);
    int indent = 2 * depth_of(recipe, index);
    bool lacks_cuda = stage->def->effect && !stage->def->effect->describe_for_cuda;
    bool in_trainer = fl_recipe_runs_in_trainer(recipe) && !lacks_cuda;
    bool asks_for_cuda = strcmp(recipe->device, "cpu") != 0;
    fl_print("  %*s%-*s %-26s %-9s %s%s%s", indent, "", FL_MAX(22 - indent, 0),
             fl_stage_label(stage), text, fl_dtype_names[dtype],
             in_trainer ? "trainer" : fl_device_name(lacks_cuda ? FL_CPU : device).text,
             lacks_cuda && asks_for_cuda
                 ? "   (no CUDA kernel: the CPU makes the images that it applies to)"
                 : "",
             stage->phases->next ? "   (in epoch 0; it follows a schedule)" : "");
    return FL_OK;
}

static fl_status print_recipe(const fl_recipe *recipe, fl_error *err)
{
    /* With a dataset, opening the pipeline will log the choice of device. */
    const fl_log *log = fl_source_name(&recipe->source) ? &(fl_log){0} : &fl_terminal;
    int device;
    FL_TRY(fl_device_choose(recipe, log, &device, err));
    fl_print("%s: recipe %016" PRIx64 ", seed %" PRId64 ", %s, last batch %s", recipe->name,
             recipe->fingerprint, recipe->seed, recipe->sampler.shuffle ? "shuffled" : "in order",
             fl_last_batch_names[recipe->sampler.last_batch]);
    for (int i = 0; i < recipe->stage_count; i++)
        FL_TRY(print_stage(recipe, i, device, err));
    return FL_OK;
}

static fl_status print_instruction_set(fl_error *err)
{
    fl_engine_config config;
    FL_TRY(fl_engine_config_from_environment(0, &config, err));
    fl_print("instruction set: %s", fl_kernels_name(config.kernels));
    return FL_OK;
}

static void print_declared_fields(const fl_schema *schema)
{
    for (const fl_field *field = schema->fields; field < schema->fields + schema->count; field++) {
        bool is_own = field->is_declared || field->is_on_request;
        if (is_own && field->width > 0)
            fl_print("  field %s: %d x %s", field->name, field->width, field->type->name);
        else if (is_own)
            fl_print("  field %s: %s", field->name, field->type->name);
    }
}

/* Checking every file, for --files */

static void print_classes(const fl_dataset *dataset, const fl_dataset_check *result)
{
    fl_texts classes = fl_dataset_classes(dataset);
    fl_print("  %6s %9s  class", "label", "samples");
    for (int label = 0; label < classes.count; label++)
        fl_print("  %6d %9" PRId64 "  %s", label, result->class_sizes[label], classes.at[label]);
}

/* Lets the user notice labels that count from 1, or that were not found at all. */
static void print_label_range(const fl_dataset *dataset)
{
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0, label; i < fl_dataset_size(dataset); i++) {
        fl_dataset_label(dataset, i, &label);
        if (label == FL_NO_LABEL)
            continue;
        least = FL_MIN(least, label);
        most = FL_MAX(most, label);
    }
    if (least > most)
        fl_print("  no sample has a label");
    else
        fl_print("  labels from %" PRId64 " to %" PRId64, least, most);
}

static void print_spread(const char *side, fl_spread spread)
{
    fl_print("  %-6s from %d to %d, median %d", side, spread.least, spread.most, spread.median);
}

static void print_faults(const fl_dataset *dataset, const fl_dataset_check *result)
{
    char path[PATH_MAX];
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++)
        if (result->faults[i])
            fl_print("bad: %s: %s", fl_dataset_path(dataset, i, path, sizeof path),
                     result->faults[i]);
}

static void print_result(const fl_dataset *dataset, const fl_dataset_check *result)
{
    int64_t size = fl_dataset_size(dataset), sound = size - result->fault_count;
    bool has_own_labels = !fl_dataset_annotations(dataset);
    if (has_own_labels && result->class_sizes)
        print_classes(dataset, result);
    else if (has_own_labels && fl_dataset_label_format(dataset).columns == 0)
        print_label_range(dataset);
    fl_print("%" PRId64 " of %" PRId64 " files decode; %.1f MB read", sound, size,
             (double)result->bytes / 1e6);
    if (sound > 0) {
        print_spread("height", result->height);
        print_spread("width", result->width);
    }
    print_faults(dataset, result);
}

static void print_mask_values(const fl_schema *schema, const fl_mask_values *values)
{
    if (values->count == 0)
        return;
    const fl_mask_rule *rule = &schema->fields[fl_schema_find(schema, &fl_field_mask)].rule;
    bool has_colors = values->at[values->count - 1].value & FL_MASK_COLOR;
    fl_print("  %11s %6s %9s %9s", has_colors ? "mask color" : "mask value", "label", "masks",
             "pixels");
    for (const fl_mask_value_count *v = values->at; v < values->at + values->count; v++) {
        /* Among colors, a gray is printed as the color that a table has to list. */
        uint32_t shown = has_colors && v->value <= UINT8_MAX
                             ? fl_mask_color(v->value, v->value, v->value)
                             : v->value;
        int label = fl_mask_label_of(rule, v->value);
        char text[16] = "none";
        if (label >= 0)
            snprintf(text, sizeof text, "%d", label);
        fl_print("  %11s %6s %9" PRId64 " %8.3f%%", fl_mask_value_describe(shown).text, text,
                 v->masks, 100.0 * (double)v->pixels / (double)values->pixels);
    }
    if (values->has_more)
        fl_print("  and more, beyond these first %d", values->count);
}

/* Fails with FL_ERR_BAD_SAMPLE if a sample is bad, or if a fault kept one out of the listing. */
static fl_status check_files(const fl_pipeline *pipeline, fl_error *err)
{
    fl_dataset_check result;
    fl_status status = fl_dataset_check_run(pipeline, &result, err);
    if (status == FL_OK) {
        print_result(pipeline->dataset, &result);
        if (result.fault_count < fl_dataset_size(pipeline->dataset))
            fl_channel_report_print(pipeline->recipe->format.decode, &result);
        print_mask_values(&pipeline->schema, &result.mask_values);
        status = fl_object_report_problems(pipeline->dataset, result.sizes, err);
    }
    int64_t bad = result.fault_count, lost = fl_dataset_faults(pipeline->dataset);
    fl_dataset_check_free(&result);
    if (status != FL_OK || bad + lost == 0)
        return status;
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "bad files: %" PRId64 "; faults met while listing: %" PRId64, bad, lost);
}

/* Checking the dataset */

/* `on_bad_sample` deals with a bad file among good ones, but a batch without any image means that
 * the dataset cannot be read. */
static fl_status check_rows(const fl_job *job, fl_error *err)
{
    for (int row = 0; row < job->samples; row++)
        if (job->rows[row].valid)
            return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE, "every sample of the first batch is bad (%d of %d)",
                   job->samples, job->samples);
}

static fl_status check_first_batch(const fl_pipeline *pipeline, fl_error *err)
{
    fl_buffer memory = {0};
    fl_job *job;
    fl_status status =
        fl_dry_run_slice(pipeline, fl_recipe_first_slice(pipeline->recipe), &memory, &job, err);
    if (status == FL_OK)
        status = check_rows(job, err);
    fl_job_destroy(&job);
    fl_buffer_free(&memory);
    return status;
}

static void print_seek_cache(const fl_pipeline *pipeline)
{
    fl_record_cache_opts opts = fl_pipeline_seek_cache_opts(pipeline);
    fl_record_cache_state state;
    fl_record_cache_peek(&opts, &state);
    fl_seek_report_print(&state);
}

static fl_status check_dataset(fl_recipe **recipe, bool every_file, fl_error *err)
{
    fl_engine_config config;
    fl_pipeline *pipeline;
    FL_TRY(fl_engine_config_from_environment(0, &config, err));
    config.accepts_unusable_files = every_file;
    FL_TRY(fl_pipeline_open(recipe, &config, &fl_terminal, &pipeline, err));
    fl_print("%s: dataset %016" PRIx64 ", %" PRId64 " samples in %d classes",
             fl_source_name(&pipeline->recipe->source), fl_dataset_fingerprint(pipeline->dataset),
             fl_dataset_size(pipeline->dataset), fl_dataset_classes(pipeline->dataset).count);
    print_declared_fields(&pipeline->schema);
    print_seek_cache(pipeline);
    bool has_window = pipeline->recipe->sampler.window > 0;
    fl_status status = has_window ? fl_window_report_print(pipeline, err) : FL_OK;
    fl_bucket_report_print(pipeline);
    fl_runs runs = fl_sampler_runs(&pipeline->sampler);
    if (status == FL_OK)
        status = fl_runs_check_batch_size(&runs, pipeline->recipe->format.batch_size, err);
    if (status == FL_OK)
        status = fl_object_report_counts(pipeline->dataset, every_file, err);
    if (status == FL_OK && every_file)
        status = check_files(pipeline, err);
    if (status == FL_OK)
        status = check_first_batch(pipeline, err);
    if (status == FL_OK && fl_dataset_faults(pipeline->dataset) > 0)
        status =
            fl_fail(err, FL_ERR_BAD_SAMPLE,
                    "samples were left out, as logged above; faults met while listing: %" PRId64,
                    fl_dataset_faults(pipeline->dataset));
    fl_pipeline_destroy(&pipeline);
    return status;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const check_flags *f = flag_values;
    fl_recipe *recipe;
    FL_TRY(fl_recipe_load(operands->at, &recipe, err));
    fl_status status = print_recipe(recipe, err);
    if (status == FL_OK)
        status = print_instruction_set(err);
    if (status == FL_OK && (fl_source_name(&recipe->source) || f->files))
        status = check_dataset(&recipe, f->files, err);
    else if (status == FL_OK)
        fl_print("The recipe names no dataset; give --data to check one too.");
    fl_recipe_destroy(&recipe);
    return status;
}

const fl_command fl_command_check = {
    .name = "check",
    .operands = "RECIPE",
    .summary = "Validate a recipe, and print its stages with their shapes and devices.\n"
               "If it has a dataset, list that too and make the first batch.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const check_flags){0},
    .flags_size = sizeof(check_flags),
    .run = run,
};
