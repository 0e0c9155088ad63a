/* Turns a typed table's rows into samples, and its columns into fields. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/dataset/layouts/tables/table_boxes.h"
#include "pipeline/dataset/layouts/tables/table_columns.h"
#include "pipeline/dataset/layouts/tables/table_files.h"
#include "pipeline/dataset/layouts/tables/table_labels.h"
#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"

typedef struct {
    fl_table table;
    fl_table_roles roles;
    fl_box_columns boxes;
    bool *is_kept;                          /* for each row, if the table has boxes */
    bool is_named[FL_MAX_TABLE_COLUMNS];    /* by a field, or by an option that selects rows */
    bool is_declared[FL_MAX_TABLE_COLUMNS]; /* by a field */
} table_layout;

/* A column whose cells stand for files: by their bytes, their paths, or some by each. */
typedef struct {
    const fl_table_column *column;
    const char *root, *pattern;
    bool has_members;     /* its references need extents, which paths alone would not */
    bool has_own_root;    /* a field's `folder` */
    bool is_named_by_row; /* its paths do not tell its values apart */
    int folder, nulls;    /* the containers that stand for `root` and for no value, or -1 so far */
} references;

/* Splits keep samples of one name together, and Hugging Face keeps only the end of a path, which
 * may be 0001.jpg in every class. */
static fl_status have_distinct_paths(const fl_table *table, const fl_table_column *column,
                                     bool *are_distinct, fl_error *err)
{
    uint64_t *hashes = malloc(table->rows * sizeof *hashes);
    if (!hashes)
        return fl_fail_memory(err);
    *are_distinct = true;
    for (int64_t row = 0; row < table->rows; row++) {
        fl_bytes path = fl_table_text(column, row);
        *are_distinct &= path.size > 0 && path.size < PATH_MAX;
        hashes[row] = XXH3_64bits(path.data, path.size);
    }
    qsort(hashes, table->rows, sizeof *hashes, fl_compare_uint64);
    for (int64_t row = 1; row < table->rows; row++)
        *are_distinct &= hashes[row] != hashes[row - 1];
    free(hashes);
    return FL_OK;
}

static fl_status open_references(table_layout *layout, int position, references *refs,
                                 fl_error *err)
{
    fl_table *table = &layout->table;
    fl_table_column *column = fl_table_column_at(table, position);
    *refs = (references){.column = column, .root = table->builder->root, .folder = -1, .nulls = -1};
    if (column->type == FL_CELLS_TEXT || column->type == FL_CELLS_INTEGER)
        return FL_OK;
    if (column->type != FL_CELLS_BYTES)
        return fl_fail(err, FL_ERR_VALUE,
                       "the column '%s' is of the type %s, and so holds neither files' bytes nor "
                       "their paths; see source.columns",
                       column->name, fl_cell_type_names[column->type]);
    FL_TRY(fl_table_locate(table, column, err));
    for (int64_t row = 0; row < table->rows && !refs->has_members; row++)
        refs->has_members =
            fl_table_extent(column, row).size >= 0 || !fl_table_text(column, row).size;
    return FL_OK;
}

/* Adds the container if `position` is -1, and points the extent to it. */
static fl_status refer_to(fl_builder *builder, fl_container container, int *position,
                          fl_extent *extent, fl_error *err)
{
    if (*position < 0) {
        *position = (int)fl_builder_container_count(builder);
        FL_TRY(fl_buffer_append(&builder->containers, &container, sizeof container, err));
    }
    *extent = (fl_extent){.container = *position};
    return FL_OK;
}

static fl_status name_file(const fl_table *table, const references *refs, int64_t row,
                           char name[PATH_MAX], fl_error *err)
{
    fl_bytes cell = fl_table_text(refs->column, row);
    if (cell.size == 0 || strlen((const char *)cell.data) < cell.size)
        return fl_fail(err, FL_ERR_VALUE, "the path in '%s' is %s", refs->column->name,
                       cell.size == 0 ? "empty or null; leave such rows out" : "no text");
    char own[PATH_MAX], folder[PATH_MAX] = "";
    FL_TRY(fl_list_sample_name(&(fl_source_opts){.pattern = refs->pattern}, (const char *)cell.data,
                               own, err));
    /* In an image folder, paths start from the metadata that has them. */
    const char *file = fl_table_part_of(table, row)->name;
    if (table->builder->format == FL_SOURCE_IMAGEFOLDER && !table->builder->opts->root &&
        !refs->has_own_root)
        snprintf(folder, sizeof folder, "%.*s", (int)(fl_name_base(file) - file), file);
    return fl_name_path(folder, own, name, err);
}

static bool is_null(const references *refs, int64_t row)
{
    return refs->column->type == FL_CELLS_BYTES && fl_table_extent(refs->column, row).size < 0 &&
           fl_table_text(refs->column, row).size == 0;
}

/* Gives the row's name, and appends its extent to `out` if it needs one. */
static fl_status add_reference(fl_table *table, references *refs, int64_t row,
                               fl_column_builder *out, char name[PATH_MAX], fl_error *err)
{
    fl_extent extent = fl_table_extent(refs->column, row);
    fl_bytes path = fl_table_text(refs->column, row);
    bool is_file = extent.size < 0 && !is_null(refs, row);
    if (is_file)
        FL_TRY(name_file(table, refs, row, name, err));
    else if (refs->is_named_by_row || path.size == 0)
        snprintf(name, PATH_MAX, "sample %lld", (long long)row);
    else
        snprintf(name, PATH_MAX, "%s", (const char *)path.data);
    if (!refs->has_members)
        return FL_OK;
    fl_builder *builder = table->builder;
    if (is_file)
        FL_TRY(refer_to(builder, (fl_container){.type = &fl_container_folder, .path = refs->root},
                        &refs->folder, &extent, err));
    else if (extent.size <= 0)
        FL_TRY(refer_to(builder,
                        (fl_container){.type = &fl_container_empty, .path = builder->opts->path},
                        &refs->nulls, &extent, err));
    return fl_buffer_append(&out->extents, &extent, sizeof extent, err);
}

/* Images, labels and masks */

static fl_status add_samples(table_layout *layout, fl_table_labels *labels, fl_error *err)
{
    fl_table *table = &layout->table;
    fl_builder *builder = table->builder;
    references images;
    bool are_distinct = true;
    FL_TRY(open_references(layout, layout->roles.image, &images, err));
    if (images.has_members)
        FL_TRY(have_distinct_paths(table, images.column, &are_distinct, err));
    images.is_named_by_row = !are_distinct;
    images.pattern = builder->opts->pattern;
    builder->images.root = images.has_members ? "" : NULL;
    builder->covers_lengths = images.has_members;

    FL_TRY(fl_table_labels_start(labels, table, layout->roles.labels, err));
    int64_t nulls = 0, first_null = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        char name[PATH_MAX];
        if (add_reference(table, &images, row, &builder->images, name, err) != FL_OK ||
            fl_table_labels_add_sample(labels, row, name, err) != FL_OK)
            return fl_table_fail_at(table, row, err);
        if (is_null(&images, row) && nulls++ == 0)
            first_null = row;
    }
    if (nulls > 0)
        fl_log_line(
            table->log, "%s: rows whose '%s' is null are bad samples: %lld, such as sample %lld",
            builder->opts->path, images.column->name, (long long)nulls, (long long)first_null);
    return fl_labels_finish(&labels->labels, err);
}

/* A null is absent in a field, while a mask that is null makes a bad sample when it is read. */
static fl_status add_references(table_layout *layout, int position, fl_column_builder *out,
                                fl_error *err)
{
    fl_table *table = &layout->table;
    bool is_mask = out == &table->builder->masks;
    references refs;
    FL_TRY(open_references(layout, position, &refs, err));
    if (is_mask && table->builder->opts->masks)
        refs.root = table->builder->opts->masks;
    for (int64_t row = 0; row < table->rows; row++) {
        char name[PATH_MAX];
        if (add_reference(table, &refs, row, out, name, err) != FL_OK)
            return fl_table_fail_at(table, row, err);
        FL_TRY(fl_column_builder_add(out, is_mask || !is_null(&refs, row) ? name : NULL, err));
    }
    return FL_OK;
}

/* Fields */

static fl_status add_pair(table_layout *layout, const fl_field_opts *field, fl_error *err)
{
    fl_table *table = &layout->table;
    const char *key;
    int position = fl_table_find_column(table, field->from, &key);
    if (key) {
        fl_error_name_field(err, field);
        return fl_error_append(err, ", but an image or a mask needs a column of its own");
    }
    references refs;
    fl_column_builder *out;
    FL_TRY(open_references(layout, position, &refs, err));
    FL_TRY(fl_pair_column_add(table->builder, field->name, true, &out, err));
    refs.has_own_root = field->folder != NULL;
    refs.root = field->folder ? field->folder : refs.root;
    out->root = refs.has_members ? NULL : refs.root;
    for (int64_t row = 0; row < table->rows; row++) {
        char name[PATH_MAX];
        bool is_absent =
            refs.has_members ? is_null(&refs, row) : fl_table_text(refs.column, row).size == 0;
        if ((refs.has_members || !is_absent) &&
            add_reference(table, &refs, row, out, name, err) != FL_OK)
            return fl_table_fail_at(table, row, err);
        FL_TRY(fl_column_builder_add(out, is_absent ? NULL : name, err));
    }
    return FL_OK;
}

static const char *field_type_of(fl_cell_type type)
{
    switch (type) {
    case FL_CELLS_BOOLEAN:
    case FL_CELLS_INTEGER:
    case FL_CELLS_INTEGERS:
        return "int64";
    case FL_CELLS_REAL:
    case FL_CELLS_REALS:
        return "float32";
    case FL_CELLS_BYTES:
        return "bytes";
    default:
        return "text";
    }
}

static fl_status add_field(table_layout *layout, int position, fl_error *err)
{
    fl_table *table = &layout->table;
    fl_builder *builder = table->builder;
    fl_table_column *column = fl_table_column_at(table, position);
    fl_column_builder *field = &builder->fields[builder->field_count++];
    if (column->type == FL_CELLS_BYTES) {
        FL_TRY(add_references(layout, position, field, err));
    } else {
        FL_TRY(fl_table_pad_texts(column, table->rows, err));
        *field = column->cells;
        field->is_inline = true;
        column->cells = (fl_column_builder){0};
    }
    field->name = column->name;
    field->number = position + 1;
    field->type = field_type_of(column->type);
    field->is_undeclared = !layout->is_declared[position];
    return FL_OK;
}

/* A column that nobody has asked for must not keep the others from being read. */
static fl_status add_undeclared_field(table_layout *layout, int position, fl_error *err)
{
    fl_builder *builder = layout->table.builder;
    const fl_table_column *column = fl_table_column_at(&layout->table, position);
    const char *omission = column->omission;
    if (!omission && column->is_large && column->spans.size > 0)
        omission = "it is large, so it is read only if source.fields names it";
    if (!omission) {
        fl_status status = add_field(layout, position, err);
        if (status != FL_ERR_VALUE)
            return status;
        fl_column_builder *field = &builder->fields[--builder->field_count];
        fl_column_builder_free(field);
        *field = (fl_column_builder){0};
        omission = err->message;
    }
    fl_log_line(layout->table.log, "%s: the column '%s' is no field: %s", builder->opts->path,
                column->name, omission);
    return FL_OK;
}

static fl_status add_fields(table_layout *layout, fl_error *err)
{
    fl_builder *builder = layout->table.builder;
    int count = fl_table_column_count(&layout->table);
    for (int i = 0; i < builder->opts->field_count; i++)
        if (builder->opts->fields[i].is_pair)
            FL_TRY(add_pair(layout, &builder->opts->fields[i], err));
    for (int i = 0; i < count; i++)
        if (layout->is_named[i])
            FL_TRY(add_field(layout, i, err));
    for (int i = 0; i < count; i++) {
        if (layout->is_named[i])
            continue;
        if (builder->field_count + builder->opts->pairs_by_name == FL_MAX_FIELD_COLUMNS) {
            fl_log_line(layout->table.log,
                        "%s: %d columns are fields, so those from '%s' on are fields only if "
                        "source.fields names them",
                        builder->opts->path, FL_MAX_FIELD_COLUMNS,
                        fl_table_column_at(&layout->table, i)->name);
            break;
        }
        FL_TRY(add_undeclared_field(layout, i, err));
    }
    return FL_OK;
}

static fl_status find_named_columns(table_layout *layout, fl_error *err)
{
    const fl_source_opts *opts = layout->table.builder->opts;
    for (int i = 0; i < opts->field_count; i++) {
        int position;
        const char *key;
        const fl_field_opts *field = &opts->fields[i];
        FL_TRY(fl_table_need_column(&layout->table,
                                    field->selector_of ? field->selector_of : "fields", field->from,
                                    &position, &key, err));
        layout->is_named[position] |= !field->is_pair;
        layout->is_declared[position] |= !field->selector_of && !field->is_pair;
    }
    return FL_OK;
}

static fl_status keep_label_headings(const table_layout *layout, fl_error *err)
{
    fl_builder *builder = layout->table.builder;
    fl_ints columns = layout->roles.labels;
    const char **headings = fl_arena_alloc(&builder->arena, columns.count * sizeof *headings);
    if (!headings)
        return fl_fail_memory(err);
    for (int i = 0; i < columns.count; i++)
        headings[i] = fl_table_column_at(&layout->table, columns.at[i])->name;
    builder->label_headings = (fl_texts){columns.count, headings};
    return FL_OK;
}

static void log_roles(const table_layout *layout)
{
    const fl_table *table = &layout->table;
    const fl_source_opts *opts = table->builder->opts;
    fl_ints labels = layout->roles.labels;
    if (opts->columns.count == 0 && !layout->is_kept &&
        fl_table_column_count(table) > 1 + labels.count)
        fl_log_line(table->log, "%s: the images are in '%s', and %s%s%s; see source.columns",
                    opts->path, fl_table_column_at(table, layout->roles.image)->name,
                    labels.count > 0 ? "the labels in '" : "no column has labels",
                    labels.count > 0 ? fl_table_column_at(table, *labels.at)->name : "",
                    labels.count > 0 ? "'" : "");
}

static fl_status find_boxes(table_layout *layout, fl_error *err)
{
    fl_table *table = &layout->table;
    if (table->builder->opts->box_format == FL_BOXES_NONE)
        return fl_table_mention_boxes(table, err);
    FL_TRY(fl_table_find_boxes(table, &layout->boxes, err));
    layout->is_kept = fl_arena_alloc(&table->builder->arena, table->rows * sizeof(bool));
    return layout->is_kept ? FL_OK : fl_fail_memory(err);
}

static fl_status list(table_layout *layout, fl_table_labels *labels, fl_error *err)
{
    fl_table *table = &layout->table;
    fl_builder *builder = table->builder;
    FL_TRY(fl_table_read(table, &builder->root, err));
    if (table->rows == 0)
        return fl_fail(err, FL_ERR_VALUE, "the table has no rows");
    if (builder->opts->root)
        builder->root = builder->opts->root;
    FL_TRY(find_named_columns(layout, err));
    FL_TRY(find_boxes(layout, err));
    FL_TRY(fl_table_choose_roles(table, &layout->roles, err));
    log_roles(layout);
    FL_TRY(keep_label_headings(layout, err));
    FL_TRY(add_samples(layout, labels, err));
    if (layout->roles.mask >= 0)
        FL_TRY(add_references(layout, layout->roles.mask, &builder->masks, err));
    if (layout->is_kept)
        FL_TRY(fl_table_add_boxes(table, &layout->boxes, layout->is_kept, err));
    FL_TRY(add_fields(layout, err));
    if (layout->is_kept)
        fl_table_remove_samples(table, layout->is_kept);
    if (!table->has_hashed_containers)
        builder->containers.size = 0; /* no value is read from them */
    return builder->images.extents.size > 0 ? FL_OK : fl_list_find_files(builder, table->log, err);
}

fl_status fl_table_list(fl_builder *builder, const fl_log *log, fl_error *err)
{
    table_layout layout = {.table = {.builder = builder, .log = log}};
    fl_table_labels labels = {0};
    fl_status status = list(&layout, &labels, err);
    fl_table_labels_free(&labels);
    fl_table_free(&layout.table);
    if (builder->format != FL_SOURCE_IMAGEFOLDER || builder->opts->format != FL_SOURCE_AUTO)
        return status;
    builder->correction =
        "release 0.1.0 passed over this folder's metadata, as source.format: tree "
        "still does";
    if (status == FL_ERR_VALUE)
        fl_error_append(err, "; source.format: tree reads the folder without its metadata");
    return status;
}
