/* The sizes and versions that this process has learned from answers and listings. With them, a
 * cached object is read without any request. The caller does the locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key; /* never 0 */
    uint64_t version, first_version;
    int64_t size;
    bool ignores_ranges; /* its server sends all of it, whatever is asked for */
} fl_known_object;

/* Starts zeroed. */
typedef struct {
    fl_known_object *slots;
    size_t capacity, count;
} fl_known_objects;

/* NULL if it is unknown. The result lasts until the next change. */
const fl_known_object *fl_known_objects_find(const fl_known_objects *known, uint64_t key);

/* Adds or updates the object, and sets its `first_version`. After about three million objects, or
 * when memory runs out, all are forgotten, which only costs requests. */
void fl_known_objects_note(fl_known_objects *known, fl_known_object *object);

void fl_known_objects_free(fl_known_objects *known);
