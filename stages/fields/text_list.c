#include "stages/fields/text_list.h"

#include <assert.h>
#include <stdio.h>

#include "stages/fields/json_key.h"

static const uint8_t opening[] = {0xff, '['};

static fl_status count_text(void *count, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)key, (void)err;
    *(int64_t *)count += *value.data == '"';
    return *value.data == '"' || fl_json_is_null(value) ? FL_OK : FL_ERR_TYPE;
}

static int64_t count_in_array(fl_bytes json)
{
    int64_t count = 0;
    fl_error ignored;
    bool is_list = json.size > 0 && *json.data == '[' &&
                   fl_json_visit(json, count_text, &count, NULL, &ignored) == FL_OK;
    return is_list ? count : -1;
}

int64_t fl_text_list_count(fl_bytes cell)
{
    bool is_marked = cell.size > 0 && *cell.data == *opening;
    return is_marked ? count_in_array((fl_bytes){cell.data + 1, cell.size - 1}) : -1;
}

fl_bytes fl_text_list_unmark(fl_bytes cell)
{
    return fl_text_list_count(cell) < 0 ? cell : (fl_bytes){cell.data + 1, cell.size - 1};
}

fl_status fl_text_list_mark(fl_bytes *value, fl_buffer *scratch, fl_error *err)
{
    if (count_in_array(*value) < 0)
        return FL_OK;
    scratch->size = 0;
    FL_TRY(fl_buffer_append(scratch, opening, 1, err));
    FL_TRY(fl_buffer_append(scratch, value->data, value->size, err));
    *value = fl_buffer_bytes(scratch);
    return FL_OK;
}

/* A JSON library would refuse a text that is not UTF-8, which must only make its sample bad. */
static fl_status append_escaped(fl_buffer *cell, fl_bytes text, fl_error *err)
{
    size_t start = 0;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        char escape[sizeof "\\u0000"];
        snprintf(escape, sizeof escape, "\\u%04x", byte);
        FL_TRY(fl_buffer_append(cell, text.data + start, at - start, err));
        FL_TRY(fl_buffer_append(cell, escape, sizeof escape - 1, err));
        start = at + 1;
    }
    return start < text.size ? fl_buffer_append(cell, text.data + start, text.size - start, err)
                             : FL_OK;
}

fl_status fl_text_list_add(fl_buffer *cell, fl_bytes text, fl_error *err)
{
    assert(cell->size == 0 || *cell->data == *opening);
    if (cell->size == 0)
        FL_TRY(fl_buffer_append(cell, opening, sizeof opening, err));
    else
        cell->data[cell->size - 1] = ','; /* in place of the closing bracket */
    FL_TRY(fl_buffer_append(cell, "\"", 1, err));
    FL_TRY(append_escaped(cell, text, err));
    return fl_buffer_append(cell, "\"]", 2, err);
}
