/* A YAML document as a tree that remembers where each part was written. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

/* A file, a preset or one override. */
typedef struct {
    const char *name;
    const char *folder; /* what its relative paths start from; NULL for the working folder */
    bool has_lines;
    bool is_generated; /* nobody has seen its text, so messages give a path of keys instead */
} fl_origin;

/* The last step of the way from the root to a value, as the document was written. */
typedef struct fl_key_path {
    const struct fl_key_path *parent; /* NULL below the root */
    const char *key;                  /* NULL in a list */
    int position;
} fl_key_path;

typedef struct {
    const fl_origin *origin;
    int line, column;        /* from 1 */
    const fl_key_path *path; /* NULL for the root, and unless the origin is generated */
} fl_place;

typedef enum { FL_NODE_NULL, FL_NODE_SCALAR, FL_NODE_LIST, FL_NODE_MAP } fl_node_kind;

typedef struct fl_node fl_node;
struct fl_node {
    fl_node_kind kind;
    fl_place place;
    const char *text; /* of a scalar */
    int count;        /* of the children */
    fl_node *first, *last;
    fl_node *next;   /* sibling */
    const char *key; /* in the parent, if that is a map */
    fl_place key_place;
};

/* Parses one document into `arena`. An empty one is a null node. */
fl_status fl_node_parse(fl_bytes yaml, const fl_origin *origin, fl_arena *arena, fl_node **root,
                        fl_error *err);

/* NULL when out of memory. */
fl_node *fl_node_new(fl_arena *arena, fl_node_kind kind, fl_place place);

/* `parent` must be a list or a map. */
void fl_node_append(fl_node *parent, fl_node *child);

/* Gives `node` the contents of `value`; it keeps its key and siblings. */
void fl_node_assign(fl_node *node, const fl_node *value);

/* NULL if `map` is not a map or lacks the key. */
fl_node *fl_node_find(const fl_node *map, const char *key);

/* For messages: the text of a scalar, or else "a list", "a map" or "nothing". */
const char *fl_node_describe(const fl_node *node);

/* Continues the message with "line 3", or with a path such as "stages[2].resize". */
fl_status fl_error_append_place(fl_error *err, fl_place place);

/* Puts "FILE:LINE:COLUMN: " before the message, or "NAME: PATH: " if the origin is generated. */
fl_status fl_error_at(fl_error *err, fl_place place);

#define fl_fail_at(err, place, ...)                                         \
    (fl_error_set(err, FL_ERR_VALUE, __VA_ARGS__), fl_error_at(err, place), \
     fl_status_of(FL_ERR_VALUE))
