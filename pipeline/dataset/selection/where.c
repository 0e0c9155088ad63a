/* `source.where`. A sample is kept if it has one of the values of each key. Where the key
 * stands for a multi-hot label, each of the sample's tags is a value. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/selection/selection.h"
#include "pipeline/dataset/selection/values.h"
#include "pipeline/support/text.h"

enum { VALUES_SHOWN = 20, BYTES_SHOWN = 32 };

typedef struct {
    const char *spelling; /* see fl_value_spell */
    const char *given;
    int64_t label; /* of a class that was named by position or id, as its name may recur; or -1 */
    bool is_found;
} wanted_value;

typedef struct {
    const fl_dataset *dataset;
    const fl_field_opts *selector;
    fl_texts classes;     /* empty unless the values are labels */
    fl_classes ids;       /* of those classes, if a class file gave them some */
    bool has_lost_ids;    /* it did, but the recipe does not name that file */
    wanted_value *wanted; /* sorted by `by_spelling`, and all different */
    size_t wanted_count;
    bool *is_dropped;                   /* for each sample */
    const char *seen[VALUES_SHOWN + 1]; /* the first few different values, for a message */
    int seen_count;
    const char *other_case; /* a value that is wanted but for its letter case, or NULL */
    fl_buffer buffer;
    fl_arena arena;
} filter;

static int by_spelling_in_any_case(const void *a, const void *b)
{
    return strcasecmp(((const wanted_value *)a)->spelling, ((const wanted_value *)b)->spelling);
}

static int by_spelling(const void *a, const void *b)
{
    int order = by_spelling_in_any_case(a, b);
    const wanted_value *x = a, *y = b;
    order = order ? order : strcmp(x->spelling, y->spelling);
    return order ? order : FL_COMPARE(x->label, y->label);
}

static fl_status keep_text(filter *f, const char *text, size_t length, const char **kept,
                           fl_error *err)
{
    return (*kept = fl_arena_text(&f->arena, text, length)) ? FL_OK : fl_fail_memory(err);
}

/* The values that are wanted */

static bool are_numbers_positions(fl_texts classes)
{
    for (int i = 0; i < classes.count; i++)
        if (fl_text_to_count(classes.at[i], &(int64_t){0}))
            return false;
    return true;
}

static bool records_ids(fl_texts options)
{
    const char *columns = fl_source_recorded(options, "class_columns");
    return columns && strchr(columns, '\n');
}

static fl_status start_classes(filter *f, const fl_source_opts *opts, fl_error *err)
{
    const fl_listing *listing = fl_dataset_listing(f->dataset);
    f->classes = listing->classes;
    if (opts->class_ids.count > 0 && opts->class_ids.count == f->classes.count)
        return fl_classes_start_source(&f->ids, opts, err);
    f->has_lost_ids = records_ids(listing->options);
    for (int64_t i = 0; i < listing->part_count; i++)
        f->has_lost_ids |= records_ids(listing->parts[i].options);
    return FL_OK;
}

/* Labels are read as their classes' names. As in a list, a value may also be a class's id. A number
 * is else its position, unless the ids or some of the names are numbers. */
static fl_status list_wanted(filter *f, fl_texts values, fl_error *err)
{
    if (!(f->wanted = fl_arena_alloc(&f->arena, values.count * sizeof *f->wanted)))
        return fl_fail_memory(err);
    bool has_positions =
        !f->ids.has_numeric_ids && !f->has_lost_ids && are_numbers_positions(f->classes);
    for (int i = 0; i < values.count; i++) {
        const char *text = f->wanted[i].given = values.at[i];
        int64_t label;
        if (!has_positions || !fl_text_to_count(text, &label) || label >= f->classes.count) {
            /* A name that several classes have stands for them all. */
            fl_status status = fl_classes_find(&f->ids, text, &label, err);
            if (status != FL_OK && status != FL_ERR_VALUE)
                return status;
        }
        f->wanted[i].label = FL_MAX(label, -1);
        text = label >= 0 ? f->classes.at[label] : text;
        FL_TRY(fl_value_spell((fl_bytes){(const uint8_t *)text, strlen(text)}, NULL, &f->buffer,
                              &text, err));
        FL_TRY(keep_text(f, text, strlen(text), &f->wanted[i].spelling, err));
    }
    qsort(f->wanted, values.count, sizeof *f->wanted, by_spelling);
    for (int i = 0; i < values.count; i++)
        if (i == 0 || by_spelling(&f->wanted[i], &f->wanted[f->wanted_count - 1]) != 0)
            f->wanted[f->wanted_count++] = f->wanted[i];
    return FL_OK;
}

/* Trying the samples */

static fl_status note_value(filter *f, fl_bytes value, fl_error *err)
{
    const char *text = value.data ? (const char *)value.data : "";
    size_t length = strnlen(text, FL_MIN(value.size, BYTES_SHOWN));
    for (int i = 0; i < f->seen_count; i++)
        if (strncmp(f->seen[i], text, length) == 0 && !f->seen[i][length])
            return FL_OK;
    return keep_text(f, text, length, &f->seen[f->seen_count++], err);
}

static bool find_wanted(filter *f, const char *spelling, int64_t label)
{
    wanted_value own = {.spelling = spelling, .label = label};
    wanted_value *match = bsearch(&own, f->wanted, f->wanted_count, sizeof own, by_spelling);
    if (match)
        match->is_found = true;
    return match;
}

/* `label` is -1 unless the value is the name of that class. Sets `is_kept` if it is wanted. */
static fl_status try_value(filter *f, fl_bytes value, int64_t label, bool *is_kept, fl_error *err)
{
    wanted_value own = {0};
    if (f->seen_count <= VALUES_SHOWN)
        FL_TRY(note_value(f, value, err));
    FL_TRY(fl_value_spell(value, f->selector, &f->buffer, &own.spelling, err));
    bool is_wanted = find_wanted(f, own.spelling, -1);
    is_wanted |= label >= 0 && find_wanted(f, own.spelling, label);
    *is_kept |= is_wanted;
    if (is_wanted || f->other_case)
        return FL_OK;
    const wanted_value *like =
        bsearch(&own, f->wanted, f->wanted_count, sizeof own, by_spelling_in_any_case);
    if (like && strcmp(like->spelling, own.spelling) != 0)
        return keep_text(f, own.spelling, strlen(own.spelling), &f->other_case, err);
    return FL_OK;
}

static fl_status try_sample(void *context, int64_t index, fl_bytes value, fl_error *err)
{
    filter *f = context;
    int64_t label = -1;
    bool is_kept = false;
    if (f->classes.count > 0)
        fl_dataset_label(f->dataset, index, &label);
    FL_TRY(try_value(f, value, label, &is_kept, err));
    f->is_dropped[index] |= !is_kept;
    return FL_OK;
}

static const float *row_at(const fl_dataset *dataset, int64_t index)
{
    return (const float *)fl_dataset_value(dataset, FL_COLUMN_LABEL, index).data;
}

/* Whether the key stands for the labels, and those are multi-hot rows. */
static bool is_key_of_tags(const filter *f, const fl_source_opts *opts)
{
    const fl_listing *listing = fl_dataset_listing(f->dataset);
    const char *key = f->selector->from;
    int width = fl_dataset_label_format(f->dataset).columns;
    bool is_heading =
        listing->label_headings.count == 1 && strcasecmp(listing->label_headings.at[0], key) == 0;
    bool is_label = fl_selector_may_be_label(opts, f->selector) &&
                    fl_dataset_find_source(listing, key).column == FL_NO_COLUMN;
    if (width < 2 || !(is_heading || is_label))
        return false;
    for (int64_t i = 0; i < fl_dataset_size(f->dataset); i++)
        for (const float *value = row_at(f->dataset, i), *end = value + width; value < end; value++)
            if (*value != 0 && *value != 1)
                return false;
    return true;
}

static fl_status try_tags(filter *f, int64_t index, fl_error *err)
{
    const float *row = row_at(f->dataset, index);
    int width = fl_dataset_label_format(f->dataset).columns;
    bool is_kept = false, has_tags = false;
    for (int tag = 0; tag < width; tag++) {
        if (row[tag] == 0)
            continue;
        char number[16];
        snprintf(number, sizeof number, "%d", tag);
        const char *text = tag < f->classes.count ? f->classes.at[tag] : number;
        FL_TRY(try_value(f, (fl_bytes){(const uint8_t *)text, strlen(text)}, tag, &is_kept, err));
        has_tags = true;
    }
    if (!has_tags)
        FL_TRY(try_value(f, (fl_bytes){0}, -1, &is_kept, err));
    f->is_dropped[index] |= !is_kept;
    return FL_OK;
}

/* In an annotated dataset, the key of the labels stands for the classes of a sample's objects. */
static fl_status try_objects(filter *f, int64_t index, fl_arena *scratch, fl_error *err)
{
    const fl_annotations *annotations = fl_dataset_annotations(f->dataset);
    fl_annotation annotation;
    fl_arena_reset(scratch);
    FL_TRY(fl_annotation_decode(fl_dataset_value(f->dataset, annotations->column, index),
                                &annotations->format, false, scratch, &annotation, err));
    bool is_kept = false;
    for (int i = 0; i < annotation.count; i++) {
        int64_t label = annotation.objects[i].label;
        const char *name = label < f->classes.count ? f->classes.at[label] : "";
        FL_TRY(try_value(f, (fl_bytes){(const uint8_t *)name, strlen(name)}, label, &is_kept, err));
    }
    if (annotation.count == 0)
        FL_TRY(try_value(f, (fl_bytes){0}, -1, &is_kept, err));
    f->is_dropped[index] |= !is_kept;
    return FL_OK;
}

static fl_status try_all_objects(filter *f, fl_error *err)
{
    fl_arena scratch = {0};
    fl_status status = FL_OK;
    for (int64_t i = 0; i < fl_dataset_size(f->dataset) && status == FL_OK; i++)
        status = try_objects(f, i, &scratch, err);
    fl_arena_free(&scratch);
    return status;
}

/* A key as a whole */

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static fl_status refuse_value(filter *f, const char *given, fl_error *err)
{
    fl_error_set(err, FL_ERR_VALUE, "source.where.%s asks for '%.100s', which no sample has; ",
                 f->selector->name, given);
    if (f->has_lost_ids)
        fl_error_append(err, "for ids or positions, name the class file in source.classes; ");
    if (f->other_case)
        fl_error_append(err, "'%.100s' differs in letter case, and ", f->other_case);
    fl_error_append(err, "the values %s", f->seen_count > VALUES_SHOWN ? "include" : "are");
    qsort(f->seen, f->seen_count, sizeof *f->seen, by_version);
    for (int i = 0; i < f->seen_count; i++)
        fl_error_append(err, "%s '%s'", i > 0 ? "," : "", f->seen[i]);
    return FL_ERR_VALUE;
}

static fl_status apply(filter *f, const fl_source_opts *opts, fl_texts values, const fl_log *log,
                       fl_error *err)
{
    fl_values_reading reading = {
        .dataset = f->dataset, .field = f->selector, .log = log, .visit = try_sample, .context = f};
    bool has_tags = is_key_of_tags(f, opts);
    if (!has_tags)
        FL_TRY(fl_values_find(f->dataset, opts, f->selector, &reading.source, err));
    if (has_tags || reading.source.column == FL_COLUMN_LABEL)
        FL_TRY(start_classes(f, opts, err));
    FL_TRY(list_wanted(f, values, err));
    if (reading.source.column == FL_COLUMN_LABEL && fl_dataset_annotations(f->dataset))
        FL_TRY(try_all_objects(f, err));
    else if (!has_tags)
        FL_TRY(fl_values_read(&reading, err));
    for (int64_t i = 0; has_tags && i < fl_dataset_size(f->dataset); i++)
        FL_TRY(try_tags(f, i, err));
    for (size_t i = 0; i < f->wanted_count; i++)
        if (!f->wanted[i].is_found)
            return refuse_value(f, f->wanted[i].given, err);
    if (f->other_case)
        fl_log_warning(log,
                       "%s: source.where.%s leaves out '%.100s', which differs from one of its "
                       "values only in letter case; add it to them if it means the same",
                       fl_source_name(opts), f->selector->name, f->other_case);
    return FL_OK;
}

fl_status fl_select_where(const fl_dataset *dataset, const fl_source_opts *opts, const fl_log *log,
                          fl_buffer *rows, fl_error *err)
{
    if (opts->condition_count == 0)
        return FL_OK;
    fl_field_opts selectors[FL_MAX_SELECTORS];
    fl_source_selectors(opts, selectors);
    int64_t size = fl_dataset_size(dataset);
    bool *is_dropped = calloc(size, sizeof *is_dropped);
    if (!is_dropped)
        return fl_fail_memory(err);
    fl_status status = FL_OK;
    for (int i = 0; i < opts->condition_count && status == FL_OK; i++) {
        filter f = {.dataset = dataset, .selector = &selectors[i], .is_dropped = is_dropped};
        status = apply(&f, opts, opts->conditions[i].values, log, err);
        fl_classes_free(&f.ids);
        fl_buffer_free(&f.buffer);
        fl_arena_free(&f.arena);
    }
    for (int64_t i = 0; i < size && status == FL_OK; i++)
        if (!is_dropped[i])
            status = fl_buffer_append(rows, &(int64_t){fl_dataset_listed_index(dataset, i)},
                                      sizeof(int64_t), err);
    free(is_dropped);
    if (status == FL_OK && rows->size == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "each value in source.where occurs, but no sample meets all its %d keys",
                       opts->condition_count);
    return status;
}
