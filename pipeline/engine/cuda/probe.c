/* Whether a GPU can be used, and if not, why. */
#include "kernels/cuda/launchers.h"
#include "pipeline/engine/gpu.h"

static fl_status explain_driver(fl_error *err)
{
    int driver = 0;
    FL_CUDA_TRY(cudaDriverGetVersion(&driver));
    if (driver == 0)
        return fl_fail(err, FL_ERR_VALUE, "there is no NVIDIA driver");
    return fl_fail(err, FL_ERR_VALUE,
                   "the NVIDIA driver is for CUDA %d.%d, and this build needs one for CUDA %d",
                   driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static fl_status try_device(int device, fl_error *err)
{
    FL_CUDA_TRY(cudaSetDevice(device));
    return fl_cuda_probe_kernels(err);
}

fl_status fl_gpu_describe(int device, fl_gpu_facts *facts, fl_error *err)
{
    int count = 0, mode;
    cudaError_t result = cudaGetDeviceCount(&count);
    if (result == cudaErrorInsufficientDriver)
        return explain_driver(err);
    if (result == cudaErrorNoDevice)
        return fl_fail(err, FL_ERR_VALUE, "no GPU is visible");
    if (fl_cuda_status(result, "cudaGetDeviceCount", err) != FL_OK)
        return fl_error_context(err, "CUDA cannot start");
    if (device >= count)
        return fl_fail(err, FL_ERR_VALUE, "only %d GPU%s visible", count,
                       count == 1 ? " is" : "s are");
    FL_CUDA_TRY(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, device));
    if (mode == cudaComputeModeProhibited)
        return fl_fail(err, FL_ERR_VALUE, "the compute mode of GPU %d prohibits its use", device);
    *facts = (fl_gpu_facts){count, mode == cudaComputeModeExclusiveProcess};
    return FL_OK;
}

fl_status fl_gpu_probe(int device, fl_error *err)
{
    FL_TRY(fl_gpu_describe(device, &(fl_gpu_facts){0}, err));
    if (try_device(device, err) != FL_OK)
        return fl_error_context(err, "GPU %d cannot be used", device);
    return FL_OK;
}
