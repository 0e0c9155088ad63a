/* What every .cu file starts with. Launches are plain calls, and threads meet only at
 * fl_after_barrier, so the tests can run the same text on a host. */
#pragma once

#include <assert.h>
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

extern "C" {
#include "kernels/cuda/launchers.h"
#include "kernels/cuda/operators.h"
#include "kernels/formulas/packing.h"
#include "kernels/operators/operands.h"
}

#define FL_DEVICE static __device__ __forceinline__
#define FL_KERNEL static __global__ __launch_bounds__(FL_CUDA_THREADS) void

/* For a kernel that the compiler would otherwise let spill, to fit more blocks on a processor. */
#define FL_ROOMY_KERNEL static __global__ __launch_bounds__(FL_CUDA_THREADS, 1) void

#ifdef CUDA_STAND_IN
#define FL_ROLLED
#define fl_after_barrier stand_in_reach_barrier
#else
/* Before a loop whose copies would only take room. */
#define FL_ROLLED _Pragma("unroll 1")

/* A kernel with shared memory does all its work in statements `if (fl_after_barrier()) ...`, and
 * passes nothing between them but memory. The stand-in for CUDA runs one of them at a time. */
FL_DEVICE bool fl_after_barrier()
{
    __syncthreads();
    return true;
}
#endif

constexpr int FL_CUDA_THREADS = 256, FL_CUDA_MAX_BLOCKS = 65535;

/* Every kernel strides over its work, so a grid may be cut to what any device takes. */
static inline dim3 fl_cuda_grid(int64_t x, int64_t y)
{
    return dim3((unsigned)FL_MIN(x, FL_CUDA_MAX_BLOCKS), (unsigned)FL_MIN(y, FL_CUDA_MAX_BLOCKS));
}

static inline int64_t fl_cuda_blocks_for(int64_t threads)
{
    return (threads - 1) / FL_CUDA_THREADS + 1;
}

/* This thread's share of the items up to `count`, along x; and this block's, along y. */
#define FL_FOR_THREADS(i, count)                                                       \
    for (int64_t i = (int64_t)blockIdx.x * FL_CUDA_THREADS + threadIdx.x; i < (count); \
         i += (int64_t)gridDim.x * FL_CUDA_THREADS)
#define FL_FOR_IMAGES(i, count) for (int64_t i = blockIdx.y; i < (count); i += gridDim.y)

template <typename... Parameters>
static fl_status fl_cuda_launch(void (*kernel)(Parameters...), dim3 grid, cudaStream_t stream,
                                fl_error *err, Parameters... arguments)
{
    if (stream == FL_CUDA_LOAD_ONLY) {
        cudaFuncAttributes attributes;
        FL_CUDA_TRY(cudaFuncGetAttributes(&attributes, kernel));
        return FL_OK;
    }
    void *pointers[] = {&arguments...};
    FL_CUDA_TRY(cudaLaunchKernel(kernel, grid, dim3(FL_CUDA_THREADS), pointers, 0, stream));
    return FL_OK;
}
