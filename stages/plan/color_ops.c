/* The ops that change the values of pixels and move none: tone, color, sharpen, blur and erase.
 * Masks skip them, and points stay where they are. */
#include "stages/plan/op.h"

/* Whether fl_enhance's result fits an int. A NaN fails too. */
static bool is_enhancement(float factor)
{
    return fabsf(factor) <= 0x1p22f;
}

/* Tone: replaces each level through a table, which may depend on the image's histogram. */

static fl_rect tone_source(const fl_op *op)
{
    return fl_tone_source(&op->tone, op->in, op->window);
}

static fl_cuda_kernel tone_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    return fl_cuda_task_tone(task, &op->tone, op->in, memory->work);
}

static fl_status tone_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_tone_run(call->kernels, &op->tone, op->in, &call->src, &call->dst);
    return FL_OK;
}

static bool tone_changes_nothing(const fl_op *op)
{
    for (int level = 0; level < FL_LEVELS; level++)
        if (op->tone.table[level] != level)
            return false;
    return op->tone.rule == FL_TONE_FIXED;
}

/* Two tables compose into one, unless the second needs the histogram of the first one's result. */
static bool tone_absorb(fl_op *op, const fl_op *next)
{
    if (next->kind != FL_OP_TONE || next->tone.rule != FL_TONE_FIXED)
        return false;
    for (int level = 0; level < FL_LEVELS; level++)
        op->tone.table[level] = next->tone.table[op->tone.table[level]];
    return true;
}

static bool tone_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    return fl_op_keeps_size(op) && (unsigned)op->tone.rule <= FL_TONE_EQUALIZE &&
           is_enhancement(op->tone.factor);
}

const fl_op_class fl_op_tone = {
    .name = "tone",
    .formats = FL_GREY8 | FL_RGB8,
    .source = tone_source,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = tone_describe,
    .transport = {sizeof(fl_tone), tone_is_sound},
    .run = tone_run,
    .changes_nothing = tone_changes_nothing,
    .absorb = tone_absorb,
};

/* Color: changes the saturation, the hue, all of HSV, or the order of the channels. */

static fl_cuda_kernel color_describe(const fl_op *op, const fl_cuda_memory *memory,
                                     fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_color(task, &op->color);
}

static fl_status color_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_color_run(call->kernels, &op->color, &call->src, &call->dst);
    return FL_OK;
}

static bool is_level_change(int levels)
{
    return fl_is_within(levels, -UINT8_MAX, UINT8_MAX);
}

static bool are_hsv_gains(const fl_hsv_gains *gains)
{
    return fl_is_within(gains->hue, 0, FL_HUE_STEPS - 1) &&
           fl_is_within(gains->saturation, 0, 2 << FL_GAIN_BITS) &&
           fl_is_within(gains->value, 0, 2 << FL_GAIN_BITS) &&
           is_level_change(gains->more_saturation) && is_level_change(gains->more_value);
}

static bool color_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_color *color = &op->color;
    return fl_op_keeps_size(op) && (unsigned)color->kind < FL_COLOR_KINDS &&
           is_enhancement(color->factor) && is_level_change(color->steps) &&
           are_hsv_gains(&color->gains) && is_level_change(color->shift.r) &&
           is_level_change(color->shift.g) && is_level_change(color->shift.b);
}

const fl_op_class fl_op_color = {
    .name = "color",
    .formats = FL_RGB8,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = color_describe,
    .transport = {sizeof(fl_color), color_is_sound},
    .run = color_run,
};

/* Sharpen: blends the image with a smoothed copy. */

static fl_rect sharpen_source(const fl_op *op)
{
    return fl_sharpen_source(op->in, op->window);
}

static fl_cuda_kernel sharpen_describe(const fl_op *op, const fl_cuda_memory *memory,
                                       fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_sharpen(task, op->sharpness, op->in);
}

static fl_status sharpen_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_sharpen_run(call->kernels, op->sharpness, op->in, &call->src, &call->dst);
    return FL_OK;
}

static bool sharpen_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    return fl_op_keeps_size(op) && is_enhancement(op->sharpness);
}

static int64_t sharpen_count_taps(const fl_op *op)
{
    (void)op;
    return 9;
}

const fl_op_class fl_op_sharpen = {
    .name = "sharpen",
    .formats = FL_GREY8 | FL_RGB8,
    .source = sharpen_source,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = sharpen_describe,
    .transport = {sizeof(float), sharpen_is_sound, NULL, sharpen_count_taps},
    .run = sharpen_run,
};

/* Blur: filters along one axis. */

static fl_rect blur_source(const fl_op *op)
{
    return fl_blur_source(&op->blur, op->in, op->window);
}

static fl_cuda_kernel blur_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_blur(task, &op->blur, op->in);
}

static fl_status blur_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    size_t bytes = fl_blur_scratch(&op->blur, op->window, call->dst.channels);
    FL_TRY(fl_buffer_resize(call->scratch, bytes, err));
    fl_blur_run(call->kernels, &op->blur, op->in, &call->src, &call->dst, call->scratch->data);
    return FL_OK;
}

static bool blur_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_blur *blur = &op->blur;
    return fl_op_keeps_size(op) && fl_is_bool(&blur->vertical) && fl_is_bool(&blur->reflect) &&
           fl_is_within(blur->radius, 0, FL_MAX_BLUR_RADIUS);
}

static int64_t blur_count_taps(const fl_op *op)
{
    return 2 * op->blur.radius + 1;
}

const fl_op_class fl_op_blur = {
    .name = "blur",
    .formats = FL_GREY8 | FL_RGB8,
    .source = blur_source,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = blur_describe,
    .transport = {sizeof(fl_blur), blur_is_sound, NULL, blur_count_taps},
    .run = blur_run,
};

/* Erase: overwrites a box after the image is normalised. */

static fl_cuda_kernel erase_describe(const fl_op *op, const fl_cuda_memory *memory,
                                     fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_erase(task, &op->erase);
}

static void erase_run(const fl_op *op, const fl_pack *pack, int channels, fl_size padded, void *row)
{
    fl_erase_run(&op->erase, pack, padded, channels, row);
}

static bool erase_is_sound(const fl_op *op, const fl_pack *pack)
{
    const fl_erase *erase = &op->erase;
    bool is_sound = fl_op_keeps_size(op) && fl_is_box(erase->box) && fl_is_bool(&erase->noise);
    if (fl_pack_holds_floats(pack))
        return is_sound;
    is_sound = is_sound && !erase->noise;
    for (int c = 0; c < FL_MAX_CHANNELS; c++)
        is_sound &= erase->value[c] >= 0 && erase->value[c] <= fl_full_scale(pack->dtype);
    return is_sound;
}

const fl_op_class fl_op_erase = {
    .name = "erase",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = erase_describe,
    .transport = {sizeof(fl_erase), erase_is_sound},
    .run_packed = erase_run,
};
