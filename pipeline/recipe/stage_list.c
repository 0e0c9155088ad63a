/* The `stages` list, in two passes. The first rewrites the abbreviated forms of a stage or a branch
 * in the tree, so that overrides need to know only one form. The second, after the overrides,
 * checks the order of the stages and reads their options and branches into the recipe. */
#include "pipeline/recipe/load.h"

#include <assert.h>
#include <string.h>

#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"

/* Expanding abbreviations */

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

/* Reading the expanded list */

static fl_status check_order(const fl_node *list, fl_error *err)
{
    const fl_stage_def *previous = NULL;
    bool batched = false;
    for (const fl_node *item = list->first; item; item = item->next) {
        const fl_stage_def *def = fl_stage_find(item->key);
        if (!previous && def->role != FL_ROLE_DECODE)
            return fl_fail_at(err, item->key_place, "the first stage must be 'decode', not '%s'",
                              def->name);
        if (previous == def && def->role != FL_ROLE_PIXELS)
            return fl_fail_at(err, item->key_place, "a recipe has only one '%s'", def->name);
        if (previous && previous->role > FL_ROLE_BATCH && def->role > FL_ROLE_BATCH &&
            (previous->batch.is_exclusive || def->batch.is_exclusive))
            return fl_fail_at(err, item->key_place, "a recipe cannot have both '%s' and '%s'",
                              previous->name, def->name);
        if (previous && def->role < previous->role)
            return fl_fail_at(err, item->key_place, "'%s' cannot follow '%s'; move it up",
                              def->name, previous->name);
        if (def->role > FL_ROLE_BATCH && !batched)
            return fl_fail_at(err, item->key_place, "'%s' needs 'batch' before it", def->name);
        batched |= def->role == FL_ROLE_BATCH;
        previous = def;
    }
    if (!batched)
        return fl_fail_at(err, list->key_place,
                          "stages need a 'batch'; add '- batch: {size: 64}' at the end");
    return FL_OK;
}

static fl_status read_phase(const fl_stage *stage, const fl_node *item, fl_schedule *schedule,
                            fl_recipe *recipe, fl_phase **phase, fl_error *err)
{
    const fl_stage_def *def = stage->def;
    void *opts = fl_arena_alloc(&recipe->arena, def->opts_size);
    if (!opts || !(*phase = fl_arena_alloc(&recipe->arena, sizeof **phase)))
        return fl_fail_memory(err);
    **phase = (fl_phase){.first_epoch = schedule->epoch, .opts = opts, .p = 1};

    const char *other_keys[4] = {"id"}, **next_key = other_keys + 1;
    if (stage->takes_p)
        *next_key++ = "p";
    if (def->branching)
        *next_key = "branches";
    fl_section section = {
        .name = def->name,
        .options = def->options,
        .other_keys = other_keys,
        .schedule = def->role == FL_ROLE_PIXELS || def->role == FL_ROLE_MIX ? schedule : NULL};
    const fl_node *p = fl_node_find(item, "p");
    if (p && def->shared_size && !stage->takes_p && !fl_option_find(def->options, "p"))
        return fl_fail_at(err, p->key_place, "%s may change the size, so it takes no p; use one_of",
                          def->name);
    FL_TRY(fl_section_read(&section, item, opts, &recipe->arena, err));
    if (stage->takes_p)
        FL_TRY(fl_section_read_one(&section, fl_chance_options, item, &(*phase)->p, &recipe->arena,
                                   err));
    if (!def->prepare || def->prepare(opts, &recipe->format, &recipe->arena, err) == FL_OK)
        return FL_OK;
    fl_error_context(err, "%s", def->name);
    return fl_error_at(err, item->key_place);
}

static fl_status read_id(const fl_node *item, const fl_recipe *recipe, fl_stage *stage,
                         fl_error *err)
{
    const fl_node *id = fl_node_find(item, "id");
    if (!id)
        return FL_OK;
    if (id->kind != FL_NODE_SCALAR || !*id->text || strpbrk(id->text, ".="))
        return fl_fail_at(err, id->place, "an id is a name without '.' or '='");
    for (const fl_stage *earlier = recipe->stages; earlier < stage; earlier++)
        if (earlier->id && strcmp(earlier->id, id->text) == 0)
            return fl_fail_at(err, id->place, "two stages have the id '%s'", id->text);
    stage->id = id->text;
    return FL_OK;
}

static fl_status read_stage(const fl_node *item, fl_recipe *recipe, fl_error *err);

static fl_status read_branch(const fl_stage_def *owner, const fl_node *node, fl_recipe *recipe,
                             fl_branch *branch, fl_error *err)
{
    static const char *const stages_key[] = {"stages", NULL};
    fl_section section = {
        .name = "a branch", .options = owner->branch_options, .other_keys = stages_key};
    FL_TRY(fl_section_read(&section, node, branch, &recipe->arena, err));
    const fl_node *list = fl_node_find(node, "stages");
    if (!list)
        return fl_fail_at(err, node->place, "a branch needs 'stages', which may be []");
    branch->first = recipe->stage_count;
    for (const fl_node *item = list->first; item; item = item->next) {
        const fl_stage_def *def = fl_stage_find(item->key);
        if (def->role != FL_ROLE_PIXELS || def->branching == FL_BRANCH_ALL || def->views > 0 ||
            def->partners > 0)
            return fl_fail_at(err, item->key_place, "'%s' cannot stand inside '%s'; move it out",
                              def->name, owner->name);
        FL_TRY(read_stage(item, recipe, err));
    }
    branch->end = recipe->stage_count;
    return FL_OK;
}

static fl_status check_one_of(const fl_node *item, const fl_recipe *recipe, const fl_stage *stage,
                              fl_error *err)
{
    double total = 0;
    for (int i = 0; i < stage->branch_count; i++)
        total += stage->branches[i].weight;
    if (total == 0)
        return fl_fail_at(err, item->key_place, "one_of needs a weight above 0");
    const fl_node *p = fl_node_find(item, "p");
    for (const fl_stage *inner = stage; p && inner < recipe->stages + recipe->stage_count; inner++)
        if (inner->def->shared_size)
            return fl_fail_at(err, p->key_place,
                              "%s may change the size, so its one_of takes no p; add a branch",
                              inner->def->name);
    return FL_OK;
}

static fl_status count_views(const fl_node *item, fl_recipe *recipe, const fl_stage *stage,
                             fl_error *err)
{
    const fl_stage_def *earlier = recipe->stages[recipe->views_stage].def;
    if (earlier == stage->def)
        return fl_fail_at(err, item->key_place, "a recipe has only one '%s'", earlier->name);
    if (recipe->format.views > 0)
        return fl_fail_at(err, item->key_place, "'%s' and '%s' both make views; keep one of them",
                          earlier->name, stage->def->name);
    recipe->views_stage = (int)(stage - recipe->stages);
    recipe->format.views = stage->def->views;
    for (int i = 0; i < stage->branch_count; i++)
        recipe->format.views += stage->branches[i].count;
    if (recipe->format.views > FL_MAX_VIEWS)
        return fl_fail_at(err, item->key_place, "more than the limit of %d views", FL_MAX_VIEWS);
    return FL_OK;
}

static fl_status read_branches(const fl_node *item, fl_recipe *recipe, fl_stage *stage,
                               fl_error *err)
{
    const fl_node *node = fl_first_branch(item);
    if (!node)
        return fl_fail_at(err, item->key_place,
                          "%s takes a list of branches, as in [{%s: 2, "
                          "stages: [flip]}, ...]",
                          stage->def->name, stage->def->branch_options->name);
    stage->branch_count = fl_node_find(item, "branches")->count;
    stage->branches = fl_arena_alloc(&recipe->arena, stage->branch_count * sizeof *stage->branches);
    if (!stage->branches)
        return fl_fail_memory(err);
    for (fl_branch *branch = stage->branches; node; node = node->next)
        FL_TRY(read_branch(stage->def, node, recipe, branch++, err));
    return stage->def->branching == FL_BRANCH_ONE ? check_one_of(item, recipe, stage, err)
                                                  : count_views(item, recipe, stage, err);
}

/* Each partner goes through the stages before, and so may itself be made of several images. */
static fl_status count_inputs(const fl_node *item, fl_recipe *recipe, fl_stage *stage,
                              fl_error *err)
{
    stage->inputs_before = recipe->inputs;
    recipe->inputs *= 1 + stage->def->partners;
    if (recipe->inputs > FL_MAX_INPUTS)
        return fl_fail_at(err, item->key_place,
                          "with this %s, %d images could make one row, over the limit of %d",
                          stage->def->name, recipe->inputs, FL_MAX_INPUTS);
    if (recipe->inputs > 1 && recipe->format.views > 0)
        return fl_fail_at(err, item->key_place,
                          "a recipe cannot have both views and a stage that joins images");
    return FL_OK;
}

static fl_status read_stage(const fl_node *item, fl_recipe *recipe, fl_error *err)
{
    assert(recipe->stage_count < FL_MAX_STAGES); /* expanding has enforced the limit */
    fl_stage *stage = &recipe->stages[recipe->stage_count++];
    stage->def = fl_stage_find(item->key);
    if (fl_stage_check_pixels(stage->def, &recipe->format, err) != FL_OK)
        return fl_error_at(err, item->key_place);
    int occurrence = 0;
    for (const fl_stage *earlier = recipe->stages; earlier < stage; earlier++)
        occurrence += earlier->def == stage->def;
    stage->stream = fl_rng_stream(stage->def->name, occurrence);
    stage->takes_p = fl_stage_takes_p(stage->def);
    FL_TRY(read_id(item, recipe, stage, err));

    fl_phase **phase = &stage->phases;
    for (uint64_t epoch = 0; epoch != UINT64_MAX; phase = &(*phase)->next) {
        fl_schedule schedule = {epoch, UINT64_MAX};
        FL_TRY(read_phase(stage, item, &schedule, recipe, phase, err));
        epoch = schedule.next_change;
    }
    if (stage->def->branching)
        FL_TRY(read_branches(item, recipe, stage, err));
    else if (stage->def->views > 0)
        FL_TRY(count_views(item, recipe, stage, err));
    stage->end = recipe->stage_count;
    return count_inputs(item, recipe, stage, err);
}

fl_status fl_stages_read(const fl_node *root, fl_recipe *recipe, fl_error *err)
{
    const fl_node *list = fl_node_find(root, "stages");
    if (!list)
        return fl_fail_at(err, root->place,
                          "a recipe needs 'stages'; `feedline presets imagenet-train` prints an "
                          "example");
    FL_TRY(check_order(list, err));
    recipe->inputs = 1;
    for (const fl_node *item = list->first; item; item = item->next)
        FL_TRY(read_stage(item, recipe, err));
    return FL_OK;
}
