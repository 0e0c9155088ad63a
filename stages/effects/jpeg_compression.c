#include "stages/effects/ranges.h"

enum { MAX_JPEG_SIDE = 65500 };

static const char *const order_names[] = {"rgb", "bgr", NULL};

typedef struct {
    fl_range quality;
    enum { RGB, BGR } order;
} jpeg_compression_opts;

static const fl_option options[] = {
    FL_OPT(jpeg_compression_opts, quality, RANGE, .required = true, .min = 1, .max = 100,
           .help = "libjpeg's quality, a whole number; the range includes both ends"),
    FL_OPT(jpeg_compression_opts, order, ENUM, .def = "rgb", .names = order_names,
           .help = "bgr compresses red as if it were blue, as Albumentations does"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_check_whole("quality", ((jpeg_compression_opts *)opts)->quality, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const jpeg_compression_opts *o = opts;
    fl_op op = {FL_OP_JPEG, .out = fl_plan_size(d->plan),
                .jpeg = {fl_draw_whole(d, o->quality), o->order == BGR}};
    fl_note(d, "{s:i}", "quality", op.jpeg.quality);
    if (FL_MAX(op.out.height, op.out.width) > MAX_JPEG_SIDE)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "the image is %s, but a JPEG's sides end at %d",
                       fl_size_describe(op.out).text, MAX_JPEG_SIDE);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_jpeg_compression = {
    .name = "jpeg_compression",
    .help = "Compress the image as a JPEG of a random quality, and decode it again.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(jpeg_compression_opts),
    .effect = &fl_op_jpeg,
    .prepare = prepare,
    .draw = draw,
};
