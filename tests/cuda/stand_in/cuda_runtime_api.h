/* A stand-in for the part of the CUDA runtime that Feedline uses, for tests alone. It runs the real
 * kernels on the host, and is as unforgiving as the runtime may be:
 *
 * - A stream does nothing until something waits for it, and then reads its inputs.
 * - Device memory starts as garbage, ends at a page that faults, and is closed to the host.
 * - Launch limits, the ranges of copies and each thread's current device are checked.
 * - Freeing and unpinning wait for the device, so they end the program if it has hung.
 *
 * It shows nothing of speed, of races between a kernel's threads, or of nvcc's own arithmetic, and
 * has no shared memory, barriers or warp intrinsics. The environment steers it:
 *
 *     STAND_IN_DEVICES=N         how many GPUs there are; 2 by default
 *     STAND_IN_FAULT=CALL:N:CODE the Nth call of that function gives the error CODE. An error that
 *                                ruins a context is given by every later call too, and 600 (not
 *                                ready) by every later call of that function.
 *     STAND_IN_TRACE=FILE        gets a line with the name of each call */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUDART_VERSION 13000

typedef enum {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorInsufficientDriver = 35,
    cudaErrorNoDevice = 100,
    cudaErrorInvalidDevice = 101,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorInvalidResourceHandle = 400,
    cudaErrorNotReady = 600,
    cudaErrorIllegalAddress = 700,
    cudaErrorHostMemoryAlreadyRegistered = 712,
    cudaErrorHostMemoryNotRegistered = 713,
} cudaError_t;

enum cudaMemcpyKind {
    cudaMemcpyHostToDevice = 1,
    cudaMemcpyDeviceToHost = 2,
    cudaMemcpyDeviceToDevice = 3,
};

enum { cudaStreamNonBlocking = 1, cudaHostRegisterPortable = 1 };

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaSetDevice(int device);

cudaError_t cudaMalloc(void **data, size_t size);
cudaError_t cudaFree(void *data);
cudaError_t cudaMallocHost(void **data, size_t size);
cudaError_t cudaFreeHost(void *data);
cudaError_t cudaHostRegister(void *data, size_t size, unsigned flags);
cudaError_t cudaHostUnregister(void *data);
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *dst, int value, size_t size, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);

cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
/* Not ready at first; asking again counts as waiting. */
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);

#ifdef __cplusplus
}
#endif
