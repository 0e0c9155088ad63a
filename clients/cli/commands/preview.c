/* `feedline preview`: makes batches in this process, and draws their images on a contact sheet. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "clients/cli/address_flags.h"
#include "clients/cli/pipelines.h"
#include "clients/cli/sheet.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/inspect/dry_run.h"

enum { USUAL_COUNT = 24, USUAL_COUNT_WITH_DRAWS = 4, MAX_COUNT = 4096, MAX_DRAWS = 64 };

typedef struct {
    fl_address_flags address;
    const char *output;
    int64_t draws, size, view;
} preview_flags;

static const fl_flag flags[] = {
    FL_FLAG(preview_flags, output, TEXT, .letter = 'o', .value = "FILE",
            .help = "the PNG to write"),
    FL_ADDRESS_FLAGS,
    FL_FLAG(fl_address_flags, count, COUNT, .value = "N", .min = 1, .max = MAX_COUNT,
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
    preview_flags flags; /* with the defaults filled in */
    fl_sheet sheet;
    fl_job *job; /* the latest batch */
    fl_buffer batch, image;
    uint64_t positions[MAX_COUNT]; /* of the images, in the first epoch */
} preview;

/* From a row of a batch back to an image */

enum { RGB = 3 };

static float from_float16(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = ldexpf((float)(exponent > 0 ? 1024 + fraction : 2 * fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static float from_bfloat16(uint16_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
    return value;
}

static float value_at(const void *values, fl_dtype dtype, size_t index)
{
    switch (dtype) {
    case FL_FLOAT32:
        return ((const float *)values)[index];
    case FL_FLOAT16:
        return from_float16(((const uint16_t *)values)[index]);
    case FL_BFLOAT16:
        return from_bfloat16(((const uint16_t *)values)[index]);
    default:
        return ((const uint8_t *)values)[index];
    }
}

static uint8_t to_level(const fl_pack *pack, int channel, float value)
{
    if (pack->normalize)
        value = 255 * (value * pack->std[channel] + pack->mean[channel]);
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), 255));
}

/* Undoes the patches, the layout, the dtype and `normalize`. `image` is RGB, and lies in `memory`.
 */
static fl_status unpack_row(const fl_job *job, int view, int row, fl_buffer *memory,
                            fl_patch *image, fl_error *err)
{
    const fl_format *format = &job->pipeline->recipe->format;
    bool is_block = fl_format_has_patches(format) && !job->rows[row].valid;
    fl_size size = is_block ? fl_blank_patches_size(&format->patches) : job->sizes[view];
    FL_TRY(fl_buffer_patch(memory, fl_rect_whole(size), RGB, image, err));
    const void *values = fl_job_row(job, FL_MAIN_IMAGE, view, row);
    int channels = format->decode->channels;
    for (int y = 0; y < size.height; y++) {
        for (int x = 0; x < size.width; x++) {
            fl_pixel_place place = fl_pixel_place_of(&format->patches.patchify, format->pack.layout,
                                                     size, channels, y, x);
            for (int color = 0; color < RGB; color++) {
                int channel = FL_MIN(color, channels - 1);
                float value =
                    value_at(values, format->pack.dtype, place.first + channel * place.channel);
                fl_patch_at(image, y, x)[color] = to_level(&format->pack, channel, value);
            }
        }
    }
    return FL_OK;
}

/* Pascal VOC's palette, which deals a label's bits to the three channels from the top down. */
static void color_of_label(int label, uint8_t color[RGB])
{
    memset(color, 0, RGB);
    for (int bit = 0; bit < CHAR_BIT; bit++)
        color[bit % RGB] |= (label >> bit & 1) << (CHAR_BIT - 1 - bit / RGB);
}

/* Filling the sheet */

/* The mask's position in the schema, or -1. */
static int mask_field(const preview *p)
{
    return fl_schema_find(&p->pipeline->schema, &fl_field_mask);
}

/* A mask has the cell after its image's. */
static int cells_per_image(const preview *p)
{
    return mask_field(p) < 0 ? 1 : 2;
}

/* Its caption lists the labels that it holds. */
static fl_status draw_mask(preview *p, int cell, int row, fl_error *err)
{
    int view = (int)p->flags.view;
    const int64_t *labels = fl_job_row(p->job, mask_field(p), view, row);
    fl_size size = p->job->sizes[p->pipeline->views + view];
    fl_patch image;
    FL_TRY(fl_buffer_patch(&p->image, fl_rect_whole(size), RGB, &image, err));
    bool is_present[FL_MAX_MASK_LABEL + 1] = {0};
    for (int y = 0; y < size.height; y++) {
        for (int x = 0; x < size.width; x++, labels++) {
            is_present[*labels] = true;
            color_of_label((int)*labels, fl_patch_at(&image, y, x));
        }
    }
    char caption[(FL_MAX_MASK_LABEL + 1) * sizeof "255 "] = "";
    for (int label = 0, used = 0; label <= FL_MAX_MASK_LABEL; label++)
        if (is_present[label])
            used += snprintf(caption + used, sizeof caption - used, "%d ", label);
    fl_sheet_caption(&p->sheet, cell, caption, "");
    return fl_sheet_place(&p->sheet, cell, p->pipeline->config.kernels, &image, err);
}

/* The size of the view that is shown, or {0, 0} if some size in the batch depends on the image. */
static fl_size shared_size(const preview *p, fl_slice slice)
{
    fl_size sizes[FL_MAX_OUTPUTS];
    return fl_pipeline_shared_sizes(p->pipeline, slice, sizes) ? sizes[p->flags.view]
                                                               : (fl_size){0, 0};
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
    /* Images of differing sizes reach a trainer one at a time. */
    return shared_size(p, slice).width > 0 &&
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

static fl_status draw_cell(preview *p, int cell, fl_draw_key address, fl_error *err)
{
    fl_slice slice = batch_around(p, address);
    if (!p->job || !fl_slice_equal(p->job->slice, slice)) {
        fl_job_destroy(&p->job);
        FL_TRY(fl_dry_run_slice(p->pipeline, slice, &p->batch, &p->job, err));
    }
    int row = (int)(address.position - slice.start);
    fl_patch image;
    FL_TRY(unpack_row(p->job, (int)p->flags.view, row, &p->image, &image, err));
    FL_TRY(fl_sheet_place(&p->sheet, cell, p->pipeline->config.kernels, &image, err));
    char path[PATH_MAX], note[64];
    snprintf(note, sizeof note, "%" PRIu64 " : %" PRIu64, address.epoch, address.position);
    fl_batch_row state = p->job->rows[row];
    fl_sheet_caption(
        &p->sheet, cell,
        state.valid ? name_of(p->pipeline->dataset, state.index, path) : "(bad sample)", note);
    return mask_field(p) < 0 ? FL_OK : draw_mask(p, cell + 1, row, err);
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
        largest = (fl_size){FL_MAX(largest.height, size.height), FL_MAX(largest.width, size.width)};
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

static fl_status make_sheet(preview *p, fl_error *err)
{
    FL_TRY(complete_flags(&p->flags, p->pipeline, err));
    FL_TRY(choose_positions(p, err));
    int count = (int)p->flags.address.count, draws = (int)p->flags.draws, cells = count * draws;
    /* A sheet half again as wide as it is high suits a screen. */
    int span = cells_per_image(p);
    int columns = draws > 1 ? draws : (int)lround(sqrt(1.5 * count / span));
    FL_TRY(fl_sheet_init(&p->sheet, cells * span, columns * span, cell_size(p, cells), err));
    for (int i = 0; i < cells; i++) {
        int draw = i / count, image = i % count; /* epoch by epoch, to make each batch once */
        FL_TRY(draw_cell(p, (image * draws + draw) * span, address_of(p, image, draw), err));
        fl_log_progress(&fl_terminal, "drawing", i + 1, cells);
    }
    FL_TRY(fl_sheet_write(&p->sheet, p->flags.output, err));
    fl_log_line(&fl_terminal, "drew %d picture%s in %s", cells, cells == 1 ? "" : "s",
                p->flags.output);
    return FL_OK;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    preview p = {.flags = *(const preview_flags *)flag_values};
    if (!p.flags.output)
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
               "Under each picture stand its class and its EPOCH : POSITION.\n"
               "A mask is drawn beside its image, in a color for each label.",
    .min_operands = 1,
    .max_operands = 1,
    .takes_recipes = true,
    .flags = flags,
    .defaults = &(const preview_flags){FL_ADDRESS_DEFAULTS, .draws = 1, .size = 256},
    .flags_size = sizeof(preview_flags),
    .run = run,
};
