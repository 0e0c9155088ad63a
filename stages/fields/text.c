/* The type text: UTF-8 of any length. */
#include <utf8proc.h>

#include "stages/fields/field.h"

static fl_status read_text(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                           fl_error *err)
{
    (void)field;
    fl_bytes text = input->value;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
        if (length < 0)
            return fl_fail(err, FL_ERR_BAD_SAMPLE,
                           "byte %zu is not UTF-8; save it as UTF-8, or declare the field as bytes",
                           at + 1);
        at += (size_t)length;
    }
    return fl_buffer_append(row, text.data, text.size, err);
}

const fl_field_type fl_field_text = {
    .name = "text",
    .is_ragged = true,
    .may_be_empty = true,
    .read = read_text,
};
