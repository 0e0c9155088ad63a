#include "pipeline/dataset/containers/container.h"

#include <assert.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/storage/deferral.h"

const fl_container_type fl_container_folder = {.name = "folder", .noun = "folder"};

const fl_container_type fl_container_empty = {.name = "empty", .noun = "table"};

const fl_container_type fl_container_arrow = {.name = "Arrow",
                                              .noun = "table",
                                              .hash_index = fl_container_hash_outside_bulk,
                                              .read = fl_container_read_plain};

static const fl_container_type *const types[] = {
    &fl_container_arrow,   &fl_container_empty, &fl_container_folder,
    &fl_container_parquet, &fl_container_tar,   &fl_container_zip,
};

const fl_container_type *fl_container_type_find(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(types); i++)
        if (strcmp(types[i]->name, name) == 0)
            return types[i];
    return NULL;
}

fl_status fl_container_index_version(fl_object object, fl_container_indexer *index, void *context,
                                     fl_object_info *info, fl_error *err)
{
    fl_object_info after;
    FL_TRY(fl_object_describe(object, info, err));
    fl_object_await_next_tick(info);
    fl_status status = index(context, object, info, err);
    FL_TRY(fl_object_describe(object, &after, err));
    if (after.version != info->version)
        return fl_fail(err, FL_ERR_IO, "it changed while it was being indexed");
    return status;
}

fl_status fl_container_read_plain(const fl_container *container, fl_object object, fl_extent extent,
                                  fl_buffer *bytes, fl_error *err)
{
    (void)container;
    return fl_object_read_range(object, extent.offset, extent.size, bytes, err);
}

static fl_status hash_range(fl_object object, int64_t start, int64_t end, fl_buffer *block,
                            uint64_t *hash, fl_error *err)
{
    enum { BLOCK_BYTES = 4 << 20 };
    for (; start < end; start += BLOCK_BYTES) {
        FL_TRY(fl_object_read_range(object, start, FL_MIN(end - start, BLOCK_BYTES), block, err));
        *hash = XXH3_64bits_withSeed(block->data, block->size, *hash);
    }
    return FL_OK;
}

fl_status fl_container_hash_outside_bulk(const fl_container *container, fl_object object,
                                         uint64_t *hash, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_object_describe(object, &info, err));
    *hash = (uint64_t)info.size;
    fl_buffer block = {0};
    fl_status status = FL_OK;
    int64_t start = 0;
    for (int64_t i = 0; i <= container->bulk_count && status == FL_OK; i++) {
        fl_byte_range next =
            i < container->bulk_count ? container->bulk[i] : (fl_byte_range){info.size};
        if (next.offset + next.size > info.size)
            status = fl_fail(err, FL_ERR_VALUE, "the file is truncated");
        else
            status = hash_range(object, start, next.offset, &block, hash, err);
        start = FL_MAX(start, next.offset + next.size);
    }
    fl_buffer_free(&block);
    return status;
}

/* A truncated object gives FL_ERR_IO, which is retried, since a copy of the same data may be on its
 * way. */
static fl_status refuse_change(const fl_container *container, fl_error *err)
{
    const fl_container_type *type = container->type;
    if (container->was_damaged)
        return fl_fail(err, FL_ERR_IO,
                       "the %s has changed since it was listed, and is now truncated or no %s "
                       "file; put the old one back",
                       type->noun, type->name);
    return fl_fail(err, FL_ERR_MISMATCH,
                   "the %s has changed since it was listed, and its members or labels differ; "
                   "put the old one back, or start the run again",
                   type->noun);
}

typedef struct {
    const fl_container *container;
    uint64_t hash;
} index_check;

static fl_status hash_index(void *context, fl_object object, const fl_object_info *info,
                            fl_error *err)
{
    (void)info;
    index_check *check = context;
    return check->container->type->hash_index(check->container, object, &check->hash, err);
}

/* With the lock held. No cached index is used, because it could miss a change that the version
 * shows. */
static fl_status check_index(fl_container *container, fl_object object, uint64_t version,
                             fl_error *err)
{
    if (version == container->version)
        return FL_OK; /* another reader has checked it meanwhile */
    if (version == container->refused_version)
        return refuse_change(container, err);
    index_check check = {.container = container};
    fl_object_info info;
    fl_status status = fl_container_index_version(object, hash_index, &check, &info, err);
    if (status == FL_OK && check.hash == container->index_hash) {
        container->version = info.version;
    } else if (status == FL_OK || status == FL_ERR_VALUE) {
        container->refused_version = version;
        container->was_damaged = status != FL_OK;
        status = refuse_change(container, err);
    }
    return status;
}

/* A value, or with `place` only its head. */
typedef struct {
    fl_extent extent;
    fl_buffer *bytes;
    fl_value_place *place;
    int64_t head_size;
} value_read;

static fl_status read_once(const fl_container *container, fl_object object, uint64_t version,
                           const value_read *read, fl_error *err)
{
    const fl_container_type *type = container->type;
    fl_value_place *place = read->place;
    if (!place)
        return type->read(container, object, read->extent, read->bytes, err);
    *place =
        (fl_value_place){type->read == fl_container_read_plain ? read->extent.offset : -1, version};
    if (type->find_plain)
        FL_TRY(type->find_plain(object, read->extent, &place->offset, err));
    if (place->offset < 0)
        return FL_OK;
    return fl_object_read_range(object, place->offset, read->head_size, read->bytes, err);
}

/* The version is known before the read and found after it, so no write can fall in between. */
static fl_status read_checked(fl_container *container, fl_object object, const value_read *read,
                              fl_error *err)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        uint64_t known = container->version;
        fl_status status = read_once(container, object, known, read, err);
        fl_object_info found;
        FL_TRY(fl_object_describe(object, &found, err));
        if (found.version == known)
            return status;
        pthread_mutex_lock(&container->lock);
        fl_deferral_set_blocking(true);
        status = check_index(container, object, found.version, err);
        fl_deferral_set_blocking(false);
        pthread_mutex_unlock(&container->lock);
        FL_TRY(status);
    }
    return fl_fail(err, FL_ERR_IO, "the %s keeps changing while it is read", container->type->noun);
}

static fl_status open_and_read(fl_container *container, const fl_storage *storage,
                               const value_read *read, fl_error *err)
{
    assert(container->type->read);
    fl_object object;
    FL_TRY(fl_storage_open(storage, container->path, &object, err));
    fl_status status = read_checked(container, object, read, err);
    fl_object_close(object);
    return status;
}

fl_status fl_container_read(fl_container *container, const fl_storage *storage, fl_extent extent,
                            fl_buffer *bytes, fl_error *err)
{
    return open_and_read(container, storage, &(value_read){extent, bytes}, err);
}

fl_status fl_container_read_head(fl_container *container, const fl_storage *storage,
                                 fl_extent extent, int64_t size, fl_buffer *head,
                                 fl_value_place *place, fl_error *err)
{
    assert(size <= extent.size);
    return open_and_read(container, storage, &(value_read){extent, head, place, size}, err);
}
