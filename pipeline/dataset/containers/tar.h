/* Containers are the middle layer of a dataset. A container says where each member lies within one
 * object of the storage, so that it can be read without passing the others. It does not know what a
 * sample is. The one kind is tar.
 *
 * An index describes one version of a shard. In any other version its offsets may lead to other
 * images, which would then get wrong labels. So every read is checked against the version that was
 * indexed. When that has changed, the shard is indexed again, and reading goes on only if the index
 * is identical: the same members at the same offsets, with the same labels. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "pipeline/storage/storage.h"
#include "pipeline/support/log.h"

typedef enum {
    FL_MEMBER_FILE,
    FL_MEMBER_FOLDER,
    FL_MEMBER_HARD_LINK,
    FL_MEMBER_OTHER, /* a symbolic link, a sparse file, a device */
    FL_MEMBER_KIND_COUNT
} fl_member_kind;

typedef struct {
    fl_member_kind kind;
    int64_t offset, size; /* of a file's bytes */
    const char *name;
    const char *text; /* a hard link's target, a label's contents, or else empty */
    bool recurs;      /* a later member has the same name; the index itself leaves this false */
} fl_member;

/* A label member that is longer has no `text`. */
enum { FL_MAX_LABEL_BYTES = 1024 };

/* Starts zeroed. */
typedef struct {
    fl_buffer records;    /* the members in the form that the cache stores */
    fl_buffer members;    /* of fl_member, in the tar's order, pointing into `records` */
    uint64_t version;     /* of the file that it describes */
    bool is_damaged;      /* members are lost after the last one, and the log has been told */
    char cache_fault[64]; /* why the cache could not take the index, or empty */
} fl_tar_index;

typedef struct {
    const char *label_extension; /* of the members whose contents go into the index */
    const char *cache_folder;    /* NULL for none */
    const fl_log *log;
} fl_tar_indexing;

/* Takes the index from the cache if the shard has not changed, or else scans the shard and tries
 * to cache the result. Call fl_tar_index_free even if this fails. */
fl_status fl_tar_index_open(const char *path, const fl_tar_indexing *how, fl_tar_index *index,
                            fl_error *err);

void fl_tar_index_free(fl_tar_index *index);

/* Covers the members, their places and their labels. Listing files store it. */
uint64_t fl_tar_index_hash(const fl_tar_index *index);

static inline size_t fl_tar_index_size(const fl_tar_index *index)
{
    return index->members.size / sizeof(fl_member);
}

static inline fl_member *fl_tar_index_member(const fl_tar_index *index, size_t position)
{
    return (fl_member *)index->members.data + position;
}

enum { FL_TAR_BLOCK = 512 };

/* Sets `is_tar` by the name and the first FL_TAR_BLOCK bytes, or all if there are fewer. Refuses a
 * compressed file, with the remedy. */
fl_status fl_tar_recognise(const char *path, fl_bytes start, bool *is_tar, fl_error *err);

/* A shard that members are read from during a run. */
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
                        uint64_t version, uint64_t index_hash);

/* Blocks; any thread may call it. Fails with FL_ERR_MISMATCH if the shard no longer has its index,
 * and otherwise as fl_storage_open and fl_object_read_range do. */
fl_status fl_shard_file_read(fl_shard_file *shard, int64_t offset, int64_t size, fl_buffer *bytes,
                             fl_error *err);
