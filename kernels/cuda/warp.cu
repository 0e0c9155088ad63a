/* Warps. Each thread works out where its pixel looks, so no grid of positions is ever stored. */
#include "kernels/cuda/launch.cuh"

/* On some GPUs the compiler would otherwise spill registers, to fit one more block. */
#undef FL_KERNEL
#define FL_KERNEL static __global__ __launch_bounds__(FL_CUDA_THREADS, Op::BLOCKS) void
#include "kernels/cuda/tiles.cuh"

namespace
{

/* Follows a column down an elastic warp's lattice, which takes a division only at the start. */
struct lattice_walk {
    const fl_point *corner; /* of the knots around the pixel; NULL if the warp is not elastic */
    int phase;              /* of the pixel's row within its cell */
    float across;
};

FL_DEVICE lattice_walk start_walk(const fl_warp &warp, int y, int x)
{
    if (!warp.elastic.knots)
        return {};
    int cells = warp.elastic.cells;
    fl_lattice_place row = fl_lattice_locate(cells, y, warp.out.height);
    fl_lattice_place column = fl_lattice_locate(cells, x, warp.out.width);
    return {warp.elastic.knots + row.cell * (cells + 3) + column.cell, row.phase,
            fl_lattice_fraction(column.phase, warp.out.width)};
}

/* Gives the pixel's displacement, and moves on to the next row. */
FL_DEVICE fl_point take_step(const fl_warp &warp, lattice_walk &walk)
{
    int side = warp.elastic.cells + 3;
    float down = fl_lattice_fraction(walk.phase, warp.out.height);
    fl_point knots[4];
    FL_UNROLL
    for (int k = 0; k < 4; k++)
        knots[k] = fl_spline_point(walk.corner + k, side, down);
    for (walk.phase += warp.elastic.cells; walk.phase >= warp.out.height; walk.corner += side)
        walk.phase -= warp.out.height;
    return fl_spline_point(knots, 1, walk.across);
}

FL_DEVICE fl_point position(const fl_warp &warp, int y, int x, lattice_walk &walk)
{
    fl_point p = {(float)x, (float)y};
    if (warp.grid) {
        fl_point place = warp.grid[(int64_t)y * warp.out.width + x];
        p.x = fl_unnormalize_f32(place.x, warp.in.width, warp.sampling.align_corners);
        p.y = fl_unnormalize_f32(place.y, warp.in.height, warp.sampling.align_corners);
    }
    if (walk.corner) {
        fl_point shift = take_step(warp, walk);
        p.x += shift.x;
        p.y += shift.y;
    }
    if (warp.lens.k != 0)
        p = fl_lens_apply(&warp.lens, p);
    if (fl_projection_is_affine(&warp.projection))
        return fl_projection_apply(&warp.projection, true, p);
    return fl_projection_apply(&warp.projection, false, p);
}

template <int TAPS> struct warper {
    static constexpr int BLOCKS = TAPS == 4 ? 2 : 3; /* so a thread has 128 or 80 registers */

    /* False for a position that is not finite, which takes the fill. */
    FL_DEVICE bool find_taps(const fl_warp &warp, fl_point p, fl_taps_f32 &across,
                             fl_taps_f32 &down)
    {
        if (!isfinite(p.x) || !isfinite(p.y))
            return false;
        fl_sample_taps_f32(&warp.sampling, TAPS, p.x, warp.in.width, &across);
        fl_sample_taps_f32(&warp.sampling, TAPS, p.y, warp.in.height, &down);
        return true;
    }

    template <int CHANNELS>
    FL_DEVICE void sample(const fl_cuda_task &task, fl_point p, uint8_t *out)
    {
        const fl_warp &warp = task.warp;
        fl_taps_f32 across, down;
        if (!find_taps(warp, p, across, down)) {
            for (int c = 0; c < CHANNELS; c++)
                out[c] = warp.fill[c];
            return;
        }
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            out[c] = fl_sample_patch(TAPS, &across, &down, &task.src, c, warp.fill[c]);
    }

    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        int first = task.dst.window.top + top, x = task.dst.window.left + column;
        lattice_walk walk = start_walk(task.warp, first, x);
        fl_column_writer<CHANNELS> writer(task.dst, top, column);
        FL_ROLLED
        for (int y = first; y < first + rows; y++) {
            uint8_t pixel[CHANNELS];
            sample<CHANNELS>(task, position(task.warp, y, x, walk), pixel);
            writer.store_next(pixel);
        }
    }

    /* One tap has the weight 1, so the nearest mode changes no value. */
    FL_DEVICE void deep_strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_warp &warp = task.warp;
        const fl_rect &window = task.dst.window;
        int x = window.left + column;
        lattice_walk walk = start_walk(warp, window.top + top, x);
        FL_ROLLED
        for (int row = top; row < top + rows; row++) {
            fl_taps_f32 across, down;
            if (!find_taps(warp, position(warp, window.top + row, x, walk), across, down)) {
                fl_store_deep(task, row, column, fl_values_at(warp.fill, task.src.dtype));
                continue;
            }
            fl_store_deep(task, row, column, [&](int c) {
                return fl_deep_round(task.src.dtype,
                                     fl_deep_sample(TAPS, &across, &down, &task.src, c, warp.fill));
            });
        }
    }
};

} // namespace

fl_status fl_cuda_run_warp(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    if (batch->kernel == FL_CUDA_WARP_BICUBIC)
        return fl_cuda_launch_any_tiles<warper<4>>(batch, stream, err);
    if (batch->kernel == FL_CUDA_WARP_BILINEAR)
        return fl_cuda_launch_any_tiles<warper<2>>(batch, stream, err);
    return fl_cuda_launch_any_tiles<warper<1>>(batch, stream, err);
}
