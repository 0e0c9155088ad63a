/* The operators of feedline.h. */
#include <stdlib.h>
#include <string.h>

#include "clients/c/ops/op_calls.h"
#include "kernels/base/scratch.h"
#include "kernels/operators/flatten.h"
#include "kernels/operators/operands.h"

static fl_status write_shape(const fl_shape *shape, int64_t *dims, fl_error *err)
{
    if (!dims)
        return fl_fail(err, FL_ERR_VALUE, "the place for the shape is NULL");
    memcpy(dims, shape->dims, shape->rank * sizeof *dims);
    return FL_OK;
}

static const fl_kernels *fastest_kernels(void)
{
    return fl_kernels_for(fl_cpu_features());
}

static fl_status run_resize(const fl_resize_call *call, const feedline_tensor *given, fl_error *err)
{
    fl_tensor out;
    FL_TRY(fl_resize_call_result(call, given, &out, err));
    size_t bytes = fl_resize_scratch(&call->attrs.method, &call->x, &out);
    void *scratch = aligned_alloc(FL_SCRATCH_ALIGN, FL_MAX(bytes, FL_SCRATCH_ALIGN));
    if (!scratch)
        return fl_fail_memory(err);
    fl_resize_run(fastest_kernels(), &call->attrs.method, &call->x, &out, scratch);
    free(scratch);
    return FL_OK;
}

feedline_status feedline_resize_shape(const feedline_tensor *x,
                                      const feedline_resize_options *options, int64_t shape[4],
                                      feedline_error *error)
{
    fl_error err;
    fl_resize_call call;
    fl_status status = fl_resize_call_read(x, options, &call, &err);
    if (status == FL_OK)
        status = write_shape(&call.result, shape, &err);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_resize(const feedline_tensor *x, const feedline_resize_options *options,
                                const feedline_tensor *out, feedline_error *error)
{
    fl_error err;
    fl_resize_call call;
    fl_status status = fl_resize_call_read(x, options, &call, &err);
    if (status == FL_OK)
        status = run_resize(&call, out, &err);
    return fl_api_result(status, &err, error);
}

static fl_status run_grid_sample(const fl_grid_sample_call *call, const feedline_tensor *given,
                                 fl_error *err)
{
    fl_tensor out;
    FL_TRY(fl_grid_sample_call_result(call, given, &out, err));
    fl_grid_sample_run(fastest_kernels(), &call->sampling, &call->x, &call->grid, &out);
    return FL_OK;
}

feedline_status feedline_grid_sample_shape(const feedline_tensor *x, const feedline_tensor *grid,
                                           const feedline_grid_sample_options *options,
                                           int64_t shape[4], feedline_error *error)
{
    fl_error err;
    fl_grid_sample_call call;
    fl_status status = fl_grid_sample_call_read(x, grid, options, &call, &err);
    if (status == FL_OK)
        status = write_shape(&call.result, shape, &err);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_grid_sample(const feedline_tensor *x, const feedline_tensor *grid,
                                     const feedline_grid_sample_options *options,
                                     const feedline_tensor *out, feedline_error *error)
{
    fl_error err;
    fl_grid_sample_call call;
    fl_status status = fl_grid_sample_call_read(x, grid, options, &call, &err);
    if (status == FL_OK)
        status = run_grid_sample(&call, out, &err);
    return fl_api_result(status, &err, error);
}

static fl_status view_flat(const feedline_tensor *given, int start_axis, int stop_axis,
                           fl_tensor *flat, fl_error *err)
{
    fl_tensor x;
    FL_TRY(fl_api_tensor("x", given, &x, err));
    return fl_flatten_view(&x, start_axis, stop_axis, flat, err);
}

/* Gives `given` the elements of `view`, unless it has them already. */
static fl_status copy_view(const fl_tensor *view, const char *name, const feedline_tensor *given,
                           fl_error *err)
{
    fl_tensor out;
    FL_TRY(fl_api_result_tensor(name, given, view->dtype, &view->shape, &out, err));
    if (out.data == view->data || fl_operand_bytes(view) == 0)
        return FL_OK;
    FL_TRY(fl_operand_check_apart(name, &out, "the input", view, err));
    memcpy(out.data, view->data, fl_operand_bytes(view));
    return FL_OK;
}

feedline_status feedline_flatten_shape(const feedline_tensor *x, int start_axis, int stop_axis,
                                       int64_t *shape, int *rank, feedline_error *error)
{
    fl_error err;
    fl_tensor flat;
    fl_status status = view_flat(x, start_axis, stop_axis, &flat, &err);
    if (status == FL_OK)
        status = write_shape(&flat.shape, shape, &err);
    if (status == FL_OK && rank)
        *rank = flat.shape.rank;
    return fl_api_result(status, &err, error);
}

feedline_status feedline_flatten(const feedline_tensor *x, int start_axis, int stop_axis,
                                 const feedline_tensor *out, feedline_error *error)
{
    fl_error err;
    fl_tensor flat;
    fl_status status = view_flat(x, start_axis, stop_axis, &flat, &err);
    if (status == FL_OK)
        status = copy_view(&flat, "out", out, &err);
    return fl_api_result(status, &err, error);
}

static fl_status flatten_xshape(const feedline_tensor *given, int64_t *dims, fl_error *err)
{
    fl_tensor x;
    fl_shape xshape;
    FL_TRY(fl_api_tensor("x", given, &x, err));
    FL_TRY(fl_flatten_xshape(&x.shape, &xshape, err));
    return write_shape(&xshape, dims, err);
}

feedline_status feedline_flatten_xshape(const feedline_tensor *x, int64_t *xshape,
                                        feedline_error *error)
{
    fl_error err;
    return fl_api_result(flatten_xshape(x, xshape, &err), &err, error);
}

static fl_status flatten_grad(const feedline_tensor *given, const int64_t *dims, int count,
                              const feedline_tensor *x_grad, fl_error *err)
{
    fl_tensor out_grad, view;
    fl_shape xshape;
    FL_TRY(fl_api_tensor("out_grad", given, &out_grad, err));
    FL_TRY(fl_api_shape("xshape", dims, count, &xshape, err));
    FL_TRY(fl_flatten_grad_view(&xshape, &out_grad, &view, err));
    return copy_view(&view, "x_grad", x_grad, err);
}

feedline_status feedline_flatten_grad(const feedline_tensor *out_grad, const int64_t *xshape,
                                      int xshape_count, const feedline_tensor *x_grad,
                                      feedline_error *error)
{
    fl_error err;
    return fl_api_result(flatten_grad(out_grad, xshape, xshape_count, x_grad, &err), &err, error);
}
