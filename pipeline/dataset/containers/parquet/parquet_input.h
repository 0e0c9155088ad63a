/* Reads a Parquet file while it is indexed. Indexing an uncompressed page needs only the four bytes
 * before each value. Small reads are best for that on a local disk, and large ones where each
 * request is slow. So reads of a remote object are large, and those of a file start small and
 * become large if they prove to be slow, as on a network file system. */
#pragma once

#include "pipeline/storage/storage.h"

/* Set the first three members and zero the rest. The owner frees `window`. */
typedef struct {
    fl_object object;
    int64_t file_size;
    int64_t end; /* of the chunk; what lies beyond it is refused */

    fl_buffer window; /* the bytes that were read last */
    int64_t window_offset;
    int slow_reads; /* in a row */
} fl_parquet_input;

typedef enum { FL_PARQUET_SPARSE, FL_PARQUET_SEQUENTIAL } fl_parquet_access;

/* Gives `size` bytes or more from `offset` on, which last until the next call. `access` says
 * whether all the bytes after them will be needed too. */
fl_status fl_parquet_input_view(fl_parquet_input *input, int64_t offset, int64_t size,
                                fl_parquet_access access, fl_bytes *view, fl_error *err);

#define fl_parquet_fail_corrupt(err, reason) \
    fl_fail(err, FL_ERR_VALUE, "the file is corrupt (%s); download or write it again", reason)

/* Thrift, snappy and Parquet's runs all store numbers in groups of seven bits, the lowest first.
 * `next` gives each byte. */
typedef fl_status fl_parquet_byte_reader(void *context, uint8_t *byte, fl_error *err);
fl_status fl_parquet_read_varint(fl_parquet_byte_reader *next, void *context, uint64_t *value,
                                 fl_error *err);

/* A place in the input, which reading advances. */
typedef struct {
    fl_parquet_input *input;
    int64_t offset;
} fl_parquet_cursor;

/* An fl_parquet_byte_reader over a cursor. */
fl_status fl_parquet_cursor_byte(void *cursor, uint8_t *byte, fl_error *err);

static inline uint32_t fl_parquet_little_endian(const uint8_t *bytes, int size)
{
    uint32_t value = 0;
    for (int i = 0; i < size; i++)
        value |= (uint32_t)bytes[i] << 8 * i;
    return value;
}
