/* The input is a JSON key, which may be empty, a NUL and a stored value. Each declarable value type
 * reads it. */
#include <string.h>

#include "fuzzing.h"
#include "stages/fields/field.h"
#include "stages/fields/text_list.h"

static void read_as(const fl_field_type *type, const char *key, fl_bytes stored, bool has_lines)
{
    fl_field field = {.name = "f",
                      .type = type,
                      .key = *key ? key : NULL,
                      .dtype = type->dtype,
                      .has_lines = has_lines};
    fl_buffer scratch = {0}, row = {0};
    fl_field_input input = {0};
    fl_error err;
    fl_status status = fl_field_find_value(&field, stored, true, &scratch, &input.value, &err);
    if (status == FL_OK && type->infer)
        status = type->infer(&field, input.value, &err);
    if (status == FL_OK)
        status = type->read(&field, &input, &row, &err);
    require(status == FL_OK || status == FL_ERR_BAD_SAMPLE);
    if (status == FL_OK && type->chooses_text &&
        (has_lines || fl_text_list_count(input.value) >= 0))
        require(row.size <= input.value.size);
    else if (status == FL_OK && type->is_ragged)
        require(row.size == input.value.size);
    else if (status == FL_OK)
        require(row.size == FL_MAX(field.width, 1) * fl_dtype_size(field.dtype));
    fl_buffer_free(&scratch);
    fl_buffer_free(&row);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    const uint8_t *end = memchr(data, 0, length);
    for (int i = 0; end && fl_declarable_field_types[i]; i++)
        for (int has_lines = 0; has_lines < 2 && fl_declarable_field_types[i]->read; has_lines++)
            read_as(fl_declarable_field_types[i], (const char *)data,
                    (fl_bytes){end + 1, length - (size_t)(end + 1 - data)}, has_lines);
    return 0;
}
