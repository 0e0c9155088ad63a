/* A label list: a text file with a row for each sample, which has its path or id and its label.
 * list_layout.c works out how the rows are written, and this file reads them. */
#include <string.h>

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/layouts/lists/list_layout.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/text.h"

enum { ROWS_PER_REPORT = 1 << 16 };

typedef struct {
    fl_builder *builder;
    const fl_log *log;
    fl_list_layout layout;
    fl_labels labels;
    const char **label_cells;
    bool are_cells_tags; /* the delimiter separates the tags too, so all after the path are tags */
} list_reader;

static const char progress_name[] = "reading the list";

static fl_status check_width(const list_reader *reader, const fl_csv_row *row, fl_error *err)
{
    const fl_list_layout *layout = &reader->layout;
    int count = row->cells.count;
    bool too_few = count < layout->min_cells;
    if ((!too_few && count <= layout->max_cells) || reader->are_cells_tags)
        return FL_OK;
    bool ends_in_blanks = too_few && row->written >= layout->min_cells;
    if (ends_in_blanks && fl_labels_may_be_blank(reader->builder->opts))
        return FL_OK;
    if (ends_in_blanks)
        return fl_fail(
            err, FL_ERR_VALUE,
            "the row of '%.200s' ends in an empty cell, so a label may be missing; "
            "source.blank_label says what a blank cell stands for, such as 0, or -100 for no label",
            row->cells.at[0]);
    count = too_few ? row->written : count;
    return fl_fail(err, FL_ERR_VALUE,
                   "the row of '%.200s' has %d cell%s instead of %d: %s; see also "
                   "source.delimiter, source.skip_rows, source.columns, source.blank_label and "
                   "source.tag_separator",
                   row->cells.at[0], count, count == 1 ? "" : "s",
                   too_few ? layout->min_cells : layout->max_cells,
                   too_few ? "a label may be missing" : "a cell may need quotes");
}

static fl_texts find_label_cells(const list_reader *reader, const fl_csv_row *row)
{
    const fl_list_layout *layout = &reader->layout;
    int after_path = layout->path_column + 1;
    if (reader->are_cells_tags)
        return (fl_texts){row->cells.count - after_path, row->cells.at + after_path};
    for (int i = 0; i < layout->label_columns.count; i++)
        reader->label_cells[i] = fl_csv_cell(row, layout->label_columns.at[i]);
    return (fl_texts){layout->label_columns.count, reader->label_cells};
}

static fl_status read_path(const list_reader *reader, const char *cell, char name[PATH_MAX],
                           fl_error *err)
{
    const fl_list_layout *layout = &reader->layout;
    cell += fl_text_mark_length(cell, strlen(cell)); /* where two lists were joined */
    if (!*cell)
        return fl_fail(err, FL_ERR_VALUE, "the path is empty");
    FL_TRY(fl_csv_check_one_line(cell, err));
    FL_TRY(fl_list_sample_name(reader->builder->opts, cell, name, err));
    bool is_doubtful = strcmp(cell, layout->path_heading) == 0 ||
                       (layout->names_images && !fl_name_is_image(name));
    bool exists = true;
    if (is_doubtful)
        FL_TRY(fl_list_look_for(reader->builder, name, &exists, err));
    if (!exists)
        return fl_fail(err, FL_ERR_VALUE,
                       "'%.200s' is neither an image's name nor a file; remove the row if it is a "
                       "header, a note or a total, or see source.delimiter",
                       cell);
    return FL_OK;
}

static fl_status add_mask(fl_builder *builder, const char *cell, fl_error *err)
{
    char name[PATH_MAX];
    if (!*cell)
        return fl_fail(err, FL_ERR_VALUE, "the mask's path is empty");
    FL_TRY(fl_csv_check_one_line(cell, err));
    FL_TRY(fl_list_sample_name(&(fl_source_opts){0}, cell, name, err)); /* without the pattern */
    return fl_column_builder_add(&builder->masks, name, err);
}

static fl_status add_row(void *context, const fl_csv_row *row, fl_error *err)
{
    list_reader *reader = context;
    const fl_list_layout *layout = &reader->layout;
    char name[PATH_MAX];
    FL_TRY(check_width(reader, row, err));
    FL_TRY(read_path(reader, fl_csv_cell(row, layout->path_column), name, err));

    fl_texts label = find_label_cells(reader, row);
    for (int i = 0; i < label.count; i++)
        FL_TRY(fl_csv_check_one_line(label.at[i], err));
    FL_TRY(fl_labels_add_sample(&reader->labels, name, label, err));
    if (layout->mask_column >= 0)
        FL_TRY(add_mask(reader->builder, fl_csv_cell(row, layout->mask_column), err));
    for (int i = 0; i < reader->builder->field_count; i++) {
        fl_column_builder *column = &reader->builder->fields[i];
        fl_texts cells = row->verbatim.count > 0 ? row->verbatim : row->cells;
        const char *cell = column->number <= cells.count ? cells.at[column->number - 1] : "";
        FL_TRY(fl_column_builder_add(column, cell, err));
    }
    if (row->verbatim.count < layout->min_written_cells)
        return fl_fail(err, FL_ERR_VALUE,
                       "the row of '%.200s' ends before column %d, by which rows are chosen, so a "
                       "cell may be missing",
                       name, layout->min_written_cells);
    size_t done = fl_builder_size(reader->builder);
    if (done % ROWS_PER_REPORT == 0)
        fl_log_progress(reader->log, progress_name, done, 0);
    return FL_OK;
}

/* Tags and a first word come from one cell. Where the list's own delimiter splits that cell and no
 * header says otherwise, it is the rest of the row. */
static fl_status check_label_columns(list_reader *reader, fl_error *err)
{
    const fl_source_opts *opts = reader->builder->opts;
    const fl_list_layout *layout = &reader->layout;
    int count = layout->label_columns.count;
    bool is_rest_of_row = layout->path_column == 0 && opts->columns.count == 0 &&
                          !opts->mask_column && opts->field_count == 0 &&
                          (count <= 1 || !*layout->path_heading);
    char delimiter = layout->reading.delimiter;
    reader->are_cells_tags = is_rest_of_row && reader->labels.tag_separator == delimiter;
    if (count > 1 && opts->label_from == FL_FROM_FIRST_WORD &&
        !(is_rest_of_row && delimiter == ' '))
        return fl_fail(err, FL_ERR_VALUE,
                       "there are %d label columns, but source.label_from takes the first word of "
                       "one; choose it with source.columns",
                       count);
    if (count > 1 && opts->tag_separator && opts->columns.count == 0 && !reader->are_cells_tags)
        return fl_fail(err, FL_ERR_VALUE,
                       "there are %d columns besides the path; name the path's and those with tags "
                       "in source.columns",
                       count);
    return FL_OK;
}

static fl_status read_rows(list_reader *reader, size_t file_size, fl_error *err)
{
    fl_builder *builder = reader->builder;
    FL_TRY(fl_labels_start(&reader->labels, builder, err));
    FL_TRY(fl_list_layout_find(builder, reader->log, &reader->layout, err));
    reader->labels.allows_comma = reader->layout.reading.delimiter == ';';
    FL_TRY(check_label_columns(reader, err));
    reader->label_cells =
        fl_arena_alloc(&builder->arena, reader->layout.label_columns.count * sizeof(char *));
    if (!reader->label_cells)
        return fl_fail_memory(err);
    /* Pages that stay untouched cost nothing, while growing would hold the names twice. */
    FL_TRY(fl_buffer_resize(&builder->images.texts, file_size + 1, err));
    builder->images.texts.size = 0;

    fl_csv_reading reading = reader->layout.reading;
    reading.visit = add_row;
    reading.context = reader;
    fl_status status = fl_csv_read(builder->opts->storage, builder->opts->path, &reading, err);
    size_t size = fl_builder_size(builder);
    if (size >= ROWS_PER_REPORT)
        fl_log_progress(reader->log, progress_name, size, size);
    return status == FL_OK ? fl_labels_finish(&reader->labels, err) : status;
}

/* A list that is still being written may end in the middle of a label, such as 1 for 17. */
static fl_status check_unchanged(const fl_source_opts *opts, uint64_t version, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_storage_describe(opts->storage, opts->path, &info, err));
    if (info.version != version)
        return fl_fail(err, FL_ERR_IO, "the list changed while it was being read");
    return FL_OK;
}

fl_status fl_list_read(fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->pattern && !strstr(opts->pattern, "{id}"))
        return fl_fail(err, FL_ERR_VALUE, "source.pattern is '%s', which lacks {id}",
                       opts->pattern);
    fl_object_info info;
    FL_TRY(fl_storage_describe(opts->storage, opts->path, &info, err));
    builder->format = FL_SOURCE_LIST;
    builder->root = opts->root;
    if (!builder->root)
        builder->root =
            fl_arena_text(&builder->arena, opts->path, fl_name_base(opts->path) - opts->path);
    if (!builder->root)
        return fl_fail_memory(err);

    list_reader reader = {.builder = builder, .log = log};
    fl_status status = read_rows(&reader, info.size, err);
    fl_labels_free(&reader.labels);
    FL_TRY(check_unchanged(opts, info.version, err));
    if (status != FL_OK || fl_builder_size(builder) == 0)
        return status;
    return fl_list_find_files(builder, log, err);
}
