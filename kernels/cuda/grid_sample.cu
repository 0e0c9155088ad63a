/* The grid_sample operator: a thread for each point of the grid, through all the channels. */
#include "kernels/cuda/launch.cuh"

template <typename Real, int TAPS> FL_ROOMY_KERNEL sample_points(fl_grid_task first, int64_t images)
{
    FL_FOR_IMAGES(image, images)
    {
        fl_grid_task task = first;
        task.src = (const Real *)first.src + image * first.channels * first.height * first.width;
        task.grid = (const Real *)first.grid + image * first.points * 2;
        task.dst = (Real *)first.dst + image * first.channels * first.points;
        FL_FOR_THREADS (point, task.points) {
            if (sizeof(Real) == sizeof(float))
                fl_grid_sample_point_f32(&task, TAPS, point);
            else
                fl_grid_sample_point_f64(&task, TAPS, point);
        }
    }
}

template <typename Real>
static fl_status launch(fl_grid_task first, int64_t images, cudaStream_t stream, fl_error *err)
{
    dim3 grid = fl_cuda_grid(fl_cuda_blocks_for(first.points), images);
    if (first.sampling.mode == FL_SAMPLE_BICUBIC)
        return fl_cuda_launch(sample_points<Real, 4>, grid, stream, err, first, images);
    if (first.sampling.mode == FL_SAMPLE_BILINEAR)
        return fl_cuda_launch(sample_points<Real, 2>, grid, stream, err, first, images);
    return fl_cuda_launch(sample_points<Real, 1>, grid, stream, err, first, images);
}

fl_status fl_cuda_grid_sample(const fl_sampling *sampling, const fl_tensor *x,
                              const fl_tensor *grid, const fl_tensor *out, cudaStream_t stream,
                              fl_error *err)
{
    if (fl_operand_bytes(out) == 0)
        return FL_OK;
    fl_size in = fl_operand_size(x);
    int64_t images = x->shape.dims[0], channels = x->shape.dims[1];
    int64_t points = grid->shape.dims[1] * grid->shape.dims[2];
    fl_grid_task first = {*sampling, in.height, in.width,   channels,
                          points,    x->data,   grid->data, out->data};
    return x->dtype == FL_FLOAT32 ? launch<float>(first, images, stream, err)
                                  : launch<double>(first, images, stream, err);
}
