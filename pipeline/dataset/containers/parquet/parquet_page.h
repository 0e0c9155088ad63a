/* The contents of a Parquet page: passing through them once to find each value's extent, and later
 * reading one value by its extent.
 *
 * Snappy's usual compressors work on 64 KiB at a time and never refer back to an earlier block, so
 * a value needs only the blocks under it. The format does not promise this, so it is verified. Any
 * other compressed page is inflated from its start to the value's end at each read.
 *
 * In an extent, the two low bits of `detail` are the codec. Without one, `offset` is that of the
 * value's length. With one, the `stored_size` bytes from `offset` inflate to `skipped` others, the
 * length and the value. For snappy, the rest of `detail` counts the bytes that follow the value in
 * its last block. */
#pragma once

#include <zstd.h>

#include "pipeline/dataset/containers/container.h"
#include "pipeline/dataset/containers/parquet/parquet_input.h"

/* Listing files store these numbers. */
typedef enum { FL_PARQUET_UNCOMPRESSED, FL_PARQUET_SNAPPY, FL_PARQUET_ZSTD } fl_parquet_codec;

/* Of a page that is inflated from its start. Such a snappy page is held whole while it is indexed,
 * and a zstd page is not. */
enum { FL_PARQUET_MAX_ZSTD_PAGE = 256 << 20, FL_PARQUET_MAX_DEPENDENT_SNAPPY_PAGE = 64 << 20 };

#define FL_PARQUET_SMALLER_PAGES                                                                  \
    "write the file again with pyarrow and compression='snappy', or with smaller pages, as from " \
    "write_batch_size=8"

/* Set `input` and zero the rest. It can be opened again and again, and keeps its memory. */
typedef struct {
    fl_parquet_input *input;
    int64_t position, size; /* in the inflated contents */

    /* The rest is private. */
    fl_parquet_codec codec;
    fl_byte_range stored; /* in the file, after snappy's preamble */
    /* The latest block, which is a run of snappy's elements or a piece of zstd's output. */
    int64_t block_start, block_end;               /* in the inflated contents */
    int64_t block_stored_start, block_stored_end; /* in the file */
    bool is_inflated;                             /* `inflated` holds the block */
    bool is_dependent; /* a snappy block needed an earlier one, so `inflated` holds the page */
    bool is_in_frame;  /* zstd expects more input */
    fl_buffer inflated, compressed;
    ZSTD_DCtx *zstd;
} fl_parquet_page;

/* `stored` lies within the input's chunk. These functions fail with FL_ERR_VALUE if the page is
 * corrupt or over a limit. */
fl_status fl_parquet_page_open(fl_parquet_page *page, fl_parquet_codec codec, fl_byte_range stored,
                               int64_t size, fl_error *err);

/* An fl_parquet_byte_reader over a page. */
fl_status fl_parquet_page_byte(void *page, uint8_t *byte, fl_error *err);

/* Reads a little-endian number of up to four bytes. */
fl_status fl_parquet_page_number(fl_parquet_page *page, int size, uint32_t *number, fl_error *err);

fl_status fl_parquet_page_skip(fl_parquet_page *page, int64_t size, fl_error *err);

/* Passes over a plain value, which is a length and that many bytes. */
fl_status fl_parquet_page_value(fl_parquet_page *page, fl_extent *extent, fl_error *err);

/* Passes over the rest, and checks that the stored bytes end together with the contents. */
fl_status fl_parquet_page_finish(fl_parquet_page *page, fl_error *err);

void fl_parquet_page_free(fl_parquet_page *page);

/* The `read` of fl_container_parquet. It takes all its memory from `bytes`, but for zstd's own,
 * which it reports to that buffer's allocator. */
fl_status fl_parquet_read_value(const fl_container *container, fl_object object, fl_extent extent,
                                fl_buffer *bytes, fl_error *err);
