#include "pipeline/source/classes.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/text.h"

typedef struct {
    const char *name;
    int64_t number;
} entry;

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int compare_names(const void *a, const void *b)
{
    return fl_text_compare(*(const char *const *)a, *(const char *const *)b);
}

static fl_texts names_met(const fl_classes *classes)
{
    return (fl_texts){(int)(classes->names.size / sizeof(char *)),
                      (const char *const *)classes->names.data};
}

/* The name's number, or -1. */
static int64_t find(const fl_classes *classes, const char *name)
{
    entry **found = tfind(&(entry){.name = name}, &classes->tree, compare_entries);
    return found ? (*found)->number : -1;
}

fl_status fl_classes_meet(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    *number = find(classes, name);
    if (*number >= 0)
        return FL_OK;
    *number = names_met(classes).count;
    entry *added = fl_arena_alloc(&classes->arena, sizeof *added);
    const char *copy = fl_arena_text(&classes->arena, name, strlen(name));
    if (!added || !copy)
        return fl_fail_memory(err);
    *added = (entry){copy, *number};
    if (!tsearch(added, &classes->tree, compare_entries))
        return fl_fail_memory(err);
    return fl_buffer_append(&classes->names, &copy, sizeof copy, err);
}

static fl_status copy_sorted(fl_texts names, fl_listing *listing, fl_error *err)
{
    const char **sorted = fl_arena_alloc(&listing->arena, names.count * sizeof *sorted);
    if (!sorted)
        return fl_fail_memory(err);
    for (int i = 0; i < names.count; i++)
        if (!(sorted[i] = fl_arena_text(&listing->arena, names.at[i], strlen(names.at[i]))))
            return fl_fail_memory(err);
    qsort(sorted, names.count, sizeof *sorted, compare_names);
    listing->classes = (fl_texts){names.count, sorted};
    return FL_OK;
}

fl_status fl_classes_settle(fl_classes *classes, fl_listing *listing, fl_error *err)
{
    fl_texts met = names_met(classes);
    listing->classes = listing->opts->classes;
    if (listing->classes.count == 0)
        FL_TRY(copy_sorted(met, listing, err));

    int64_t *labels = fl_arena_alloc(&classes->arena, met.count * sizeof *labels);
    if (!labels)
        return fl_fail_memory(err);
    for (int number = 0; number < met.count; number++)
        labels[number] = FL_NO_LABEL;
    for (int label = 0; label < listing->classes.count; label++) {
        int64_t number = find(classes, listing->classes.at[label]);
        if (number >= 0)
            labels[number] = label;
    }
    for (size_t i = 0; i < fl_listing_size(listing); i++) {
        fl_sample *sample = fl_listing_sample(listing, i);
        if (sample->label == FL_NO_LABEL)
            continue;
        if (labels[sample->label] == FL_NO_LABEL)
            return fl_fail(err, FL_ERR_VALUE, "%s is of class '%s', which source.classes lacks",
                           fl_listing_name(listing, i), met.at[sample->label]);
        sample->label = labels[sample->label];
    }
    return FL_OK;
}

static void leave_to_arena(void *unused)
{
    (void)unused;
}

void fl_classes_free(fl_classes *classes)
{
    tdestroy(classes->tree, leave_to_arena);
    fl_buffer_free(&classes->names);
    fl_arena_free(&classes->arena);
    classes->tree = NULL;
}
