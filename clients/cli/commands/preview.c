/* `feedline preview`: makes batches in this process, and draws their images on a contact sheet. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "clients/cli/address_flags.h"
#include "clients/cli/pipelines.h"
#include "clients/cli/preview/image_file.h"
#include "clients/cli/preview/overlay.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/inspect/dry_run.h"
#include "pipeline/support/text.h"

enum { USUAL_COUNT = 24, USUAL_COUNT_WITH_DRAWS = 4, MAX_COUNT = 4096, MAX_DRAWS = 64 };
enum { USUAL_SIZE = 256, USUAL_SIZE_WITH_OBJECTS = 384 };

typedef struct {
    fl_address_flags address;
    const char *output, *captions, *bands;
    int64_t draws, size, view, parent;
} preview_flags;

static const fl_flag flags[] = {
    FL_FLAG(preview_flags, output, TEXT, .letter = 'o', .value = "FILE",
            .help = "the PNG or JPEG to write"),
    FL_ADDRESS_FLAGS,
    FL_FLAG(fl_address_flags, count, COUNT, .value = "N", .min = 1, .max = MAX_COUNT,
            .help = "how many positions; 24 by default, 4 with --draws, or the batch of --at"),
    FL_FLAG(preview_flags, draws, COUNT, .value = "N", .min = 1, .max = MAX_DRAWS,
            .help = "show each sample in a row, as augmented in N epochs starting from E"),
    FL_FLAG(preview_flags, size, COUNT, .value = "PIXELS", .min = 16, .max = FL_MAX_SIDE,
            .help = "the largest side of an image on the sheet; 256 by default, or 384 with boxes"),
    FL_FLAG(preview_flags, view, COUNT, .value = "V", .max = FL_MAX_VIEWS - 1,
            .help = "which of a recipe's views to show; 0 by default"),
    FL_FLAG(preview_flags, captions, TEXT, .value = "FIELDS",
            .help = "the text fields to show, separated by commas; by default the captions"),
    FL_FLAG(preview_flags, bands, TEXT, .value = "R,G,B",
            .help =
                "the three channels to show, or one to show as gray; by default the first three"),
    FL_FLAG(preview_flags, parent, COUNT, .value = "PID", .min = 1, .max = INT_MAX),
    {0},
};

typedef struct {
    const fl_pipeline *pipeline;
    preview_flags flags; /* with the defaults filled in */
    fl_field_set fields;
    int captions[FL_MAX_FIELDS], caption_count; /* their positions in the schema */
    int bands[FL_RGB];                          /* those of --bands */
    fl_sheet sheet;
    fl_job *job; /* the latest batch */
    fl_buffer batch, image;
    uint64_t positions[MAX_COUNT]; /* of the images, in the first epoch */
} preview;

/* Choosing what to show */

/* The size that all the images of the view that is shown fit in, or {0, 0} if some size in the
 * batch depends on the image. */
static fl_size shared_size(const preview *p, fl_slice slice)
{
    fl_size sizes[FL_MAX_OUTPUTS], largest = {0, 0};
    if (fl_pipeline_shared_sizes(p->pipeline, slice, sizes))
        for (int64_t i = p->flags.view; i < p->pipeline->outputs; i += p->pipeline->views)
            largest = fl_size_union(largest, sizes[i]);
    return largest;
}

/* The whole batch around the address, since some stages draw once for a batch. As in `explain`,
 * the first epoch's batches begin at --start. */
static fl_slice batch_around(const preview *p, fl_draw_key address)
{
    uint64_t size = (uint64_t)p->flags.address.batch_size;
    uint64_t origin =
        address.epoch == (uint64_t)p->flags.address.epoch ? (uint64_t)p->flags.address.start : 0;
    uint64_t start = address.position - (address.position - origin) % size;
    fl_slice slice = {address.seed, address.epoch, start, size};
    /* Without padding, images of differing sizes reach a trainer one at a time. */
    bool is_padded = fl_padding_is_on(&p->pipeline->recipe->format.padding);
    return (is_padded || shared_size(p, slice).width > 0) &&
                   fl_sampler_check_slice(&p->pipeline->sampler, slice, &(fl_error){0}) == FL_OK
               ? slice
               : (fl_slice){address.seed, address.epoch, address.position, 1};
}

/* Where one of the first epoch's images comes `draw` epochs later. */
static fl_draw_key address_of(const preview *p, int image, int draw)
{
    const fl_sampler *sampler = &p->pipeline->sampler;
    fl_draw_key address = {(uint64_t)p->flags.address.seed, (uint64_t)p->flags.address.epoch,
                           p->positions[image]};
    int64_t index = fl_sampler_pick(sampler, address);
    address.epoch += draw;
    if (draw > 0)
        address.position = fl_sampler_find(sampler, address, index);
    return address;
}

/* Room for the largest image, if the recipe fixes their sizes. */
static fl_size cell_size(const preview *p, int cells)
{
    fl_size room = {(int)p->flags.size, (int)p->flags.size}, largest = {0, 0};
    for (int cell = 0; cell < cells; cell++) {
        fl_draw_key address = address_of(p, cell / (int)p->flags.draws, cell % (int)p->flags.draws);
        fl_size size = shared_size(p, batch_around(p, address));
        if (size.width == 0)
            return room;
        largest = fl_size_union(largest, size);
    }
    return fl_sheet_fit(largest, room);
}

static fl_status complete_flags(preview_flags *f, const fl_pipeline *pipeline, fl_error *err)
{
    FL_TRY(fl_address_flags_resolve(&f->address, pipeline, err));
    if (f->address.start >= pipeline->length)
        return fl_fail(
            err, FL_ERR_VALUE, "%s is %" PRId64 ", but an epoch has only %" PRId64 " positions",
            f->address.at ? "the position of --at" : "--start", f->address.start, pipeline->length);
    if (f->view >= pipeline->views)
        return fl_fail(err, FL_ERR_VALUE, "--view is %" PRId64 ", but the recipe's last view is %d",
                       f->view, pipeline->views - 1);
    if (f->draws > 1 && !fl_sampler_is_permutation(&pipeline->sampler))
        return fl_fail(err, FL_ERR_VALUE,
                       "--draws needs every sample in every epoch; add --set 'sampler={}'");
    if (f->size == 0)
        f->size = fl_dataset_annotations(pipeline->dataset) ? USUAL_SIZE_WITH_OBJECTS : USUAL_SIZE;
    if (f->address.count == 0)
        f->address.count = f->draws > 1 ? USUAL_COUNT_WITH_DRAWS : USUAL_COUNT;
    return FL_OK;
}

/* Passes over the padding after buckets' remainders, and lowers the count to what there is. */
static fl_status choose_positions(preview *p, fl_error *err)
{
    fl_address_flags *f = &p->flags.address;
    fl_draw_key at = {(uint64_t)f->seed, (uint64_t)f->epoch, (uint64_t)f->start};
    int64_t wanted = FL_MIN(f->count, MAX_COUNT);
    for (f->count = 0; f->count < wanted && at.position < (uint64_t)p->pipeline->length;
         at.position++)
        if (!fl_sampler_is_padding(&p->pipeline->sampler, at))
            p->positions[f->count++] = at.position;
    if (f->count == 0)
        return fl_fail(err, FL_ERR_VALUE, "the epoch has only padding from position %" PRId64,
                       f->start);
    return FL_OK;
}

static void add_caption(preview *p, int field)
{
    if (!fl_field_set_has(p->fields, field))
        p->captions[p->caption_count++] = field;
    p->fields |= (fl_field_set)1 << field;
}

/* Without --captions: the declared texts, or else a column with a caption's usual name. */
static fl_status choose_fields(preview *p, fl_error *err)
{
    static const char *const usual_names[] = {"caption", "text", NULL};
    const fl_schema *schema = &p->pipeline->schema;
    p->fields = fl_row_needed_fields(schema);
    const char *names[FL_MAX_FIELDS + 1] = {0};
    int texts[FL_MAX_FIELDS], count = 0;
    for (int i = 0; i < schema->count; i++) {
        if (strcmp(schema->fields[i].type->name, "text") != 0)
            continue;
        names[count] = schema->fields[i].name;
        texts[count++] = i;
        if (!p->flags.captions && schema->fields[i].is_declared)
            add_caption(p, i);
    }
    for (const char *const *name = usual_names; *name && !p->flags.captions; name++)
        if (p->caption_count == 0 && fl_text_find(*name, names) >= 0)
            add_caption(p, texts[fl_text_find(*name, names)]);

    char given[FL_MAX_FIELDS * FL_MAX_FIELD_NAME];
    snprintf(given, sizeof given, "%s", p->flags.captions ? p->flags.captions : "");
    for (char *rest = given, *name; (name = strtok_r(rest, ",", &rest));) {
        int at = fl_text_find(name = fl_text_trim(name), names);
        if (at < 0) {
            fl_fail(err, FL_ERR_VALUE, "--captions names '%s', which is no field of text", name);
            return fl_text_suggest(err, name, names);
        }
        add_caption(p, texts[at]);
    }
    return FL_OK;
}

static fl_status choose_bands(preview *p, fl_error *err)
{
    if (!p->flags.bands)
        return FL_OK;
    int channels = p->pipeline->recipe->format.decode->channels, count = 0;
    char given[64];
    bool is_sound = snprintf(given, sizeof given, "%s", p->flags.bands) < (int)sizeof given;
    for (char *rest = given; rest && is_sound; count++) {
        int64_t band;
        is_sound = count < FL_RGB && fl_text_to_count(fl_text_trim(strsep(&rest, ",")), &band) &&
                   band < channels;
        for (int color = count; is_sound && color < FL_RGB; color++)
            p->bands[color] = (int)band;
    }
    if (is_sound && fl_is_grey_or_rgb(count))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "--bands is '%s', but takes one or three of the batch's channels, from 0 to %d",
                   p->flags.bands, channels - 1);
}

/* Filling the sheet */

/* The name of the sample's class, or else of its file. With masks, a class is only a subfolder. */
static const char *name_of(const fl_dataset *dataset, int64_t index, char path[PATH_MAX])
{
    fl_texts classes = fl_dataset_classes(dataset);
    int64_t label = FL_NO_LABEL;
    if (fl_dataset_label_format(dataset).columns == 0)
        fl_dataset_label(dataset, index, &label);
    bool has_masks = fl_dataset_find_column(dataset, FL_COLUMN_MASK) != FL_NO_COLUMN;
    if (label >= 0 && label < classes.count && !has_masks)
        return classes.at[label];
    return basename(fl_dataset_path(dataset, index, path, PATH_MAX));
}

/* A further image has its field's name under it, and a mask the labels that it holds. */
static fl_status title_partner(preview *p, int cell, const fl_field *field, const bool *is_present,
                               fl_error *err)
{
    char text[1024] = ""; /* more than a title has room for */
    for (int label = 0, used = 0; label <= FL_MAX_MASK_LABEL && used < (int)sizeof text; label++)
        if (is_present[label])
            used += snprintf(text + used, sizeof text - used, "%d ", label);
    if (fl_field_is_mask(field))
        return fl_sheet_title(&p->sheet, cell, text, field->is_declared ? field->name : "", err);
    if (fl_field_scale(field) > 1)
        snprintf(text, sizeof text, "x%d", fl_field_scale(field));
    return fl_sheet_title(&p->sheet, cell, field->name, text, err);
}

static fl_status draw_image(preview *p, int cell, fl_shown_row row, int raster, fl_error *err)
{
    const fl_pipeline *pipeline = p->pipeline;
    bool is_present[FL_MAX_MASK_LABEL + 1] = {0};
    fl_patch image;
    fl_rect place;
    FL_TRY(fl_row_image(row, raster, &p->image, &image, is_present, err));
    FL_TRY(fl_sheet_place(&p->sheet, cell, pipeline->config.kernels, &image, &place, err));
    const fl_field *field = &pipeline->schema.fields[pipeline->rasters[raster]];
    return raster == 0 ? fl_overlay_objects(&p->sheet, place, row, err)
                       : title_partner(p, cell, field, is_present, err);
}

/* It has a cell for each raster field, from `cell` on. */
static fl_status draw_sample(preview *p, int cell, fl_draw_key address, fl_error *err)
{
    fl_slice slice = batch_around(p, address);
    if (!p->job || !fl_slice_equal(p->job->slice, slice)) {
        fl_job_destroy(&p->job);
        FL_TRY(fl_dry_run_fields(p->pipeline, slice, p->fields, &p->batch, &p->job, err));
    }
    fl_shown_row row = {p->job, (int)p->flags.view, (int)(address.position - slice.start),
                        p->flags.bands ? p->bands : NULL};
    char path[PATH_MAX], note[64];
    snprintf(note, sizeof note, "%" PRIu64 " : %" PRIu64, address.epoch, address.position);
    fl_batch_row state = p->job->rows[row.row];
    if (!state.valid)
        return fl_sheet_title(&p->sheet, cell, "(bad sample)", note, err);
    FL_TRY(fl_sheet_title(&p->sheet, cell, name_of(p->pipeline->dataset, state.index, path), note,
                          err));
    for (int raster = 0; raster < p->pipeline->raster_count; raster++)
        FL_TRY(draw_image(p, cell + raster, row, raster, err));
    for (int i = 0; i < p->caption_count; i++)
        FL_TRY(fl_sheet_caption(&p->sheet, cell, i, p->pipeline->schema.fields[p->captions[i]].name,
                                fl_row_text(row, p->captions[i]), err));
    return FL_OK;
}

static fl_status make_sheet(preview *p, fl_image_file_format format, fl_error *err)
{
    FL_TRY(complete_flags(&p->flags, p->pipeline, err));
    FL_TRY(choose_positions(p, err));
    FL_TRY(choose_fields(p, err));
    FL_TRY(choose_bands(p, err));
    int count = (int)p->flags.address.count, draws = (int)p->flags.draws, samples = count * draws;
    /* A sheet half again as wide as it is high suits a screen. */
    int span = p->pipeline->raster_count;
    int across = draws > 1 ? draws : (int)FL_MAX(lround(sqrt(1.5 * count / span)), 1);
    fl_sheet_layout layout = {samples * span, across * span, cell_size(p, samples), span,
                              p->caption_count};
    FL_TRY(fl_sheet_init(&p->sheet, layout, err));
    for (int i = 0; i < samples; i++) {
        int draw = i / count, image = i % count; /* epoch by epoch, to make each batch once */
        FL_TRY(draw_sample(p, (image * draws + draw) * span, address_of(p, image, draw), err));
        fl_log_progress(&fl_terminal, "drawing", i + 1, samples);
    }
    FL_TRY(fl_sheet_finish(&p->sheet, &fl_terminal, err));
    FL_TRY(fl_image_file_write(&p->sheet.pixels, format, p->flags.output, err));
    if (!p->flags.parent)
        fl_log_line(&fl_terminal, "drew %d image%s in %s", samples, samples == 1 ? "" : "s",
                    p->flags.output);
    return FL_OK;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    preview p = {.flags = *(const preview_flags *)flag_values};
    if (!p.flags.output)
        return fl_fail(err, FL_ERR_VALUE, "say where the sheet goes, as in -o sheet.png");
    fl_image_file_format format;
    FL_TRY(fl_image_file_format_of(p.flags.output, &format, err));
    fl_pipeline *pipeline;
    FL_TRY(p.flags.parent
               ? fl_pipeline_load_for_loader(operands->at, (pid_t)p.flags.parent, &pipeline, err)
               : fl_pipeline_load(operands->at, 0, &pipeline, err));
    p.pipeline = pipeline;
    fl_status status = make_sheet(&p, format, err);
    fl_job_destroy(&p.job);
    fl_buffer_free(&p.batch);
    fl_buffer_free(&p.image);
    fl_sheet_free(&p.sheet);
    fl_pipeline_destroy(&pipeline);
    return status;
}

const fl_command fl_command_preview = {
    .name = "preview",
    .operands = "RECIPE -o FILE",
    .summary = "Draw a contact sheet of augmented samples, with `normalize` undone.\n"
               "Under each image are its class, its EPOCH : POSITION and its captions.\n"
               "Boxes, instance masks and keypoints are drawn on the image. Its segmentation\n"
               "mask and paired images are drawn beside it.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const preview_flags){FL_ADDRESS_DEFAULTS, .draws = 1},
    .flags_size = sizeof(preview_flags),
    .run = run,
};
