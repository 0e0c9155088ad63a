#include "pipeline/protocol/message.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <msgpack.h>
#include <string.h>

#include "pipeline/support/text.h"

/* The table of keys */

typedef enum {
    KEY_NUMBER,   /* uint64_t, below 2^63 */
    KEY_BITS,     /* uint64_t */
    KEY_BOOL,     /* bool */
    KEY_TEXT,     /* const char * */
    KEY_BYTES,    /* fl_bytes */
    KEY_CHOICE,   /* an enum, by name */
    KEY_NAMES,    /* fl_texts, as binary: a file's name need not be UTF-8 */
    KEY_TEXTS,    /* fl_texts, left out if there are none */
    KEY_COUNTS,   /* fl_counts, left out if there are none */
    KEY_SCHEMA,   /* fl_wire_schema */
    KEY_MANIFEST, /* const fl_manifest *, left out if NULL */
} key_kind;

typedef struct {
    const char *name;
    key_kind kind;
    size_t offset;               /* in fl_message */
    unsigned required, optional; /* a bit for each type of message */
    const char *const *choices;
} message_key;

static bool key_belongs(const message_key *key, fl_message_type type)
{
    return (key->required | key->optional) >> type & 1;
}

/* Indexed by type, ending in NULL. */
static const char *const message_names[] = {
    "hello", "get",   "cancel", "ping", "bye",      "stats",  "list",  "get_labels", "welcome",
    "batch", "chunk", "error",  "pong", "stranger", "report", "paths", "labels",     NULL,
};
_Static_assert(FL_COUNT(message_names) == FL_UNKNOWN_MESSAGE + 1, "a name for each type");

#define IN(type) (1U << FL_##type)
#define KEY(name, kind, member, ...) {name, KEY_##kind, offsetof(fl_message, member), __VA_ARGS__}

/* Ends with {0}. */
static const message_key message_keys[] = {
    KEY("id", NUMBER, id, .required = IN(GET) | IN(CANCEL) | IN(BATCH) | IN(CHUNK),
        .optional = IN(FAILURE)),
    KEY("recipe", TEXT, recipe, .optional = IN(HELLO)),
    KEY("name", TEXT, name, .optional = IN(HELLO)),
    KEY("slot_socket", BITS, slot_socket, .optional = IN(HELLO)),
    KEY("slot_secret", BITS, slot_secret, .optional = IN(HELLO)),
    KEY("packet_version", NUMBER, packet_version, .optional = IN(HELLO)),
    KEY("work_area", NUMBER, work_area, .optional = IN(HELLO)),
    KEY("dataset_fingerprint", BITS, recipe_info.fingerprints.dataset, .required = IN(WELCOME)),
    KEY("recipe_fingerprint", BITS, recipe_info.fingerprints.recipe, .required = IN(WELCOME)),
    KEY("former_dataset_fingerprint", BITS, recipe_info.former_dataset, .optional = IN(WELCOME)),
    KEY("correction", TEXT, recipe_info.correction, .optional = IN(WELCOME)),
    KEY("pillow", NUMBER, recipe_info.pillow, .optional = IN(WELCOME)),
    KEY("length", NUMBER, recipe_info.length, .required = IN(WELCOME)),
    KEY("samples", NUMBER, recipe_info.samples, .required = IN(WELCOME)),
    KEY("seed", NUMBER, recipe_info.seed, .required = IN(WELCOME)),
    KEY("batch_size", NUMBER, recipe_info.batch_size, .required = IN(WELCOME)),
    KEY("last_batch", CHOICE, recipe_info.last_batch, .required = IN(WELCOME),
        .choices = fl_last_batch_names),
    KEY("streams", NUMBER, recipe_info.streams, .optional = IN(WELCOME)),
    KEY("group", NUMBER, recipe_info.group, .optional = IN(WELCOME)),
    KEY("run_size", NUMBER, recipe_info.runs.size, .optional = IN(WELCOME)),
    KEY("batch_multiple", NUMBER, recipe_info.runs.multiple, .optional = IN(WELCOME)),
    KEY("bucket_counts", COUNTS, recipe_info.runs.buckets, .optional = IN(WELCOME)),
    KEY("runs_shuffled", BOOL, recipe_info.runs.is_shuffled, .optional = IN(WELCOME)),
    KEY("classes", NAMES, recipe_info.classes, .required = IN(WELCOME)),
    KEY("class_ids", NAMES, recipe_info.class_ids, .optional = IN(WELCOME)),
    KEY("text_class_ids", BOOL, recipe_info.has_text_class_ids, .optional = IN(WELCOME)),
    KEY("pads_images", BOOL, recipe_info.pads_images, .optional = IN(WELCOME)),
    KEY("warnings", NAMES, recipe_info.warnings, .optional = IN(WELCOME)),
    KEY("schema", SCHEMA, recipe_info.schema, .optional = IN(WELCOME)),
    KEY("sends_labels", BOOL, recipe_info.sends_labels, .optional = IN(WELCOME)),
    KEY("label_columns", NUMBER, recipe_info.label_columns, .optional = IN(WELCOME)),
    KEY("layout", TEXT, recipe_info.layout, .optional = IN(WELCOME)),
    KEY("pixel_range", TEXT, recipe_info.pixel_range, .optional = IN(WELCOME)),
    KEY("box_format", TEXT, recipe_info.box_format, .optional = IN(WELCOME)),
    KEY("coordinates", TEXT, recipe_info.coordinates, .optional = IN(WELCOME)),
    KEY("coordinate_mismatch", TEXT, recipe_info.coordinate_mismatch, .optional = IN(WELCOME)),
    KEY("runs_in_trainer", BOOL, recipe_info.runs_in_trainer, .optional = IN(WELCOME)),
    KEY("sends_packets", BOOL, recipe_info.sends_packets, .optional = IN(WELCOME)),
    KEY("no_packets", TEXT, recipe_info.no_packets, .optional = IN(WELCOME)),
    KEY("fields", TEXTS, fields, .optional = IN(GET)),
    KEY("seed", NUMBER, slice.seed, .required = IN(GET)),
    KEY("epoch", NUMBER, slice.epoch, .required = IN(GET)),
    KEY("start", NUMBER, slice.start,
        .required = IN(GET) | IN(LIST) | IN(PATHS) | IN(GET_LABELS) | IN(LABELS)),
    KEY("count", NUMBER, slice.count, .required = IN(GET) | IN(LIST) | IN(GET_LABELS)),
    KEY("paths", NAMES, paths, .required = IN(PATHS)),
    KEY("labels", BYTES, labels, .required = IN(LABELS)),
    KEY("rank", NUMBER, rank, .optional = IN(GET)),
    KEY("world_size", NUMBER, world_size, .optional = IN(GET)),
    KEY("waited_ns", NUMBER, waited, .optional = IN(GET) | IN(PING)),
    KEY("transform_ns", NUMBER, waited_for_transform, .optional = IN(GET) | IN(PING)),
    KEY("sample_transform_ns", NUMBER, waited_for_sample_transform, .optional = IN(GET) | IN(PING)),
    KEY("gpu_stage_ns", COUNTS, gpu_stage_times, .optional = IN(PING)),
    KEY("own_sizes", BOOL, own_sizes, .optional = IN(GET)),
    KEY("packet", BOOL, packet, .optional = IN(GET)),
    KEY("upload_ns", NUMBER, waited_for_upload, .optional = IN(GET) | IN(PING)),
    KEY("slot", BOOL, slot, .required = IN(BATCH), .optional = IN(GET)),
    KEY("tensors", MANIFEST, manifest, .required = IN(BATCH)),
    KEY("packet_tensors", MANIFEST, packet_manifest, .optional = IN(BATCH)),
    KEY("offset", NUMBER, offset, .required = IN(CHUNK)),
    KEY("status", CHOICE, status, .required = IN(FAILURE), .choices = fl_status_names),
    KEY("message", TEXT, text, .required = IN(FAILURE)),
    KEY("outage", TEXT, text, .optional = IN(PONG)),
    KEY("json", TEXT, text, .required = IN(REPORT)),
    {0},
};

/* Encoding */

/* Remembers a failure, so that the packing code need not check each call. */
typedef struct {
    fl_buffer *bytes;
    fl_status status;
    fl_error *err;
} output;

static int write_bytes(void *context, const char *data, size_t size)
{
    output *out = context;
    if (out->status == FL_OK)
        out->status = fl_buffer_append(out->bytes, data, size, out->err);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static void pack_names(msgpack_packer *packer, const fl_texts *names)
{
    msgpack_pack_array(packer, names->count);
    for (int i = 0; i < names->count; i++)
        msgpack_pack_bin_with_body(packer, names->at[i], strlen(names->at[i]));
}

static void pack_texts(msgpack_packer *packer, const fl_texts *texts)
{
    msgpack_pack_array(packer, texts->count);
    for (int i = 0; i < texts->count; i++)
        pack_text(packer, texts->at[i]);
}

static void pack_counts(msgpack_packer *packer, const fl_counts *counts)
{
    msgpack_pack_array(packer, counts->count);
    for (int i = 0; i < counts->count; i++)
        msgpack_pack_uint64(packer, counts->at[i]);
}

static void pack_schema(msgpack_packer *packer, const fl_wire_schema *schema)
{
    msgpack_pack_array(packer, schema->count);
    for (int i = 0; i < schema->count; i++) {
        msgpack_pack_map(packer, 2);
        pack_text(packer, "name");
        pack_text(packer, schema->names[i]);
        pack_text(packer, "type");
        pack_text(packer, schema->types[i]);
    }
}

static void pack_manifest(msgpack_packer *packer, const fl_manifest *manifest)
{
    msgpack_pack_array(packer, manifest->count);
    for (const fl_manifest_entry *f = manifest->tensors; f < manifest->tensors + manifest->count;
         f++) {
        msgpack_pack_map(packer, 4);
        pack_text(packer, "name");
        pack_text(packer, f->name);
        pack_text(packer, "dtype");
        pack_text(packer, fl_dtype_names[f->dtype]);
        pack_text(packer, "offset");
        msgpack_pack_uint64(packer, f->offset);
        pack_text(packer, "shape");
        msgpack_pack_array(packer, f->rank);
        for (int axis = 0; axis < f->rank; axis++)
            msgpack_pack_int64(packer, f->dims[axis]);
    }
}

static void pack_value(msgpack_packer *packer, const message_key *key, const void *member)
{
    switch (key->kind) {
    case KEY_NUMBER:
    case KEY_BITS:
        msgpack_pack_uint64(packer, *(const uint64_t *)member);
        break;
    case KEY_BOOL:
        (*(const bool *)member ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case KEY_TEXT:
        pack_text(packer, *(const char *const *)member);
        break;
    case KEY_BYTES:
        msgpack_pack_bin_with_body(packer, ((const fl_bytes *)member)->data,
                                   ((const fl_bytes *)member)->size);
        break;
    case KEY_CHOICE:
        pack_text(packer, key->choices[*(const int *)member]);
        break;
    case KEY_NAMES:
        pack_names(packer, member);
        break;
    case KEY_TEXTS:
        pack_texts(packer, member);
        break;
    case KEY_COUNTS:
        pack_counts(packer, member);
        break;
    case KEY_SCHEMA:
        pack_schema(packer, member);
        break;
    case KEY_MANIFEST:
        pack_manifest(packer, *(const fl_manifest *const *)member);
        break;
    }
}

static const void *member_to_send(const fl_message *message, const message_key *key)
{
    const void *member = (const char *)message + key->offset;
    bool absent = (key->kind == KEY_TEXT && !*(const char *const *)member) ||
                  (key->kind == KEY_MANIFEST && !*(const fl_manifest *const *)member) ||
                  (key->kind == KEY_COUNTS && ((const fl_counts *)member)->count == 0) ||
                  (key->kind == KEY_TEXTS && ((const fl_texts *)member)->count == 0);
    return key_belongs(key, message->type) && !absent ? member : NULL;
}

fl_status fl_message_encode(const fl_message *message, fl_buffer *bytes, fl_error *err)
{
    assert(message->type < FL_UNKNOWN_MESSAGE);
    enum { USUAL_BYTES = 512 }; /* so that most messages take one allocation */
    output out = {bytes, fl_buffer_resize(bytes, USUAL_BYTES, err), err};
    bytes->size = 0;
    msgpack_packer packer;
    msgpack_packer_init(&packer, &out, write_bytes);
    size_t count = 2;
    for (const message_key *key = message_keys; key->name; key++)
        count += member_to_send(message, key) != NULL;
    msgpack_pack_map(&packer, count);
    pack_text(&packer, "v");
    msgpack_pack_int(&packer, FL_WIRE_VERSION);
    pack_text(&packer, "type");
    pack_text(&packer, message_names[message->type]);
    for (const message_key *key = message_keys; key->name; key++) {
        const void *member = member_to_send(message, key);
        if (member) {
            pack_text(&packer, key->name);
            pack_value(&packer, key, member);
        }
    }
    return out.status;
}

/* Checking lengths before msgpack-c sees them */

/* What follows a type byte: a big-endian count, fixed bytes, then the things counted. */
typedef struct {
    uint8_t count_bytes, fixed_bytes;
    uint8_t values_each; /* 0 if the count is of bytes, 1 in an array, 2 in a map */
    uint8_t count;       /* when the type byte itself holds it */
} value_format;

enum { NEVER_USED = 0xc1 };

static value_format format_of(uint8_t type)
{
    /* clang-format off */
    static const value_format from_0xc0[32] = {
        {0}, {0}, {0}, {0},                       /* nil, unused, false, true */
        {1}, {2}, {4},                            /* bin */
        {1, 1}, {2, 1}, {4, 1},                   /* ext */
        {0, 4}, {0, 8},                           /* float */
        {0, 1}, {0, 2}, {0, 4}, {0, 8},           /* uint */
        {0, 1}, {0, 2}, {0, 4}, {0, 8},           /* int */
        {0, 2}, {0, 3}, {0, 5}, {0, 9}, {0, 17},  /* fixext */
        {1}, {2}, {4},                            /* str */
        {2, 0, 1}, {4, 0, 1},                     /* array */
        {2, 0, 2}, {4, 0, 2},                     /* map */
    };
    /* clang-format on */
    if (type < 0x80 || type >= 0xe0)
        return (value_format){0};
    if (type < 0xa0)
        return (value_format){.values_each = type < 0x90 ? 2 : 1, .count = type & 0x0f};
    return type < 0xc0 ? (value_format){.count = type & 0x1f} : from_0xc0[type - 0xc0];
}

bool fl_msgpack_is_well_formed(fl_bytes bytes)
{
    uint64_t at = 0, values_left = 1;
    /* Each value that is still to come takes at least one byte. */
    while (values_left > 0 && at + values_left <= bytes.size && bytes.data[at] != NEVER_USED) {
        value_format next = format_of(bytes.data[at++]);
        if (at + next.count_bytes > bytes.size)
            return false;
        uint64_t count = next.count;
        for (int i = 0; i < next.count_bytes; i++)
            count = count << 8 | bytes.data[at++];
        at += next.fixed_bytes + (next.values_each == 0 ? count : 0);
        values_left += count * next.values_each - 1;
    }
    return values_left == 0 && at == bytes.size;
}

/* Decoding */

/* Each read function accepts NULL for a missing value, and returns false if the value is missing or
 * invalid. */

static const msgpack_object *find_key(const msgpack_object *map, const char *name)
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

static bool has_type(const msgpack_object *value, msgpack_object_type type)
{
    return value && value->type == type;
}

static bool read_number(const msgpack_object *value, uint64_t max, uint64_t *number)
{
    if (!has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) || value->via.u64 > max)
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

static bool read_bytes(const msgpack_object *value, fl_arena *arena, fl_bytes *bytes)
{
    if (!has_type(value, MSGPACK_OBJECT_BIN))
        return false;
    msgpack_object_bin given = value->via.bin;
    const char *copy = fl_arena_text(arena, given.size > 0 ? given.ptr : "", given.size);
    *bytes = (fl_bytes){(const uint8_t *)copy, given.size};
    return copy != NULL;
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
    if (!has_type(value, MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_object_array list = value->via.array;
    const char **texts = fl_arena_alloc(arena, list.size * sizeof *texts);
    for (uint32_t i = 0; i < list.size; i++)
        if (!texts || !read_text(&list.ptr[i], arena, &texts[i]))
            return false;
    *names = (fl_texts){(int)list.size, texts};
    return true;
}

static bool read_counts(const msgpack_object *value, fl_arena *arena, fl_counts *counts)
{
    if (!has_type(value, MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_object_array list = value->via.array;
    uint64_t *numbers = fl_arena_alloc(arena, list.size * sizeof *numbers);
    for (uint32_t i = 0; i < list.size; i++)
        if (!numbers || !read_number(&list.ptr[i], INT64_MAX, &numbers[i]))
            return false;
    *counts = (fl_counts){(int)list.size, numbers};
    return true;
}

static bool read_schema(const msgpack_object *value, fl_arena *arena, fl_wire_schema *schema)
{
    if (!has_type(value, MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_object_array list = value->via.array;
    const char **names = fl_arena_alloc(arena, list.size * sizeof *names);
    const char **types = fl_arena_alloc(arena, list.size * sizeof *types);
    for (uint32_t i = 0; i < list.size; i++)
        if (!names || !types || !read_text(find_key(&list.ptr[i], "name"), arena, &names[i]) ||
            !read_text(find_key(&list.ptr[i], "type"), arena, &types[i]))
            return false;
    *schema = (fl_wire_schema){(int)list.size, names, types};
    return true;
}

static bool read_shape(const msgpack_object *value, fl_shape *shape)
{
    if (!has_type(value, MSGPACK_OBJECT_ARRAY) || value->via.array.size > FL_MAX_TENSOR_RANK)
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
    return read_text(find_key(map, "name"), arena, &name) &&
           read_choice(find_key(map, "dtype"), fl_dtype_names, arena, &dtype) &&
           read_number(find_key(map, "offset"), INT64_MAX, &offset) &&
           read_shape(find_key(map, "shape"), &shape) &&
           fl_manifest_place(manifest, name, (fl_dtype)dtype, &shape, offset, &ignored) == FL_OK;
}

static bool read_manifest(const msgpack_object *value, fl_arena *arena, const fl_manifest **out)
{
    fl_manifest *manifest = fl_arena_alloc(arena, sizeof *manifest);
    if (!manifest || !has_type(value, MSGPACK_OBJECT_ARRAY))
        return false;
    for (uint32_t i = 0; i < value->via.array.size; i++)
        if (!read_tensor(&value->via.array.ptr[i], arena, manifest))
            return false;
    *out = manifest;
    return manifest->bytes > 0;
}

static bool read_value(const msgpack_object *value, const message_key *key, fl_arena *arena,
                       void *member)
{
    switch (key->kind) {
    case KEY_NUMBER:
        return read_number(value, INT64_MAX, member);
    case KEY_BITS:
        return read_number(value, UINT64_MAX, member);
    case KEY_BOOL:
        *(bool *)member = has_type(value, MSGPACK_OBJECT_BOOLEAN) && value->via.boolean;
        return has_type(value, MSGPACK_OBJECT_BOOLEAN);
    case KEY_TEXT:
        return read_text(value, arena, member);
    case KEY_BYTES:
        return read_bytes(value, arena, member);
    case KEY_CHOICE:
        return read_choice(value, key->choices, arena, member);
    case KEY_NAMES:
    case KEY_TEXTS:
        return read_names(value, arena, member);
    case KEY_COUNTS:
        return read_counts(value, arena, member);
    case KEY_SCHEMA:
        return read_schema(value, arena, member);
    case KEY_MANIFEST:
        return read_manifest(value, arena, member);
    }
    return false;
}

/* Fills in the keys that a daemon of release 0.1.0 does not send. Such a daemon does not say
 * whether it has masks, so the schema always lists them. */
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
    if (!read_number(find_key(map, "v"), UINT64_MAX, &version) ||
        !read_text(find_key(map, "type"), arena, &name))
        return fl_fail(err, FL_ERR_PROTOCOL, "a message is a map with 'v' and 'type'");
    if (version != FL_WIRE_VERSION)
        return fl_fail(err, FL_ERR_PROTOCOL,
                       "a message has protocol version %" PRIu64 ", but its receiver speaks %d",
                       version, FL_WIRE_VERSION);
    int type = fl_text_find(name, message_names);
    message->type = type < 0 ? FL_UNKNOWN_MESSAGE : (fl_message_type)type;
    for (const message_key *key = message_keys; key->name; key++) {
        const msgpack_object *value =
            key_belongs(key, message->type) ? find_key(map, key->name) : NULL;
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
    errno = 0; /* ENOMEM afterwards tells a lack of memory from an invalid value */
    bool well_formed = fl_msgpack_is_well_formed(bytes) &&
                       msgpack_unpack_next(&unpacked, (const char *)bytes.data, bytes.size, NULL) ==
                           MSGPACK_UNPACK_SUCCESS;
    fl_status status = well_formed ? read_message(&unpacked.data, arena, message, err)
                                   : fl_fail(err, FL_ERR_PROTOCOL,
                                             "a message is not one well-formed msgpack value");
    if (status != FL_OK && errno == ENOMEM)
        status = fl_fail_memory(err);
    msgpack_unpacked_destroy(&unpacked);
    return status;
}
