#include "pipeline/dataset/layouts/labels.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "pipeline/dataset/layouts/lists/csv.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

enum { LONGEST_NUMBER = 64 };

/* Multi-hot rows are stored whole, so a stray large number or a column of free text is costly. */
enum { MAX_TAG_CLASSES = 1 << 16, MAX_TAG_VALUES = 1 << 30 };

#define DIGITS "0123456789"
#define NO_LABEL_TEXT "-100"

static bool is_made_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

/* Decimal only: strtod alone would also take hexadecimal, "inf" and "nan". */
static bool to_number(const char *text, double *value)
{
    char *rest;
    *value = strtod(text, &rest);
    return rest > text && !*rest && is_made_of(text, DIGITS "+-.eE");
}

bool fl_label_looks_numeric(const char *text)
{
    const char *unsigned_part = text + (*text == '-' || *text == '+');
    return (strpbrk(text, DIGITS) && is_made_of(unsigned_part, DIGITS " .,%")) ||
           to_number(text, &(double){0});
}

fl_status fl_labels_start(fl_labels *labels, fl_builder *builder, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    *labels = (fl_labels){.builder = builder, .type = opts->label_type, .all_whole = true};
    if (opts->tag_separator)
        FL_TRY(fl_csv_separator("tag_separator", opts->tag_separator, &labels->tag_separator, err));
    if (opts->tag_separator && opts->label_type == FL_LABELS_REAL)
        return fl_fail(err, FL_ERR_VALUE,
                       "tags are names or integers, so source.label_type cannot be real");
    if (opts->tag_separator && opts->blank_label && strcmp(opts->blank_label, NO_LABEL_TEXT) == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "a multi-hot row cannot say that it has no label; without "
                       "source.blank_label, a blank cell has no tags");
    if (opts->blank_label && !*opts->blank_label)
        return fl_fail(err, FL_ERR_VALUE, "source.blank_label is empty; -100 stands for no label");
    if (fl_label_is_from_path(opts) &&
        (opts->columns.count > 1 || opts->label_type == FL_LABELS_REAL))
        return fl_fail(err, FL_ERR_VALUE, "source.label_from takes the class from the path, so %s",
                       opts->columns.count > 1 ? "source.columns cannot name a label too"
                                               : "source.label_type cannot be real");
    if (fl_label_is_from_path(opts) && opts->label_type == FL_LABELS_AUTO)
        labels->type = FL_LABELS_NAME;
    return fl_classes_start_source(&labels->classes, opts, err);
}

/* Among classes such as 1, 2 and 10, the label 2 is taken for a name and not for a position. */
static bool has_numeric_name(fl_texts classes)
{
    for (int i = 0; i < classes.count; i++)
        if (fl_label_looks_numeric(classes.at[i]))
            return true;
    return false;
}

static fl_status choose_type(fl_labels *labels, fl_texts cells, fl_error *err)
{
    fl_texts classes = labels->builder->opts->classes;
    labels->has_type = true;
    snprintf(labels->first_text, sizeof labels->first_text, "%s", cells.at[0]);
    if (labels->type == FL_LABELS_AUTO) {
        labels->is_guessed = cells.count == 1 && classes.count == 0;
        bool is_name = !fl_label_looks_numeric(cells.at[0]) ||
                       (has_numeric_name(classes) && !labels->classes.has_numeric_ids);
        if (cells.count == 1 && is_name)
            labels->type = FL_LABELS_NAME;
        else if (cells.count == 1 && (classes.count > 0 || labels->tag_separator))
            labels->type = FL_LABELS_INTEGER;
        else
            labels->type = FL_LABELS_REAL;
    }
    if (labels->type != FL_LABELS_REAL && cells.count > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "there are %d label columns, but source.label_type takes one; choose it "
                       "with source.columns",
                       cells.count);
    labels->builder->label_width = labels->type == FL_LABELS_REAL ? cells.count : 0;
    /* Any samples before this one have no label. */
    for (size_t i = 0; i < fl_builder_size(labels->builder) * labels->builder->label_width; i++)
        FL_TRY(
            fl_buffer_append(&labels->builder->values, &(float){FL_NO_LABEL}, sizeof(float), err));
    return FL_OK;
}

static fl_status refuse_mixture(const fl_labels *labels, const char *text, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the label '%s' mixes words and numbers with the first one, '%s'; correct it, "
                   "or set source.label_type to name if both are class names%s",
                   text, labels->first_text,
                   strpbrk(text, "|;") || strpbrk(labels->first_text, "|;")
                       ? ", or source.tag_separator if they are tags"
                       : "");
}

static fl_status refuse_number(const fl_labels *labels, const char *text, fl_error *err)
{
    if (fl_label_looks_numeric(text))
        return fl_fail(err, FL_ERR_VALUE,
                       "the label '%s' is not one plain number; write it like 1234.5, give each "
                       "value a column, set source.tag_separator if they are tags, or set "
                       "source.label_type to name",
                       text);
    if (labels->is_guessed)
        return refuse_mixture(labels, text, err);
    fl_error_set(err, FL_ERR_VALUE, "the label '%s' is not a number", text);
    if (labels->builder->label_width > 1)
        fl_error_append(err, "; choose the label columns with source.columns");
    return FL_ERR_VALUE;
}

/* Such as 1.200, but not 0.125 or 1.25. */
static bool may_group_thousands(const char *text, const char *mark)
{
    text += *text == '-';
    return *text != '0' && mark > text && mark - text <= 3 && strlen(mark + 1) == 3;
}

static fl_status note_mark(fl_labels *labels, const char *text, const char *mark, fl_error *err)
{
    if (labels->decimal_mark && *mark != labels->decimal_mark)
        return fl_fail(err, FL_ERR_VALUE,
                       "the label '%s' has another decimal mark than those before it; use one, and "
                       "no thousands separator",
                       text);
    if (!labels->decimal_mark)
        fl_error_set(&labels->doubt, FL_ERR_VALUE,
                     "the label '%s', of sample %zu, may have a thousands separator; remove it, or "
                     "set source.label_type to real if it is a decimal mark",
                     text, fl_builder_size(labels->builder) + 1);
    labels->decimal_mark = *mark;
    labels->is_mark_certain |= !may_group_thousands(text, mark);
    return FL_OK;
}

static fl_status read_number(fl_labels *labels, const char *text, double *value, fl_error *err)
{
    const char *mark = labels->allows_comma ? strpbrk(text, ".,") : NULL, *plain = text;
    char with_point[LONGEST_NUMBER];
    if (mark && strlen(text) < sizeof with_point) {
        snprintf(with_point, sizeof with_point, "%.*s.%s", (int)(mark - text), text, mark + 1);
        plain = with_point;
    }
    if (!to_number(plain, value))
        return refuse_number(labels, text, err);
    if (fabs(*value) > FLT_MAX)
        return fl_fail(err, FL_ERR_VALUE, "the label '%s' is too large", text);
    return mark ? note_mark(labels, text, mark, err) : FL_OK;
}

static bool is_whole(double value)
{
    return value == trunc(value) && fabs(value) < 0x1p53;
}

static fl_status read_integer(fl_labels *labels, const char *text, int64_t *label, fl_error *err)
{
    double value;
    FL_TRY(read_number(labels, text, &value, err));
    if (!is_whole(value))
        return fl_fail(err, FL_ERR_VALUE, "the label '%s' is not an integer", text);
    *label = (int64_t)value;
    if (labels->classes.has_numeric_ids && *label != FL_NO_LABEL) {
        char id[LONGEST_NUMBER];
        snprintf(id, sizeof id, "%lld", (long long)*label);
        return fl_classes_meet(&labels->classes, id, label, err);
    }
    int count = labels->builder->opts->classes.count;
    if (count > 0 && *label != FL_NO_LABEL && (*label < 0 || *label >= count))
        return fl_fail(err, FL_ERR_VALUE,
                       "the label '%s' is outside source.classes, which has 0 to %d%s", text,
                       count - 1,
                       labels->builder->opts->class_file
                           ? "; if its file has the classes' ids, see source.class_columns"
                           : "");
    return FL_OK;
}

/* Also gives the value as an integer, in case all of a single column turn out to be whole. */
static fl_status read_reals(fl_labels *labels, fl_texts cells, int64_t *label, fl_error *err)
{
    for (int i = 0; i < cells.count; i++) {
        double value;
        FL_TRY(read_number(labels, cells.at[i], &value, err));
        FL_TRY(
            fl_buffer_append(&labels->builder->values, &(float){(float)value}, sizeof(float), err));
        labels->all_whole &= is_whole(value);
        if (labels->all_whole)
            *label = (int64_t)value;
    }
    return FL_OK;
}

/* In names that people typed, Cat beside cat is more likely a slip than a class. */
static fl_status refuse_twin(fl_labels *labels, const char *name, fl_error *err)
{
    int64_t twin;
    FL_TRY(fl_classes_meet_twin(&labels->plain_names, name, &twin, err));
    if (twin < 0)
        return FL_OK;
    return fl_fail(
        err, FL_ERR_VALUE,
        "the classes '%s' and '%s' differ only in case, width, spaces or full stops; spell "
        "them alike, or list both in source.classes",
        fl_classes_met(&labels->classes).at[twin], name);
}

/* What spreadsheets, R and pandas write for a value that they lack. NA and None are left out,
 * since they are also the names of real classes. */
static const char *const missing_values[] = {
    "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "<NA>", "NaN", "nan", NULL,
};

/* What a word is more likely to be than a class, or NULL. */
static const char *other_meaning(const char *text, const char *plain)
{
    if (fl_text_find(text, missing_values) >= 0)
        return "a missing value, which source.blank_label can replace";
    if (strncmp(text, "{\"", 2) == 0 || strncmp(text, "{'", 2) == 0)
        return "a JSON object";
    if (strncmp(text, "[\"", 2) == 0 || strncmp(text, "['", 2) == 0)
        return "a list of tags, which needs source.tag_separator";
    if (fl_name_is_image(text))
        return "the name of an image";
    if (*plain && is_made_of(plain, DIGITS))
        return "a number with full-width or invisible characters";
    if (*plain == '[' && plain[strlen(plain) - 1] == ']' && is_made_of(plain, DIGITS "[],-"))
        return "a list of numbers, which need a column each or source.tag_separator";
    return NULL;
}

static fl_status check_class_name(fl_labels *labels, const char *text, fl_error *err)
{
    const char *plain = fl_plain_name(text, &labels->plain_names.arena);
    if (!plain)
        return fl_fail_memory(err);
    const char *meaning = other_meaning(text, plain);
    if (!meaning)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "the label '%s' looks like %s; correct it, choose the label with "
                   "source.columns, or set source.label_type to name if it is a class",
                   text, meaning);
}

static fl_status read_name(fl_labels *labels, const char *text, int64_t *label, fl_error *err)
{
    int known = fl_classes_met(&labels->classes).count;
    FL_TRY(fl_classes_meet(&labels->classes, text, label, err));
    if (!labels->is_guessed || *label < known)
        return FL_OK;
    if (fl_label_looks_numeric(text))
        return refuse_mixture(labels, text, err);
    FL_TRY(check_class_name(labels, text, err));
    return refuse_twin(labels, text, err);
}

static fl_status read_label(fl_labels *labels, fl_texts cells, int64_t *label, fl_error *err)
{
    for (int i = 0; i < cells.count; i++)
        if (!*cells.at[i])
            return fl_fail(err, FL_ERR_VALUE,
                           "a label is empty; source.blank_label says what a blank cell stands "
                           "for, such as 0, or -100 for no label");
    if (!labels->has_type)
        FL_TRY(choose_type(labels, cells, err));
    if (labels->type == FL_LABELS_REAL)
        return read_reals(labels, cells, label, err);
    if (labels->type == FL_LABELS_INTEGER)
        return read_integer(labels, cells.at[0], label, err);
    return read_name(labels, cells.at[0], label, err);
}

/* Tags */

typedef struct {
    int64_t sample;
    int64_t number; /* an integer label, or a name's number in fl_classes */
} tag;

static fl_status add_tag(fl_labels *labels, const char *text, fl_error *err)
{
    tag added = {.sample = (int64_t)fl_builder_size(labels->builder)};
    FL_TRY(read_label(labels, (fl_texts){1, &text}, &added.number, err));
    if (added.number < 0 || added.number >= MAX_TAG_CLASSES)
        return fl_fail(err, FL_ERR_VALUE,
                       "the tag '%s' would be column %lld, but a multi-hot row has 0 to %d", text,
                       (long long)added.number, MAX_TAG_CLASSES - 1);
    return fl_buffer_append(&labels->tags, &added, sizeof added, err);
}

/* Sets `is_json` only for an array of strings, which may hold escapes. */
static fl_status read_json_tags(fl_labels *labels, const char *cell, bool *is_json, fl_error *err)
{
    json_t *list = *cell == '[' && strchr(cell, '"') ? json_loads(cell, 0, NULL) : NULL;
    *is_json = list != NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        *is_json &= json_is_string(json_array_get(list, i));
    fl_status status = FL_OK;
    for (size_t i = 0; *is_json && i < json_array_size(list) && status == FL_OK; i++)
        if (json_string_length(json_array_get(list, i)) > 0)
            status = add_tag(labels, json_string_value(json_array_get(list, i)), err);
    json_decref(list);
    return status;
}

/* A cell may also be a list as JSON, pandas or NumPy write it: ["a", "b"], ['a', 'b'] or [0 3]. */
static fl_status read_tags(fl_labels *labels, const char *cell, fl_error *err)
{
    bool is_json;
    FL_TRY(read_json_tags(labels, cell, &is_json, err));
    if (is_json)
        return FL_OK;
    size_t length = strlen(cell);
    bool is_list = *cell == '[' && strchr(cell, ']') == cell + length - 1;
    char *at = is_list ? fl_arena_text(&labels->scratch, cell + 1, length - 2)
                       : fl_arena_text(&labels->scratch, cell, length);
    if (!at)
        return fl_fail_memory(err);
    const char separators[] = {labels->tag_separator, is_list ? ',' : '\0', '\r', '\n', '\0'};
    for (char *end; *(at += strspn(at, " \t\r\n")); at = end) {
        end = is_list && strchr("'\"", *at) ? strchr(at + 1, *at) : NULL;
        if (end)
            at++;
        else
            end = at + strcspn(at, separators);
        if (*end)
            *end++ = '\0';
        const char *text = fl_text_trim(at);
        if (*text)
            FL_TRY(add_tag(labels, text, err));
    }
    return FL_OK;
}

/* The classes have their final order by now. */
static fl_status write_multi_hot_rows(fl_labels *labels, fl_error *err)
{
    fl_builder *builder = labels->builder;
    tag *tags = (tag *)labels->tags.data;
    size_t count = labels->tags.size / sizeof *tags, samples = fl_builder_size(builder);
    int64_t width = builder->classes.count;
    for (size_t i = 0; i < count; i++)
        width = FL_MAX(width, tags[i].number + 1);
    if (width == 0)
        return fl_fail(err, FL_ERR_VALUE, "no sample has a tag; list the tags in source.classes");
    if (width > MAX_TAG_CLASSES || samples * width > MAX_TAG_VALUES)
        return fl_fail(err, FL_ERR_VALUE,
                       "%zu samples with %lld different tags are over the limit of %d tags, or of "
                       "%d values in all multi-hot rows",
                       samples, (long long)width, MAX_TAG_CLASSES, MAX_TAG_VALUES);
    int64_t *columns = fl_arena_alloc(&labels->scratch, width * sizeof *columns);
    if (!columns)
        return fl_fail_memory(err);
    for (int64_t column = 0; column < width; column++) {
        int64_t number = column;
        if (labels->type == FL_LABELS_NAME && !labels->classes.is_closed)
            FL_TRY(fl_classes_find(&labels->classes, builder->classes.at[column], &number, err));
        columns[number] = column;
    }
    FL_TRY(fl_buffer_resize(&builder->values, samples * width * sizeof(float), err));
    float *values = memset(builder->values.data, 0, builder->values.size);
    for (size_t i = 0; i < count; i++)
        values[tags[i].sample * width + columns[tags[i].number]] = 1;
    builder->label_width = (int)width;
    return FL_OK;
}

/* What the cells stand for */

/* R's NA is also the name of real classes, so it is a blank only among numbers. */
static bool is_blank(const fl_labels *labels, const char *cell, int columns)
{
    if (!*cell || labels->builder->opts->label_type == FL_LABELS_NAME)
        return !*cell;
    bool has_numbers = labels->type == FL_LABELS_REAL || labels->type == FL_LABELS_INTEGER ||
                       (columns > 1 && !labels->tag_separator);
    return fl_text_find(cell, missing_values) >= 0 || (has_numbers && strcmp(cell, "NA") == 0);
}

static fl_status fill_blanks(fl_labels *labels, fl_texts *cells, fl_error *err)
{
    const char *filler = labels->builder->opts->blank_label;
    const char **filled = fl_arena_alloc(&labels->scratch, cells->count * sizeof *filled);
    if (!filled)
        return fl_fail_memory(err);
    for (int i = 0; i < cells->count; i++)
        filled[i] = is_blank(labels, cells->at[i], cells->count) ? filler : cells->at[i];
    /* No label is no class name either, and says nothing about the type of the other labels. */
    if (cells->count == 1 && filled[0] == filler && strcmp(filler, NO_LABEL_TEXT) == 0 &&
        labels->type != FL_LABELS_REAL)
        cells->count = 0;
    cells->at = filled;
    return FL_OK;
}

/* Gives the text that source.label_from chooses, which lasts for this sample. */
static fl_status choose_text(fl_labels *labels, const char *name, fl_texts cells, const char **text,
                             fl_error *err)
{
    fl_label_origin origin = labels->builder->opts->label_from;
    char folder[PATH_MAX];
    if (origin == FL_FROM_FIRST_WORD && cells.count == 0)
        return fl_fail(err, FL_ERR_VALUE, "source.label_from is first_word, but there is no label");
    if (origin == FL_FROM_FIRST_WORD)
        *text = fl_arena_text(&labels->scratch, cells.at[0], strcspn(cells.at[0], " \t"));
    else if (fl_class_folder_of(name, origin == FL_FROM_TOP_FOLDER, folder))
        *text = fl_arena_text(&labels->scratch, folder, strlen(folder));
    else
        return fl_fail(err, FL_ERR_VALUE,
                       "source.label_from takes the class from a folder, but '%.200s' names none",
                       name);
    return *text ? FL_OK : fl_fail_memory(err);
}

fl_status fl_labels_add_sample(fl_labels *labels, const char *name, fl_texts cells, fl_error *err)
{
    const fl_source_opts *opts = labels->builder->opts;
    const char *chosen;
    fl_arena_reset(&labels->scratch);
    if (opts->label_from == FL_FROM_NOWHERE) {
        cells.count = 0;
    } else if (opts->label_from != FL_FROM_AUTO) {
        FL_TRY(choose_text(labels, name, cells, &chosen, err));
        cells = (fl_texts){1, &chosen};
    }
    labels->has_cells |= cells.count > 0;
    if (opts->blank_label && cells.count > 0 && !fl_label_is_from_path(opts))
        FL_TRY(fill_blanks(labels, &cells, err));
    int64_t label = FL_NO_LABEL;
    for (int i = 0; labels->tag_separator && i < cells.count; i++)
        FL_TRY(read_tags(labels, cells.at[i], err));
    if (!labels->tag_separator && cells.count > 0)
        FL_TRY(read_label(labels, cells, &label, err));
    return fl_builder_add(labels->builder, name, label, err);
}

/* Whether each sample's path has one of source.classes as that folder. */
static bool are_folders_classes(fl_labels *labels, bool is_top)
{
    for (size_t i = 0; i < fl_builder_size(labels->builder); i++) {
        char folder[PATH_MAX];
        int64_t number;
        if (!fl_class_folder_of(fl_builder_name(labels->builder, i), is_top, folder) ||
            fl_classes_find(&labels->classes, folder, &number, &(fl_error){0}) != FL_OK ||
            number < 0)
            return false;
    }
    return fl_builder_size(labels->builder) > 0;
}

/* Whoever lists the classes of such paths expects labels, unless they are the classes of boxes. */
static fl_status refuse_unused_folders(fl_labels *labels, fl_error *err)
{
    const fl_source_opts *opts = labels->builder->opts;
    if (labels->has_cells || opts->classes.count == 0 || opts->box_format != FL_BOXES_NONE ||
        !fl_labels_are_expected(opts))
        return FL_OK;
    bool by_folder = are_folders_classes(labels, false);
    if (!by_folder && !are_folders_classes(labels, true))
        return FL_OK;
    return fl_fail(
        err, FL_ERR_VALUE,
        "no sample has a label, but each lies in a folder that source.classes names; set "
        "source.label_from to %s, or to none to go without labels",
        by_folder ? "folder" : "top_folder");
}

fl_status fl_labels_finish(fl_labels *labels, fl_error *err)
{
    fl_builder *builder = labels->builder;
    if (labels->decimal_mark && !labels->is_mark_certain &&
        builder->opts->label_type != FL_LABELS_REAL) {
        *err = labels->doubt;
        return FL_ERR_VALUE;
    }
    /* By value and not by spelling, since spreadsheets turn 3 into 3.0 and back. */
    if (labels->type == FL_LABELS_REAL && labels->is_guessed && labels->all_whole) {
        builder->label_width = 0;
        fl_buffer_free(&builder->values);
    }
    FL_TRY(refuse_unused_folders(labels, err));
    FL_TRY(fl_classes_assign_labels(&labels->classes, builder, err));
    return labels->tag_separator && labels->has_cells ? write_multi_hot_rows(labels, err) : FL_OK;
}

void fl_labels_free(fl_labels *labels)
{
    fl_classes_free(&labels->classes);
    fl_classes_free(&labels->plain_names);
    fl_buffer_free(&labels->tags);
    fl_arena_free(&labels->scratch);
}
