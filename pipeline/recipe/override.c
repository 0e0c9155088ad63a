/* --set KEY=VALUE and --data PATH, applied to the tree before anything is read from it. */
#include <stdio.h>
#include <string.h>

#include "pipeline/recipe/load.h"
#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"

enum { MAX_OWNERS = FL_MAX_STAGES + 8, MAX_NAMES = 2 * MAX_OWNERS + 32 };

/* Something that holds options: a section or a stage. */
typedef struct {
    const char *name;
    const char *id; /* or NULL */
    const fl_option *options;
    fl_node *map; /* NULL for a section, which the tree may lack */
    bool takes_p;
    const char *parent; /* of a section within another */
} owner;

typedef struct {
    fl_node *root;
    fl_arena *arena;
    fl_place place;
    fl_error *err;
} editor;

/* Adds the stages under `parent`, at any depth, from `next` on. Returns the end of those added. */
static owner *list_stages(const fl_node *parent, owner *next)
{
    const fl_node *stages = fl_node_find(parent, "stages");
    for (fl_node *item = stages ? stages->first : NULL; item; item = item->next) {
        const fl_node *id = fl_node_find(item, "id");
        const fl_stage_def *def = fl_stage_find(item->key);
        *next++ = (owner){.name = def->name,
                          .id = id ? id->text : NULL,
                          .options = def->options,
                          .map = item,
                          .takes_p = fl_stage_takes_p(def)};
        for (const fl_node *branch = fl_first_branch(item); branch; branch = branch->next)
            next = list_stages(branch, next);
    }
    return next;
}

static int list_owners(const fl_node *root, owner owners[MAX_OWNERS])
{
    owner *next = owners;
    for (const fl_recipe_section *section = fl_recipe_sections; section->options; section++)
        if (section->name && !section->is_map_of_names)
            *next++ = (owner){
                .name = section->name, .options = section->options, .parent = section->parent};
    return (int)(list_stages(root, next) - owners);
}

/* Overrides said `dtype` and `range` for other stages' options before decode had its own. */
static bool gives_way(const owner *o, const char *name)
{
    return o->options == fl_decode_options &&
           (strcmp(name, "dtype") == 0 || strcmp(name, "range") == 0);
}

static bool has_option(const owner *o, const char *name)
{
    return fl_option_find(o->options, name) || (o->takes_p && strcmp(name, "p") == 0);
}

static fl_status find_part(const editor *e, fl_node **list, const char *key)
{
    int64_t position;
    if (!fl_text_to_count(key, &position) || position >= (*list)->count)
        return fl_fail_at(e->err, e->place, "the %d parts are numbered from 0, so '%s' names none",
                          (*list)->count, key);
    for (*list = (*list)->first; position > 0; position--)
        *list = (*list)->next;
    return fl_part_expand(*list, e->arena, e->err);
}

/* Finds or makes the child of `map` that has the key. */
static fl_status find_or_add_child(const editor *e, fl_node **map, const char *key)
{
    if ((*map)->kind == FL_NODE_LIST && (*map)->key && strcmp((*map)->key, "parts") == 0)
        return find_part(e, map, key);
    if ((*map)->kind == FL_NODE_NULL)
        (*map)->kind = FL_NODE_MAP;
    if ((*map)->kind != FL_NODE_MAP)
        return fl_fail_at(e->err, (*map)->place, "%s must be a map for %s to set its '%s'",
                          (*map)->key, e->place.origin->name, key);
    fl_node *child = fl_node_find(*map, key);
    if (!child) {
        if (!(child = fl_node_new(e->arena, FL_NODE_NULL, e->place)))
            return fl_fail_memory(e->err);
        child->key = key;
        fl_node_append(*map, child);
    }
    *map = child;
    return FL_OK;
}

static fl_status fail_unknown(const editor *e, const char *name, const owner *owners, int count)
{
    const char *names[MAX_NAMES] = {0};
    int used = 0;
    for (const fl_option *option = fl_recipe_sections->options; option->name; option++)
        names[used++] = option->name;
    for (int i = 0; i < count; i++)
        names[used++] = owners[i].id ? owners[i].id : owners[i].name;
    fl_fail_at(e->err, e->place, "the recipe has no key or stage '%s'", name);
    return fl_text_suggest(e->err, name, names);
}

static fl_status fail_ambiguous(const editor *e, const char *name, const char *option,
                                const owner *const *matches, int count)
{
    fl_fail_at(e->err, e->place, "'%s' is ambiguous; it matches", name);
    for (int i = 0; i < count; i++) {
        const owner *match = matches[i];
        fl_error_append(e->err, "%s %s.%s", i ? "," : "", match->id ? match->id : match->name,
                        option);
        if (!match->map)
            continue;
        fl_error_append(e->err, " (");
        fl_error_append_place(e->err, match->map->key_place);
        fl_error_append(e->err, ")");
    }
    return fl_error_append(e->err, "; name one, by an id: if need be");
}

static bool is_named(const owner *o, const char *name)
{
    return strcmp(o->name, name) == 0 || (o->id && strcmp(o->id, name) == 0);
}

/* Finds the node that the first part of a dotted key names. A key without a dot may also name an
 * option of any section or stage, if only one has it. */
static fl_status find_start(const editor *e, const char *name, const char *rest, fl_node **node)
{
    *node = e->root;
    if (fl_option_find(fl_recipe_sections->options, name) ||
        fl_text_find(name, fl_recipe_parts) >= 0)
        return find_or_add_child(e, node, name);

    owner owners[MAX_OWNERS];
    const owner *matches[MAX_OWNERS];
    int count = list_owners(e->root, owners), found = 0;
    for (const owner *o = owners; o < owners + count; o++) {
        if (!rest && is_named(o, name))
            return fl_fail_at(e->err, e->place, "name one of its options, as in %s.%s", name,
                              o->options->name ? o->options->name : "p");
        if (rest ? is_named(o, name) : has_option(o, name))
            matches[found++] = o;
    }
    /* The decode stage comes before any other that has such an option. */
    if (!rest && found > 1 && gives_way(matches[0], name))
        matches[0] = matches[--found];
    if (found == 0)
        return fail_unknown(e, name, owners, count);
    if (found > 1)
        return fail_ambiguous(e, name, rest ? rest : name, matches, found);
    if (matches[0]->parent)
        FL_TRY(find_or_add_child(e, node, matches[0]->parent));
    if (matches[0]->map)
        *node = matches[0]->map;
    else
        FL_TRY(find_or_add_child(e, node, matches[0]->name));
    return rest ? FL_OK : find_or_add_child(e, node, name);
}

static fl_status assign(const editor *e, char *key, const fl_node *value)
{
    fl_node *node;
    const char *first = strsep(&key, ".");
    FL_TRY(find_start(e, first, key, &node));
    while (key)
        FL_TRY(find_or_add_child(e, &node, strsep(&key, ".")));
    fl_node_assign(node, value);
    return fl_stages_expand(e->root, e->arena, e->err);
}

static fl_status apply_set(editor *e, const char *assignment)
{
    static const char flag[] = "--set ";
    size_t length = strlen(assignment);
    char *value = fl_arena_text(e->arena, assignment, length);
    char *name = fl_arena_alloc(e->arena, sizeof flag + length);
    fl_origin *origin = fl_arena_alloc(e->arena, sizeof *origin);
    if (!value || !name || !origin)
        return fl_fail_memory(e->err);
    snprintf(name, sizeof flag + length, "%s%s", flag, assignment);
    origin->name = name;
    e->place = (fl_place){.origin = origin};

    char *key = strsep(&value, "=");
    if (!value)
        return fl_fail_at(e->err, e->place, "write KEY=VALUE, such as batch.size=128");
    fl_node *node;
    fl_bytes yaml = {(const uint8_t *)value, strlen(value)};
    FL_TRY(fl_node_parse(yaml, origin, e->arena, &node, e->err));
    return assign(e, key, node);
}

/* A path is taken as it is, not as YAML, whatever it holds. */
static fl_status apply_data(editor *e, const char *data)
{
    static const fl_origin origin = {.name = "--data"};
    e->place = (fl_place){.origin = &origin};
    fl_node path = {.kind = FL_NODE_SCALAR, .place = e->place};
    if (!(path.text = fl_arena_text(e->arena, data, strlen(data))))
        return fl_fail_memory(e->err);
    fl_node *node = e->root;
    FL_TRY(find_or_add_child(e, &node, "source"));
    FL_TRY(find_or_add_child(e, &node, "path"));
    if (node->kind != FL_NODE_NULL && !node->place.origin->has_lines)
        return fl_fail_at(e->err, e->place, "%s names the dataset too; give one of them",
                          node->place.origin->name);
    fl_node_assign(node, &path);
    return FL_OK;
}

fl_status fl_overrides_apply(const fl_recipe_spec *spec, fl_node *root, fl_arena *arena,
                             fl_error *err)
{
    editor e = {.root = root, .arena = arena, .err = err};
    for (int i = 0; i < spec->overrides.count; i++)
        FL_TRY(apply_set(&e, spec->overrides.at[i]));
    return spec->data ? apply_data(&e, spec->data) : FL_OK;
}
