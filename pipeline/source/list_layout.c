#include "pipeline/source/list_layout.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/source/labels.h"
#include "pipeline/support/text.h"

enum { HEAD_ROWS = 100 };

/* A space comes last because the others' cells may hold spaces. */
static const char delimiters[] = "\t,; ";

/* The list's first rows, as one delimiter splits them. */
typedef struct {
    const fl_listing *listing;
    fl_arena *arena;
    fl_table_reading reading;
    fl_row rows[HEAD_ROWS];
    int count;
    int first; /* the first row of data, or `count` */
    int path_column;
    bool names_images;
    fl_error fault; /* that ended the reading, if any */
} head;

fl_status fl_list_sample_name(const fl_source_opts *opts, const char *cell, char name[PATH_MAX],
                              fl_error *err)
{
    static const char slot[] = "{id}";
    size_t used = 0;
    for (const char *rest = opts->pattern ? opts->pattern : slot; *rest;) {
        bool is_slot = strncmp(rest, slot, strlen(slot)) == 0;
        size_t length = is_slot ? strlen(cell) : 1;
        if (used + length >= PATH_MAX)
            return fl_fail(err, FL_ERR_VALUE, "the path is over %d bytes long", PATH_MAX - 1);
        memcpy(name + used, is_slot ? cell : rest, length);
        used += length;
        rest += is_slot ? strlen(slot) : 1;
    }
    name[used] = '\0';
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
    return FL_OK;
}

bool fl_list_has_file(const fl_listing *listing, const char *name)
{
    char path[PATH_MAX];
    struct stat about;
    return fl_name_join(listing->root, name, path, sizeof path) && stat(path, &about) == 0 &&
           S_ISREG(about.st_mode);
}

static fl_status keep_row(void *context, const fl_row *row, fl_error *err)
{
    head *h = context;
    const char **cells = fl_arena_alloc(h->arena, row->cells.count * sizeof *cells);
    if (!cells)
        return fl_fail_memory(err);
    for (int i = 0; i < row->cells.count; i++)
        if (!(cells[i] = fl_arena_text(h->arena, row->cells.at[i], strlen(row->cells.at[i]))))
            return fl_fail_memory(err);
    h->rows[h->count++] = (fl_row){row->line, {row->cells.count, cells}};
    return FL_OK;
}

/* The column that has this heading, or else this number counted from 1, or -1. */
static int find_column(const fl_row *header, const char *wanted)
{
    for (int i = 0; header && i < header->cells.count; i++)
        if (strcasecmp(header->cells.at[i], wanted) == 0)
            return i;
    int64_t number;
    return fl_text_to_count(wanted, &number) && number < INT_MAX ? (int)number - 1 : -1;
}

/* Headings and titles are words; ids nearly always have a digit and no gaps. */
static bool looks_like_id(const char *cell)
{
    return strpbrk(cell, "0123456789") && !strpbrk(cell, delimiters);
}

static bool has_file_for(const head *h, const char *cell)
{
    char name[PATH_MAX];
    return fl_list_sample_name(h->listing->opts, cell, name, &(fl_error){0}) == FL_OK &&
           fl_list_has_file(h->listing, name);
}

static bool names_sample(const head *h, const char *cell, bool may_be_id)
{
    return fl_name_is_image(cell) ||
           (may_be_id && ((!h->names_images && looks_like_id(cell)) || has_file_for(h, cell)));
}

/* The column in which the row names a sample, or -1. An id has to be the first cell filled. */
static int find_path(const head *h, const fl_row *row)
{
    fl_texts columns = h->listing->opts->columns;
    int given = columns.count > 0 ? find_column(NULL, columns.at[0]) : -1;
    if (given >= 0)
        return given < row->cells.count && names_sample(h, row->cells.at[given], true) ? given : -1;
    for (int i = 0, filled = 0; i < row->cells.count; i++) {
        filled += *row->cells.at[i] != '\0';
        if (names_sample(h, row->cells.at[i], filled == 1))
            return i;
    }
    return -1;
}

static bool is_path_column_named(const fl_source_opts *opts)
{
    return opts->columns.count > 0 && find_column(NULL, opts->columns.at[0]) < 0;
}

/* Data start below the heading that the recipe names, or else at the first row with a sample. */
static void find_first_row(head *h)
{
    const fl_source_opts *opts = h->listing->opts;
    for (h->first = 0; h->first < h->count; h->first++) {
        if (!is_path_column_named(opts))
            h->path_column = find_path(h, &h->rows[h->first]);
        else if (h->first > 0)
            h->path_column = find_column(&h->rows[h->first - 1], opts->columns.at[0]);
        if (h->path_column >= 0)
            return;
    }
}

static bool has_image_name(const head *h)
{
    for (int row = 0; row < h->count; row++)
        for (int i = 0; i < h->rows[row].cells.count; i++)
            if (fl_name_is_image(h->rows[row].cells.at[i]))
                return true;
    return false;
}

static int width(const head *h)
{
    return h->rows[h->first].cells.count;
}

/* So that a first row which lacks its label is blamed, and not all the others. */
static int usual_width(const head *h)
{
    int longer = 0, longest = width(h);
    for (int row = h->first; row < h->count; row++) {
        longer += h->rows[row].cells.count > width(h);
        longest = FL_MAX(longest, h->rows[row].cells.count);
    }
    return 2 * longer > h->count - h->first ? longest : width(h);
}

static bool splits_alike(const head *h)
{
    for (int row = h->first; row < h->count; row++)
        if (h->rows[row].cells.count != width(h))
            return false;
    return true;
}

/* Higher is better. Each of these outweighs the rest: finding data early, so that no row is passed
 * over; splitting the rows alike; splitting them at all; and as a tie-break, being a space only
 * where there is nothing to split, since it leaves a lone path whole. */
static int64_t merit(const head *h)
{
    if (h->first == h->count)
        return INT64_MIN;
    bool alike = splits_alike(h), splits = width(h) > 1, by_spaces = h->reading.delimiter == ' ';
    return -8 * h->rows[h->first].line + 4 * alike + 2 * splits + (splits != by_spaces);
}

static fl_status given_delimiter(const char *text, char *delimiter, fl_error *err)
{
    static const char *const names[] = {"tab", "comma", "semicolon", "space", NULL};
    int named = strcmp(text, "\\t") == 0 ? 0 : fl_text_find(text, names);
    if (named < 0 && (strlen(text) != 1 || strchr("\"\r\n", *text)))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.delimiter is '%s', not one character or tab, comma, semicolon or "
                       "space",
                       text);
    *delimiter = *(named < 0 ? text : delimiters + named);
    return FL_OK;
}

/* Reads the head once for each candidate delimiter; `heads` has room for them all. */
static fl_status read_heads(const fl_listing *listing, fl_arena *arena, head *heads, int *count,
                            fl_error *err)
{
    const fl_source_opts *opts = listing->opts;
    char given[2] = "";
    if (opts->delimiter)
        FL_TRY(given_delimiter(opts->delimiter, given, err));
    bool names_images = false;
    *count = 0;
    for (const char *delimiter = *given ? given : delimiters; *delimiter; delimiter++) {
        head *h = &heads[(*count)++];
        *h = (head){.listing = listing, .arena = arena, .path_column = -1};
        h->reading = (fl_table_reading){.delimiter = *delimiter,
                                        .path_leads = opts->columns.count == 0,
                                        .first_line = (int64_t)opts->skip_rows + 1,
                                        .max_rows = HEAD_ROWS,
                                        .visit = keep_row,
                                        .context = h};
        /* Under a wrong delimiter quotes do not pair up. Under the right one the fault recurs. */
        fl_status status = fl_table_read(opts->path, &h->reading, &h->fault);
        if (status != FL_OK && status != FL_ERR_VALUE)
            return fl_fail(err, status, "%s", h->fault.message);
        names_images |= has_image_name(h);
    }
    for (head *h = heads; h < heads + *count; h++) {
        h->names_images = names_images;
        find_first_row(h);
    }
    return FL_OK;
}

static fl_status refuse_no_data(const head *h, fl_error *err)
{
    const fl_source_opts *opts = h->listing->opts;
    if (h->fault.status != FL_OK) {
        *err = h->fault;
        return err->status;
    }
    if (h->count == 0)
        return fl_fail(err, FL_ERR_VALUE, "the list has no rows");
    if (is_path_column_named(opts))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.columns names '%s', but no header with that heading has rows below "
                       "it; the first row is '%.200s'",
                       opts->columns.at[0], h->rows[0].cells.at[0]);
    return fl_fail(err, FL_ERR_VALUE,
                   "no row from line %lld to %lld names an image or a file; see source.root, "
                   "source.pattern, source.columns, source.delimiter and source.skip_rows",
                   (long long)h->rows[0].line, (long long)h->rows[h->count - 1].line);
}

static fl_status choose_head(const head *heads, int count, const head **chosen, fl_error *err)
{
    const head *best = heads;
    for (const head *h = heads + 1; h < heads + count; h++)
        if (merit(h) > merit(best))
            best = h;
    if (best->first == best->count)
        return refuse_no_data(best, err);
    for (const head *h = best + 1; h < heads + count; h++)
        if (merit(h) == merit(best) && width(h) > 1 && splits_alike(h))
            return fl_fail(err, FL_ERR_VALUE,
                           "line %lld: both '%c' and '%c' split every row alike; set "
                           "source.delimiter",
                           (long long)h->rows[h->first].line, best->reading.delimiter,
                           h->reading.delimiter);
    *chosen = best;
    return FL_OK;
}

/* The row above the data, if it can head their columns. */
static const fl_row *find_header(const head *h)
{
    if (h->first == 0)
        return NULL;
    const fl_row *above = &h->rows[h->first - 1];
    return above->cells.count == width(h) || is_path_column_named(h->listing->opts) ? above : NULL;
}

/* A row with numbers where the data have labels may be a sample, and must not vanish. */
static fl_status check_rows_above(const head *h, fl_error *err)
{
    for (const fl_row *row = h->rows; row < h->rows + h->first; row++) {
        bool like_data =
            row->cells.count == width(h) && width(h) > 1 && *row->cells.at[h->path_column];
        for (int i = 0; like_data && i < width(h); i++)
            like_data = i == h->path_column || fl_label_looks_numeric(row->cells.at[i]);
        if (like_data)
            return fl_fail(
                err, FL_ERR_VALUE,
                "line %lld: '%s' may be a heading, or a sample whose file is missing; if "
                "it is no sample, set source.skip_rows to %lld",
                (long long)row->line, row->cells.at[h->path_column], (long long)row->line);
    }
    return FL_OK;
}

/* Under two headings, a.jpg,2,5 is more likely 2.5 than two labels. */
static fl_status check_headings_suffice(const head *h, fl_error *err)
{
    if (h->first == 0 || h->reading.delimiter != ',')
        return FL_OK;
    const fl_row *above = &h->rows[h->first - 1];
    if (above->cells.count < 2 || above->cells.count >= width(h))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "line %lld has %d headings, but the next row has %d cells: a number or a name "
                   "may hold a comma; if the line is no header, set source.skip_rows to %lld",
                   (long long)above->line, above->cells.count, width(h), (long long)above->line);
}

static fl_status keep_heading(const head *h, fl_arena *arena, fl_list_layout *layout, fl_error *err)
{
    const fl_row *header = find_header(h);
    const char *heading = header ? header->cells.at[layout->path_column] : "";
    layout->path_heading = fl_arena_text(arena, heading, strlen(heading));
    return layout->path_heading ? FL_OK : fl_fail_memory(err);
}

/* Finds a column that `option` names, which every row must then have. */
static fl_status take_column(const head *h, const char *option, const char *wanted,
                             fl_list_layout *layout, int *column, fl_error *err)
{
    const fl_row *header = find_header(h);
    *column = find_column(header, wanted);
    if (*column >= 0 && (!header || *column < header->cells.count)) {
        layout->min_cells = FL_MAX(layout->min_cells, *column + 1);
        return FL_OK;
    }
    fl_error_set(err, FL_ERR_VALUE, "source.%s names '%s', which is %s", option, wanted,
                 header ? "not among the headings" : "no number from 1, and there is no header");
    for (int k = 0; header && k < header->cells.count; k++)
        fl_error_append(err, "%s '%s'", k > 0 ? "," : ":", header->cells.at[k]);
    return FL_ERR_VALUE;
}

static fl_status take_given_columns(const head *h, fl_list_layout *layout, int *columns,
                                    fl_error *err)
{
    fl_texts given = h->listing->opts->columns;
    const fl_row *header = find_header(h);
    layout->min_cells = FL_MAX(layout->min_cells, h->path_column + 1);
    layout->max_cells = header ? header->cells.count : INT_MAX;
    for (int i = 1; i < given.count; i++)
        FL_TRY(take_column(h, "columns", given.at[i], layout,
                           &columns[layout->label_columns.count++], err));
    return FL_OK;
}

static fl_status refuse_columns(const head *h, const char *doubt, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "line %lld: %s; name the path's column, and then any labels', in source.columns",
                   (long long)h->rows[h->first].line, doubt);
}

/* What looked like ids in a column without a heading may be the row index, as pandas writes it. */
static fl_status pass_row_index(const head *h, int headed, fl_list_layout *layout, fl_error *err)
{
    const char *const *cells = h->rows[h->first].cells.at;
    if (headed <= h->path_column || h->names_images)
        return FL_OK;
    if (!has_file_for(h, cells[h->path_column]))
        layout->path_column = headed;
    else if (has_file_for(h, cells[headed]))
        return refuse_columns(h, "both the column without a heading and the next name a file", err);
    return FL_OK;
}

static bool heads_row_numbers(const char *heading)
{
    static const char *const headings[] = {"id", "idx", "index", "#", "no", "no.", "Unnamed: 0"};
    for (size_t i = 0; i < FL_COUNT(headings); i++)
        if (strcasecmp(heading, headings[i]) == 0)
            return true;
    return false;
}

/* Every column but the paths holds labels, except for a margin or a row index without a heading. */
static fl_status take_other_columns(const head *h, fl_list_layout *layout, int *columns,
                                    fl_error *err)
{
    const fl_row *header = find_header(h), *top = header ? header : &h->rows[h->first];
    int start = 0;
    while (!*top->cells.at[start])
        start++;
    FL_TRY(check_headings_suffice(h, err));
    FL_TRY(pass_row_index(h, start, layout, err));
    start = FL_MIN(start, layout->path_column);
    layout->max_cells = usual_width(h);
    layout->min_cells = FL_MAX(layout->min_cells, layout->max_cells);
    for (int i = start; i < width(h); i++)
        if (i != layout->path_column && i != layout->mask_column)
            columns[layout->label_columns.count++] = i;
    if (layout->path_column > start && layout->label_columns.count > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "line %lld: the path is in column %d of %d, so the label could be in any "
                       "other; name the path's and the label's in source.columns",
                       (long long)h->rows[h->first].line, layout->path_column + 1, width(h));
    if (layout->path_column > start && header && heads_row_numbers(header->cells.at[start]))
        return refuse_columns(h, "the column before the path may number the rows", err);
    return FL_OK;
}

static fl_status describe(const head *h, fl_arena *arena, fl_list_layout *layout, fl_error *err)
{
    const fl_source_opts *opts = h->listing->opts;
    if (!is_path_column_named(opts))
        FL_TRY(check_rows_above(h, err));
    int *columns = fl_arena_alloc(arena, (width(h) + opts->columns.count) * sizeof *columns);
    if (!columns)
        return fl_fail_memory(err);
    *layout = (fl_list_layout){.reading = {.delimiter = h->reading.delimiter,
                                           .path_leads = h->reading.path_leads,
                                           .first_line = h->rows[h->first].line},
                               .path_column = h->path_column,
                               .label_columns = {0, columns},
                               .mask_column = -1,
                               .names_images = h->names_images};
    if (opts->mask_column)
        FL_TRY(take_column(h, "mask_column", opts->mask_column, layout, &layout->mask_column, err));
    if (layout->mask_column == layout->path_column)
        return refuse_columns(h, "source.mask_column is the column taken for the path", err);
    if (opts->columns.count > 0)
        FL_TRY(take_given_columns(h, layout, columns, err));
    else
        FL_TRY(take_other_columns(h, layout, columns, err));
    return keep_heading(h, arena, layout, err);
}

fl_status fl_list_layout_find(fl_listing *listing, const fl_log *log, fl_list_layout *layout,
                              fl_error *err)
{
    fl_arena arena = {0};
    head heads[sizeof delimiters - 1];
    const head *chosen = heads;
    int count;
    fl_status status = read_heads(listing, &arena, heads, &count, err);
    if (status == FL_OK)
        status = choose_head(heads, count, &chosen, err);
    if (status == FL_OK)
        status = describe(chosen, &listing->arena, layout, err);
    if (status == FL_OK)
        fl_log_line(
            log, "%s: samples from line %lld on, with the path in column %d and %d label column%s",
            listing->opts->path, (long long)layout->reading.first_line, layout->path_column + 1,
            layout->label_columns.count, layout->label_columns.count == 1 ? "" : "s");
    fl_arena_free(&arena);
    return status;
}
