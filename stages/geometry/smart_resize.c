/* The resizing rule of Qwen2-VL's image processor. Its sizes depend on the order of the operations
 * here, which are Python's, in float64. */
#include <math.h>

#include "stages/geometry/resizing.h"

enum { MAX_RATIO = 200, MAX_AREA = FL_MAX_SIDE * FL_MAX_SIDE };

typedef struct {
    fl_resizing resizing;
    int max_pixels, min_pixels, factor;
} smart_resize_opts;

static const fl_option options[] = {
    FL_OPT(smart_resize_opts, max_pixels, INT, .def = "1003520", .min = 1, .max = MAX_AREA,
           .help = "a larger image is shrunk to at most this area"),
    FL_OPT(smart_resize_opts, min_pixels, INT, .def = "3136", .min = 1, .max = MAX_AREA,
           .help = "a smaller image is enlarged to at least this area"),
    FL_OPT(smart_resize_opts, factor, INT, .def = "28", .min = 1, .max = FL_MAX_SIDE,
           .help = "both sides become multiples of this, which should be the model's patch size "
                   "times its merge size"),
    FL_RESIZING_OPTIONS_WITH("bicubic"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const smart_resize_opts *o = opts;
    if (o->min_pixels > o->max_pixels)
        return fl_fail(err, FL_ERR_VALUE, "min_pixels %d must not exceed max_pixels %d",
                       o->min_pixels, o->max_pixels);
    return fl_resizing_check(&o->resizing, err);
}

static bool is_too_long(fl_size size)
{
    return FL_MAX(size.height, size.width) > (int64_t)MAX_RATIO * FL_MIN(size.height, size.width);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const smart_resize_opts *o = opts;
    if (in.width == 0 || is_too_long(in))
        return (fl_size){0, 0};
    double factor = o->factor, area = (double)in.height * in.width;
    double rows = rint(in.height / factor), columns = rint(in.width / factor);
    double rounded_area = rows * factor * columns * factor;
    if (rounded_area > o->max_pixels) {
        double excess = sqrt(area / o->max_pixels);
        rows = fmax(floor(in.height / excess / factor), 1);
        columns = fmax(floor(in.width / excess / factor), 1);
    } else if (rounded_area < o->min_pixels) {
        double shortfall = sqrt(o->min_pixels / area);
        rows = ceil(in.height * shortfall / factor);
        columns = ceil(in.width * shortfall / factor);
    }
    return (fl_size){(int)rows * o->factor, (int)columns * o->factor};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const smart_resize_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    if (is_too_long(in))
        return fl_fail(err, FL_ERR_BAD_SAMPLE,
                       "the image is %s, and one side may be at most %d times the other",
                       fl_size_describe(in).text, MAX_RATIO);
    fl_size out = output_size(o, NULL, in);
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_smart_resize = {
    .name = "smart_resize",
    .help = "Resize to multiples of a factor, with the area within limits, as Qwen2-VL does. An "
            "image whose aspect ratio is above 200 is a bad sample.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(smart_resize_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
