#include "pipeline/protocol/schema.h"

const char *const fl_message_names[] = {
    "hello", "get",   "cancel", "ping", "bye",      "stats",  "list",  "welcome",
    "batch", "chunk", "error",  "pong", "stranger", "report", "paths", NULL,
};
_Static_assert(FL_COUNT(fl_message_names) == FL_UNKNOWN_MESSAGE + 1, "a name for each type");

#define IN(type) (1U << FL_##type)
#define KEY(name, kind, member, ...) \
    {name, FL_KEY_##kind, offsetof(fl_message, member), __VA_ARGS__}

const fl_key fl_message_keys[] = {
    KEY("id", NUMBER, id, .required = IN(GET) | IN(CANCEL) | IN(BATCH) | IN(CHUNK),
        .optional = IN(FAILURE)),
    KEY("recipe", TEXT, recipe, .optional = IN(HELLO)),
    KEY("name", TEXT, name, .optional = IN(HELLO)),
    KEY("slot_socket", BITS, slot_socket, .optional = IN(HELLO)),
    KEY("slot_secret", BITS, slot_secret, .optional = IN(HELLO)),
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
    KEY("classes", NAMES, recipe_info.classes, .required = IN(WELCOME)),
    KEY("schema", SCHEMA, recipe_info.schema, .optional = IN(WELCOME)),
    KEY("fields", TEXTS, fields, .optional = IN(GET)),
    KEY("seed", NUMBER, slice.seed, .required = IN(GET)),
    KEY("epoch", NUMBER, slice.epoch, .required = IN(GET)),
    KEY("start", NUMBER, slice.start, .required = IN(GET) | IN(LIST) | IN(PATHS)),
    KEY("count", NUMBER, slice.count, .required = IN(GET) | IN(LIST)),
    KEY("paths", NAMES, paths, .required = IN(PATHS)),
    KEY("rank", NUMBER, rank, .optional = IN(GET)),
    KEY("world_size", NUMBER, world_size, .optional = IN(GET)),
    KEY("waited_ns", NUMBER, waited, .optional = IN(GET) | IN(PING)),
    KEY("transform_ns", NUMBER, waited_for_transform, .optional = IN(GET) | IN(PING)),
    KEY("upload_ns", NUMBER, waited_for_upload, .optional = IN(GET) | IN(PING)),
    KEY("slot", BOOL, slot, .required = IN(BATCH), .optional = IN(GET)),
    KEY("tensors", MANIFEST, manifest, .required = IN(BATCH)),
    KEY("offset", NUMBER, offset, .required = IN(CHUNK)),
    KEY("status", CHOICE, status, .required = IN(FAILURE), .choices = fl_status_names),
    KEY("message", TEXT, text, .required = IN(FAILURE)),
    KEY("json", TEXT, text, .required = IN(REPORT)),
    {0},
};
