#include "pipeline/recipe/node.h"

#include <string.h>

fl_node *fl_node_new(fl_arena *arena, fl_node_kind kind, fl_place place)
{
    fl_node *node = fl_arena_alloc(arena, sizeof *node);
    if (node)
        *node = (fl_node){.kind = kind, .place = place, .key_place = place};
    return node;
}

void fl_node_append(fl_node *parent, fl_node *child)
{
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

fl_status fl_error_at(fl_error *err, fl_place place)
{
    if (!place.origin->has_lines)
        return fl_error_context(err, "%s", place.origin->name);
    return fl_error_context(err, "%s:%d:%d", place.origin->name, place.line, place.column);
}
