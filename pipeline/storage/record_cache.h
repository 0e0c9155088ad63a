/* A record file for threads that must never wait for a disk, because making a record again is
 * quicker than fetching it from one.
 *
 * A read takes only what is in the page cache. New records wait in a queue of fixed size. A thread
 * of the cache's own writes them, and reads ahead wherever a read found the file absent from
 * memory. No trouble with the file is a failure: it is logged once and shows in the state.
 *
 * Any thread may call these functions, except for opening, sharing and closing. */
#pragma once

#include <limits.h>

#include "pipeline/storage/record_file.h"
#include "pipeline/support/log.h"

typedef struct fl_record_cache fl_record_cache;

typedef struct {
    char path[PATH_MAX];
    const char *objection; /* why the file is not to be used at all; or NULL */
    int64_t limit;         /* as for fl_record_file_open */
    bool waits;       /* for the disk and for room in the queue, so that no record is passed over */
    const char *what; /* the records' name in the log */
    fl_log log;
} fl_record_cache_opts;

typedef struct {
    char path[PATH_MAX];
    int64_t bytes, limit; /* of records, and of the whole file */
    int64_t stored;       /* records, by this process */
    bool has_wrapped;     /* so that new records overwrite the oldest */
    char problem[200];    /* why records are not being stored; or empty */
} fl_record_cache_state;

/* Fails only for lack of memory or threads. A file that cannot be written is still read. */
fl_status fl_record_cache_open(const fl_record_cache_opts *opts, fl_record_cache **cache,
                               fl_error *err);

/* Gives the open cache to one more user, who closes it too. NULL if `opts` ask for another. */
fl_record_cache *fl_record_cache_share(fl_record_cache *cache, const fl_record_cache_opts *opts);

/* The last user's call writes the queue out first. */
void fl_record_cache_close(fl_record_cache **cache);

/* As fl_record_file_read, so the caller must check what it gets. */
bool fl_record_cache_get(fl_record_cache *cache, uint64_t key, void *out, size_t size);

/* Queues a copy of the record, if there is room. */
void fl_record_cache_put(fl_record_cache *cache, uint64_t key, fl_bytes record);

/* Waits until the queue has been written, or has failed to be. */
void fl_record_cache_flush(fl_record_cache *cache);

void fl_record_cache_describe(fl_record_cache *cache, fl_record_cache_state *state);

/* The state that opening would find. It creates and changes nothing. */
void fl_record_cache_peek(const fl_record_cache_opts *opts, fl_record_cache_state *state);
