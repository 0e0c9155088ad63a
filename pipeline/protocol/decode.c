#include <errno.h>
#include <inttypes.h>
#include <msgpack.h>
#include <string.h>

#include "pipeline/protocol/precheck.h"
#include "pipeline/protocol/schema.h"
#include "pipeline/support/text.h"

/* Each reader takes NULL for a missing value, and returns false for a wrong one. */

static const msgpack_object *find(const msgpack_object *map, const char *name)
{
    size_t length = strlen(name);
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->key.type == MSGPACK_OBJECT_STR && entry->key.via.str.size == length &&
            memcmp(entry->key.via.str.ptr, name, length) == 0)
            return &entry->val;
    }
    return NULL;
}

static bool is(const msgpack_object *value, msgpack_object_type type)
{
    return value && value->type == type;
}

static bool read_number(const msgpack_object *value, uint64_t max, uint64_t *number)
{
    if (!is(value, MSGPACK_OBJECT_POSITIVE_INTEGER) || value->via.u64 > max)
        return false;
    *number = value->via.u64;
    return true;
}

static bool read_text(const msgpack_object *value, fl_arena *arena, const char **text)
{
    if (!value || (value->type != MSGPACK_OBJECT_STR && value->type != MSGPACK_OBJECT_BIN))
        return false;
    msgpack_object_str bytes = value->via.str; /* laid out as bin is */
    *text = fl_arena_text(arena, bytes.size > 0 ? bytes.ptr : "", bytes.size);
    return *text && strlen(*text) == bytes.size;
}

static bool read_choice(const msgpack_object *value, const char *const *choices, fl_arena *arena,
                        int *choice)
{
    const char *name;
    if (!read_text(value, arena, &name))
        return false;
    *choice = fl_text_find(name, choices);
    /* A later release may fail in a way that this one has no name for. */
    if (*choice <= FL_OK && choices == fl_status_names)
        *choice = FL_ERR_REFUSED;
    return *choice >= 0;
}

static bool read_names(const msgpack_object *value, fl_arena *arena, fl_texts *names)
{
    if (!is(value, MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_object_array list = value->via.array;
    const char **texts = fl_arena_alloc(arena, list.size * sizeof *texts);
    for (uint32_t i = 0; i < list.size; i++)
        if (!texts || !read_text(&list.ptr[i], arena, &texts[i]))
            return false;
    *names = (fl_texts){(int)list.size, texts};
    return true;
}

static bool read_schema(const msgpack_object *value, fl_arena *arena, fl_wire_schema *schema)
{
    if (!is(value, MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_object_array list = value->via.array;
    const char **names = fl_arena_alloc(arena, list.size * sizeof *names);
    const char **types = fl_arena_alloc(arena, list.size * sizeof *types);
    for (uint32_t i = 0; i < list.size; i++)
        if (!names || !types || !read_text(find(&list.ptr[i], "name"), arena, &names[i]) ||
            !read_text(find(&list.ptr[i], "type"), arena, &types[i]))
            return false;
    *schema = (fl_wire_schema){(int)list.size, names, types};
    return true;
}

static bool read_shape(const msgpack_object *value, fl_shape *shape)
{
    if (!is(value, MSGPACK_OBJECT_ARRAY) || value->via.array.size > FL_MAX_TENSOR_RANK)
        return false;
    shape->rank = (int)value->via.array.size;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!read_number(&value->via.array.ptr[axis], INT64_MAX, (uint64_t *)&shape->dims[axis]))
            return false;
    return true;
}

static bool read_tensor(const msgpack_object *map, fl_arena *arena, fl_manifest *manifest)
{
    const char *name;
    int dtype;
    uint64_t offset;
    fl_shape shape;
    fl_error ignored;
    return read_text(find(map, "name"), arena, &name) &&
           read_choice(find(map, "dtype"), fl_dtype_names, arena, &dtype) &&
           read_number(find(map, "offset"), INT64_MAX, &offset) &&
           read_shape(find(map, "shape"), &shape) &&
           fl_manifest_place(manifest, name, (fl_dtype)dtype, &shape, offset, &ignored) == FL_OK;
}

static bool read_manifest(const msgpack_object *value, fl_arena *arena, const fl_manifest **out)
{
    fl_manifest *manifest = fl_arena_alloc(arena, sizeof *manifest);
    if (!manifest || !is(value, MSGPACK_OBJECT_ARRAY))
        return false;
    for (uint32_t i = 0; i < value->via.array.size; i++)
        if (!read_tensor(&value->via.array.ptr[i], arena, manifest))
            return false;
    *out = manifest;
    return manifest->bytes > 0;
}

static bool read_value(const msgpack_object *value, const fl_key *key, fl_arena *arena,
                       void *member)
{
    switch (key->kind) {
    case FL_KEY_NUMBER:
        return read_number(value, INT64_MAX, member);
    case FL_KEY_BITS:
        return read_number(value, UINT64_MAX, member);
    case FL_KEY_BOOL:
        *(bool *)member = is(value, MSGPACK_OBJECT_BOOLEAN) && value->via.boolean;
        return is(value, MSGPACK_OBJECT_BOOLEAN);
    case FL_KEY_TEXT:
        return read_text(value, arena, member);
    case FL_KEY_CHOICE:
        return read_choice(value, key->choices, arena, member);
    case FL_KEY_NAMES:
    case FL_KEY_TEXTS:
        return read_names(value, arena, member);
    case FL_KEY_SCHEMA:
        return read_schema(value, arena, member);
    case FL_KEY_MANIFEST:
        return read_manifest(value, arena, member);
    }
    return false;
}

/* Fills in the keys that a daemon of that release does not send. It does not say whether it has
 * masks.
 */
static void assume_release_0_1_0(fl_recipe_info *info)
{
    static const char *const names[] = {"images", "labels", "indices", "valid", "masks"};
    static const char *const types[] = {"image", "label", "int64", "bool", "mask"};
    if (info->pillow == 0)
        info->pillow = 12;
    if (info->former_dataset == 0)
        info->former_dataset = info->fingerprints.dataset;
    if (info->schema.count == 0)
        info->schema = (fl_wire_schema){FL_COUNT(names), names, types};
}

static fl_status read_message(const msgpack_object *map, fl_arena *arena, fl_message *message,
                              fl_error *err)
{
    uint64_t version;
    const char *name;
    if (!read_number(find(map, "v"), UINT64_MAX, &version) ||
        !read_text(find(map, "type"), arena, &name))
        return fl_fail(err, FL_ERR_PROTOCOL, "a message is a map with 'v' and 'type'");
    if (version != FL_WIRE_VERSION)
        return fl_fail(err, FL_ERR_PROTOCOL,
                       "a message has protocol version %" PRIu64 ", but its receiver speaks %d",
                       version, FL_WIRE_VERSION);
    int type = fl_text_find(name, fl_message_names);
    message->type = type < 0 ? FL_UNKNOWN_MESSAGE : (fl_message_type)type;
    for (const fl_key *key = fl_message_keys; key->name; key++) {
        const msgpack_object *value =
            fl_key_belongs(key, message->type) ? find(map, key->name) : NULL;
        bool required = key->required >> message->type & 1;
        if ((value || required) && !read_value(value, key, arena, (char *)message + key->offset))
            return fl_fail(err, FL_ERR_PROTOCOL, "'%s' of a %s message is %s", key->name, name,
                           value ? "not valid" : "missing");
    }
    if (message->type == FL_WELCOME)
        assume_release_0_1_0(&message->recipe_info);
    return FL_OK;
}

fl_status fl_message_decode(fl_bytes bytes, fl_arena *arena, fl_message *message, fl_error *err)
{
    *message = (fl_message){.type = FL_UNKNOWN_MESSAGE};
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    errno = 0; /* tells a reader that found no memory from one that found a wrong value */
    bool sound = fl_msgpack_is_sound(bytes) &&
                 msgpack_unpack_next(&unpacked, (const char *)bytes.data, bytes.size, NULL) ==
                     MSGPACK_UNPACK_SUCCESS;
    fl_status status =
        sound ? read_message(&unpacked.data, arena, message, err)
              : fl_fail(err, FL_ERR_PROTOCOL, "a message is not one well-formed msgpack value");
    if (status != FL_OK && errno == ENOMEM)
        status = fl_fail_memory(err);
    msgpack_unpacked_destroy(&unpacked);
    return status;
}
