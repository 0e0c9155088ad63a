#include "stages/fields/text_list.h"

#include <assert.h>
#include <stdio.h>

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
    static const uint8_t opening[] = {FL_TEXT_LIST_MARK, '['};
    assert(cell->size == 0 || fl_is_text_list(fl_buffer_bytes(cell)));
    if (cell->size == 0)
        FL_TRY(fl_buffer_append(cell, opening, sizeof opening, err));
    else
        cell->data[cell->size - 1] = ','; /* in place of the closing bracket */
    FL_TRY(fl_buffer_append(cell, "\"", 1, err));
    FL_TRY(append_escaped(cell, text, err));
    return fl_buffer_append(cell, "\"]", 2, err);
}
