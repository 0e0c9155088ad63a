#include "stages/fields/field.h"

#include <ctype.h>
#include <string.h>

#include "stages/fields/json_key.h"
#include "stages/fields/text_list.h"

/* One line for each value type that a recipe may declare. A type named NAME defines fl_field_NAME.
 */
#define DECLARABLE_TYPES(X) \
    X(int64)                \
    X(float32)              \
    X(text)                 \
    X(bytes)

#define DECLARE(name) extern const fl_field_type fl_field_##name;
#define POINT_TO(name) &fl_field_##name,
#define NAME(name) #name,

DECLARABLE_TYPES(DECLARE)
const fl_field_type *const fl_declarable_field_types[] = {
    DECLARABLE_TYPES(POINT_TO) & fl_field_paired_image, &fl_field_paired_mask, NULL};
const char *const fl_declarable_field_type_names[] = {DECLARABLE_TYPES(NAME) "image", "mask", NULL};

fl_shape fl_field_shape(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                        fl_dtype *dtype)
{
    if (field->type->shape)
        return field->type->shape(field, format, count, size, dtype);
    *dtype = field->type->is_ragged ? FL_UINT8 : field->dtype;
    return (fl_shape){field->width > 0 ? 2 : 1, {count, field->width}};
}

/* Editors add a byte-order mark and a last line end, which are no part of what was typed. */
static fl_bytes as_typed(fl_bytes file)
{
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
    if (file.size >= sizeof mark && memcmp(file.data, mark, sizeof mark) == 0)
        file = (fl_bytes){file.data + sizeof mark, file.size - sizeof mark};
    file.size -= file.size > 0 && file.data[file.size - 1] == '\n';
    file.size -= file.size > 0 && file.data[file.size - 1] == '\r';
    return file;
}

static bool is_blank(fl_bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (!isspace(value.data[i]))
            return false;
    return true;
}

/* Python's csv module and NumPy write an absent number as nan. */
static bool is_nan(fl_bytes value)
{
    return value.size == strlen("nan") &&
           strncasecmp((const char *)value.data, "nan", value.size) == 0;
}

/* Without a byte-order mark, UTF-16 in Latin letters is also valid UTF-8, half of which is NULs. */
static bool seems_utf16(fl_bytes file)
{
    size_t nuls = 0;
    for (size_t i = 0; i < file.size; i++)
        nuls += file.data[i] == 0;
    return file.size % 2 == 0 && 3 * nuls > file.size;
}

fl_status fl_stored_value_extract(fl_bytes stored, const char *key, bool is_text_file,
                                  fl_buffer *scratch, fl_bytes *value, fl_error *err)
{
    *value = stored.data && is_text_file ? as_typed(stored) : stored;
    if (key && is_blank(*value))
        *value = (fl_bytes){0};
    if (!key || !value->data)
        return FL_OK;
    FL_TRY(fl_json_find_json(*value, key, scratch, value, err));
    return value->data && *value->data == '"' ? fl_json_unquote(value, scratch, err)
                                              : fl_text_list_mark(value, scratch, err);
}

fl_status fl_field_find_value(const fl_field *field, fl_bytes stored, bool is_file,
                              fl_buffer *scratch, fl_bytes *value, fl_error *err)
{
    const fl_field_type *type = field->type;
    bool is_text_file = is_file && (field->key || !type->is_binary);
    if (is_file && type->chooses_text && seems_utf16(stored))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "it is not UTF-8 but UTF-16; save it as UTF-8");
    FL_TRY(fl_stored_value_extract(stored, field->key, is_text_file, scratch, value, err));
    int64_t texts = fl_text_list_count(*value);
    if (texts >= 0 && is_file && !field->key) {
        if (type->chooses_text) /* only a cell can have the mark of a list */
            return fl_fail(err, FL_ERR_BAD_SAMPLE, "byte 1 is not UTF-8");
    } else if (texts >= 0 && (!type->chooses_text || field->choose == FL_CHOOSE_ALL)) {
        *value = fl_text_list_unmark(*value);
    } else if (texts == 0) {
        *value = (fl_bytes){0};
    }
    bool is_empty = type->is_ragged ? value->size == 0 : is_blank(*value);
    if (field->missing.data && (is_empty || (!type->is_ragged && is_nan(*value))))
        *value = field->missing;
    else if (!value->data || (is_empty && !type->may_be_empty))
        return fl_fail(err, FL_ERR_BAD_SAMPLE,
                       "the value is %s; give the field a `missing` value to use in its place",
                       value->data ? "empty" : "absent");
    return FL_OK;
}

int fl_schema_find(const fl_schema *schema, const fl_field_type *type)
{
    for (int i = 0; i < schema->count; i++)
        if (schema->fields[i].type == type)
            return i;
    return -1;
}
