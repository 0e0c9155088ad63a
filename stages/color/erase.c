#include "stages/geometry/geometry.h"
#include "stages/stage.h"

typedef struct {
    double p;
    fl_range scale, ratio;
    fl_reals value;
    bool noise;
} erase_opts;

static const fl_option options[] = {
    FL_OPT(erase_opts, p, REAL, .def = "0.5", .max = 1, .help = "the probability of erasing"),
    FL_OPT(erase_opts, scale, RANGE, .def = "[0.02, 0.33]", .max = 1,
           .help = "the rectangle's area, as a fraction of the image's"),
    FL_OPT(erase_opts, ratio, RANGE, .def = "[0.3, 3.3]", .min = 0.001, .max = 1000,
           .help = "the rectangle's height divided by its width"),
    FL_OPT(erase_opts, value, REALS, .def = "0", .min = -1e9, .max = 1e9,
           .help = "the value to write, or one for each channel; it is not normalized, so after "
                   "normalize 0 is the mean color"),
    FL_OPT(erase_opts, noise, BOOL, .def = "false",
           .help = "write standard normal noise instead of value"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const erase_opts *o = opts;
    if (o->noise && !format->pack.normalize)
        return fl_fail(err, FL_ERR_VALUE, "noise needs 'normalize' before it");
    for (const double *value = o->value.at; value < o->value.at + o->value.count; value++) {
        if (o->noise && *value != 0)
            return fl_fail(err, FL_ERR_VALUE, "give either noise or value %g, not both", *value);
        if (!format->pack.normalize &&
            fl_check_pixel_value("value", *value, format->decode->dtype, err) != FL_OK)
            return fl_error_context(err, "without 'normalize'");
    }
    return fl_check_per_channel("value", o->value.count, format, err);
}

/* False if no box came out smaller than the image along both sides. */
static bool draw_box(const erase_opts *o, fl_rng *rng, fl_size in, fl_rect *box)
{
    for (int attempt = 0; attempt < FL_BOX_ATTEMPTS; attempt++) {
        double share = fl_rng_uniform(rng, o->scale);
        double ratio = fl_rng_log_uniform(rng, o->ratio);
        fl_size size;
        if (fl_box_of_area(in, share, 1 / ratio, &size) && size.height < in.height &&
            size.width < in.width) {
            *box = fl_place_anywhere(rng, in, size);
            return true;
        }
    }
    return false;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const erase_opts *o = opts;
    fl_op op = {.kind = FL_OP_ERASE, .out = fl_plan_size(d->plan), .erase = {.noise = o->noise}};
    bool applied = fl_rng_chance(&d->rng, o->p) && draw_box(o, &d->rng, op.out, &op.erase.box);
    fl_note(d, "{s:b}", "applied", applied);
    if (!applied)
        return FL_OK;
    fl_note_box(d, op.erase.box);
    op.erase.seed = fl_rng_bits(&d->rng);
    for (int channel = 0; channel < FL_MAX_CHANNELS; channel++)
        op.erase.value[channel] = (float)FL_FOR_CHANNEL(o->value, channel);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_erase = {
    .name = "erase",
    .help = "Overwrite a random rectangle with a constant or with noise, as RandomErasing does. It "
            "goes after normalize.",
    .role = FL_ROLE_ERASE,
    .options = options,
    .opts_size = sizeof(erase_opts),
    .prepare = prepare,
    .draw = draw,
};
