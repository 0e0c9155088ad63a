#include "pipeline/engine/cpu/cpu.h"

#include "kernels/image/crop.h"

static fl_status run_op(const fl_kernels *kernels, const fl_op *op, const fl_patch *src,
                        const fl_patch *dst, fl_buffer *scratch, fl_error *err)
{
    switch (op->kind) {
    case FL_OP_CROP:
        fl_crop_run(src, op->crop.top, op->crop.left, op->crop.fill, dst);
        break;
    case FL_OP_FLIP:
        fl_flip_run(kernels, op->flip, op->in, src, dst);
        break;
    case FL_OP_RESAMPLE:
        FL_TRY(fl_buffer_resize(scratch,
                                fl_resample_scratch(&op->resample, dst->rect, dst->channels), err));
        fl_resample_run(kernels, &op->resample, src, dst, scratch->data);
        break;
    case FL_OP_WARP:
        FL_TRY(
            fl_buffer_resize(scratch, fl_warp_scratch(&op->warp, dst->rect, dst->channels), err));
        fl_warp_run(kernels, &op->warp, src, dst, scratch->data);
        break;
    case FL_OP_TONE:
        fl_tone_run(kernels, &op->tone, op->in, src, dst);
        break;
    case FL_OP_COLOR:
        fl_color_run(kernels, &op->color, src, dst);
        break;
    case FL_OP_SHARPEN:
        fl_sharpen_run(kernels, op->sharpness, op->in, src, dst);
        break;
    case FL_OP_BLUR:
        FL_TRY(
            fl_buffer_resize(scratch, fl_blur_scratch(&op->blur, dst->rect, dst->channels), err));
        fl_blur_run(kernels, &op->blur, op->in, src, dst, scratch->data);
        break;
    case FL_OP_ERASE: /* left to fl_cpu_pack */
        break;
    }
    return FL_OK;
}

fl_status fl_cpu_run(fl_cpu_executor *executor, const fl_engine_config *config, const fl_plan *plan,
                     fl_patch *pixels, fl_stopwatch *watch, fl_error *err)
{
    int turn = 0;
    for (const fl_op *op = plan->ops; op < plan->ops + fl_plan_count_before_pack(plan); op++) {
        if (config->fuse && op->kind == FL_OP_CROP && fl_crop_in_place(op, pixels))
            continue;
        fl_patch result;
        turn ^= 1;
        FL_TRY(fl_buffer_patch(&executor->images[turn], op->window, plan->channels, &result, err));
        FL_TRY(run_op(config->kernels, op, pixels, &result, &executor->scratch, err));
        *pixels = result;
        fl_stopwatch_lap(watch, op->stage);
    }
    return FL_OK;
}

void fl_cpu_pack(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                 const fl_patch *pixels, void *row)
{
    fl_pack_run(config->kernels, pack, pixels, row);
    for (int i = fl_plan_count_before_pack(plan); i < plan->count; i++)
        fl_erase_run(&plan->ops[i].erase, pack, plan->ops[i].out, plan->channels, row);
}

void fl_cpu_executor_set_allocator(fl_cpu_executor *executor, fl_allocator *allocator)
{
    executor->images[0].allocator = executor->images[1].allocator = allocator;
    executor->scratch.allocator = allocator;
}

void fl_cpu_executor_free(fl_cpu_executor *executor)
{
    fl_buffer_free(&executor->images[0]);
    fl_buffer_free(&executor->images[1]);
    fl_buffer_free(&executor->scratch);
}
