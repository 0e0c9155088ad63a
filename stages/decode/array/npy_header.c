#include "stages/decode/array/npy_header.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";

/* NumPy itself loads no longer header unless it is told to. */
enum { VERSION_AT = sizeof magic - 1, LENGTH_AT = VERSION_AT + 2, MAX_TEXT_BYTES = 10000 };

static size_t text_offset(fl_bytes start)
{
    return LENGTH_AT + (start.data[VERSION_AT] == 1 ? 2 : 4);
}

fl_status fl_npy_header_size(fl_bytes start, uint64_t file_size, size_t *size, fl_error *err)
{
    if (start.size < FL_NPY_START_BYTES || memcmp(start.data, magic, VERSION_AT) != 0)
        return fl_fail(err, FL_ERR_VALUE, "not a .npy file");
    int version = start.data[VERSION_AT];
    if (version < 1 || version > 3)
        return fl_fail(err, FL_ERR_VALUE, "the format has version %d, not 1 to 3", version);
    size_t length = 0;
    for (size_t i = text_offset(start); i > LENGTH_AT; i--)
        length = length << 8 | start.data[i - 1];
    *size = text_offset(start) + length;
    if (*size > file_size)
        return fl_fail(err, FL_ERR_VALUE, "the file ends within its header of %zu bytes", length);
    if (length > MAX_TEXT_BYTES)
        return fl_fail(err, FL_ERR_VALUE, "the header has %zu bytes, over the limit of %d", length,
                       MAX_TEXT_BYTES);
    return FL_OK;
}

/* The text from the key's value on; empty if there is no such key. */
static const char *value_of(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Python 2 wrote an L after a long integer. */
static bool parse_shape(const char *text, fl_npy_header *header)
{
    snprintf(header->shape, sizeof header->shape, "%.*s)",
             (int)FL_MIN(strcspn(text, ")\n"), sizeof header->shape - 2), text);
    if (*text++ != '(')
        return false;
    for (char *end; header->rank < FL_NPY_MAX_RANK && *text >= '0' && *text <= '9';) {
        header->dims[header->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    return *text == ')';
}

fl_status fl_npy_header_parse(fl_bytes bytes, fl_npy_header *header, fl_error *err)
{
    char text[MAX_TEXT_BYTES + 1];
    size_t length = bytes.size - text_offset(bytes);
    assert(length <= MAX_TEXT_BYTES);
    memcpy(text, bytes.data + text_offset(bytes), length);
    text[length] = '\0';

    const char *dtype = value_of(text, "'descr'"), *order = value_of(text, "'fortran_order'");
    *header = (fl_npy_header){.is_fortran_order = starts_with(order, "True")};
    snprintf(header->dtype, sizeof header->dtype, "%.*s", (int)strcspn(dtype, ",}\n"), dtype);
    if (!*header->dtype || !(header->is_fortran_order || starts_with(order, "False")))
        return fl_fail(err, FL_ERR_VALUE, "the header is damaged");
    if (!parse_shape(value_of(text, "'shape'"), header))
        return fl_fail(err, FL_ERR_VALUE, "the shape is %s, which is damaged or has over %d axes",
                       header->shape, FL_NPY_MAX_RANK);
    return FL_OK;
}
