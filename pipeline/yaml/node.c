#include "pipeline/yaml/node.h"

#include <assert.h>
#include <string.h>
#include <yaml.h>

#include "pipeline/support/text.h"

fl_node *fl_node_new(fl_arena *arena, fl_node_kind kind, fl_place place)
{
    fl_node *node = fl_arena_alloc(arena, sizeof *node);
    if (node)
        *node = (fl_node){.kind = kind, .place = place, .key_place = place};
    return node;
}

void fl_node_append(fl_node *parent, fl_node *child)
{
    assert(parent->kind == FL_NODE_LIST || parent->kind == FL_NODE_MAP);
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->count++;
    child->next = NULL;
}

void fl_node_assign(fl_node *node, const fl_node *value)
{
    fl_node assigned = *value;
    assigned.next = node->next;
    assigned.key = node->key;
    assigned.key_place = node->key_place;
    *node = assigned;
}

fl_node *fl_node_find(const fl_node *map, const char *key)
{
    fl_node *child = map && map->kind == FL_NODE_MAP ? map->first : NULL;
    while (child && strcmp(child->key, key) != 0)
        child = child->next;
    return child;
}

const char *fl_node_describe(const fl_node *node)
{
    static const char *const kinds[] = {
        [FL_NODE_NULL] = "nothing", [FL_NODE_LIST] = "a list", [FL_NODE_MAP] = "a map"};
    return node->kind == FL_NODE_SCALAR ? node->text : kinds[node->kind];
}

static void append_path(fl_error *err, const fl_key_path *path)
{
    if (path->parent)
        append_path(err, path->parent);
    if (!path->key)
        fl_error_append(err, "[%d]", path->position);
    else if (!*path->key || strpbrk(path->key, " .[]"))
        fl_error_append(err, "['%s']", path->key);
    else
        fl_error_append(err, "%s%s", path->parent ? "." : "", path->key);
}

fl_status fl_error_append_place(fl_error *err, fl_place place)
{
    if (!place.path)
        return fl_error_append(err, "line %d", place.line);
    append_path(err, place.path);
    return err->status;
}

fl_status fl_error_at(fl_error *err, fl_place place)
{
    if (place.path) {
        fl_error path = {err->status};
        append_path(&path, place.path);
        return fl_error_context(err, "%s: %s", place.origin->name, path.message);
    }
    if (!place.origin->has_lines || place.origin->is_generated)
        return fl_error_context(err, "%s", place.origin->name);
    return fl_error_context(err, "%s:%d:%d", place.origin->name, place.line, place.column);
}

/* Parsing. The tree is built from libyaml's events, and not with its document loader, so that the
 * limits below stop a huge or deeply nested document before it takes time and memory. */

enum { MAX_DEPTH = 32, MAX_NODES = 1 << 20, MAX_ANCHORS = 256 };

typedef struct {
    const char *name;
    const fl_node *node;
} anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    fl_bytes yaml;
    const fl_origin *origin;
    const fl_key_path *path; /* of the value that is being read */
    fl_arena *arena;
    int nodes, anchor_count;
    anchor anchors[MAX_ANCHORS];
    fl_error *err;
} reader;

static fl_place place_of(const reader *r, yaml_mark_t mark)
{
    return (fl_place){r->origin, (int)mark.line + 1, (int)mark.column + 1, r->path};
}

static fl_place place_of_byte(const reader *r, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < FL_MIN(offset, r->yaml.size); i++) {
        mark.line += r->yaml.data[i] == '\n';
        mark.column = r->yaml.data[i] == '\n' ? 0 : mark.column + 1;
    }
    return place_of(r, mark);
}

static fl_status fail_encoding(const reader *r)
{
    return fl_fail_at(r->err, place_of_byte(r, r->parser.problem_offset),
                      "%s; YAML has to be saved as UTF-8", r->parser.problem);
}

static fl_status fail_syntax(const reader *r)
{
    const yaml_parser_t *p = &r->parser;
    if (p->error == YAML_MEMORY_ERROR)
        return fl_fail_memory(r->err);
    if (p->error == YAML_READER_ERROR)
        return fail_encoding(r);
    fl_fail_at(r->err, place_of(r, p->problem_mark), "%s", p->problem);
    if (p->context)
        fl_error_append(r->err, " %s from line %zu", p->context, p->context_mark.line + 1);
    if (p->buffer.pointer && *p->buffer.pointer == '\t')
        fl_error_append(r->err, "; indent with spaces, not tabs");
    /* Text copied from a web page often has no-break spaces, and libyaml reports the resulting
     * error on a later line. */
    const uint8_t *odd_space = memmem(r->yaml.data, r->yaml.size, FL_NO_BREAK_SPACE, 2);
    if (odd_space)
        fl_error_append(r->err, "; line %d has a no-break space, which is no space to YAML",
                        place_of_byte(r, odd_space - r->yaml.data).line);
    return FL_ERR_VALUE;
}

static fl_status advance(reader *r)
{
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) ? FL_OK : fail_syntax(r);
}

static fl_status new_node(reader *r, int depth, fl_node **node)
{
    fl_place place = place_of(r, r->event.start_mark);
    if (depth > MAX_DEPTH)
        return fl_fail_at(r->err, place, "nested deeper than the limit of %d levels", MAX_DEPTH);
    if (++r->nodes > MAX_NODES)
        return fl_fail_at(r->err, place, "more than the limit of %d values", MAX_NODES);
    *node = fl_node_new(r->arena, FL_NODE_NULL, place);
    return *node ? FL_OK : fl_fail_memory(r->err);
}

/* An alias is a copy, so that an override changes only the place that it names. */
static fl_status copy_into(reader *r, const fl_node *original, int depth, fl_node *copy)
{
    *copy = *original;
    copy->count = 0;
    copy->first = copy->last = copy->next = NULL;
    for (const fl_node *child = original->first; child; child = child->next) {
        fl_node *child_copy;
        FL_TRY(new_node(r, depth + 1, &child_copy));
        FL_TRY(copy_into(r, child, depth + 1, child_copy));
        fl_node_append(copy, child_copy);
    }
    return FL_OK;
}

static fl_status read_alias(reader *r, int depth, fl_node *node)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    for (int i = r->anchor_count - 1; i >= 0; i--) {
        if (strcmp(r->anchors[i].name, name) != 0)
            continue;
        fl_node value = *r->anchors[i].node;
        value.key = NULL; /* the anchor's key is not part of its value */
        return copy_into(r, &value, depth, node);
    }
    return fl_fail_at(r->err, node->place, "no anchor &%s ends before this alias", name);
}

static fl_status read_scalar(reader *r, fl_node *node)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)r->event.data.scalar.value;
    if (strlen(text) != r->event.data.scalar.length)
        return fl_fail_at(r->err, node->place, "text cannot hold a NUL character");
    if (r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && fl_text_find(text, nulls) >= 0)
        return FL_OK;
    node->kind = FL_NODE_SCALAR;
    node->text = fl_arena_text(r->arena, text, strlen(text));
    return node->text ? FL_OK : fl_fail_memory(r->err);
}

static fl_status read_node(reader *r, int depth, fl_node **node);

static fl_status extend_path(reader *r, const char *key, int position)
{
    if (!r->origin->is_generated)
        return FL_OK;
    fl_key_path *path = fl_arena_alloc(r->arena, sizeof *path);
    if (!path)
        return fl_fail_memory(r->err);
    *path = (fl_key_path){r->path, key, position};
    r->path = path;
    return FL_OK;
}

static fl_status read_child(reader *r, int depth, fl_node *parent)
{
    const fl_key_path *parents_path = r->path;
    fl_node *key = NULL, *child;
    if (parent->kind == FL_NODE_MAP) {
        FL_TRY(read_node(r, depth, &key));
        if (key->kind != FL_NODE_SCALAR)
            return fl_fail_at(r->err, key->place, "a key must be a name, not %s",
                              fl_node_describe(key));
        FL_TRY(advance(r));
    }
    FL_TRY(extend_path(r, key ? key->text : NULL, parent->count));
    FL_TRY(read_node(r, depth, &child));
    if (key) {
        child->key = key->text;
        child->key_place = key->place;
        child->key_place.path = r->path;
    }
    r->path = parents_path;
    fl_node_append(parent, child);
    return FL_OK;
}

static fl_status read_children(reader *r, int depth, fl_node *node)
{
    node->kind = r->event.type == YAML_MAPPING_START_EVENT ? FL_NODE_MAP : FL_NODE_LIST;
    for (;;) {
        FL_TRY(advance(r));
        if (r->event.type == YAML_MAPPING_END_EVENT || r->event.type == YAML_SEQUENCE_END_EVENT)
            return FL_OK;
        FL_TRY(read_child(r, depth + 1, node));
    }
}

static fl_status read_node(reader *r, int depth, fl_node **node)
{
    FL_TRY(new_node(r, depth, node));
    if (r->event.type == YAML_ALIAS_EVENT)
        return read_alias(r, depth, *node);

    /* `anchor` is the first member of scalar, sequence and mapping events alike. */
    const char *name = (const char *)r->event.data.scalar.anchor;
    if (name && !(name = fl_arena_text(r->arena, name, strlen(name))))
        return fl_fail_memory(r->err);
    FL_TRY(r->event.type == YAML_SCALAR_EVENT ? read_scalar(r, *node)
                                              : read_children(r, depth, *node));
    if (name && r->anchor_count == MAX_ANCHORS)
        return fl_fail_at(r->err, (*node)->place, "more than the limit of %d anchors", MAX_ANCHORS);
    if (name)
        r->anchors[r->anchor_count++] = (anchor){name, *node};
    return FL_OK;
}

/* A stray --- makes an empty document before or after the real one. Those are skipped. */
static fl_status read_stream(reader *r, fl_node **root)
{
    FL_TRY(advance(r));
    FL_TRY(new_node(r, 0, root));
    for (;;) {
        FL_TRY(advance(r));
        if (r->event.type == YAML_STREAM_END_EVENT)
            return FL_OK;
        fl_node *document;
        FL_TRY(advance(r));
        FL_TRY(read_node(r, 0, &document));
        FL_TRY(advance(r));
        if (document->kind != FL_NODE_NULL && (*root)->kind != FL_NODE_NULL)
            return fl_fail_at(r->err, document->place, "a second document; a file holds only one");
        if (document->kind != FL_NODE_NULL)
            *root = document;
    }
}

fl_status fl_node_parse(fl_bytes yaml, const fl_origin *origin, fl_arena *arena, fl_node **root,
                        fl_error *err)
{
    reader r = {.yaml = yaml, .origin = origin, .arena = arena, .err = err};
    if (!yaml_parser_initialize(&r.parser))
        return fl_fail_memory(err);
    yaml_parser_set_input_string(&r.parser, yaml.data, yaml.size);
    fl_status status = read_stream(&r, root);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    return status;
}
