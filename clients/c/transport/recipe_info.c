#include "clients/c/transport/recipe_info.h"

#include <string.h>

#include "pipeline/support/text.h"

static fl_status copy_texts(const char *const **texts, int count, fl_arena *arena, fl_error *err)
{
    const char **copy = fl_arena_alloc(arena, count * sizeof *copy);
    for (int i = 0; i < count; i++)
        if (!copy || !(copy[i] = fl_arena_text(arena, (*texts)[i], strlen((*texts)[i]))))
            return fl_fail_memory(err);
    *texts = copy;
    return FL_OK;
}

/* Warnings quote the names of files, and a program is going to print them. */
static fl_status escape_texts(fl_texts *texts, fl_arena *arena, fl_error *err)
{
    const char **escaped = fl_arena_alloc(arena, texts->count * sizeof *escaped);
    for (int i = 0; i < texts->count; i++) {
        char text[4 * FL_MESSAGE_SIZE];
        fl_text_escape(texts->at[i], text, sizeof text);
        if (!escaped || !(escaped[i] = fl_arena_text(arena, text, strlen(text))))
            return fl_fail_memory(err);
    }
    texts->at = escaped;
    return FL_OK;
}

fl_status fl_recipe_info_copy(const fl_recipe_info *info, fl_arena *arena, fl_recipe_info *copy,
                              fl_error *err)
{
    *copy = *info;
    FL_TRY(copy_texts(&copy->classes.at, info->classes.count, arena, err));
    FL_TRY(copy_texts(&copy->class_ids.at, info->class_ids.count, arena, err));
    FL_TRY(escape_texts(&copy->warnings, arena, err));
    FL_TRY(copy_texts(&copy->schema.names, info->schema.count, arena, err));
    FL_TRY(copy_texts(&copy->schema.types, info->schema.count, arena, err));
    size_t counts_size = info->runs.buckets.count * sizeof *info->runs.buckets.at;
    if (counts_size > 0) {
        uint64_t *counts = fl_arena_alloc(arena, counts_size);
        if (!counts)
            return fl_fail_memory(err);
        copy->runs.buckets.at = memcpy(counts, info->runs.buckets.at, counts_size);
    }
    const char **texts[] = {&copy->correction,         &copy->layout,      &copy->pixel_range,
                            &copy->box_format,         &copy->coordinates, &copy->no_packets,
                            &copy->coordinate_mismatch};
    for (size_t i = 0; i < FL_COUNT(texts); i++)
        if (*texts[i] && !(*texts[i] = fl_text_format(arena, "%s", *texts[i])))
            return fl_fail_memory(err);
    return FL_OK;
}

static bool has_field(const fl_wire_schema *schema, const char *name)
{
    for (int i = 0; i < schema->count; i++)
        if (strcmp(name, schema->names[i]) == 0)
            return true;
    return false;
}

static fl_texts required_fields(const fl_recipe_info *info, const fl_settings *settings)
{
    bool is_annotated = settings->annotated_fields.count > 0 && has_field(&info->schema, "boxes");
    return is_annotated ? settings->annotated_fields : settings->fields;
}

fl_status fl_recipe_info_check_fields(const fl_recipe_info *info, const fl_settings *settings,
                                      fl_error *err)
{
    const fl_wire_schema *schema = &info->schema;
    fl_texts fields = required_fields(info, settings);
    for (int i = 0; i < fields.count; i++) {
        if (has_field(schema, fields.at[i]))
            continue;
        fl_fail(err, FL_ERR_VALUE, "there is no field '%s'; the choices are", fields.at[i]);
        for (int known = 0; known < schema->count; known++)
            fl_error_append(err, "%s %s", known ? "," : "", schema->names[known]);
        return fl_error_append(err, "; declare others in source.fields, as in {caption: txt}");
    }
    return FL_OK;
}

fl_texts fl_recipe_info_fields_to_request(const fl_recipe_info *info, const fl_settings *settings,
                                          const char *room[FL_MAX_ASKED_FIELDS + 1])
{
    fl_texts chosen = required_fields(info, settings);
    fl_texts optional = settings->optional_fields;
    if (chosen.count == 0 || chosen.count > FL_MAX_ASKED_FIELDS)
        return chosen;
    int count = chosen.count;
    memcpy(room, chosen.at, count * sizeof *room);
    for (int i = 0; i < optional.count && count < FL_MAX_ASKED_FIELDS; i++) {
        room[count] = NULL;
        if (has_field(&info->schema, optional.at[i]) && fl_text_find(optional.at[i], room) < 0)
            room[count++] = optional.at[i];
    }
    return (fl_texts){count, room};
}
