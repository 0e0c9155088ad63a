/* Lists a source or opens its saved listing, and chooses the rows that the dataset keeps. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/dataset_private.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/parts/parts.h"
#include "pipeline/dataset/remote_listing.h"
#include "pipeline/dataset/selection/selection.h"
#include "pipeline/dataset/selection/values.h"
#include "pipeline/dataset/sizes/image_sizes.h"
#include "pipeline/support/thread.h"
#include "pipeline/support/url.h"

/* Each step sees the dataset as those before it have left it. */
static fl_status select_rows(fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    static fl_selection_step *const steps[] = {fl_select_where, fl_select_groups,
                                               fl_select_samples};
    for (size_t i = 0; i < FL_COUNT(steps); i++) {
        fl_buffer rows = {0};
        fl_status status = steps[i](dataset, dataset->opts, log, &rows, err);
        if (status == FL_OK && rows.size > 0) {
            fl_buffer earlier = dataset->selected_rows;
            dataset->selected_rows = rows;
            dataset->selection = (fl_selection){.count = (int64_t)(rows.size / sizeof(int64_t)),
                                                .rows = (const int64_t *)rows.data};
            rows = earlier;
        }
        fl_buffer_free(&rows);
        /* Damaged values read as blanks, which would be the wrong thing to complain of. */
        FL_TRY(fl_listing_check_damage(&dataset->listing, err));
        FL_TRY(status);
    }
    return FL_OK;
}

/* Making a listing */

typedef struct {
    const fl_source_opts *opts;
    fl_log_recorder recorder;
    bool is_for_saving; /* its paths must then hold in any working folder */
    fl_builder builder;
    fl_parts *parts; /* the builder points into them; or NULL */
    fl_listing view;
} listing_job;

static fl_status make_paths_absolute(fl_listing *view, fl_arena *arena, fl_error *err)
{
    for (int64_t i = 0; i < view->container_count; i++)
        FL_TRY(fl_local_make_absolute(&view->containers[i].path, arena, err));
    for (fl_listing_column *c = view->columns; c < view->columns + view->column_count; c++)
        if (c->encoding == FL_ENCODING_FILE || c->encoding == FL_ENCODING_DERIVED)
            FL_TRY(fl_local_make_absolute(&c->root, arena, err));
    return FL_OK;
}

/* A run reads only the sizes of the samples that it keeps, but a saved listing serves any split. */
static fl_status list_sizes(listing_job *job, const fl_log *log, fl_error *err)
{
    fl_builder *builder = &job->builder;
    fl_dataset listed = {.opts = job->opts, .selection.count = (int64_t)fl_builder_size(builder)};
    fl_builder_view(builder, &listed.listing);
    if (job->parts)
        fl_parts_describe(job->parts, &listed.listing);
    fl_status status = job->is_for_saving ? FL_OK : select_rows(&listed, &(fl_log){0}, err);
    if (status == FL_OK)
        status = fl_image_sizes_list(&listed, job->parts, builder, log, err);
    fl_buffer_free(&listed.selected_rows);
    return status;
}

static fl_status fill_builder(listing_job *job, fl_path_kind kind, const fl_log *log, fl_error *err)
{
    fl_builder *builder = &job->builder;
    FL_TRY(fl_source_add_selectors(job->opts, &builder->arena, &builder->opts, err));
    if (job->opts->part_count > 0)
        FL_TRY(fl_parts_list(builder, log, &job->parts, err));
    else
        FL_TRY(fl_layouts_list(builder, kind, log, err));
    fl_dataset listed = {.opts = job->opts, .selection.count = (int64_t)fl_builder_size(builder)};
    fl_builder_view(builder, &listed.listing);
    FL_TRY(fl_values_keep_selectors(&listed, job->opts, builder, log, err));
    return job->opts->needs_sizes ? list_sizes(job, log, err) : FL_OK;
}

/* Lists the source, and describes it in `job->view`. */
static fl_status list_source(listing_job *job, fl_path_kind kind, fl_error *err)
{
    fl_builder *builder = &job->builder;
    fl_listing *view = &job->view;
    fl_log_recorder *recorder = &job->recorder;
    FL_TRY(fill_builder(job, kind, &recorder->log, err));
    fl_builder_view(builder, view);
    if (job->parts)
        fl_parts_describe(job->parts, view);
    view->notes = (fl_texts){recorder->lines.count, recorder->lines.at};
    view->warnings = (fl_texts){recorder->warnings.count, recorder->warnings.at};
    FL_TRY(fl_fingerprint_find(view, job->opts->storage, (fl_selection){.count = view->size},
                               &view->fingerprint, &view->former_fingerprint, err));
    fl_source_opts recorded = *job->opts;
    if (job->is_for_saving) {
        recorded.format = builder->format;
        FL_TRY(fl_listing_check_for_secrets(view, err));
        FL_TRY(make_paths_absolute(view, &builder->arena, err));
    }
    return fl_source_record(&recorded, job->is_for_saving, &builder->arena, &view->options, err);
}

static void end_job(listing_job *job)
{
    fl_builder_free(&job->builder);
    fl_parts_destroy(&job->parts);
    fl_log_recorder_free(&job->recorder);
}

/* To whoever opens a dataset, a path that leads nowhere or a damaged listing is a wrong value. */
static fl_status fail_on(const char *path, fl_error *err)
{
    if (err->status == FL_ERR_MISSING || err->status == FL_ERR_MISMATCH)
        err->status = FL_ERR_VALUE;
    return fl_error_context(err, "%s", path);
}

static fl_status write_view(void *view, int descriptor, fl_error *err)
{
    return fl_listing_write(view, descriptor, err);
}

static fl_status recognise_source(const fl_source_opts *opts, fl_path_kind *kind,
                                  fl_source_format *table, fl_error *err)
{
    *table = FL_SOURCE_AUTO;
    return opts->part_count > 0 ? fl_parts_recognise(opts, kind, err)
                                : fl_layouts_recognise_format(opts, kind, table, err);
}

/* Before the source is listed, which may take minutes. */
static fl_status check_destination(const char *file, fl_error *err)
{
    fl_object_info info;
    fl_path_kind kind;
    if (fl_is_url(file))
        return fl_fail(err, FL_ERR_VALUE, "save the listing as a local file, and then upload that");
    if (fl_storage_describe(NULL, file, &info, err) == FL_OK &&
        (info.kind != FL_OBJECT_FILE || info.size > 0) &&
        (fl_layouts_recognise(&(fl_source_opts){.path = file}, &kind, err) != FL_OK ||
         kind != FL_PATH_LISTING))
        return fl_fail(err, FL_ERR_VALUE, "it exists and is not a listing, so it is left alone");
    return fl_local_check_folder(file, err);
}

fl_status fl_dataset_save_listing(const fl_source_opts *opts, const fl_log *log, const char *file,
                                  fl_error *err)
{
    if (check_destination(file, err) != FL_OK)
        return fail_on(file, err);
    fl_path_kind kind;
    fl_source_format table;
    if (recognise_source(opts, &kind, &table, err) != FL_OK)
        return fail_on(fl_source_name(opts), err);
    if (kind == FL_PATH_LISTING)
        return fl_fail(err, FL_ERR_VALUE, "%s is a listing already; name the dataset itself",
                       opts->path);
    listing_job job = {.opts = opts, .is_for_saving = true, .builder.format = table};
    fl_log_recorder_init(&job.recorder, log);
    fl_status status = FL_OK;
    if (list_source(&job, kind, err) != FL_OK)
        status = fail_on(fl_source_name(opts), err);
    else if (fl_local_replace(file, write_view, &job.view, err) != FL_OK)
        status = fail_on(file, err);
    end_job(&job);
    return status;
}

/* Opening */

typedef struct {
    const fl_source_opts *opts;
    const fl_log *log;
    fl_path_kind kind;
    fl_source_format table;
    bool was_listed_here; /* and not by another daemon of the run */
} source_to_list;

static fl_status list_and_write(void *context, int descriptor, fl_error *err)
{
    source_to_list *source = context;
    listing_job job = {.opts = source->opts, .builder.format = source->table};
    fl_log_recorder_init(&job.recorder, source->log);
    source->was_listed_here = true;
    fl_status status = list_source(&job, source->kind, err);
    if (status == FL_OK)
        status = fl_listing_write(&job.view, descriptor, err);
    end_job(&job);
    return status;
}

static fl_status open_in_memory(fl_dataset *dataset, source_to_list *source, int descriptor,
                                fl_error *err)
{
    fl_mapped_file mapping;
    FL_TRY(fl_local_fill_once(descriptor, list_and_write, source, err));
    FL_TRY(fl_local_map_sealed(descriptor, &mapping, err));
    return fl_listing_open(&mapping, "in memory", &dataset->listing, err);
}

static fl_status open_unshared(fl_dataset *dataset, source_to_list *source, fl_error *err)
{
    int descriptor;
    FL_TRY(fl_local_create_in_memory(&descriptor, err));
    fl_status status = open_in_memory(dataset, source, descriptor, err);
    fl_close(&descriptor);
    return status;
}

/* A run's daemons have one recipe, but a file that it names, such as the classes', may have been
 * edited between their starts. */
static fl_status compare_options(const fl_dataset *dataset, bool *are_equal, fl_error *err)
{
    fl_arena arena = {0};
    fl_texts own = {0}, listed = dataset->listing.options;
    fl_status status = fl_source_record(dataset->opts, false, &arena, &own, err);
    *are_equal = own.count == listed.count;
    for (int i = 0; *are_equal && i < own.count; i++)
        *are_equal = strcmp(own.at[i], listed.at[i]) == 0;
    fl_arena_free(&arena);
    return status;
}

static void repeat_warnings(const fl_listing *listing, const fl_log *log)
{
    for (int i = 0; i < listing->warnings.count; i++)
        fl_log_warning(log, "%s", listing->warnings.at[i]);
}

static fl_status open_saved(fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = dataset->opts;
    fl_listing *listing = &dataset->listing;
    fl_mapped_file mapping;
    dataset->is_saved = true;
    FL_TRY(fl_is_url(opts->path) ? fl_remote_listing_map(opts, &mapping, err)
                                 : fl_local_map(opts->path, &mapping, err));
    FL_TRY(fl_listing_open(&mapping, opts->path, listing, err));
    FL_TRY(fl_source_check_record(opts, listing->options, listing->classes, err));
    FL_TRY(fl_parts_check_record(opts, listing, err));
    for (int i = 0; i < listing->notes.count; i++)
        fl_log_line(log, "%s: when it was made: %s", opts->path, listing->notes.at[i]);
    repeat_warnings(listing, log);
    return FL_OK;
}

/* Even a source that is listed already has to be there. During an outage the start then fails and
 * is tried again, where otherwise every sample would seem to be missing. */
static fl_status open_listing(fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = dataset->opts;
    fl_listing *listing = &dataset->listing;
    source_to_list source = {.opts = opts, .log = log};
    FL_TRY(recognise_source(opts, &source.kind, &source.table, err));
    if (source.kind == FL_PATH_LISTING)
        return open_saved(dataset, log, err);
    if (!opts->run_listing)
        return open_unshared(dataset, &source, err);
    bool are_equal;
    FL_TRY(open_in_memory(dataset, &source, opts->run_listing, err));
    FL_TRY(compare_options(dataset, &are_equal, err));
    if (!are_equal) {
        fl_listing_close(listing);
        return open_unshared(dataset, &source, err);
    }
    if (!source.was_listed_here)
        repeat_warnings(listing, log);
    const fl_container *first = listing->container_count > 0 ? listing->containers : NULL;
    if (first && first->type->read &&
        fl_storage_describe(opts->storage, first->path, &(fl_object_info){0}, err) != FL_OK)
        return fl_error_context(err, "%s %s", first->type->noun, first->path);
    return FL_OK;
}

/* The order depends on the sizes. So a run does not resume, and two hosts do not serve one run, if
 * a file has been mended or replaced in between. */
static fl_status rely_on_sizes(fl_dataset *dataset, fl_error *err)
{
    if (dataset->size_column == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the sampler needs the images' sizes, but the listing was made without "
                       "them, or with another decode.exif; make it again with `feedline index` and "
                       "this recipe");
    dataset->fingerprint = dataset->former_fingerprint = fl_fingerprint_add_column(
        dataset->fingerprint, &dataset->listing, dataset->selection, dataset->size_column);
    return FL_OK;
}

static fl_status check_pair_source(const fl_dataset *dataset, int field, fl_error *err)
{
    fl_field_source source = dataset->field_sources[field];
    if (!source.key && dataset->listing.columns[source.column].encoding != FL_ENCODING_TEXT)
        return FL_OK;
    fl_error_name_field(err, &dataset->opts->fields[field]);
    if (source.key)
        return fl_error_append(err, ", but an image or a mask cannot lie under the key '%s'",
                               source.key);
    return fl_error_append(err, ", whose files were not listed; declare the field when you make "
                                "the listing with `feedline index`");
}

static fl_status open_dataset(fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = dataset->opts;
    const fl_listing *listing = &dataset->listing;
    FL_TRY(open_listing(dataset, log, err));
    for (int i = 0; i < opts->field_count; i++) {
        dataset->field_sources[i] = fl_dataset_find_field(listing, &opts->fields[i]);
        if (dataset->field_sources[i].column == FL_NO_COLUMN) {
            fl_error_name_field(err, &opts->fields[i]);
            return fl_dataset_refuse_column(dataset, err);
        }
        if (opts->fields[i].is_pair)
            FL_TRY(check_pair_source(dataset, i, err));
    }
    dataset->selection = (fl_selection){.count = listing->size};
    dataset->fingerprint = listing->fingerprint;
    dataset->former_fingerprint = listing->former_fingerprint;
    FL_TRY(select_rows(dataset, log, err));
    if (dataset->selection.rows)
        FL_TRY(fl_fingerprint_find(listing, opts->storage, dataset->selection,
                                   &dataset->fingerprint, &dataset->former_fingerprint, err));
    FL_TRY(fl_parts_mix(dataset, opts, dataset->mixture, &dataset->mixed_count, err));
    for (const fl_mixed_part *part = dataset->mixture;
         part < dataset->mixture + dataset->mixed_count; part++)
        dataset->fingerprint =
            fl_fingerprint_add_share(dataset->fingerprint, part->end, part->share);
    if (listing->part_count > 0) /* which release 0.1.0 did not have */
        dataset->former_fingerprint = dataset->fingerprint;
    dataset->size_column = FL_MAX(fl_image_sizes_find_column(listing, opts), 0);
    if (opts->needs_sizes)
        FL_TRY(rely_on_sizes(dataset, err));
    return fl_listing_check_damage(listing, err);
}

fl_status fl_dataset_open(const fl_source_opts *opts, const fl_log *log, fl_dataset **dataset,
                          fl_error *err)
{
    assert(fl_source_name(opts) && opts->field_count <= FL_MAX_DECLARED_FIELDS);
    if (!(*dataset = calloc(1, sizeof **dataset)))
        return fl_fail_memory(err);
    (*dataset)->opts = opts;
    if (open_dataset(*dataset, log, err) == FL_OK)
        return FL_OK;
    fl_dataset_destroy(dataset);
    return fail_on(fl_source_name(opts), err);
}

void fl_dataset_destroy(fl_dataset **dataset)
{
    if (!*dataset)
        return;
    fl_listing_close(&(*dataset)->listing);
    fl_buffer_free(&(*dataset)->selected_rows);
    free(*dataset);
    *dataset = NULL;
}
