/* The `stages` list: its spellings, its order, and each stage's options. */
#include <string.h>

#include "pipeline/recipe/load.h"
#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"

static fl_status fail_unknown(const char *name, fl_place place, fl_arena *arena, fl_error *err)
{
    size_t count = 0;
    while (fl_stage_defs[count])
        count++;
    const char **names = fl_arena_alloc(arena, (count + 1) * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        names[i] = fl_stage_defs[i]->name;
    fl_fail_at(err, place, "there is no stage '%s'", name);
    return fl_text_suggest(err, name, names);
}

/* `name: value` is short for the stage's first option. */
static fl_status expand_options(const fl_stage_def *def, const fl_node *given, fl_node *options,
                                fl_arena *arena, fl_error *err)
{
    if (given->kind == FL_NODE_MAP)
        fl_node_assign(options, given);
    if (given->kind == FL_NODE_MAP || given->kind == FL_NODE_NULL)
        return FL_OK;
    if (!def->options->name)
        return fl_fail_at(err, given->place, "'%s' takes no value; write '- %s'", def->name,
                          def->name);
    fl_node *first = fl_node_new(arena, FL_NODE_NULL, given->place);
    if (!first)
        return fl_fail_memory(err);
    fl_node_assign(first, given);
    first->key = def->options->name;
    fl_node_append(options, first);
    return FL_OK;
}

static fl_status expand_item(fl_node *item, fl_arena *arena, fl_error *err)
{
    /* The id may stand beside the stage's name as well as among its options. */
    fl_node *id = fl_node_find(item, "id");
    const fl_node *entry = id && id == item->first ? id->next : item->first;
    bool has_options = item->kind == FL_NODE_MAP && item->count == (id ? 2 : 1);
    if (!has_options && item->kind != FL_NODE_SCALAR)
        return fl_fail_at(err, item->place,
                          "each item of stages is one stage, such as 'flip: {p: 0.5}'; options on "
                          "lines of their own are indented further than its name");

    const char *name = has_options ? entry->key : item->text;
    fl_place place = has_options ? entry->key_place : item->place;
    const fl_stage_def *def = fl_stage_find(name);
    if (!def)
        return fail_unknown(name, place, arena, err);
    fl_node options = {.kind = FL_NODE_MAP, .place = place};
    if (has_options)
        FL_TRY(expand_options(def, entry, &options, arena, err));
    if (id)
        fl_node_append(&options, id);
    fl_node_assign(item, &options);
    item->key = def->name;
    item->key_place = place;
    return FL_OK;
}

fl_status fl_stages_expand(fl_node *root, fl_arena *arena, fl_error *err)
{
    fl_node *list = fl_node_find(root, "stages");
    if (!list)
        return FL_OK;
    if (list->kind != FL_NODE_LIST)
        return fl_fail_at(err, list->key_place, "stages must be a list, with '- ' before each");
    if (list->count > FL_MAX_STAGES)
        return fl_fail_at(err, list->key_place, "more than the limit of %d stages", FL_MAX_STAGES);
    for (fl_node *item = list->first; item; item = item->next)
        if (!item->key)
            FL_TRY(expand_item(item, arena, err));
    return FL_OK;
}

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

static fl_status read_phase(const fl_stage_def *def, const fl_node *item, fl_schedule *schedule,
                            fl_recipe *recipe, fl_phase **phase, fl_error *err)
{
    static const char *const id_key[] = {"id", NULL};
    void *opts = fl_arena_alloc(&recipe->arena, def->opts_size);
    if (!opts || !(*phase = fl_arena_alloc(&recipe->arena, sizeof **phase)))
        return fl_fail_memory(err);
    **phase = (fl_phase){.first_epoch = schedule->epoch, .opts = opts};
    fl_section section = {def->name, def->options, id_key,
                          def->role == FL_ROLE_PIXELS ? schedule : NULL};
    FL_TRY(fl_section_read(&section, item, opts, &recipe->arena, err));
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

static fl_status read_stage(const fl_node *item, fl_recipe *recipe, fl_error *err)
{
    fl_stage *stage = &recipe->stages[recipe->stage_count++];
    stage->def = fl_stage_find(item->key);
    int occurrence = 0;
    for (const fl_stage *earlier = recipe->stages; earlier < stage; earlier++)
        occurrence += earlier->def == stage->def;
    stage->stream = fl_rng_stream(stage->def->name, occurrence);
    FL_TRY(read_id(item, recipe, stage, err));

    fl_phase **phase = &stage->phases;
    for (uint64_t epoch = 0; epoch != UINT64_MAX; phase = &(*phase)->next) {
        fl_schedule schedule = {epoch, UINT64_MAX};
        FL_TRY(read_phase(stage->def, item, &schedule, recipe, phase, err));
        epoch = schedule.next_change;
    }
    return FL_OK;
}

fl_status fl_stages_read(const fl_node *root, fl_recipe *recipe, fl_error *err)
{
    const fl_node *list = fl_node_find(root, "stages");
    if (!list)
        return fl_fail_at(err, root->place,
                          "a recipe needs 'stages'; `feedline presets imagenet-train` prints an "
                          "example");
    FL_TRY(check_order(list, err));
    for (const fl_node *item = list->first; item; item = item->next)
        FL_TRY(read_stage(item, recipe, err));
    return FL_OK;
}

const void *fl_stage_opts(const fl_stage *stage, uint64_t epoch)
{
    const fl_phase *phase = stage->phases;
    while (phase->next && phase->next->first_epoch <= epoch)
        phase = phase->next;
    return phase->opts;
}

const char *fl_stage_label(const fl_stage *stage)
{
    return stage->id ? stage->id : stage->def->name;
}
