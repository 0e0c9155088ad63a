/* A file of small records, found by a 64-bit key, which a host's processes share.
 *
 *     | header | table: buckets of slots | ring: the records, in the order of their arrival |
 *
 * New records overwrite the oldest, so the file never outgrows its limit. Writers take turns by a
 * lock on the file. Readers map it and take no lock.
 *
 * Nothing in the file is trusted, and nothing here checks a record: a read may give any bytes at
 * all, so a record must carry its own key and checksum. With that, a kill, a full disk, a power
 * cut or a writer that overtakes a reader can only cause a miss. docs/internals/seek-index.md has
 * the format. */
#pragma once

#include "pipeline/storage/local.h"

enum { FL_RECORD_ALIGN = 16 };

#define FL_MAX_RECORD_FILE (INT64_C(1) << 40)

typedef struct {
    int descriptor;
    fl_bytes mapping; /* as long as the file's limit */
    uint64_t buckets, ring_offset, ring_size;
    uint64_t head; /* all the bytes ever stored, when this process last looked */
} fl_record_file;

/* Makes the file and its folders as needed. One that is damaged or has another limit is emptied. A
 * `limit` of 0 takes the file's own, or else the default. Close it also after a failure. */
fl_status fl_record_file_open(fl_record_file *file, const char *path, int64_t limit, fl_error *err);

/* Changes nothing, and fails unless there is a sound header. */
fl_status fl_record_file_open_to_read(fl_record_file *file, const char *path, fl_error *err);

void fl_record_file_close(fl_record_file *file);

/* The bytes of records that it held when this process last looked. */
static inline int64_t fl_record_file_used(const fl_record_file *file)
{
    return (int64_t)FL_MIN(file->head, file->ring_size);
}

/* Whether new records had begun to overwrite old ones by then. */
static inline bool fl_record_file_has_wrapped(const fl_record_file *file)
{
    return file->head > file->ring_size;
}

/* Copies the `size` bytes that may be the key's record. With `absent`, it does not wait for the
 * disk, but misses and sets that to the part of the mapping that is not in memory. Any thread may
 * call it at any time. */
bool fl_record_file_read(const fl_record_file *file, uint64_t key, void *out, size_t size,
                         fl_bytes *absent);

/* Has the kernel start to read that range of the file, except for its holes. */
void fl_record_file_read_ahead(const fl_record_file *file, int64_t from, int64_t to);

typedef struct {
    uint64_t key;
    size_t size;
} fl_record;

static inline size_t fl_record_padded(size_t size)
{
    return (size + FL_RECORD_ALIGN - 1) / FL_RECORD_ALIGN * FL_RECORD_ALIGN;
}

/* `data` has the records one after another, each padded, and fits in the ring. They replace any
 * with the same keys. It refuses to fill the disk. One thread at a time. */
fl_status fl_record_file_append(fl_record_file *file, const fl_record *records, size_t count,
                                fl_bytes data, fl_error *err);
