#include "pipeline/engine/job/ragged_rows.h"

#include <stdlib.h>
#include <string.h>

struct fl_ragged_rows {
    const fl_field *field;
    fl_buffer bytes;
    int64_t items;
    int count;
    struct {
        size_t start, size;
        int64_t items;
    } rows[];
};

fl_ragged_rows *fl_ragged_rows_new(const fl_field *field, int count)
{
    assert(field->type->is_ragged);
    fl_ragged_rows *rows = calloc(1, sizeof *rows + count * sizeof *rows->rows);
    if (rows)
        *rows = (fl_ragged_rows){.field = field, .count = count};
    return rows;
}

void fl_ragged_rows_destroy(fl_ragged_rows **rows)
{
    if (*rows)
        fl_buffer_free(&(*rows)->bytes);
    free(*rows);
    *rows = NULL;
}

void fl_ragged_rows_clear(fl_ragged_rows *rows)
{
    rows->bytes.size = 0;
    rows->items = 0;
    memset(rows->rows, 0, rows->count * sizeof *rows->rows);
}

static fl_bytes value_of(const fl_ragged_rows *rows, int row)
{
    return (fl_bytes){rows->bytes.data + rows->rows[row].start, rows->rows[row].size};
}

fl_status fl_ragged_rows_keep(fl_ragged_rows *rows, int row, fl_bytes value, fl_error *err)
{
    assert(row >= 0 && row < rows->count && rows->rows[row].size == 0);
    if (value.size == 0)
        return FL_OK;
    static const uint64_t alignment;
    size_t start = rows->bytes.size;
    FL_TRY(fl_buffer_append(&rows->bytes, value.data, value.size, err));
    FL_TRY(fl_buffer_append(&rows->bytes, &alignment, -value.size % sizeof alignment, err));
    rows->rows[row].start = start;
    rows->rows[row].size = value.size;
    const fl_field_type *type = rows->field->type;
    rows->rows[row].items = type->count_items ? type->count_items(rows->field, value_of(rows, row))
                                              : (int64_t)value.size;
    rows->items += rows->rows[row].items;
    return FL_OK;
}

int64_t fl_ragged_rows_items(const fl_ragged_rows *rows)
{
    return rows->items;
}

void fl_ragged_rows_write(const fl_ragged_rows *rows, const fl_format *format, fl_size padded,
                          int64_t *offsets, uint8_t *items, size_t item_bytes)
{
    const fl_field_type *type = rows->field->type;
    offsets[0] = 0;
    for (int row = 0; row < rows->count; row++) {
        offsets[row + 1] = offsets[row] + rows->rows[row].items;
        if (rows->rows[row].items == 0)
            continue;
        fl_bytes value = value_of(rows, row);
        uint8_t *first = items + offsets[row] * item_bytes;
        assert(type->expand || value.size == rows->rows[row].items * item_bytes);
        if (type->expand)
            type->expand(rows->field, format, value, padded, first);
        else
            memcpy(first, value.data, value.size);
    }
}
