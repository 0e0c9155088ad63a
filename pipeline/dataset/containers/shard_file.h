/* Reading members from a shard that may be replaced or rewritten during a run.
 *
 * The listing holds each member's offset and label as they were when the shard was indexed. In any
 * other shard those offsets lead to other images, which would then get wrong labels. So every
 * read is checked against the version of the file that was indexed. When the version has changed,
 * the shard is indexed again, and reading goes on only if the index is identical: the same members
 * at the same offsets, with the same labels. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "pipeline/dataset/containers/tar_index.h"

typedef struct {
    const char *path;
    const char *label_extension;
    uint64_t index_hash;
    _Atomic uint64_t version; /* the latest one that is known to have that index */
    pthread_mutex_t lock;     /* lets one reader index again while the others wait; guards below */
    uint64_t refused_version; /* the latest one found to have another index, or 0 */
    bool was_damaged;         /* that version was truncated, so it may still be being written */
} fl_shard_file;

/* The texts must outlast `shard`, which needs no freeing. */
void fl_shard_file_init(fl_shard_file *shard, const char *path, const char *label_extension,
                        const fl_tar_index *index);

/* Blocks; any thread may call it. Fails with FL_ERR_MISMATCH if the shard no longer has its index,
 * and otherwise as fl_storage_open and fl_storage_read do. */
fl_status fl_shard_file_read(fl_shard_file *shard, int64_t offset, int64_t size, fl_buffer *bytes,
                             fl_error *err);
