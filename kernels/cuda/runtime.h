/* The CUDA runtime, with its errors as statuses. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/base/status.h"

/* FL_ERR_MEMORY if memory ran out, and FL_ERR_IO for any other failure. The message names `call`
 * up to its first parenthesis. */
fl_status fl_cuda_status(cudaError_t result, const char *call, fl_error *err);

/* Returns from the caller, who has an `fl_error *err`, if `call` fails. */
#define FL_CUDA_TRY(call) FL_TRY(fl_cuda_status(call, #call, err))
