#include "stages/color/adjustment.h"

#include "stages/geometry/projection.h"

static const char *const names[] = {
    [FL_ADJUST_IDENTITY] = "identity",
    [FL_ADJUST_BRIGHTNESS] = "brightness",
    [FL_ADJUST_CONTRAST] = "contrast",
    [FL_ADJUST_SATURATION] = "saturation",
    [FL_ADJUST_SHARPNESS] = "sharpness",
    [FL_ADJUST_HUE] = "hue",
    [FL_ADJUST_POSTERIZE] = "posterize",
    [FL_ADJUST_SOLARIZE] = "solarize",
    [FL_ADJUST_SOLARIZE_ADD] = "solarize_add",
    [FL_ADJUST_INVERT] = "invert",
    [FL_ADJUST_AUTOCONTRAST] = "autocontrast",
    [FL_ADJUST_EQUALIZE] = "equalize",
    [FL_ADJUST_ROTATE] = "rotate",
    [FL_ADJUST_SHEAR_X] = "shear_x",
    [FL_ADJUST_SHEAR_Y] = "shear_y",
    [FL_ADJUST_TRANSLATE_X] = "translate_x",
    [FL_ADJUST_TRANSLATE_Y] = "translate_y",
};

static int new_level(fl_adjustment a, int level)
{
    switch (a.kind) {
    case FL_ADJUST_BRIGHTNESS:
        return fl_enhance(0, level, (float)a.value);
    case FL_ADJUST_POSTERIZE:
        return level & ~(UINT8_MAX >> (int)a.value);
    case FL_ADJUST_SOLARIZE:
        return level < a.value ? level : UINT8_MAX - level;
    case FL_ADJUST_SOLARIZE_ADD:
        return level < FL_LEVELS / 2 ? level + (int)a.value : level;
    case FL_ADJUST_INVERT:
        return UINT8_MAX - level;
    default:
        return level;
    }
}

static fl_op tone(fl_adjustment a, fl_tone_rule rule)
{
    fl_op op = {.kind = FL_OP_TONE, .tone = {rule, (float)a.value}};
    for (int level = 0; level < FL_LEVELS; level++)
        op.tone.table[level] = (uint8_t)new_level(a, level);
    return op;
}

static fl_op warp(fl_adjustment a, fl_size size, fl_transform transform)
{
    fl_op op = {.kind = FL_OP_WARP,
                .warp = {.in = size,
                         .out = size,
                         .sampling = {a.mode},
                         .projection = fl_transform_projection(transform)}};
    fl_fill_pixel(a.fill, FL_UINT8, FL_COLOR_CHANNELS, op.warp.fill);
    return op;
}

/* torchvision and timm shear about the image's corner, which is half a pixel from the first centre.
 */
static fl_op shear(fl_adjustment a, fl_size size, double x, double y)
{
    return warp(a, size, (fl_transform){{{1, x, x / 2}, {y, 1, y / 2}, {0, 0, 1}}});
}

/* A shift by whole pixels is a crop, which is far cheaper. */
static fl_op translate(fl_adjustment a, fl_size size, double x, double y)
{
    if (a.value != trunc(a.value))
        return warp(a, size, (fl_transform){{{1, 0, -x}, {0, 1, -y}, {0, 0, 1}}});
    fl_op op = {.kind = FL_OP_CROP, .crop = {(int)-y, (int)-x}};
    fl_fill_pixel(a.fill, FL_UINT8, FL_COLOR_CHANNELS, op.crop.fill);
    return op;
}

static fl_op op_for(fl_adjustment a, fl_size size)
{
    switch (a.kind) {
    case FL_ADJUST_CONTRAST:
        return tone(a, FL_TONE_CONTRAST);
    case FL_ADJUST_AUTOCONTRAST:
        return tone(a, FL_TONE_AUTOCONTRAST);
    case FL_ADJUST_EQUALIZE:
        return tone(a, FL_TONE_EQUALIZE);
    case FL_ADJUST_SATURATION:
        return (fl_op){.kind = FL_OP_COLOR, .color = {.factor = (float)a.value}};
    case FL_ADJUST_HUE:
        return (fl_op){.kind = FL_OP_COLOR,
                       .color = {FL_COLOR_TURN_HUE, .steps = (int)(a.value * 255)}};
    case FL_ADJUST_SHARPNESS:
        return (fl_op){.kind = FL_OP_SHARPEN, .sharpness = (float)a.value};
    case FL_ADJUST_ROTATE:
        return warp(a, size, fl_transform_affine(size, &(fl_affine){-a.value, .scale = 1}));
    case FL_ADJUST_SHEAR_X:
        return shear(a, size, a.value, 0);
    case FL_ADJUST_SHEAR_Y:
        return shear(a, size, 0, a.value);
    case FL_ADJUST_TRANSLATE_X:
        return translate(a, size, a.value, 0);
    case FL_ADJUST_TRANSLATE_Y:
        return translate(a, size, 0, a.value);
    default:
        return tone(a, FL_TONE_FIXED);
    }
}

fl_status fl_adjust(fl_draw *draw, fl_adjustment adjustment, fl_error *err)
{
    fl_size size = fl_plan_size(draw->plan);
    fl_op op = op_for(adjustment, size);
    op.out = size;
    /* A grey image has no saturation or hue to change. */
    bool needs_color = draw->plan->channels == 1 && !fl_op_accepts(&op, FL_UINT8, 1);
    return needs_color ? FL_OK : fl_draw_op(draw, op, err);
}

static json_t *describe(const fl_adjustment *list, int count)
{
    json_t *ops = json_array();
    for (const fl_adjustment *a = list; a < list + count; a++) {
        const char *mode = fl_adjustment_moves(a->kind) ? fl_sample_mode_names[a->mode] : NULL;
        json_array_append_new(ops, json_pack("{s:s, s:f, s:s*}", "op", names[a->kind], "value",
                                             a->value, "mode", mode));
    }
    return ops;
}

fl_status fl_adjust_in_turn(fl_draw *draw, const fl_adjustment *list, int count, fl_error *err)
{
    if (draw->notes)
        fl_note(draw, "{s:o}", "ops", describe(list, count));
    for (int i = 0; i < count; i++)
        FL_TRY(fl_adjust(draw, list[i], err));
    return FL_OK;
}
