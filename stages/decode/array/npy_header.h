/* The header of a .npy file, of version 1, 2 or 3: a few bytes that give its length, and then the
 * text of a Python dict. The array's bytes follow it. Failures are FL_ERR_VALUE. */
#pragma once

#include "kernels/base/buffer.h"

enum { FL_NPY_START_BYTES = 12, FL_NPY_MAX_RANK = 8 };

typedef struct {
    char dtype[41]; /* as the file spells it, such as '<f4' with its quotes; may be cut short */
    bool is_fortran_order;
    int rank;
    int64_t dims[FL_NPY_MAX_RANK]; /* none is negative */
    char shape[64];                /* for messages */
} fl_npy_header;

/* Gives the size of the whole header. `start` has FL_NPY_START_BYTES, unless the file is shorter.
 */
fl_status fl_npy_header_size(fl_bytes start, uint64_t file_size, size_t *size, fl_error *err);

/* `bytes` are the file's first, of the size that was given above. */
fl_status fl_npy_header_parse(fl_bytes bytes, fl_npy_header *header, fl_error *err);
