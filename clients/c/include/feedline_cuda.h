/* libfeedline_cuda: the operators of feedline.h on a GPU's memory, with the same results.
 *
 * The data of every tensor is on the calling thread's current device, and `stream` is a
 * cudaStream_t of that device. A call queues its work there and returns; it allocates nothing and
 * never waits. Shapes come from libfeedline's _shape functions, which read no data. A failure of
 * CUDA gives FEEDLINE_IO, or FEEDLINE_OUT_OF_MEMORY. Flattening needs no kernel: it is a reshape.
 */
#ifndef FEEDLINE_CUDA_H
#define FEEDLINE_CUDA_H

#include "feedline.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How many bytes of scratch that resize needs. */
FEEDLINE_API feedline_status feedline_cuda_resize_scratch(const feedline_tensor *x,
                                                          const feedline_resize_options *options,
                                                          size_t *bytes, feedline_error *error);

/* `scratch` is device memory, aligned to 64 bytes, and is in use until the work has run. */
FEEDLINE_API feedline_status feedline_cuda_resize(const feedline_tensor *x,
                                                  const feedline_resize_options *options,
                                                  const feedline_tensor *out, void *scratch,
                                                  size_t scratch_bytes, void *stream,
                                                  feedline_error *error);

FEEDLINE_API feedline_status feedline_cuda_grid_sample(const feedline_tensor *x,
                                                       const feedline_tensor *grid,
                                                       const feedline_grid_sample_options *options,
                                                       const feedline_tensor *out, void *stream,
                                                       feedline_error *error);

/* For libfeedline alone, which opens this library to finish batches on the trainer's GPU. */
FEEDLINE_API const void *feedline_cuda_backend(const char *release, int version);

#ifdef __cplusplus
}
#endif

#endif
