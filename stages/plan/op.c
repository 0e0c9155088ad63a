#include "stages/plan/op.h"

const fl_op_class *const fl_op_classes[FL_OP_KINDS] = {
    [FL_OP_CROP] = &fl_op_crop,         [FL_OP_FLIP] = &fl_op_flip,
    [FL_OP_RESAMPLE] = &fl_op_resample, [FL_OP_WARP] = &fl_op_warp,
    [FL_OP_TONE] = &fl_op_tone,         [FL_OP_COLOR] = &fl_op_color,
    [FL_OP_SHARPEN] = &fl_op_sharpen,   [FL_OP_BLUR] = &fl_op_blur,
    [FL_OP_ERASE] = &fl_op_erase,       [FL_OP_COMPOSE] = &fl_op_compose,
    [FL_OP_TURN] = &fl_op_turn,         [FL_OP_NOISE] = &fl_op_noise,
    [FL_OP_HOLES] = &fl_op_holes,       [FL_OP_NEIGHBORHOOD] = &fl_op_neighborhood,
    [FL_OP_CLAHE] = &fl_op_clahe,       [FL_OP_JPEG] = &fl_op_jpeg,
};

fl_rect fl_op_own_window(const fl_op *op)
{
    return op->window;
}

bool fl_op_points_stay(const fl_op *op, fl_transform *map)
{
    (void)op;
    *map = fl_transform_shift(0, 0);
    return true;
}

bool fl_op_run_in_place(const fl_op *op, fl_patch *pixels)
{
    const fl_op_class *class = fl_op_class_of(op);
    if (!class->copied_box)
        return false;
    fl_rect box = class->copied_box(op);
    if (!fl_rect_contains(pixels->rect, box))
        return false;
    *pixels = fl_patch_view(pixels, box);
    pixels->rect = op->window;
    return true;
}
