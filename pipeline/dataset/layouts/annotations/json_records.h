/* Reads a JSON file that is a map of long lists, as COCO's is, one item at a time. Only the current
 * item is in memory, so the file may be of any size.
 *
 * It takes what Python's json module writes: NaN reads as null, and Infinity as a real number. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/log.h"

enum {
    FL_MAX_JSON_DEPTH = 64,
    FL_MAX_RECORD_VALUES = 1 << 23,
    FL_MAX_RECORD_BYTES = 16 << 20 /* also of any one text outside the lists */
};

typedef enum {
    FL_JSON_NULL,
    FL_JSON_INTEGER, /* also true and false, as 1 and 0 */
    FL_JSON_REAL,
    FL_JSON_TEXT, /* also a whole number that needs more than 64 bits */
    FL_JSON_LIST,
    FL_JSON_MAP
} fl_json_kind;

/* A list is followed in memory by its items, and a map by its keys and values by turns. */
typedef struct {
    fl_json_kind kind;
    int32_t size; /* a text's bytes; or how many values follow within a list or map, at any depth */
    union {
        int64_t integer;
        double real;
        const char *text; /* terminated, and not checked to be UTF-8 */
    };
} fl_json_value;

/* What follows the value and all that lies within it. */
static inline const fl_json_value *fl_json_next(const fl_json_value *value)
{
    return value + 1 + (value->kind >= FL_JSON_LIST ? value->size : 0);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments make a declaration
#define FL_JSON_EACH(item, list)                                            \
    for (const fl_json_value *item = (list) + 1; item < fl_json_next(list); \
         item = fl_json_next(item))
// NOLINTEND(bugprone-macro-parentheses)

static inline bool fl_json_is(const fl_json_value *value, fl_json_kind kind)
{
    return value && value->kind == kind;
}

/* NULL if `map` is NULL or no map, or if the key is absent or null. Of repeated keys, the last
 * counts. */
const fl_json_value *fl_json_get(const fl_json_value *map, const char *key);

/* The record, which lasts for the call, is an item of the list that the file has under `list`. */
typedef fl_status fl_json_visitor(void *context, const char *list, const fl_json_value *record,
                                  fl_error *err);

/* Gives FL_ERR_VALUE, with the line and the byte, for a file that is not such JSON. */
fl_status fl_json_read_records(const fl_storage *storage, const char *path, fl_json_visitor *visit,
                               void *context, const fl_log *log, fl_error *err);
