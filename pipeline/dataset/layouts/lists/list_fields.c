/* The columns of a label list that source.fields names. They may hold any text, such as a caption
 * that mentions cat.jpg, so they are blanked in the head before anything is concluded from it. */
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

/* A number beyond the last column is a heading, such as 2024. */
static bool is_column_number(const fl_list_head *h, const char *from)
{
    int column = fl_list_find_column(NULL, from);
    for (int row = 0; column >= 0 && row < h->count; row++)
        if (column < h->rows[row].verbatim.count)
            return true;
    return false;
}

static bool has_heading(const fl_csv_row *row, const char *heading)
{
    for (int i = 0; i < row->cells.count; i++)
        if (strcasecmp(row->cells.at[i], heading) == 0)
            return true;
    return false;
}

/* Sets `header` and `field_columns`. Gives the first field that has no column, or NULL. */
static const fl_field_opts *find_field_columns(fl_list_head *h)
{
    for (int i = 0; i < h->opts->field_count; i++) {
        const fl_field_opts *field = &h->opts->fields[i];
        if (is_column_number(h, field->from))
            continue;
        for (int row = 0; row < h->count && h->header < 0; row++)
            h->header = has_heading(&h->rows[row], field->from) ? row : -1;
        if (h->header < 0 || !has_heading(&h->rows[h->header], field->from))
            return field;
    }
    for (int i = 0; i < h->opts->field_count; i++)
        h->field_columns[i] = fl_list_find_column(h->header >= 0 ? &h->rows[h->header] : NULL,
                                                  h->opts->fields[i].from);
    return NULL;
}

bool fl_list_is_field_column(const fl_list_head *h, int column)
{
    for (int i = 0; i < h->opts->field_count; i++)
        if (h->field_columns[i] == column)
            return true;
    return false;
}

int fl_list_last_field_column(const fl_list_head *h)
{
    int last = -1;
    for (int i = 0; i < h->opts->field_count; i++)
        last = FL_MAX(last, h->field_columns[i]);
    return last;
}

/* Higher is better. Free text is full of spaces, so any other delimiter that fits comes first. */
static int field_merit(fl_list_head *h)
{
    if (find_field_columns(h))
        return -1;
    /* Any delimiter gives a first cell, so a field from there is no evidence without a second. */
    int whole_rows = 0, last = FL_MAX(fl_list_last_field_column(h), 1);
    for (int row = 0; row < h->count; row++)
        whole_rows += h->rows[row].verbatim.count > last;
    if (h->header >= 0)
        return h->delimiter == ' ' ? 0 : 1 + (h->rows[h->header].cells.count > 1);
    return h->delimiter == ' ' ? 0 : 2 * whole_rows + (h->delimiter == '\t');
}

static fl_status refuse_field(fl_list_head *heads, int count, fl_error *err)
{
    fl_list_head *h = heads;
    for (fl_list_head *other = heads + 1; other < heads + count; other++)
        if (other->count > 0 && (h->count == 0 || h->rows[0].cells.count == 1))
            h = other;
    for (const fl_list_head *other = heads; other < heads + count; other++)
        if (other->count == 0 && other->fault.status != FL_OK)
            return fl_fail(err, FL_ERR_VALUE, "%s", other->fault.message);
    if (h->count == 0)
        return fl_fail(err, FL_ERR_VALUE, "the list has no rows");
    const fl_field_opts *field = find_field_columns(h);
    const fl_csv_row *top = &h->rows[FL_MAX(h->header, 0)];
    fl_error_name_field(err, field);
    fl_error_append(err, ", which is neither a heading nor a column's number from 1; line %lld has",
                    (long long)top->line);
    for (int i = 0; i < top->cells.count; i++)
        fl_error_append(err, "%s '%.40s'", i > 0 ? "," : "", top->cells.at[i]);
    return FL_ERR_VALUE;
}

static int count_image_names(const fl_list_head *h, int column)
{
    int count = 0;
    for (const fl_csv_row *row = &h->rows[h->header + 1]; row < h->rows + h->count; row++)
        count += column < row->cells.count && fl_name_is_image(row->cells.at[column]);
    return count;
}

/* Sets `column` to the declared column that also holds the paths, or to -1. That needs evidence,
 * and no other column that names images. */
static fl_status find_declared_path(const fl_builder *builder, const fl_list_head *h, int *column,
                                    fl_error *err)
{
    const fl_csv_row *last = &h->rows[h->count - 1];
    *column = -1;
    for (int i = 0; i < last->cells.count; i++)
        if (!fl_list_is_field_column(h, i) && count_image_names(h, i) > 0)
            return FL_OK;
    for (int i = 0; i < last->cells.count && !h->opts->pattern && *column < 0; i++)
        if (count_image_names(h, i) >= FL_MAX(h->count - FL_MAX(h->header, 0) - 1, 1))
            *column = i;
    if (*column >= 0 || !fl_list_is_field_column(h, 0))
        return FL_OK;
    bool holds_ids = h->header >= 0 && fl_list_is_path_heading(h->rows[h->header].cells.at[0]);
    if (!holds_ids)
        FL_TRY(fl_list_look_for_cell(builder, last, 0, &holds_ids, err));
    *column = holds_ids ? 0 : -1;
    return FL_OK;
}

static bool is_named_by_other_option(const fl_list_head *h, int column)
{
    const fl_source_opts *opts = h->opts;
    const fl_csv_row *top = &h->rows[FL_MAX(h->header, 0)];
    for (int i = 0; i <= opts->columns.count; i++) {
        const char *wanted = i < opts->columns.count ? opts->columns.at[i] : opts->mask_column;
        if (wanted && (fl_list_find_column(top, wanted) == column ||
                       fl_list_find_column(NULL, wanted) == column))
            return true;
    }
    return false;
}

static fl_status blank_field_columns(const fl_builder *builder, fl_list_head *h, fl_error *err)
{
    int path_column = -1;
    if (h->opts->columns.count == 0)
        FL_TRY(find_declared_path(builder, h, &path_column, err));
    for (int i = 0; i < h->opts->field_count; i++) {
        int column = h->field_columns[i];
        if (column == path_column || is_named_by_other_option(h, column))
            continue;
        for (fl_csv_row *row = h->rows; row < h->rows + h->count; row++) {
            const char **cells = (const char **)row->cells.at; /* the head's own copy */
            if (column < row->cells.count)
                cells[column] = "";
            while (row->cells.count > 1 && !*cells[row->cells.count - 1])
                row->cells.count--;
        }
    }
    return FL_OK;
}

fl_status fl_list_fields_set_aside(const fl_builder *builder, fl_list_head *heads, int *count,
                                   fl_error *err)
{
    int merits[sizeof FL_LIST_DELIMITERS], best = -1, kept = 0;
    for (int i = 0; i < *count; i++) {
        merits[i] = field_merit(&heads[i]);
        best = FL_MAX(best, merits[i]);
    }
    if (best < 0)
        return refuse_field(heads, *count, err);
    for (int i = 0; i < *count; i++)
        if (merits[i] == best) {
            FL_TRY(blank_field_columns(builder, &heads[i], err));
            heads[kept++] = heads[i];
        }
    *count = kept;
    return FL_OK;
}

fl_status fl_list_fields_add_columns(fl_builder *builder, const fl_list_head *h,
                                     const fl_csv_row *header, fl_error *err)
{
    for (int i = 0; header && h->header < 0 && i < h->opts->field_count; i++)
        if (has_heading(&(fl_csv_row){.cells = header->verbatim}, h->opts->fields[i].from)) {
            fl_error_name_field(err, &h->opts->fields[i]);
            return fl_error_append(
                err, ", which is both a heading and a column's number; rename the heading");
        }
    for (int column = 0; column <= fl_list_last_field_column(h); column++) {
        if (!fl_list_is_field_column(h, column))
            continue;
        bool is_headed = header && column < header->verbatim.count && *header->verbatim.at[column];
        char *name = is_headed ? fl_text_format(&builder->arena, "%s", header->verbatim.at[column])
                               : fl_text_format(&builder->arena, "%d", column + 1);
        if (!name)
            return fl_fail_memory(err);
        name = fl_text_trim(name);
        FL_TRY(fl_builder_add_column(builder, name, strlen(name), column + 1, err));
    }
    return FL_OK;
}
