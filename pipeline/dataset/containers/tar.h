/* Tar files as containers. The index has the members, their places and the contents of those that
 * are labels. */
#pragma once

#include "pipeline/dataset/containers/container.h"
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

/* A label member that is longer has no `text`, unless a key picks the label out of its JSON. */
enum { FL_MAX_LABEL_BYTES = 1024, FL_MAX_JSON_LABEL_BYTES = 1 << 20 };

/* The `text` of such a member if it is malformed, or if it or the key's value is too long. */
#define FL_UNREADABLE_LABEL "\x01"

/* A `label_extension` may end in a key, as json.label and meta.json.a.b do. Writes the members'
 * extension, and gives the key or NULL. */
const char *fl_label_extension_split(const char *label_extension, char extension[NAME_MAX + 1]);

/* Starts zeroed. */
typedef struct {
    fl_buffer records;    /* the members in the form that the cache stores */
    fl_buffer members;    /* of fl_member, in the tar's order, pointing into `records` */
    uint64_t version;     /* of the file that it describes */
    bool is_damaged;      /* members are lost after the last one, and the log has been told */
    char cache_fault[64]; /* why the cache could not take the index, or empty */
} fl_tar_index;

typedef struct {
    const fl_storage *storage;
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
