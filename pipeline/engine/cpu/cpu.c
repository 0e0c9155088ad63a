#include "pipeline/engine/cpu/cpu.h"

fl_status fl_cpu_run(fl_cpu_executor *executor, const fl_engine_config *config, const fl_plan *plan,
                     const fl_patch *partners, fl_patch *pixels, fl_stopwatch *watch, fl_error *err)
{
    assert(pixels->channels == plan->channels);
    assert(fl_rect_contains(pixels->rect, plan->source_window));
    const fl_op *end = plan->ops + fl_plan_count_before_pack(plan);
    int turn = 0;
    for (const fl_op *op = plan->ops; op < end; op++) {
        if (config->fuse && fl_op_run_in_place(op, pixels))
            continue;
        fl_cpu_call call = {.kernels = config->kernels,
                            .src = *pixels,
                            .scratch = &executor->scratch,
                            .partners = partners};
        turn ^= 1;
        FL_TRY(
            fl_buffer_patch(&executor->images[turn], op->window, plan->channels, &call.dst, err));
        FL_TRY(fl_op_class_of(op)->run(op, &call, err));
        *pixels = call.dst;
        fl_stopwatch_lap(watch, op->stage);
    }
    return FL_OK;
}

void fl_cpu_pack(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                 const fl_patch *pixels, fl_size padded, void *row)
{
    fl_pack_run(config->kernels, pack, pixels, padded, row);
    for (int i = fl_plan_count_before_pack(plan); i < plan->count; i++)
        fl_op_class_of(&plan->ops[i])->run_packed(&plan->ops[i], pack, plan->channels, padded, row);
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
