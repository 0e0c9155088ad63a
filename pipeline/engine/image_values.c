#include "pipeline/engine/image_values.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "pipeline/dataset/sample_file.h"
#include "stages/decode/conversion.h"

/* The images are decoded outside the memory budget and delay the start. So only the middle of a
 * large one is looked at, and no further one is tried once there have been that many pixels. */
enum { PROBED_IMAGES = 8, PROBED_SIDE = 2048, PROBED_PIXELS = 1 << 24 };

/* Scaled to 8 bits, the values of a 14-bit sensor stay below the first level, those of a 13-bit one
 * below the second, and those of a 12-bit one below the third. */
enum { DIM_LEVEL = 64, DARK_LEVEL = 32, BLACK_LEVEL = 16 };

typedef struct {
    const fl_pipeline *pipeline;
    const fl_field *field;
    const fl_decode_opts *opts;
    fl_decoder *decoder;
    fl_sample_file file;
    int64_t pixels;
    int usable, unusable, dark;
    fl_error first_unusable;
    int64_t first_dark;
    fl_range dark_values;                /* as stored, over all the dark images */
    int brightest_level;                 /* that they get */
    int64_t example_of[FL_STORED_TYPES]; /* a sample of each type, counted from 1; or 0 */
} image_probe;

static const char *locate(const image_probe *p, int64_t index, char path[PATH_MAX])
{
    return fl_dataset_locate(p->pipeline->dataset, p->field->column, index, path, PATH_MAX);
}

/* `opts` must last until the next probe. */
static fl_status read_middle(image_probe *p, const fl_decode_opts *opts, fl_patch *pixels,
                             fl_error *err)
{
    fl_size size;
    FL_TRY(fl_sample_file_probe(&p->file, p->decoder, opts, &size, err));
    fl_rect rect = fl_decoder_piece(p->decoder, fl_decoder_count_pieces(p->decoder) / 2);
    p->pixels += (int64_t)rect.height * rect.width;
    rect = fl_rect_grow(rect, -FL_MAX(rect.height - PROBED_SIDE, 0) / 2,
                        -FL_MAX(rect.width - PROBED_SIDE, 0) / 2);
    return fl_decoder_read(p->decoder, rect, pixels, err);
}

/* Gives its brightest level, or -1 if it is not almost black. A few hot pixels or a burnt-in label
 * must not hide a dark image. But whoever gives a range may have an image of a few bright spots. */
static int judge_levels(const fl_patch *pixels, bool has_range)
{
    size_t length = (size_t)pixels->rect.width * pixels->channels, not_dark = 0;
    int brightest = 0;
    for (int y = 0; y < pixels->rect.height; y++) {
        const uint8_t *row = pixels->data + y * pixels->stride;
        for (size_t i = 0; i < length; i++) {
            brightest = FL_MAX(brightest, row[i]);
            not_dark += row[i] >= DARK_LEVEL;
        }
    }
    bool is_dark = has_range
                       ? brightest < BLACK_LEVEL
                       : brightest < DIM_LEVEL || 100 * not_dark < length * pixels->rect.height;
    return is_dark ? brightest : -1;
}

/* NaN is neither smaller nor larger, and so is left out. */
static fl_range extent_of(const fl_patch *stored)
{
    fl_range extent = {INFINITY, -INFINITY};
    for (int y = 0; y < stored->rect.height; y++) {
        const float *row = (const float *)(stored->data + y * stored->stride);
        for (size_t i = 0; i < (size_t)stored->rect.width * stored->channels; i++)
            extent = (fl_range){FL_MIN(row[i], extent.low), FL_MAX(row[i], extent.high)};
    }
    return extent;
}

static fl_status note_darkness(image_probe *p, int64_t index, fl_error *err)
{
    fl_patch pixels;
    FL_TRY(read_middle(p, p->opts, &pixels, err));
    int brightest = judge_levels(&pixels, p->opts->range.count > 0);
    if (brightest < 0)
        return FL_OK;
    fl_decode_opts as_stored = fl_decode_opts_as_stored(p->opts);
    fl_patch stored;
    FL_TRY(read_middle(p, &as_stored, &stored, err));
    fl_range values = extent_of(&stored);
    if (values.low > values.high || (values.low == 0 && values.high == 0))
        return FL_OK; /* it holds nothing, so the scaling has lost nothing */
    if (p->dark++ == 0) {
        p->first_dark = index;
        p->dark_values = values;
    }
    p->dark_values = (fl_range){FL_MIN(values.low, p->dark_values.low),
                                FL_MAX(values.high, p->dark_values.high)};
    p->brightest_level = FL_MAX(p->brightest_level, brightest);
    return FL_OK;
}

/* Gives FL_ERR_VALUE if the options refuse the file just probed. The header of an image of ordinary
 * colors does not tell its channels, so that is decoded, and if it fails, also as RGB. */
static fl_status try_options(image_probe *p, fl_stored_format stored, fl_error *err)
{
    if (stored.channels > 0)
        return fl_conversion_plan(p->opts, stored, &(fl_conversion){0}, err) == FL_OK
                   ? FL_OK
                   : FL_ERR_VALUE;
    if (fl_decode_opts_are_plain(p->opts))
        return FL_OK;
    fl_status status = read_middle(p, p->opts, &(fl_patch){0}, err);
    if (status != FL_ERR_BAD_SAMPLE)
        return status;
    fl_decode_opts rgb = {
        .channels = FL_RGB, .max_pixels = p->opts->max_pixels, .max_scans = p->opts->max_scans};
    FL_TRY(read_middle(p, &rgb, &(fl_patch){0}, &(fl_error){0}));
    return FL_ERR_VALUE;
}

static fl_status probe_image(image_probe *p, int64_t index, fl_error *err)
{
    const fl_dataset *dataset = p->pipeline->dataset;
    if (!fl_dataset_lists_value(dataset, p->field->column, index))
        return FL_OK;
    FL_TRY(
        fl_sample_file_read(&p->file, dataset, p->field->column, index, FL_READ_FOR_PIXELS, err));
    if (!p->file.is_present)
        return FL_OK;
    FL_TRY(fl_sample_file_probe(&p->file, p->decoder, p->opts, &(fl_size){0}, err));
    fl_stored_format stored = fl_decoder_stored_format(p->decoder);
    fl_status status = try_options(p, stored, err);
    if (status == FL_ERR_VALUE && p->unusable++ == 0) {
        char path[PATH_MAX];
        fl_error_context(err, "%.400s", locate(p, index, path));
        p->first_unusable = *err;
    }
    FL_TRY(status);
    p->usable++;
    p->example_of[stored.type] = index + 1;
    bool is_scaled =
        p->opts->dtype == FL_UINT8 && (stored.type != FL_STORED_UINT8 || p->opts->range.count > 0);
    return is_scaled ? note_darkness(p, index, err) : FL_OK;
}

static void warn_of_darkness(const image_probe *p, const char *owner)
{
    const fl_log *log = &p->pipeline->log;
    char path[PATH_MAX];
    locate(p, p->first_dark, path);
    if (p->opts->range.count > 0) {
        if (p->dark == p->usable)
            fl_log_warning(log,
                           "%srange leaves the images almost black: those that were tried, such as "
                           "%.400s, hold values from %g to %g, which become at most %d in 8 bits",
                           owner, path, p->dark_values.low, p->dark_values.high,
                           p->brightest_level);
        return;
    }
    int top = 1;
    while (top < p->dark_values.high)
        top = 2 * top + 1;
    fl_log_warning(
        log,
        "%d of %d images that were tried, such as %.400s, are almost black once their 16 "
        "bits are scaled to 8: they hold values from %g to %g. Give the values that "
        "should become black and white, as in %srange: [0, %d], or keep them all with "
        "%sdtype: uint16",
        p->dark, p->usable, path, p->dark_values.low, p->dark_values.high, owner, top, owner);
}

/* Only the usual scaling to 8 bits brings files of both depths to one scale. */
static void warn_of_depths(const image_probe *p, const char *owner)
{
    int deep = FL_STORED_TYPES - 1;
    while (deep > FL_STORED_UINT8 && !p->example_of[deep])
        deep--;
    if (deep == FL_STORED_UINT8 || !p->example_of[FL_STORED_UINT8] ||
        (p->opts->dtype == FL_UINT8 && p->opts->range.count == 0))
        return;
    char shallow_path[PATH_MAX], deep_path[PATH_MAX];
    fl_log_warning(&p->pipeline->log,
                   "the images differ in depth: %.300s holds uint8 and %.300s %s. With %s%s their "
                   "values count as they are stored, so they may not be on one scale",
                   locate(p, p->example_of[FL_STORED_UINT8] - 1, shallow_path),
                   locate(p, p->example_of[deep] - 1, deep_path), fl_stored_type_names[deep], owner,
                   p->opts->range.count > 0 ? "range" : "dtype");
}

static fl_status probe_images(image_probe *p, fl_error *err)
{
    int64_t size = p->pipeline->sampler.size, count = FL_MIN(size, PROBED_IMAGES);
    bool is_remote = fl_remote_is_used(p->pipeline->recipe->remote) ||
                     fl_dataset_seems_remote(p->pipeline->dataset);
    for (int64_t i = 0; i < count && p->pixels < PROBED_PIXELS; i++) {
        fl_status status = probe_image(p, i * size / count, err);
        if (status == FL_ERR_MEMORY)
            return fl_fail_memory(err);
        /* Each request delays the start, so of a remote dataset one file will do, if its header
         * says all. */
        if (status == FL_ERR_IO || (is_remote && p->usable > 0 && p->pixels == 0))
            break;
    }
    char owner[sizeof "source.fields.." + FL_MAX_FIELD_NAME] = "decode.";
    if (p->field->is_declared)
        snprintf(owner, sizeof owner, "source.fields.%s.", p->field->name);
    if (p->dark > 0)
        warn_of_darkness(p, owner);
    warn_of_depths(p, owner);
    if (p->usable > 0 || p->unusable == 0)
        return FL_OK;
    fl_error_set(err, FL_ERR_VALUE, "none of the images that were tried can be used: %s",
                 p->first_unusable.message);
    if (p->field->is_declared)
        fl_error_context(err, "source.fields.%s", p->field->name);
    if (!p->pipeline->config.accepts_unusable_files)
        return FL_ERR_VALUE;
    fl_log_warning(&p->pipeline->log, "%s", err->message);
    return FL_OK;
}

static fl_status check_field(const fl_pipeline *pipeline, int field, fl_error *err)
{
    image_probe p = {.pipeline = pipeline,
                     .field = &pipeline->schema.fields[field],
                     .decoder = fl_decoder_new()};
    p.opts = field == FL_MAIN_IMAGE ? pipeline->recipe->format.decode : &p.field->decode;
    fl_status status = p.decoder ? probe_images(&p, err) : fl_fail_memory(err);
    fl_decoder_destroy(&p.decoder);
    fl_sample_file_free(&p.file);
    return status;
}

fl_status fl_images_check_at_start(const fl_pipeline *pipeline, fl_error *err)
{
    for (int i = 0; i < pipeline->schema.count; i++)
        if (i == FL_MAIN_IMAGE || pipeline->schema.fields[i].type == &fl_field_paired_image)
            FL_TRY(check_field(pipeline, i, err));
    return FL_OK;
}
