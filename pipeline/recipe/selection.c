/* The keys of `source` that choose and combine samples: `where`, `parts`, and the checks of
 * `split`.
 */
#include <string.h>

#include "pipeline/recipe/declared_fields.h"
#include "pipeline/recipe/load.h"
#include "pipeline/recipe/section.h"
#include "pipeline/support/text.h"

/* NULL if it is absent or null, so that --set can take it away. */
static const fl_node *find_given(const fl_node *map, const char *key)
{
    const fl_node *node = fl_node_find(map, key);
    return node && node->kind != FL_NODE_NULL ? node : NULL;
}

static fl_status check_once(const fl_node *map, const fl_node *entry, fl_error *err)
{
    if (fl_node_find(map, entry->key) != entry)
        return fl_fail_at(err, entry->key_place, "'%s' is given twice", entry->key);
    return FL_OK;
}

static fl_status check_split(const fl_node *source, const fl_split_opts *split, fl_error *err)
{
    const fl_node *map = fl_node_find(source, "split");
    if (split->fold >= split->folds)
        return fl_fail_at(err, fl_node_find(map, "fold")->place,
                          "fold is %d, but the %d folds are numbered from 0 to %d", split->fold,
                          split->folds, split->folds - 1);
    if (split->group && split->folds > FL_MAX_GROUPED_FOLDS)
        return fl_fail_at(err, fl_node_find(map, "folds")->place,
                          "with a group, %d folds are over the limit of %d", split->folds,
                          FL_MAX_GROUPED_FOLDS);
    return FL_OK;
}

static fl_status check_size_columns(const fl_node *source, fl_texts columns, fl_error *err)
{
    if (columns.count == 0 || (columns.count == 2 && !(strcasestr(columns.at[0], "width") &&
                                                       strcasestr(columns.at[1], "height"))))
        return FL_OK;
    return fl_fail_at(err, fl_node_find(source, "size_columns")->place,
                      "size_columns names the height's column and then the width's, as in "
                      "[json.height, json.width]");
}

/* `where` */

/* A lone null is refused: it could mean blank values, or else that any value will do. */
static fl_status read_condition(const fl_node *entry, fl_condition *condition, fl_arena *arena,
                                fl_error *err)
{
    bool is_list = entry->kind == FL_NODE_LIST;
    int count = is_list ? entry->count : 1;
    if (entry->kind == FL_NODE_NULL || count == 0)
        return fl_fail_at(err, entry->place,
                          "where has no value for '%s'; write [null] for the samples that lack one",
                          entry->key);
    const char **values = fl_arena_alloc(arena, count * sizeof *values);
    if (!values)
        return fl_fail_memory(err);
    *condition = (fl_condition){entry->key, {count, values}};
    const fl_node *item = is_list ? entry->first : entry;
    for (int i = 0; i < count; i++, item = item->next) {
        if (item->kind != FL_NODE_SCALAR && item->kind != FL_NODE_NULL)
            return fl_fail_at(err, item->place,
                              "where takes a value or a list of values for '%s', not %s; write a "
                              "key within JSON as in {json.fold: [0, 1]}",
                              entry->key, fl_node_describe(item));
        values[i] = item->kind == FL_NODE_NULL ? "" : item->text;
    }
    return FL_OK;
}

static fl_status read_where(const fl_node *source, fl_source_opts *opts, fl_arena *arena,
                            fl_error *err)
{
    const fl_node *map = find_given(source, "where");
    if (!map)
        return FL_OK;
    if (map->kind != FL_NODE_MAP)
        return fl_fail_at(err, map->place,
                          "where must be a map from columns to values, such as {fold: [0, 1]}");
    if (map->count > FL_MAX_CONDITIONS)
        return fl_fail_at(err, map->place, "where has %d keys, over the limit of %d", map->count,
                          FL_MAX_CONDITIONS);
    fl_condition *conditions = fl_arena_alloc(arena, map->count * sizeof *conditions);
    if (!(opts->conditions = conditions))
        return fl_fail_memory(err);
    for (const fl_node *entry = map->first; entry; entry = entry->next) {
        FL_TRY(check_once(map, entry, err));
        if (!*entry->key)
            return fl_fail_at(err, entry->key_place, "where has an empty key");
        FL_TRY(read_condition(entry, &conditions[opts->condition_count++], arena, err));
    }
    return FL_OK;
}

/* `parts` */

static const char *const other_keys_of_a_part[] = {"weight", "split", "where", "fields", NULL};

/* A part takes every other option that it does not set from the whole source. */
static const char *const not_inherited[] = {"path", "limit", "size_columns", NULL};

static const char *const only_of_the_whole[] = {"allow_missing", "max_file_size", "size_columns",
                                                "index_cache_size", NULL};

fl_status fl_part_expand(fl_node *part, fl_arena *arena, fl_error *err)
{
    if (part->kind == FL_NODE_MAP)
        return FL_OK;
    if (part->kind != FL_NODE_SCALAR)
        return fl_fail_at(err, part->place,
                          "a part must be a path, or a map such as {path: a, weight: 0.7}");
    fl_node *path = fl_node_new(arena, FL_NODE_SCALAR, part->place);
    if (!path)
        return fl_fail_memory(err);
    path->text = part->text;
    path->key = "path";
    path->key_place = part->place;
    fl_node_assign(part, &(fl_node){.kind = FL_NODE_MAP, .place = part->place});
    fl_node_append(part, path);
    return FL_OK;
}

/* `merged` is an empty map. */
static fl_status merge_keys(const fl_node *whole, const fl_node *part, fl_node *merged,
                            fl_arena *arena, fl_error *err)
{
    const fl_node *maps[] = {part, whole};
    for (size_t i = 0; i < FL_COUNT(maps); i++)
        for (const fl_node *entry = maps[i]->first; entry; entry = entry->next) {
            if (maps[i] == part && fl_text_find(entry->key, only_of_the_whole) >= 0)
                return fl_fail_at(err, entry->key_place,
                                  "%s holds for all parts alike; move it up into source",
                                  entry->key);
            bool is_for_classes = strcmp(entry->key, "class_columns") == 0;
            if (maps[i] == whole && is_for_classes && fl_node_find(part, "classes"))
                continue; /* it describes the whole's class file, and not this part's */
            if (maps[i] == whole &&
                (!fl_option_find(fl_source_options, entry->key) ||
                 fl_text_find(entry->key, not_inherited) >= 0 || fl_node_find(part, entry->key)))
                continue;
            fl_node *copy = fl_arena_alloc(arena, sizeof *copy);
            if (!copy)
                return fl_fail_memory(err);
            *copy = *entry;
            copy->next = NULL;
            fl_node_append(merged, copy);
        }
    return FL_OK;
}

static fl_status read_part_field(const fl_node *entry, const fl_source_opts *whole,
                                 fl_field_opts *fields, fl_arena *arena, fl_error *err)
{
    const fl_field_opts *declared = fl_source_find_field(whole, entry->key);
    if (!declared)
        return fl_fail_at(err, entry->key_place,
                          "a part only says where it has a field; declare '%s' in source.fields",
                          entry->key);
    bool is_lacking = entry->kind == FL_NODE_NULL;
    if (!is_lacking && (entry->kind != FL_NODE_MAP || entry->count == 0))
        return fl_fail_at(err, entry->place,
                          "in a part, a field is {from: ...}, or null if the part lacks it; its "
                          "other options belong in source.fields");
    if (is_lacking && declared->missing.count == 0)
        return fl_fail_at(err, entry->key_place,
                          "every sample of a part that lacks '%s' would be bad; give the field a "
                          "`missing` value in source.fields",
                          entry->key);
    fl_field_opts *own = &fields[declared - whole->fields];
    own->is_of_part = true;
    if (!is_lacking)
        return fl_declared_field_read_place(entry, own, arena, err);
    own->from = NULL;
    return FL_OK;
}

/* The part gets all the fields of the whole, in their order. */
static fl_status read_part_fields(const fl_node *map, const fl_source_opts *whole,
                                  fl_source_opts *part, fl_arena *arena, fl_error *err)
{
    part->fields = whole->fields;
    part->field_count = whole->field_count;
    if (!map)
        return FL_OK;
    if (map->kind != FL_NODE_MAP)
        return fl_fail_at(err, map->place, "fields must be a map, such as {caption: {from: txt}}");
    fl_field_opts *fields = fl_arena_alloc(arena, whole->field_count * sizeof *fields);
    if (!(part->fields = fields))
        return fl_fail_memory(err);
    for (int i = 0; i < whole->field_count; i++)
        fields[i] = whole->fields[i];
    for (const fl_node *entry = map->first; entry; entry = entry->next) {
        FL_TRY(check_once(map, entry, err));
        FL_TRY(read_part_field(entry, whole, fields, arena, err));
    }
    /* Fields with one `from` share a column of the united listing. */
    for (int i = 0; i < whole->field_count; i++)
        for (int k = 0; k < i; k++)
            if (!fields[i].is_pair && !fields[k].is_pair &&
                strcasecmp(whole->fields[i].from, whole->fields[k].from) == 0 &&
                strcasecmp(fields[i].from ? fields[i].from : "",
                           fields[k].from ? fields[k].from : "") != 0)
                return fl_fail_at(err, map->place,
                                  "'%s' and '%s' have the same `from` in source.fields, so they "
                                  "need the same in each part",
                                  fields[k].name, fields[i].name);
    return FL_OK;
}

static fl_status read_part(const fl_node *source, const fl_node *node, const fl_source_opts *whole,
                           fl_source_opts *part, fl_arena *arena, fl_error *err)
{
    fl_node map = {.kind = FL_NODE_MAP, .place = node->place, .key_place = node->place};
    FL_TRY(merge_keys(source, node, &map, arena, err));
    fl_section section = {.name = "a part",
                          .options = fl_source_options,
                          .other_keys = other_keys_of_a_part,
                          .file_of_lines = &part->class_file};
    FL_TRY(fl_section_read(&section, &map, part, arena, err));
    FL_TRY(fl_recipe_read_class_file(&map, part, arena, err));
    if (!part->path)
        return fl_fail_at(err, node->place, "a part needs a path");
    part->has_own_classes = fl_node_find(node, "classes") != NULL;
    FL_TRY(fl_section_read_one(&section, fl_source_part_options, &map, &part->weight, arena, err));
    FL_TRY(fl_section_read(&(fl_section){"split", fl_split_options}, find_given(node, "split"),
                           &part->split, arena, err));
    FL_TRY(check_split(node, &part->split, err));
    FL_TRY(read_where(node, part, arena, err));
    return read_part_fields(find_given(node, "fields"), whole, part, arena, err);
}

static fl_status check_weights(const fl_node *list, const fl_source_opts *whole, fl_error *err)
{
    bool is_mixed = find_given(list->first, "weight"), has_positive = false;
    for (const fl_node *node = list->first; node; node = node->next)
        if ((find_given(node, "weight") != NULL) != is_mixed)
            return fl_fail_at(
                err, (is_mixed ? node : list->first)->place,
                "this part has no weight, but another has; give every part one to mix "
                "them, or none to join them");
    for (int i = 0; i < whole->part_count; i++)
        has_positive |= whole->parts[i].weight > 0;
    if (is_mixed && !has_positive)
        return fl_fail_at(err, list->place, "the parts' weights are all 0");
    return FL_OK;
}

static fl_status read_parts(const fl_node *source, fl_source_opts *whole, fl_arena *arena,
                            fl_error *err)
{
    const fl_node *list = find_given(source, "parts");
    if (!list)
        return FL_OK;
    if (list->kind != FL_NODE_LIST || list->count == 0)
        return fl_fail_at(err, list->place,
                          "parts must be a list of datasets, such as [{path: a}, {path: b}]");
    if (list->count > FL_MAX_PARTS)
        return fl_fail_at(err, list->place, "%d parts are over the limit of %d", list->count,
                          FL_MAX_PARTS);
    for (int i = 0; i < whole->field_count; i++)
        if (whole->fields[i].is_by_name)
            return fl_fail_at(err, fl_node_find(source, "fields")->key_place,
                              "two parts could have images of one name, which would get the same "
                              "partner; give '%s' its `folder` in each part's own `fields`",
                              whole->fields[i].name);
    if (whole->masks)
        return fl_fail_at(
            err, fl_node_find(source, "masks")->key_place,
            "images of different parts may have the same name, and would then get the "
            "same mask; give each part its own `masks`");
    fl_source_opts *parts = fl_arena_alloc(arena, list->count * sizeof *parts);
    if (!(whole->parts = parts))
        return fl_fail_memory(err);
    for (fl_node *node = list->first; node; node = node->next) {
        FL_TRY(fl_part_expand(node, arena, err));
        FL_TRY(read_part(source, node, whole, &parts[whole->part_count++], arena, err));
    }
    return check_weights(list, whole, err);
}

fl_status fl_selection_read(const fl_node *map, fl_recipe *recipe, fl_error *err)
{
    FL_TRY(check_split(map, &recipe->source.split, err));
    FL_TRY(check_size_columns(map, recipe->source.size_columns, err));
    FL_TRY(read_where(map, &recipe->source, &recipe->arena, err));
    return read_parts(map, &recipe->source, &recipe->arena, err);
}
