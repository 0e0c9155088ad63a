/* What a .cu file needs to compile as C++. See cuda_runtime_api.h. */
#pragma once

#include <tuple>

#include "cuda_runtime_api.h"

#define __global__
#define __device__
#define __constant__
#define __shared__ static __attribute__((section("stand_in_shared")))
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

/* Each of the selector's four low digits picks one of the eight bytes. */
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

struct cudaFuncAttributes {
};

/* Runs one thread of a kernel, given a copy of the launch's `call`. */
typedef void stand_in_thread(const void *call);

cudaError_t stand_in_launch(const void *kernel, stand_in_thread *thread, const void *call,
                            size_t call_size, dim3 grid, dim3 block, cudaStream_t stream);
cudaError_t stand_in_load(const void *kernel);

/* A block's threads run once for each barrier, and only that one lets them pass. */
bool stand_in_reach_barrier();

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    if (shared_bytes > 0)
        return cudaErrorInvalidValue;
    auto next = [&arguments] { return *arguments++; };
    struct call_type {
        void (*kernel)(Parameters...);
        std::tuple<Parameters...> arguments;
    } call = {kernel, std::tuple<Parameters...>{*static_cast<Parameters *>(next())...}};
    auto thread = [](const void *copy) {
        const auto *own = static_cast<const call_type *>(copy);
        std::apply(own->kernel, own->arguments);
    };
    return stand_in_launch((const void *)kernel, thread, &call, sizeof call, grid, block, stream);
}

template <typename Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, Kernel *kernel)
{
    return stand_in_load((const void *)kernel);
}
