/* A mask takes its image's geometric ops, and samples the nearest pixel so that no new label
 * appears. */
#include <string.h>

#include "stages/plan/plan.h"

/* The nearest-neighbour rule with the same alignment as the image's own method. */
static fl_resize_method nearest_for(fl_resize_method method)
{
    bool from_corner = method.align_corners || method.mode == FL_NEAREST ||
                       (method.mode == FL_BILINEAR && method.align_mode == 1);
    return (fl_resize_method){from_corner ? FL_NEAREST : FL_NEAREST_EXACT, method.align_corners};
}

static bool adapt(fl_op *op, uint8_t fill)
{
    if (op->kind == FL_OP_CROP) {
        memset(op->crop.fill, fill, sizeof op->crop.fill);
    } else if (op->kind == FL_OP_RESAMPLE) {
        op->resample.method = nearest_for(op->resample.method);
    } else if (op->kind == FL_OP_WARP) {
        op->warp.sampling.mode = FL_SAMPLE_NEAREST;
        memset(op->warp.fill, fill, sizeof op->warp.fill);
    } else if (op->kind != FL_OP_FLIP) {
        return false;
    }
    return true;
}

void fl_plan_follow(fl_plan *mask, const fl_plan *image, uint8_t fill)
{
    fl_plan_start(mask, image->source, 1);
    for (int i = 0; i < image->count; i++) {
        mask->ops[mask->count] = image->ops[i];
        mask->count += adapt(&mask->ops[mask->count], fill);
    }
}
