#include "pipeline/dataset/layouts/tables/table.h"

#include <assert.h>
#include <string.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/support/parallel.h"
#include "stages/fields/text_list.h"

const char *const fl_cell_type_names[] = {
    [FL_CELLS_NULL] = "null",
    [FL_CELLS_BOOLEAN] = "boolean",
    [FL_CELLS_INTEGER] = "integer",
    [FL_CELLS_REAL] = "real",
    [FL_CELLS_TEXT] = "text",
    [FL_CELLS_INTEGERS] = "integers",
    [FL_CELLS_REALS] = "reals",
    [FL_CELLS_TEXTS] = "texts",
    [FL_CELLS_JSON] = "json",
    [FL_CELLS_BYTES] = "bytes",
    NULL,
};

static const fl_extent null_extent = {.size = -1};

fl_status fl_table_add_column(fl_table *table, fl_bytes name, fl_table_column **column,
                              fl_error *err)
{
    int count = fl_table_column_count(table);
    if (count == FL_MAX_TABLE_COLUMNS)
        return fl_fail(err, FL_ERR_VALUE, "the table has over %d columns", FL_MAX_TABLE_COLUMNS);
    fl_table_column added = {
        .name = fl_arena_text(&table->builder->arena, (const char *)name.data, name.size)};
    if (!added.name)
        return fl_fail_memory(err);
    FL_TRY(fl_buffer_append(&table->columns, &added, sizeof added, err));
    *column = fl_table_column_at(table, count);
    return FL_OK;
}

fl_status fl_table_start_part(fl_table *table, const char *name, fl_error *err)
{
    fl_table_part part = {.first_row = table->rows, .name = name};
    return fl_buffer_append(&table->parts, &part, sizeof part, err);
}

const fl_table_part *fl_table_part_of(const fl_table *table, int64_t row)
{
    assert(table->parts.size > 0);
    const fl_table_part *parts = (const fl_table_part *)table->parts.data;
    size_t low = 0, high = table->parts.size / sizeof *parts;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(parts[middle].first_row <= row ? &low : &high) = middle;
    }
    return &parts[low];
}

fl_status fl_table_pad_texts(fl_table_column *column, int64_t rows, fl_error *err)
{
    while (column->cells.ends.size < rows * sizeof(uint64_t))
        FL_TRY(fl_column_builder_add(&column->cells, NULL, err));
    return FL_OK;
}

fl_status fl_table_pad_extents(fl_table_column *column, int64_t rows, fl_error *err)
{
    while (column->cells.extents.size < rows * sizeof null_extent)
        FL_TRY(fl_buffer_append(&column->cells.extents, &null_extent, sizeof null_extent, err));
    return FL_OK;
}

fl_bytes fl_table_text(const fl_table_column *column, int64_t row)
{
    const uint64_t *ends = (const uint64_t *)column->cells.ends.data;
    if ((size_t)row >= column->cells.ends.size / sizeof *ends)
        return (fl_bytes){0};
    uint64_t start = row > 0 ? ends[row - 1] : 0;
    if (start == ends[row])
        return (fl_bytes){0};
    return fl_text_list_unmark((fl_bytes){column->cells.texts.data + start, ends[row] - start - 1});
}

fl_extent fl_table_extent(const fl_table_column *column, int64_t row)
{
    assert(column->spans.size == 0);
    const fl_extent *extents = (const fl_extent *)column->cells.extents.data;
    return (size_t)row < column->cells.extents.size / sizeof *extents ? extents[row] : null_extent;
}

/* Locating bytes */

typedef struct {
    const fl_builder *builder;
    fl_table_column *column;
    fl_parquet_indexing indexing;
} locating;

static fl_status check_version(const fl_storage *storage, const fl_container *container,
                               fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_storage_describe(storage, container->path, &info, err));
    if (info.version != container->version)
        return fl_fail(err, FL_ERR_IO, "it changed while it was being listed");
    return FL_OK;
}

static fl_status index_span(void *context, size_t position, int thread, fl_error *err)
{
    (void)thread;
    const locating *job = context;
    const fl_parquet_span *span = (const fl_parquet_span *)job->column->spans.data + position;
    const fl_container *container = fl_builder_container(job->builder, span->container);
    fl_buffer found = {0};
    fl_status status = fl_parquet_index(container->path, span->chunks, span->chunk_count,
                                        &job->indexing, &found, err);
    if (status == FL_OK)
        status = check_version(job->indexing.storage, container, err);
    fl_extent *extents = (fl_extent *)job->column->cells.extents.data + span->first_row;
    for (size_t i = 0; status == FL_OK && i < found.size / sizeof *extents; i++) {
        extents[i] = ((const fl_extent *)found.data)[i];
        extents[i].container = span->container;
    }
    fl_buffer_free(&found);
    if (status != FL_OK)
        return fl_error_context(err, "column '%s' of %s", job->column->name, container->path);
    return FL_OK;
}

static fl_status hash_container(void *context, size_t position, int thread, fl_error *err)
{
    (void)thread;
    const locating *job = context;
    fl_container *container = fl_builder_container(job->builder, position);
    fl_object object;
    fl_status status = fl_storage_open(job->indexing.storage, container->path, &object, err);
    if (status == FL_OK) {
        status = container->type->hash_index(container, object, &container->index_hash, err);
        fl_object_close(object);
    }
    if (status == FL_OK)
        status = check_version(job->indexing.storage, container, err);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%s", container->path);
}

fl_status fl_table_locate(fl_table *table, fl_table_column *column, fl_error *err)
{
    assert(column->type == FL_CELLS_BYTES);
    const fl_source_opts *opts = table->builder->opts;
    char folder[PATH_MAX];
    locating job = {.builder = table->builder,
                    .column = column,
                    .indexing = {opts->storage, opts->index_cache, table->log}};
    if (!opts->index_cache && fl_index_cache_default_folder(folder))
        job.indexing.cache_folder = folder;
    fl_parallel_work work = {.count = fl_builder_container_count(table->builder),
                             .run = hash_container,
                             .context = &job,
                             .threads = FL_LISTING_THREADS,
                             .log = table->log};
    if (!table->has_hashed_containers)
        FL_TRY(fl_parallel_run(&work, err));
    table->has_hashed_containers = true;

    FL_TRY(fl_table_pad_extents(column, table->rows, err));
    work.count = column->spans.size / sizeof(fl_parquet_span);
    work.run = index_span;
    work.what = "indexing Parquet files";
    if (work.count > 0)
        FL_TRY(fl_parallel_run(&work, err));
    fl_buffer_free(&column->spans);
    return FL_OK;
}

fl_status fl_table_fail_at(const fl_table *table, int64_t row, fl_error *err)
{
    const fl_table_part *part = fl_table_part_of(table, row);
    return fl_error_context(err, "row %lld%s%s, counted from 0", (long long)(row - part->first_row),
                            *part->name ? " of " : "", part->name);
}

void fl_table_free(fl_table *table)
{
    for (int i = 0; i < fl_table_column_count(table); i++) {
        fl_column_builder_free(&fl_table_column_at(table, i)->cells);
        fl_buffer_free(&fl_table_column_at(table, i)->spans);
    }
    fl_buffer_free(&table->columns);
    fl_buffer_free(&table->parts);
}
