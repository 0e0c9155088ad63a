#include "clients/c/include/feedline_cuda.h"

#include "clients/c/ops/op_calls.h"
#include "kernels/base/scratch.h"
#include "kernels/cuda/operators.h"

static size_t scratch_needed(const fl_resize_call *call)
{
    fl_tensor out = {NULL, call->x.dtype, call->result};
    return fl_cuda_resize_scratch(&call->attrs.method, &call->x, &out);
}

feedline_status feedline_cuda_resize_scratch(const feedline_tensor *x,
                                             const feedline_resize_options *options, size_t *bytes,
                                             feedline_error *error)
{
    fl_error err;
    fl_resize_call call;
    fl_status status = bytes ? fl_resize_call_read(x, options, &call, &err)
                             : fl_fail(&err, FL_ERR_VALUE, "the place for the size is NULL");
    if (status == FL_OK)
        *bytes = scratch_needed(&call);
    return fl_api_result(status, &err, error);
}

static fl_status check_scratch(const fl_resize_call *call, const void *scratch, size_t bytes,
                               fl_error *err)
{
    size_t needed = scratch_needed(call), given = scratch ? bytes : 0;
    if (given < needed)
        return fl_fail(err, FL_ERR_VALUE, "scratch has %zu bytes; it needs %zu", given, needed);
    if ((uintptr_t)scratch % FL_SCRATCH_ALIGN != 0)
        return fl_fail(err, FL_ERR_VALUE, "scratch is at %p, which is not aligned to %d bytes",
                       scratch, FL_SCRATCH_ALIGN);
    return FL_OK;
}

feedline_status feedline_cuda_resize(const feedline_tensor *x,
                                     const feedline_resize_options *options,
                                     const feedline_tensor *out, void *scratch,
                                     size_t scratch_bytes, void *stream, feedline_error *error)
{
    fl_error err;
    fl_resize_call call;
    fl_tensor result;
    fl_status status = fl_resize_call_read(x, options, &call, &err);
    if (status == FL_OK)
        status = fl_resize_call_result(&call, out, &result, &err);
    if (status == FL_OK)
        status = check_scratch(&call, scratch, scratch_bytes, &err);
    if (status == FL_OK)
        status = fl_cuda_resize(&call.attrs.method, &call.x, &result, scratch, stream, &err);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_cuda_grid_sample(const feedline_tensor *x, const feedline_tensor *grid,
                                          const feedline_grid_sample_options *options,
                                          const feedline_tensor *out, void *stream,
                                          feedline_error *error)
{
    fl_error err;
    fl_grid_sample_call call;
    fl_tensor result;
    fl_status status = fl_grid_sample_call_read(x, grid, options, &call, &err);
    if (status == FL_OK)
        status = fl_grid_sample_call_result(&call, out, &result, &err);
    if (status == FL_OK)
        status = fl_cuda_grid_sample(&call.sampling, &call.x, &call.grid, &result, stream, &err);
    return fl_api_result(status, &err, error);
}
