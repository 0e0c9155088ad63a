/* Dense arrays in C order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are public (feedline.h): only ever append. */
typedef enum {
    FL_UINT8,
    FL_FLOAT32,
    FL_FLOAT16,
    FL_BFLOAT16,
    FL_FLOAT64,
    FL_INT8,
    FL_INT32,
    FL_INT64,
    FL_BOOL,
    FL_UINT16,
    FL_DTYPE_COUNT
} fl_dtype;

/* NumPy's limit, so that any array can be described. */
enum { FL_MAX_RANK = 64 };

/* Rows in one batch. */
enum { FL_MAX_BATCH = 65536 };

typedef struct {
    int rank;
    int64_t dims[FL_MAX_RANK];
} fl_shape;

typedef struct {
    void *data;
    fl_dtype dtype;
    fl_shape shape;
} fl_tensor;

/* Indexed by dtype, ending in NULL. */
extern const char *const fl_dtype_names[];

size_t fl_dtype_size(fl_dtype dtype);

/* False if a dimension is negative or the size overflows. */
bool fl_shape_bytes(const fl_shape *shape, fl_dtype dtype, size_t *bytes);
