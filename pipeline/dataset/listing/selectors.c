/* The columns that `source.where` and `source.split.group` choose rows by, and those of
 * `source.size_columns`. */
#include <assert.h>
#include <string.h>

#include "pipeline/dataset/listing/source.h"

#define SIZE_COLUMNS "size_columns"

void fl_error_name_field(fl_error *err, const fl_field_opts *field)
{
    if (field->selector_of)
        fl_error_set(err, FL_ERR_VALUE, "source.%s names '%s'", field->selector_of, field->from);
    else
        fl_error_set(err, FL_ERR_VALUE, "source.fields.%s is from '%s'", field->name, field->from);
}

const fl_field_opts *fl_source_find_field(const fl_source_opts *opts, const char *name)
{
    for (int i = 0; i < opts->field_count; i++)
        if (!opts->fields[i].selector_of && strcmp(opts->fields[i].name, name) == 0)
            return &opts->fields[i];
    return NULL;
}

static fl_field_opts selector_for(const fl_source_opts *opts, const char *key, const char *option)
{
    const fl_field_opts *field = fl_source_find_field(opts, key);
    fl_field_opts selector = field ? *field : (fl_field_opts){.name = key, .from = key};
    selector.selector_of = option;
    return selector;
}

int fl_source_size_selectors(const fl_source_opts *opts, fl_field_opts selectors[2])
{
    assert(opts->size_columns.count == 0 || opts->size_columns.count == 2);
    for (int i = 0; i < opts->size_columns.count; i++)
        selectors[i] = selector_for(opts, opts->size_columns.at[i], SIZE_COLUMNS);
    return opts->size_columns.count;
}

bool fl_selector_is_of_size(const fl_field_opts *selector)
{
    return selector->selector_of && strcmp(selector->selector_of, SIZE_COLUMNS) == 0;
}

int fl_source_selectors(const fl_source_opts *opts, fl_field_opts selectors[FL_MAX_SELECTORS])
{
    assert(opts->condition_count <= FL_MAX_CONDITIONS);
    int count = opts->condition_count + (opts->split.group != NULL);
    for (int i = 0; i < count; i++) {
        bool is_group = i == opts->condition_count;
        const char *key = is_group ? opts->split.group : opts->conditions[i].key;
        selectors[i] = selector_for(opts, key, is_group ? "split.group" : "where");
    }
    return count;
}

bool fl_selector_may_be_label(const fl_source_opts *opts, const fl_field_opts *selector)
{
    return !fl_source_find_field(opts, selector->name) &&
           (strcasecmp(selector->name, "label") == 0 || strcasecmp(selector->name, "class") == 0);
}

fl_status fl_source_add_selectors(const fl_source_opts *opts, fl_arena *arena,
                                  const fl_source_opts **extended, fl_error *err)
{
    fl_field_opts selectors[FL_MAX_SELECTORS + 2];
    int count = fl_source_selectors(opts, selectors);
    count += fl_source_size_selectors(opts, selectors + count);
    fl_source_opts *copy = fl_arena_alloc(arena, sizeof *copy);
    fl_field_opts *fields = fl_arena_alloc(arena, (opts->field_count + count) * sizeof *fields);
    if (!copy || !fields)
        return fl_fail_memory(err);
    *copy = *opts;
    copy->fields = fields;
    for (int i = 0; i < opts->field_count; i++)
        fields[i] = opts->fields[i];
    for (const fl_field_opts *selector = selectors; selector < selectors + count; selector++)
        if (!fl_source_find_field(opts, selector->name) &&
            !fl_selector_may_be_label(opts, selector))
            fields[copy->field_count++] = *selector;
    if (copy->field_count > FL_MAX_DECLARED_FIELDS)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.fields, source.where and source.split.group name %d columns, over "
                       "the limit of %d",
                       copy->field_count, FL_MAX_DECLARED_FIELDS);
    *extended = copy;
    return FL_OK;
}
