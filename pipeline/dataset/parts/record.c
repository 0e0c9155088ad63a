/* A saved listing holds only the samples that each part kept. A recipe that names the parts beside
 * it must therefore name the same ones, chosen in the same way. Only their weights may differ. */
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/parts/parts.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

static fl_status add_line(fl_buffer *text, const char *key, const char *value, fl_error *err)
{
    FL_TRY(fl_buffer_append(text, key, strlen(key), err));
    FL_TRY(fl_buffer_append(text, "=", 1, err));
    if (value)
        FL_TRY(fl_buffer_append(text, value, strlen(value), err));
    return fl_buffer_append(text, "\n", 1, err);
}

static fl_status spell_choice(const fl_source_opts *opts, fl_buffer *text, fl_error *err)
{
    char numbers[80];
    const fl_split_opts *split = &opts->split;
    snprintf(numbers, sizeof numbers, "%d", opts->limit);
    FL_TRY(add_line(text, "limit", numbers, err));
    if (fl_split_is_given(split)) {
        snprintf(numbers, sizeof numbers, "%s %d %d %lld", fl_part_names[split->part], split->folds,
                 split->fold, (long long)split->seed);
        FL_TRY(add_line(text, "split", numbers, err));
        FL_TRY(add_line(text, "group", split->group, err));
    }
    for (int i = 0; i < opts->condition_count; i++) {
        FL_TRY(add_line(text, "where", opts->conditions[i].key, err));
        for (int k = 0; k < opts->conditions[i].values.count; k++)
            FL_TRY(add_line(text, "value", opts->conditions[i].values.at[k], err));
    }
    for (int i = 0; i < opts->field_count; i++)
        if (opts->fields[i].is_of_part) {
            FL_TRY(add_line(text, "field", opts->fields[i].name, err));
            FL_TRY(add_line(text, "from", opts->fields[i].from, err));
        }
    return FL_OK;
}

fl_status fl_part_record(const fl_source_opts *opts, fl_arena *arena, fl_listing_part *part,
                         fl_error *err)
{
    fl_buffer text = {0};
    fl_status status = spell_choice(opts, &text, err);
    if (status == FL_OK && !(part->choice = fl_arena_text(arena, (char *)text.data, text.size)))
        status = fl_fail_memory(err);
    fl_buffer_free(&text);
    return status == FL_OK ? fl_source_record(opts, true, arena, &part->options, err) : status;
}

/* Either may be a pattern, which only its folder can be looked up for. */
static bool is_same_path(const fl_storage *storage, const char *a, const char *b)
{
    if (strcmp(a, b) == 0 || fl_source_is_same_object(storage, a, b))
        return true;
    char folder_a[PATH_MAX], folder_b[PATH_MAX];
    snprintf(folder_a, sizeof folder_a, "%.*s", (int)(fl_name_base(a) - a), a);
    snprintf(folder_b, sizeof folder_b, "%.*s", (int)(fl_name_base(b) - b), b);
    return strcmp(fl_name_base(a), fl_name_base(b)) == 0 &&
           fl_source_is_same_object(storage, folder_a, folder_b);
}

#define REMEDY "; set source.parts to null, or make the listing again with `feedline index`"

static fl_status check_part(const fl_source_opts *opts, const fl_listing *listing, int position,
                            fl_arena *arena, fl_error *err)
{
    const fl_listing_part *saved = &listing->parts[position];
    fl_source_opts part = opts->parts[position];
    part.storage = opts->storage;
    fl_listing_part given;
    FL_TRY(fl_part_record(&part, arena, &given, err));
    const char *saved_path = fl_source_recorded(saved->options, "path");
    if (!is_same_path(opts->storage, fl_source_recorded(given.options, "path"), saved_path))
        return fl_fail(err, FL_ERR_VALUE, "the listing was made with %s in its place" REMEDY,
                       saved_path);
    if (strcmp(given.choice, saved->choice) != 0)
        return fl_fail(
            err, FL_ERR_VALUE,
            "the listing was made with another where, split, limit or fields for it" REMEDY);
    return fl_source_check_record(&part, saved->options, listing->classes, err);
}

fl_status fl_parts_check_record(const fl_source_opts *opts, const fl_listing *listing,
                                fl_error *err)
{
    if (opts->part_count > 0 && opts->part_count != listing->part_count)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.parts names %d datasets, but the listing was made from %lld" REMEDY,
                       opts->part_count, (long long)FL_MAX(listing->part_count, 1));
    fl_arena arena = {0};
    fl_status status = FL_OK;
    for (int i = 0; i < opts->part_count && status == FL_OK; i++)
        if (check_part(opts, listing, i, &arena, err) != FL_OK)
            status = fl_error_context(err, "the part %s", opts->parts[i].path);
    fl_arena_free(&arena);
    return status;
}
