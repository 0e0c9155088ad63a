#include "pipeline/dataset/layouts/lists/csv.h"

#include <ctype.h>
#include <string.h>

#include <csv.h>

#include "pipeline/dataset/containers/zip/zip_storage.h"
#include "pipeline/storage/names.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/text.h"

enum { BLOCK_BYTES = 16 << 10, MAX_ROW_BYTES = 1 << 20, MAX_FREE_TEXT_ROW_BYTES = 16 << 20 };

typedef struct {
    const fl_csv_reading *reading;
    fl_buffer text;                          /* the row's cells so far, each ending in a NUL */
    fl_buffer cells;                         /* of char *, into `text` */
    fl_buffer verbatim_text, verbatim_cells; /* the same, never trimmed */
    int64_t row_line, line;
    bool after_return;          /* so that CR LF ends one line, and CR alone does too */
    bool follows_closing_quote; /* only blanks have come since */
    size_t row_bytes;           /* roughly: the blocks read since a row ended */
    int64_t rows;
    fl_status status;
    fl_error *err;
} table;

static bool is_over(const table *t)
{
    return t->status != FL_OK || (t->reading->max_rows > 0 && t->rows >= t->reading->max_rows);
}

static void on_cell(void *cell, size_t length, void *context)
{
    table *t = context;
    if (is_over(t))
        return;
    t->after_return = false;
    for (const char *at = cell; (at = strchr(at, '\n')); at++)
        t->line++;
    t->status = fl_buffer_append(&t->text, cell, length + 1, t->err);
}

static char *cell_after(char *cell)
{
    return cell + strlen(cell) + 1;
}

/* Puts back the spaces at which the leading path was split. */
static void rejoin_path(fl_buffer *text)
{
    char *start = (char *)text->data, *end = start + text->size, *last = start;
    while (last < end && !fl_name_is_image(last))
        last = cell_after(last);
    for (char *at = start; last < end && at < last; at++)
        if (*at == '\0')
            *at = ' ';
}

static fl_status keep_verbatim(table *t, fl_texts *cells, fl_error *err)
{
    t->verbatim_text.size = t->verbatim_cells.size = 0;
    FL_TRY(fl_buffer_append(&t->verbatim_text, t->text.data, t->text.size, err));
    char *start = (char *)t->verbatim_text.data;
    for (char *cell = start; cell < start + t->text.size; cell = cell_after(cell))
        if (*cell || t->reading->delimiter != ' ')
            FL_TRY(fl_buffer_append(&t->verbatim_cells, &cell, sizeof cell, err));
    *cells = (fl_texts){(int)(t->verbatim_cells.size / sizeof(char *)),
                        (const char *const *)t->verbatim_cells.data};
    return FL_OK;
}

static fl_status visit_row(table *t)
{
    bool by_spaces = t->reading->delimiter == ' ';
    if (by_spaces && t->reading->path_leads)
        rejoin_path(&t->text);
    fl_csv_row row = {.line = t->row_line};
    if (t->reading->has_free_text)
        FL_TRY(keep_verbatim(t, &row.verbatim, t->err));
    int count = 0, filled = 0;
    t->cells.size = 0;
    for (char *cell = (char *)t->text.data, *end = cell + t->text.size, *next; cell < end;
         cell = next) {
        next = cell_after(cell);
        bool is_gap = !*cell;
        cell = fl_text_trim(cell);
        if (by_spaces && (t->reading->has_free_text ? is_gap : !*cell))
            continue;
        FL_TRY(fl_buffer_append(&t->cells, &cell, sizeof cell, t->err));
        count++;
        filled = *cell ? count : filled;
    }
    if (filled == 0)
        return FL_OK;
    t->rows++;
    row.written = count;
    row.cells = (fl_texts){filled, (const char *const *)t->cells.data};
    if (t->reading->visit(t->reading->context, &row, t->err) != FL_OK)
        return fl_error_context(t->err, "line %lld", (long long)row.line);
    return FL_OK;
}

static void on_row_end(int terminator, void *context)
{
    table *t = context;
    if (!is_over(t) && t->text.size > 0 && t->row_line >= t->reading->first_line)
        t->status = visit_row(t);
    t->line += !(terminator == '\n' && t->after_return);
    t->after_return = terminator == '\r';
    t->row_line = t->line;
    t->text.size = t->row_bytes = 0;
}

static size_t max_row_bytes(const table *t)
{
    return t->reading->has_free_text ? MAX_FREE_TEXT_ROW_BYTES : MAX_ROW_BYTES;
}

static int is_never_blank(unsigned char byte)
{
    (void)byte;
    return 0;
}

static bool has_only_blanks(const struct csv_parser *parser)
{
    for (size_t i = 0; i < parser->entry_pos; i++)
        if (!isblank(parser->entry_buf[i]))
            return false;
    return true;
}

static fl_status refuse_text_after_quote(const table *t)
{
    return fl_fail(t->err, FL_ERR_VALUE,
                   "line %lld: text follows a cell's closing quote; put the whole cell in quotes, "
                   "and double the quotes inside it",
                   (long long)t->row_line);
}

/* libcsv's strict mode also stops at what is harmless: a quote inside a cell that has no others, as
 * in 5" nail, and blanks around a quoted cell. This takes the byte at which it stopped. */
static fl_status pass_byte(table *t, struct csv_parser *parser, char byte)
{
    t->follows_closing_quote = parser->quoted && isblank((unsigned char)byte);
    if (t->follows_closing_quote)
        return FL_OK;
    if (parser->quoted && t->row_line >= t->reading->first_line)
        return refuse_text_after_quote(t);
    int strict = csv_get_opts(parser);
    csv_set_opts(parser, strict & ~CSV_STRICT);
    if (!parser->quoted && has_only_blanks(parser))
        csv_fini(parser, NULL, NULL, NULL); /* drops them, so that the quote opens the cell */
    size_t taken = csv_parse(parser, &byte, 1, on_cell, on_row_end, t);
    csv_set_opts(parser, strict);
    return taken == 1 ? FL_OK : fl_fail_memory(t->err);
}

static fl_status parse_strictly(table *t, struct csv_parser *parser, const char *at, size_t size)
{
    for (const char *end = at + size; at < end && !is_over(t); at++) {
        /* Without the blank between them, the parser would take two quotes for a doubled one. */
        if (t->follows_closing_quote && *at == '"')
            return refuse_text_after_quote(t);
        t->follows_closing_quote = false;
        at += csv_parse(parser, at, end - at, on_cell, on_row_end, t);
        if (at == end || is_over(t))
            break;
        FL_TRY(csv_error(parser) == CSV_EPARSE ? pass_byte(t, parser, *at)
                                               : fl_fail_memory(t->err));
    }
    return FL_OK;
}

static fl_status refuse_open_quote(const table *t)
{
    return fl_fail(t->err, FL_ERR_VALUE,
                   "line %lld: a quote is not closed, or the row is longer than %zu bytes",
                   (long long)t->row_line, max_row_bytes(t));
}

static fl_status parse_block(table *t, struct csv_parser *parser, char *block, size_t size)
{
    if (memchr(block, '\0', size))
        return fl_fail(t->err, FL_ERR_VALUE,
                       "not a plain text file; if it is a list in UTF-16 or a workbook, save it as "
                       "CSV in UTF-8");
    if (t->reading->delimiter == ' ')
        for (char *tab = block; (tab = memchr(tab, '\t', block + size - tab));)
            *tab = ' ';
    t->row_bytes += size;
    if (t->reading->has_free_text)
        FL_TRY(parse_strictly(t, parser, block, size));
    else if (csv_parse(parser, block, size, on_cell, on_row_end, t) != size)
        return fl_fail_memory(t->err);
    return t->row_bytes > max_row_bytes(t) ? refuse_open_quote(t) : t->status;
}

static fl_status parse_file(table *t, struct csv_parser *parser, fl_object file)
{
    char block[BLOCK_BYTES];
    size_t size = sizeof block;
    for (int64_t offset = 0; size == sizeof block && !is_over(t); offset += (int64_t)size) {
        FL_TRY(fl_object_read(file, offset, block, sizeof block, &size, t->err));
        size_t start = offset == 0 ? fl_text_mark_length(block, size) : 0;
        FL_TRY(parse_block(t, parser, block + start, size - start));
    }
    /* Strict only now: a quote inside a cell is harmless, but one left open has swallowed rows. */
    csv_set_opts(parser, csv_get_opts(parser) | CSV_STRICT | CSV_STRICT_FINI);
    if (!is_over(t) && csv_fini(parser, on_cell, on_row_end, t) != 0)
        return refuse_open_quote(t);
    return t->status;
}

static fl_status read_text(const fl_storage *storage, const char *path,
                           const fl_csv_reading *reading, fl_error *err)
{
    fl_object_info info;
    fl_object file;
    if (fl_storage_describe(storage, path, &info, err) == FL_OK && info.kind != FL_OBJECT_FILE)
        return fl_fail(err, FL_ERR_VALUE, "not a regular file");
    if (fl_storage_open(storage, path, &file, err) != FL_OK)
        return err->status = err->status == FL_ERR_MISSING ? FL_ERR_VALUE : err->status;
    struct csv_parser parser;
    csv_init(&parser, CSV_APPEND_NULL | CSV_REPALL_NL | (reading->has_free_text ? CSV_STRICT : 0));
    if (reading->has_free_text && !reading->is_padded)
        csv_set_space_func(&parser, is_never_blank);
    csv_set_delim(&parser, reading->delimiter);
    /* libcsv grows a cell by this much at a time, so its default makes a long one quadratic. */
    csv_set_blk_size(&parser, MAX_FREE_TEXT_ROW_BYTES / 64);
    table t = {.reading = reading, .row_line = 1, .line = 1, .err = err};
    fl_status status = parse_file(&t, &parser, file);
    csv_free(&parser);
    fl_object_close(file);
    fl_buffer_free(&t.text);
    fl_buffer_free(&t.cells);
    fl_buffer_free(&t.verbatim_text);
    fl_buffer_free(&t.verbatim_cells);
    return status;
}

fl_status fl_csv_separator(const char *option, const char *text, char *separator, fl_error *err)
{
    static const char *const names[] = {"tab", "comma", "semicolon", "space", NULL};
    int named = strcmp(text, "\\t") == 0 ? 0 : fl_text_find(text, names);
    if (named < 0 && (strlen(text) != 1 || strchr("\"\r\n", *text)))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.%s is '%s', not one character or tab, comma, semicolon or space",
                       option, text);
    *separator = *(named < 0 ? text : &FL_LIST_DELIMITERS[named]);
    return FL_OK;
}

/* A class file is read with the recipe, before any zip file that it lies in has been opened. */
fl_status fl_csv_read(const fl_storage *storage, const char *path, const fl_csv_reading *reading,
                      fl_error *err)
{
    bool is_in_zip;
    FL_TRY(fl_zip_is_on_path(storage, path, &is_in_zip, err));
    if (!is_in_zip)
        return read_text(storage, path, reading, err);
    fl_zip_storage zips;
    fl_zip_storage_init(&zips, storage, path);
    fl_status status = read_text(&zips.storage, path, reading, err);
    fl_zip_storage_free(&zips);
    return status;
}

fl_status fl_csv_check_one_line(const char *cell, fl_error *err)
{
    if (strpbrk(cell, "\r\n"))
        return fl_fail(err, FL_ERR_VALUE, "a cell runs over several lines; a quote may be stray");
    return FL_OK;
}

typedef struct {
    fl_arena *arena;
    fl_buffer texts; /* of const char * */
} line_list;

static fl_status keep_line(void *context, const fl_csv_row *row, fl_error *err)
{
    line_list *list = context;
    if (row->cells.count > 1)
        return fl_fail(err, FL_ERR_VALUE, "a tab separates several cells, but a line is one name");
    FL_TRY(fl_csv_check_one_line(row->cells.at[0], err));
    const char *text = fl_arena_text(list->arena, row->cells.at[0], strlen(row->cells.at[0]));
    return text ? fl_buffer_append(&list->texts, &text, sizeof text, err) : fl_fail_memory(err);
}

static fl_status copy_lines(const line_list *list, fl_texts *lines, fl_error *err)
{
    if (list->texts.size == 0)
        return fl_fail(err, FL_ERR_VALUE, "the file is empty");
    void *texts = fl_arena_alloc(list->arena, list->texts.size);
    if (!texts)
        return fl_fail_memory(err);
    *lines = (fl_texts){(int)(list->texts.size / sizeof(char *)),
                        memcpy(texts, list->texts.data, list->texts.size)};
    return FL_OK;
}

fl_status fl_csv_read_lines(const char *path, fl_arena *arena, fl_texts *lines, fl_error *err)
{
    line_list list = {arena};
    /* Not a comma, which names such as "tench, Tinca tinca" hold. */
    fl_csv_reading reading = {.delimiter = '\t', .visit = keep_line, .context = &list};
    fl_status status = fl_csv_read(NULL, path, &reading, err);
    if (status == FL_OK)
        status = copy_lines(&list, lines, err);
    fl_buffer_free(&list.texts);
    return status;
}

bool fl_csv_header_is_padded(const fl_csv_row *header)
{
    for (int i = 0; header && i < header->verbatim.count; i++) {
        const char *heading = header->verbatim.at[i];
        if (*heading && (*heading == ' ' || heading[strlen(heading) - 1] == ' '))
            return true;
    }
    return false;
}
