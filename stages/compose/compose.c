#include "stages/compose/compose.h"

#include "stages/objects/objects.h"

fl_layer fl_layer_of_partner(const fl_partner *partner, int top, int left)
{
    fl_size size = fl_plan_size(partner->plan);
    return (fl_layer){top, left, .area = {top, left, size.height, size.width}, .weight = FL_OPAQUE};
}

static fl_status join_objects(fl_objects *objects, fl_objects *partner, const fl_layer *layer,
                              fl_error *err)
{
    fl_transform shift = fl_transform_shift(layer->left, layer->top);
    FL_TRY(fl_objects_move(partner, shift, objects->size, err));
    return fl_objects_join(objects, partner, err);
}

fl_status fl_draw_layers(fl_draw *draw, const fl_layer *layers, int count, fl_error *err)
{
    assert(count >= 1 && count <= FL_MAX_LAYERS);
    fl_op op = {.kind = FL_OP_COMPOSE, .out = fl_plan_size(draw->plan), .compose.count = count};
    for (int i = 0; i < count; i++) {
        op.compose.inputs[i] = draw->partners[i].input;
        op.compose.layers[i] = layers[i];
        if (draw->plan->objects)
            FL_TRY(join_objects(draw->plan->objects, draw->partners[i].plan->objects, &layers[i],
                                err));
    }
    return fl_draw_op(draw, op, err);
}
