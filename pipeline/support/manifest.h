/* A batch is an ordered list of named tensors in one buffer. Its manifest says where each lies. */
#pragma once

#include "kernels/base/status.h"
#include "kernels/base/tensor.h"

enum { FL_MAX_TENSORS = 160, FL_MAX_TENSOR_NAME = 80, FL_MAX_TENSOR_RANK = 8 };

#define FL_MAX_BATCH_BYTES (INT64_C(4) << 30)

typedef struct {
    char name[FL_MAX_TENSOR_NAME];
    fl_dtype dtype;
    int rank;
    int64_t dims[FL_MAX_TENSOR_RANK];
    size_t offset, bytes;
} fl_manifest_entry;

typedef struct {
    int count;
    fl_manifest_entry tensors[FL_MAX_TENSORS];
    size_t bytes;
} fl_manifest;

/* Refuses a batch of more than FL_MAX_BATCH_BYTES. */
fl_status fl_manifest_check_size(size_t bytes, fl_error *err);

/* Adds a tensor at `offset`, refusing one that is misaligned or passes a limit. */
fl_status fl_manifest_place(fl_manifest *manifest, const char *name, fl_dtype dtype,
                            const fl_shape *shape, size_t offset, fl_error *err);

/* Adds a tensor after the others, on a cache line. */
fl_status fl_manifest_append(fl_manifest *manifest, const char *name, fl_dtype dtype,
                             const fl_shape *shape, fl_error *err);
