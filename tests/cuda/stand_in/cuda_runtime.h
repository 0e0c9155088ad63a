/* What a .cu file needs to compile as C++. See cuda_runtime_api.h. */
#pragma once

#include <functional>
#include <tuple>

#include "cuda_runtime_api.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1)
        : x(along_x), y(along_y), z(along_z)
    {
    }
};

/* One kernel runs at a time, a thread after another. */
extern dim3 gridDim, blockDim, blockIdx, threadIdx;

template <typename Number> void atomicAdd(Number *total, Number amount)
{
    *total += amount;
}

struct cudaFuncAttributes {
};

cudaError_t stand_in_launch(std::function<void()> thread, dim3 grid, dim3 block,
                            cudaStream_t stream);
cudaError_t stand_in_find_kernel();

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    if (shared_bytes > 0)
        return cudaErrorInvalidValue;
    auto next = [&arguments] { return *arguments++; };
    std::tuple<Parameters...> copies{*static_cast<Parameters *>(next())...};
    return stand_in_launch([kernel, copies] { std::apply(kernel, copies); }, grid, block, stream);
}

template <typename Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, Kernel *)
{
    return stand_in_find_kernel();
}
