/* Containers are the middle layer of a dataset. A container is one object of the storage that holds
 * many values, such as a tar file. Its index says where each lies, so that it can be read without
 * passing the others. A container does not know what a sample is.
 *
 * An index describes one version of the object. In any other version its offsets may lead to other
 * images, which would then get wrong labels. So every read is checked against the version that was
 * indexed. When that has changed, the object is indexed again, and reading goes on only if the
 * index is identical. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "pipeline/storage/storage.h"
#include "stages/decode/sparse_file.h"

/* Where a value lies. Listing files store it. */
typedef struct {
    int64_t offset;    /* of the stored bytes that hold the value */
    int64_t size;      /* of the value itself */
    int32_t container; /* its position among the listing's */

    /* For a type of container that may compress, which says what they mean; otherwise 0. */
    uint32_t stored_size, skipped, detail;
} fl_extent;

typedef struct fl_container fl_container;

typedef struct {
    const char *name; /* in listing files */
    const char *noun; /* in messages */

    /* Indexes the object again. Fails with FL_ERR_VALUE if it is truncated or of another format. */
    fl_status (*hash_index)(const fl_container *container, fl_object object, uint64_t *hash,
                            fl_error *err);

    /* Replaces the buffer's contents by the value. The extent comes from a listing file, so it is
     * not trusted. Stored bytes that are corrupt give FL_ERR_BAD_SAMPLE. */
    fl_status (*read)(const fl_container *container, fl_object object, fl_extent extent,
                      fl_buffer *bytes, fl_error *err);

    /* Optional, unless `read` is fl_container_read_plain, which needs none. Gives the offset at
     * which the value's own bytes lie, or -1 if they are compressed. */
    fl_status (*find_plain)(fl_object object, fl_extent extent, int64_t *offset, fl_error *err);
} fl_container_type;

/* Whatever it points to must outlast it, and it needs no freeing. */
struct fl_container {
    const fl_container_type *type;
    const char *path;
    uint64_t index_hash;
    _Atomic uint64_t version; /* the latest one that is known to have that index */

    /* What the type needs to index the object again. */
    const char *label_extension; /* of the members whose contents count; NULL or empty for none */
    const fl_byte_range *bulk;   /* the parts whose contents do not count, in ascending order */
    int64_t bulk_count;

    /* These start zeroed. */
    pthread_mutex_t lock;     /* lets one reader index again while the others wait; guards below */
    uint64_t refused_version; /* the latest one found to have another index, or 0 */
    bool was_damaged;         /* that version was truncated, so it may still be being written */
};

extern const fl_container_type fl_container_parquet;
extern const fl_container_type fl_container_tar, fl_container_arrow;

/* Stands for loose files in a column whose other values lie in real containers. Its path is the
 * folder that their names start from, and they are not read through it. */
extern const fl_container_type fl_container_folder;

/* Likewise for a table's cells that have no bytes. Its path is the table's. */
extern const fl_container_type fl_container_empty;

/* NULL if there is none of that name. */
const fl_container_type *fl_container_type_find(const char *name);

/* Blocks; any thread may call it. Fails with FL_ERR_MISMATCH if the object no longer has its index,
 * and otherwise as fl_storage_open, fl_object_read_range and the type's `read` do. */
fl_status fl_container_read(fl_container *container, const fl_storage *storage, fl_extent extent,
                            fl_buffer *bytes, fl_error *err);

/* Where a value's own bytes lie in one version of an object. */
typedef struct {
    int64_t offset; /* -1 if they are compressed */
    uint64_t version;
} fl_value_place;

/* Like fl_container_read, but finds the value's place, and reads its first `size` bytes if it has
 * one. No checksum of the whole value is checked. */
fl_status fl_container_read_head(fl_container *container, const fl_storage *storage,
                                 fl_extent extent, int64_t size, fl_buffer *head,
                                 fl_value_place *place, fl_error *err);

/* The `read` of a type that does not compress. */
fl_status fl_container_read_plain(const fl_container *container, fl_object object, fl_extent extent,
                                  fl_buffer *bytes, fl_error *err);

/* The `hash_index` of a table. It covers every byte outside the container's bulk, and so the other
 * columns and whatever says where the values lie. */
fl_status fl_container_hash_outside_bulk(const fl_container *container, fl_object object,
                                         uint64_t *hash, fl_error *err);

/* Calls `index`, and gives the state of the object that it saw. Fails with FL_ERR_IO if the object
 * changes meanwhile. */
typedef fl_status fl_container_indexer(void *context, fl_object object, const fl_object_info *info,
                                       fl_error *err);
fl_status fl_container_index_version(fl_object object, fl_container_indexer *index, void *context,
                                     fl_object_info *info, fl_error *err);
