/* Opens libfeedline_cuda. */
#pragma once

#include "clients/c/gpu/backend.h"

/* It lies beside libfeedline, unless FEEDLINE_CUDA_LIBRARY names a file. It stays loaded, as a CUDA
 * runtime cannot be unloaded. Fails in a child of the process that first opened it. */
fl_status fl_gpu_library_open(const fl_gpu_backend **backend, fl_error *err);
