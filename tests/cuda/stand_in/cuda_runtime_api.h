/* A stand-in for the part of the CUDA runtime that Feedline uses, for tests alone. It runs the real
 * kernels on the host, and is as unforgiving as the runtime may be:
 *
 * - A stream either runs its work at once, or does nothing until something waits for it. It chooses
 *   again after each wait. The blocks of a kernel and their threads run in a shuffled order.
 * - New memory is garbage. Device memory is closed to the host.
 * - A kernel that touches the host's memory, a gap or a misaligned address ends the program. Under
 *   a sanitizer, which has its own checks for the last two, the first goes unseen.
 * - Only a copy from or to pinned memory is asynchronous, and none may be partly pinned.
 * - Launch limits, the ranges of copies and each thread's current device are checked. The default
 *   stream, which would stall the others, takes copies and events but no kernels.
 * - Calls that wait for the device, as freeing and unpinning do, end the program if it has hung.
 *
 * It shows nothing of speed, of threads that run at the same time, or of nvcc's own arithmetic, and
 * has no warp intrinsics and only launch.cuh's barrier. The environment steers it, also while it
 * runs:
 *
 *     STAND_IN_DEVICES=N         how many GPUs there are; 2 by default
 *     STAND_IN_MEMORY=MIB        what each GPU has; 8192 by default
 *     STAND_IN_OPEN_MEMORY=1     the host may touch device memory, as a framework on the CPU must
 *     STAND_IN_COMPUTE_MODE=N    2 prohibits contexts, and 3 allows one process
 *     STAND_IN_TIMING=early|late every stream always makes that choice
 *     STAND_IN_CAPTURING=1       another thread is capturing a graph, so a thread in the default
 *                                capture mode may not allocate, free, query or wait
 *     STAND_IN_FAULT=CALL:N:CODE the Nth call of that function gives the error CODE. An error that
 *                                ruins a context is given by every later call on that device too.
 *                                With 600 (not ready) the device hangs instead.
 *     STAND_IN_WAKE=SECONDS      a device that hangs goes on with its work after that time
 *     STAND_IN_TRACE=FILE        gets a line with the name of each call, and `lazyLoad` for a
 *                                launch of a kernel that was not loaded before */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUDART_VERSION 13000
#define CUDA_STAND_IN 1

typedef enum {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorInsufficientDriver = 35,
    cudaErrorDevicesUnavailable = 46,
    cudaErrorNoDevice = 100,
    cudaErrorInvalidDevice = 101,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorECCUncorrectable = 214,
    cudaErrorInvalidResourceHandle = 400,
    cudaErrorNotReady = 600,
    cudaErrorIllegalAddress = 700,
    cudaErrorLaunchTimeout = 702,
    cudaErrorAssert = 710,
    cudaErrorHostMemoryAlreadyRegistered = 712,
    cudaErrorHostMemoryNotRegistered = 713,
    cudaErrorHardwareStackError = 714,
    cudaErrorMisalignedAddress = 716,
    cudaErrorLaunchFailure = 719,
    cudaErrorStreamCaptureUnsupported = 900,
} cudaError_t;

enum cudaMemcpyKind {
    cudaMemcpyHostToDevice = 1,
    cudaMemcpyDeviceToHost = 2,
    cudaMemcpyDeviceToDevice = 3,
    cudaMemcpyDefault = 4,
};

enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice };

enum cudaStreamCaptureMode {
    cudaStreamCaptureModeGlobal,
    cudaStreamCaptureModeThreadLocal,
    cudaStreamCaptureModeRelaxed,
};

enum cudaDeviceAttr { cudaDevAttrComputeMode = 20 };

enum cudaComputeMode {
    cudaComputeModeDefault = 0,
    cudaComputeModeProhibited = 2,
    cudaComputeModeExclusiveProcess = 3,
};

enum { cudaStreamNonBlocking = 1, cudaHostRegisterPortable = 1, cudaEventDisableTiming = 2 };

struct cudaPointerAttributes {
    enum cudaMemoryType type;
    int device;
};

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode);

cudaError_t cudaMalloc(void **data, size_t size);
cudaError_t cudaFree(void *data);
cudaError_t cudaMallocHost(void **data, size_t size);
cudaError_t cudaFreeHost(void *data);
cudaError_t cudaHostRegister(void *data, size_t size, unsigned flags);
cudaError_t cudaHostUnregister(void *data);
cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *data);
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *dst, int value, size_t size, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);

cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
/* A pending event is not ready at first; asking again counts as waiting. */
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);

/* Not CUDA's. Makes a gap within an allocation, from `start` to the next multiple of 64 bytes,
 * which a copy may cross and no kernel may touch. */
void stand_in_make_gap(const void *start);

/* Not CUDA's. Closes the gaps in a range that starts at a multiple of 64 bytes. */
void stand_in_close_gaps(const void *start, size_t size);

#ifdef __cplusplus
}
#endif
