#include "pipeline/recipe/section.h"

#include <string.h>

#include "pipeline/recipe/value.h"
#include "pipeline/support/text.h"

enum { MAX_KEYS = 64, MAX_SCHEDULE = 1000 };

const fl_option *fl_option_find(const fl_option *options, const char *name)
{
    while (options->name && strcmp(options->name, name) != 0)
        options++;
    return options->name ? options : NULL;
}

static fl_status check_keys(const fl_section *section, const fl_node *map, fl_error *err)
{
    const char *names[MAX_KEYS + 1] = {0};
    int count = 0;
    for (const fl_option *option = section->options; option->name && count < MAX_KEYS; option++)
        names[count++] = option->name;
    for (const char *const *key = section->other_keys; key && *key && count < MAX_KEYS; key++)
        names[count++] = *key;

    for (const fl_node *child = map->first; child; child = child->next) {
        if (fl_text_find(child->key, names) < 0) {
            fl_fail_at(err, child->key_place, "%s has no key '%s'", section->name, child->key);
            if (strchr(child->key, ':'))
                return fl_error_append(err, "; put a space after the colon");
            if (strchr(child->key, ')'))
                return fl_error_append(err, "; a list is written in [ ]");
            return fl_text_suggest(err, child->key, names);
        }
        if (fl_node_find(map, child->key) != child)
            return fl_fail_at(err, child->key_place, "'%s' is given twice", child->key);
    }
    return FL_OK;
}

static fl_status follow_schedule(fl_schedule *schedule, const fl_node **value, fl_error *err)
{
    const fl_node *map = *value;
    if (map->count == 0 || map->count > MAX_SCHEDULE)
        return fl_fail_at(err, map->place, "a schedule has 1 to %d entries", MAX_SCHEDULE);
    int64_t previous = -1, epoch;
    for (const fl_node *entry = map->first; entry; entry = entry->next, previous = epoch) {
        if (!fl_text_to_count(entry->key, &epoch) || epoch <= previous ||
            (entry == map->first && epoch != 0))
            return fl_fail_at(err, entry->key_place,
                              "the keys of a schedule are epochs that rise from 0, as in "
                              "{0: 128, 30: 224}; '%s' does not fit",
                              entry->key);
        if ((uint64_t)epoch <= schedule->epoch)
            *value = entry;
        else
            schedule->next_change = FL_MIN(schedule->next_change, (uint64_t)epoch);
    }
    return FL_OK;
}

static fl_status read_default(const fl_option *option, void *field, fl_arena *arena, fl_error *err)
{
    static const fl_origin table = {.name = "the default"};
    if (!option->def) {
        if (option->type == FL_OPTION_ENUM)
            *(int *)field = -1;
        return FL_OK;
    }
    fl_node *node;
    fl_bytes yaml = {(const uint8_t *)option->def, strlen(option->def)};
    FL_TRY(fl_node_parse(yaml, &table, arena, &node, err));
    return fl_value_read(option, node, field, arena, err);
}

fl_status fl_section_read_one(const fl_section *section, const fl_option *option,
                              const fl_node *map, void *field, fl_arena *arena, fl_error *err)
{
    const fl_node *value = fl_node_find(map, option->name);
    if (value && value->kind == FL_NODE_MAP && section->schedule)
        FL_TRY(follow_schedule(section->schedule, &value, err));
    /* null unsets an option that has no default; for the others it is more likely a slip. */
    if (value && (value->kind != FL_NODE_NULL || option->def))
        return fl_value_read(option, value, field, arena, err);
    if (option->required && map)
        return fl_fail_at(err, map->key_place, "%s needs '%s': %s", section->name, option->name,
                          option->help);
    return read_default(option, field, arena, err);
}

fl_status fl_section_read(const fl_section *section, const fl_node *map, void *opts,
                          fl_arena *arena, fl_error *err)
{
    if (map && map->kind != FL_NODE_MAP && map->kind != FL_NODE_NULL)
        return fl_fail_at(err, map->place, "%s must be a map, such as {%s: ...}", section->name,
                          section->options->name);
    if (map)
        FL_TRY(check_keys(section, map, err));
    for (const fl_option *option = section->options; option->name; option++)
        FL_TRY(
            fl_section_read_one(section, option, map, (char *)opts + option->offset, arena, err));
    return FL_OK;
}
