#include "stages/plan/plan.h"

#include <string.h>

enum { MAX_WINDOW_PIXELS = 1 << 28 };

void fl_plan_start(fl_plan *plan, fl_size source, int channels)
{
    plan->source = source;
    plan->channels = channels;
    plan->source_window = fl_rect_whole(source);
    plan->count = 0;
    fl_arena_reset(&plan->arena);
}

void fl_plan_free(fl_plan *plan)
{
    fl_arena_free(&plan->arena);
}

fl_size fl_plan_size(const fl_plan *plan)
{
    return plan->count > 0 ? plan->ops[plan->count - 1].out : plan->source;
}

int fl_plan_count_before_pack(const fl_plan *plan)
{
    return plan->count - (plan->count > 0 && plan->ops[plan->count - 1].kind == FL_OP_ERASE);
}

fl_status fl_plan_add(fl_plan *plan, fl_op op, fl_error *err)
{
    if (plan->count == FL_MAX_OPS)
        return fl_fail(err, FL_ERR_VALUE, "the recipe takes more than %d steps for one picture",
                       FL_MAX_OPS);
    op.in = fl_plan_size(plan);
    op.window = fl_rect_whole(op.out);
    plan->ops[plan->count++] = op;
    return FL_OK;
}

static int count_head(const fl_plan *plan, int stage)
{
    int count = 0;
    while (count < plan->count && plan->ops[count].stage < stage)
        count++;
    return count;
}

void fl_plan_copy_head(fl_plan *head, const fl_plan *plan, int stage)
{
    fl_plan_start(head, plan->source, plan->channels);
    head->count = count_head(plan, stage);
    memcpy(head->ops, plan->ops, head->count * sizeof *head->ops);
}

void fl_plan_drop_head(fl_plan *plan, int stage)
{
    int dropped = count_head(plan, stage);
    if (dropped > 0)
        plan->source = plan->ops[dropped - 1].out;
    plan->source_window = fl_rect_whole(plan->source);
    plan->count -= dropped;
    memmove(plan->ops, plan->ops + dropped, plan->count * sizeof *plan->ops);
}

fl_status fl_plan_check(const fl_plan *plan, fl_error *err)
{
    bool grown = false; /* until then, the image is no larger than the decoder has allowed */
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++) {
        grown |= op->out.height > op->in.height || op->out.width > op->in.width;
        if (grown && (int64_t)op->window.height * op->window.width > MAX_WINDOW_PIXELS)
            return fl_fail(err, FL_ERR_VALUE,
                           "the picture would grow to %s, over the limit of %d pixels",
                           fl_size_describe((fl_size){op->window.height, op->window.width}).text,
                           MAX_WINDOW_PIXELS);
    }
    return FL_OK;
}

bool fl_crop_in_place(const fl_op *op, fl_patch *pixels)
{
    fl_rect wanted = fl_crop_source(op), held = fl_rect_intersect(wanted, pixels->rect);
    if (held.height != wanted.height || held.width != wanted.width)
        return false;
    *pixels = fl_patch_view(pixels, wanted);
    pixels->rect = op->window;
    return true;
}
