#include "kernels/cuda/runtime.h"

#include <string.h>

fl_status fl_cuda_status(cudaError_t result, const char *call, fl_error *err)
{
    if (result == cudaSuccess)
        return FL_OK;
    return fl_fail(err, result == cudaErrorMemoryAllocation ? FL_ERR_MEMORY : FL_ERR_IO,
                   "%.*s: %s (CUDA error %d)", (int)strcspn(call, "("), call,
                   cudaGetErrorString(result), (int)result);
}
