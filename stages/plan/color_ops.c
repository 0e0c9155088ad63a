/* The ops that change the values of pixels and move none: tone, color, sharpen, blur and erase.
 * Masks skip them, and points stay where they are. */
#include "stages/plan/op.h"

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

const fl_op_class fl_op_tone = {
    .name = "tone",
    .formats = FL_GREY8 | FL_RGB8,
    .source = tone_source,
    .map_points = fl_op_points_stay,
    .adapt_to_mask = fl_op_masks_skip,
    .describe_for_cuda = tone_describe,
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

const fl_op_class fl_op_color = {
    .name = "color",
    .formats = FL_RGB8,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .adapt_to_mask = fl_op_masks_skip,
    .describe_for_cuda = color_describe,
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

const fl_op_class fl_op_sharpen = {
    .name = "sharpen",
    .formats = FL_GREY8 | FL_RGB8,
    .source = sharpen_source,
    .map_points = fl_op_points_stay,
    .adapt_to_mask = fl_op_masks_skip,
    .describe_for_cuda = sharpen_describe,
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

const fl_op_class fl_op_blur = {
    .name = "blur",
    .formats = FL_GREY8 | FL_RGB8,
    .source = blur_source,
    .map_points = fl_op_points_stay,
    .adapt_to_mask = fl_op_masks_skip,
    .describe_for_cuda = blur_describe,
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

const fl_op_class fl_op_erase = {
    .name = "erase",
    .formats = FL_GREY8 | FL_RGB8,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .adapt_to_mask = fl_op_masks_skip,
    .describe_for_cuda = erase_describe,
    .run_packed = erase_run,
};
