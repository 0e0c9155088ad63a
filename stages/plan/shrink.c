/* Moves a plan onto a source that was shrunk while it was decoded. */
#include <math.h>

#include "stages/plan/plan.h"

/* Any other op works on single pixels or on lengths in pixels, and so depends on the scale. */
static bool only_moves_pixels(const fl_op *op)
{
    return op->kind == FL_OP_CROP || op->kind == FL_OP_FLIP;
}

int fl_plan_spare_factor(const fl_plan *plan)
{
    const fl_op *op = plan->ops, *end = plan->ops + plan->count;
    while (op < end && only_moves_pixels(op))
        op++;
    if (op == end || op->kind != FL_OP_RESAMPLE)
        return 1;
    return FL_MAX(FL_MIN(op->in.height / op->out.height, op->in.width / op->out.width), 1);
}

/* An edge that was inside the image stays inside, and one at its end stays there. */
static int shrink_edge(int edge, int side, int new_side, int factor)
{
    int nearest = (int)floor((double)edge / factor + 0.5);
    return edge < side ? FL_MIN(nearest, new_side) : new_side + (edge - side) / factor;
}

static void shrink_span(int *start, int *length, int side, int new_side, int factor)
{
    int end = shrink_edge(*start + *length, side, new_side, factor);
    *start = FL_MIN(shrink_edge(*start, side, new_side, factor), end - 1);
    *length = end - *start;
}

void fl_plan_shrink(fl_plan *plan, int factor)
{
    fl_size size = plan->source = fl_size_shrunk(plan->source, factor);
    plan->source_window = fl_rect_whole(size);
    fl_op *op = plan->ops;
    for (; only_moves_pixels(op); op++) {
        if (op->kind == FL_OP_CROP) {
            shrink_span(&op->crop.top, &op->out.height, op->in.height, size.height, factor);
            shrink_span(&op->crop.left, &op->out.width, op->in.width, size.width, factor);
        } else {
            op->out = size;
        }
        op->in = size;
        size = op->out;
        op->window = fl_rect_whole(size);
    }
    op->in = op->resample.in = size;
}
