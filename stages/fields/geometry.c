/* The built-in fields that relate a delivered image to its file. */
#include "stages/fields/field.h"

static fl_shape size_shape(const fl_format *format, int64_t count, fl_size size, fl_dtype *dtype)
{
    (void)format;
    (void)size;
    *dtype = FL_INT64;
    return (fl_shape){2, {count, 2}};
}

static fl_status read_source_size(const fl_field *field, const fl_field_input *input,
                                  fl_buffer *row, fl_error *err)
{
    (void)field;
    const int64_t sides[] = {input->plan->source.height, input->plan->source.width};
    return fl_buffer_append(row, sides, sizeof sides, err);
}

static fl_shape matrix_shape(const fl_format *format, int64_t count, fl_size size, fl_dtype *dtype)
{
    (void)format;
    (void)size;
    *dtype = FL_FLOAT32;
    return (fl_shape){3, {count, 3, 3}};
}

static fl_status read_matrix(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                             fl_error *err)
{
    double exact[9];
    if (!fl_plan_matrix(input->plan, exact))
        return fl_fail(
            err, FL_ERR_VALUE,
            "no matrix describes a warp with lens, elastic or grid, so leave '%s' out of "
            "the fields",
            field->name);
    float matrix[FL_COUNT(exact)];
    for (size_t i = 0; i < FL_COUNT(exact); i++)
        matrix[i] = (float)exact[i];
    return fl_buffer_append(row, matrix, sizeof matrix, err);
}

const fl_field_type fl_field_source_size = {
    .name = "int64",
    .shape = size_shape,
    .read = read_source_size,
};

const fl_field_type fl_field_matrix = {
    .name = "float32",
    .per_view = true,
    .shape = matrix_shape,
    .read = read_matrix,
};
