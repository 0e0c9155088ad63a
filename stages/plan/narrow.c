/* Walks a plan backwards, from the result to the source pixels that it needs. */
#include "stages/plan/plan.h"

static fl_rect crop_source(const fl_op *op)
{
    fl_rect inside = fl_rect_intersect(fl_crop_source(op), fl_rect_whole(op->in));
    /* A window that is all padding still asks for a pixel, so that no op has an empty case. */
    return fl_rect_is_empty(inside) ? (fl_rect){0, 0, 1, 1} : inside;
}

static fl_rect op_source(const fl_op *op)
{
    switch (op->kind) {
    case FL_OP_CROP:
        return crop_source(op);
    case FL_OP_FLIP:
        return fl_flip_source(op->flip, op->in, op->window);
    case FL_OP_RESAMPLE:
        return fl_resample_source(&op->resample, op->window);
    case FL_OP_WARP:
        return fl_warp_source(&op->warp, op->window);
    case FL_OP_TONE:
        return fl_tone_source(&op->tone, op->in, op->window);
    case FL_OP_SHARPEN:
        return fl_sharpen_source(op->in, op->window);
    case FL_OP_BLUR:
        return fl_blur_source(&op->blur, op->in, op->window);
    case FL_OP_COLOR:
    case FL_OP_ERASE:
        return op->window;
    }
    return fl_rect_whole(op->in);
}

void fl_plan_narrow(fl_plan *plan)
{
    fl_rect needed = fl_rect_whole(fl_plan_size(plan));
    for (int i = plan->count - 1; i >= 0; i--) {
        plan->ops[i].window = needed;
        needed = op_source(&plan->ops[i]);
    }
    plan->source_window = needed;
}
