/* Tables that are written as text: JSON Lines, and CSV with a header. They state no types, so a
 * column gets the narrowest one that all its values have. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/dataset/layouts/tables/table.h"
#include "pipeline/support/text.h"
#include "stages/fields/field.h"
#include "stages/fields/json_key.h"
#include "stages/fields/text_list.h"

enum { BLOCK_BYTES = 1 << 20, MAX_LINE_BYTES = 64 << 20, LONGEST_NUMBER = 64 };

static fl_cell_type common_type(fl_cell_type a, fl_cell_type b)
{
    fl_cell_type narrow = FL_MIN(a, b), wide = FL_MAX(a, b);
    if (narrow == FL_CELLS_NULL || wide <= FL_CELLS_TEXT || narrow == wide)
        return wide;
    /* An empty list counts as one of integers. */
    return narrow == FL_CELLS_INTEGERS && fl_cells_are_lists(wide) ? wide : FL_CELLS_JSON;
}

/* Of a value without quotes; FL_CELLS_TEXT if it is no number or truth value. */
static fl_cell_type scalar_type(fl_bytes value)
{
    char text[LONGEST_NUMBER], *rest;
    if (value.size == 0 || value.size >= sizeof text)
        return FL_CELLS_TEXT;
    *(char *)mempcpy(text, value.data, value.size) = '\0';
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return FL_CELLS_BOOLEAN;
    const char *digits = text + (*text == '-');
    size_t count = strspn(digits, "0123456789");
    if (*digits == '0' && count > 1)
        return FL_CELLS_TEXT; /* an id, which would lose its zeros */
    if (count > 0 && digits + count == text + value.size)
        return FL_CELLS_INTEGER;
    (void)strtod(text, &rest);
    return rest == text + value.size && !strpbrk(text, "xX") ? FL_CELLS_REAL : FL_CELLS_TEXT;
}

/* Starts at `expected`, since rows mostly have their keys in the same order. */
static fl_status find_column(fl_table *table, fl_bytes name, int *expected, fl_error *err)
{
    int count = fl_table_column_count(table);
    if (memchr(name.data, '\0', name.size))
        return fl_fail(err, FL_ERR_VALUE, "a column's name holds a NUL");
    for (int i = 0; i < count; i++) {
        int position = (*expected + i) % count;
        const char *known = fl_table_column_at(table, position)->name;
        if (strncmp(known, (const char *)name.data, name.size) == 0 && !known[name.size]) {
            *expected = position;
            return FL_OK;
        }
    }
    *expected = count;
    return fl_table_add_column(table, name, &(fl_table_column *){0}, err);
}

/* In the row that is being read. */
static fl_status set_cell(fl_table *table, int position, fl_bytes value, fl_cell_type type,
                          fl_error *err)
{
    fl_table_column *column = fl_table_column_at(table, position);
    if (column->cells.ends.size > table->rows * sizeof(uint64_t))
        return fl_fail(err, FL_ERR_VALUE, "'%s' is given twice", column->name);
    FL_TRY(fl_table_pad_texts(column, table->rows, err));
    column->type = common_type(column->type, type);
    return fl_column_builder_add_bytes(&column->cells, value, err);
}

/* JSON Lines */

typedef struct {
    fl_table *table;
    int next_column;
    int64_t line;
    fl_cell_type item_type; /* of the list that is being looked at */
    fl_buffer pending, scratch;
} json_reader;

/* Of any value but a list. */
static fl_status type_of_json(fl_bytes value, fl_cell_type *type, fl_error *err)
{
    *type = fl_json_is_null(value)      ? FL_CELLS_NULL
            : strchr("[{", *value.data) ? FL_CELLS_JSON
                                        : scalar_type(value);
    if (*type == FL_CELLS_TEXT && *value.data != '"')
        return fl_fail(err, FL_ERR_VALUE, "%.*s is no JSON value; text needs double quotes",
                       (int)FL_MIN(value.size, 40), (const char *)value.data);
    return FL_OK;
}

static fl_status note_item(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)key;
    json_reader *reader = context;
    fl_cell_type type;
    FL_TRY(type_of_json(value, &type, err));
    reader->item_type = common_type(reader->item_type, type);
    return FL_OK;
}

static fl_status add_member(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    static const fl_cell_type list_types[] = {
        [FL_CELLS_NULL] = FL_CELLS_INTEGERS,    [FL_CELLS_BOOLEAN] = FL_CELLS_INTEGERS,
        [FL_CELLS_INTEGER] = FL_CELLS_INTEGERS, [FL_CELLS_REAL] = FL_CELLS_REALS,
        [FL_CELLS_TEXT] = FL_CELLS_TEXTS,       [FL_CELLS_JSON] = FL_CELLS_JSON,
    };
    json_reader *reader = context;
    FL_TRY(find_column(reader->table, key, &reader->next_column, err));
    fl_cell_type type;
    FL_TRY(type_of_json(value, &type, err));
    if (*value.data == '[') {
        reader->item_type = FL_CELLS_NULL;
        FL_TRY(fl_json_visit(value, note_item, reader, &reader->scratch, err));
        type = list_types[reader->item_type];
        FL_TRY(fl_text_list_mark(&value, &reader->scratch, err));
    } else if (type == FL_CELLS_TEXT) {
        FL_TRY(fl_json_unquote(&value, &reader->scratch, err));
    }
    return set_cell(reader->table, reader->next_column++,
                    type == FL_CELLS_NULL ? (fl_bytes){0} : value, type, err);
}

static fl_status add_line(json_reader *reader, const char *start, const char *end, fl_error *err)
{
    reader->line++;
    start += fl_text_mark_length(start, end - start); /* also where two files were joined */
    while (start < end && (*start == ' ' || *start == '\t'))
        start++;
    if (start == end)
        return FL_OK;
    fl_status status = FL_ERR_BAD_SAMPLE;
    fl_bytes line = {(const uint8_t *)start, (size_t)(end - start)};
    if (memchr(start, '\0', line.size) || line.data[0] >= 0xfe)
        fl_error_set(err, status, "not plain text; if it is in UTF-16, save it in UTF-8");
    else if (*start != '{')
        fl_error_set(err, status, "it does not start with {");
    else
        status = fl_json_visit(line, add_member, reader, &reader->scratch, err);
    reader->table->rows++;
    if (status == FL_ERR_BAD_SAMPLE) {
        err->status = FL_ERR_VALUE;
        fl_error_append(err, "; JSON Lines has one whole object on each line");
    }
    return status == FL_OK ? FL_OK : fl_error_context(err, "line %lld", (long long)reader->line);
}

/* Takes the whole lines off `pending`, whose bytes before `searched` have no line end. */
static fl_status add_whole_lines(json_reader *reader, size_t searched, fl_error *err)
{
    char *text = (char *)reader->pending.data, *start = text, *end = text + reader->pending.size;
    /* The last byte waits for the next block, in case it is the first half of CR LF. */
    for (char *at = text + searched; at + 1 < end; at++)
        if (*at == '\n' || *at == '\r') {
            FL_TRY(add_line(reader, start, at, err));
            at += at[0] == '\r' && at[1] == '\n';
            start = at + 1;
        }
    reader->pending.size = (size_t)(end - start);
    memmove(text, start, reader->pending.size);
    if (reader->pending.size > MAX_LINE_BYTES)
        return fl_fail(err, FL_ERR_VALUE, "line %lld is over the limit of %d MiB",
                       (long long)reader->line + 1, MAX_LINE_BYTES >> 20);
    return FL_OK;
}

static fl_status read_lines(json_reader *reader, fl_object file, fl_buffer *block, fl_error *err)
{
    FL_TRY(fl_buffer_resize(block, BLOCK_BYTES, err));
    size_t size = BLOCK_BYTES;
    for (int64_t offset = 0; size == BLOCK_BYTES; offset += BLOCK_BYTES) {
        size_t searched = FL_MAX(reader->pending.size, 1) - 1;
        FL_TRY(fl_object_read(file, offset, block->data, BLOCK_BYTES, &size, err));
        FL_TRY(fl_buffer_append(&reader->pending, block->data, size, err));
        if (size < BLOCK_BYTES)
            FL_TRY(fl_buffer_append(&reader->pending, "\n\n", 2, err));
        FL_TRY(add_whole_lines(reader, searched, err));
    }
    return FL_OK;
}

fl_status fl_table_read_json_lines(fl_table *table, const char *path, fl_error *err)
{
    fl_object file;
    FL_TRY(fl_storage_open(table->builder->opts->storage, path, &file, err));
    json_reader reader = {.table = table};
    fl_buffer block = {0};
    fl_status status = read_lines(&reader, file, &block, err);
    fl_buffer_free(&block);
    fl_buffer_free(&reader.pending);
    fl_buffer_free(&reader.scratch);
    fl_object_close(file);
    return status;
}

/* CSV */

typedef struct {
    fl_table *table;
    const char *heading;
    bool has_heading, is_padded;
    fl_buffer columns; /* of int: each cell's column in the table, or -1 if it has no heading */
    fl_buffer are_free_text; /* of bool, for each cell */
} csv_reader;

static fl_status look_for_heading(void *context, const fl_csv_row *row, fl_error *err)
{
    (void)err;
    csv_reader *reader = context;
    for (int i = 0; i < row->cells.count; i++)
        reader->has_heading |=
            reader->heading ? strcmp(row->cells.at[i], reader->heading) == 0 : i > 0;
    return FL_OK;
}

static fl_status look_for_padding(void *context, const fl_csv_row *row, fl_error *err)
{
    (void)err;
    ((csv_reader *)context)->is_padded = fl_csv_header_is_padded(row);
    return FL_OK;
}

/* Whether the recipe takes the column only as a text. Its cells then stay as they were typed, as a
 * label list's do, and an empty one is an empty text. */
static bool is_free_text(const fl_source_opts *opts, const char *heading)
{
    bool is_text = false;
    for (const fl_field_opts *f = opts->fields; f < opts->fields + opts->field_count; f++) {
        if (strcasecmp(f->from, heading) != 0)
            continue;
        if (!fl_declarable_field_types[f->type]->chooses_text)
            return false;
        is_text = true;
    }
    for (int i = 0; i < opts->columns.count; i++)
        is_text &= strcasecmp(opts->columns.at[i], heading) != 0;
    return is_text && !fl_list_is_path_heading(heading) && !fl_list_is_label_heading(heading);
}

static fl_status add_headings(csv_reader *reader, fl_texts headings, fl_error *err)
{
    for (int i = 0; i < headings.count; i++) {
        fl_bytes name = {(const uint8_t *)headings.at[i], strlen(headings.at[i])};
        int column = name.size > 0 ? 0 : -1;
        if (column == 0)
            FL_TRY(find_column(reader->table, name, &column, err));
        FL_TRY(fl_buffer_append(&reader->columns, &column, sizeof column, err));
        bool is_text = is_free_text(reader->table->builder->opts, headings.at[i]);
        FL_TRY(fl_buffer_append(&reader->are_free_text, &is_text, sizeof is_text, err));
    }
    return FL_OK;
}

static fl_status add_csv_row(void *context, const fl_csv_row *row, fl_error *err)
{
    csv_reader *reader = context;
    const int *columns = (const int *)reader->columns.data;
    int width = (int)(reader->columns.size / sizeof *columns);
    if (width == 0)
        return add_headings(reader, row->cells, err);
    if (row->cells.count > width)
        return fl_fail(err, FL_ERR_VALUE,
                       "the row has %d cells under %d headings; one may need quotes",
                       row->cells.count, width);
    for (int i = 0; i < FL_MIN(row->written, width); i++) {
        fl_bytes value = {(const uint8_t *)row->cells.at[i], strlen(row->cells.at[i])};
        fl_cell_type type = value.size > 0 ? scalar_type(value) : FL_CELLS_NULL;
        if (((const bool *)reader->are_free_text.data)[i] && i < row->verbatim.count)
            value = (fl_bytes){(const uint8_t *)row->verbatim.at[i], strlen(row->verbatim.at[i])};
        else if (value.size == 0)
            value = (fl_bytes){0};
        if (columns[i] >= 0 && (value.data || i < row->cells.count))
            FL_TRY(set_cell(reader->table, columns[i], value, type, err));
    }
    reader->table->rows++;
    return FL_OK;
}

fl_status fl_table_read_csv(fl_table *table, const char *path, const char *heading, fl_error *err)
{
    const fl_source_opts *opts = table->builder->opts;
    const fl_storage *storage = opts->storage;
    csv_reader reader = {.table = table, .heading = heading};
    table->is_csv = true;
    fl_csv_reading reading = {.first_line = opts->skip_rows + INT64_C(1),
                              .max_rows = 1,
                              .visit = look_for_heading,
                              .context = &reader};
    char given[2] = "";
    if (opts->delimiter)
        FL_TRY(fl_csv_separator("delimiter", opts->delimiter, given, err));
    for (const char *delimiter = *given ? given : ",;\t"; *delimiter && !reader.has_heading;
         delimiter++) {
        reading.delimiter = *delimiter;
        FL_TRY(fl_csv_read(storage, path, &reading, err));
    }
    if (!reader.has_heading && !heading)
        return fl_fail(err, FL_ERR_VALUE,
                       "its first row lacks the columns' headings; source.skip_rows passes over "
                       "lines above them");
    if (!reader.has_heading)
        return fl_fail(err, FL_ERR_VALUE, "its first row lacks the heading %s", heading);
    reading.has_free_text = true;
    reading.visit = look_for_padding;
    FL_TRY(fl_csv_read(storage, path, &reading, err));
    reading.is_padded = reader.is_padded;
    reading.max_rows = 0;
    reading.visit = add_csv_row;
    fl_status status = fl_csv_read(storage, path, &reading, err);
    fl_buffer_free(&reader.columns);
    fl_buffer_free(&reader.are_free_text);
    return status;
}
