#include "pipeline/dataset/selection/values.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "stages/fields/field.h"
#include "stages/fields/text_list.h"

enum { NUMBER_SIZE = 32 };

/* Reading */

enum { SAMPLES_AT_ONCE = 1024 };

typedef struct {
    const fl_values_reading *reading;
    bool is_text;
    int64_t first; /* the sample of values[0] */
    struct {
        fl_buffer bytes;
        bool is_present;
    } values[SAMPLES_AT_ONCE];
    struct {
        fl_buffer stored, scratch;
    } threads[FL_LISTING_THREADS];
} file_reader;

static fl_status read_file(file_reader *reader, size_t slot, int thread, fl_error *err)
{
    const fl_values_reading *r = reader->reading;
    fl_buffer *stored = &reader->threads[thread].stored, *kept = &reader->values[slot].bytes;
    bool *is_present = &reader->values[slot].is_present;
    FL_TRY(fl_dataset_read_value(r->dataset, r->source.column, reader->first + (int64_t)slot,
                                 stored, is_present, err));
    fl_bytes value = {0};
    if (*is_present)
        FL_TRY(fl_stored_value_extract(fl_buffer_value(stored), r->source.key, reader->is_text,
                                       &reader->threads[thread].scratch, &value, err));
    *is_present = value.data != NULL;
    kept->size = 0;
    return value.size > 0 ? fl_buffer_append(kept, value.data, value.size, err) : FL_OK;
}

static fl_status read_file_or_name_it(void *context, size_t slot, int thread, fl_error *err)
{
    file_reader *reader = context;
    if (read_file(reader, slot, thread, err) == FL_OK)
        return FL_OK;
    /* Without the value, it is not known whether the dataset has this sample at all. */
    if (err->status == FL_ERR_BAD_SAMPLE)
        err->status = FL_ERR_VALUE;
    const fl_values_reading *r = reader->reading;
    char path[PATH_MAX];
    fl_dataset_locate(r->dataset, r->source.column, reader->first + (int64_t)slot, path,
                      sizeof path);
    return fl_error_context(err, "reading '%s' from %s", r->field->from, path);
}

static fl_status refuse_key(const fl_values_reading *r, fl_buffer *stored, fl_error *err)
{
    bool is_present = false;
    for (int64_t i = 0; !is_present && i < fl_dataset_size(r->dataset); i++)
        FL_TRY(fl_dataset_read_value(r->dataset, r->source.column, i, stored, &is_present, err));
    fl_error_name_field(err, r->field);
    return fl_error_append(
        err, ", but no sample has a value under the key '%s'; the first has %.*s", r->source.key,
        (int)FL_MIN(stored->size, 500), (const char *)fl_buffer_value(stored).data);
}

static fl_status read_files(file_reader *reader, fl_error *err)
{
    const fl_values_reading *r = reader->reading;
    int64_t size = fl_dataset_size(r->dataset);
    bool has_any = false;
    for (reader->first = 0; reader->first < size; reader->first += SAMPLES_AT_ONCE) {
        fl_parallel_work work = {.count = (size_t)FL_MIN(size - reader->first, SAMPLES_AT_ONCE),
                                 .run = read_file_or_name_it,
                                 .context = reader,
                                 .threads = FL_LISTING_THREADS};
        FL_TRY(fl_parallel_run(&work, err));
        for (size_t slot = 0; slot < work.count; slot++) {
            bool is_present = reader->values[slot].is_present;
            fl_bytes value =
                is_present ? fl_buffer_value(&reader->values[slot].bytes) : (fl_bytes){0};
            has_any |= is_present;
            FL_TRY(r->visit(r->context, reader->first + (int64_t)slot, value, err));
        }
        if (size > SAMPLES_AT_ONCE)
            fl_log_progress(r->log, "reading values", reader->first + work.count, size);
    }
    if (!has_any && r->source.key && r->field->selector_of)
        return refuse_key(r, &reader->threads->stored, err);
    return FL_OK;
}

static fl_bytes label_as_text(const fl_dataset *dataset, int64_t index, char number[NUMBER_SIZE])
{
    fl_texts classes = fl_dataset_classes(dataset);
    int64_t label;
    fl_dataset_label(dataset, index, &label);
    if (label == FL_NO_LABEL)
        return (fl_bytes){0};
    if (classes.count == 0)
        snprintf(number, NUMBER_SIZE, "%" PRId64, label);
    const char *text = classes.count > 0 ? classes.at[label] : number;
    return (fl_bytes){(const uint8_t *)text, strlen(text)};
}

static fl_status read_inline(const fl_values_reading *r, fl_buffer *scratch, fl_error *err)
{
    for (int64_t i = 0; i < fl_dataset_size(r->dataset); i++) {
        char number[NUMBER_SIZE];
        fl_bytes value = r->source.column == FL_COLUMN_LABEL
                             ? label_as_text(r->dataset, i, number)
                             : fl_dataset_value(r->dataset, r->source.column, i);
        if (fl_stored_value_extract(value, r->source.key, false, scratch, &value, err) != FL_OK) {
            err->status = err->status == FL_ERR_BAD_SAMPLE ? FL_ERR_VALUE : err->status;
            return fl_error_context(err, "reading '%s' of sample %lld", r->field->from,
                                    (long long)i);
        }
        FL_TRY(r->visit(r->context, i, value, err));
    }
    return FL_OK;
}

fl_status fl_values_read(const fl_values_reading *r, fl_error *err)
{
    if (!fl_dataset_column(r->dataset, r->source.column).is_reference) {
        fl_buffer scratch = {0};
        fl_status status = read_inline(r, &scratch, err);
        fl_buffer_free(&scratch);
        return status;
    }
    file_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return fl_fail_memory(err);
    reader->reading = r;
    reader->is_text = r->source.key || r->field->selector_of ||
                      !fl_declarable_field_types[r->field->type]->is_binary;
    fl_status status = read_files(reader, err);
    for (size_t i = 0; i < SAMPLES_AT_ONCE; i++)
        fl_buffer_free(&reader->values[i].bytes);
    for (size_t i = 0; i < FL_LISTING_THREADS; i++) {
        fl_buffer_free(&reader->threads[i].stored);
        fl_buffer_free(&reader->threads[i].scratch);
    }
    free(reader);
    return status;
}

static fl_status add_to_column(void *column, int64_t index, fl_bytes value, fl_error *err)
{
    (void)index;
    return fl_column_builder_add_bytes(column, value, err);
}

fl_status fl_values_copy(fl_values_reading reading, fl_column_builder *column, fl_error *err)
{
    reading.visit = add_to_column;
    reading.context = column;
    return fl_values_read(&reading, err);
}

/* Selectors' columns */

#define COPY_PREFIX "(copy of) "

bool fl_values_are_a_copy(const fl_listing_column *column)
{
    return strncmp(column->name, COPY_PREFIX, strlen(COPY_PREFIX)) == 0;
}

static int find_copy(const fl_listing *listing, const char *from)
{
    for (int i = 0; i < listing->column_count; i++) {
        const fl_listing_column *column = &listing->columns[i];
        if (column->encoding == FL_ENCODING_TEXT && fl_values_are_a_copy(column) &&
            strcmp(column->name + strlen(COPY_PREFIX), from) == 0)
            return i;
    }
    return FL_NO_COLUMN;
}

/* A table may hold the label's column a second time, with its numbers in place of the classes. */
static bool is_label_itself(const fl_listing *listing, const char *key)
{
    return listing->columns[FL_COLUMN_LABEL].width == 0 &&
           (listing->part_count > 0 || (listing->label_headings.count == 1 &&
                                        strcasecmp(listing->label_headings.at[0], key) == 0));
}

fl_status fl_values_find(const fl_dataset *dataset, const fl_source_opts *opts,
                         const fl_field_opts *selector, fl_field_source *source, fl_error *err)
{
    const fl_listing *listing = fl_dataset_listing(dataset);
    *source = (fl_field_source){.column = find_copy(listing, selector->from)};
    if (source->column == FL_NO_COLUMN)
        *source = fl_dataset_find_source(listing, selector->from);
    bool may_be_label = fl_selector_may_be_label(opts, selector);
    if (source->column != FL_NO_COLUMN &&
        !(may_be_label && is_label_itself(listing, selector->from)))
        return FL_OK;
    *source = (fl_field_source){.column = FL_COLUMN_LABEL};
    if (may_be_label && fl_dataset_label_format(dataset).columns == 0)
        return FL_OK;
    fl_error_name_field(err, selector);
    if (may_be_label)
        return fl_error_append(err, ", but the labels are rows of real numbers; name one column "
                                    "by its heading");
    return fl_dataset_refuse_column(dataset, err);
}

static bool is_declared(const fl_listing *listing, const fl_source_opts *opts, int column)
{
    for (int i = 0; i < opts->field_count; i++)
        if (!opts->fields[i].selector_of &&
            fl_dataset_find_source(listing, opts->fields[i].from).column == column)
            return true;
    return false;
}

fl_status fl_values_keep_selectors(const fl_dataset *listed, const fl_source_opts *opts,
                                   fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_listing *view = fl_dataset_listing(listed);
    fl_field_opts selectors[FL_MAX_SELECTORS + 2];
    int count = fl_source_selectors(opts, selectors);
    count += fl_source_size_selectors(opts, selectors + count);
    int first_field = view->column_count - (view->annotations.column > 0) - builder->field_count;
    for (const fl_field_opts *selector = selectors; selector < selectors + count; selector++) {
        fl_values_reading reading = {.dataset = listed, .field = selector, .log = log};
        reading.source = fl_dataset_find_source(view, selector->from);
        int found = reading.source.column;
        if (found == FL_NO_COLUMN) /* the label, or a key that opening will refuse */
            continue;
        if (!fl_dataset_column(listed, found).is_reference) {
            builder->fields[found - first_field].is_undeclared |= !is_declared(view, opts, found);
            continue;
        }
        if (fl_selector_is_of_size(selector)) /* sizes are kept in a column of their own */
            continue;
        fl_column_builder *copy;
        const char *name = fl_text_format(&builder->arena, COPY_PREFIX "%s", selector->from);
        FL_TRY(name ? fl_builder_add_inline(builder, name, &copy, err) : fl_fail_memory(err));
        copy->is_undeclared = true;
        FL_TRY(fl_values_copy(reading, copy, err));
    }
    return FL_OK;
}

/* Spelling */

#define DIGITS "0123456789"

/* Whole numbers never pass through a double, so that long ids stay apart. Other numbers need a
 * point or a signed exponent, which tells them from ids in hexadecimal, such as 12e45. */
static const char *spell_number(char *text, char spelling[NUMBER_SIZE])
{
    char *digits = text + (*text == '-'), *rest = digits + strspn(digits, DIGITS);
    if (*digits == '0' && rest > digits + 1)
        return text;
    if (rest > digits && (!*rest || (*rest == '.' && !rest[1 + strspn(rest + 1, "0")]))) {
        *rest = '\0';
        return *digits == '0' ? digits : text;
    }
    if (!strpbrk(digits, ".+-") || digits[strspn(digits, DIGITS ".eE+-")])
        return text;
    double value = strtod(text, &rest);
    if (*rest || !isfinite(value))
        return text;
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(spelling, NUMBER_SIZE, "%.*g", precision, value);
        if (strtod(spelling, NULL) == value)
            break;
    }
    return spelling;
}

static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

/* Text that is not UTF-8 stays as it is. */
static fl_status compose(fl_buffer *buffer, const char **text, fl_error *err)
{
    utf8proc_uint8_t *composed;
    utf8proc_ssize_t size = utf8proc_map((const utf8proc_uint8_t *)*text, 0, &composed,
                                         UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size < 0)
        return size == UTF8PROC_ERROR_NOMEM ? fl_fail_memory(err) : FL_OK;
    buffer->size = 0;
    fl_status status = fl_buffer_append(buffer, composed, (size_t)size + 1, err);
    *text = (const char *)buffer->data;
    free(composed);
    return status;
}

fl_status fl_value_spell(fl_bytes value, const fl_field_opts *field, fl_buffer *buffer,
                         const char **text, fl_error *err)
{
    value = fl_text_list_unmark(value);
    FL_TRY(fl_buffer_resize(buffer, value.size + 1 + NUMBER_SIZE, err));
    char *copy = (char *)buffer->data;
    for (size_t i = 0; i < value.size; i++)
        copy[i] = value.data[i] ? (char)value.data[i] : '\1'; /* a NUL would end it early */
    copy[value.size] = '\0';
    char *trimmed = fl_text_trim(copy);
    bool is_blank = !*trimmed || strcmp(trimmed, "nan") == 0 || strcmp(trimmed, "NaN") == 0;
    if (is_blank && field && field->missing.count > 0) {
        const char *missing = field->missing.at[0];
        return fl_value_spell((fl_bytes){(const uint8_t *)missing, strlen(missing)}, NULL, buffer,
                              text, err);
    }
    *text = is_blank                            ? ""
            : strcasecmp(trimmed, "true") == 0  ? "1"
            : strcasecmp(trimmed, "false") == 0 ? "0"
                                                : spell_number(trimmed, copy + value.size + 1);
    return is_ascii(*text) ? FL_OK : compose(buffer, text, err);
}
