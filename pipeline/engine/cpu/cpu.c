#include "pipeline/engine/cpu/cpu.h"

fl_status fl_cpu_run(fl_cpu_executor *executor, const fl_engine_config *config, const fl_plan *plan,
                     const fl_patch *partners, uint8_t *row, fl_patch *pixels, fl_stopwatch *watch,
                     fl_error *err)
{
    assert(pixels->dtype == plan->dtype && pixels->channels == plan->channels);
    assert(fl_rect_contains(pixels->rect, plan->source_window));
    const fl_op *end = plan->ops + fl_plan_count_before_pack(plan);
    int turn = 0;
    bool owns_pixels = false; /* the first ones may serve other views, or be the pixel cache's */
    for (const fl_op *op = plan->ops; op < end; op++) {
        if (config->fuse && fl_op_run_in_place(op, pixels))
            continue;
        fl_cpu_call call = {.kernels = config->kernels,
                            .src = *pixels,
                            .scratch = &executor->scratch,
                            .partners = partners};
        if (config->fuse && owns_pixels && fl_op_class_of(op)->can_overwrite_source) {
            call.src = call.dst = fl_patch_view(pixels, op->window);
        } else if (row && op + 1 == end && op->kind == FL_OP_RESAMPLE) {
            call.dst = (fl_patch){row, (ptrdiff_t)op->window.width * plan->channels, plan->channels,
                                  op->window};
        } else {
            turn ^= 1;
            FL_TRY(fl_buffer_typed_patch(&executor->images[turn], op->window, plan->dtype,
                                         plan->channels, &call.dst, err));
        }
        owns_pixels = true;
        FL_TRY(fl_op_class_of(op)->run(op, &call, err));
        *pixels = call.dst;
        fl_stopwatch_lap(watch, op->stage);
    }
    return FL_OK;
}

bool fl_cpu_packs_by_copying(const fl_plan *plan, const fl_format *format, fl_size padded)
{
    return plan->dtype == FL_UINT8 && format->pack.dtype == FL_UINT8 &&
           (format->pack.layout == FL_NHWC || plan->channels == 1) &&
           !fl_format_has_patches(format) && fl_size_equal(fl_plan_size(plan), padded);
}

void fl_cpu_pack(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                 const fl_patch *pixels, fl_size padded, void *row)
{
    if (pixels->data != row)
        fl_pack_run(config->kernels, pack, pixels, padded, row);
    for (int i = fl_plan_count_before_pack(plan); i < plan->count; i++)
        fl_op_class_of(&plan->ops[i])->run_packed(&plan->ops[i], pack, plan->channels, padded, row);
}

fl_status fl_cpu_patchify(fl_cpu_executor *executor, const fl_engine_config *config,
                          const fl_plan *plan, const fl_format *format, const fl_patch *pixels,
                          void *row, fl_error *err)
{
    const fl_patchify *patchify = &format->patches.patchify;
    const fl_pack *pack = &format->pack;
    fl_buffer *scratch = &executor->scratch;
    if (config->fuse && fl_plan_count_before_pack(plan) == plan->count &&
        !fl_patch_is_deep(pixels)) {
        FL_TRY(fl_buffer_resize(scratch, fl_patchify_pack_scratch(patchify, pack, plan->channels),
                                err));
        fl_patchify_pack(config->kernels, patchify, pack, pixels, scratch->data, row);
        return FL_OK;
    }
    /* The ops that work on a packed image need all of it, and deep pixels are no cheaper to move
     * before packing than after. */
    fl_size size = fl_plan_size(plan);
    size_t values = (size_t)size.height * size.width * plan->channels;
    FL_TRY(fl_buffer_resize(scratch, values * fl_dtype_size(pack->dtype), err));
    fl_cpu_pack(config, plan, pack, pixels, size, scratch->data);
    fl_packed_image packed = fl_packed_image_of(pack, size, plan->channels, scratch->data);
    fl_patchify_run(patchify, &packed, row);
    return FL_OK;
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
