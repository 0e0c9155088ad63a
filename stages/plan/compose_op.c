/* The op that joins a row's inputs: it draws the results of its partners' plans over the image.
 * A pipeline with partners has no masks or pairs. */
#include "kernels/image/crop.h"
#include "stages/plan/op.h"

static void compose_partner_sources(const fl_op *op, fl_rect sources[FL_MAX_INPUTS])
{
    for (int i = 0; i < op->compose.count; i++) {
        fl_rect shown = fl_layer_source(&op->compose.layers[i], op->window);
        /* A hidden partner still gives a pixel, so that no op has an empty case. */
        sources[op->compose.inputs[i]] = fl_rect_is_empty(shown) ? (fl_rect){0, 0, 1, 1} : shown;
    }
}

static size_t mask_bytes(const fl_layer *layer)
{
    return (size_t)layer->area.height * layer->area.width;
}

static fl_cuda_kernel compose_describe(const fl_op *op, const fl_cuda_memory *memory,
                                       fl_cuda_task *task)
{
    fl_cuda_layer layers[FL_MAX_LAYERS];
    int count = op->compose.count;
    for (int i = 0; i < count; i++) {
        fl_layer layer = op->compose.layers[i];
        if (layer.mask)
            layer.mask = memory->upload(memory->context, layer.mask, mask_bytes(&layer), false);
        layers[i] = (fl_cuda_layer){layer, memory->partners[op->compose.inputs[i]]};
    }
    return fl_cuda_task_compose(
        task, memory->upload(memory->context, layers, count * sizeof *layers, false), count);
}

static fl_status compose_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    if (call->dst.data != call->src.data)
        fl_patch_copy(&call->src, &call->dst);
    for (int i = 0; i < op->compose.count; i++)
        fl_layer_draw(&op->compose.layers[i], &call->partners[op->compose.inputs[i]], &call->dst);
    return FL_OK;
}

/* Whether its inputs exist and hold its layers depends on the row, so the packet's checker tests
 * that. */
static bool compose_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_compose *compose = &op->compose;
    bool is_sound = fl_op_keeps_size(op) && fl_is_within(compose->count, 1, FL_MAX_LAYERS);
    for (int i = 0; is_sound && i < compose->count; i++) {
        const fl_layer *layer = &compose->layers[i];
        is_sound = fl_is_within(compose->inputs[i], 1, FL_MAX_INPUTS - 1) &&
                   fl_is_pixel_offset(layer->top) && fl_is_pixel_offset(layer->left) &&
                   fl_is_box(layer->area) && fl_is_within(layer->weight, 0, FL_OPAQUE);
        for (int earlier = 0; earlier < i; earlier++)
            is_sound &= compose->inputs[earlier] != compose->inputs[i];
    }
    return is_sound;
}

static int compose_list_tables(const fl_op *op, fl_op_table tables[FL_MAX_OP_TABLES])
{
    int count = 0;
    for (int i = 0; i < op->compose.count; i++) {
        const fl_layer *layer = &op->compose.layers[i];
        if (layer->mask)
            tables[count++] =
                (fl_op_table){(const char *)&layer->mask - (const char *)op, mask_bytes(layer)};
    }
    return count;
}

static int64_t compose_count_taps(const fl_op *op)
{
    return 1 + op->compose.count;
}

const fl_op_class fl_op_compose = {
    .name = "compose",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .describe_for_cuda = compose_describe,
    .transport = {sizeof(fl_compose), compose_is_sound, compose_list_tables, compose_count_taps},
    .run = compose_run,
    .partner_sources = compose_partner_sources,
    .can_overwrite_source = true,
};
