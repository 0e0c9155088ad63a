/* An image file that stays in storage, of which only some ranges are in memory.
 *
 * A codec may ask for any range at any time, and gets the bytes that the whole file has there. What
 * is not in memory is fetched then and there. Loading ahead only saves time: the ranges under a
 * window are fetched together, and by a thread whose job is to wait.
 *
 * The first failure of storage is kept, and every later call gives it again. So a library that
 * passes over a failed read cannot turn it into wrong pixels, or into a bad sample.
 *
 * One thread at a time. */
#pragma once

#include <stdbool.h>

#include "kernels/base/buffer.h"

typedef struct {
    int64_t offset, size;
} fl_byte_range;

/* Ranges of a file, with their bytes one after another. */
typedef struct {
    fl_buffer pieces, bytes;
} fl_loaded_ranges;

typedef struct fl_sparse_file fl_sparse_file;

/* Starts zeroed. Its owner puts it first in a larger struct, and sets the first four members. */
struct fl_sparse_file {
    /* Writes the bytes of the ranges one after another. They ascend and lie within the file. */
    fl_status (*fetch)(fl_sparse_file *file, const fl_byte_range *ranges, size_t count,
                       uint8_t *out, fl_error *err);
    int64_t size;
    int64_t max_window_bytes; /* that one rectangle may need */
    bool is_frozen;           /* it keeps what it has, and takes no more memory */

    fl_error failure;
    int64_t fetched_bytes;
    fl_buffer wanted;                /* of fl_byte_range, for the next load */
    fl_loaded_ranges header, window; /* what was fetched on demand, and what the last load got */
};

/* Before its first use. */
void fl_sparse_file_set_allocator(fl_sparse_file *file, fl_allocator *allocator);

/* Forgets all ranges and any failure, and keeps the memory. */
void fl_sparse_file_reset(fl_sparse_file *file);
void fl_sparse_file_free(fl_sparse_file *file);

/* Notes a range, which lies within the file, for the next load. */
fl_status fl_sparse_file_want(fl_sparse_file *file, fl_byte_range range, fl_error *err);

/* Fetches the wanted ranges, in place of those of the load before. */
fl_status fl_sparse_file_load(fl_sparse_file *file, fl_error *err);

/* Gives a range that lies within the file and is not empty. The bytes may be in `scratch`. They
 * last until the next call, and FL_ROW_SLACK more can be read. */
fl_status fl_sparse_file_read(fl_sparse_file *file, fl_byte_range range, fl_buffer *scratch,
                              fl_bytes *bytes, fl_error *err);
