#include "pipeline/dataset/layouts/tables/table_labels.h"

#include <string.h>

#include "pipeline/support/text.h"
#include "stages/fields/json_key.h"

/* Tags arrive one to a cell, so the separator only has to be something that none holds. */
enum { NO_SEPARATOR = '\x1f' };

static size_t cell_count(const fl_table_labels *reader)
{
    return reader->cells.size / sizeof(const char *);
}

static const char *cell_at(const fl_table_labels *reader, size_t position)
{
    return ((const char *const *)reader->cells.data)[position];
}

/* A row's cells */

typedef struct {
    fl_table_labels *reader;
    const fl_table_column *column;
    fl_buffer unquoted;
} cell_reading;

static fl_status name_class(const fl_table_column *column, const char **text, fl_error *err)
{
    int64_t number;
    if (!fl_text_to_count(*text, &number) || number >= column->classes.count)
        return fl_fail(err, FL_ERR_VALUE, "the label %s is outside the %d classes of '%s'", *text,
                       column->classes.count, column->name);
    *text = column->classes.at[number];
    return FL_OK;
}

/* A null becomes a blank cell. */
static fl_status add_cell(cell_reading *reading, fl_bytes value, fl_error *err)
{
    fl_table_labels *reader = reading->reader;
    const fl_table_column *column = reading->column;
    char *copy =
        fl_arena_text(&reader->scratch, value.data ? (const char *)value.data : "", value.size);
    if (!copy)
        return fl_fail_memory(err);
    if (strlen(copy) < value.size)
        return fl_fail(err, FL_ERR_VALUE, "a label holds a NUL");
    const char *text = column->classes.count > 0 ? copy : fl_text_trim(copy);
    if (column->type != FL_CELLS_TEXT && column->type != FL_CELLS_TEXTS) {
        text = !strcasecmp(text, "true")    ? "1"
               : !strcasecmp(text, "false") ? "0"
               : !strcasecmp(text, "nan")   ? ""
                                            : text;
        /* Hugging Face's way to say that there is no label. Only a number can stand for that. */
        if (column->classes.count > 0 && strcmp(text, "-1") == 0) {
            if (reader->gives_names || reader->labels.tag_separator)
                return FL_OK;
            text = "-100";
        }
        if (reader->gives_names && *text)
            FL_TRY(name_class(column, &text, err));
    }
    return fl_buffer_append(&reader->cells, &text, sizeof text, err);
}

static fl_status add_item(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)key;
    cell_reading *reading = context;
    if (fl_json_is_null(value))
        value = (fl_bytes){0};
    else if (*value.data == '"')
        FL_TRY(fl_json_unquote(&value, &reading->unquoted, err));
    return add_cell(reading, value, err);
}

static fl_status read_cells(fl_table_labels *reader, int64_t row, fl_error *err)
{
    fl_arena_reset(&reader->scratch);
    reader->cells.size = 0;
    cell_reading reading = {.reader = reader};
    fl_status status = FL_OK;
    for (int i = 0; i < reader->columns.count && status == FL_OK; i++) {
        reading.column = fl_table_column_at(reader->table, reader->columns.at[i]);
        fl_bytes value = fl_table_text(reading.column, row);
        status = value.data && fl_cells_are_lists(reading.column->type)
                     ? fl_json_visit(value, add_item, &reading, &reading.unquoted, err)
                     : add_cell(&reading, value, err);
    }
    fl_buffer_free(&reading.unquoted);
    return status == FL_ERR_BAD_SAMPLE ? err->status = FL_ERR_VALUE : status;
}

/* What the type says */

/* A list of integers is either a row of values, such as [0, 1, 0], or the numbers of some classes,
 * such as [3, 7]. */
static fl_status holds_tags(fl_table_labels *reader, const fl_table_column *column, bool *is_tags,
                            fl_error *err)
{
    const fl_source_opts *opts = reader->table->builder->opts;
    *is_tags = column->type == FL_CELLS_TEXTS || column->classes.count > 0 || opts->tag_separator ||
               opts->label_type == FL_LABELS_INTEGER || opts->label_type == FL_LABELS_NAME;
    if (*is_tags || column->type == FL_CELLS_REALS || opts->label_type == FL_LABELS_REAL)
        return FL_OK;
    bool is_binary = true, lengths_differ = false, repeats = false;
    size_t length = 0;
    for (int64_t row = 0, seen = 0; row < reader->table->rows; row++) {
        if (!fl_table_text(column, row).data)
            continue;
        FL_TRY(read_cells(reader, row, err));
        lengths_differ |= seen++ > 0 && cell_count(reader) != length;
        length = cell_count(reader);
        int zeros = 0, ones = 0;
        for (size_t i = 0; i < length; i++) {
            zeros += strcmp(cell_at(reader, i), "0") == 0;
            ones += strcmp(cell_at(reader, i), "1") == 0;
        }
        is_binary &= (size_t)zeros + ones == length;
        repeats |= zeros > 1 || ones > 1;
    }
    *is_tags = lengths_differ && !repeats;
    if (*is_tags || (is_binary && !lengths_differ && length > 1))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "the lists in '%s' could be rows of values or the numbers of classes; set "
                   "source.label_type to real for values, or to integer for a multi-hot row",
                   column->name);
}

static fl_status check_types(const fl_table *table, fl_ints columns, fl_error *err)
{
    for (int i = 0; i < columns.count; i++) {
        const fl_table_column *column = fl_table_column_at(table, columns.at[i]);
        if (column->type == FL_CELLS_JSON)
            return fl_fail(err, FL_ERR_VALUE,
                           "the label column '%s' holds objects, nested lists or values of mixed "
                           "types; name another column, or a key such as %s.KEY, in source.columns",
                           column->name, column->name);
        if (column->type == FL_CELLS_BYTES)
            return fl_fail(
                err, FL_ERR_VALUE,
                "the label column '%s' holds bytes; if they are masks, name it in "
                "source.mask_column, or else choose the image and the label with source.columns",
                column->name);
    }
    return FL_OK;
}

/* CSV is left to be judged by its values, as a list is. So is text, since ids are often read as
 * text. */
static void follow_type(fl_table_labels *reader, const fl_table_column *column, bool is_tags,
                        fl_source_opts *opts)
{
    bool is_text = column->type == FL_CELLS_TEXT || column->type == FL_CELLS_TEXTS;
    bool has_classes = opts->classes.count > 0;
    if (is_text && opts->label_type == FL_LABELS_INTEGER)
        return; /* the texts are numbers, which are not the positions of their categories */
    if (column->classes.count > 0 && opts->label_type != FL_LABELS_REAL) {
        reader->gives_names = !is_text && has_classes && opts->label_type != FL_LABELS_INTEGER;
        if (!has_classes && !(is_text && (opts->tag_separator || opts->label_from != FL_FROM_AUTO)))
            opts->classes = column->classes;
        if (!is_text || opts->label_type == FL_LABELS_AUTO)
            opts->label_type = is_text || reader->gives_names ? FL_LABELS_NAME : FL_LABELS_INTEGER;
    } else if (opts->label_type != FL_LABELS_AUTO || is_text || reader->table->is_csv) {
        return;
    } else if (fl_cells_are_lists(column->type) && !is_tags) {
        opts->label_type = FL_LABELS_REAL;
    } else if (!has_classes) {
        opts->label_type = column->type == FL_CELLS_REAL ? FL_LABELS_REAL : FL_LABELS_INTEGER;
    }
}

/* A blank row needs as many cells as the others have, even if it comes first. */
static fl_status find_width(fl_table_labels *reader, const fl_table_column *column, fl_error *err)
{
    for (int64_t row = 0; row < reader->table->rows && reader->width == 0; row++) {
        if (!fl_table_text(column, row).data)
            continue;
        if (read_cells(reader, row, err) != FL_OK)
            return fl_table_fail_at(reader->table, row, err);
        reader->width = cell_count(reader);
    }
    return FL_OK;
}

static fl_status start_one_column(fl_table_labels *reader, const fl_table_column *column,
                                  fl_error *err)
{
    fl_builder *builder = reader->table->builder;
    fl_source_opts *opts = fl_arena_alloc(&builder->arena, sizeof *opts);
    if (!opts)
        return fl_fail_memory(err);
    bool is_list = fl_cells_are_lists(column->type), is_tags = false;
    if (is_list)
        FL_TRY(holds_tags(reader, column, &is_tags, err));
    *opts = *builder->opts;
    fl_label_type given = opts->label_type;
    follow_type(reader, column, is_tags, opts);
    builder->opts = opts;
    builder->classes = opts->classes;
    FL_TRY(fl_labels_start(&reader->labels, builder, err));
    /* Only a type that the user gave may silence the warnings about numbers. */
    if (opts->label_type != FL_LABELS_NAME)
        opts->label_type = given;
    if (is_tags)
        reader->labels.tag_separator = NO_SEPARATOR;
    return is_list && !is_tags ? find_width(reader, column, err) : FL_OK;
}

fl_status fl_table_labels_start(fl_table_labels *reader, const fl_table *table, fl_ints columns,
                                fl_error *err)
{
    fl_builder *builder = table->builder;
    *reader = (fl_table_labels){.table = table, .columns = columns};
    FL_TRY(check_types(table, columns, err));
    if (columns.count == 1) {
        const fl_table_column *column = fl_table_column_at(table, *columns.at);
        if (column->type != FL_CELLS_NULL || builder->opts->blank_label)
            return start_one_column(reader, column, err);
        fl_log_line(table->log, "%s: the column '%s' has only nulls, so no sample has a label",
                    builder->opts->path, column->name);
        reader->columns.count = 0;
    }
    return fl_labels_start(&reader->labels, builder, err);
}

fl_status fl_table_labels_add_sample(fl_table_labels *reader, int64_t row, const char *name,
                                     fl_error *err)
{
    FL_TRY(read_cells(reader, row, err));
    size_t count = cell_count(reader);
    size_t width = FL_MAX(reader->width, (size_t)reader->table->builder->label_width);
    bool is_blank = count == 0 || (count == 1 && !*cell_at(reader, 0));
    size_t needed = reader->labels.tag_separator ? 1 : width;
    for (const char *blank = ""; is_blank && count < needed; count++)
        FL_TRY(fl_buffer_append(&reader->cells, &blank, sizeof(const char *), err));
    if (width > 0 && count != width)
        return fl_fail(err, FL_ERR_VALUE, "the label has %zu values, but those before it have %zu",
                       count, width);
    fl_texts cells = {(int)count, (const char *const *)reader->cells.data};
    return fl_labels_add_sample(&reader->labels, name, cells, err);
}

void fl_table_labels_free(fl_table_labels *reader)
{
    fl_labels_free(&reader->labels);
    fl_buffer_free(&reader->cells);
    fl_arena_free(&reader->scratch);
}
