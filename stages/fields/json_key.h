/* Finds one value in a JSON document without parsing the others.
 *
 * A JSON library would refuse the whole document for a NaN or a 64-bit hash under some other key,
 * and the metadata that Python writes is full of both. It would also pass numbers through a double.
 */
#pragma once

#include "kernels/base/buffer.h"

/* `path` is a key, or the keys of nested objects joined by dots. `value` becomes the text of a
 * string, or else the JSON of the value, and may lie in `scratch`. Its data is NULL if the key is
 * absent, null or NaN. A document that is no object, or is cut short, is FL_ERR_BAD_SAMPLE. */
fl_status fl_json_find_key(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                           fl_error *err);
