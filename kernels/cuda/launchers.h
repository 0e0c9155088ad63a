/* Runs tasks on the device. A launcher queues its kernels on the caller's stream; it allocates
 * nothing and does not wait. */
#pragma once

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tasks.h"

typedef fl_status fl_cuda_launcher(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err);

/* Runs any batch, by the launcher of its kernel. */
fl_cuda_launcher fl_cuda_run;

fl_status fl_cuda_run_mix(const fl_cuda_mix *mix, cudaStream_t stream, fl_error *err);

/* Given this in place of a stream, a launcher only loads its kernels. */
/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared. */
#define FL_CUDA_LOAD_ONLY ((cudaStream_t)(intptr_t)-1)

/* Loads the kernels of these launchers, which CUDA would otherwise do at each one's first launch,
 * waiting for the device. Fails if this build has no code that the current device can run. */
fl_status fl_cuda_probe_kernels(fl_error *err);

/* The launchers between which fl_cuda_run chooses. Each lies beside its device code. */
fl_cuda_launcher fl_cuda_run_jpeg, fl_cuda_run_move, fl_cuda_run_interpolate,
    fl_cuda_run_deep_resample, fl_cuda_run_warp, fl_cuda_run_compose, fl_cuda_run_tone,
    fl_cuda_run_color, fl_cuda_run_sharpen, fl_cuda_run_blur, fl_cuda_run_erase,
    fl_cuda_run_patchify;

/* The two steps of an antialiased resample: filling the tasks' banks, and applying them. They are
 * apart for the resize operator, whose planes all share one bank. */
fl_cuda_launcher fl_cuda_run_weigh, fl_cuda_run_filter;

/* The launches of fl_cuda_run_jpeg, in order. They are apart so that each can be timed. */
typedef enum {
    FL_CUDA_JPEG_PREPARE,
    FL_CUDA_JPEG_HUFFMAN,
    FL_CUDA_JPEG_IDCT,
    FL_CUDA_JPEG_COLOR,
    FL_CUDA_JPEG_PASSES
} fl_cuda_jpeg_pass;

fl_status fl_cuda_run_jpeg_pass(const fl_cuda_batch *batch, fl_cuda_jpeg_pass pass,
                                cudaStream_t stream, fl_error *err);
