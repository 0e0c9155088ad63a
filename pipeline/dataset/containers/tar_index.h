/* What a tar file holds and where, so that members can be read without passing the others. */
#pragma once

#include "kernels/base/buffer.h"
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
    fl_buffer records; /* the members in the form that the cache stores */
    fl_buffer members; /* of fl_member, in the tar's order, pointing into `records` */
    uint64_t version;  /* of the file that it describes; see fl_storage_version */
    bool is_damaged;   /* members are lost after the last one, and the log has been told */
    int cache_errno;   /* why the cache could not take the index, or 0 */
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

/* Fills all but `members` from the open `file`, whose position must be 0, and leaves the cache
 * alone. Fails with FL_ERR_IO if the file changes meanwhile. Call fl_tar_index_free even then. */
fl_status fl_tar_index_scan(int file, const char *path, const fl_tar_indexing *how,
                            fl_tar_index *index, fl_error *err);

void fl_tar_index_free(fl_tar_index *index);

static inline size_t fl_tar_index_size(const fl_tar_index *index)
{
    return index->members.size / sizeof(fl_member);
}

static inline fl_member *fl_tar_index_member(const fl_tar_index *index, size_t position)
{
    return (fl_member *)index->members.data + position;
}

/* Sets `is_tar` by the first bytes and the name. Refuses a compressed file, with the remedy. */
fl_status fl_tar_recognise(const char *path, bool *is_tar, fl_error *err);
