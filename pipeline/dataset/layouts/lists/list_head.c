#include "pipeline/dataset/layouts/lists/list_head.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

/* What the usual headings are made of. */
static const char *const path_words[] = {
    "file",    "path",   "name", "image", "img",  "id",  "uid",      "uuid", "key",  "photo",
    "picture", "sample", "stem", "fname", "base", "rel", "relative", "full", "code", NULL,
};
static const char *const label_words[] = {
    "label", "class", "category", "target", "name", "id", "idx", "index", NULL,
};

/* Whether the cell is nothing but those words, as file_name, ImageID and labels are. */
static bool is_heading(const char *cell, const char *const *words)
{
    enum { LONGEST_HEADING = 32 };
    if (strlen(cell) > LONGEST_HEADING)
        return false;
    cell += strspn(cell, "#_-./ ");
    for (const char *const *word = words; *word; word++) {
        if (strncasecmp(cell, *word, strlen(*word)) != 0)
            continue;
        const char *rest = cell + strlen(*word);
        if (!*rest || !strcasecmp(rest, "s") || !strcasecmp(rest, "es") || is_heading(rest, words))
            return true;
    }
    return false;
}

bool fl_list_is_path_heading(const char *cell)
{
    return is_heading(cell, path_words);
}

bool fl_list_is_label_heading(const char *cell)
{
    return is_heading(cell, label_words);
}

int fl_list_find_column(const fl_csv_row *header, const char *wanted)
{
    for (int i = 0; header && i < header->cells.count; i++)
        if (strcasecmp(header->cells.at[i], wanted) == 0)
            return i;
    int64_t number;
    return fl_text_to_count(wanted, &number) && number < INT_MAX ? (int)number - 1 : -1;
}

/* The path's column if source.columns gives its number, or -1. */
static int given_column(const fl_source_opts *opts)
{
    return opts->columns.count > 0 ? fl_list_find_column(NULL, opts->columns.at[0]) : -1;
}

bool fl_list_is_path_column_named(const fl_source_opts *opts)
{
    return opts->columns.count > 0 && given_column(opts) < 0;
}

/* Rows with fewer cells than columns */

static bool is_given_by_heading(const char *wanted)
{
    return wanted && fl_list_find_column(NULL, wanted) < 0;
}

/* The headings matter only to a recipe that names one. */
static bool names_label_heading(const fl_source_opts *opts)
{
    bool is_named = is_given_by_heading(opts->mask_column);
    for (int i = 1; i < opts->columns.count; i++)
        is_named |= is_given_by_heading(opts->columns.at[i]);
    for (int i = 0; i < opts->field_count; i++)
        is_named |= is_given_by_heading(opts->fields[i].from);
    return is_named && !fl_list_is_path_column_named(opts);
}

/* A cell that holds the delimiter also makes a row longer than its header. That cannot be so where
 * every row has an image's name and then only numbers, unless they may have decimal commas. */
static bool heads_only_labels(const fl_list_head *h, const fl_csv_row *header)
{
    if (h->delimiter == ',' || !*header->cells.at[0] ||
        fl_list_is_path_heading(header->cells.at[0]))
        return false;
    for (const fl_csv_row *row = header + 1; row < h->rows + h->count; row++) {
        if (row->cells.count != header->cells.count + 1 || !fl_name_is_image(row->cells.at[0]))
            return false;
        for (int i = 1; i < row->cells.count; i++)
            if (*row->cells.at[i] && !fl_label_looks_numeric(row->cells.at[i]))
                return false;
    }
    return true;
}

static fl_status prepend_empty_cell(fl_texts *cells, fl_arena *arena, fl_error *err)
{
    const char **longer = fl_arena_alloc(arena, (cells->count + 1) * sizeof *longer);
    if (!longer)
        return fl_fail_memory(err);
    longer[0] = "";
    memcpy(longer + 1, cells->at, cells->count * sizeof *longer);
    *cells = (fl_texts){cells->count + 1, longer};
    return FL_OK;
}

fl_status fl_list_head_complete_header(fl_list_head *h, fl_arena *arena, fl_error *err)
{
    fl_csv_row *header = h->rows;
    while (header + 1 < h->rows + h->count && !fl_name_is_image(header[1].cells.at[0]))
        header++;
    if (header + 1 >= h->rows + h->count || !names_label_heading(h->opts) ||
        !heads_only_labels(h, header))
        return FL_OK;
    header->written = header->cells.count + 1;
    if (header->verbatim.count > 0)
        FL_TRY(prepend_empty_cell(&header->verbatim, arena, err));
    return prepend_empty_cell(&header->cells, arena, err);
}

void fl_list_head_keep_blanks(fl_list_head *h)
{
    int widest = 0;
    for (int row = 0; row < h->count; row++)
        widest = FL_MAX(widest, h->rows[row].cells.count);
    for (int row = 0; row < h->count; row++)
        h->rows[row].cells.count = FL_MIN(h->rows[row].written, widest);
}

/* Rows that are plainly samples */

/* Unless source.columns says otherwise, an id has to be the first cell that is filled. */
int fl_list_id_column(const fl_list_head *h, const fl_csv_row *row)
{
    int column = given_column(h->opts);
    if (column < 0)
        for (column = 0; column + 1 < row->cells.count && !*row->cells.at[column];)
            column++;
    return column;
}

static bool is_plain_sample(const fl_list_head *h, const fl_csv_row *row, int column)
{
    const char *cell = fl_csv_cell(row, column);
    if (h->names_images)
        return fl_name_is_image(cell);
    return column == fl_list_id_column(h, row) && strpbrk(cell, "0123456789") &&
           !strpbrk(cell, FL_LIST_DELIMITERS);
}

/* The column in which the row plainly names a sample, or -1. */
static int find_path(const fl_list_head *h, const fl_csv_row *row)
{
    int given = given_column(h->opts);
    for (int i = 0; i < row->cells.count; i++)
        if ((given < 0 || i == given) && is_plain_sample(h, row, i))
            return i;
    return -1;
}

/* Data start below the heading that the recipe names, or else at the first plain sample. */
static void find_plain_start(fl_list_head *h)
{
    h->path_column = -1;
    for (h->first = 0; h->first < h->count; h->first++) {
        if (!fl_list_is_path_column_named(h->opts))
            h->path_column = find_path(h, &h->rows[h->first]);
        else if (h->first > 0)
            h->path_column = fl_list_find_column(&h->rows[h->first - 1], h->opts->columns.at[0]);
        if (h->path_column >= 0)
            return;
    }
}

/* Below a header that source.fields has found, only the path's column is in question. */
static void start_below_header(fl_list_head *h)
{
    h->first = h->header + 1;
    h->path_column = -1;
    for (int row = h->first; row < h->count && h->path_column < 0 && h->names_images; row++)
        h->path_column = find_path(h, &h->rows[row]);
    if (h->path_column < 0 && h->first < h->count)
        h->path_column = fl_list_id_column(h, &h->rows[h->first]);
}

static bool has_image_name(const fl_list_head *h)
{
    for (int row = 0; row < h->count; row++)
        for (int i = 0; i < h->rows[row].cells.count; i++)
            if (fl_name_is_image(h->rows[row].cells.at[i]))
                return true;
    return false;
}

/* Rows of words */

/* What a row of data looks like under one delimiter. */
typedef struct {
    fl_list_head *head;
    int path_column, width;
} row_shape;

static bool has_id(row_shape shape, const fl_csv_row *row)
{
    return *fl_csv_cell(row, shape.path_column) &&
           fl_list_id_column(shape.head, row) == shape.path_column;
}

/* An id that holds another delimiter suggests that this one is wrong, or that the row is a title.
 */
static bool has_clean_id(row_shape shape, const fl_csv_row *row)
{
    return has_id(shape, row) &&
           (shape.head->opts->delimiter || !strpbrk(row->cells.at[shape.path_column], "\t,;"));
}

static bool is_label_column(row_shape shape, int column)
{
    fl_texts given = shape.head->opts->columns;
    for (int i = 1; i < given.count; i++)
        if (fl_list_find_column(NULL, given.at[i]) == column)
            return true;
    return given.count < 2 && column != shape.path_column;
}

/* Where source.columns picks the cells, rows may differ in the others. */
static bool fits(row_shape shape, const fl_csv_row *row)
{
    bool may_differ = shape.head->opts->columns.count > 0 && row->cells.count > 1;
    return has_id(shape, row) && (row->cells.count == shape.width || may_differ);
}

static int count_fitting(row_shape shape, int start, int end)
{
    int count = 0;
    for (int row = start; row < end; row++)
        count += fits(shape, &shape.head->rows[row]);
    return count;
}

/* The shape that most rows have, and among equals the last, since titles come first. */
static row_shape usual_shape(fl_list_head *h, int *most)
{
    row_shape usual = {.head = h};
    *most = 0;
    for (const fl_csv_row *row = h->rows; row < h->rows + h->count; row++) {
        row_shape shape = {h, fl_list_id_column(h, row), row->cells.count};
        int alike = 0;
        for (const fl_csv_row *other = h->rows; other < h->rows + h->count; other++)
            alike += has_clean_id(shape, other) && other->cells.count == shape.width;
        if (alike > 0 && alike >= *most) {
            usual = shape;
            *most = alike;
        }
    }
    return usual;
}

/* Any text can be an id, so a list of ids is taken to have the first delimiter that splits at least
 * half of its rows alike, or failing that the one that splits the most. `head` is NULL if there is
 * none. */
static row_shape find_id_shape(fl_list_head *heads, int count)
{
    row_shape best = {0};
    int most = 0;
    for (fl_list_head *h = heads; h < heads + count; h++) {
        int alike;
        row_shape shape = usual_shape(h, &alike);
        if (shape.width > 1 && 2 * alike >= h->count)
            return shape;
        if (alike > most || (alike > 0 && alike == most && best.width == 1 && shape.width > 1)) {
            best = shape;
            most = alike;
        }
    }
    return best;
}

/* How the labels of a row compare with those below it. */
typedef struct {
    bool are_numbers;  /* it has labels, and all are numbers */
    bool are_headings; /* it has labels, and all are usual headings */
    bool are_known;    /* one is a word that a later sample or source.classes has too */
    bool are_unlike;   /* it has words above numbers, or words that source.classes lacks */
} label_clues;

static bool is_ascii(const char *text)
{
    while (*text && isascii(*text))
        text++;
    return !*text;
}

static void compare_word(row_shape shape, const fl_csv_row *row, int column, label_clues *clues)
{
    const fl_list_head *h = shape.head;
    const char *word = row->cells.at[column], *id = fl_csv_cell(row, shape.path_column);
    int numbers = 0, words = 0;
    for (const fl_csv_row *below = row + 1; below < h->rows + h->count; below++) {
        const char *label = fl_csv_cell(below, column);
        numbers += fl_label_looks_numeric(label);
        words += *label && !fl_label_looks_numeric(label);
        /* With the same id too, it is the header again, where two lists were joined. */
        clues->are_known |=
            !strcmp(label, word) && strcmp(fl_csv_cell(below, shape.path_column), id) != 0;
    }
    bool are_cells_names = !h->opts->tag_separator && h->opts->label_from == FL_FROM_AUTO &&
                           h->opts->class_ids.count == 0;
    fl_texts classes = are_cells_names ? h->opts->classes : (fl_texts){0};
    bool is_listed = false;
    for (int i = 0; i < classes.count; i++)
        is_listed |= strcmp(classes.at[i], word) == 0;
    clues->are_known |= is_listed;
    /* A word with accents may be listed in another spelling. */
    bool is_unlisted = classes.count > 0 && !is_listed && is_ascii(word);
    clues->are_unlike |=
        !is_listed && words == 0 && numbers > 0 && h->opts->label_type != FL_LABELS_NAME;
    clues->are_unlike |= is_unlisted && shape.width == 2 && !h->opts->mask_column;
}

static label_clues compare_labels(row_shape shape, const fl_csv_row *row)
{
    label_clues clues = {0};
    int labels = 0, numbers = 0, headings = 0;
    for (int column = 0; column < row->cells.count; column++) {
        const char *label = row->cells.at[column];
        if (!*label || !is_label_column(shape, column))
            continue;
        labels++;
        headings += is_heading(label, label_words);
        if (fl_label_looks_numeric(label))
            numbers++;
        else
            compare_word(shape, row, column, &clues);
    }
    clues.are_numbers = labels > 0 && numbers == labels;
    clues.are_headings = labels > 0 && headings == labels;
    return clues;
}

/* Whether the samples so plainly have names of another kind that a word above them is a heading. */
static bool are_words_out_of_place(row_shape shape)
{
    const fl_list_head *h = shape.head;
    if (h->names_images)
        return true;
    int plain = 0;
    for (int row = h->first; row < h->count; row++)
        plain += is_plain_sample(h, &h->rows[row], shape.path_column);
    if (plain == 0 || plain < count_fitting(shape, h->first, h->count))
        return false;
    return plain > count_fitting(shape, 0, h->first) ||
           isdigit((unsigned char)*fl_csv_cell(&h->rows[h->first], shape.path_column));
}

bool fl_list_looks_like_title(const fl_list_head *h, const fl_csv_row *row)
{
    for (int i = 0; i < row->cells.count; i++)
        if (strchr(row->cells.at[i], ' '))
            return true;
    return row + 1 < h->rows + h->count && row[1].line > row->line + 1;
}

typedef enum { TITLE, LIKELY_HEADER, CERTAIN_HEADER, LIKELY_SAMPLE, CERTAIN_SAMPLE } row_kind;

/* For a row above the first plain sample. The clues come in the order of their weight. */
static row_kind judge(row_shape shape, const fl_csv_row *row, bool is_below_header)
{
    const char *id = fl_csv_cell(row, shape.path_column);
    label_clues labels = compare_labels(shape, row);
    bool is_path_heading = !*id || is_heading(id, path_words);
    bool is_out_of_place = are_words_out_of_place(shape);
    if (is_path_heading && (labels.are_headings || labels.are_unlike))
        return CERTAIN_HEADER;
    if (!has_id(shape, row))
        return TITLE;
    if (is_below_header && !labels.are_unlike)
        return is_out_of_place && !labels.are_known ? LIKELY_SAMPLE : CERTAIN_SAMPLE;
    if (shape.width == 1 && (!has_clean_id(shape, row) || strncmp(id, "# ", 2) == 0))
        return TITLE;
    if (labels.are_numbers && fits(shape, row)) /* id,0,1 heads a column for each class */
        return is_path_heading || is_out_of_place ? LIKELY_SAMPLE : CERTAIN_SAMPLE;
    if (is_path_heading)
        return LIKELY_HEADER;
    if (labels.are_known && !labels.are_unlike && fits(shape, row))
        return CERTAIN_SAMPLE;
    if (!fits(shape, row))
        return TITLE;
    if (labels.are_unlike || labels.are_headings)
        return LIKELY_HEADER;
    if (!is_out_of_place || (strchr(id, '/') && !strchr(id, ' ')))
        return LIKELY_SAMPLE;
    const fl_list_head *h = shape.head;
    bool is_last = row + 1 == h->rows + h->first;
    return is_last || h->names_images || fl_list_looks_like_title(h, row) ? TITLE : LIKELY_SAMPLE;
}

/* Moves the start up to the first row of words that is a sample. A title may be split like one, so
 * a header further down can overturn a guess. */
static void include_word_rows(row_shape shape)
{
    fl_list_head *h = shape.head;
    int start = -1;
    bool is_below_header = false, is_guess = false;
    for (int row = 0; row < h->first; row++) {
        row_kind kind = judge(shape, &h->rows[row], is_below_header);
        if (kind == LIKELY_SAMPLE || kind == CERTAIN_SAMPLE) {
            is_guess = start >= 0 || kind == LIKELY_SAMPLE;
            start = start >= 0 ? start : row;
            if (kind == CERTAIN_SAMPLE)
                break;
        } else if (kind != TITLE) {
            bool heads_plain_rows =
                row + 1 == h->first && (h->has_files || are_words_out_of_place(shape));
            if (start >= 0 && kind == LIKELY_HEADER && !heads_plain_rows &&
                !fl_list_looks_like_title(h, &h->rows[start]))
                break;
            start = -1;
            is_below_header = h->rows[row].cells.count >= shape.width;
        }
    }
    if (start < 0)
        return;
    h->first = start;
    h->path_column = shape.path_column;
    h->is_guess = is_guess;
    h->is_below_header = is_below_header;
}

bool fl_list_head_has_named_header(const fl_list_head *h)
{
    return h->header >= 0 || fl_list_is_path_column_named(h->opts);
}

void fl_list_heads_find_plain_start(fl_list_head *heads, int count)
{
    bool names_images = false;
    for (const fl_list_head *h = heads; h < heads + count; h++)
        names_images |= has_image_name(h);
    for (fl_list_head *h = heads; h < heads + count; h++) {
        h->names_images = names_images;
        if (h->header >= 0 && !fl_list_is_path_column_named(h->opts))
            start_below_header(h);
        else
            find_plain_start(h);
        h->first_plain = h->first;
    }
}

void fl_list_head_include_word_rows(fl_list_head *h)
{
    assert(h->first < h->count);
    include_word_rows((row_shape){h, h->path_column, h->rows[h->first].cells.count});
}

void fl_list_heads_find_start(fl_list_head *heads, int count)
{
    fl_list_heads_find_plain_start(heads, count);
    if (fl_list_head_has_named_header(heads))
        return;
    bool names_images = heads->names_images;
    for (fl_list_head *h = heads; names_images && h < heads + count; h++)
        if (h->first < h->count)
            fl_list_head_include_word_rows(h);
    row_shape ids = names_images ? (row_shape){0} : find_id_shape(heads, count);
    if (ids.head)
        include_word_rows(ids);
}

/* The row index */

static bool is_row_number(const char *cell)
{
    return fl_text_to_count(cell, &(int64_t){0}) && (*cell != '0' || !cell[1]);
}

bool fl_list_head_has_row_index(const fl_list_head *h, int headed)
{
    const char *heading = h->first > 0 ? fl_csv_cell(&h->rows[h->first - 1], headed) : "";
    if (is_heading(heading, path_words))
        return true;
    bool has_labels_too = h->rows[h->first].cells.count > headed + 1, counts_from_zero = true;
    for (int row = h->first; row < h->count; row++) {
        const char *number = fl_csv_cell(&h->rows[row], h->path_column),
                   *id = fl_csv_cell(&h->rows[row], headed);
        int64_t value;
        if (!is_row_number(number) || (fl_label_looks_numeric(id) && !fl_text_to_count(id, &value)))
            return false;
        counts_from_zero &= fl_text_to_count(number, &value) && value == row - h->first;
        for (int above = h->first; above < row; above++)
            if (strcmp(id, fl_csv_cell(&h->rows[above], headed)) == 0)
                return false;
    }
    return !is_heading(heading, label_words) && (has_labels_too || counts_from_zero);
}
