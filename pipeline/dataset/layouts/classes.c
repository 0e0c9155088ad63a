#include "pipeline/dataset/layouts/classes.h"

#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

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

fl_split_name fl_split_named(const char *name)
{
    static const struct {
        const char *word;
        fl_split_name split;
    } words[] = {
        {"training", FL_SPLIT_TRAIN},
        {"train", FL_SPLIT_TRAIN},
        {"validation", FL_SPLIT_VAL},
        {"valid", FL_SPLIT_VAL},
        {"val", FL_SPLIT_VAL},
        {"dev", FL_SPLIT_VAL},
        {"eval", FL_SPLIT_VAL},
        {"testing", FL_SPLIT_TEST},
        {"test", FL_SPLIT_TEST},
        /* These may go with them. */
        {"images"},
        {"imgs"},
        {"img"},
        {"data"},
        {"set"},
        {"split"},
        {"seg"},
    };
    fl_split_name split = FL_NO_SPLIT;
    while (*(name += strspn(name, "0123456789_-. ")) && *name != '/') {
        size_t i = 0;
        while (i < FL_COUNT(words) && strncasecmp(name, words[i].word, strlen(words[i].word)) != 0)
            i++;
        if (i == FL_COUNT(words))
            return FL_NO_SPLIT;
        split = split ? split : words[i].split;
        name += strlen(words[i].word);
    }
    return split;
}

bool fl_class_folder_of(const char *path, bool is_top, char name[PATH_MAX])
{
    *name = '\0';
    for (const char *slash; (slash = strchr(path, '/')) && !(is_top && *name); path = slash + 1)
        if (path + strspn(path, ".") < slash)
            snprintf(name, PATH_MAX, "%.*s", (int)(slash - path), path);
    return *name != '\0';
}

fl_status fl_class_folders_check_options(const fl_source_opts *opts, fl_error *err)
{
    const char *option = opts->tag_separator                      ? "tag_separator"
                         : opts->blank_label                      ? "blank_label"
                         : opts->label_from == FL_FROM_FIRST_WORD ? "label_from: first_word"
                                                                  : NULL;
    if (option)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.%s is for labels in a list, a table or a shard's members, but this "
                       "source has only folders to take them from",
                       option);
    return FL_OK;
}

fl_status fl_class_folders_check_absence(const fl_source_opts *opts, fl_error *err)
{
    if (fl_label_is_from_path(opts))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.label_from takes the class from a folder, but no image lies in one "
                       "below the source's own");
    return FL_OK;
}

/* The number of a name that was listed twice. */
enum { AMBIGUOUS = -2 };

typedef struct {
    const char *name;
    int64_t number;
} entry;

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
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

static fl_status find_name(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    if ((*number = find_spelling(classes, name)) != -1)
        return FL_OK;
    const char *composed = composed_name(name, &classes->arena);
    if (!composed)
        return fl_fail_memory(err);
    *number = find_spelling(classes, composed);
    return *number < 0 ? FL_OK : add_spelling(classes, name, *number, err);
}

/* Numeric ids are kept apart from the names by a line break, which no name from a file has. They go
 * by value, so that 7, 007 and 7.0 are one id. False if the text is no whole number. */
static bool spell_numeric_id(const char *text, char spelling[static 32])
{
    char *rest;
    long long id = strtoll(text, &rest, 10);
    snprintf(spelling, 32, "\n%lld", id);
    return rest > text && (!*rest || (*rest == '.' && !rest[1 + strspn(rest + 1, "0")]));
}

fl_status fl_classes_find(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    char id[32];
    if (classes->has_numeric_ids && spell_numeric_id(name, id))
        *number = find_spelling(classes, id);
    else
        FL_TRY(find_name(classes, name, number, err));
    if (*number == AMBIGUOUS)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.classes names '%s' twice, so only a number or an id can say which "
                       "of the two is meant",
                       name);
    return FL_OK;
}

/* A spelling that another class has already becomes ambiguous. */
static fl_status add_listed_spelling(fl_classes *classes, const char *spelling, int64_t number,
                                     fl_error *err)
{
    entry **known = tfind(&(entry){.name = spelling}, &classes->tree, compare_entries);
    if (!known)
        return add_spelling(classes, spelling, number, err);
    if ((*known)->number != number)
        (*known)->number = AMBIGUOUS;
    return FL_OK;
}

fl_status fl_classes_start(fl_classes *classes, fl_texts listed, fl_error *err)
{
    classes->is_closed = listed.count > 0;
    for (int i = 0; i < listed.count; i++) {
        FL_TRY(add_listed_spelling(classes, listed.at[i], i, err));
        FL_TRY(fl_buffer_append(&classes->names, &listed.at[i], sizeof(char *), err));
    }
    /* Last, so that listing both the ohm sign and omega keeps them apart. */
    for (int i = 0; i < listed.count; i++) {
        const char *composed = composed_name(listed.at[i], &classes->arena);
        int64_t number = find_spelling(classes, listed.at[i]);
        FL_TRY(composed ? add_spelling(classes, composed, number, err) : fl_fail_memory(err));
    }
    return FL_OK;
}

fl_status fl_classes_start_source(fl_classes *classes, const fl_source_opts *opts, fl_error *err)
{
    FL_TRY(fl_classes_start(classes, opts->classes, err));
    fl_texts ids = opts->class_ids;
    char id[32];
    classes->has_numeric_ids = ids.count > 0;
    for (int i = 0; i < ids.count; i++)
        classes->has_numeric_ids &= spell_numeric_id(ids.at[i], id);
    for (int i = 0; i < ids.count; i++) {
        bool is_number = classes->has_numeric_ids && spell_numeric_id(ids.at[i], id);
        FL_TRY(add_listed_spelling(classes, is_number ? id : ids.at[i], i, err));
    }
    return FL_OK;
}

/* Whether the line would have that cell at its start or its end, if it were a table's row. */
static bool has_outer_cell(const char *line, const char *cell)
{
    size_t length = strlen(cell), whole = strlen(line);
    return length < whole &&
           ((strncmp(line, cell, length) == 0 && strchr(",; ", line[length])) ||
            (strcmp(line + whole - length, cell) == 0 && strchr(",; ", line[whole - length - 1])));
}

static fl_status refuse_unlisted(fl_classes *classes, const char *name, fl_error *err)
{
    fl_texts listed = fl_classes_met(classes);
    const char **choices = fl_arena_alloc(&classes->arena, (listed.count + 1) * sizeof *choices);
    if (!choices)
        return fl_fail_memory(err);
    memcpy(choices, listed.at, listed.count * sizeof *choices);
    fl_error_set(err, FL_ERR_VALUE, "the class '%s' is not in source.classes", name);
    if (classes->has_numeric_ids && spell_numeric_id(name, (char[32]){0}))
        return fl_error_append(err, ", whose file has no such id");
    for (int i = 0; i < listed.count; i++)
        if (has_outer_cell(listed.at[i], name))
            return fl_error_append(err,
                                   ", though '%.200s' is; if that is an id and a name, give their "
                                   "columns in source.class_columns, such as [1, 2]",
                                   listed.at[i]);
    return fl_text_suggest(err, name, choices);
}

fl_status fl_classes_meet(fl_classes *classes, const char *name, int64_t *number, fl_error *err)
{
    classes->was_asked = true;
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
        qsort(sorted, names.count, sizeof *sorted, fl_compare_file_names);
    return sorted;
}

fl_status fl_classes_assign_labels(fl_classes *classes, fl_builder *builder, fl_error *err)
{
    fl_texts met = fl_classes_met(classes);
    builder->has_class_names = classes->was_asked;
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
