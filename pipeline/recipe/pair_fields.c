#include "pipeline/recipe/pair_fields.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/recipe/schema.h"
#include "pipeline/support/text.h"
#include "stages/fields/pair.h"

/* What the field's options leave open */

static fl_status set_statistics(const fl_field_opts *opts, fl_field *field, fl_error *err)
{
    int channels = field->pairing.channels;
    if ((opts->mean.count > 1 && opts->mean.count != channels) ||
        (opts->std.count > 1 && opts->std.count != channels))
        return fl_fail(err, FL_ERR_VALUE,
                       "mean and std take one value, or one for each of its channels, which are %d",
                       channels);
    field->pack.normalize = true;
    for (int i = 0; i < FL_MAX_CHANNELS; i++) {
        field->pack.mean[i] = opts->mean.count > 0 ? (float)FL_FOR_CHANNEL(opts->mean, i) : 0;
        field->pack.std[i] = opts->std.count > 0 ? (float)FL_FOR_CHANNEL(opts->std, i) : 1;
    }
    field->pack.dtype = field->pack.dtype == FL_UINT8 ? FL_FLOAT32 : field->pack.dtype;
    return FL_OK;
}

static bool treats_channels_alike(const fl_pack *pack, int channels)
{
    for (int i = 1; i < channels; i++)
        if (pack->mean[i] != pack->mean[0] || pack->std[i] != pack->std[0])
            return false;
    return true;
}

static fl_status describe_image(const fl_format *format, const fl_field_opts *opts, fl_field *field,
                                fl_error *err)
{
    if (format->decode->downscale)
        return fl_fail(err, FL_ERR_VALUE,
                       "decode.downscale moves the edges of the main image's crops, so the two "
                       "would not line up; turn it off");
    int main_channels = format->decode->channels;
    int channels = opts->channels > 0 ? opts->channels : main_channels;
    double usual_fill = channels == main_channels && !opts->nearest ? FL_SAME_FILL : 0;
    field->pairing = (fl_pairing){.channels = channels,
                                  .is_nearest = opts->nearest,
                                  .fill = opts->fill.count > 0 ? *opts->fill.at : usual_fill};
    fl_pack *pack = &field->pack;
    *pack = format->pack;
    pack->dtype = opts->dtype < 0 ? pack->dtype : (fl_dtype)opts->dtype;
    pack->normalize &= pack->dtype != FL_UINT8;
    if (opts->mean.count + opts->std.count > 0)
        return set_statistics(opts, field, err);
    if (pack->normalize && channels != main_channels && !treats_channels_alike(pack, main_channels))
        return fl_fail(err, FL_ERR_VALUE,
                       "it has one channel, and normalize has values for three; give the field its "
                       "own mean and std, such as 0 and 1");
    return FL_OK;
}

static void describe_mask(const fl_recipe *recipe, const fl_field_opts *opts, fl_field *field)
{
    field->fill = (uint8_t)(opts->fill.count > 0 ? *opts->fill.at : recipe->mask_fill);
    field->pairing = (fl_pairing){.channels = 1, .is_nearest = true, .fill = field->fill};
    field->rule = opts->mask_labels.count > 0 || opts->mask_threshold > 0
                      ? (fl_mask_rule){opts->mask_labels, opts->mask_threshold}
                      : (fl_mask_rule){recipe->mask_labels, recipe->mask_threshold};
}

/* The scale. Several samples vote, so that one odd file does not make all the others bad. */

enum { VOTES = 5, MAX_TRIES = 32 };

typedef struct {
    const fl_dataset *dataset;
    const fl_decode_opts *decode;
    const fl_field *field;
    int given_scale; /* or 0 */
    fl_decoder *decoder;
    fl_buffer file;
    int votes[FL_MAX_PAIR_SCALE + 1];
    int winner, voters, tries; /* the winner is 0 without voters */
    fl_error first_fault;
} scale_poll;

static fl_status read_size(scale_poll *poll, int column, int64_t index, fl_size *size,
                           fl_error *err)
{
    bool is_present;
    FL_TRY(fl_dataset_read_value(poll->dataset, column, index, &poll->file, &is_present, err));
    if (!is_present)
        return fl_fail(err, FL_ERR_MISSING, "there is no such file");
    return fl_decoder_probe(poll->decoder, poll->decode, fl_buffer_bytes(&poll->file), size, err);
}

static fl_status vote(scale_poll *poll, int64_t index, fl_error *err)
{
    fl_size image, partner;
    FL_TRY(read_size(poll, fl_dataset_find_column(poll->dataset, FL_COLUMN_IMAGE), index, &image,
                     err));
    if (read_size(poll, poll->field->column, index, &partner, err) != FL_OK)
        return fl_field_add_location(poll->field, poll->dataset, index, err);
    int scale = poll->given_scale > 0 ? poll->given_scale : fl_pair_scale_of(partner, image);
    if (fl_pair_check_size(FL_MAX(scale, 1), partner, image, err) != FL_OK)
        return fl_field_add_location(poll->field, poll->dataset, index, err);
    poll->voters++;
    if (++poll->votes[scale] > poll->votes[poll->winner])
        poll->winner = scale;
    return FL_OK;
}

/* A storage error is never skipped, because the scale would then depend on which reads happened to
 * fail. */
static fl_status take_poll(scale_poll *poll, fl_error *err)
{
    int wanted = poll->given_scale > 0 ? 1 : VOTES;
    for (int64_t index = 0;
         index < fl_dataset_size(poll->dataset) && poll->voters < wanted && poll->tries < MAX_TRIES;
         index++) {
        if (!fl_dataset_lists_value(poll->dataset, poll->field->column, index))
            continue;
        poll->tries++;
        if (vote(poll, index, err) == FL_OK)
            continue;
        char path[PATH_MAX];
        fl_error_context(err, "%s", fl_dataset_path(poll->dataset, index, path, sizeof path));
        if (err->status != FL_ERR_BAD_SAMPLE && err->status != FL_ERR_MISSING)
            return err->status;
        if (poll->first_fault.status == FL_OK)
            poll->first_fault = *err;
    }
    return FL_OK;
}

static fl_status find_scale(scale_poll *poll, const fl_log *log, int *scale, fl_error *err)
{
    poll->decoder = fl_decoder_new();
    fl_status status = poll->decoder ? take_poll(poll, err) : fl_fail_memory(err);
    fl_decoder_destroy(&poll->decoder);
    fl_buffer_free(&poll->file);
    FL_TRY(status);
    const char *name = poll->field->name;
    *scale = poll->given_scale > 0 ? poll->given_scale : FL_MAX(poll->winner, 1);
    if (poll->tries == 0)
        fl_log_warning(log, "field '%s': no sample has a value", name);
    else if (poll->voters == 0)
        fl_log_warning(log, "field '%s': none of the first %d can be used: %s", name, poll->tries,
                       poll->first_fault.message);
    else if (*scale > 1 && poll->given_scale == 0)
        fl_log_line(log, "field '%s' is %d times as large as the images", name, *scale);
    return FL_OK;
}

/* The stages that a larger pair cannot follow. Only the ops know which those are, so each stage
 * draws some plans on its own, for the pair to follow. A draw that is too rare to show here still
 * fails its batch. */

enum { TRIAL_DRAWS = 4096 };

typedef struct {
    const fl_recipe *recipe;
    const fl_field *field;
    fl_plan image, pair;
} stage_trial;

static fl_status try_phase(stage_trial *trial, int index, const fl_phase *phase, fl_error *err)
{
    const fl_recipe *recipe = trial->recipe;
    const fl_stage *stage = &recipe->stages[index];
    const fl_size source = {96, 128};
    for (uint64_t position = 0; position < TRIAL_DRAWS; position++) {
        fl_plan_start(&trial->image, source, recipe->format.decode->dtype,
                      recipe->format.decode->channels);
        fl_rng rng = fl_rng_at((fl_draw_key){.position = position}, stage->stream);
        fl_draw draw = {.plan = &trial->image,
                        .stage = index,
                        .rng = rng,
                        .slice_rng = rng,
                        .pillow = recipe->pillow,
                        .bucket = {source.width, source.height}};
        /* A stage may refuse the trial's size, and still take the real images. */
        if (stage->def->draw(phase->opts, &draw, err) == FL_OK &&
            fl_pair_follow(trial->field, &trial->image, &trial->pair, err) != FL_OK)
            return fl_error_context(err, "%s", fl_stage_label(stage));
    }
    return FL_OK;
}

/* Stages with partners are refused for any pair. */
static fl_status try_stages(stage_trial *trial, int first, int end, fl_error *err)
{
    for (int i = first; i < end; i = trial->recipe->stages[i].end) {
        const fl_stage *stage = &trial->recipe->stages[i];
        bool has_ops = stage->def->role == FL_ROLE_PIXELS && stage->def->draw;
        bool is_applied = false;
        for (const fl_phase *phase = stage->phases; phase; phase = phase->next) {
            is_applied |= phase->p > 0;
            if (phase->p > 0 && has_ops && stage->def->partners == 0)
                FL_TRY(try_phase(trial, i, phase, err));
        }
        for (int k = 0; is_applied && k < stage->branch_count; k++)
            if (stage->def->branching == FL_BRANCH_ALL || stage->branches[k].weight > 0)
                FL_TRY(try_stages(trial, stage->branches[k].first, stage->branches[k].end, err));
    }
    return FL_OK;
}

static fl_status check_stages(const fl_recipe *recipe, const fl_field *field, fl_error *err)
{
    stage_trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return fl_fail_memory(err);
    trial->recipe = recipe;
    trial->field = field;
    fl_status status = try_stages(trial, 0, recipe->stage_count, err);
    fl_plan_free(&trial->image);
    fl_plan_free(&trial->pair);
    free(trial);
    return status;
}

fl_status fl_pair_field_open(const fl_recipe *recipe, const fl_field_opts *opts,
                             const fl_dataset *dataset, const fl_log *log, fl_field *field,
                             fl_error *err)
{
    int64_t level;
    if (opts->missing.count > 0 && fl_text_to_count(*opts->missing.at, &level))
        field->missing_level = (uint8_t)level;
    if (field->type == &fl_field_paired_mask)
        describe_mask(recipe, opts, field);
    else if (describe_image(&recipe->format, opts, field, err) != FL_OK)
        return fl_error_context(err, "source.fields.%s", opts->name);
    scale_poll poll = {.dataset = dataset,
                       .decode = recipe->format.decode,
                       .field = field,
                       .given_scale = opts->scale};
    FL_TRY(find_scale(&poll, log, &field->pairing.scale, err));
    return field->pairing.scale > 1 ? check_stages(recipe, field, err) : FL_OK;
}
