/* Mixup and CutMix: the options, the draw, and the work on the finished batch. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stages/stage.h"

typedef struct {
    double mixup, cutmix, cutmix_share, p, smoothing;
    enum { PARTNER_ROLL, PARTNER_REVERSE } partner;
    int classes;
} mix_opts;

static const char *const partner_names[] = {"roll", "reverse", NULL};

static const fl_option options[] = {
    FL_OPT(mix_opts, mixup, REAL, .def = "0", .max = 1000,
           .help = "MixUp's alpha; 0 turns MixUp off"),
    FL_OPT(mix_opts, cutmix, REAL, .def = "0", .max = 1000,
           .help = "CutMix's alpha; 0 turns CutMix off"),
    FL_OPT(mix_opts, cutmix_share, REAL, .def = "0.5", .max = 1,
           .help = "the probability of using CutMix instead of MixUp, if both are on"),
    FL_OPT(mix_opts, p, REAL, .def = "1", .max = 1,
           .help = "the probability of mixing a batch; the labels are probabilities even if it is "
                   "not mixed"),
    FL_OPT(mix_opts, smoothing, REAL, .def = "0", .max = 1,
           .help =
               "label smoothing: the fraction of each label that is spread over all the classes"),
    FL_OPT(mix_opts, partner, ENUM, .def = "roll", .names = partner_names,
           .help = "roll mixes each image with the previous one, as torchvision does; reverse "
                   "mixes the batch with its reverse, as timm does"),
    FL_OPT(mix_opts, classes, INT, .min = 1, .max = 1 << 24, .no_schedule = true,
           .help = "the number of classes in a label; by default, that of the dataset"),
    {0},
};

static fl_image_mix draw_paste(fl_rng *rng, double alpha, fl_size size)
{
    double half = sqrt(1 - fl_rng_beta(rng, alpha)) / 2;
    int up = (int)(half * size.height), across = (int)(half * size.width);
    int y = (int)fl_rng_int(rng, 0, size.height - 1), x = (int)fl_rng_int(rng, 0, size.width - 1);
    fl_rect box =
        fl_rect_intersect((fl_rect){y - up, x - across, 2 * up, 2 * across}, fl_rect_whole(size));
    double taken = (double)box.height * box.width / ((double)size.height * size.width);
    return (fl_image_mix){.kind = FL_MIX_PASTE, .weight = 1 - taken, .box = box};
}

static fl_image_mix draw_mix(const void *untyped_opts, fl_rng *rng, fl_size size)
{
    const mix_opts *opts = untyped_opts;
    fl_image_mix mix = {.kind = FL_MIX_NONE, .weight = 1};
    if (fl_rng_chance(rng, opts->p) && (opts->mixup > 0 || opts->cutmix > 0)) {
        bool pastes = fl_rng_chance(rng, opts->cutmix_share);
        if (opts->cutmix > 0 && (pastes || opts->mixup == 0))
            mix = draw_paste(rng, opts->cutmix, size);
        else
            mix = (fl_image_mix){.kind = FL_MIX_BLEND, .weight = fl_rng_beta(rng, opts->mixup)};
    }
    mix.reverse = opts->partner == PARTNER_REVERSE;
    return mix;
}

/* Working on a batch */

static int previous_valid(const fl_batch *batch, int row)
{
    do
        row = (row + batch->count - 1) % batch->count;
    while (!batch->rows[row].valid);
    return row;
}

/* The partner of each valid row, for the caller to free, or NULL when out of memory. A row that is
 * not valid is nobody's partner. */
static int *find_partners(const fl_batch *batch, bool reverse)
{
    int *partners = calloc(batch->count, sizeof *partners);
    for (int row = 0, opposite = 0; partners && row < batch->count; row++) {
        if (!batch->rows[row].valid)
            continue;
        opposite = previous_valid(batch, opposite);
        partners[row] = reverse ? opposite : previous_valid(batch, row);
    }
    return partners;
}

typedef struct {
    const mix_opts *opts;
    const fl_batch *batch;
    fl_image_mix mix;
    const int *partners;
} mixing;

/* Each touches only this part's share of a row. */
typedef struct {
    void (*copy)(const mixing *m, const fl_field *field, void *own, const void *source);
    void (*mix)(const mixing *m, const fl_field *field, void *own, const void *partner);
} row_functions;

static void paste_within_band(const mixing *m, fl_rect box, void *own, const void *source)
{
    const fl_format *format = m->batch->format;
    fl_mix_paste(&format->pack, m->batch->size, format->decode->channels,
                 fl_rect_intersect(box, m->batch->band), own, source);
}

static void copy_image(const mixing *m, const fl_field *field, void *own, const void *source)
{
    (void)field;
    paste_within_band(m, m->mix.kind == FL_MIX_PASTE ? m->mix.box : m->batch->band, own, source);
}

static void blend_band(const mixing *m, uint8_t *own, const uint8_t *partner)
{
    const fl_batch *batch = m->batch;
    const fl_pack *pack = &batch->format->pack;
    int channels = batch->format->decode->channels, planes = pack->layout == FL_NCHW ? channels : 1;
    size_t line = (size_t)batch->size.width * (channels / planes); /* in values */
    for (size_t plane = 0; plane < (size_t)planes; plane++) {
        size_t at =
            (plane * batch->size.height + batch->band.top) * line * fl_dtype_size(pack->dtype);
        fl_mix_blend(batch->kernels, pack->dtype, fl_image_mix_weights(&m->mix), own + at,
                     partner + at, batch->band.height * line);
    }
}

static void mix_images(const mixing *m, const fl_field *field, void *own, const void *partner)
{
    (void)field;
    if (m->mix.kind == FL_MIX_PASTE)
        paste_within_band(m, m->mix.box, own, partner);
    else
        blend_band(m, own, partner);
}

static void copy_label(const mixing *m, const fl_field *field, void *own, const void *source)
{
    (void)m;
    memcpy(own, source, field->width * sizeof(float));
}

/* A sample without a label has a one-hot row of zeros, and adds nothing, not even smoothing. */
static bool has_label(const fl_field *field, const float *row)
{
    int i = 0;
    while (field->one_hot && i < field->width && row[i] == 0)
        i++;
    return i < field->width;
}

typedef struct {
    double smoothing, floor;
    bool counts[2]; /* this and `weights` have the partner's first */
    float weights[2];
} label_mix;

static float mix_probabilities(const label_mix *mix, float partner, float own)
{
    const float terms[] = {partner, own};
    float sum = 0;
    for (size_t t = 0; t < FL_COUNT(terms); t++)
        if (mix->counts[t])
            sum += (float)(terms[t] * (1 - mix->smoothing) + mix->floor) * mix->weights[t];
    return sum;
}

static void mix_labels(const mixing *m, const fl_field *field, void *own, const void *partner)
{
    fl_mix_weights both = fl_image_mix_weights(&m->mix);
    const label_mix mix = {.smoothing = m->opts->smoothing,
                           .floor = m->opts->smoothing / field->width,
                           .counts = {has_label(field, partner), has_label(field, own)},
                           .weights = {both.partner, both.own}};
    float *ours = own, of_neither = mix_probabilities(&mix, 0, 0); /* as nearly all classes are */
    const float *theirs = partner;
    for (int i = 0; i < field->width; i++)
        ours[i] = theirs[i] == 0 && ours[i] == 0 ? of_neither
                                                 : mix_probabilities(&mix, theirs[i], ours[i]);
}

/* Partners form cycles. Going round one, each row is changed only after it has been used, except
 * the first, of which a copy is kept. */
static fl_status mix_field(const mixing *m, int field, row_functions functions, fl_error *err)
{
    const fl_batch *batch = m->batch;
    const fl_field *described = &batch->schema->fields[field];
    uint8_t *data = batch->fields[field].data;
    size_t bytes = batch->fields[field].row_bytes;
    if (!data)
        return FL_OK;
    uint8_t *copy = malloc(bytes);
    bool *done = calloc(batch->count, sizeof *done), allocated = copy && done;
    for (int first = 0; allocated && first < batch->count; first++) {
        if (!batch->rows[first].valid || done[first])
            continue;
        functions.copy(m, described, copy, data + first * bytes);
        for (int row = first; !done[row]; row = m->partners[row]) {
            int partner = m->partners[row];
            functions.mix(m, described, data + row * bytes,
                          partner == first ? copy : data + partner * bytes);
            done[row] = true;
        }
    }
    free(copy);
    free(done);
    return allocated ? FL_OK : fl_fail_memory(err);
}

static fl_status run(const void *opts, fl_rng *rng, const fl_batch *batch, fl_error *err)
{
    fl_image_mix mix = draw_mix(opts, rng, batch->size);
    int *partners = find_partners(batch, mix.reverse);
    if (!partners)
        return fl_fail_memory(err);
    const mixing m = {.opts = opts, .batch = batch, .mix = mix, .partners = partners};
    fl_status status = mix_field(&m, fl_schema_find(batch->schema, &fl_field_label),
                                 (row_functions){copy_label, mix_labels}, err);
    if (status == FL_OK && mix.kind != FL_MIX_NONE)
        status = mix_field(&m, FL_MAIN_IMAGE, (row_functions){copy_image, mix_images}, err);
    free(partners);
    return status;
}

static fl_status note(const void *opts, fl_rng *rng, const fl_batch *batch, json_t *const *notes,
                      fl_error *err)
{
    static const char *const kind_names[] = {"none", "mixup", "cutmix"};
    fl_image_mix mix = draw_mix(opts, rng, batch->size);
    int *partners = find_partners(batch, mix.reverse);
    if (!partners)
        return fl_fail_memory(err);
    for (int row = 0; row < batch->count; row++) {
        fl_draw draw = {.notes = notes[row]};
        fl_note(&draw, "{s:s, s:I, s:f}", "kind", kind_names[mix.kind], "partner",
                (json_int_t)batch->start + partners[row], "weight", mix.weight);
        if (mix.kind == FL_MIX_PASTE)
            fl_note_box(&draw, mix.box);
    }
    free(partners);
    return FL_OK;
}

/* Checking the recipe and the dataset */

/* Labels become rows of probabilities. */
static fl_status adapt_schema(const void *opts, fl_schema *schema, fl_error *err)
{
    if (fl_schema_find(schema, &fl_field_mask) >= 0)
        return fl_fail(err, FL_ERR_VALUE, "a recipe with masks cannot mix");
    for (int i = FL_MAIN_IMAGE + 1; i < schema->count; i++)
        if (fl_field_is_raster(&schema->fields[i]))
            return fl_fail(err, FL_ERR_VALUE, "mix cannot mix the field '%s' with its images",
                           schema->fields[i].name);
    fl_field *labels = &schema->fields[fl_schema_find(schema, &fl_field_label)];
    int wanted = ((const mix_opts *)opts)->classes;
    labels->one_hot = labels->width == 0;
    int64_t classes = labels->one_hot ? labels->classes : labels->width;
    if (classes > FL_MAX_FIELD_WIDTH)
        return fl_fail(err, FL_ERR_VALUE, "a label is over the limit of %d classes",
                       FL_MAX_FIELD_WIDTH);
    if (wanted > 0 && (labels->one_hot ? wanted < classes : wanted != classes))
        return fl_fail(err, FL_ERR_VALUE, "mix.classes is %d, but the dataset has %d", wanted,
                       (int)classes);
    labels->dtype = FL_FLOAT32;
    labels->width = FL_MAX(wanted, (int)classes);
    if (labels->width == 0)
        return fl_fail(err, FL_ERR_VALUE, "mix needs labels, and the dataset has none");
    return FL_OK;
}

/* Blending infinities would give NaNs. */
static fl_status check_finite(const fl_pack *pack, fl_error *err)
{
    const float largest_float16 = 65504;
    for (int c = 0; pack->normalize && pack->dtype == FL_FLOAT16 && c < FL_MAX_CHANNELS; c++)
        if (fmaxf(fabsf(pack->mean[c]), 1 - pack->mean[c]) / pack->std[c] > largest_float16)
            return fl_fail(err, FL_ERR_VALUE,
                           "normalize's std %g overflows float16, which mixup cannot blend",
                           pack->std[c]);
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const mix_opts *o = opts;
    if (format->views > 0)
        return fl_fail(err, FL_ERR_VALUE, "a recipe with views cannot mix");
    if (fl_padding_is_on(&format->padding))
        return fl_fail(err, FL_ERR_VALUE,
                       "a batch with padding cannot mix; give the images one size");
    if (o->mixup > 0 && !fl_pack_holds_floats(&format->pack))
        return fl_fail(err, FL_ERR_VALUE,
                       "mixup needs a float dtype; set batch.dtype, or normalize");
    bool is_bounded = format->decode->dtype != FL_FLOAT32;
    return o->mixup > 0 && is_bounded ? check_finite(&format->pack, err) : FL_OK;
}

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    (void)opts;
    if (format)
        return fl_fail(err, FL_ERR_VALUE,
                       "boxes cannot follow it; use mixup, mosaic or copy_paste before batch");
    return FL_OK;
}

const fl_stage_def fl_stage_mix = {
    .name = "mix",
    .help = "Apply MixUp or CutMix to the images of a batch. Labels become float32 rows of class "
            "probabilities.",
    .role = FL_ROLE_MIX,
    .options = options,
    .check_annotations = check_annotations,
    .opts_size = sizeof(mix_opts),
    .prepare = prepare,
    .batch = {.adapt_schema = adapt_schema, .run = run, .draw_image_mix = draw_mix, .note = note},
};
