/* Declared fields and selectors, which name keys of an image's record. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco.h"
#include "stages/fields/text_list.h"

/* A key that holds dots comes before a path through maps. */
static const fl_json_value *find_key(const fl_json_value *map, const char *path)
{
    const fl_json_value *value = fl_json_get(map, path);
    const char *dot = strchr(path, '.');
    char key[256];
    if (value || !dot || !map || (size_t)(dot - path) >= sizeof key)
        return value;
    *(char *)mempcpy(key, path, dot - path) = '\0';
    return find_key(fl_json_get(map, key), dot + 1);
}

static fl_status append_number(const fl_json_value *value, fl_buffer *cell, fl_error *err)
{
    char text[32] = "null";
    if (value->kind == FL_JSON_INTEGER)
        snprintf(text, sizeof text, "%lld", (long long)value->integer);
    for (int digits = 15; value->kind == FL_JSON_REAL && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value->real);
        if (strtod(text, NULL) == value->real)
            break;
    }
    return fl_buffer_append(cell, text, strlen(text), err);
}

static fl_bytes bytes_of(const fl_json_value *text)
{
    return (fl_bytes){(const uint8_t *)text->text, (size_t)text->size};
}

static fl_status spell(const fl_json_value *value, const char *key, fl_buffer *cell, fl_error *err)
{
    if (value->kind == FL_JSON_TEXT)
        return fl_buffer_append(cell, value->text, value->size, err);
    if (value->kind < FL_JSON_TEXT)
        return append_number(value, cell, err);
    bool has_texts = value->size > 0 && value[1].kind == FL_JSON_TEXT;
    for (const fl_json_value *item = value + 1; item < fl_json_next(value); item++) {
        if (value->kind == FL_JSON_MAP || item->kind > FL_JSON_TEXT ||
            (item->kind == FL_JSON_TEXT) != has_texts)
            return fl_fail(err, FL_ERR_VALUE,
                           "an image's '%.100s' is not a text, a number or a list of either; name "
                           "a key within a map as KEY.INNER",
                           key);
        if (!has_texts)
            FL_TRY(fl_buffer_append(cell, item == value + 1 ? "[" : ",", 1, err));
        FL_TRY(has_texts ? fl_text_list_add(cell, bytes_of(item), err)
                         : append_number(item, cell, err));
    }
    return fl_buffer_append(cell, "]", !has_texts && value->size > 0, err);
}

fl_status fl_coco_read_field(const fl_json_value *image, const char *key, fl_arena *arena,
                             fl_bytes *value, fl_error *err)
{
    const fl_json_value *found = find_key(image, key);
    *value = (fl_bytes){0};
    if (!found)
        return FL_OK;
    fl_buffer cell = {0};
    fl_status status = spell(found, key, &cell, err);
    if (status == FL_OK) {
        *value =
            (fl_bytes){(uint8_t *)fl_arena_text(arena, (char *)cell.data, cell.size), cell.size};
        status = value->data ? FL_OK : fl_fail_memory(err);
    }
    fl_buffer_free(&cell);
    return status;
}
