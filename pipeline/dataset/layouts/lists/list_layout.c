#include "pipeline/dataset/layouts/lists/list_layout.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "pipeline/support/url.h"

static const char delimiters[] = FL_LIST_DELIMITERS;

/* The delimiter */

typedef struct {
    fl_list_head *head;
    fl_arena *arena;
} head_reader;

static fl_status copy_cells(fl_texts *cells, fl_arena *arena, fl_error *err)
{
    const char **copies = fl_arena_alloc(arena, cells->count * sizeof *copies);
    if (!copies)
        return fl_fail_memory(err);
    for (int i = 0; i < cells->count; i++)
        if (!(copies[i] = fl_arena_text(arena, cells->at[i], strlen(cells->at[i]))))
            return fl_fail_memory(err);
    cells->at = copies;
    return FL_OK;
}

static fl_status keep_row(void *context, const fl_csv_row *row, fl_error *err)
{
    head_reader *reader = context;
    fl_csv_row copy = *row;
    copy.cells.count = row->written;
    FL_TRY(copy_cells(&copy.cells, reader->arena, err));
    copy.cells.count = row->cells.count;
    FL_TRY(copy_cells(&copy.verbatim, reader->arena, err));
    reader->head->rows[reader->head->count++] = copy;
    return FL_OK;
}

static fl_csv_reading reading_from(const fl_list_head *h, int64_t first_line)
{
    return (fl_csv_reading){.delimiter = h->delimiter,
                            .path_leads = h->opts->columns.count == 0,
                            .has_free_text = h->opts->field_count > 0,
                            .first_line = first_line};
}

static int width(const fl_list_head *h)
{
    int cells = h->rows[h->header >= 0 ? h->header : h->first].cells.count;
    return h->header >= 0 ? FL_MAX(cells, h->path_column + 1) : cells;
}

/* The width of most rows. If only the first lacks its label, the error then names that row. */
static int usual_width(const fl_list_head *h)
{
    if (h->header >= 0)
        return width(h);
    int longer = 0, longest = width(h);
    for (int row = h->first; row < h->count; row++) {
        longer += h->rows[row].cells.count > width(h);
        longest = FL_MAX(longest, h->rows[row].cells.count);
    }
    return 2 * longer > h->count - h->first ? longest : width(h);
}

static bool splits_alike(const fl_list_head *h)
{
    for (int row = h->first; row < h->count; row++)
        if (h->rows[row].cells.count != width(h))
            return false;
    return true;
}

/* Higher is better. Each of these outweighs the rest: finding data early, so that no row is passed
 * over; splitting the rows alike; splitting them at all; and as a tie-break, being a space only
 * where there is nothing to split, since it leaves a lone path whole. */
static int64_t merit(const fl_list_head *h)
{
    if (h->first == h->count)
        return INT64_MIN;
    bool alike = splits_alike(h), by_spaces = h->delimiter == ' ';
    bool splits = width(h) > 1 || h->rows[h->first].verbatim.count > 1;
    return -8 * h->rows[h->first].line + 4 * alike + 2 * splits + (splits != by_spaces);
}

/* Reads the head once for each candidate delimiter; `heads` has room for them all. */
static fl_status read_heads(const fl_builder *builder, fl_arena *arena, fl_list_head *heads,
                            int *count, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    char given[2] = "";
    if (opts->delimiter)
        FL_TRY(fl_csv_separator("delimiter", opts->delimiter, given, err));
    *count = 0;
    for (const char *delimiter = *given ? given : delimiters; *delimiter; delimiter++) {
        fl_list_head *h = &heads[(*count)++];
        *h = (fl_list_head){.opts = opts, .delimiter = *delimiter, .header = -1};
        fl_csv_reading reading = reading_from(h, (int64_t)opts->skip_rows + 1);
        reading.max_rows = FL_HEAD_ROWS;
        reading.visit = keep_row;
        reading.context = &(head_reader){h, arena};
        /* Under a wrong delimiter quotes do not pair up. Under the right one the fault recurs. */
        fl_status status = fl_csv_read(opts->storage, opts->path, &reading, &h->fault);
        if (status != FL_OK && status != FL_ERR_VALUE)
            return fl_fail(err, status, "%s", h->fault.message);
        FL_TRY(fl_list_head_complete_header(h, arena, err));
    }
    if (opts->field_count > 0)
        FL_TRY(fl_list_fields_set_aside(builder, heads, count, err));
    for (int i = 0; fl_labels_may_be_blank(opts) && i < *count; i++)
        fl_list_head_keep_blanks(&heads[i]);
    return FL_OK;
}

static fl_status refuse_no_data(const fl_list_head *h, fl_error *err)
{
    const fl_source_opts *opts = h->opts;
    if (h->fault.status != FL_OK) {
        *err = h->fault;
        return err->status;
    }
    if (h->count == 0)
        return fl_fail(err, FL_ERR_VALUE, "the list has no rows");
    if (fl_list_is_path_column_named(opts))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.columns names '%s', but no header with that heading has rows below "
                       "it; the first row is '%.200s'",
                       opts->columns.at[0], h->rows[0].cells.at[0]);
    return fl_fail(err, FL_ERR_VALUE,
                   "no row from line %lld to %lld names an image or a file; see source.root, "
                   "source.pattern, source.columns, source.delimiter and source.skip_rows",
                   (long long)h->rows[0].line, (long long)h->rows[h->count - 1].line);
}

static fl_status choose_head(fl_list_head *heads, int count, fl_list_head **chosen, fl_error *err)
{
    fl_list_head *best = heads;
    for (fl_list_head *h = heads + 1; h < heads + count; h++)
        if (merit(h) > merit(best))
            best = h;
    if (best->first == best->count)
        return refuse_no_data(best, err);
    for (const fl_list_head *h = best + 1; h < heads + count; h++)
        if (merit(h) == merit(best) && width(h) > 1 && splits_alike(h))
            return fl_fail(err, FL_ERR_VALUE,
                           "line %lld: both '%c' and '%c' split every row alike; set "
                           "source.delimiter",
                           (long long)h->rows[h->first].line, best->delimiter, h->delimiter);
    *chosen = best;
    return FL_OK;
}

/* The first row of data */

/* The row above the data, if it can head their columns. */
static const fl_csv_row *find_header(const fl_list_head *h)
{
    if (h->header >= 0)
        return &h->rows[h->header];
    if (h->first == 0)
        return NULL;
    const fl_csv_row *above = &h->rows[h->first - 1];
    return above->cells.count == width(h) || fl_list_is_path_column_named(h->opts) ? above : NULL;
}

static fl_status refuse_row(const fl_list_head *h, const fl_csv_row *row, const char *doubt,
                            fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "line %lld: '%.200s' %s; if it is no sample, set source.skip_rows to %lld, and "
                   "if it is one, put a header such as id,label above it",
                   (long long)row->line, row->cells.at[h->path_column], doubt,
                   (long long)row->line);
}

#define MAY_BE_MISSING "may be a heading, or a sample whose file is missing"

/* A row that is passed over must not be a sample, as it may be if it has numbers where the data
 * have labels, or names a file. */
static fl_status check_rows_above(const fl_builder *builder, const fl_list_head *h, fl_error *err)
{
    int end = h->header >= 0 ? h->header : h->first;
    for (const fl_csv_row *row = h->rows; row < h->rows + end; row++) {
        bool like_data =
            row->cells.count == width(h) && width(h) > 1 && *row->cells.at[h->path_column];
        for (int i = 0; like_data && i < width(h); i++)
            like_data = i == h->path_column || fl_list_is_field_column(h, i) ||
                        fl_label_looks_numeric(row->cells.at[i]);
        if (like_data)
            return refuse_row(h, row, MAY_BE_MISSING, err);
        bool exists;
        FL_TRY(fl_list_look_for_cell(builder, row, h->path_column, &exists, err));
        if (exists)
            return refuse_row(h, row, "looks like a heading or a title, but names a file", err);
    }
    return FL_OK;
}

/* For a first sample whose file is missing. */
static fl_status check_other_delimiters(const fl_builder *builder, const fl_list_head *heads,
                                        int count, const fl_list_head *chosen, fl_error *err)
{
    const fl_csv_row *first = &chosen->rows[chosen->first];
    for (const fl_list_head *h = heads; h < heads + count; h++) {
        bool exists = false;
        if (chosen->first < h->count)
            FL_TRY(fl_list_look_for_cell(builder, &h->rows[chosen->first], chosen->path_column,
                                         &exists, err));
        if (exists)
            return fl_fail(err, FL_ERR_VALUE,
                           "line %lld: the id seems to be '%.200s', but '%.200s' names a file; set "
                           "source.delimiter",
                           (long long)first->line, first->cells.at[chosen->path_column],
                           h->rows[chosen->first].cells.at[chosen->path_column]);
    }
    return FL_OK;
}

/* How the doubtful row's cell compares with that column of all the rows below it. */
typedef struct {
    int column;
    const char *label;
    bool recurs;
    fl_buffer hashes; /* of uint64_t, one for each of those rows */
} label_count;

static fl_status count_label(void *context, const fl_csv_row *row, fl_error *err)
{
    label_count *count = context;
    if (count->column >= row->cells.count)
        return FL_OK;
    const char *label = row->cells.at[count->column];
    count->recurs |= strcmp(label, count->label) == 0;
    uint64_t hash = XXH3_64bits(label, strlen(label));
    return fl_buffer_append(&count->hashes, &hash, sizeof hash, err);
}

/* Whether at least two rows in three share their label with another. */
static bool do_labels_recur(fl_buffer *hashes)
{
    uint64_t *at = (uint64_t *)hashes->data;
    size_t count = hashes->size / sizeof *at, lone = 0;
    if (count == 0)
        return false;
    qsort(at, count, sizeof *at, fl_compare_uint64);
    for (size_t i = 0; i < count; i++)
        lone += (i == 0 || at[i] != at[i - 1]) && (i + 1 == count || at[i] != at[i + 1]);
    return 3 * lone <= count;
}

typedef enum { UNDECIDED, SAMPLE, NO_SAMPLE } verdict;

/* Reads the whole list, once for each of the first row's labels until one decides. */
static fl_status judge_by_labels(const fl_list_head *h, verdict *found, fl_error *err)
{
    enum { MAX_READINGS = 4 };
    const fl_csv_row *row = &h->rows[h->first];
    *found = UNDECIDED;
    for (int column = 0, readings = 0;
         column < row->cells.count && readings < MAX_READINGS && *found == UNDECIDED; column++) {
        if (column == h->path_column || !*row->cells.at[column])
            continue;
        label_count count = {.column = column, .label = row->cells.at[column]};
        fl_csv_reading reading = reading_from(h, row->line + 1);
        reading.visit = count_label;
        reading.context = &count;
        fl_status status = fl_csv_read(h->opts->storage, h->opts->path, &reading, err);
        readings++;
        if (count.recurs || do_labels_recur(&count.hashes))
            *found = count.recurs ? SAMPLE : NO_SAMPLE;
        fl_buffer_free(&count.hashes);
        FL_TRY(status);
    }
    return FL_OK;
}

static bool is_only_title_like_row(const fl_list_head *h)
{
    for (int row = h->first_plain; row < h->count; row++)
        if (fl_list_looks_like_title(h, &h->rows[row]))
            return false;
    return h->first_plain < h->count && fl_list_looks_like_title(h, &h->rows[h->first]);
}

/* For a first row that has no file, and that the text can only guess to be a sample. At most a
 * title and a header are passed over. */
static fl_status resolve_guess(const fl_log *log, fl_list_head *h, fl_error *err)
{
    const fl_csv_row *top = &h->rows[h->first];
    bool may_be_title = h->delimiter == ' ' || fl_list_looks_like_title(h, top);
    int end = h->is_below_header ? h->first : FL_MIN(h->first + 1 + may_be_title, h->count - 1);
    for (; h->first < h->first_plain; h->first++) {
        verdict found;
        FL_TRY(judge_by_labels(h, &found, err));
        if (found == SAMPLE)
            break;
        /* Without labels a wrong guess costs one file that is missing anyway. */
        bool is_harmless = width(h) == 1 || is_only_title_like_row(h);
        if (h->first >= end || (found == UNDECIDED && !is_harmless)) {
            refuse_row(h, top, MAY_BE_MISSING, err);
            return fl_error_append(err, "; see also source.root and source.pattern");
        }
    }
    for (const fl_csv_row *row = top; row < h->rows + h->first; row++)
        fl_log_line(log,
                    "%s: line %lld is taken for a header or a title, since '%.200s' names no file "
                    "and the row is unlike the others; if it is a sample, put a header such as "
                    "id,label above it",
                    h->opts->path, (long long)row->line, fl_csv_cell(row, h->path_column));
    return FL_OK;
}

typedef struct {
    const fl_builder *builder;
    const fl_list_head *head;
    bool exists[FL_HEAD_ROWS];
} file_search;

static fl_status look_for_row(void *context, size_t row, int thread, fl_error *err)
{
    (void)thread;
    file_search *search = context;
    const fl_csv_row *cells = &search->head->rows[row];
    return fl_list_look_for_cell(search->builder, cells, fl_list_id_column(search->head, cells),
                                 &search->exists[row], err);
}

/* Looks at the rows above the head's start, down to `last_line`. Remote storage would take seconds
 * to answer for one after another. */
static fl_status start_at_first_file(const fl_builder *builder, fl_list_head *h, int64_t last_line,
                                     fl_error *err)
{
    assert(h->first <= FL_HEAD_ROWS);
    file_search search = {builder, h};
    bool is_remote = fl_is_url(builder->root) || (h->opts->pattern && fl_is_url(h->opts->pattern));
    int count = 0;
    for (; count < h->first && h->rows[count].line <= last_line; count++)
        for (int i = 0; i < h->rows[count].cells.count; i++)
            is_remote |= fl_is_url(h->rows[count].cells.at[i]);
    int threads = is_remote ? FL_HEAD_ROWS : 1;
    FL_TRY(fl_parallel_run(&(fl_parallel_work){count, look_for_row, &search, threads}, err));
    for (int row = 0; row < h->first; row++) {
        if (search.exists[row]) {
            h->first = h->first_plain = row;
            h->path_column = fl_list_id_column(h, &h->rows[row]);
        }
    }
    return FL_OK;
}

static int64_t earliest_start(const fl_list_head *heads, int count)
{
    int64_t line = INT64_MAX;
    for (const fl_list_head *h = heads; h < heads + count; h++)
        if (h->first < h->count)
            line = FL_MIN(line, h->rows[h->first].line);
    return line;
}

/* A row whose file exists is plainly a sample. If the first plain sample has a file, that settles
 * the delimiter too; otherwise `chosen` is NULL. Lists whose files are all present depend on this
 * to keep the samples that release 0.1.0 gave them. */
static fl_status choose_by_files(const fl_builder *builder, fl_list_head *heads, int count,
                                 fl_list_head **chosen, fl_error *err)
{
    *chosen = NULL;
    fl_list_heads_find_plain_start(heads, count);
    if (fl_list_head_has_named_header(heads))
        return FL_OK;
    /* The earliest start has the most merit, so no file below it can change the choice. */
    for (fl_list_head *h = heads; h < heads + count; h++)
        FL_TRY(start_at_first_file(builder, h, earliest_start(heads, count), err));
    fl_list_head *best;
    bool exists = false;
    if (choose_head(heads, count, &best, &(fl_error){0}) == FL_OK)
        FL_TRY(fl_list_look_for_cell(builder, &best->rows[best->first], best->path_column, &exists,
                                     err));
    *chosen = exists ? best : NULL;
    return FL_OK;
}

/* Chooses the delimiter and the first row of data. A row of words without a file is judged by the
 * text, so that a sample does not turn into a header when its file goes missing. */
static fl_status find_start(fl_builder *builder, const fl_log *log, fl_list_head *heads, int count,
                            fl_list_head **chosen, fl_error *err)
{
    FL_TRY(choose_by_files(builder, heads, count, chosen, err));
    if (*chosen) {
        (*chosen)->has_files = true;
        fl_list_head_include_word_rows(*chosen);
    } else {
        fl_list_heads_find_start(heads, count);
        FL_TRY(choose_head(heads, count, chosen, err));
    }
    fl_list_head *h = *chosen;
    assert(h);
    if (fl_list_is_path_column_named(h->opts))
        return FL_OK;
    FL_TRY(check_rows_above(builder, h, err));
    bool exists = true;
    if (h->first < h->first_plain)
        FL_TRY(fl_list_look_for_cell(builder, &h->rows[h->first], h->path_column, &exists, err));
    if (exists)
        return FL_OK;
    if (!h->has_files)
        FL_TRY(check_other_delimiters(builder, heads, count, h, err));
    if (h->is_guess)
        FL_TRY(resolve_guess(log, h, err));
    if (h->first < h->first_plain)
        builder->correction = "release 0.1.0 took this list's first rows for a header";
    return FL_OK;
}

/* The columns */

/* Under two headings, a.jpg,2,5 is more likely 2.5 than two labels. */
static fl_status check_headings_suffice(const fl_list_head *h, fl_error *err)
{
    if (h->first == 0 || h->delimiter != ',')
        return FL_OK;
    const fl_csv_row *above = &h->rows[h->first - 1];
    if (above->cells.count < 2 || above->cells.count >= width(h))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "line %lld has %d headings, but the next row has %d cells: a number or a name "
                   "may hold a comma; if the line is no header, set source.skip_rows to %lld",
                   (long long)above->line, above->cells.count, width(h), (long long)above->line);
}

static fl_status keep_heading(const fl_list_head *h, fl_arena *arena, fl_list_layout *layout,
                              fl_error *err)
{
    const fl_csv_row *header = find_header(h);
    bool is_headed = header && layout->path_column < header->cells.count;
    const char *heading = is_headed ? header->cells.at[layout->path_column] : "";
    layout->path_heading = fl_arena_text(arena, heading, strlen(heading));
    return layout->path_heading ? FL_OK : fl_fail_memory(err);
}

/* Finds a column that `option` names, which every row must then have. */
static fl_status take_column(const fl_list_head *h, const char *option, const char *wanted,
                             fl_list_layout *layout, int *column, fl_error *err)
{
    const fl_csv_row *header = find_header(h);
    *column = fl_list_find_column(header, wanted);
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

static fl_status take_given_columns(const fl_list_head *h, fl_list_layout *layout, int *columns,
                                    fl_error *err)
{
    fl_texts given = h->opts->columns;
    const fl_csv_row *header = find_header(h);
    layout->min_cells = FL_MAX(layout->min_cells, h->path_column + 1);
    layout->max_cells = header ? header->cells.count : INT_MAX;
    for (int i = 1; i < given.count; i++)
        FL_TRY(take_column(h, "columns", given.at[i], layout,
                           &columns[layout->label_columns.count++], err));
    return FL_OK;
}

static fl_status refuse_columns(const fl_list_head *h, const char *doubt, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "line %lld: %s; name the path's column, and then any labels', in source.columns",
                   (long long)h->rows[h->first].line, doubt);
}

/* What looked like ids in a column without a heading may be the row index, as pandas writes it. The
 * text decides, unless the column that it rules out names a file. That one is then taken if it
 * names files throughout the head. */
static fl_status pass_row_index(const fl_builder *builder, const fl_list_head *h, int headed,
                                fl_list_layout *layout, fl_error *err)
{
    if (headed <= h->path_column || h->names_images)
        return FL_OK;
    bool is_index = fl_list_head_has_row_index(h, headed), first_exists, next_exists;
    FL_TRY(fl_list_look_for_cell(builder, &h->rows[h->first], h->path_column, &first_exists, err));
    FL_TRY(fl_list_look_for_cell(builder, &h->rows[h->first], headed, &next_exists, err));
    if (first_exists && next_exists)
        return refuse_columns(h, "both the column without a heading and the next name a file", err);
    bool is_overruled = is_index ? first_exists : next_exists, all_exist = true;
    for (int row = h->first; is_overruled && all_exist && row < h->count; row++)
        FL_TRY(fl_list_look_for_cell(builder, &h->rows[row], is_index ? h->path_column : headed,
                                     &all_exist, err));
    if (!all_exist)
        return refuse_columns(h, "the column without a heading may hold ids or number the rows",
                              err);
    if (is_index != is_overruled)
        layout->path_column = headed;
    return FL_OK;
}

static const char *const row_number_headings[] = {"id", "idx", "index",      "#",
                                                  "no", "no.", "Unnamed: 0", NULL};

/* Every column but the paths holds labels, except for a margin or a row index without a heading. */
static fl_status take_other_columns(const fl_builder *builder, const fl_list_head *h,
                                    fl_list_layout *layout, int *columns, fl_error *err)
{
    const fl_csv_row *header = find_header(h), *top = header ? header : &h->rows[h->first];
    int start = 0;
    while (start + 1 < top->cells.count && !*top->cells.at[start])
        start++;
    FL_TRY(check_headings_suffice(h, err));
    FL_TRY(pass_row_index(builder, h, start, layout, err));
    start = FL_MIN(start, layout->path_column);
    layout->max_cells = usual_width(h);
    layout->min_cells = FL_MAX(layout->min_cells, layout->max_cells);
    for (int i = start; i < width(h); i++)
        if (i != layout->path_column && i != layout->mask_column && !fl_list_is_field_column(h, i))
            columns[layout->label_columns.count++] = i;
    while (start < layout->path_column && fl_list_is_field_column(h, start))
        start++;
    if (layout->path_column > start && layout->label_columns.count > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "line %lld: the path is in column %d of %d, so the label could be in any "
                       "other; name the path's and the label's in source.columns",
                       (long long)h->rows[h->first].line, layout->path_column + 1, width(h));
    if (layout->path_column > start && header && start < header->cells.count &&
        fl_text_is_among(header->cells.at[start], row_number_headings))
        return refuse_columns(h, "the column before the path may number the rows", err);
    return FL_OK;
}

static fl_status describe(fl_builder *builder, const fl_list_head *h, fl_list_layout *layout,
                          fl_error *err)
{
    fl_arena *arena = &builder->arena;
    const fl_source_opts *opts = h->opts;
    int *columns = fl_arena_alloc(arena, (width(h) + opts->columns.count + 1) * sizeof *columns);
    if (!columns)
        return fl_fail_memory(err);
    *layout = (fl_list_layout){.reading = reading_from(h, h->rows[h->first].line),
                               .path_column = h->path_column,
                               .label_columns = {0, columns},
                               .mask_column = -1,
                               .names_images = h->names_images};
    layout->reading.is_padded = fl_csv_header_is_padded(find_header(h));
    if (opts->mask_column)
        FL_TRY(take_column(h, "mask_column", opts->mask_column, layout, &layout->mask_column, err));
    if (layout->mask_column == layout->path_column)
        return refuse_columns(h, "source.mask_column is the column taken for the path", err);
    if (opts->columns.count > 0)
        FL_TRY(take_given_columns(h, layout, columns, err));
    else
        FL_TRY(take_other_columns(builder, h, layout, columns, err));
    FL_TRY(fl_list_fields_add_columns(builder, h, find_header(h), err));
    FL_TRY(fl_list_resolve_selectors(builder, h, find_header(h), layout, columns, err));
    layout->max_cells = FL_MAX(layout->max_cells, fl_list_last_field_column(h) + 1);
    return keep_heading(h, arena, layout, err);
}

/* Its commas would split it into cells, some of which might even pass for paths. */
static fl_status refuse_json(const fl_list_head *h, fl_error *err)
{
    const char *start = h->count > 0 ? h->rows[0].cells.at[0] : "";
    size_t brackets = strspn(start, "[{ ");
    if (brackets > 0 && (start[brackets] == '"' || !start[brackets]))
        return fl_fail(err, FL_ERR_VALUE,
                       "this is JSON, which cannot be read as a label list of separated cells");
    return FL_OK;
}

fl_status fl_list_layout_find(fl_builder *builder, const fl_log *log, fl_list_layout *layout,
                              fl_error *err)
{
    fl_arena arena = {0};
    fl_list_head heads[sizeof delimiters - 1];
    fl_list_head *chosen = heads;
    int count;
    fl_status status = read_heads(builder, &arena, heads, &count, err);
    if (status == FL_OK)
        status = refuse_json(heads, err);
    if (status == FL_OK)
        status = find_start(builder, log, heads, count, &chosen, err);
    if (status == FL_OK)
        status = describe(builder, chosen, layout, err);
    if (status == FL_OK)
        fl_log_line(
            log, "%s: samples from line %lld on, with the path in column %d and %d label column%s",
            builder->opts->path, (long long)layout->reading.first_line, layout->path_column + 1,
            layout->label_columns.count, layout->label_columns.count == 1 ? "" : "s");
    fl_arena_free(&arena);
    return status;
}
