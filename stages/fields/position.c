/* The built-in fields that say which sample stands at a position, even if that sample is bad. */
#include <string.h>

#include "stages/fields/field.h"

static fl_status read_index(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    (void)field;
    return fl_buffer_append(row, &input->index, sizeof input->index, err);
}

static fl_status read_valid(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    (void)field;
    return fl_buffer_append(row, &input->valid, sizeof input->valid, err);
}

static fl_status read_path(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                           fl_error *err)
{
    (void)field;
    return fl_buffer_append(row, input->path, strlen(input->path), err);
}

const fl_field_type fl_field_index = {
    .name = "int64",
    .dtype = FL_INT64,
    .describes_position = true,
    .read = read_index,
};

const fl_field_type fl_field_valid = {
    .name = "bool",
    .dtype = FL_BOOL,
    .describes_position = true,
    .read = read_valid,
};

const fl_field_type fl_field_path = {
    .name = "text",
    .is_ragged = true,
    .describes_position = true,
    .needs_path = true,
    .read = read_path,
};
