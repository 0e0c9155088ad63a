/* `source.where`. A sample is kept if it has one of the values of each key. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/selection/selection.h"
#include "pipeline/dataset/selection/values.h"
#include "pipeline/support/text.h"

enum { VALUES_SHOWN = 20, BYTES_SHOWN = 32 };

typedef struct {
    const char *spelling; /* see fl_value_spell */
    const char *given;
    bool is_found;
} wanted_value;

typedef struct {
    const fl_field_opts *selector;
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
    return order ? order
                 : strcmp(((const wanted_value *)a)->spelling, ((const wanted_value *)b)->spelling);
}

static fl_status keep_text(filter *f, const char *text, size_t length, const char **kept,
                           fl_error *err)
{
    return (*kept = fl_arena_text(&f->arena, text, length)) ? FL_OK : fl_fail_memory(err);
}

/* Labels are read as their classes' names. As in a list, a number stands for the class at that
 * position, unless some of the names are numbers. */
static bool are_numbers_positions(fl_texts classes)
{
    for (int i = 0; i < classes.count; i++)
        if (fl_text_to_count(classes.at[i], &(int64_t){0}))
            return false;
    return true;
}

/* `classes` are empty unless the values are labels. */
static fl_status list_wanted(filter *f, fl_texts values, fl_texts classes, fl_error *err)
{
    if (!(f->wanted = fl_arena_alloc(&f->arena, values.count * sizeof *f->wanted)))
        return fl_fail_memory(err);
    int positions = are_numbers_positions(classes) ? classes.count : 0;
    for (int i = 0; i < values.count; i++) {
        const char *text = f->wanted[i].given = values.at[i];
        int64_t label;
        if (positions > 0 && fl_text_to_count(text, &label) && label < positions)
            text = classes.at[label];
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

static fl_status note_value(filter *f, fl_bytes value, fl_error *err)
{
    const char *text = value.data ? (const char *)value.data : "";
    size_t length = strnlen(text, FL_MIN(value.size, BYTES_SHOWN));
    for (int i = 0; i < f->seen_count; i++)
        if (strncmp(f->seen[i], text, length) == 0 && !f->seen[i][length])
            return FL_OK;
    return keep_text(f, text, length, &f->seen[f->seen_count++], err);
}

static fl_status try_sample(void *context, int64_t index, fl_bytes value, fl_error *err)
{
    filter *f = context;
    wanted_value own = {0};
    if (f->seen_count <= VALUES_SHOWN)
        FL_TRY(note_value(f, value, err));
    FL_TRY(fl_value_spell(value, f->selector, &f->buffer, &own.spelling, err));
    wanted_value *match = bsearch(&own, f->wanted, f->wanted_count, sizeof own, by_spelling);
    if (match) {
        match->is_found = true;
        return FL_OK;
    }
    f->is_dropped[index] = true;
    if (!f->other_case &&
        bsearch(&own, f->wanted, f->wanted_count, sizeof own, by_spelling_in_any_case))
        return keep_text(f, own.spelling, strlen(own.spelling), &f->other_case, err);
    return FL_OK;
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static fl_status refuse_value(filter *f, const char *given, fl_error *err)
{
    fl_error_set(err, FL_ERR_VALUE, "source.where.%s asks for '%.100s', which no sample has; ",
                 f->selector->name, given);
    if (f->other_case)
        fl_error_append(err, "'%.100s' differs in letter case, and ", f->other_case);
    fl_error_append(err, "the values %s", f->seen_count > VALUES_SHOWN ? "include" : "are");
    qsort(f->seen, f->seen_count, sizeof *f->seen, by_version);
    for (int i = 0; i < f->seen_count; i++)
        fl_error_append(err, "%s '%s'", i > 0 ? "," : "", f->seen[i]);
    return FL_ERR_VALUE;
}

static fl_status apply(filter *f, const fl_dataset *dataset, const fl_source_opts *opts,
                       fl_texts values, const fl_log *log, fl_error *err)
{
    fl_values_reading reading = {
        .dataset = dataset, .field = f->selector, .log = log, .visit = try_sample, .context = f};
    FL_TRY(fl_values_find(dataset, opts, f->selector, &reading.source, err));
    bool is_label = reading.source.column == FL_COLUMN_LABEL;
    FL_TRY(list_wanted(f, values, is_label ? fl_dataset_classes(dataset) : (fl_texts){0}, err));
    FL_TRY(fl_values_read(&reading, err));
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
        filter f = {.selector = &selectors[i], .is_dropped = is_dropped};
        status = apply(&f, dataset, opts, opts->conditions[i].values, log, err);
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
