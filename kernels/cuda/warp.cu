/* Warps. Each thread works out where its pixel looks, so no grid of positions is ever stored. */
#include "kernels/cuda/tiles.cuh"

FL_DEVICE fl_point displacement(const fl_warp &warp, int y, int x)
{
    int cells = warp.elastic.cells, side = cells + 3;
    fl_lattice_place row = fl_lattice_locate(cells, y, warp.out.height);
    fl_lattice_place column = fl_lattice_locate(cells, x, warp.out.width);
    const fl_point *corner = warp.elastic.knots + row.cell * side + column.cell;
    fl_point knots[4];
    FL_UNROLL
    for (int k = 0; k < 4; k++)
        knots[k] =
            fl_spline_point(corner + k, side, fl_lattice_fraction(row.phase, warp.out.height));
    return fl_spline_point(knots, 1, fl_lattice_fraction(column.phase, warp.out.width));
}

FL_DEVICE fl_point position(const fl_warp &warp, int y, int x)
{
    fl_point p = {(float)x, (float)y};
    if (warp.grid) {
        fl_point place = warp.grid[(int64_t)y * warp.out.width + x];
        p.x = fl_unnormalize_f32(place.x, warp.in.width, warp.sampling.align_corners);
        p.y = fl_unnormalize_f32(place.y, warp.in.height, warp.sampling.align_corners);
    }
    if (warp.elastic.knots) {
        fl_point shift = displacement(warp, y, x);
        p.x += shift.x;
        p.y += shift.y;
    }
    if (warp.lens.k != 0)
        p = fl_lens_apply(&warp.lens, p);
    if (fl_projection_is_affine(&warp.projection))
        return fl_projection_apply(&warp.projection, true, p);
    return fl_projection_apply(&warp.projection, false, p);
}

namespace
{

template <int TAPS> struct warper {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const fl_warp &warp = task.warp;
        fl_point p = position(warp, y, x);
        if (!isfinite(p.x) || !isfinite(p.y)) {
            for (int c = 0; c < CHANNELS; c++)
                out[c] = warp.fill[c];
            return;
        }
        fl_taps_f32 across, down;
        fl_sample_taps_f32(&warp.sampling, TAPS, p.x, warp.in.width, &across);
        fl_sample_taps_f32(&warp.sampling, TAPS, p.y, warp.in.height, &down);
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            out[c] = fl_sample_patch(TAPS, &across, &down, &task.src, c, warp.fill[c]);
    }
};

} // namespace

fl_status fl_cuda_run_warp(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    if (batch->kernel == FL_CUDA_WARP_BICUBIC)
        return fl_cuda_launch_tiles<fl_each_pixel<warper<4>>>(batch, stream, err);
    if (batch->kernel == FL_CUDA_WARP_BILINEAR)
        return fl_cuda_launch_tiles<fl_each_pixel<warper<2>>>(batch, stream, err);
    return fl_cuda_launch_tiles<fl_each_pixel<warper<1>>>(batch, stream, err);
}
