#include "stages/stage.h"

typedef struct {
    fl_range brightness, contrast;
} brightness_contrast_opts;

static const fl_option options[] = {
    FL_OPT(brightness_contrast_opts, brightness, SWING, .def = "0.2", .min = -1, .max = 1,
           .help = "the amount to add, as a fraction of 255"),
    FL_OPT(brightness_contrast_opts, contrast, SWING, .def = "0.2", .min = -1, .max = 1000,
           .help = "values are multiplied by 1 plus this"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const brightness_contrast_opts *o = opts;
    double contrast = fl_rng_uniform(&d->rng, o->contrast);
    double brightness = fl_rng_uniform(&d->rng, o->brightness);
    fl_note(d, "{s:f, s:f}", "brightness", brightness, "contrast", contrast);
    float factor = (float)(1 + contrast), addend = (float)(brightness * UINT8_MAX);
    fl_op op = {.kind = FL_OP_TONE, .out = fl_plan_size(d->plan)};
    for (int level = 0; level < FL_LEVELS; level++)
        op.tone.table[level] =
            (uint8_t)fl_clamp((int)((float)level * factor + addend), 0, UINT8_MAX);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_brightness_contrast = {
    .name = "brightness_contrast",
    .help = "Change the brightness and the contrast, as Albumentations' RandomBrightnessContrast "
            "does. Each value is multiplied by a random factor, and a random amount is added.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(brightness_contrast_opts),
    .draw = draw,
};
