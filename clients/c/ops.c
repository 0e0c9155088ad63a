/* The operators of feedline.h: from the public types to those of kernels/, which check them. */
#include <stdlib.h>
#include <string.h>

#include "clients/c/api.h"
#include "kernels/flatten.h"
#include "kernels/operators/grid_sample.h"
#include "kernels/operators/operands.h"
#include "kernels/operators/resize.h"
#include "kernels/scratch.h"
#include "pipeline/support/text.h"

static fl_status read_shape(const char *name, const int64_t *dims, int rank, fl_shape *shape,
                            fl_error *err)
{
    if (rank < 0 || rank > FL_MAX_RANK)
        return fl_fail(err, FL_ERR_VALUE, "%s has rank %d; it must be from 0 to %d", name, rank,
                       FL_MAX_RANK);
    if (rank > 0 && !dims)
        return fl_fail(err, FL_ERR_VALUE, "%s has rank %d but no shape", name, rank);
    shape->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        shape->dims[axis] = dims[axis];
    return FL_OK;
}

static fl_status write_shape(const fl_shape *shape, int64_t *dims, fl_error *err)
{
    if (!dims)
        return fl_fail(err, FL_ERR_VALUE, "the place for the shape is NULL");
    memcpy(dims, shape->dims, shape->rank * sizeof *dims);
    return FL_OK;
}

static fl_status read_tensor(const char *name, const feedline_tensor *given, fl_tensor *tensor,
                             fl_error *err)
{
    if (!given)
        return fl_fail(err, FL_ERR_VALUE, "%s is missing", name);
    tensor->data = given->data;
    tensor->dtype = (fl_dtype)given->dtype;
    return read_shape(name, given->shape, given->rank, &tensor->shape, err);
}

static fl_status read_result(const char *name, const feedline_tensor *given, fl_dtype dtype,
                             const fl_shape *shape, fl_tensor *tensor, fl_error *err)
{
    FL_TRY(read_tensor(name, given, tensor, err));
    return fl_operand_check_result(name, tensor, dtype, shape, err);
}

/* NULL leaves `index` as it is. */
static fl_status read_choice(const char *name, const char *text, const char *const *choices,
                             int *index, fl_error *err)
{
    if (!text || (*index = fl_text_find(text, choices)) >= 0)
        return FL_OK;
    fl_error_set(err, FL_ERR_VALUE, "%s is '%.100s'", name, text);
    fl_text_suggest(err, text, choices);
    return FL_ERR_VALUE;
}

static const fl_kernels *fastest_kernels(void)
{
    return fl_kernels_for(fl_cpu_features());
}

/* A call with its arguments read and checked. */
typedef struct {
    fl_tensor x;
    fl_resize_attrs attrs;
    fl_shape result;
} resize_call;

static fl_status plan_resize(const feedline_tensor *x, const feedline_resize_options *options,
                             resize_call *call, fl_error *err)
{
    feedline_resize_options o = FEEDLINE_RESIZE_OPTIONS_INIT;
    int mode = FL_BILINEAR;
    FL_TRY(read_tensor("x", x, &call->x, err));
    FL_TRY(fl_api_options(options, &o, sizeof o, err));
    FL_TRY(read_choice("mode", o.mode, fl_resize_mode_names, &mode, err));
    call->attrs = (fl_resize_attrs){
        .method = {(fl_resize_mode)mode, o.align_corners, o.align_mode, o.antialias},
        .size = {o.size, o.size_count},
        .out_size = {o.out_size, o.out_size_count},
        .scale_input = o.scale_input,
        .scale = o.scale,
        .out_h = o.out_h,
        .out_w = o.out_w,
    };
    return fl_resize_shape(&call->x, &call->attrs, &call->result, err);
}

static fl_status run_resize(const resize_call *call, const feedline_tensor *given, fl_error *err)
{
    fl_tensor out;
    FL_TRY(read_result("out", given, call->x.dtype, &call->result, &out, err));
    FL_TRY(fl_operand_check_apart("out", &out, "x", &call->x, err));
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
    resize_call call;
    fl_status status = plan_resize(x, options, &call, &err);
    if (status == FL_OK)
        status = write_shape(&call.result, shape, &err);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_resize(const feedline_tensor *x, const feedline_resize_options *options,
                                const feedline_tensor *out, feedline_error *error)
{
    fl_error err;
    resize_call call;
    fl_status status = plan_resize(x, options, &call, &err);
    if (status == FL_OK)
        status = run_resize(&call, out, &err);
    return fl_api_result(status, &err, error);
}

typedef struct {
    fl_tensor x, grid;
    fl_sampling sampling;
    fl_shape result;
} grid_sample_call;

static fl_status plan_grid_sample(const feedline_tensor *x, const feedline_tensor *grid,
                                  const feedline_grid_sample_options *options,
                                  grid_sample_call *call, fl_error *err)
{
    feedline_grid_sample_options o = FEEDLINE_GRID_SAMPLE_OPTIONS_INIT;
    int mode = FL_SAMPLE_BILINEAR, padding = FL_PAD_ZEROS;
    FL_TRY(read_tensor("x", x, &call->x, err));
    FL_TRY(read_tensor("grid", grid, &call->grid, err));
    FL_TRY(fl_api_options(options, &o, sizeof o, err));
    FL_TRY(read_choice("mode", o.mode, fl_sample_mode_names, &mode, err));
    FL_TRY(read_choice("padding_mode", o.padding_mode, fl_padding_mode_names, &padding, err));
    call->sampling = (fl_sampling){(fl_sample_mode)mode, (fl_padding_mode)padding, o.align_corners};
    return fl_grid_sample_shape(&call->x, &call->grid, &call->sampling, &call->result, err);
}

static fl_status run_grid_sample(const grid_sample_call *call, const feedline_tensor *given,
                                 fl_error *err)
{
    fl_tensor out;
    FL_TRY(read_result("out", given, call->x.dtype, &call->result, &out, err));
    FL_TRY(fl_operand_check_apart("out", &out, "x", &call->x, err));
    FL_TRY(fl_operand_check_apart("out", &out, "grid", &call->grid, err));
    fl_grid_sample_run(fastest_kernels(), &call->sampling, &call->x, &call->grid, &out);
    return FL_OK;
}

feedline_status feedline_grid_sample_shape(const feedline_tensor *x, const feedline_tensor *grid,
                                           const feedline_grid_sample_options *options,
                                           int64_t shape[4], feedline_error *error)
{
    fl_error err;
    grid_sample_call call;
    fl_status status = plan_grid_sample(x, grid, options, &call, &err);
    if (status == FL_OK)
        status = write_shape(&call.result, shape, &err);
    return fl_api_result(status, &err, error);
}

feedline_status feedline_grid_sample(const feedline_tensor *x, const feedline_tensor *grid,
                                     const feedline_grid_sample_options *options,
                                     const feedline_tensor *out, feedline_error *error)
{
    fl_error err;
    grid_sample_call call;
    fl_status status = plan_grid_sample(x, grid, options, &call, &err);
    if (status == FL_OK)
        status = run_grid_sample(&call, out, &err);
    return fl_api_result(status, &err, error);
}

static fl_status view_flat(const feedline_tensor *given, int start_axis, int stop_axis,
                           fl_tensor *flat, fl_error *err)
{
    fl_tensor x;
    FL_TRY(read_tensor("x", given, &x, err));
    return fl_flatten_view(&x, start_axis, stop_axis, flat, err);
}

/* Gives `given` the elements of `view`, unless it has them already. */
static fl_status copy_view(const fl_tensor *view, const char *name, const feedline_tensor *given,
                           fl_error *err)
{
    fl_tensor out;
    FL_TRY(read_result(name, given, view->dtype, &view->shape, &out, err));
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
    FL_TRY(read_tensor("x", given, &x, err));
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
    FL_TRY(read_tensor("out_grad", given, &out_grad, err));
    FL_TRY(read_shape("xshape", dims, count, &xshape, err));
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
