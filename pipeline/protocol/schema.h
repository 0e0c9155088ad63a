/* Which keys each message has. The encoder and the decoder both follow this table. */
#pragma once

#include "pipeline/protocol/message.h"

typedef enum {
    FL_KEY_NUMBER,   /* uint64_t, below 2^63 */
    FL_KEY_BITS,     /* uint64_t */
    FL_KEY_BOOL,     /* bool */
    FL_KEY_TEXT,     /* const char * */
    FL_KEY_CHOICE,   /* an enum, by name */
    FL_KEY_NAMES,    /* fl_texts, as binary: a file's name need not be UTF-8 */
    FL_KEY_TEXTS,    /* fl_texts, left out if there are none */
    FL_KEY_SCHEMA,   /* fl_wire_schema */
    FL_KEY_MANIFEST, /* const fl_manifest * */
} fl_key_kind;

typedef struct {
    const char *name;
    fl_key_kind kind;
    size_t offset;               /* in fl_message */
    unsigned required, optional; /* a bit for each type of message */
    const char *const *choices;
} fl_key;

/* Ends with {0}. */
extern const fl_key fl_message_keys[];

/* Indexed by type, ending in NULL. */
extern const char *const fl_message_names[];

static inline bool fl_key_belongs(const fl_key *key, fl_message_type type)
{
    return (key->required | key->optional) >> type & 1;
}
