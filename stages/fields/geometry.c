/* The built-in fields that relate a delivered image to its file and to the batch's padding. */
#include <string.h>

#include "stages/fields/field.h"

static fl_shape size_shape(const fl_field *field, const fl_format *format, int64_t count,
                           fl_size size, fl_dtype *dtype)
{
    (void)field, (void)format, (void)size;
    *dtype = FL_INT64;
    return (fl_shape){2, {count, 2}};
}

static fl_status append_size(fl_buffer *row, fl_size size, fl_error *err)
{
    const int64_t sides[] = {size.height, size.width};
    return fl_buffer_append(row, sides, sizeof sides, err);
}

static fl_status read_source_size(const fl_field *field, const fl_field_input *input,
                                  fl_buffer *row, fl_error *err)
{
    (void)field;
    return append_size(row, input->plan->source, err);
}

static fl_status read_size(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                           fl_error *err)
{
    (void)field;
    return append_size(row, fl_plan_size(input->plan), err);
}

static fl_shape pixel_mask_shape(const fl_field *field, const fl_format *format, int64_t count,
                                 fl_size size, fl_dtype *dtype)
{
    (void)field, (void)format;
    *dtype = FL_BOOL;
    return (fl_shape){3, {count, size.height, size.width}};
}

static void expand_pixel_mask(const fl_field *field, const fl_format *format, fl_bytes compact,
                              fl_size padded, void *row)
{
    (void)field, (void)format;
    int64_t sides[2];
    memcpy(sides, compact.data, sizeof sides);
    uint8_t *line = row;
    for (int y = 0; y < padded.height; y++, line += padded.width) {
        size_t inside = y < sides[0] ? sides[1] : 0;
        memset(line, true, inside);
        memset(line + inside, false, padded.width - inside);
    }
}

static fl_shape matrix_shape(const fl_field *field, const fl_format *format, int64_t count,
                             fl_size size, fl_dtype *dtype)
{
    (void)field, (void)format, (void)size;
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

const fl_field_type fl_field_size = {
    .name = "int64",
    .per_view = true,
    .shape = size_shape,
    .read = read_size,
};

const fl_field_type fl_field_pixel_mask = {
    .name = "mask",
    .per_view = true,
    .shape = pixel_mask_shape,
    .read = read_size,
    .expand = expand_pixel_mask,
};

const fl_field_type fl_field_matrix = {
    .name = "float32",
    .per_view = true,
    .shape = matrix_shape,
    .read = read_matrix,
};
