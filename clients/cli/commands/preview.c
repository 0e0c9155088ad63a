#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "clients/cli/pipelines.h"
#include "clients/cli/place.h"
#include "clients/cli/sheet.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/cli/unpack.h"
#include "pipeline/inspect/dry_run.h"

enum { USUAL_COUNT = 24, USUAL_COUNT_WITH_DRAWS = 4, MAX_COUNT = 4096, MAX_DRAWS = 64 };

typedef struct {
    fl_place_flags place;
    const char *output;
    int64_t draws, size, view;
} preview_flags;

static const fl_flag flags[] = {
    FL_FLAG(preview_flags, output, TEXT, .letter = 'o', .value = "FILE",
            .help = "the PNG to write"),
    FL_PLACE_FLAGS,
    FL_FLAG(fl_place_flags, count, COUNT, .value = "N", .min = 1, .max = MAX_COUNT,
            .help = "how many positions; 24 by default, 4 with --draws, or the batch of --at"),
    FL_FLAG(preview_flags, draws, COUNT, .value = "N", .min = 1, .max = MAX_DRAWS,
            .help = "a row for each picture, as it comes in N epochs from E on"),
    FL_FLAG(preview_flags, size, COUNT, .value = "PIXELS", .min = 16, .max = FL_MAX_SIDE,
            .help = "the longest side that a picture shows at; 256 by default"),
    FL_FLAG(preview_flags, view, COUNT, .value = "V", .max = FL_MAX_VIEWS - 1,
            .help = "which of a recipe's views to show; 0 by default"),
    {0},
};

typedef struct {
    const fl_pipeline *pipeline;
    preview_flags f; /* with the defaults filled in */
    fl_sheet sheet;
    fl_job *job; /* the latest batch */
    fl_buffer batch, image;
} preview;

/* Of the view that is shown; {0, 0} unless every tensor of the batch has a fixed size. */
static fl_size shared_size(const preview *p, fl_slice slice)
{
    fl_size sizes[FL_MAX_OUTPUTS];
    return fl_pipeline_shared_sizes(p->pipeline, slice, sizes) ? sizes[p->f.view] : (fl_size){0, 0};
}

/* The whole batch around the address, since some stages draw once for a batch. As in `explain`,
 * the first epoch's batches begin at --start. */
static fl_slice batch_around(const preview *p, fl_draw_key address)
{
    uint64_t size = (uint64_t)p->f.place.batch_size;
    uint64_t origin = address.epoch == (uint64_t)p->f.place.epoch ? (uint64_t)p->f.place.start : 0;
    uint64_t start = address.position - (address.position - origin) % size;
    fl_slice slice = {address.seed, address.epoch, start, size};
    /* Images of differing sizes reach a trainer one at a time. */
    return shared_size(p, slice).width > 0
               ? slice
               : (fl_slice){address.seed, address.epoch, address.position, 1};
}

/* Where the image that has `position` in the first epoch comes `draw` epochs later. */
static fl_draw_key address_of(const preview *p, int64_t position, int draw)
{
    const fl_sampler *sampler = &p->pipeline->sampler;
    fl_draw_key address = {(uint64_t)p->f.place.seed, (uint64_t)p->f.place.epoch,
                           (uint64_t)position};
    int64_t index = fl_sampler_pick(sampler, address);
    address.epoch += draw;
    if (draw > 0)
        address.position = fl_sampler_find(sampler, address, index);
    return address;
}

/* The class, or else the file. */
static const char *name_of(const fl_dataset *dataset, int64_t index, char path[PATH_MAX])
{
    fl_texts classes = fl_dataset_classes(dataset);
    int64_t label = FL_NO_LABEL;
    if (fl_dataset_label_format(dataset).columns == 0)
        fl_dataset_label(dataset, index, &label);
    if (label >= 0 && label < classes.count)
        return classes.at[label];
    return basename(fl_dataset_path(dataset, index, path, PATH_MAX));
}

static fl_status draw_cell(preview *p, int cell, fl_draw_key address, fl_error *err)
{
    fl_slice slice = batch_around(p, address);
    if (!p->job || !fl_slice_equal(p->job->slice, slice)) {
        fl_job_destroy(&p->job);
        FL_TRY(fl_dry_run_slice(p->pipeline, slice, &p->batch, &p->job, err));
    }
    int row = (int)(address.position - slice.start);
    fl_patch image;
    FL_TRY(fl_unpack_row(p->job, (int)p->f.view, row, &p->image, &image, err));
    FL_TRY(fl_sheet_place(&p->sheet, cell, p->pipeline->config.kernels, &image, err));
    char path[PATH_MAX], note[64];
    snprintf(note, sizeof note, "%" PRIu64 " : %" PRIu64, address.epoch, address.position);
    fl_batch_row state = p->job->rows[row];
    fl_sheet_caption(
        &p->sheet, cell,
        state.valid ? name_of(p->pipeline->dataset, state.index, path) : "(bad sample)", note);
    return FL_OK;
}

/* Room for the largest image, if the recipe fixes their sizes. */
static fl_size cell_size(const preview *p, int cells)
{
    fl_size room = {(int)p->f.size, (int)p->f.size}, largest = {0, 0};
    for (int cell = 0; cell < cells; cell++) {
        fl_draw_key address =
            address_of(p, p->f.place.start + cell / p->f.draws, cell % (int)p->f.draws);
        fl_size size = shared_size(p, batch_around(p, address));
        if (size.width == 0)
            return room;
        largest = (fl_size){FL_MAX(largest.height, size.height), FL_MAX(largest.width, size.width)};
    }
    return fl_sheet_fit(largest, room);
}

static fl_status complete_flags(preview_flags *f, const fl_pipeline *pipeline, fl_error *err)
{
    FL_TRY(fl_place_resolve(&f->place, pipeline, err));
    if (f->place.start >= pipeline->length)
        return fl_fail(
            err, FL_ERR_VALUE, "%s is %" PRId64 ", but an epoch has only %" PRId64 " positions",
            f->place.at ? "the position of --at" : "--start", f->place.start, pipeline->length);
    if (f->view >= pipeline->views)
        return fl_fail(err, FL_ERR_VALUE, "--view is %" PRId64 ", but the recipe's last view is %d",
                       f->view, pipeline->views - 1);
    if (f->draws > 1 && !fl_sampler_is_permutation(&pipeline->sampler))
        return fl_fail(err, FL_ERR_VALUE,
                       "--draws needs every sample in every epoch; add --set 'sampler={}'");
    if (f->place.count == 0)
        f->place.count = f->draws > 1 ? USUAL_COUNT_WITH_DRAWS : USUAL_COUNT;
    f->place.count = FL_MIN(f->place.count, FL_MIN(pipeline->length - f->place.start, MAX_COUNT));
    return FL_OK;
}

static fl_status make_sheet(preview *p, fl_error *err)
{
    FL_TRY(complete_flags(&p->f, p->pipeline, err));
    int count = (int)p->f.place.count, draws = (int)p->f.draws, cells = count * draws;
    /* A sheet half again as wide as it is high suits a screen. */
    int columns = draws > 1 ? draws : (int)lround(sqrt(1.5 * count));
    FL_TRY(fl_sheet_init(&p->sheet, cells, columns, cell_size(p, cells), err));
    for (int i = 0; i < cells; i++) {
        int draw = i / count, image = i % count; /* epoch by epoch, to make each batch once */
        FL_TRY(
            draw_cell(p, image * draws + draw, address_of(p, p->f.place.start + image, draw), err));
        fl_log_progress(&fl_terminal, "drawing", i + 1, cells);
    }
    FL_TRY(fl_sheet_write(&p->sheet, p->f.output, err));
    fl_log_line(&fl_terminal, "drew %d picture%s in %s", cells, cells == 1 ? "" : "s", p->f.output);
    return FL_OK;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    preview p = {.f = *(const preview_flags *)flag_values};
    if (!p.f.output)
        return fl_fail(err, FL_ERR_VALUE, "say where the sheet goes, as in -o sheet.png");
    fl_pipeline *pipeline;
    FL_TRY(fl_pipeline_load(operands->at, 0, &pipeline, err));
    p.pipeline = pipeline;
    fl_status status = make_sheet(&p, err);
    fl_job_destroy(&p.job);
    fl_buffer_free(&p.batch);
    fl_buffer_free(&p.image);
    fl_buffer_free(&p.sheet.memory);
    fl_pipeline_destroy(&pipeline);
    return status;
}

const fl_command fl_command_preview = {
    .name = "preview",
    .operands = "RECIPE -o FILE",
    .summary = "Draw a contact sheet of what trainers get, with `normalize` undone.\n"
               "Under each picture stand its class and its EPOCH : POSITION.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const preview_flags){FL_PLACE_DEFAULTS, .draws = 1, .size = 256},
    .flags_size = sizeof(preview_flags),
    .run = run,
};
