/* Memory and a stream on device 0, for suites that run on the stand-in and on a real GPU alike. */
#pragma once

#include "kernels/cuda/runtime.h"
#include "runner.h"

#define assert_cuda(call) assert_int_equal(call, cudaSuccess)

/* Exists while run_suite runs, which skips the suite if there is no GPU. */
extern cudaStream_t test_stream;

/* Of exactly that size, so that a sanitizer sees an overrun. */
void *on_device(size_t size);

/* `data` is not pinned, so CUDA has read it when this returns. */
void *upload(const void *data, size_t size);

/* Waits for the stream. */
void download(void *data, const void *from_device, size_t size);

/* Frees everything that `on_device` and `upload` gave out. */
void free_device_memory(void);
