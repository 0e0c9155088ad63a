/* The ops that move pixels: crop, flip, turn, resample and warp. Masks and annotations follow each.
 */
#include <string.h>

#include "kernels/deep/deep.h"
#include "kernels/image/crop.h"
#include "stages/plan/op.h"

/* Crop: cuts out a box, and pads where the box overhangs the image. */

static fl_rect crop_box(const fl_op *op)
{
    return (fl_rect){op->window.top + op->crop.top, op->window.left + op->crop.left,
                     op->window.height, op->window.width};
}

static fl_rect crop_source(const fl_op *op)
{
    fl_rect inside = fl_rect_intersect(crop_box(op), fl_rect_whole(op->in));
    /* A window that is all padding still asks for a pixel, so that no op has an empty case. */
    return fl_rect_is_empty(inside) ? (fl_rect){0, 0, 1, 1} : inside;
}

static bool crop_map_points(const fl_op *op, fl_transform *map)
{
    *map = fl_transform_shift(-op->crop.left, -op->crop.top);
    return true;
}

static fl_status crop_adapt_to_pair(fl_op *op, const fl_pairing *pairing, fl_arena *arena,
                                    fl_error *err)
{
    (void)arena, (void)err;
    op->crop.top *= pairing->scale;
    op->crop.left *= pairing->scale;
    if (pairing->fill != FL_SAME_FILL)
        fl_pixel_set_all(op->crop.fill, pairing->dtype, pairing->fill);
    return FL_OK;
}

static fl_cuda_kernel crop_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_crop(task, op->crop.top, op->crop.left, op->crop.fill);
}

static fl_status crop_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_crop_run(&call->src, op->crop.top, op->crop.left, op->crop.fill, &call->dst);
    return FL_OK;
}

static bool crop_changes_nothing(const fl_op *op)
{
    return op->crop.top == 0 && op->crop.left == 0;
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

static void crop_shrink(fl_op *op, fl_size in, int factor)
{
    shrink_span(&op->crop.top, &op->out.height, op->in.height, in.height, factor);
    shrink_span(&op->crop.left, &op->out.width, op->in.width, in.width, factor);
}

static bool crop_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    return fl_is_pixel_offset(op->crop.top) && fl_is_pixel_offset(op->crop.left);
}

const fl_op_class fl_op_crop = {
    .name = "crop",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = crop_source,
    .map_points = crop_map_points,
    .adapt_to_pair = crop_adapt_to_pair,
    .describe_for_cuda = crop_describe,
    .transport = {sizeof(fl_crop), crop_is_sound},
    .run = crop_run,
    .changes_nothing = crop_changes_nothing,
    .copied_box = crop_box,
    .shrink = crop_shrink,
};

/* Flip: mirrors the image along one axis. */

static fl_transform mirror(fl_axis axis, fl_size size)
{
    return axis == FL_HORIZONTAL ? (fl_transform){{{-1, 0, size.width}, {0, 1, 0}, {0, 0, 1}}}
                                 : (fl_transform){{{1, 0, 0}, {0, -1, size.height}, {0, 0, 1}}};
}

static fl_rect flip_source(const fl_op *op)
{
    return fl_flip_source(op->flip, op->in, op->window);
}

static bool flip_map_points(const fl_op *op, fl_transform *map)
{
    *map = mirror(op->flip, op->in);
    return true;
}

/* The `adapt_to_pair` of an op that means the same at any scale, and has no fill. */
static fl_status keep_for_pair(fl_op *op, const fl_pairing *pairing, fl_arena *arena, fl_error *err)
{
    (void)op, (void)pairing, (void)arena, (void)err;
    return FL_OK;
}

static fl_cuda_kernel flip_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_flip(task, op->flip, op->in);
}

static fl_status flip_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_flip_run(call->kernels, op->flip, op->in, &call->src, &call->dst);
    return FL_OK;
}

static void flip_shrink(fl_op *op, fl_size in, int factor)
{
    (void)factor;
    op->out = in;
}

static bool flip_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    return (unsigned)op->flip <= FL_VERTICAL && fl_op_keeps_size(op);
}

const fl_op_class fl_op_flip = {
    .name = "flip",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = flip_source,
    .map_points = flip_map_points,
    .adapt_to_pair = keep_for_pair,
    .describe_for_cuda = flip_describe,
    .transport = {sizeof(fl_axis), flip_is_sound},
    .run = flip_run,
    .shrink = flip_shrink,
};

/* Turn: any symmetry of a square in one step. As a transposition and a flip, a quarter turn would
 * mirror keypoints twice, which needs their flip order. */

static fl_rect turn_source(const fl_op *op)
{
    return fl_turn_source(op->turn, op->out, op->window);
}

static bool turn_map_points(const fl_op *op, fl_transform *map)
{
    *map = op->turn.transposes ? (fl_transform){{{0, 1, 0}, {1, 0, 0}, {0, 0, 1}}}
                               : fl_transform_shift(0, 0);
    if (op->turn.mirrors_x)
        *map = fl_transform_product(mirror(FL_HORIZONTAL, op->out), *map);
    if (op->turn.mirrors_y)
        *map = fl_transform_product(mirror(FL_VERTICAL, op->out), *map);
    return true;
}

static fl_cuda_kernel turn_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    (void)memory;
    return fl_cuda_task_turn(task, op->turn, op->out);
}

static fl_status turn_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    (void)err;
    fl_turn_run(call->kernels, op->turn, op->out, &call->src, &call->dst);
    return FL_OK;
}

static bool turn_changes_nothing(const fl_op *op)
{
    return !op->turn.transposes && !op->turn.mirrors_x && !op->turn.mirrors_y;
}

static bool turn_absorb(fl_op *op, const fl_op *next)
{
    if (next->kind != FL_OP_FLIP)
        return false;
    op->turn.mirrors_x ^= next->flip == FL_HORIZONTAL;
    op->turn.mirrors_y ^= next->flip == FL_VERTICAL;
    return true;
}

static void turn_shrink(fl_op *op, fl_size in, int factor)
{
    (void)factor;
    op->out = fl_turn_size(op->turn, in);
}

static bool turn_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_turn *turn = &op->turn;
    return fl_is_bool(&turn->transposes) && fl_is_bool(&turn->mirrors_x) &&
           fl_is_bool(&turn->mirrors_y) && fl_size_equal(op->out, fl_turn_size(*turn, op->in));
}

const fl_op_class fl_op_turn = {
    .name = "turn",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = turn_source,
    .map_points = turn_map_points,
    .adapt_to_pair = keep_for_pair,
    .describe_for_cuda = turn_describe,
    .transport = {sizeof(fl_turn), turn_is_sound},
    .run = turn_run,
    .changes_nothing = turn_changes_nothing,
    .absorb = turn_absorb,
    .shrink = turn_shrink,
};

/* Resample: resizes the image. */

static fl_rect resample_source(const fl_op *op)
{
    return fl_resample_source(&op->resample, op->window);
}

static int greatest_common_divisor(int a, int b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Along one axis, x goes to scale * x + shift. */
typedef struct {
    double scale, shift;
} axis_map;

/* The inverse of fl_resize_position. Most methods line up the edges of the two images. The others
 * line up a point near the corner of the input with the centre of the first output pixel. */
static axis_map resize_axis(const fl_resize_method *method, int in, int out)
{
    double scale = (double)out / in;
    if (in == 1 || (!method->align_corners && !fl_resize_starts_at_corner(method)))
        return (axis_map){scale, 0};
    double anchor = 0.5;
    if (method->align_corners && out > 1) {
        scale = (double)(out - 1) / (in - 1);
    } else if (method->mode == FL_NEAREST) {
        /* Rounding down moves each sample by a different amount, and this allows for their mean. It
         * is exact when either size is a multiple of the other. */
        anchor = 0.5 * greatest_common_divisor(in, out) / out;
    }
    return (axis_map){scale, 0.5 - scale * anchor};
}

static bool resample_map_points(const fl_op *op, fl_transform *map)
{
    axis_map x = resize_axis(&op->resample.method, op->in.width, op->out.width);
    axis_map y = resize_axis(&op->resample.method, op->in.height, op->out.height);
    *map = (fl_transform){{{x.scale, 0, x.shift}, {0, y.scale, y.shift}, {0, 0, 1}}};
    if (op->resample.mirror)
        *map = fl_transform_product(mirror(FL_HORIZONTAL, op->out), *map);
    return true;
}

/* A mask takes the nearest-neighbour rule that has the alignment of the image's own method. Only
 * a method that lines up the images' edges means the same at every scale. */
static fl_status resample_adapt_to_pair(fl_op *op, const fl_pairing *pairing, fl_arena *arena,
                                        fl_error *err)
{
    (void)arena;
    fl_resize_method *method = &op->resample.method;
    bool from_corner = method->align_corners || fl_resize_starts_at_corner(method);
    if (pairing->is_nearest)
        *method = (fl_resize_method){.mode = from_corner ? FL_NEAREST : FL_NEAREST_EXACT,
                                     .align_corners = method->align_corners};
    if (pairing->scale > 1 && from_corner)
        return fl_fail(err, FL_ERR_VALUE,
                       "a resize with align_corners, align_mode 1 or mode nearest would shift it "
                       "against the image; leave those out, or use mode nearest_exact");
    op->resample.in = op->in;
    op->resample.out = op->out;
    return FL_OK;
}

static fl_cuda_kernel resample_describe(const fl_op *op, const fl_cuda_memory *memory,
                                        fl_cuda_task *task)
{
    return fl_cuda_task_resample(task, &op->resample, memory->work);
}

static fl_status resample_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    bool is_deep = fl_patch_is_deep(&call->dst);
    size_t bytes = (is_deep ? fl_deep_resample_scratch
                            : fl_resample_scratch)(&op->resample, op->window, call->dst.channels);
    FL_TRY(fl_buffer_resize(call->scratch, bytes, err));
    (is_deep ? fl_deep_resample_run : fl_resample_run)(call->kernels, &op->resample, &call->src,
                                                       &call->dst, call->scratch->data);
    return FL_OK;
}

static bool resample_changes_nothing(const fl_op *op)
{
    return !op->resample.mirror;
}

/* A resample flips for free, by writing its columns in the other order. */
static bool resample_absorb(fl_op *op, const fl_op *next)
{
    if (next->kind != FL_OP_FLIP || next->flip != FL_HORIZONTAL)
        return false;
    op->resample.mirror = !op->resample.mirror;
    return true;
}

static void resample_shrink(fl_op *op, fl_size in, int factor)
{
    (void)factor;
    op->resample.in = in;
}

static int resample_spare_factor(const fl_op *op)
{
    return FL_MAX(FL_MIN(op->in.height / op->out.height, op->in.width / op->out.width), 1);
}

static bool resample_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_resample *resample = &op->resample;
    const fl_resize_method *method = &resample->method;
    fl_error ignored;
    return fl_size_equal(resample->in, op->in) && fl_size_equal(resample->out, op->out) &&
           fl_is_bool(&resample->mirror) && fl_is_bool(&method->align_corners) &&
           fl_is_bool(&method->antialias) && fl_resize_method_check(method, &ignored) == FL_OK;
}

static int64_t resample_count_taps(const fl_op *op)
{
    const fl_resample *resample = &op->resample;
    fl_filter across = fl_resample_across(resample), down = fl_resample_down(resample);
    return (int64_t)fl_wide_max_taps(&resample->method, &across) *
           fl_wide_max_taps(&resample->method, &down);
}

const fl_op_class fl_op_resample = {
    .name = "resample",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = resample_source,
    .map_points = resample_map_points,
    .adapt_to_pair = resample_adapt_to_pair,
    .describe_for_cuda = resample_describe,
    .transport = {sizeof(fl_resample), resample_is_sound, NULL, resample_count_taps},
    .run = resample_run,
    .changes_nothing = resample_changes_nothing,
    .absorb = resample_absorb,
    .shrink = resample_shrink,
    .spare_factor = resample_spare_factor,
};

/* Warp: samples the image once, through a composition of maps. */

static fl_rect warp_source(const fl_op *op)
{
    return fl_warp_source(&op->warp, op->window);
}

/* A warp's projection runs backwards, from output to input, and has pixel centres at integers. */
static bool warp_map_points(const fl_op *op, fl_transform *map)
{
    if (!fl_warp_is_projective(&op->warp))
        return false;
    fl_transform backwards = fl_transform_of_projection(&op->warp.projection);
    if (fl_transform_determinant(backwards) == 0)
        return false;
    *map = fl_transform_product(fl_transform_adjugate(backwards), fl_transform_shift(-0.5, -0.5));
    *map = fl_transform_product(fl_transform_shift(0.5, 0.5), *map);
    return true;
}

static size_t grid_bytes(const fl_warp *warp)
{
    return (size_t)warp->out.height * warp->out.width * sizeof(fl_point);
}

static size_t lattice_bytes(const fl_lattice *lattice)
{
    size_t side = lattice->cells + 3;
    return side * side * sizeof(fl_point);
}

static fl_status scale_lattice(fl_lattice *lattice, int scale, fl_arena *arena, fl_error *err)
{
    fl_point *knots = fl_arena_alloc(arena, lattice_bytes(lattice));
    if (!knots)
        return fl_fail_memory(err);
    for (size_t i = 0; i < lattice_bytes(lattice) / sizeof *knots; i++)
        knots[i] =
            (fl_point){lattice->knots[i].x * (float)scale, lattice->knots[i].y * (float)scale};
    lattice->knots = knots;
    return FL_OK;
}

/* The center of the image's pixel x lies at scale * x + middle in the pair. */
static fl_status warp_adapt_to_pair(fl_op *op, const fl_pairing *pairing, fl_arena *arena,
                                    fl_error *err)
{
    fl_warp *warp = &op->warp;
    if (pairing->is_nearest)
        warp->sampling.mode = FL_SAMPLE_NEAREST;
    if (pairing->fill != FL_SAME_FILL)
        fl_pixel_set_all(warp->fill, pairing->dtype, pairing->fill);
    if (pairing->scale == 1)
        return FL_OK;
    if (warp->grid)
        return fl_fail(err, FL_ERR_VALUE, "a grid has no points for its further pixels");
    if (warp->sampling.padding_mode == FL_PAD_REFLECTION && warp->sampling.align_corners)
        return fl_fail(err, FL_ERR_VALUE,
                       "mirroring about the outermost pixels would shift it against the image; use "
                       "pad's padding_mode symmetric, or grid_sample without align_corners");
    warp->in = op->in;
    warp->out = op->out;
    double scale = pairing->scale, middle = (scale - 1) / 2;
    fl_transform to_pair = {{{scale, 0, middle}, {0, scale, middle}, {0, 0, 1}}};
    fl_transform map = fl_transform_product(to_pair, fl_transform_of_projection(&warp->projection));
    /* Dividing last keeps whole shifts and quarter turns exact. */
    map = fl_transform_product(map,
                               (fl_transform){{{1, 0, -middle}, {0, 1, -middle}, {0, 0, scale}}});
    for (int i = 0; i < 9; i++)
        map.m[i / 3][i % 3] /= scale;
    warp->projection = fl_transform_projection(map);
    fl_lens *lens = &warp->lens;
    *lens = (fl_lens){
        {(float)(lens->centre.x * scale + middle), (float)(lens->centre.y * scale + middle)},
        (float)(lens->k / (scale * scale))};
    return warp->elastic.knots ? scale_lattice(&warp->elastic, pairing->scale, arena, err) : FL_OK;
}

static fl_cuda_kernel warp_describe(const fl_op *op, const fl_cuda_memory *memory,
                                    fl_cuda_task *task)
{
    fl_warp warp = op->warp;
    if (warp.grid)
        warp.grid = memory->upload(memory->context, warp.grid, grid_bytes(&warp), true);
    if (warp.elastic.knots)
        warp.elastic.knots = memory->upload(memory->context, warp.elastic.knots,
                                            lattice_bytes(&warp.elastic), false);
    return fl_cuda_task_warp(task, &warp);
}

static fl_status warp_run(const fl_op *op, const fl_cpu_call *call, fl_error *err)
{
    bool is_deep = fl_patch_is_deep(&call->dst);
    size_t bytes = is_deep ? fl_deep_warp_scratch(op->window, call->dst.channels)
                           : fl_warp_scratch(&op->warp, op->window, call->dst.channels);
    FL_TRY(fl_buffer_resize(call->scratch, bytes, err));
    (is_deep ? fl_deep_warp_run : fl_warp_run)(call->kernels, &op->warp, &call->src, &call->dst,
                                               call->scratch->data);
    return FL_OK;
}

/* Its floats need no test, since a position that is not finite takes the fill. */
static bool warp_is_sound(const fl_op *op, const fl_pack *pack)
{
    (void)pack;
    const fl_warp *warp = &op->warp;
    const fl_sampling *sampling = &warp->sampling;
    return fl_size_equal(warp->in, op->in) && fl_size_equal(warp->out, op->out) &&
           (unsigned)sampling->mode <= FL_SAMPLE_BICUBIC &&
           (unsigned)sampling->padding_mode <= FL_PAD_REFLECTION &&
           fl_is_bool(&sampling->align_corners) &&
           fl_is_within(warp->elastic.cells, warp->elastic.knots ? 1 : 0, FL_MAX_LATTICE_CELLS);
}

static int warp_list_tables(const fl_op *op, fl_op_table tables[FL_MAX_OP_TABLES])
{
    int count = 0;
    if (op->warp.grid)
        tables[count++] = (fl_op_table){offsetof(fl_op, warp.grid), grid_bytes(&op->warp), true};
    if (op->warp.elastic.knots)
        tables[count++] =
            (fl_op_table){offsetof(fl_op, warp.elastic.knots), lattice_bytes(&op->warp.elastic)};
    return count;
}

static int64_t warp_count_taps(const fl_op *op)
{
    int taps = op->warp.sampling.mode == FL_SAMPLE_BICUBIC ? 4 : 2;
    return taps * taps;
}

const fl_op_class fl_op_warp = {
    .name = "warp",
    .formats = FL_GREY8 | FL_RGB8 | FL_DEEP,
    .source = warp_source,
    .map_points = warp_map_points,
    .adapt_to_pair = warp_adapt_to_pair,
    .describe_for_cuda = warp_describe,
    .transport = {sizeof(fl_warp), warp_is_sound, warp_list_tables, warp_count_taps},
    .run = warp_run,
};
