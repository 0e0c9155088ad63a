/* The type bytes: a value exactly as it is stored. */
#include "stages/fields/field.h"

static fl_status read_bytes(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    (void)field;
    return fl_buffer_append(row, input->value.data, input->value.size, err);
}

const fl_field_type fl_field_bytes = {
    .name = "bytes",
    .is_ragged = true,
    .is_binary = true,
    .read = read_bytes,
};
