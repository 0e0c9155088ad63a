#include <msgpack.h>
#include <string.h>

#include "pipeline/protocol/schema.h"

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

static void pack_value(msgpack_packer *packer, const fl_key *key, const void *member)
{
    switch (key->kind) {
    case FL_KEY_NUMBER:
    case FL_KEY_BITS:
        msgpack_pack_uint64(packer, *(const uint64_t *)member);
        break;
    case FL_KEY_BOOL:
        (*(const bool *)member ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case FL_KEY_TEXT:
        pack_text(packer, *(const char *const *)member);
        break;
    case FL_KEY_CHOICE:
        pack_text(packer, key->choices[*(const int *)member]);
        break;
    case FL_KEY_NAMES:
        pack_names(packer, member);
        break;
    case FL_KEY_TEXTS:
        pack_texts(packer, member);
        break;
    case FL_KEY_SCHEMA:
        pack_schema(packer, member);
        break;
    case FL_KEY_MANIFEST:
        pack_manifest(packer, *(const fl_manifest *const *)member);
        break;
    }
}

static const void *member_to_send(const fl_message *message, const fl_key *key)
{
    const void *member = (const char *)message + key->offset;
    bool absent = (key->kind == FL_KEY_TEXT && !*(const char *const *)member) ||
                  (key->kind == FL_KEY_TEXTS && ((const fl_texts *)member)->count == 0);
    return fl_key_belongs(key, message->type) && !absent ? member : NULL;
}

fl_status fl_message_encode(const fl_message *message, fl_buffer *bytes, fl_error *err)
{
    enum { USUAL_BYTES = 512 }; /* so that most messages take one allocation */
    output out = {bytes, fl_buffer_resize(bytes, USUAL_BYTES, err), err};
    bytes->size = 0;
    msgpack_packer packer;
    msgpack_packer_init(&packer, &out, write_bytes);
    size_t count = 2;
    for (const fl_key *key = fl_message_keys; key->name; key++)
        count += member_to_send(message, key) != NULL;
    msgpack_pack_map(&packer, count);
    pack_text(&packer, "v");
    msgpack_pack_int(&packer, FL_WIRE_VERSION);
    pack_text(&packer, "type");
    pack_text(&packer, fl_message_names[message->type]);
    for (const fl_key *key = fl_message_keys; key->name; key++) {
        const void *member = member_to_send(message, key);
        if (member) {
            pack_text(&packer, key->name);
            pack_value(&packer, key, member);
        }
    }
    return out.status;
}
