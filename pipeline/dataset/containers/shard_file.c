#include "pipeline/dataset/containers/shard_file.h"

#include <unistd.h>

#include <xxhash.h>

#include "pipeline/storage/storage.h"

static uint64_t hash_of(const fl_tar_index *index)
{
    return XXH3_64bits(index->records.data, index->records.size);
}

void fl_shard_file_init(fl_shard_file *shard, const char *path, const char *label_extension,
                        const fl_tar_index *index)
{
    *shard = (fl_shard_file){.path = path,
                             .label_extension = label_extension,
                             .index_hash = hash_of(index),
                             .version = index->version,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* A truncated shard gives FL_ERR_IO, which is retried, since a copy of the same data may be on its
 * way. */
static fl_status refuse_change(const fl_shard_file *shard, fl_error *err)
{
    if (shard->was_damaged)
        return fl_fail(err, FL_ERR_IO,
                       "the shard has changed since the run began, and is now truncated or no tar "
                       "file; put the old one back");
    return fl_fail(err, FL_ERR_MISMATCH,
                   "the shard has changed since the run began, and its members or labels differ; "
                   "put the old one back, or start the run again");
}

/* With the lock held. The cache is passed over, because it knows a file by less than a version. */
static fl_status check_index(fl_shard_file *shard, int file, uint64_t version, fl_error *err)
{
    if (version == shard->version)
        return FL_OK; /* another reader has checked it meanwhile */
    if (version == shard->refused_version)
        return refuse_change(shard, err);
    fl_tar_index index = {0};
    fl_tar_indexing how = {.label_extension = shard->label_extension, .log = &(fl_log){0}};
    fl_status status = fl_tar_index_scan(file, shard->path, &how, &index, err);
    if (status == FL_OK && hash_of(&index) == shard->index_hash) {
        shard->version = index.version;
    } else if (status == FL_OK || status == FL_ERR_VALUE) {
        shard->refused_version = version;
        shard->was_damaged = status != FL_OK || index.is_damaged;
        status = refuse_change(shard, err);
    }
    fl_tar_index_free(&index);
    return status;
}

/* The version is known before the read and found after it, so no write can fall in between. */
static fl_status read_checked(fl_shard_file *shard, int file, int64_t offset, int64_t size,
                              fl_buffer *bytes, fl_error *err)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        uint64_t known = shard->version;
        fl_status status = fl_storage_read(file, offset, size, bytes, err);
        struct stat about;
        if (fstat(file, &about) != 0)
            return fl_fail(err, FL_ERR_IO, "%m");
        uint64_t found = fl_storage_version(&about);
        if (found == known)
            return status;
        pthread_mutex_lock(&shard->lock);
        status = check_index(shard, file, found, err);
        pthread_mutex_unlock(&shard->lock);
        FL_TRY(status);
    }
    return fl_fail(err, FL_ERR_IO, "the shard keeps changing while it is read");
}

fl_status fl_shard_file_read(fl_shard_file *shard, int64_t offset, int64_t size, fl_buffer *bytes,
                             fl_error *err)
{
    int file;
    FL_TRY(fl_storage_open(shard->path, &file, err));
    fl_status status = read_checked(shard, file, offset, size, bytes, err);
    close(file);
    return status;
}
