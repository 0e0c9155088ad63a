/* Finds values in a JSON document without parsing the others.
 *
 * A JSON library would refuse the whole document for a NaN or a 64-bit hash under some other key,
 * and the metadata that Python writes is full of both. It would also pass numbers through a double,
 * and refuse a whole table for one string that is not UTF-8, which only makes one sample bad. */
#pragma once

#include "kernels/base/buffer.h"

/* `path` is a key, or the keys of nested objects joined by dots. `value` becomes the text of a
 * string, or else the JSON of the value, and may lie in `scratch`. Its data is NULL if the key is
 * absent, null or NaN. A document that is no object, or is cut short, is FL_ERR_BAD_SAMPLE. */
fl_status fl_json_find_key(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                           fl_error *err);

/* The same, except that a string too stays JSON. The value lies in `json`. */
fl_status fl_json_find_json(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                            fl_error *err);

/* `key` is the text of an object's key, and has no data for a list's item. `value` is JSON, and not
 * empty. */
typedef fl_status fl_json_visitor(void *context, fl_bytes key, fl_bytes value, fl_error *err);

/* Visits the members of an object or the items of a list, without looking into them. A key may lie
 * in `scratch`. Anything else, or one that is cut short, is FL_ERR_BAD_SAMPLE. */
fl_status fl_json_visit(fl_bytes json, fl_json_visitor *visit, void *context, fl_buffer *scratch,
                        fl_error *err);

/* Whether the value is null, or the NaN that Python writes in its place. */
bool fl_json_is_null(fl_bytes value);

/* Appends the text of a quoted string. Bytes that are not UTF-8 are kept, and half a surrogate pair
 * becomes such bytes. */
fl_status fl_json_append_text(fl_bytes quoted, fl_buffer *out, fl_error *err);

/* Replaces a quoted string by its text, which may lie in `scratch`. */
fl_status fl_json_unquote(fl_bytes *text, fl_buffer *scratch, fl_error *err);
