/* Reads a column file, in which Python hands a table over. docs/internals/tables.md gives the
 * format. A C program may write one too, so nothing in it is trusted. */
#include <jansson.h>
#include <string.h>

#include "pipeline/dataset/layouts/tables/table.h"
#include "pipeline/support/tables.h"
#include "pipeline/support/text.h"
#include "stages/fields/text_list.h"

#define MAGIC "\211FLCOLS1"

#define LARGEST_OFFSET (INT64_MAX / 4)

enum { WORD = sizeof(int64_t) };

typedef struct {
    fl_table *table;
    fl_object object;
    int64_t size; /* of all before the footer */
    const fl_table_file *files;
    size_t file_count;
    int64_t
        unread; /* of `size`. Arrays that overlap could otherwise make a small file a huge table. */
    fl_buffer words, texts, list;
} reader;

static fl_status refuse(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE, "the column file is damaged, or of another release");
}

static bool is_offset(int64_t value)
{
    return value >= 0 && value <= LARGEST_OFFSET;
}

static fl_status copy_text(reader *in, const char **text, fl_error *err)
{
    if (!*text)
        return refuse(err);
    *text = fl_arena_text(&in->table->builder->arena, *text, strlen(*text));
    return *text ? FL_OK : fl_fail_memory(err);
}

static fl_status read_array(reader *in, const json_t *place, int64_t size, fl_buffer *out,
                            fl_error *err)
{
    int64_t offset = json_integer_value(place);
    if (!json_is_integer(place) || offset < 0 || size > in->unread || offset > in->size - size)
        return refuse(err);
    in->unread -= size;
    return fl_object_read_range(in->object, offset, size, out, err);
}

/* Columns and files */

static fl_status read_names(reader *in, json_t *list, fl_texts *texts, fl_error *err)
{
    size_t count = json_array_size(list);
    const char **names = fl_arena_alloc(&in->table->builder->arena, count * sizeof *names);
    if (!names)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        names[i] = json_string_value(json_array_get(list, i));
        FL_TRY(copy_text(in, &names[i], err));
    }
    *texts = (fl_texts){(int)count, names};
    return FL_OK;
}

static fl_status read_keyed_classes(reader *in, json_t *by_key, fl_table_column *column,
                                    fl_error *err)
{
    fl_keyed_classes *next =
        fl_arena_alloc(&in->table->builder->arena, json_object_size(by_key) * sizeof *next);
    if (!(column->keyed_classes = next))
        return fl_fail_memory(err);
    for (void *at = json_object_iter(by_key); at; at = json_object_iter_next(by_key, at), next++) {
        next->key = json_object_iter_key(at);
        FL_TRY(copy_text(in, &next->key, err));
        FL_TRY(read_names(in, json_object_iter_value(at), &next->classes, err));
        column->keyed_class_count++;
    }
    return FL_OK;
}

static fl_status add_column(reader *in, json_t *about, fl_error *err)
{
    const char *name, *type, *omission;
    json_t *classes;
    int is_image, is_large;
    if (json_unpack(about, "{s:s, s:s, s:o, s:b, s:b, s:s}", "name", &name, "type", &type,
                    "classes", &classes, "is_image", &is_image, "is_large", &is_large, "omission",
                    &omission) != 0 ||
        fl_text_find(type, fl_cell_type_names) < 0)
        return refuse(err);
    fl_table_column *column;
    FL_TRY(fl_table_add_column(in->table, (fl_bytes){(const uint8_t *)name, strlen(name)}, &column,
                               err));
    column->type = (fl_cell_type)fl_text_find(type, fl_cell_type_names);
    column->is_image = is_image && column->type == FL_CELLS_BYTES;
    column->is_large = is_large;
    FL_TRY(copy_text(in, &omission, err));
    column->omission = *omission ? omission : NULL;
    FL_TRY(read_names(in, classes, &column->classes, err));
    return read_keyed_classes(in, json_object_get(about, "keyed_classes"), column, err);
}

static fl_status read_bulk(reader *in, json_t *ranges, fl_container *container, fl_error *err)
{
    container->bulk_count = (int64_t)json_array_size(ranges);
    fl_byte_range *bulk =
        fl_arena_alloc(&in->table->builder->arena, container->bulk_count * sizeof *bulk);
    if (!(container->bulk = bulk))
        return fl_fail_memory(err);
    for (int64_t i = 0; i < container->bulk_count; i++) {
        json_int_t offset, size;
        if (json_unpack(json_array_get(ranges, i), "[II]", &offset, &size) != 0 ||
            !is_offset(offset) || !is_offset(size))
            return fl_fail(err, FL_ERR_VALUE, "%s is corrupt: a column lies outside it",
                           container->path);
        bulk[i] = (fl_byte_range){offset, size};
    }
    return FL_OK;
}

/* Python found the values where it had mapped the file, perhaps long ago, so the file must still
 * have the size and time that it saw. */
static fl_status find_arrow_file(reader *in, const char *path, int64_t size, int64_t modified,
                                 fl_container *container, fl_error *err)
{
    if (!*path && in->file_count > 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "some values are compressed, so they cannot be read at random; write the "
                       "files with compression='uncompressed', or as Parquet");
    container->type = &fl_container_arrow;
    container->path = *path ? path : FL_TABLE_IN_MEMORY;
    FL_TRY(copy_text(in, &container->path, err));
    fl_object_info info;
    if (fl_storage_describe(in->table->builder->opts->storage, container->path, &info, err) !=
        FL_OK)
        return fl_error_context(err, "%s", container->path);
    if (*path && (info.size != size || info.modified != modified))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s has changed since the table was opened; open it again", path);
    fl_object_await_next_tick(&info);
    container->version = info.version;
    return FL_OK;
}

static fl_status add_file(reader *in, json_t *about, size_t position, fl_error *err)
{
    const char *path, *format;
    json_int_t size, modified;
    json_t *bulk;
    if (json_unpack(about, "{s:s, s:s, s:I, s:I, s:o}", "path", &path, "format", &format, "size",
                    &size, "modified", &modified, "bulk", &bulk) != 0)
        return refuse(err);
    fl_container container = {.type = fl_container_type_find(format)};
    if (container.type == &fl_container_arrow) {
        FL_TRY(find_arrow_file(in, path, size, modified, &container, err));
    } else if (container.type == &fl_container_parquet && position < in->file_count) {
        container.path = in->files[position].path;
        container.version = in->files[position].info.version;
    } else {
        return refuse(err);
    }
    FL_TRY(read_bulk(in, bulk, &container, err));
    return fl_buffer_append(&in->table->builder->containers, &container, sizeof container, err);
}

/* Cells. They go after the table's rows so far. */

static fl_status add_texts(reader *in, json_t *places, int64_t rows, fl_table_column *column,
                           fl_error *err)
{
    FL_TRY(read_array(in, json_object_get(places, "sizes"), rows * WORD, &in->words, err));
    const int64_t *sizes = (const int64_t *)in->words.data;
    int64_t total = 0;
    for (int64_t row = 0; row < rows; row++)
        if (sizes[row] > in->size || (total += FL_MAX(sizes[row], 0)) > in->size)
            return refuse(err);
    FL_TRY(read_array(in, json_object_get(places, "texts"), total, &in->texts, err));
    FL_TRY(fl_table_pad_texts(column, in->table->rows, err));
    const uint8_t *text = total > 0 ? in->texts.data : (const uint8_t *)"";
    for (int64_t row = 0; row < rows; row++) {
        fl_bytes value = sizes[row] < 0 ? (fl_bytes){0} : (fl_bytes){text, (size_t)sizes[row]};
        text += value.size;
        if (column->type == FL_CELLS_TEXTS)
            FL_TRY(fl_text_list_mark(&value, &in->list, err));
        FL_TRY(fl_column_builder_add_bytes(&column->cells, value, err));
    }
    return FL_OK;
}

static bool is_container(const reader *in, int64_t position, const fl_container_type *type)
{
    const fl_builder *builder = in->table->builder;
    return (size_t)position < fl_builder_container_count(builder) &&
           fl_builder_container(builder, position)->type == type;
}

static fl_status add_extents(reader *in, json_t *place, int64_t rows, fl_table_column *column,
                             fl_error *err)
{
    typedef struct {
        int64_t file, offset, size;
    } stored_extent;
    FL_TRY(read_array(in, place, rows * (int64_t)sizeof(stored_extent), &in->words, err));
    FL_TRY(fl_table_pad_extents(column, in->table->rows, err));
    for (int64_t row = 0; row < rows; row++) {
        stored_extent stored = ((const stored_extent *)in->words.data)[row];
        fl_extent extent = {.size = stored.size};
        if (stored.size > 0) {
            if (!is_container(in, stored.file, &fl_container_arrow) || !is_offset(stored.offset) ||
                !is_offset(stored.size))
                return refuse(err);
            extent.container = (int32_t)stored.file;
            extent.offset = stored.offset;
        }
        FL_TRY(fl_buffer_append(&column->cells.extents, &extent, sizeof extent, err));
    }
    return FL_OK;
}

static fl_status add_span(reader *in, json_t *list, int64_t rows, int64_t file,
                          fl_table_column *column, fl_error *err)
{
    if (!is_container(in, file, &fl_container_parquet))
        return refuse(err);
    size_t count = json_array_size(list);
    fl_parquet_chunk *chunks = fl_arena_alloc(&in->table->builder->arena, count * sizeof *chunks);
    if (!chunks)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        json_int_t offset, size, chunk_rows;
        if (json_unpack(json_array_get(list, i), "[IIIsi]", &offset, &size, &chunk_rows,
                        &chunks[i].codec, &chunks[i].max_definition_level) != 0 ||
            chunk_rows < 0 || chunk_rows > rows)
            return refuse(err);
        FL_TRY(copy_text(in, &chunks[i].codec, err));
        chunks[i].offset = offset;
        chunks[i].size = size;
        chunks[i].rows = chunk_rows;
        rows -= chunk_rows;
    }
    fl_parquet_span span = {(int)file, in->table->rows, chunks, count};
    return rows == 0 ? fl_buffer_append(&column->spans, &span, sizeof span, err) : refuse(err);
}

static fl_status add_batch(reader *in, json_t *batch, fl_error *err)
{
    fl_table *table = in->table;
    json_int_t rows, file;
    json_t *cells;
    if (json_unpack(batch, "{s:I, s:I, s:o}", "rows", &rows, "file", &file, "cells", &cells) != 0 ||
        json_array_size(cells) != (size_t)fl_table_column_count(table) || rows < 0)
        return refuse(err);
    /* Parquet's bytes are not in this file, so its size says nothing about the rows. */
    if (!is_container(in, file, &fl_container_parquet) && rows > in->size / WORD - table->rows)
        return in->size > (int64_t)strlen(MAGIC)
                   ? refuse(err)
                   : fl_fail(err, FL_ERR_VALUE, "the table has no column that can be read");
    if (rows > FL_PARQUET_MAX_ROWS && is_container(in, file, &fl_container_parquet))
        return fl_fail(err, FL_ERR_VALUE, "%s has over %d rows; split it into several files",
                       in->files[file].path, FL_PARQUET_MAX_ROWS);
    FL_TRY(
        fl_table_start_part(table, (size_t)file < in->file_count ? in->files[file].name : "", err));
    for (int i = 0; i < fl_table_column_count(table); i++) {
        fl_table_column *column = fl_table_column_at(table, i);
        json_t *places = json_array_get(cells, i);
        json_t *extents = json_object_get(places, "extents");
        json_t *chunks = json_object_get(places, "chunks");
        if (json_object_get(places, "sizes"))
            FL_TRY(add_texts(in, places, rows, column, err));
        if (extents && column->type == FL_CELLS_BYTES)
            FL_TRY(add_extents(in, extents, rows, column, err));
        else if (chunks && column->type == FL_CELLS_BYTES)
            FL_TRY(add_span(in, chunks, rows, file, column, err));
    }
    table->rows += rows;
    return FL_OK;
}

static fl_status read_table(reader *in, json_t *footer, fl_error *err)
{
    const char *failure;
    json_t *columns, *files, *batches;
    if (json_unpack(footer, "{s:s, s:o, s:o, s:o}", "error", &failure, "columns", &columns, "files",
                    &files, "batches", &batches) != 0)
        return refuse(err);
    if (*failure)
        return fl_fail(err, FL_ERR_VALUE, "%s", failure);
    for (size_t i = 0; i < json_array_size(columns); i++)
        FL_TRY(add_column(in, json_array_get(columns, i), err));
    for (size_t i = 0; i < json_array_size(files); i++)
        FL_TRY(add_file(in, json_array_get(files, i), i, err));
    for (size_t i = 0; i < json_array_size(batches); i++)
        FL_TRY(add_batch(in, json_array_get(batches, i), err));
    return FL_OK;
}

static fl_status read_footer(reader *in, json_t **footer, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_object_describe(in->object, &info, err));
    if (info.size < 2 * (int64_t)WORD)
        return refuse(err);
    FL_TRY(fl_object_read_range(in->object, 0, WORD, &in->texts, err));
    FL_TRY(fl_object_read_range(in->object, info.size - WORD, WORD, &in->words, err));
    int64_t size = *(const int64_t *)in->words.data;
    if (memcmp(in->texts.data, MAGIC, WORD) != 0 || size <= 0 ||
        size > info.size - 2 * (int64_t)WORD)
        return refuse(err);
    in->unread = in->size = info.size - WORD - size;
    FL_TRY(fl_object_read_range(in->object, in->size, size, &in->texts, err));
    json_error_t problem;
    if ((*footer = json_loadb((const char *)in->texts.data, in->texts.size, 0, &problem)))
        return FL_OK;
    return json_error_code(&problem) == json_error_out_of_memory ? fl_fail_memory(err)
                                                                 : refuse(err);
}

fl_status fl_table_read_column_file(fl_table *table, fl_object object, const fl_table_file *files,
                                    size_t file_count, fl_error *err)
{
    reader in = {.table = table, .object = object, .files = files, .file_count = file_count};
    json_t *footer = NULL;
    fl_status status = read_footer(&in, &footer, err);
    if (status == FL_OK)
        status = read_table(&in, footer, err);
    json_decref(footer);
    fl_buffer_free(&in.words);
    fl_buffer_free(&in.texts);
    fl_buffer_free(&in.list);
    return status;
}
