/* The ops that have no CUDA kernel: noise, holes, neighborhood, CLAHE and JPEG. None moves a pixel,
 * and only holes may show in a mask. */
#include "stages/plan/op.h"

/* Noise: adds Gaussian noise. */

static fl_status noise_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_noise_run(call->kernels, &op->noise, &call->src, &call->dst);
    return FL_OK;
}

const fl_op_class fl_op_noise = {
    .name = "noise",
    .formats = FL_GREY8 | FL_RGB8,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .run = noise_run,
};

/* Holes: overwrites boxes. */

/* A paired image is usually the target that a model learns to restore, so it gets no holes. */
static fl_status holes_adapt_to_pair(fl_op *op, const fl_pairing *pairing, fl_arena *arena,
                                     fl_error *err)
{
    fl_holes *holes = &op->holes;
    if (!pairing->is_nearest || !holes->in_masks) {
        holes->count = 0;
        return FL_OK;
    }
    holes->filling = FL_HOLES_SAME_FILL;
    fl_pixel_set_all(holes->fill, pairing->dtype, pairing->fill);
    if (pairing->scale == 1)
        return FL_OK;
    fl_hole *scaled = fl_arena_alloc(arena, holes->count * sizeof *scaled);
    if (!scaled)
        return fl_fail_memory(err);
    for (int i = 0, scale = pairing->scale; i < holes->count; i++) {
        fl_rect box = holes->at[i].box;
        scaled[i].box =
            (fl_rect){box.top * scale, box.left * scale, box.height * scale, box.width * scale};
    }
    holes->at = scaled;
    return FL_OK;
}

static fl_status holes_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_holes_run(&op->holes, &call->src, &call->dst);
    return FL_OK;
}

static bool holes_changes_nothing(const fl_op *op)
{
    return op->holes.count == 0;
}

const fl_op_class fl_op_holes = {
    .name = "holes",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = fl_op_own_window,
    .map_points = fl_op_points_stay,
    .adapt_to_pair = holes_adapt_to_pair,
    .run = holes_run,
    .changes_nothing = holes_changes_nothing,
};

/* Neighborhood: a weighted sum or the median of the pixels around each. */

static fl_rect neighborhood_source(const fl_op *op)
{
    return fl_neighborhood_source(&op->neighborhood, op->in, op->window);
}

static fl_status neighborhood_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    size_t bytes = fl_neighborhood_scratch(&op->neighborhood, op->window, call->dst.channels);
    FL_TRY(fl_buffer_resize(call->scratch, bytes, err));
    fl_neighborhood_run(call->kernels, &op->neighborhood, op->in, &call->src, &call->dst,
                        call->scratch->data);
    return FL_OK;
}

const fl_op_class fl_op_neighborhood = {
    .name = "neighborhood",
    .formats = FL_GREY8 | FL_RGB8,
    .source = neighborhood_source,
    .map_points = fl_op_points_stay,
    .run = neighborhood_run,
};

/* CLAHE: equalizes the histograms of tiles. */

static fl_rect clahe_source(const fl_op *op)
{
    return fl_rect_whole(op->in);
}

static fl_status clahe_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    size_t bytes = fl_clahe_scratch(&op->clahe, op->in, call->dst.channels);
    FL_TRY(fl_buffer_resize(call->scratch, bytes, err));
    fl_clahe_run(call->kernels, &op->clahe, op->in, &call->src, &call->dst, call->scratch->data);
    return FL_OK;
}

const fl_op_class fl_op_clahe = {
    .name = "clahe",
    .formats = FL_GREY8 | FL_RGB8,
    .source = clahe_source,
    .map_points = fl_op_points_stay,
    .run = clahe_run,
};

/* JPEG: compresses the image and decodes it again. */

static fl_rect jpeg_source(const fl_op *op)
{
    return fl_round_trip_source(op->in, op->window);
}

static fl_status jpeg_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    return fl_round_trip_run(op->jpeg, op->in, &call->src, &call->dst, call->scratch, err);
}

const fl_op_class fl_op_jpeg = {
    .name = "jpeg",
    .formats = FL_GREY8 | FL_RGB8,
    .source = jpeg_source,
    .map_points = fl_op_points_stay,
    .run = jpeg_run,
};
