/* Parquet files as containers. No library reads a single value of a page, so the pages of one
 * binary column are walked here, and each value is later read where it lies. The caller reads the
 * footer, and says where the column's chunks are.
 *
 * - Nothing in a file is trusted. Indexing holds a bounded part of a page at a time.
 * - Every read checks the length that precedes the value, so other bytes are not taken for it.
 *
 * parquet.c turns pages into rows, parquet_page.c finds and reads the values in a page,
 * parquet_header.c parses a page's header, and parquet_input.c decides how much to read at once. */
#pragma once

#include "pipeline/dataset/containers/container.h"
#include "pipeline/support/log.h"

/* Of a file, and of a row group's dictionary. A few bytes can stand for any number of either. */
enum { FL_PARQUET_MAX_ROWS = 1 << 26, FL_PARQUET_MAX_DICTIONARY_VALUES = 1 << 22 };

/* The part of a column that is in one row group. */
typedef struct {
    int64_t offset, size; /* of the column chunk, from its first page, which may be a dictionary */
    int64_t rows;
    const char *codec;        /* as pyarrow names it: UNCOMPRESSED, SNAPPY, ZSTD, GZIP, ... */
    int max_definition_level; /* the column is BYTE_ARRAY and not repeated */
} fl_parquet_chunk;

typedef struct {
    const fl_storage *storage;
    const char *cache_folder; /* NULL for none */
    const fl_log *log;
} fl_parquet_indexing;

/* Appends an fl_extent for each row of the chunks; its size is -1 for a null, and its `container`
 * is left 0. They come from the cache if the file has not changed. Blocks; any thread may call it.
 *
 * A file that is corrupt, truncated, over a limit or written in a way that is not supported gives
 * FL_ERR_VALUE. A failure appends nothing. Messages do not name the file; the caller adds that. */
fl_status fl_parquet_index(const char *path, const fl_parquet_chunk *chunks, size_t count,
                           const fl_parquet_indexing *how, fl_buffer *extents, fl_error *err);
