/* A label. Its column holds it in binary: an int64, or a row of float32. */
#include <assert.h>
#include <string.h>

#include "stages/fields/field.h"

static fl_status read_label(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    if (!field->one_hot)
        return fl_buffer_append(row, input->value.data, input->value.size, err);
    int64_t label;
    assert(input->value.size == sizeof label && row->size == 0);
    memcpy(&label, input->value.data, sizeof label);
    if (label >= field->width)
        return fl_fail(err, FL_ERR_VALUE, "the label %lld is outside the dataset's %d classes",
                       (long long)label, field->width);
    FL_TRY(fl_buffer_resize(row, field->width * sizeof(float), err));
    memset(row->data, 0, row->size);
    if (label >= 0)
        ((float *)row->data)[label] = 1;
    return FL_OK;
}

static void blank(const fl_field *field, void *row, size_t bytes)
{
    if (field->dtype == FL_INT64)
        *(int64_t *)row = FL_NO_LABEL;
    else
        memset(row, 0, bytes);
}

const fl_field_type fl_field_label = {
    .name = "label",
    .read = read_label,
    .blank = blank,
};
