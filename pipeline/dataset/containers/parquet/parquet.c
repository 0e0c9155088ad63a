#include "pipeline/dataset/containers/parquet/parquet.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/dataset/containers/parquet/parquet_header.h"
#include "pipeline/dataset/containers/parquet/parquet_page.h"

/* Rises whenever the meaning of an extent changes. It is part of the name of a cached index. */
enum { EXTENT_VERSION = 1 };

/* Inflating this much takes about as long as decoding a photo. */
enum { SLOW_SKIPPED_BYTES = 4 << 20 };

static const fl_extent null_extent = {.size = -1};

static const char *const codec_names[] = {[FL_PARQUET_UNCOMPRESSED] = "UNCOMPRESSED",
                                          [FL_PARQUET_SNAPPY] = "SNAPPY",
                                          [FL_PARQUET_ZSTD] = "ZSTD"};

static size_t extent_count(const fl_buffer *extents)
{
    return extents->size / sizeof(fl_extent);
}

static fl_extent *extent_at(const fl_buffer *extents, size_t position)
{
    return (fl_extent *)extents->data + position;
}

/* Levels and dictionary indices are stored in runs, each of one repeated number or of bit-packed
 * ones. The format calls this the RLE/bit-packing hybrid. */

typedef struct {
    fl_parquet_page *page;
    int width; /* of a number, in bits */

    uint64_t left; /* in this run */
    bool is_packed;
    uint32_t repeated;
    uint64_t bits; /* read but not yet used */
    int bit_count;
} run_reader;

static fl_status start_run(run_reader *runs, fl_error *err)
{
    uint64_t head;
    FL_TRY(fl_parquet_read_varint(fl_parquet_page_byte, runs->page, &head, err));
    if (head > UINT32_MAX)
        return fl_parquet_fail_corrupt(err, "a run is too long");
    runs->is_packed = head & 1;
    runs->left = (head >> 1) * (runs->is_packed ? 8 : 1);
    if (runs->is_packed)
        return FL_OK;
    return fl_parquet_page_number(runs->page, (runs->width + 7) / 8, &runs->repeated, err);
}

/* Reads no further than the number, since some writers cut the last run short. */
static fl_status next_number(run_reader *runs, uint32_t *number, fl_error *err)
{
    while (runs->left == 0)
        FL_TRY(start_run(runs, err));
    runs->left--;
    *number = runs->repeated;
    if (!runs->is_packed)
        return FL_OK;
    for (; runs->bit_count < runs->width; runs->bit_count += 8) {
        uint8_t byte;
        FL_TRY(fl_parquet_page_byte(runs->page, &byte, err));
        runs->bits |= (uint64_t)byte << runs->bit_count;
    }
    *number = runs->bits & ((UINT64_C(1) << runs->width) - 1);
    runs->bits >>= runs->width;
    runs->bit_count -= runs->width;
    return FL_OK;
}

/* Pages */

typedef struct {
    const fl_parquet_chunk *chunks;
    size_t count;
    fl_buffer extents; /* of the rows so far */

    fl_parquet_input input;
    fl_parquet_page page;

    /* Of the current chunk. */
    fl_parquet_codec codec;
    uint32_t max_level;
    fl_buffer dictionary; /* of fl_extent */
} column_scan;

static fl_status refuse_encoding(int encoding, fl_error *err)
{
    static const char *const names[] = {[2] = "PLAIN_DICTIONARY",
                                        [3] = "RLE",
                                        [4] = "BIT_PACKED",
                                        [5] = "DELTA_BINARY_PACKED",
                                        [6] = "DELTA_LENGTH_BYTE_ARRAY",
                                        [7] = "DELTA_BYTE_ARRAY",
                                        [8] = "RLE_DICTIONARY",
                                        [9] = "BYTE_STREAM_SPLIT"};
    char number[32];
    snprintf(number, sizeof number, "number %d", encoding);
    return fl_fail(err, FL_ERR_VALUE,
                   "the column has the encoding %s, and only plain and dictionary pages can be "
                   "read in place; write the file again with pyarrow's default options, as in "
                   "pq.write_table(pq.read_table(old), new)",
                   (size_t)encoding < FL_COUNT(names) && names[encoding] ? names[encoding]
                                                                         : number);
}

/* A value that is left over means that a level or a count is wrong, which would give rows the
 * images of others. Only fastparquet's padding of eight zeros may follow. */
static fl_status finish_plain_values(fl_parquet_page *page, fl_error *err)
{
    uint8_t byte = 0;
    if (page->size - page->position <= 8)
        while (page->position < page->size && byte == 0)
            FL_TRY(fl_parquet_page_byte(page, &byte, err));
    if (page->position < page->size || byte != 0)
        return fl_parquet_fail_corrupt(err, "a page has more values than it says");
    return fl_parquet_page_finish(page, err);
}

static fl_status scan_dictionary(column_scan *scan, const fl_parquet_header *header, int64_t offset,
                                 fl_error *err)
{
    if (header->encoding != FL_PARQUET_PLAIN && header->encoding != FL_PARQUET_PLAIN_DICTIONARY)
        return refuse_encoding(header->encoding, err);
    if (scan->dictionary.size > 0)
        return fl_parquet_fail_corrupt(err, "a column chunk has two dictionaries");
    if (header->values > FL_PARQUET_MAX_DICTIONARY_VALUES)
        return fl_fail(err, FL_ERR_VALUE,
                       "a dictionary has %d values, and the limit is %d; write the file again "
                       "with pyarrow and use_dictionary=False",
                       header->values, FL_PARQUET_MAX_DICTIONARY_VALUES);
    FL_TRY(fl_parquet_page_open(&scan->page, scan->codec,
                                (fl_byte_range){offset, header->stored_size}, header->inflated_size,
                                err));
    for (int32_t i = 0; i < header->values; i++) {
        fl_extent extent;
        FL_TRY(fl_parquet_page_value(&scan->page, &extent, err));
        FL_TRY(fl_buffer_append(&scan->dictionary, &extent, sizeof extent, err));
    }
    return finish_plain_values(&scan->page, err);
}

/* Appends a null or an empty extent for each row, by the next `size` bytes of the page. */
static fl_status add_rows(column_scan *scan, int32_t rows, int64_t size, int32_t *nulls,
                          fl_error *err)
{
    run_reader levels = {&scan->page};
    while (scan->max_level >> levels.width)
        levels.width++;
    int64_t end = scan->page.position + size;
    *nulls = 0;
    for (int32_t i = 0; i < rows; i++) {
        uint32_t level = 0;
        if (scan->max_level > 0)
            FL_TRY(next_number(&levels, &level, err));
        if (level > scan->max_level || scan->page.position > end)
            return fl_parquet_fail_corrupt(err, "a page has invalid definition levels");
        *nulls += level < scan->max_level;
        fl_extent row = level < scan->max_level ? null_extent : (fl_extent){0};
        FL_TRY(fl_buffer_append(&scan->extents, &row, sizeof row, err));
    }
    return fl_parquet_page_skip(&scan->page, end - scan->page.position, err);
}

/* This and the next function add the rows, and leave the page open at its values. */
static fl_status open_version_1(column_scan *scan, const fl_parquet_header *header, int64_t offset,
                                int32_t *nulls, fl_error *err)
{
    if (scan->max_level > 0 && header->level_encoding != FL_PARQUET_RLE)
        return refuse_encoding(header->level_encoding, err);
    FL_TRY(fl_parquet_page_open(&scan->page, scan->codec,
                                (fl_byte_range){offset, header->stored_size}, header->inflated_size,
                                err));
    uint32_t size = 0;
    if (scan->max_level > 0)
        FL_TRY(fl_parquet_page_number(&scan->page, sizeof size, &size, err));
    return add_rows(scan, header->values, size, nulls, err);
}

static fl_status open_version_2(column_scan *scan, const fl_parquet_header *header, int64_t offset,
                                int32_t *nulls, fl_error *err)
{
    fl_byte_range levels = {offset + header->repetition_size, header->definition_size};
    FL_TRY(fl_parquet_page_open(&scan->page, FL_PARQUET_UNCOMPRESSED, levels, levels.size, err));
    FL_TRY(add_rows(scan, header->values, levels.size, nulls, err));
    if (*nulls != header->nulls)
        return fl_parquet_fail_corrupt(err, "a page has another number of nulls than it says");
    int64_t start = header->repetition_size + header->definition_size;
    return fl_parquet_page_open(&scan->page,
                                header->is_uncompressed ? FL_PARQUET_UNCOMPRESSED : scan->codec,
                                (fl_byte_range){offset + start, header->stored_size - start},
                                header->inflated_size - start, err);
}

/* This and the next function fill in the rows from `first` on that are not null. */
static fl_status scan_plain_values(column_scan *scan, size_t first, fl_error *err)
{
    for (size_t row = first; row < extent_count(&scan->extents); row++)
        if (extent_at(&scan->extents, row)->size >= 0)
            FL_TRY(fl_parquet_page_value(&scan->page, extent_at(&scan->extents, row), err));
    return finish_plain_values(&scan->page, err);
}

static fl_status scan_indices(column_scan *scan, size_t first, fl_error *err)
{
    uint8_t width;
    FL_TRY(fl_parquet_page_byte(&scan->page, &width, err));
    if (width > 32)
        return fl_parquet_fail_corrupt(err, "a page's dictionary indices are too wide");
    run_reader indices = {&scan->page, width};
    for (size_t row = first; row < extent_count(&scan->extents); row++) {
        if (extent_at(&scan->extents, row)->size < 0)
            continue;
        uint32_t index;
        FL_TRY(next_number(&indices, &index, err));
        if (index >= extent_count(&scan->dictionary))
            return fl_parquet_fail_corrupt(err, "a row's value is not in the dictionary");
        *extent_at(&scan->extents, row) = *extent_at(&scan->dictionary, index);
    }
    return fl_parquet_page_finish(&scan->page, err);
}

static fl_status scan_data_page(column_scan *scan, const fl_parquet_header *header, int64_t offset,
                                fl_error *err)
{
    bool is_plain = header->encoding == FL_PARQUET_PLAIN;
    if (!is_plain && header->encoding != FL_PARQUET_PLAIN_DICTIONARY &&
        header->encoding != FL_PARQUET_RLE_DICTIONARY)
        return refuse_encoding(header->encoding, err);
    size_t first = extent_count(&scan->extents);
    int32_t nulls;
    FL_TRY(header->type == FL_PARQUET_DATA_PAGE
               ? open_version_1(scan, header, offset, &nulls, err)
               : open_version_2(scan, header, offset, &nulls, err));
    if (is_plain)
        return scan_plain_values(scan, first, err);
    /* Without indices, a writer may leave out their width too. */
    return nulls < header->values ? scan_indices(scan, first, err) : FL_OK;
}

/* Chunks */

static fl_status find_codec(const char *name, fl_parquet_codec *codec, fl_error *err)
{
    for (*codec = 0; *codec < FL_COUNT(codec_names); ++*codec)
        if (strcmp(name, codec_names[*codec]) == 0)
            return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "the column is compressed with %s, and only snappy, zstd and uncompressed pages "
                   "can be read in place; write the file again with one of those, as in pyarrow's "
                   "pq.write_table(pq.read_table(old), new, compression='snappy')",
                   name);
}

static fl_status scan_chunk(column_scan *scan, const fl_parquet_chunk *chunk, fl_error *err)
{
    FL_TRY(find_codec(chunk->codec, &scan->codec, err));
    if (chunk->offset < 0 || chunk->size < 0 || chunk->size > scan->input.file_size - chunk->offset)
        return fl_fail(err, FL_ERR_VALUE,
                       "the file is truncated or corrupt (a column lies outside it); download or "
                       "write it again");
    scan->max_level = chunk->max_definition_level;
    scan->dictionary.size = 0;
    scan->input.end = chunk->offset + chunk->size;
    fl_parquet_cursor at = {&scan->input, chunk->offset};
    for (int64_t left = chunk->rows; left > 0;) {
        if (at.offset == scan->input.end)
            return fl_parquet_fail_corrupt(err, "a column has fewer rows than the footer says");
        fl_parquet_header header;
        FL_TRY(fl_parquet_header_read(&at, &header, err));
        if (header.type == FL_PARQUET_DICTIONARY_PAGE) {
            FL_TRY(scan_dictionary(scan, &header, at.offset, err));
        } else if (header.type == FL_PARQUET_DATA_PAGE || header.type == FL_PARQUET_DATA_PAGE_V2) {
            if ((left -= header.values) < 0)
                return fl_parquet_fail_corrupt(err, "a column has more rows than the footer says");
            FL_TRY(scan_data_page(scan, &header, at.offset, err));
        }
        at.offset += header.stored_size;
    }
    return FL_OK;
}

static fl_status scan_column(void *context, fl_object object, const fl_object_info *info,
                             fl_error *err)
{
    column_scan *scan = context;
    scan->extents.size = 0;
    scan->input = (fl_parquet_input){object, info->size};
    scan->page = (fl_parquet_page){&scan->input};
    fl_status status = FL_OK;
    int64_t unclaimed = info->size;
    for (size_t i = 0; i < scan->count && status == FL_OK; i++) {
        const fl_parquet_chunk *chunk = &scan->chunks[i];
        if (chunk->rows == 0)
            continue;
        status = scan_chunk(scan, chunk, err);
        /* Otherwise a footer could have the same bytes scanned any number of times. */
        if (status == FL_OK && (unclaimed -= chunk->size) < 0)
            status = fl_parquet_fail_corrupt(err, "its row groups overlap");
    }
    fl_parquet_page_free(&scan->page);
    fl_buffer_free(&scan->input.window);
    fl_buffer_free(&scan->dictionary);
    return status;
}

/* Indexes */

static fl_status count_rows(const column_scan *scan, size_t *rows, fl_error *err)
{
    *rows = 0;
    for (const fl_parquet_chunk *chunk = scan->chunks; chunk < scan->chunks + scan->count;
         chunk++) {
        assert(chunk->codec && chunk->max_definition_level >= 0);
        if (chunk->rows < 0)
            return fl_parquet_fail_corrupt(err, "a row group has a negative number of rows");
        if ((*rows += chunk->rows) > FL_PARQUET_MAX_ROWS)
            return fl_fail(err, FL_ERR_VALUE,
                           "the file has more than %d rows; write the table as several files",
                           FL_PARQUET_MAX_ROWS);
    }
    return FL_OK;
}

/* Each column of a file has a cached index of its own. */
static bool locate_cache(fl_index_cache *cache, const char *path, const column_scan *scan,
                         const fl_parquet_indexing *how)
{
    uint64_t hash = 0;
    for (const fl_parquet_chunk *chunk = scan->chunks; chunk < scan->chunks + scan->count;
         chunk++) {
        int64_t facts[] = {chunk->offset, chunk->size, chunk->rows, chunk->max_definition_level};
        hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
        hash = XXH3_64bits_withSeed(chunk->codec, strlen(chunk->codec), hash);
    }
    char variant[64];
    snprintf(variant, sizeof variant, "Parquet/%d/%llx", EXTENT_VERSION, (unsigned long long)hash);
    return how->cache_folder &&
           fl_index_cache_locate(cache, how->cache_folder, how->storage, path, variant);
}

static fl_status load_or_scan(const char *path, column_scan *scan, const fl_parquet_indexing *how,
                              fl_error *err)
{
    size_t rows;
    FL_TRY(count_rows(scan, &rows, err));
    fl_index_cache cache;
    bool has_cache = locate_cache(&cache, path, scan, how);
    if (has_cache) {
        FL_TRY(fl_storage_describe(how->storage, path, &cache.shard, err));
        if (fl_index_cache_load(&cache, &scan->extents) &&
            scan->extents.size == rows * sizeof(fl_extent))
            return FL_OK;
    }
    fl_object object;
    FL_TRY(fl_storage_open(how->storage, path, &object, err));
    fl_status status = fl_container_index_version(object, scan_column, scan, &cache.shard, err);
    fl_object_close(object);
    FL_TRY(status);
    if (has_cache && rows > 0 &&
        fl_index_cache_store(&cache, fl_buffer_bytes(&scan->extents), err) != FL_OK)
        fl_log_line(how->log,
                    "cannot keep a Parquet file's index in %s (%s), so every start scans it; set "
                    "source.index_cache to a folder that can be written",
                    how->cache_folder, err->message);
    return FL_OK;
}

static void warn_of_large_pages(const fl_buffer *extents, const fl_log *log)
{
    uint64_t skipped = 0;
    for (size_t row = 0; row < extent_count(extents); row++)
        skipped += extent_at(extents, row)->skipped;
    if (skipped > extent_count(extents) * SLOW_SKIPPED_BYTES)
        fl_log_warning(log,
                       "a Parquet file has large pages that are inflated from their start for each "
                       "image, which is slow; " FL_PARQUET_SMALLER_PAGES);
}

fl_status fl_parquet_index(const char *path, const fl_parquet_chunk *chunks, size_t count,
                           const fl_parquet_indexing *how, fl_buffer *extents, fl_error *err)
{
    if (count == 0)
        return FL_OK;
    column_scan scan = {chunks, count};
    fl_status status = load_or_scan(path, &scan, how, err);
    if (status == FL_OK) {
        warn_of_large_pages(&scan.extents, how->log);
        status = fl_buffer_append(extents, scan.extents.data, scan.extents.size, err);
    }
    fl_buffer_free(&scan.extents);
    return status;
}

const fl_container_type fl_container_parquet = {.name = "Parquet",
                                                .noun = "table",
                                                .hash_index = fl_container_hash_outside_bulk,
                                                .read = fl_parquet_read_value};
