/* `source.split.group`: deals whole groups into the folds, and keeps each class as even over them
 * as the groups allow.
 *
 * The classes take turns, the rarest first, since it has the fewest groups to be evened out with.
 * Each group that has the class and no fold yet goes to the fold with the fewest samples of that
 * class, or among equals to the smallest. Large groups go first, so that small ones can make up for
 * them. Sizes within a factor of two count as equal, which leaves their order to the seed. */
#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/selection/selection.h"
#include "pipeline/dataset/selection/values.h"

typedef struct {
    uint64_t hash; /* of its group's value, with the seed */
    int64_t label; /* 0 for all real labels */
    int64_t index;
} member;

typedef struct {
    int64_t size;
    int fold; /* -1 until it is dealt */
} group;

/* The samples that one group has of one class. */
typedef struct {
    int64_t label, class_size, size;
    int64_t group; /* its position, which follows the order of the hashes */
} cell;

typedef struct {
    const fl_dataset *dataset;
    const fl_split_opts *split;
    const fl_field_opts *selector;
    fl_buffer spelling;
    member *members; /* one for each sample */
    fl_buffer groups, cells;
} group_split;

static fl_status add_member(void *context, int64_t index, fl_bytes value, fl_error *err)
{
    group_split *d = context;
    const char *text;
    char path[PATH_MAX];
    FL_TRY(fl_value_spell(value, d->selector, &d->spelling, &text, err));
    if (!*text)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.split.group names '%s', but %s has no value there and could belong "
                       "to any group; fill it in, or declare a field with a `missing` value and "
                       "name that",
                       d->selector->name, fl_dataset_path(d->dataset, index, path, sizeof path));
    member *added = &d->members[index];
    *added = (member){XXH3_64bits_withSeed(text, strlen(text), (uint64_t)d->split->seed), 0, index};
    if (fl_dataset_label_format(d->dataset).columns == 0)
        fl_dataset_label(d->dataset, index, &added->label);
    return FL_OK;
}

static int by_group_and_label(const void *left, const void *right)
{
    const member *a = left, *b = right;
    return a->hash != b->hash ? FL_COMPARE(a->hash, b->hash) : FL_COMPARE(a->label, b->label);
}

static fl_status count_members(group_split *d, fl_error *err)
{
    const member *at = d->members;
    int64_t size = fl_dataset_size(d->dataset), groups = 0;
    qsort(d->members, size, sizeof *at, by_group_and_label);
    for (int64_t start = 0, end = 0, group_start = 0; start < size; start = end) {
        while (end < size && by_group_and_label(&at[start], &at[end]) == 0)
            end++;
        cell added = {.label = at[start].label, .size = end - start, .group = groups};
        FL_TRY(fl_buffer_append(&d->cells, &added, sizeof added, err));
        if (end < size && at[end].hash == at[start].hash)
            continue;
        FL_TRY(fl_buffer_append(&d->groups, &(group){end - group_start, -1}, sizeof(group), err));
        group_start = end;
        groups++;
    }
    if (groups < d->split->folds)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.split.group names '%s', whose %lld different value%s too few for %d "
                       "folds; lower source.split.folds",
                       d->selector->name, (long long)groups, groups == 1 ? " is" : "s are",
                       d->split->folds);
    return FL_OK;
}

static int by_turn(const void *left, const void *right)
{
    const cell *a = left, *b = right;
    int order = FL_COMPARE(a->class_size, b->class_size);
    if (order == 0)
        order = FL_COMPARE(a->label, b->label);
    if (order == 0)
        order = FL_COMPARE(__builtin_clzll(a->size), __builtin_clzll(b->size));
    return order ? order : FL_COMPARE(a->group, b->group);
}

static size_t end_of_class(const cell *cells, size_t count, size_t start)
{
    size_t end = start;
    while (end < count && cells[end].label == cells[start].label)
        end++;
    return end;
}

static void order_cells(cell *cells, size_t count)
{
    qsort(cells, count, sizeof *cells, by_turn); /* by label, as no class has its size yet */
    for (size_t start = 0, end; start < count; start = end) {
        end = end_of_class(cells, count, start);
        int64_t class_size = 0;
        for (size_t i = start; i < end; i++)
            class_size += cells[i].size;
        for (size_t i = start; i < end; i++)
            cells[i].class_size = class_size;
    }
    qsort(cells, count, sizeof *cells, by_turn);
}

/* `sizes` are those of the folds so far. */
static void deal_class(const cell *cells, size_t count, group *groups, int folds, int64_t *sizes)
{
    int64_t of_class[FL_MAX_GROUPED_FOLDS];
    memset(of_class, 0, folds * sizeof *of_class);
    for (const cell *c = cells; c < cells + count; c++)
        if (groups[c->group].fold >= 0)
            of_class[groups[c->group].fold] += c->size;
    for (const cell *c = cells; c < cells + count; c++) {
        if (groups[c->group].fold >= 0)
            continue;
        int best = 0;
        for (int fold = 1; fold < folds; fold++)
            if (of_class[fold] != of_class[best] ? of_class[fold] < of_class[best]
                                                 : sizes[fold] < sizes[best])
                best = fold;
        groups[c->group].fold = best;
        of_class[best] += c->size;
        sizes[best] += groups[c->group].size;
    }
}

static fl_status deal(group_split *d, const fl_source_opts *opts, const fl_log *log,
                      fl_buffer *rows, fl_error *err)
{
    fl_values_reading reading = {
        .dataset = d->dataset, .field = d->selector, .log = log, .visit = add_member, .context = d};
    FL_TRY(fl_values_find(d->dataset, opts, d->selector, &reading.source, err));
    FL_TRY(fl_values_read(&reading, err));
    FL_TRY(count_members(d, err));
    cell *cells = (cell *)d->cells.data;
    group *groups = (group *)d->groups.data;
    size_t count = d->cells.size / sizeof *cells;
    order_cells(cells, count);
    int64_t sizes[FL_MAX_GROUPED_FOLDS] = {0};
    for (size_t start = 0, end; start < count; start = end) {
        end = end_of_class(cells, count, start);
        deal_class(cells + start, end - start, groups, d->split->folds, sizes);
    }

    const member *first = d->members;
    for (const group *g = groups; g < groups + d->groups.size / sizeof *g; first += g++->size)
        for (int64_t i = 0; i < g->size && fl_split_keeps(d->split, (uint64_t)g->fold); i++) {
            int64_t row = fl_dataset_listed_index(d->dataset, first[i].index);
            FL_TRY(fl_buffer_append(rows, &row, sizeof row, err));
        }
    assert(rows->size > 0); /* an empty fold is always the best, so each has got a group */
    qsort(rows->data, rows->size / sizeof(int64_t), sizeof(int64_t), fl_compare_int64);
    return FL_OK;
}

fl_status fl_select_groups(const fl_dataset *dataset, const fl_source_opts *opts, const fl_log *log,
                           fl_buffer *rows, fl_error *err)
{
    if (!fl_split_is_given(&opts->split) || !opts->split.group)
        return FL_OK;
    assert(opts->split.folds <= FL_MAX_GROUPED_FOLDS);
    fl_field_opts selectors[FL_MAX_SELECTORS];
    int count = fl_source_selectors(opts, selectors);
    group_split d = {.dataset = dataset, .split = &opts->split, .selector = &selectors[count - 1]};
    if (!(d.members = calloc(fl_dataset_size(dataset), sizeof *d.members)))
        return fl_fail_memory(err);
    fl_status status = deal(&d, opts, log, rows, err);
    free(d.members);
    fl_buffer_free(&d.spelling);
    fl_buffer_free(&d.groups);
    fl_buffer_free(&d.cells);
    return status;
}
