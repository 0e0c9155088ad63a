#include "pipeline/dataset/layouts/classes.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

#include "pipeline/support/text.h"

/* A name that is not UTF-8 is treated as bytes. */
static char *map(const char *name, utf8proc_option_t options, fl_arena *arena)
{
    utf8proc_uint8_t *mapped;
    options |= UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    if (utf8proc_map((const utf8proc_uint8_t *)name, 0, &mapped, options) == UTF8PROC_ERROR_NOMEM)
        return NULL;
    const char *text = mapped ? (const char *)mapped : name;
    char *copy = fl_arena_text(arena, text, strlen(text));
    free(mapped);
    return copy;
}

/* The name in Unicode's composed form, NFC. macOS writes an accent as a character of its own, which
 * looks the same. NULL when out of memory. */
static const char *composed_name(const char *name, fl_arena *arena)
{
    return map(name, 0, arena);
}

const char *fl_plain_name(const char *name, fl_arena *arena)
{
    char *plain = map(name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, arena);
    if (!plain)
        return NULL;
    char *end = plain;
    for (const char *at = plain; *at; at++)
        if (*at != ' ' && *at != '.')
            *end++ = (char)tolower((unsigned char)*at);
    *end = '\0';
    return plain;
}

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

fl_texts fl_classes_met(const fl_classes *classes)
{
    return (fl_texts){(int)(classes->names.size / sizeof(char *)),
                      (const char *const *)classes->names.data};
}

static int64_t find_spelling(const fl_classes *classes, const char *spelling)
{
    entry **found = tfind(&(entry){.name = spelling}, &classes->tree, compare_entries);
    return found ? (*found)->number : -1;
}

/* A spelling that is known already keeps its number. */
static fl_status add_spelling(fl_classes *classes, const char *spelling, int64_t number,
                              fl_error *err)
{
    entry *added = fl_arena_alloc(&classes->arena, sizeof *added);
    if (!added || !(added->name = fl_arena_text(&classes->arena, spelling, strlen(spelling))))
        return fl_fail_memory(err);
    added->number = number;
    return tsearch(added, &classes->tree, compare_entries) ? FL_OK : fl_fail_memory(err);
}

/* `name` lasts as long as `classes`. */
static fl_status add_class(fl_classes *classes, const char *name, fl_error *err)
{
    FL_TRY(add_spelling(classes, name, fl_classes_met(classes).count, err));
    return fl_buffer_append(&classes->names, &name, sizeof name, err);
}

fl_status fl_classes_find(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    if ((*number = find_spelling(classes, name)) >= 0)
        return FL_OK;
    const char *composed = composed_name(name, &classes->arena);
    if (!composed)
        return fl_fail_memory(err);
    *number = find_spelling(classes, composed);
    return *number < 0 ? FL_OK : add_spelling(classes, name, *number, err);
}

fl_status fl_classes_start(fl_classes *classes, fl_texts listed, fl_error *err)
{
    classes->is_closed = listed.count > 0;
    for (int i = 0; i < listed.count; i++) {
        if (find_spelling(classes, listed.at[i]) >= 0)
            return fl_fail(err, FL_ERR_VALUE,
                           "source.classes names '%s' twice, the second time as item %d",
                           listed.at[i], i + 1);
        FL_TRY(add_class(classes, listed.at[i], err));
    }
    /* Last, so that listing both the ohm sign and omega keeps them apart. */
    for (int i = 0; i < listed.count; i++) {
        const char *composed = composed_name(listed.at[i], &classes->arena);
        FL_TRY(composed ? add_spelling(classes, composed, i, err) : fl_fail_memory(err));
    }
    return FL_OK;
}

static fl_status refuse_unlisted(fl_classes *classes, const char *name, fl_error *err)
{
    fl_texts listed = fl_classes_met(classes);
    const char **choices = fl_arena_alloc(&classes->arena, (listed.count + 1) * sizeof *choices);
    if (!choices)
        return fl_fail_memory(err);
    memcpy(choices, listed.at, listed.count * sizeof *choices);
    fl_error_set(err, FL_ERR_VALUE, "the class '%s' is not in source.classes", name);
    return fl_text_suggest(err, name, choices);
}

fl_status fl_classes_meet(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    FL_TRY(fl_classes_find(classes, name, number, err));
    if (*number >= 0)
        return FL_OK;
    if (classes->is_closed)
        return refuse_unlisted(classes, name, err);
    *number = fl_classes_met(classes).count;
    const char *composed = composed_name(name, &classes->arena);
    return composed ? add_class(classes, composed, err) : fl_fail_memory(err);
}

fl_status fl_classes_meet_twin(fl_classes *plain_names, const char *name, int64_t *twin,
                               fl_error *err)
{
    const char *plain = fl_plain_name(name, &plain_names->arena);
    if (!plain)
        return fl_fail_memory(err);
    *twin = find_spelling(plain_names, plain);
    return add_class(plain_names, plain, err);
}

fl_status fl_classes_meet_folder(fl_classes *classes, const char *name, fl_error *err)
{
    return classes->is_closed ? FL_OK : fl_classes_meet(classes, name, &(int64_t){0}, err);
}

/* NULL when out of memory. */
static const char **sorted_copy(fl_texts names, fl_arena *arena)
{
    const char **sorted = fl_arena_alloc(arena, names.count * sizeof *sorted);
    for (int i = 0; sorted && i < names.count; i++)
        if (!(sorted[i] = fl_arena_text(arena, names.at[i], strlen(names.at[i]))))
            return NULL;
    if (sorted)
        qsort(sorted, names.count, sizeof *sorted, compare_names);
    return sorted;
}

fl_status fl_classes_assign_labels(fl_classes *classes, fl_builder *builder, fl_error *err)
{
    fl_texts met = fl_classes_met(classes);
    if (classes->is_closed || met.count == 0)
        return FL_OK;
    const char **sorted = sorted_copy(met, &builder->arena);
    int64_t *labels = fl_arena_alloc(&classes->arena, met.count * sizeof *labels);
    if (!sorted || !labels)
        return fl_fail_memory(err);
    builder->classes = (fl_texts){met.count, sorted};
    for (int label = 0; label < met.count; label++)
        labels[find_spelling(classes, sorted[label])] = label;
    int64_t *numbers = fl_builder_labels(builder);
    for (size_t i = 0; i < fl_builder_size(builder); i++)
        if (numbers[i] != FL_NO_LABEL)
            numbers[i] = labels[numbers[i]];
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
