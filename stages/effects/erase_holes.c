#include "stages/effects/ranges.h"
#include "stages/geometry/geometry.h"

enum { MAX_HOLES = 1024 };

static const char *const unit_names[] = {"shares", "pixels", NULL};
static const char *const random_names[] = {"none", "holes", "pixels", NULL};

typedef struct {
    fl_range count, height, width;
    enum { IN_SHARES, IN_PIXELS } unit;
    fl_fill fill;
    enum { RANDOM_NONE, RANDOM_HOLES, RANDOM_PIXELS } random_fill;
    bool masks;
} erase_holes_opts;

static const fl_option options[] = {
    FL_OPT(erase_holes_opts, count, RANGE, .def = "[1, 2]", .max = MAX_HOLES,
           .help = "the number of holes; the range includes both ends"),
    FL_OPT(erase_holes_opts, height, RANGE, .def = "[0.1, 0.2]", .max = FL_MAX_SIDE,
           .help = "the height of each hole, limited to the image's height"),
    FL_OPT(erase_holes_opts, width, RANGE, .def = "[0.1, 0.2]", .max = FL_MAX_SIDE,
           .help = "the width of each hole, limited to the image's width"),
    FL_OPT(erase_holes_opts, unit, ENUM, .def = "shares", .names = unit_names,
           .help = "the unit of height and width; shares means fractions of the image's size"),
    FL_OPT(erase_holes_opts, fill, FILL, .def = "0",
           .help = "the holes' color: one value, or one for each channel"),
    FL_OPT(erase_holes_opts, random_fill, ENUM, .def = "none", .names = random_names,
           .help = "instead of fill, use a random color for each hole or for each pixel"),
    FL_OPT(erase_holes_opts, masks, BOOL, .def = "false",
           .help = "also fill the holes in segmentation masks, with the recipe's mask_fill"),
    {0},
};

static fl_status check_side(const erase_holes_opts *o, const char *name, fl_range side,
                            fl_error *err)
{
    if (o->unit == IN_SHARES && side.high > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s %g is more than the whole image; for pixels, set 'unit: pixels'", name,
                       side.high);
    return o->unit == IN_PIXELS ? fl_check_whole(name, side, err) : FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    erase_holes_opts *o = opts;
    FL_TRY(fl_check_whole("count", o->count, err));
    FL_TRY(check_side(o, "height", o->height, err));
    FL_TRY(check_side(o, "width", o->width, err));
    for (int i = 0; i < o->fill.count; i++)
        if (o->fill.at[i] != 0 && o->random_fill != RANDOM_NONE)
            return fl_fail(err, FL_ERR_VALUE, "give either fill or random_fill, not both");
    if (o->random_fill != RANDOM_NONE &&
        fl_pixel_format_of(format->decode->dtype, format->decode->channels) == FL_DEEP)
        return fl_fail(
            err, FL_ERR_VALUE,
            "random_fill is for uint8 with 1 or 3 channels; give a fill, or use erase with noise");
    return fl_fill_prepare(&o->fill, format, err);
}

static int draw_side(const erase_holes_opts *o, fl_draw *d, fl_range range, int most)
{
    if (o->unit == IN_SHARES)
        return (int)(most * fl_rng_uniform(&d->rng, range));
    return fl_draw_whole(d, (fl_range){fmin(range.low, most), fmin(range.high, most)});
}

static void note_holes(fl_draw *d, const fl_hole *holes, int count)
{
    json_t *list = json_array();
    for (const fl_hole *hole = holes; hole < holes + count; hole++) {
        fl_draw own = {.notes = json_object()};
        fl_note_box(&own, hole->box);
        json_array_append_new(list, own.notes);
    }
    fl_note(d, "{s:o}", "holes", list);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const erase_holes_opts *o = opts;
    fl_size size = fl_plan_size(d->plan);
    int count = fl_draw_whole(d, o->count);
    fl_hole *holes = fl_arena_alloc(&d->plan->arena, count * sizeof *holes);
    if (!holes)
        return fl_fail_memory(err);
    for (fl_hole *hole = holes; hole < holes + count; hole++) {
        int height = draw_side(o, d, o->height, size.height);
        int width = draw_side(o, d, o->width, size.width);
        hole->box = fl_place_anywhere(&d->rng, size, (fl_size){height, width});
        for (int c = 0; o->random_fill == RANDOM_HOLES && c < FL_COLOR_CHANNELS; c++)
            hole->fill[c] = (uint8_t)fl_rng_int(&d->rng, 0, UINT8_MAX);
    }
    if (d->notes)
        note_holes(d, holes, count);
    fl_op op = {FL_OP_HOLES, .out = size, .holes = {count, holes, .in_masks = o->masks}};
    op.holes.filling = o->random_fill == RANDOM_PIXELS  ? FL_HOLES_NOISE
                       : o->random_fill == RANDOM_HOLES ? FL_HOLES_OWN_FILL
                                                        : FL_HOLES_SAME_FILL;
    fl_fill_pixel(o->fill, d->plan->dtype, d->plan->channels, op.holes.fill);
    op.holes.seed = fl_rng_bits(&d->rng);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_erase_holes = {
    .name = "erase_holes",
    .help = "Overwrite several random rectangles, as Cutout and Albumentations' CoarseDropout do. "
            "Unlike `erase`, it goes before normalize. Boxes and keypoints are left unchanged.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(erase_holes_opts),
    .effect = &fl_op_holes,
    .prepare = prepare,
    .draw = draw,
};
