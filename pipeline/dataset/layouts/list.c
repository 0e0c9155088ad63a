/* A label list: a text file with a row for each sample, which has its path or id and its label.
 * list_layout.c works out how the rows are written, and this file reads them. */
#include <string.h>

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/layouts/list_layout.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/text.h"

/* Looking for every file would take minutes; a few show a wrong root or pattern. */
enum { FILES_LOOKED_FOR = 8 };

enum { ROWS_PER_REPORT = 1 << 16 };

typedef struct {
    fl_builder *builder;
    const fl_log *log;
    fl_list_layout layout;
    fl_labels labels;
    const char **label_cells;
} list_reader;

static const char progress_name[] = "reading the list";

static fl_status check_width(const fl_list_layout *layout, const fl_csv_row *row, fl_error *err)
{
    int count = row->cells.count;
    if (count >= layout->min_cells && count <= layout->max_cells)
        return FL_OK;
    bool too_few = count < layout->min_cells;
    return fl_fail(err, FL_ERR_VALUE,
                   "the row of '%.200s' has %d cell%s instead of %d: %s; see also "
                   "source.delimiter, source.skip_rows and source.columns",
                   row->cells.at[0], count, count == 1 ? "" : "s",
                   too_few ? layout->min_cells : layout->max_cells,
                   too_few ? "a label may be missing" : "a cell may need quotes");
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
    FL_TRY(check_width(layout, row, err));
    FL_TRY(read_path(reader, row->cells.at[layout->path_column], name, err));

    fl_texts label = {layout->label_columns.count, reader->label_cells};
    for (int i = 0; i < label.count; i++) {
        reader->label_cells[i] = row->cells.at[layout->label_columns.at[i]];
        FL_TRY(fl_csv_check_one_line(reader->label_cells[i], err));
    }
    FL_TRY(fl_labels_add_sample(&reader->labels, name, label, err));
    if (layout->mask_column >= 0)
        FL_TRY(add_mask(reader->builder, row->cells.at[layout->mask_column], err));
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

static void warn_if_files_are_elsewhere(const fl_builder *builder, const fl_log *log)
{
    size_t size = fl_builder_size(builder), count = FL_MIN(size, FILES_LOOKED_FOR);
    for (size_t i = 0; i < count; i++) {
        const char *name = fl_builder_name(builder, i * size / count);
        bool exists;
        if (fl_list_look_for(builder, name, &exists, &(fl_error){0}) != FL_OK || exists)
            return; /* failing storage is reported when the file is read */
    }
    char path[PATH_MAX];
    fl_name_join(builder->root, fl_builder_name(builder, 0), path, sizeof path);
    fl_log_line(log,
                "%s: none of the files looked for exists, such as %s; see source.root, "
                "source.pattern and source.columns",
                builder->opts->path, path);
}

static fl_status read_rows(list_reader *reader, size_t file_size, fl_error *err)
{
    fl_builder *builder = reader->builder;
    FL_TRY(fl_labels_start(&reader->labels, builder, err));
    FL_TRY(fl_list_layout_find(builder, reader->log, &reader->layout, err));
    reader->labels.allows_comma = reader->layout.reading.delimiter == ';';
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
    if (status == FL_OK && fl_builder_size(builder) > 0)
        warn_if_files_are_elsewhere(builder, log);
    return status;
}
