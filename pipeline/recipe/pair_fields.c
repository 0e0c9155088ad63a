#include "pipeline/recipe/pair_fields.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/dataset/sample_file.h"
#include "pipeline/recipe/schema.h"
#include "pipeline/support/text.h"
#include "stages/batch/batch.h"
#include "stages/fields/pair.h"

/* What the field's options leave open */

static bool is_integer(fl_dtype dtype)
{
    return dtype == FL_UINT8 || dtype == FL_UINT16;
}

static bool has_statistics(const fl_field_opts *opts)
{
    return opts->mean.count + opts->std.count > 0;
}

static fl_status set_statistics(const fl_field_opts *opts, fl_field *field, fl_error *err)
{
    int channels = field->pairing.channels;
    if ((opts->mean.count > 1 && opts->mean.count != channels) ||
        (opts->std.count > 1 && opts->std.count != channels))
        return fl_fail(err, FL_ERR_VALUE,
                       "mean and std take one value, or one for each of its channels, which are %d",
                       channels);
    bool is_scaled = field->decode.dtype != FL_FLOAT32 || field->decode.range.count > 0;
    for (int i = 0; is_scaled && i < opts->mean.count; i++)
        if (opts->mean.at[i] > 1)
            return fl_fail(
                err, FL_ERR_VALUE,
                "mean is %g, but values are scaled to 0..1 first; give mean and std on that scale",
                opts->mean.at[i]);
    field->pack.normalize = true;
    for (int i = 0; i < FL_MAX_CHANNELS; i++) {
        field->pack.mean[i] = opts->mean.count > 0 ? (float)FL_FOR_CHANNEL(opts->mean, i) : 0;
        field->pack.std[i] = opts->std.count > 0 ? (float)FL_FOR_CHANNEL(opts->std, i) : 1;
    }
    field->pack.dtype = is_integer(field->pack.dtype) ? FL_FLOAT32 : field->pack.dtype;
    return FL_OK;
}

static bool treats_channels_alike(const fl_pack *pack, int channels)
{
    for (int i = 1; i < channels; i++)
        if (pack->mean[i] != pack->mean[0] || pack->std[i] != pack->std[0])
            return false;
    return true;
}

/* Whether it shows the same kind of thing as the main image, as a target to restore does. */
static bool is_like_main(const fl_format *format, const fl_field_opts *opts)
{
    return !opts->nearest && !opts->channels.at &&
           (opts->channels.count == 0 || opts->channels.count == format->decode->channels);
}

/* Whether it is decoded as its `dtype`, and keeps its values. The files have no say in that, or
 * else a file's values would depend on which others the dataset has. */
static bool has_deep_dtype(const fl_field_opts *opts)
{
    return opts->dtype == FL_UINT16 || opts->dtype == FL_FLOAT32;
}

static fl_decode_opts choose_decoding(const fl_format *format, const fl_field_opts *opts)
{
    fl_decode_opts decode = *format->decode;
    decode.is_of_field = true;
    if (opts->channels.count > 0) {
        decode.bands = opts->channels;
        decode.channels = opts->channels.count;
    }
    if (has_deep_dtype(opts) || opts->dtype == FL_UINT8)
        decode.dtype = (fl_dtype)opts->dtype;
    bool stands_apart = has_deep_dtype(opts) || !is_like_main(format, opts);
    if (stands_apart || opts->range.count > 0)
        decode.range = opts->range;
    if (stands_apart || opts->nodata.count > 0)
        decode.nodata = opts->nodata;
    if (!fl_decode_opts_are_plain(&decode))
        decode.background = (fl_ints){0};
    return decode;
}

static fl_status choose_pairing(const fl_format *format, const fl_field_opts *opts, fl_field *field,
                                fl_error *err)
{
    const fl_decode_opts *own = &field->decode;
    bool has_main_format =
        own->channels == format->decode->channels && own->dtype == format->decode->dtype;
    field->pairing.channels = own->channels;
    field->pairing.dtype = own->dtype;
    field->pairing.is_nearest = opts->nearest;
    field->pairing.fill = opts->fill.count > 0                ? *opts->fill.at
                          : has_main_format && !opts->nearest ? FL_SAME_FILL
                                                              : 0;
    if (opts->fill.count > 0)
        FL_TRY(fl_check_pixel_value("fill", *opts->fill.at, own->dtype, err));
    return fl_check_pixel_value("missing", field->missing_level, own->dtype, err);
}

static fl_status choose_packing(const fl_format *format, const fl_field_opts *opts, fl_field *field,
                                fl_error *err)
{
    fl_pack *pack = &field->pack;
    *pack = format->pack;
    pack->dtype = opts->dtype < 0 ? pack->dtype : (fl_dtype)opts->dtype;
    pack->normalize &= !has_deep_dtype(opts) && pack->dtype != FL_UINT8;
    if (has_statistics(opts))
        return set_statistics(opts, field, err);
    int channels = field->decode.channels, main_channels = format->decode->channels;
    if (!pack->normalize || channels == main_channels)
        return FL_OK;
    if (!treats_channels_alike(pack, main_channels))
        return fl_fail(err, FL_ERR_VALUE,
                       "it has %d channel%s, and normalize has values for %d; give the field its "
                       "own mean and std, such as 0 and 1",
                       channels, channels == 1 ? "" : "s", main_channels);
    for (int i = 1; i < channels; i++) {
        pack->mean[i] = pack->mean[0];
        pack->std[i] = pack->std[0];
    }
    return FL_OK;
}

static fl_status describe_image(const fl_format *format, const fl_field_opts *opts, fl_field *field,
                                fl_error *err)
{
    if (format->decode->downscale)
        return fl_fail(err, FL_ERR_VALUE,
                       "decode.downscale moves the edges of the main image's crops, so the two "
                       "would not line up; turn it off");
    field->decode = choose_decoding(format, opts);
    FL_TRY(fl_decode_opts_check(&field->decode, err));
    FL_TRY(choose_pairing(format, opts, field, err));
    FL_TRY(choose_packing(format, opts, field, err));
    return fl_pack_check(&field->pack, field->decode.dtype, err);
}

static void describe_mask(const fl_recipe *recipe, const fl_field_opts *opts, fl_field *field)
{
    fl_mask_field_init(field,
                       opts->mask_labels.count > 0 || opts->mask_threshold > 0
                           ? (fl_mask_rule){opts->mask_labels, opts->mask_threshold}
                           : (fl_mask_rule){recipe->mask_labels, recipe->mask_threshold},
                       opts->fill.count > 0 ? (int)*opts->fill.at : recipe->mask_fill);
    if (field->missing_level > UINT8_MAX)
        field->pairing.dtype = FL_UINT16;
}

/* The scale. Several samples vote, so that one odd file does not make all the others bad. */

enum { VOTES = 5, MAX_TRIES = 32 };

typedef struct {
    const fl_dataset *dataset;
    const fl_decode_opts *decode;
    fl_decode_opts partner_decode; /* an array's size depends on which channels are expected */
    const fl_field *field;
    int given_scale; /* or 0 */
    fl_decoder *decoder;
    fl_sample_file file;
    int votes[FL_MAX_PAIR_SCALE + 1];
    fl_stored_type stored;     /* of the voters' files: uint8 only if all have it */
    bool has_deep_image;       /* some voter's main image stores more than 8 bits */
    int winner, voters, tries; /* the winner is 0 without voters */
    fl_error first_fault;
} scale_vote;

static fl_status read_size(scale_vote *vote, const fl_decode_opts *opts, int column, int64_t index,
                           fl_size *size, fl_error *err)
{
    FL_TRY(fl_sample_file_read(&vote->file, vote->dataset, column, index, FL_READ_FOR_PIXELS, err));
    if (!vote->file.is_present)
        return fl_fail(err, FL_ERR_MISSING, "there is no such file");
    return fl_sample_file_probe(&vote->file, vote->decoder, opts, size, err);
}

static fl_status add_vote(scale_vote *vote, int64_t index, fl_error *err)
{
    fl_size image, partner;
    FL_TRY(read_size(vote, vote->decode, fl_dataset_find_column(vote->dataset, FL_COLUMN_IMAGE),
                     index, &image, err));
    vote->has_deep_image |= fl_decoder_stored_format(vote->decoder).type != FL_STORED_UINT8;
    if (read_size(vote, &vote->partner_decode, vote->field->column, index, &partner, err) != FL_OK)
        return fl_field_add_location(vote->field, vote->dataset, index, err);
    int scale = vote->given_scale > 0 ? vote->given_scale : fl_pair_scale_of(partner, image);
    if (fl_pair_check_size(FL_MAX(scale, 1), partner, image, err) != FL_OK)
        return fl_field_add_location(vote->field, vote->dataset, index, err);
    vote->voters++;
    vote->stored = FL_MAX(vote->stored, fl_decoder_stored_format(vote->decoder).type);
    if (++vote->votes[scale] > vote->votes[vote->winner])
        vote->winner = scale;
    return FL_OK;
}

/* A storage error is never skipped, because the scale would then depend on which reads happened to
 * fail. */
static fl_status collect_votes(scale_vote *vote, fl_error *err)
{
    int wanted = vote->given_scale > 0 ? 1 : VOTES;
    for (int64_t index = 0;
         index < fl_dataset_size(vote->dataset) && vote->voters < wanted && vote->tries < MAX_TRIES;
         index++) {
        if (!fl_dataset_lists_value(vote->dataset, vote->field->column, index))
            continue;
        vote->tries++;
        if (add_vote(vote, index, err) == FL_OK)
            continue;
        char path[PATH_MAX];
        fl_error_context(err, "%s", fl_dataset_path(vote->dataset, index, path, sizeof path));
        if (err->status != FL_ERR_BAD_SAMPLE && err->status != FL_ERR_MISSING)
            return err->status;
        if (vote->first_fault.status == FL_OK)
            vote->first_fault = *err;
    }
    return FL_OK;
}

static fl_status find_scale(scale_vote *vote, const fl_log *log, int *scale, fl_error *err)
{
    vote->decoder = fl_decoder_new();
    fl_status status = vote->decoder ? collect_votes(vote, err) : fl_fail_memory(err);
    fl_decoder_destroy(&vote->decoder);
    fl_sample_file_free(&vote->file);
    FL_TRY(status);
    const char *name = vote->field->name;
    *scale = vote->given_scale > 0 ? vote->given_scale : FL_MAX(vote->winner, 1);
    if (vote->tries == 0)
        fl_log_warning(log, "field '%s': no sample has a value", name);
    else if (vote->voters == 0)
        fl_log_warning(log, "field '%s': none of the first %d can be used: %s", name, vote->tries,
                       vote->first_fault.message);
    else if (*scale > 1 && vote->given_scale == 0)
        fl_log_line(log, "field '%s' is %d times as large as the images", name, *scale);
    return FL_OK;
}

/* Options that are valid, but hardly meant for files of the voters' type. */

/* Whether its mean or its std is too large to be meant for values from 0 to 1. */
static bool has_statistics_in_units(const fl_field_opts *opts)
{
    return (opts->mean.count > 0 && *opts->mean.at > 1) ||
           (opts->std.count > 0 && *opts->std.at > 1);
}

/* float32 is also the type of normalized pixels, so it may have been meant as no more than that. */
static bool seems_meant_as_normalized(const fl_format *format, const fl_field_opts *opts,
                                      fl_stored_type stored)
{
    if (opts->dtype != FL_FLOAT32 || opts->nodata.count > 0 || !fl_stored_fits_uint16(stored))
        return false;
    if (has_statistics(opts))
        return !has_statistics_in_units(opts);
    return format->pack.normalize && (stored == FL_STORED_UINT8 || is_like_main(format, opts));
}

static bool is_scaled_as_deep(const fl_field *field, const fl_field_opts *opts)
{
    const fl_decode_opts *decode = &field->decode;
    if (decode->range.count > 0)
        return true;
    return field->pack.normalize &&
           (decode->dtype == FL_UINT16 ||
            (decode->dtype == FL_FLOAT32 && !has_statistics_in_units(opts)));
}

static fl_status check_units(const fl_format *format, const fl_field_opts *opts,
                             const scale_vote *vote, const fl_log *log, fl_error *err)
{
    const fl_field *field = vote->field;
    if (vote->voters == 0 || opts->range.count > 0)
        return FL_OK;
    int top = vote->stored == FL_STORED_UINT8 ? UINT8_MAX : UINT16_MAX;
    if (seems_meant_as_normalized(format, opts, vote->stored))
        return fl_fail(
            err, FL_ERR_VALUE,
            "source.fields.%s: dtype float32 keeps the files' values, from 0 to %d, "
            "which does not fit the normalizing; leave dtype out to normalize it as an "
            "image, add range: [0, %d] for values from 0 to 1, or give it only dtype: %s "
            "to keep them",
            field->name, top, top, fl_stored_type_names[vote->stored]);
    if (vote->stored == FL_STORED_UINT8 && vote->has_deep_image && is_scaled_as_deep(field, opts))
        fl_log_warning(log,
                       "field '%s': its files have 8 bits, but it is scaled as the deeper main "
                       "images are; give it range: [0, 255]",
                       field->name);
    else if (vote->stored == FL_STORED_UINT16 && field->decode.dtype != FL_FLOAT32 &&
             has_statistics_in_units(opts))
        fl_log_warning(log,
                       "field '%s': its values are scaled to 0..1 before they are divided by std, "
                       "%g; to divide them as they are stored, give it dtype: float32",
                       field->name, *opts->std.at);
    return FL_OK;
}

/* The stages that a larger pair cannot follow. Only the ops know which those are, so each stage
 * draws some plans on its own, for the pair to follow. A draw that is too rare to show here still
 * fails its batch. */

enum { DRY_RUN_DRAWS = 4096 };

typedef struct {
    const fl_recipe *recipe;
    const fl_field *field;
    fl_plan image, pair;
} dry_run;

static fl_status try_phase(dry_run *run, int index, const fl_phase *phase, fl_error *err)
{
    const fl_recipe *recipe = run->recipe;
    const fl_stage *stage = &recipe->stages[index];
    const fl_size source = {96, 128};
    for (uint64_t position = 0; position < DRY_RUN_DRAWS; position++) {
        fl_plan_start(&run->image, source, recipe->format.decode->dtype,
                      recipe->format.decode->channels);
        fl_rng rng = fl_rng_at((fl_draw_key){.position = position}, stage->stream);
        fl_draw draw = {.plan = &run->image,
                        .stage = index,
                        .rng = rng,
                        .slice_rng = rng,
                        .pillow = recipe->pillow,
                        .bucket = {source.width, source.height}};
        /* A stage may refuse this size, and still take the real images. */
        if (stage->def->draw(phase->opts, &draw, err) == FL_OK &&
            fl_pair_follow(run->field, &run->image, run->field->pairing.dtype, &run->pair, err) !=
                FL_OK)
            return fl_error_context(err, "%s", fl_stage_label(stage));
    }
    return FL_OK;
}

/* Stages with partners are refused for any pair. */
static fl_status try_stages(dry_run *run, int first, int end, fl_error *err)
{
    for (int i = first; i < end; i = run->recipe->stages[i].end) {
        const fl_stage *stage = &run->recipe->stages[i];
        bool has_ops = stage->def->role == FL_ROLE_PIXELS && stage->def->draw;
        bool is_applied = false;
        for (const fl_phase *phase = stage->phases; phase; phase = phase->next) {
            is_applied |= phase->p > 0;
            if (phase->p > 0 && has_ops && stage->def->partners == 0)
                FL_TRY(try_phase(run, i, phase, err));
        }
        for (int k = 0; is_applied && k < stage->branch_count; k++)
            if (stage->def->branching == FL_BRANCH_ALL || stage->branches[k].weight > 0)
                FL_TRY(try_stages(run, stage->branches[k].first, stage->branches[k].end, err));
    }
    return FL_OK;
}

static fl_status check_stages(const fl_recipe *recipe, const fl_field *field, fl_error *err)
{
    dry_run *run = calloc(1, sizeof *run);
    if (!run)
        return fl_fail_memory(err);
    run->recipe = recipe;
    run->field = field;
    fl_status status = try_stages(run, 0, recipe->stage_count, err);
    fl_plan_free(&run->image);
    fl_plan_free(&run->pair);
    free(run);
    return status;
}

fl_status fl_pair_field_open(const fl_recipe *recipe, const fl_field_opts *opts,
                             const fl_dataset *dataset, const fl_log *log, fl_field *field,
                             fl_error *err)
{
    int64_t level;
    if (opts->missing.count > 0 && fl_text_to_count(*opts->missing.at, &level))
        field->missing_level = (int)level;
    bool is_mask = field->type == &fl_field_paired_mask;
    if (is_mask)
        describe_mask(recipe, opts, field);
    else if (describe_image(&recipe->format, opts, field, err) != FL_OK)
        return fl_error_context(err, "source.fields.%s", opts->name);
    scale_vote vote = {.dataset = dataset,
                       .decode = recipe->format.decode,
                       .partner_decode =
                           is_mask ? fl_decode_opts_for_masks(recipe->format.decode, &field->rule)
                                   : field->decode,
                       .field = field,
                       .given_scale = opts->scale};
    FL_TRY(find_scale(&vote, log, &field->pairing.scale, err));
    if (!is_mask)
        FL_TRY(check_units(&recipe->format, opts, &vote, log, err));
    return field->pairing.scale > 1 ? check_stages(recipe, field, err) : FL_OK;
}
