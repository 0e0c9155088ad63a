#include "kernels/cuda/launchers.h"

/* There is no default, so the compiler reports a kernel that has no launcher. */
fl_status fl_cuda_run(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    assert(batch->count >= 1 && fl_pixel_format_of(batch->dtype, batch->channels));
    switch (batch->kernel) {
    case FL_CUDA_JPEG:
        return fl_cuda_run_jpeg(batch, stream, err);
    case FL_CUDA_MOVE:
        return fl_cuda_run_move(batch, stream, err);
    case FL_CUDA_RESAMPLE_NEAREST:
    case FL_CUDA_RESAMPLE_BILINEAR:
    case FL_CUDA_RESAMPLE_BICUBIC:
        return fl_cuda_run_interpolate(batch, stream, err);
    case FL_CUDA_RESAMPLE_ANTIALIAS:
        FL_TRY(fl_cuda_run_weigh(batch, stream, err));
        return fl_cuda_run_filter(batch, stream, err);
    case FL_CUDA_RESAMPLE_DEEP:
        return fl_cuda_run_deep_resample(batch, stream, err);
    case FL_CUDA_WARP_NEAREST:
    case FL_CUDA_WARP_BILINEAR:
    case FL_CUDA_WARP_BICUBIC:
        return fl_cuda_run_warp(batch, stream, err);
    case FL_CUDA_COMPOSE:
        return fl_cuda_run_compose(batch, stream, err);
    case FL_CUDA_TONE_FIXED:
    case FL_CUDA_TONE_ADAPTIVE:
        return fl_cuda_run_tone(batch, stream, err);
    case FL_CUDA_COLOR:
        return fl_cuda_run_color(batch, stream, err);
    case FL_CUDA_SHARPEN:
        return fl_cuda_run_sharpen(batch, stream, err);
    case FL_CUDA_BLUR:
        return fl_cuda_run_blur(batch, stream, err);
    case FL_CUDA_ERASE:
        return fl_cuda_run_erase(batch, stream, err);
    case FL_CUDA_PATCHIFY:
        return fl_cuda_run_patchify(batch, stream, err);
    }
    return fl_fail(err, FL_ERR_VALUE, "%d is not a CUDA kernel", (int)batch->kernel);
}

fl_status fl_cuda_probe_kernels(fl_error *err)
{
    for (int kernel = 0; kernel <= FL_CUDA_LAST_KERNEL; kernel++) {
        fl_cuda_batch batch = {kernel, .count = 1, .channels = 3, .tiles = 1};
        FL_TRY(fl_cuda_run(&batch, FL_CUDA_LOAD_ONLY, err));
        batch.channels = 1;
        if (kernel != FL_CUDA_COLOR)
            FL_TRY(fl_cuda_run(&batch, FL_CUDA_LOAD_ONLY, err));
    }
    static const fl_cuda_kernel with_deep_form[] = {FL_CUDA_MOVE,          FL_CUDA_WARP_NEAREST,
                                                    FL_CUDA_WARP_BILINEAR, FL_CUDA_WARP_BICUBIC,
                                                    FL_CUDA_COMPOSE,       FL_CUDA_PATCHIFY};
    for (size_t i = 0; i < FL_COUNT(with_deep_form); i++) {
        fl_cuda_batch batch = {with_deep_form[i], .count = 1, .channels = 2, .tiles = 1};
        FL_TRY(fl_cuda_run(&batch, FL_CUDA_LOAD_ONLY, err));
    }
    for (int dtype = FL_UINT8; dtype <= FL_BFLOAT16; dtype++) {
        /* An empty box would launch nothing, and so load nothing. */
        fl_cuda_mix mix = {.count = 1,
                           .channels = 1,
                           .size = {1, 1},
                           .pack.dtype = dtype,
                           .drawn = {FL_MIX_BLEND, .box = {0, 0, 1, 1}}};
        FL_TRY(fl_cuda_run_mix(&mix, FL_CUDA_LOAD_ONLY, err));
        mix.drawn.kind = FL_MIX_PASTE;
        FL_TRY(fl_cuda_run_mix(&mix, FL_CUDA_LOAD_ONLY, err));
    }
    return FL_OK;
}
