/* The resizing rule of SigLIP 2 NaFlex's image processor. That finds its scale by a bisection which
 * stops early, so a closed formula would sometimes give another size. */
#include <math.h>

#include "stages/geometry/resizing.h"

typedef struct {
    fl_resizing resizing;
    int max_patches, patch_size;
} resize_to_patches_opts;

static const fl_option options[] = {
    FL_OPT(resize_to_patches_opts, max_patches, INT, .def = "256", .min = 1, .max = 1 << 20,
           .help = "the maximum number of patches in an image"),
    FL_OPT(resize_to_patches_opts, patch_size, INT, .def = "16", .min = 1, .max = 512,
           .help =
               "the side of a patch, in pixels; both sides of the image become multiples of it"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_resizing_check(opts, err);
}

static double patches_along(int side, double scale, int patch_size)
{
    return ceil(side * scale / patch_size);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const resize_to_patches_opts *o = opts;
    if (in.width == 0)
        return in;
    const double tolerance = 1e-5;
    double fits = tolerance / 10, too_large = 100;
    int patch = o->patch_size;
    while (too_large - fits >= tolerance) {
        double scale = (fits + too_large) / 2;
        if (patches_along(in.height, scale, patch) * patches_along(in.width, scale, patch) <=
            o->max_patches)
            fits = scale;
        else
            too_large = scale;
    }
    return (fl_size){(int)patches_along(in.height, fits, patch) * patch,
                     (int)patches_along(in.width, fits, patch) * patch};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resize_to_patches_opts *o = opts;
    fl_size out = output_size(o, NULL, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_resize_to_patches = {
    .name = "resize_to_patches",
    .help = "Resize to the largest grid of patches within a limit, as SigLIP 2 NaFlex does. The "
            "aspect ratio is approximately kept.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(resize_to_patches_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
