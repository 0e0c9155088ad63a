#include "stages/random/portable_math.h"
#include "stages/stage.h"

typedef struct {
    fl_range gamma;
    const double *logarithms; /* of each level over 255 */
} gamma_opts;

static const fl_option options[] = {
    FL_OPT(gamma_opts, gamma, RANGE, .def = "[0.8, 1.2]", .min = 0.01, .max = 100,
           .help = "the exponent, picked uniformly; values above 1 darken the image"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format;
    double *logarithms = fl_arena_alloc(arena, FL_LEVELS * sizeof *logarithms);
    if (!logarithms)
        return fl_fail_memory(err);
    for (int level = 1; level < FL_LEVELS; level++)
        logarithms[level] = fl_log_e(level / 255.0);
    ((gamma_opts *)opts)->logarithms = logarithms;
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const gamma_opts *o = opts;
    const double rounding = 1e-9; /* a result that is a whole number must not fall short of it */
    double gamma = fl_rng_uniform(&d->rng, o->gamma);
    fl_note(d, "{s:f}", "gamma", gamma);
    fl_op op = {.kind = FL_OP_TONE, .out = fl_plan_size(d->plan)};
    for (int level = 1; level < FL_LEVELS; level++)
        op.tone.table[level] =
            (uint8_t)(UINT8_MAX * fl_exp(gamma * o->logarithms[level]) + rounding);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_gamma = {
    .name = "gamma",
    .help =
        "Apply a random gamma correction. Each value v becomes 255 (v / 255)^gamma, rounded down.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(gamma_opts),
    .prepare = prepare,
    .draw = draw,
};
