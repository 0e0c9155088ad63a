#include "pipeline/dataset/layouts/class_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

#define DIGITS "0123456789"

/* A name on each line */

static bool starts_with_number(const char *line)
{
    size_t digits = strspn(line, DIGITS);
    return digits > 0 && line[digits] && strchr(",; ", line[digits]);
}

static bool ends_with_number(const char *line)
{
    const char *end = line + strlen(line), *at = end;
    while (at > line && strchr(DIGITS, at[-1]))
        at--;
    return at < end && at > line && strchr(",; ", at[-1]);
}

/* If every line has a number and then a name, or a name and then a number, gives the value of
 * `source.class_columns` that reads them. Otherwise NULL. */
static const char *numbered_columns(fl_texts lines)
{
    bool all_start = lines.count > 1, all_end = lines.count > 1;
    for (int i = 0; i < lines.count; i++) {
        all_start &= starts_with_number(lines.at[i]);
        all_end &= ends_with_number(lines.at[i]);
    }
    return all_start ? "[1, 2]" : all_end ? "[2, 1]" : NULL;
}

/* A header would become class 0, and shift every name. It is known by numbered rows below it that
 * have its separator, which a first class such as background has not. */
static fl_status refuse_header(fl_texts lines, fl_error *err)
{
    fl_texts rows = {lines.count - 1, lines.at + 1};
    const char *top = lines.at[0], *mark = strpbrk(top, ",;");
    if (!mark || !numbered_columns(rows) || numbered_columns(lines))
        return FL_OK;
    for (int i = 0; i < rows.count; i++)
        if (!strchr(rows.at[i], *mark))
            return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "its first line, '%.200s', looks like a table's header, but each line is taken "
                   "for one name; give the headings of the ids and of the names in "
                   "source.class_columns, such as [id, name], or set that to line",
                   top);
}

static bool has_heading(const char *line)
{
    for (size_t length; *line; line += length + (line[length] != '\0')) {
        char cell[64];
        length = strcspn(line, ",;");
        snprintf(cell, sizeof cell, "%.*s", (int)length, line);
        if (fl_list_is_label_heading(cell))
            return true;
    }
    return false;
}

void fl_class_file_warn(const fl_source_opts *opts, const fl_log *log)
{
    if (!opts->class_file || opts->class_columns.count > 0)
        return;
    const char *top = opts->classes.at[0], *columns = numbered_columns(opts->classes);
    if (has_heading(top))
        fl_log_warning(log,
                       "%s: its first line, '%.200s', is class 0, though it looks like a header; "
                       "name the headings in source.class_columns, or set that to line",
                       opts->class_file, top);
    else if (columns)
        fl_log_warning(
            log,
            "%s: a line such as '%.200s' is taken for one name, and its position for the "
            "label; if the numbers are ids, set source.class_columns to %s, or else to "
            "line",
            opts->class_file, top, columns);
}

static fl_status check_top_line(void *context, const fl_csv_row *row, fl_error *err)
{
    (void)context;
    const char *top = row->cells.at[0];
    /* Its opening bracket would become class 0. */
    if (*top == '{' || (*top == '[' && (!top[1] || strchr("\"'{", top[1]))))
        return fl_fail(err, FL_ERR_VALUE,
                       "it looks like JSON; write a name on each line, or list the names in "
                       "source.classes itself");
    if (row->cells.count > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "a tab separates several cells, but a line is one name; for a table, give "
                       "source.class_columns");
    return FL_OK;
}

static fl_status read_names(const char *path, fl_source_opts *opts, fl_arena *arena, fl_error *err)
{
    if (opts->class_columns.count > 0)
        return fl_csv_read_lines(path, arena, &opts->classes, err);
    fl_csv_reading top = {.delimiter = '\t', .max_rows = 1, .visit = check_top_line};
    FL_TRY(fl_csv_read(NULL, path, &top, err));
    FL_TRY(fl_csv_read_lines(path, arena, &opts->classes, err));
    return refuse_header(opts->classes, err);
}

/* A table */

typedef struct {
    const char *id, *name;
    int64_t number; /* the id's value, or -1 */
} class_row;

typedef struct {
    fl_texts wanted; /* source.class_columns */
    char delimiter;
    int id_column, name_column; /* the first is -1 without ids */
    int width;                  /* of the first row; 0 before it */
    fl_buffer rows;             /* of class_row */
    fl_arena *arena;
} class_table;

/* Finds the columns. The row is a header if it has a heading that is wanted. */
static fl_status read_top_row(class_table *table, const fl_csv_row *row, bool *is_header,
                              fl_error *err)
{
    int columns[2] = {0};
    table->width = row->cells.count;
    for (int i = 0; i < table->wanted.count; i++) {
        const char *wanted = table->wanted.at[i];
        bool is_heading = fl_list_find_column(NULL, wanted) < 0;
        columns[i] = fl_list_find_column(is_heading ? row : NULL, wanted);
        *is_header |= is_heading;
        if (columns[i] < 0 || columns[i] >= row->cells.count)
            return fl_fail(err, FL_ERR_VALUE,
                           "source.class_columns names '%s', but the first row has no such %s",
                           wanted, is_heading ? "heading" : "column");
    }
    table->id_column = table->wanted.count == 2 ? columns[0] : -1;
    table->name_column = columns[table->wanted.count - 1];
    if (table->id_column == table->name_column)
        return fl_fail(err, FL_ERR_VALUE, "source.class_columns names one column twice");
    /* Between spaces, the ids come before or after a name of any number of words. */
    if (table->delimiter == ' ' && FL_MAX(table->id_column, table->name_column) > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "with spaces between them, there can be only two columns");
    const char *name = row->cells.at[table->name_column];
    const char *id = table->id_column >= 0 ? row->cells.at[table->id_column] : name;
    if (!*is_header && fl_list_is_label_heading(name) && fl_list_is_label_heading(id))
        return fl_fail(err, FL_ERR_VALUE,
                       "'%s' looks like a heading; give source.class_columns by heading", name);
    return FL_OK;
}

static fl_status add_row(void *context, const fl_csv_row *row, fl_error *err)
{
    class_table *table = context;
    bool is_header = false, by_spaces = table->delimiter == ' ';
    if (table->width == 0)
        FL_TRY(read_top_row(table, row, &is_header, err));
    if (is_header)
        return FL_OK;
    int count = row->cells.count, id_column = table->id_column, words = 1;
    if (count <= FL_MAX(id_column, table->name_column) || (!by_spaces && count > table->width))
        return fl_fail(err, FL_ERR_VALUE, "the row has %d cell%s, unlike the first", count,
                       count == 1 ? "" : "s");
    if (by_spaces && table->width > 1) {
        words = count - 1;
        id_column = id_column > 0 ? count - 1 : id_column;
    }
    const char *id = id_column >= 0 ? row->cells.at[id_column] : "";
    class_row added = {.id = fl_arena_text(table->arena, id, strlen(id)),
                       .name = fl_texts_join((fl_texts){words, row->cells.at + table->name_column},
                                             " ", table->arena)};
    if (!added.id || !added.name)
        return fl_fail_memory(err);
    FL_TRY(fl_csv_check_one_line(added.id, err));
    FL_TRY(fl_csv_check_one_line(added.name, err));
    if (!*added.name || (id_column >= 0 && !*id))
        return fl_fail(err, FL_ERR_VALUE, "a class's %s is empty", *added.name ? "id" : "name");
    /* In "n01440764 tench, Tinca tinca" the comma belongs to the name. */
    if (table->delimiter != '\t' && strchr(id, ' '))
        return fl_fail(err, FL_ERR_VALUE, "the id '%.200s' has a space", id);
    if (!fl_text_to_count(id, &added.number))
        added.number = -1;
    return fl_buffer_append(&table->rows, &added, sizeof added, err);
}

static fl_status read_rows_by(char delimiter, const char *path, class_table *table, fl_error *err)
{
    table->delimiter = delimiter;
    table->width = 0;
    table->rows.size = 0;
    fl_csv_reading reading = {.delimiter = delimiter, .visit = add_row, .context = table};
    return fl_csv_read(NULL, path, &reading, err);
}

/* Takes the first delimiter that splits and reads every row, or else reads a single column.
 * Otherwise the error is that of the delimiter which got furthest. */
static fl_status read_rows(const char *path, class_table *table, fl_error *err)
{
    size_t furthest = 0;
    fl_error failure = {0};
    for (const char *delimiter = FL_LIST_DELIMITERS; *delimiter; delimiter++) {
        fl_status status = read_rows_by(*delimiter, path, table, err);
        if (status != FL_ERR_VALUE && (status != FL_OK || table->width != 1))
            return status;
        size_t progress = table->width > 1 ? table->rows.size + 1 : 0;
        if (status != FL_OK && (failure.status == FL_OK || progress > furthest)) {
            failure = *err;
            furthest = progress;
        }
    }
    fl_status status = read_rows_by('\t', path, table, err);
    if (status == FL_ERR_VALUE && furthest > 0)
        *err = failure;
    return status;
}

static int compare_ids(const void *left, const void *right)
{
    const class_row *a = left, *b = right;
    return a->number >= 0 && b->number >= 0   ? FL_COMPARE(a->number, b->number)
           : a->number >= 0 || b->number >= 0 ? (a->number < 0) - (b->number < 0)
                                              : strcmp(a->id, b->id);
}

static fl_status keep_rows(class_table *table, fl_source_opts *opts, fl_error *err)
{
    class_row *rows = (class_row *)table->rows.data;
    int count = (int)(table->rows.size / sizeof *rows), numbers = 0;
    if (count == 0)
        return fl_fail(err, FL_ERR_VALUE, "the file has no classes");
    for (int i = 0; i < count; i++)
        numbers += rows[i].number >= 0;
    if (count > 1 && numbers == count - 1 && rows[0].number < 0 && !strpbrk(rows[0].id, DIGITS))
        return fl_fail(err, FL_ERR_VALUE,
                       "'%.200s' is the only id that is no number, and looks like a heading; give "
                       "source.class_columns by heading",
                       rows[0].id);
    const char **names = fl_arena_alloc(table->arena, 2 * (size_t)count * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    if (numbers == count)
        qsort(rows, count, sizeof *rows, compare_ids);
    for (int i = 0; i < count; i++) {
        names[i] = rows[i].name;
        names[count + i] = rows[i].id;
    }
    opts->classes = (fl_texts){count, names};
    if (table->id_column < 0)
        return FL_OK;
    opts->class_ids = (fl_texts){count, names + count};
    qsort(rows, count, sizeof *rows, compare_ids);
    for (int i = 1; i < count; i++)
        if (compare_ids(&rows[i - 1], &rows[i]) == 0)
            return fl_fail(err, FL_ERR_VALUE, "two classes have the id '%.200s'", rows[i].id);
    return FL_OK;
}

fl_status fl_class_file_read(const char *path, fl_source_opts *opts, fl_arena *arena, fl_error *err)
{
    fl_texts wanted = opts->class_columns;
    if (wanted.count == 0 || (wanted.count == 1 && strcmp(wanted.at[0], "line") == 0))
        return read_names(path, opts, arena, err);
    class_table table = {.wanted = wanted, .arena = arena};
    fl_status status = read_rows(path, &table, err);
    if (status == FL_OK)
        status = keep_rows(&table, opts, err);
    fl_buffer_free(&table.rows);
    return status;
}
