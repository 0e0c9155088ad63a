#include "pipeline/dataset/listing.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/names.h"

static const struct {
    const char *text;
    bool is_fault;
} omission_kinds[FL_OMIT_KIND_COUNT] = {
    [FL_OMIT_HIDDEN] = {"hidden names left out"},
    [FL_OMIT_NOT_IMAGE] = {"files left out as not images"},
    [FL_OMIT_LOOP] = {"links left out as loops"},
    [FL_OMIT_LOOSE] = {"images left out for lying beside the class folders", true},
    [FL_OMIT_REPLACED] = {"members left out for a later one of the same name", true},
    [FL_OMIT_EMPTY_CLASS] = {"empty classes, which keep their labels"},
    [FL_OMIT_TWIN_CLASS] = {"classes that differ from another only in case, width or spacing"},
    [FL_OMIT_BROKEN_LINK] = {"links and entries left out because they cannot be followed", true},
    [FL_OMIT_DOT_FOLDER] =
        {"images left out for lying under a dot folder (source.columns, such as [jpg], reads them)",
         true},
    [FL_OMIT_UNREADABLE] = {"links and special files left out (tar -h follows links)", true},
    [FL_OMIT_NO_LABEL] = {"images left out for lack of a label", true},
    [FL_OMIT_NO_IMAGE] = {"labels or masks left out for lack of an image", true},
    [FL_OMIT_NO_MASK] = {"images left out for lack of a mask", true},
};

fl_status fl_listing_add(fl_listing *listing, const char *name, int64_t label, fl_error *err)
{
    fl_entry sample = {listing->names.size, label};
    FL_TRY(fl_buffer_append(&listing->names, name, strlen(name) + 1, err));
    return fl_buffer_append(&listing->entries, &sample, sizeof sample, err);
}

fl_status fl_listing_add_column(fl_listing *listing, const char *name, size_t length, int number,
                                fl_error *err)
{
    if (!(name = fl_arena_text(&listing->arena, name, length)))
        return fl_fail_memory(err);
    for (int i = 0; i < listing->field_count; i++)
        if (listing->fields[i].number == number && strcmp(listing->fields[i].name, name) == 0)
            return FL_OK;
    assert(listing->field_count < FL_MAX_DECLARED_FIELDS);
    listing->fields[listing->field_count++] = (fl_field_column){.name = name, .number = number};
    return FL_OK;
}

fl_status fl_field_column_add(fl_field_column *column, const void *text, size_t size,
                              const fl_extent *extent, fl_error *err)
{
    FL_TRY(fl_buffer_append(&column->texts, text, size, err));
    FL_TRY(fl_buffer_append(&column->ends, &(uint64_t){column->texts.size}, sizeof(uint64_t), err));
    return extent ? fl_buffer_append(&column->extents, extent, sizeof *extent, err) : FL_OK;
}

void fl_listing_omit(fl_listing *listing, fl_omission_kind kind, const char *name)
{
    fl_omission *omission = &listing->omissions[kind];
    listing->met_tar |= fl_name_has_extension(name, "tar");
    if (omission->count++ == 0 || strcmp(name, omission->example) < 0)
        snprintf(omission->example, sizeof omission->example, "%s", name);
}

fl_status fl_listing_check_lost_class(const fl_listing *listing, const char *name, const char *why,
                                      fl_error *err)
{
    if (listing->opts->classes.count > 0)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "'%s' may be a class folder, but it cannot be followed (%s), and without it the "
                   "later classes would get other labels; mend or remove it, or list the classes "
                   "in source.classes",
                   name, why);
}

void fl_listing_report(const fl_listing *listing, const fl_log *log)
{
    for (int kind = 0; kind < FL_OMIT_KIND_COUNT; kind++) {
        const fl_omission *omission = &listing->omissions[kind];
        if (omission->count > 0)
            fl_log_line(log, "%s: %s: %lld, %s %s", listing->opts->path, omission_kinds[kind].text,
                        (long long)omission->count, omission->count > 1 ? "such as" : "namely",
                        omission->example);
    }
}

int64_t fl_listing_faults(const fl_listing *listing)
{
    int64_t faults = listing->damaged_shards;
    for (int kind = 0; kind < FL_OMIT_KIND_COUNT; kind++)
        faults += omission_kinds[kind].is_fault ? listing->omissions[kind].count : 0;
    return faults;
}

void fl_listing_free(fl_listing *listing)
{
    fl_buffer_free(&listing->names);
    fl_buffer_free(&listing->entries);
    fl_buffer_free(&listing->extents);
    fl_buffer_free(&listing->mask_extents);
    fl_buffer_free(&listing->values);
    for (int i = 0; i < listing->field_count; i++) {
        fl_buffer_free(&listing->fields[i].texts);
        fl_buffer_free(&listing->fields[i].ends);
        fl_buffer_free(&listing->fields[i].extents);
    }
    fl_arena_free(&listing->arena);
}
