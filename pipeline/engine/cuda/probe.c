/* The parts of gpu.h that need no executor. */
#include "pipeline/engine/cuda/stream.h"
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

fl_status fl_gpu_probe(int device, fl_error *err)
{
    int count = 0;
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
    if (try_device(device, err) != FL_OK)
        return fl_error_context(err, "GPU %d cannot be used", device);
    return FL_OK;
}

bool fl_gpu_answers(int device)
{
    return fl_cuda_device_answers(device);
}

/* Both calls choose the device first, because CUDA would otherwise take memory on device 0. The
 * memory is portable, because a later batch in it may come from another device. */

bool fl_gpu_pin(int device, void *data, size_t size)
{
    return fl_gpu_answers(device) && cudaSetDevice(device) == cudaSuccess &&
           cudaHostRegister(data, size, cudaHostRegisterPortable) == cudaSuccess;
}

bool fl_gpu_unpin(int device, void *data)
{
    if (!fl_gpu_answers(device))
        return false;
    /* This fails only with the device, which then writes nothing more. */
    if (cudaSetDevice(device) == cudaSuccess)
        (void)cudaHostUnregister(data);
    return true;
}
