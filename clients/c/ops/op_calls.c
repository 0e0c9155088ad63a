#include "clients/c/ops/op_calls.h"

#include <inttypes.h>

#include "kernels/operators/operands.h"
#include "pipeline/support/text.h"

fl_status fl_api_shape(const char *name, const int64_t *dims, int rank, fl_shape *shape,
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

fl_status fl_api_tensor(const char *name, const feedline_tensor *given, fl_tensor *tensor,
                        fl_error *err)
{
    if (!given)
        return fl_fail(err, FL_ERR_VALUE, "%s is missing", name);
    tensor->data = given->data;
    tensor->dtype = (fl_dtype)given->dtype;
    return fl_api_shape(name, given->shape, given->rank, &tensor->shape, err);
}

fl_status fl_api_result_tensor(const char *name, const feedline_tensor *given, fl_dtype dtype,
                               const fl_shape *shape, fl_tensor *tensor, fl_error *err)
{
    FL_TRY(fl_api_tensor(name, given, tensor, err));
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

fl_status fl_resize_call_read(const feedline_tensor *x, const feedline_resize_options *options,
                              fl_resize_call *call, fl_error *err)
{
    feedline_resize_options o = FEEDLINE_RESIZE_OPTIONS_INIT;
    int mode = FL_BILINEAR;
    FL_TRY(fl_api_tensor("x", x, &call->x, err));
    FL_TRY(fl_api_options(options, &o, sizeof o, err));
    FL_TRY(read_choice("mode", o.mode, fl_resize_mode_names, &mode, err));
    if (o.pillow != 0 && o.pillow != 12 && o.pillow != 13)
        return fl_fail(err, FL_ERR_VALUE, "pillow is %" PRId64 "; it must be 12 or 13", o.pillow);
    o.antialias |= fl_resize_always_filters((fl_resize_mode)mode);
    call->attrs = (fl_resize_attrs){
        .method = {(fl_resize_mode)mode, o.align_corners, o.align_mode, o.antialias, (int)o.pillow},
        .size = {o.size, o.size_count},
        .out_size = {o.out_size, o.out_size_count},
        .scale_input = o.scale_input,
        .scale = o.scale,
        .out_h = o.out_h,
        .out_w = o.out_w,
    };
    return fl_resize_shape(&call->x, &call->attrs, &call->result, err);
}

fl_status fl_resize_call_result(const fl_resize_call *call, const feedline_tensor *given,
                                fl_tensor *out, fl_error *err)
{
    FL_TRY(fl_api_result_tensor("out", given, call->x.dtype, &call->result, out, err));
    return fl_operand_check_apart("out", out, "x", &call->x, err);
}

fl_status fl_grid_sample_call_read(const feedline_tensor *x, const feedline_tensor *grid,
                                   const feedline_grid_sample_options *options,
                                   fl_grid_sample_call *call, fl_error *err)
{
    feedline_grid_sample_options o = FEEDLINE_GRID_SAMPLE_OPTIONS_INIT;
    int mode = FL_SAMPLE_BILINEAR, padding = FL_PAD_ZEROS;
    FL_TRY(fl_api_tensor("x", x, &call->x, err));
    FL_TRY(fl_api_tensor("grid", grid, &call->grid, err));
    FL_TRY(fl_api_options(options, &o, sizeof o, err));
    FL_TRY(read_choice("mode", o.mode, fl_sample_mode_names, &mode, err));
    FL_TRY(read_choice("padding_mode", o.padding_mode, fl_padding_mode_names, &padding, err));
    call->sampling = (fl_sampling){(fl_sample_mode)mode, (fl_padding_mode)padding, o.align_corners};
    return fl_grid_sample_shape(&call->x, &call->grid, &call->sampling, &call->result, err);
}

fl_status fl_grid_sample_call_result(const fl_grid_sample_call *call, const feedline_tensor *given,
                                     fl_tensor *out, fl_error *err)
{
    FL_TRY(fl_api_result_tensor("out", given, call->x.dtype, &call->result, out, err));
    FL_TRY(fl_operand_check_apart("out", out, "x", &call->x, err));
    return fl_operand_check_apart("out", out, "grid", &call->grid, err);
}
