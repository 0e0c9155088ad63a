#include "pipeline/storage/remote/known_objects.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 256, MAX_CAPACITY = 1 << 22 };

/* The key's slot, or the empty one where it belongs. Keys are hashes already. */
static fl_known_object *slot_for(const fl_known_objects *known, uint64_t key)
{
    size_t at = key % known->capacity;
    while (known->slots[at].key && known->slots[at].key != key)
        at = (at + 1) % known->capacity;
    return &known->slots[at];
}

const fl_known_object *fl_known_objects_find(const fl_known_objects *known, uint64_t key)
{
    const fl_known_object *slot = known->count > 0 ? slot_for(known, key) : NULL;
    return slot && slot->key ? slot : NULL;
}

static void make_room(fl_known_objects *known)
{
    if (known->capacity == MAX_CAPACITY)
        fl_known_objects_free(known);
    fl_known_objects old = *known;
    size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    fl_known_object *slots = calloc(capacity, sizeof *slots);
    *known = slots ? (fl_known_objects){slots, capacity, old.count} : (fl_known_objects){0};
    for (size_t i = 0; slots && i < old.capacity; i++)
        if (old.slots[i].key)
            *slot_for(known, old.slots[i].key) = old.slots[i];
    fl_known_objects_free(&old);
}

void fl_known_objects_note(fl_known_objects *known, fl_known_object *object)
{
    assert(object->key != 0);
    if (4 * known->count >= 3 * known->capacity)
        make_room(known);
    object->first_version = object->version;
    if (!known->slots)
        return;
    fl_known_object *slot = slot_for(known, object->key);
    if (slot->key)
        object->first_version = slot->first_version;
    known->count += !slot->key;
    *slot = *object;
}

void fl_known_objects_free(fl_known_objects *known)
{
    free(known->slots);
    *known = (fl_known_objects){0};
}
