#include "pipeline/dataset/layouts/labels.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

enum { LONGEST_NUMBER = 64 };

#define DIGITS "0123456789"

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
    return fl_classes_start(&labels->classes, opts->classes, err);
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
    snprintf(labels->first_text, sizeof labels->first_text, "%s", cells.at[0]);
    if (labels->type == FL_LABELS_AUTO) {
        labels->is_guessed = cells.count == 1 && classes.count == 0;
        if (cells.count > 1)
            labels->type = FL_LABELS_REAL;
        else if (!fl_label_looks_numeric(cells.at[0]) || has_numeric_name(classes))
            labels->type = FL_LABELS_NAME;
        else
            labels->type = classes.count > 0 ? FL_LABELS_INTEGER : FL_LABELS_REAL;
    }
    if (labels->type != FL_LABELS_REAL && cells.count > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "there are %d label columns, but source.label_type takes one; choose it "
                       "with source.columns",
                       cells.count);
    labels->builder->label_width = labels->type == FL_LABELS_REAL ? cells.count : 0;
    return FL_OK;
}

static fl_status refuse_mixture(const fl_labels *labels, const char *text, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the label '%s' mixes words and numbers with the first one, '%s'; correct it, "
                   "or set source.label_type to name if both are class names",
                   text, labels->first_text);
}

static fl_status refuse_number(const fl_labels *labels, const char *text, fl_error *err)
{
    if (fl_label_looks_numeric(text))
        return fl_fail(err, FL_ERR_VALUE,
                       "the label '%s' is not one plain number; write it like 1234.5, give each "
                       "value a column, or set source.label_type to name",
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
    int count = labels->builder->opts->classes.count;
    if (count > 0 && *label != FL_NO_LABEL && (*label < 0 || *label >= count))
        return fl_fail(err, FL_ERR_VALUE,
                       "the label '%s' is outside source.classes, which has 0 to %d", text,
                       count - 1);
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
        return "a missing value";
    if (fl_name_is_image(text))
        return "the name of an image";
    if (*plain && is_made_of(plain, DIGITS))
        return "a number with full-width or invisible characters";
    if (*plain == '[' && plain[strlen(plain) - 1] == ']' && is_made_of(plain, DIGITS "[],-"))
        return "a list of numbers, which need a column each";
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
            return fl_fail(err, FL_ERR_VALUE, "a label is empty");
    if (fl_builder_size(labels->builder) == 0)
        FL_TRY(choose_type(labels, cells, err));
    if (labels->type == FL_LABELS_REAL)
        return read_reals(labels, cells, label, err);
    if (labels->type == FL_LABELS_INTEGER)
        return read_integer(labels, cells.at[0], label, err);
    return read_name(labels, cells.at[0], label, err);
}

fl_status fl_labels_add_sample(fl_labels *labels, const char *name, fl_texts cells, fl_error *err)
{
    int64_t label = FL_NO_LABEL;
    if (cells.count > 0)
        FL_TRY(read_label(labels, cells, &label, err));
    return fl_builder_add(labels->builder, name, label, err);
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
    return fl_classes_assign_labels(&labels->classes, builder, err);
}

void fl_labels_free(fl_labels *labels)
{
    fl_classes_free(&labels->classes);
    fl_classes_free(&labels->plain_names);
}
