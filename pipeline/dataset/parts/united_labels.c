/* The labels of several parts as one set. A name is the only thing that shows two labels to mean
 * the same, so named classes are united by name, and bare numbers are never mixed with them. */
#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/parts/parts.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

typedef enum { NO_LABELS, INTEGERS, NAMES, REALS, NAMED_REALS } label_kind;

static const char *const kind_texts[] = {
    [NO_LABELS] = "no labels",
    [INTEGERS] = "integer labels without class names",
    [NAMES] = "one named class for each sample",
    [REALS] = "real numbers as labels",
    [NAMED_REALS] = "rows with a number for each named class",
};

typedef struct {
    const fl_open_part *parts;
    int count;
    label_kind kinds[FL_MAX_PARTS];
    fl_builder *builder;
    fl_classes classes, plain_names;
    fl_buffer origins; /* of int: the part in which each class was first met */
    fl_arena arena;
} uniter;

static int width_of(const fl_open_part *part)
{
    return fl_dataset_label_format(part->dataset).columns;
}

static int64_t label_at(const fl_open_part *part, int64_t index)
{
    int64_t label;
    fl_dataset_label(part->dataset, index, &label);
    return label;
}

static label_kind kind_of(const fl_open_part *part)
{
    int classes = fl_dataset_classes(part->dataset).count;
    if (width_of(part) > 0)
        return classes == width_of(part) ? NAMED_REALS : REALS;
    for (int64_t i = 0; i < fl_dataset_size(part->dataset); i++)
        if (label_at(part, i) != FL_NO_LABEL)
            return classes > 0 ? NAMES : INTEGERS;
    return NO_LABELS;
}

/* What can be united */

static fl_status refuse_kinds(const uniter *u, int a, int b, fl_error *err)
{
    label_kind low = FL_MIN(u->kinds[a], u->kinds[b]), high = FL_MAX(u->kinds[a], u->kinds[b]);
    fl_error_set(err, FL_ERR_VALUE, "the labels cannot be united: %s has %s, but %s has %s",
                 u->parts[a].opts.path, kind_texts[u->kinds[a]], u->parts[b].opts.path,
                 kind_texts[u->kinds[b]]);
    if (low == INTEGERS && high == NAMES)
        return fl_error_append(err, "; give the part with integers its `classes`, in the order of "
                                    "its labels, or `label_type: name` if the numbers are names");
    if (low == INTEGERS && high == REALS)
        return fl_error_append(err, "; set source.label_type to real if both hold quantities");
    if (low == REALS)
        return fl_error_append(err, "; give every part its `classes`, one for each column");
    return fl_error_append(err, "; choose each part's labels with its `columns`");
}

/* Gives the first part that has labels, or else the first. */
static fl_status check_kinds(uniter *u, int *first, fl_error *err)
{
    *first = 0;
    for (int i = u->count - 1; i >= 0; i--)
        if ((u->kinds[i] = kind_of(&u->parts[i])) != NO_LABELS)
            *first = i;
    label_kind kind = u->kinds[*first];
    for (int i = 0; i < u->count; i++)
        if (u->kinds[i] != kind && (u->kinds[i] != NO_LABELS || kind >= REALS))
            return refuse_kinds(u, *first, i, err);
    return FL_OK;
}

static void append_headings(const fl_open_part *part, fl_error *err)
{
    fl_texts headings = fl_dataset_listing(part->dataset)->label_headings;
    fl_error_append(err, "%s has", part->opts.path);
    for (int i = 0; i < FL_MIN(headings.count, 8); i++)
        fl_error_append(err, "%s '%.30s'", i > 0 ? "," : "", headings.at[i]);
    fl_error_append(err, "%s", headings.count > 8 ? " and more" : "");
}

/* Naming a part's columns says that they stand for the other's, unless one has changed places. */
static bool do_headings_agree(const fl_open_part *a, const fl_open_part *b)
{
    fl_texts of_a = fl_dataset_listing(a->dataset)->label_headings;
    fl_texts of_b = fl_dataset_listing(b->dataset)->label_headings;
    bool is_explicit = a->opts.columns.count > 1 || b->opts.columns.count > 1;
    for (int i = 0; i < FL_MIN(of_a.count, of_b.count); i++) {
        if (strcasecmp(of_a.at[i], of_b.at[i]) == 0)
            continue;
        if (!is_explicit)
            return false;
        for (int k = 0; k < of_b.count; k++)
            if (strcasecmp(of_a.at[i], of_b.at[k]) == 0)
                return false;
    }
    return true;
}

/* Classes that a table of several label columns takes from the whole only name their places. */
static bool is_matched_by_place(const uniter *u, int position)
{
    const fl_open_part *part = &u->parts[position];
    return u->kinds[position] == REALS ||
           (u->kinds[position] == NAMED_REALS && !part->opts.has_own_classes &&
            part->opts.classes.count > 0 &&
            fl_dataset_listing(part->dataset)->label_headings.count > 1);
}

static fl_status check_columns(const fl_open_part *a, const fl_open_part *b, fl_error *err)
{
    if (width_of(a) != width_of(b))
        return fl_fail(
            err, FL_ERR_VALUE,
            "the labels cannot be united: %s has %d numbers for each sample, but %s has "
            "%d; choose the same ones with each part's `columns`, or list tags in source.classes",
            a->opts.path, width_of(a), b->opts.path, width_of(b));
    if (do_headings_agree(a, b))
        return FL_OK;
    fl_error_set(err, FL_ERR_VALUE, "the labels' columns differ: ");
    append_headings(a, err);
    fl_error_append(err, ", but ");
    append_headings(b, err);
    return fl_error_append(err, "; name them in one order, in source.columns or each part's own");
}

/* Nothing in the data shows whether an integer means the same in two parts. */
static fl_status check_integers(const uniter *u, int first, const fl_log *log, fl_error *err)
{
    const fl_source_opts *whole = u->builder->opts;
    const fl_open_part *a = &u->parts[first];
    if (whole->classes.count > 0)
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s has %s, so they cannot be matched with source.classes; give the part its "
            "`classes`, or make its listing again with them",
            a->opts.path, kind_texts[INTEGERS]);
    for (int i = first + 1; i < u->count && whole->label_type != FL_LABELS_INTEGER; i++) {
        const fl_open_part *b = &u->parts[i];
        if (u->kinds[i] != INTEGERS || strcmp(a->opts.path, b->opts.path) == 0)
            continue;
        fl_log_warning(
            log,
            "source.parts: %s has integer labels up to %lld and %s up to %lld, and equal "
            "numbers become one class; set source.label_type to integer if they mean the "
            "same, or else give each part its `classes`",
            a->opts.path, (long long)fl_dataset_listing(a->dataset)->largest_label, b->opts.path,
            (long long)fl_dataset_listing(b->dataset)->largest_label);
        break;
    }
    return FL_OK;
}

/* Classes */

static fl_status meet_classes(uniter *u, int position, fl_error *err)
{
    fl_texts own = fl_dataset_classes(u->parts[position].dataset);
    for (int i = 0; i < own.count; i++) {
        int known = fl_classes_met(&u->classes).count;
        int64_t number, twin;
        FL_TRY(fl_classes_meet(&u->classes, own.at[i], &number, err));
        if (number < known)
            continue;
        FL_TRY(fl_buffer_append(&u->origins, &position, sizeof position, err));
        FL_TRY(fl_classes_meet_twin(&u->plain_names, own.at[i], &twin, err));
        int origin = twin < 0 ? position : ((const int *)u->origins.data)[twin];
        if (origin != position)
            return fl_fail(err, FL_ERR_VALUE,
                           "the class '%s' of %s and the class '%s' of %s differ only in case, "
                           "width, spaces or full stops; spell them alike, or list both in "
                           "source.classes",
                           fl_classes_met(&u->classes).at[twin], u->parts[origin].opts.path,
                           own.at[i], u->parts[position].opts.path);
    }
    return FL_OK;
}

/* Leaves `u->classes` closed, with the builder's classes. */
static fl_status choose_classes(uniter *u, fl_error *err)
{
    fl_builder *builder = u->builder;
    if (builder->classes.count == 0) {
        for (int i = 0; i < u->count; i++)
            FL_TRY(meet_classes(u, i, err));
        FL_TRY(fl_classes_assign_labels(&u->classes, builder, err));
        fl_classes_free(&u->classes);
        u->classes = (fl_classes){0};
    }
    return fl_classes_start(&u->classes, builder->classes, err);
}

/* Gives the label in the whole for each class of the part, or -1 for one that the whole lacks. */
static fl_status map_classes(uniter *u, const fl_open_part *part, int64_t **map, fl_error *err)
{
    fl_texts own = fl_dataset_classes(part->dataset);
    const char **taken = fl_arena_alloc(&u->arena, u->builder->classes.count * sizeof *taken);
    if (!(*map = fl_arena_alloc(&u->builder->arena, own.count * sizeof **map)) || !taken)
        return fl_fail_memory(err);
    /* A name that is listed twice can only be matched by its place. */
    bool are_same = fl_texts_equal(own, u->builder->classes);
    for (int i = 0; i < own.count; i++) {
        int64_t label = i;
        if (!are_same)
            FL_TRY(fl_classes_find(&u->classes, own.at[i], &label, err));
        if (label >= 0 && taken[label])
            return fl_fail(err, FL_ERR_VALUE,
                           "%s keeps the classes '%s' and '%s' apart, which would become one; list "
                           "both in source.classes",
                           part->opts.path, taken[label], own.at[i]);
        if (label >= 0)
            taken[label] = own.at[i];
        (*map)[i] = label;
    }
    return FL_OK;
}

static fl_status refuse_class(uniter *u, const fl_open_part *part, int64_t label, fl_error *err)
{
    const char *name = fl_dataset_classes(part->dataset).at[label];
    fl_classes_meet(&u->classes, name, &label, err); /* which words the refusal */
    return fl_error_context(err, "%s", part->opts.path);
}

/* Copying */

/* `map` is NULL for labels that stay as they are. */
static fl_status copy_integers(uniter *u, const fl_open_part *part, const int64_t *map,
                               int64_t *labels, fl_error *err)
{
    for (int64_t i = 0; i < fl_dataset_size(part->dataset); i++) {
        labels[i] = label_at(part, i);
        if (!map || labels[i] == FL_NO_LABEL)
            continue;
        if (map[labels[i]] < 0)
            return refuse_class(u, part, labels[i], err);
        labels[i] = map[labels[i]];
    }
    return FL_OK;
}

/* A class that the part does not have keeps the 0 that `rows` start with. */
static fl_status copy_reals(uniter *u, const fl_open_part *part, const int64_t *map, float *rows,
                            fl_error *err)
{
    int width = width_of(part);
    for (int64_t i = 0; i < fl_dataset_size(part->dataset); i++, rows += u->builder->label_width) {
        const float *own = (const float *)fl_dataset_value(part->dataset, FL_COLUMN_LABEL, i).data;
        for (int k = 0; k < width; k++) {
            if (!map || map[k] >= 0)
                rows[map ? map[k] : k] = own[k];
            else if (own[k] != 0)
                return refuse_class(u, part, k, err);
        }
    }
    return FL_OK;
}

static fl_status copy_labels(uniter *u, fl_error *err)
{
    fl_builder *builder = u->builder;
    size_t start = 0, width = (size_t)builder->label_width;
    if (width > 0) {
        FL_TRY(fl_buffer_resize(&builder->values, fl_builder_size(builder) * width * sizeof(float),
                                err));
        memset(builder->values.data, 0, builder->values.size);
    }
    for (int i = 0; i < u->count; i++) {
        const fl_open_part *part = &u->parts[i];
        int64_t *map = NULL;
        if (u->kinds[i] == NAMES || u->kinds[i] == NAMED_REALS)
            FL_TRY(map_classes(u, part, &map, err));
        if (width > 0)
            FL_TRY(copy_reals(u, part, map, (float *)builder->values.data + start * width, err));
        else
            FL_TRY(copy_integers(u, part, map, fl_builder_labels(builder) + start, err));
        start += (size_t)fl_dataset_size(part->dataset);
    }
    return FL_OK;
}

static fl_status unite(uniter *u, const fl_log *log, fl_error *err)
{
    fl_builder *builder = u->builder;
    int first;
    FL_TRY(check_kinds(u, &first, err));
    label_kind kind = u->kinds[first];
    builder->classes = builder->opts->classes;
    if (kind == INTEGERS)
        FL_TRY(check_integers(u, first, log, err));
    if (kind == NAMES || kind == NAMED_REALS)
        FL_TRY(choose_classes(u, err));
    for (int i = 0; i < u->count; i++) {
        const fl_open_part *part = &u->parts[i];
        for (int k = 0; k < i; k++)
            if (is_matched_by_place(u, i) && is_matched_by_place(u, k))
                FL_TRY(check_columns(&u->parts[k], part, err));
        if (u->kinds[i] == NO_LABELS && kind != NO_LABELS)
            fl_log_line(log, "%s: the part has no labels, so its samples have the label %d",
                        part->opts.path, FL_NO_LABEL);
    }
    /* A filter knows a column of tags by its heading, if that is the same in every part. */
    fl_texts headings = fl_dataset_listing(u->parts[first].dataset)->label_headings;
    bool share_tag_column = kind == NAMED_REALS && headings.count == 1;
    for (int i = 0; i < u->count; i++)
        share_tag_column &=
            fl_texts_equal(headings, fl_dataset_listing(u->parts[i].dataset)->label_headings);
    if (kind == REALS || share_tag_column)
        builder->label_headings = headings;
    builder->label_width =
        kind == NAMED_REALS ? builder->classes.count : width_of(&u->parts[first]);
    return copy_labels(u, err);
}

static void free_uniter(uniter *u)
{
    fl_classes_free(&u->classes);
    fl_classes_free(&u->plain_names);
    fl_buffer_free(&u->origins);
    fl_arena_free(&u->arena);
}

fl_status fl_parts_unite_classes(const fl_open_part *parts, int count, fl_builder *builder,
                                 const int64_t **maps, fl_error *err)
{
    uniter u = {.parts = parts, .count = count, .builder = builder};
    fl_texts first = fl_dataset_classes(parts->dataset);
    bool are_same = true;
    for (int i = 1; i < count; i++)
        are_same &= fl_texts_equal(first, fl_dataset_classes(parts[i].dataset));
    /* Categories go by id, and a model that was trained on one part expects that order. */
    builder->classes =
        builder->opts->classes.count == 0 && are_same ? first : builder->opts->classes;
    fl_status status = choose_classes(&u, err);
    for (int i = 0; i < count && status == FL_OK; i++) {
        int64_t *map;
        status = map_classes(&u, &parts[i], &map, err);
        maps[i] = map;
    }
    free_uniter(&u);
    return status;
}

fl_status fl_parts_unite_labels(const fl_open_part *parts, int count, fl_builder *builder,
                                const fl_log *log, fl_error *err)
{
    uniter u = {.parts = parts, .count = count, .builder = builder};
    fl_status status = unite(&u, log, err);
    free_uniter(&u);
    return status;
}
