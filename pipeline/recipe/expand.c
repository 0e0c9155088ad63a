/* The ways in which a stage or a branch may be abbreviated. */
#include "pipeline/recipe/load.h"
#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"

typedef struct {
    fl_arena *arena;
    int stages; /* so far, at any depth */
    fl_error *err;
} expansion;

static fl_status fail_unknown(const expansion *x, const char *name, fl_place place)
{
    size_t count = 0;
    while (fl_stage_defs[count])
        count++;
    const char **names = fl_arena_alloc(x->arena, (count + 1) * sizeof *names);
    if (!names)
        return fl_fail_memory(x->err);
    for (size_t i = 0; i < count; i++)
        names[i] = fl_stage_defs[i]->name;
    fl_fail_at(x->err, place, "there is no stage '%s'", name);
    return fl_text_suggest(x->err, name, names);
}

/* Makes the node a list or a map whose only child is what the node was. */
static fl_status wrap(const expansion *x, fl_node *node, fl_node_kind kind, const char *key)
{
    fl_node *inner = fl_node_new(x->arena, FL_NODE_NULL, node->place);
    if (!inner)
        return fl_fail_memory(x->err);
    fl_node_assign(inner, node);
    inner->key = key;
    fl_node_assign(node, &(fl_node){.kind = kind, .place = node->place});
    fl_node_append(node, inner);
    return FL_OK;
}

/* `name: value` is short for the stage's first option, or for its branches. */
static fl_status expand_options(const expansion *x, const fl_stage_def *def, fl_node *options)
{
    const char *first = def->branching ? "branches" : def->options->name;
    if (options->kind == FL_NODE_NULL)
        options->kind = FL_NODE_MAP;
    if (options->kind == FL_NODE_MAP)
        return FL_OK;
    return wrap(x, options, FL_NODE_MAP, first ? first : "p");
}

static fl_status expand_stage(const expansion *x, fl_node *item)
{
    /* The id may stand beside the stage's name as well as among its options. */
    fl_node *id = fl_node_find(item, "id");
    const fl_node *entry = id && id == item->first ? id->next : item->first;
    bool has_options = item->kind == FL_NODE_MAP && item->count == (id ? 2 : 1);
    if (!has_options && item->kind != FL_NODE_SCALAR)
        return fl_fail_at(x->err, item->place,
                          "each item of stages is one stage, such as 'flip: {p: 0.5}'; options on "
                          "lines of their own are indented further than its name");

    const char *name = has_options ? entry->key : item->text;
    fl_place place = has_options ? entry->key_place : item->place;
    const fl_stage_def *def = fl_stage_find(name);
    if (!def)
        return fail_unknown(x, name, place);
    fl_node_assign(item, has_options ? entry : &(fl_node){.place = place});
    item->key = def->name;
    item->key_place = place;
    FL_TRY(expand_options(x, def, item));
    if (id)
        fl_node_append(item, id);
    return FL_OK;
}

/* A branch may be written as its only stage, or as the list of its stages. */
static fl_status expand_branch(const expansion *x, fl_node *branch)
{
    bool is_stage =
        branch->kind == FL_NODE_SCALAR ||
        (branch->kind == FL_NODE_MAP && branch->count == 1 && fl_stage_find(branch->first->key));
    if (is_stage)
        FL_TRY(wrap(x, branch, FL_NODE_LIST, NULL));
    return branch->kind == FL_NODE_LIST ? wrap(x, branch, FL_NODE_MAP, "stages") : FL_OK;
}

static fl_status expand_list(expansion *x, const fl_node *owner)
{
    fl_node *list = fl_node_find(owner, "stages");
    if (!list)
        return FL_OK;
    if (list->kind != FL_NODE_LIST)
        return fl_fail_at(x->err, list->key_place, "stages must be a list, with '- ' before each");
    for (fl_node *item = list->first; item; item = item->next) {
        if (++x->stages > FL_MAX_STAGES)
            return fl_fail_at(x->err, item->place, "more than the limit of %d stages",
                              FL_MAX_STAGES);
        if (!item->key)
            FL_TRY(expand_stage(x, item));
        for (fl_node *branch = fl_first_branch(item); branch; branch = branch->next) {
            FL_TRY(expand_branch(x, branch));
            FL_TRY(expand_list(x, branch));
        }
    }
    return FL_OK;
}

fl_node *fl_first_branch(const fl_node *stage)
{
    const fl_node *branches = fl_node_find(stage, "branches");
    return branches && branches->kind == FL_NODE_LIST ? branches->first : NULL;
}

fl_status fl_stages_expand(fl_node *root, fl_arena *arena, fl_error *err)
{
    return expand_list(&(expansion){arena, 0, err}, root);
}
