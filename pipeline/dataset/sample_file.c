/* Reading the values that lie in storage: whole, in part, or in ranges as a decoder asks. */
#include "pipeline/dataset/sample_file.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/storage/deferral.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/url.h"

enum {
    HEAD_BYTES = 4 << 10,
    /* Up to this size one read of the whole file is cheaper than the several of a window. */
    MAX_ALWAYS_WHOLE = 2 << 20,
    /* Looking at the head of a remote photo would cost a round trip. So up to this size, only a
     * file whose name suggests a scene is looked at. */
    MAX_JUDGED_BY_NAME = 16 << 20,
};

/* Ranges */

typedef struct fl_ranged_file {
    fl_sparse_file sparse; /* first, so that a pointer to it is one to this */
    const fl_storage *storage;
    fl_value_place place;
    const atomic_bool *cancelled; /* of the deferral in which the head was read, or NULL */
    char path[PATH_MAX + 1];      /* of the object */
} ranged_file;

/* After a deferred read it goes on, so that all the requests are in flight together. */
static fl_status read_ranges(const ranged_file *file, fl_object object, const fl_byte_range *ranges,
                             size_t count, uint8_t *out, fl_error *err)
{
    fl_status status = FL_OK;
    for (size_t i = 0; i < count && (status == FL_OK || fl_is_deferred()); i++) {
        size_t size = (size_t)ranges[i].size;
        status =
            fl_object_read_exactly(object, file->place.offset + ranges[i].offset, out, size, err);
        out += size;
    }
    if (fl_is_deferred())
        return fl_fail(err, FL_ERR_IO, "the answer has yet to come");
    if (status != FL_OK && status != FL_ERR_IO)
        return status;
    fl_object_info found;
    fl_error failure;
    if (fl_object_describe(object, &found, status == FL_OK ? err : &failure) != FL_OK)
        return err->status;
    if (found.version != file->place.version)
        return fl_fail(err, FL_ERR_IO, "the file changed while it was being read");
    return status;
}

/* A denied permission, say, is no fault of the recipe, and may be mended during the run. */
static fl_status as_storage_failure(fl_status status, fl_error *err)
{
    return status == FL_ERR_VALUE ? err->status = FL_ERR_IO : status;
}

static fl_status fetch(fl_sparse_file *sparse, const fl_byte_range *ranges, size_t count,
                       uint8_t *out, fl_error *err)
{
    const ranged_file *file = (const ranged_file *)sparse;
    /* A worker that meets a range which was not loaded ahead waits for it, until its job ends. */
    fl_deferral blocking = {.cancelled = file->cancelled, .must_block = true};
    fl_deferral *own = fl_current_deferral;
    if (!own && file->cancelled)
        fl_current_deferral = &blocking;
    fl_object object;
    fl_status status = fl_storage_open(file->storage, file->path, &object, err);
    if (status == FL_OK) {
        status = read_ranges(file, object, ranges, count, out, err);
        fl_object_close(object);
    }
    fl_current_deferral = own;
    return as_storage_failure(status, err);
}

/* One read of a value */

typedef struct {
    const fl_source_opts *opts;
    const fl_dataset *dataset;
    int column;
    int64_t index;
    fl_container *container; /* NULL for a loose file */
    fl_extent extent;
} stored_value;

static stored_value find_value(const fl_dataset *dataset, int column, int64_t index)
{
    const fl_listing *listing = fl_dataset_listing(dataset);
    stored_value value = {fl_dataset_opts(dataset), dataset, column, index};
    if (listing->columns[column].encoding != FL_ENCODING_MEMBER)
        return value;
    value.extent = fl_listing_extent(listing, column, fl_dataset_listed_index(dataset, index));
    fl_container *container = &listing->containers[value.extent.container];
    value.container = container->type == &fl_container_folder ? NULL : container;
    return value;
}

static char *locate(const stored_value *value, char path[PATH_MAX + 1])
{
    return fl_dataset_locate(value->dataset, value->column, value->index, path, PATH_MAX + 1);
}

static fl_status check_size(const stored_value *value, int64_t size, fl_error *err)
{
    int64_t max_size = value->opts->max_file_size;
    if (size > max_size)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "%lld bytes, over source.max_file_size (%lld)",
                       (long long)size, (long long)max_size);
    return FL_OK;
}

static bool is_named_like_scene(const stored_value *value)
{
    char path[PATH_MAX + 1];
    locate(value, path);
    return fl_name_has_extension(path, "tif") || fl_name_has_extension(path, "tiff") ||
           fl_name_has_extension(path, "npy");
}

static bool may_stay_in_storage(const stored_value *value, int64_t size, fl_read_purpose purpose)
{
    if (purpose == FL_READ_WHOLE || size <= HEAD_BYTES)
        return false;
    return purpose == FL_READ_FOR_HEADER ||
           size > FL_MIN(MAX_JUDGED_BY_NAME, value->opts->max_file_size) ||
           (size > MAX_ALWAYS_WHOLE && is_named_like_scene(value));
}

/* `path` is that of the object in which the value has that place. */
static fl_status leave_in_storage(const stored_value *value, const char *path, fl_value_place place,
                                  int64_t size, fl_sample_file *file, fl_error *err)
{
    if (!file->spare) {
        if (!(file->spare = calloc(1, sizeof *file->spare)))
            return fl_fail_memory(err);
        fl_sparse_file_set_allocator(&file->spare->sparse, file->bytes.allocator);
    }
    ranged_file *ranged = file->spare;
    fl_sparse_file_reset(file->sparse = &ranged->sparse);
    ranged->sparse.fetch = fetch;
    ranged->sparse.size = size;
    ranged->sparse.max_window_bytes = value->opts->max_file_size;
    ranged->storage = value->opts->storage;
    ranged->place = place;
    ranged->cancelled = fl_current_deferral ? fl_current_deferral->cancelled : NULL;
    *(char *)mempcpy(ranged->path, path, strnlen(path, PATH_MAX)) = '\0';
    return FL_OK;
}

static fl_status describe_file(fl_object object, fl_object_info *info, fl_error *err)
{
    FL_TRY(fl_object_describe(object, info, err));
    return info->kind == FL_OBJECT_FILE ? FL_OK
                                        : fl_fail(err, FL_ERR_BAD_SAMPLE, "not a regular file");
}

static fl_status read_object(const stored_value *value, const char *path, fl_object object,
                             fl_read_purpose purpose, fl_sample_file *file, fl_error *err)
{
    fl_object_info info;
    FL_TRY(describe_file(object, &info, err));
    if (info.was_replaced)
        return fl_fail(
            err, FL_ERR_MISMATCH,
            "the object has changed during this run; put the old one back, or start the run again");
    if (may_stay_in_storage(value, info.size, purpose)) {
        FL_TRY(fl_object_read_range(object, 0, HEAD_BYTES, &file->bytes, err));
        if (fl_format_reads_ranges(fl_buffer_bytes(&file->bytes)))
            return leave_in_storage(value, path, (fl_value_place){0, info.version}, info.size, file,
                                    err);
    }
    FL_TRY(check_size(value, info.size, err));
    return fl_object_read_range(object, 0, info.size, &file->bytes, err);
}

static fl_status read_loose_file(const stored_value *value, fl_read_purpose purpose,
                                 fl_sample_file *file, fl_error *err)
{
    char path[PATH_MAX + 1];
    fl_object object;
    FL_TRY(fl_storage_open(value->opts->storage, locate(value, path), &object, err));
    fl_status status = read_object(value, path, object, purpose, file, err);
    fl_object_close(object);
    return status;
}

static fl_status read_member(const stored_value *value, fl_read_purpose purpose,
                             fl_sample_file *file, fl_error *err)
{
    fl_container *container = value->container;
    int64_t size = value->extent.size;
    if (container->type == &fl_container_empty)
        return fl_dataset_listing(value->dataset)->columns[value->column].role == FL_COLUMN_FIELD
                   ? fl_buffer_resize(&file->bytes, 0, err)
                   : fl_fail(err, FL_ERR_BAD_SAMPLE, "its cell is null or empty");
    fl_value_place place = {0};
    if (may_stay_in_storage(value, size, purpose)) {
        FL_TRY(fl_container_read_head(container, value->opts->storage, value->extent, HEAD_BYTES,
                                      &file->bytes, &place, err));
        if (place.offset >= 0 && fl_format_reads_ranges(fl_buffer_bytes(&file->bytes)))
            return leave_in_storage(value, container->path, place, size, file, err);
    }
    if (check_size(value, size, err) == FL_OK)
        return fl_container_read(container, value->opts->storage, value->extent, &file->bytes, err);
    if (place.offset < 0 && is_named_like_scene(value))
        fl_error_append(
            err,
            "; the %s has compressed it, so it cannot be read in windows: unpack it, or "
            "store it as `zip -0` does",
            container->type->noun);
    return err->status;
}

fl_status fl_sample_file_read(fl_sample_file *file, const fl_dataset *dataset, int column,
                              int64_t index, fl_read_purpose purpose, fl_error *err)
{
    assert(fl_dataset_column(dataset, column).is_reference);
    file->sparse = NULL;
    FL_TRY(fl_dataset_verify(dataset, index, err));
    file->is_present = fl_dataset_lists_value(dataset, column, index);
    if (!file->is_present)
        return fl_buffer_resize(&file->bytes, 0, err);
    stored_value value = find_value(dataset, column, index);
    fl_status status =
        (value.container ? read_member : read_loose_file)(&value, purpose, file, err);
    if (status == FL_ERR_MISSING &&
        fl_column_is_unchecked_pair(&fl_dataset_listing(dataset)->columns[column])) {
        file->is_present = false;
        return fl_buffer_resize(&file->bytes, 0, err);
    }
    if (status == FL_ERR_MISMATCH && fl_dataset_is_saved(dataset))
        fl_error_append(err, " after making %s anew with `feedline index`", value.opts->path);
    return as_storage_failure(status, err);
}

fl_status fl_dataset_read_value(const fl_dataset *dataset, int column, int64_t index,
                                fl_buffer *bytes, bool *is_present, fl_error *err)
{
    assert(!bytes->allocator); /* which would not let the buffer move */
    fl_sample_file file = {*bytes};
    fl_status status = fl_sample_file_read(&file, dataset, column, index, FL_READ_WHOLE, err);
    *bytes = file.bytes;
    *is_present = file.is_present;
    return status;
}

uint64_t fl_sample_file_version(const fl_sample_file *file)
{
    assert(file->sparse);
    return file->spare->place.version;
}

void fl_sample_file_free(fl_sample_file *file)
{
    fl_buffer_free(&file->bytes);
    if (file->spare)
        fl_sparse_file_free(&file->spare->sparse);
    free(file->spare);
    *file = (fl_sample_file){.bytes = file->bytes};
}

/* A part of an image's file */

static fl_byte_range clip_range(fl_byte_range range, int64_t size)
{
    int64_t offset = FL_MIN(range.offset, size);
    return (fl_byte_range){offset, FL_MIN(range.size, size - offset)};
}

/* Reading comes before describing for a remote object, since asking for its size alone would fetch
 * much of it. */
static fl_status read_file_part(const stored_value *value, fl_object object, bool is_remote,
                                fl_byte_range range, fl_buffer *bytes, int64_t *whole_size,
                                fl_error *err)
{
    if (is_remote && range.offset == 0 && range.size <= value->opts->max_file_size) {
        FL_TRY(fl_buffer_resize(bytes, (size_t)range.size, err));
        FL_TRY(fl_object_read(object, 0, bytes->data, bytes->size, &(size_t){0}, err));
    }
    fl_object_info info;
    FL_TRY(describe_file(object, &info, err));
    *whole_size = info.size;
    range = clip_range(range, info.size);
    FL_TRY(check_size(value, range.size, err));
    return fl_object_read_range(object, range.offset, range.size, bytes, err);
}

static fl_status read_member_part(stored_value value, fl_byte_range range, fl_sample_file *file,
                                  fl_error *err)
{
    if (value.container->type->read != fl_container_read_plain)
        return read_member(&value, FL_READ_FOR_PIXELS, file, err);
    range = clip_range(range, value.extent.size);
    value.extent.offset += range.offset;
    value.extent.size = range.size;
    return read_member(&value, FL_READ_WHOLE, file, err);
}

fl_status fl_sample_file_read_part(fl_sample_file *file, const fl_dataset *dataset, int64_t index,
                                   fl_byte_range range, int64_t *whole_size, fl_error *err)
{
    stored_value value = find_value(dataset, FL_COLUMN_IMAGE, index);
    file->sparse = NULL;
    if (value.container) {
        *whole_size = value.extent.size;
        return read_member_part(value, range, file, err);
    }
    char path[PATH_MAX + 1];
    fl_object object;
    FL_TRY(fl_storage_open(value.opts->storage, locate(&value, path), &object, err));
    fl_status status =
        read_file_part(&value, object, fl_is_url(path), range, &file->bytes, whole_size, err);
    fl_object_close(object);
    return status;
}
