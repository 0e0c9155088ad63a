#include "pipeline/support/manifest.h"

#include <string.h>

enum { CACHE_LINE = 64 };

fl_status fl_manifest_check_size(size_t bytes, fl_error *err)
{
    if (bytes > FL_MAX_BATCH_BYTES)
        return fl_fail(err, FL_ERR_REFUSED,
                       "the batch would pass the limit of %d GiB; use a smaller batch size",
                       (int)(FL_MAX_BATCH_BYTES >> 30));
    return FL_OK;
}

fl_status fl_manifest_place(fl_manifest *manifest, const char *name, fl_dtype dtype,
                            const fl_shape *shape, size_t offset, fl_error *err)
{
    if (manifest->count == FL_MAX_TENSORS)
        return fl_fail(err, FL_ERR_VALUE,
                       "with '%s', a batch is over the limit of %d tensors; ask for fewer fields, "
                       "or use fewer views",
                       name, FL_MAX_TENSORS);
    if (shape->rank > FL_MAX_TENSOR_RANK || strlen(name) >= FL_MAX_TENSOR_NAME ||
        offset % fl_dtype_size(dtype) != 0)
        return fl_fail(err, FL_ERR_VALUE, "a batch cannot hold the tensor '%s'", name);
    size_t bytes, end;
    if (!fl_shape_bytes(shape, dtype, &bytes) || __builtin_add_overflow(offset, bytes, &end))
        bytes = end = SIZE_MAX;
    FL_TRY(fl_manifest_check_size(end, err));
    fl_manifest_entry *entry = &manifest->tensors[manifest->count++];
    *entry =
        (fl_manifest_entry){.dtype = dtype, .rank = shape->rank, .offset = offset, .bytes = bytes};
    memcpy(entry->name, name, strlen(name) + 1);
    memcpy(entry->dims, shape->dims, shape->rank * sizeof *shape->dims);
    manifest->bytes = FL_MAX(manifest->bytes, end);
    return FL_OK;
}

fl_status fl_manifest_append(fl_manifest *manifest, const char *name, fl_dtype dtype,
                             const fl_shape *shape, fl_error *err)
{
    size_t offset = (manifest->bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return fl_manifest_place(manifest, name, dtype, shape, offset, err);
}
