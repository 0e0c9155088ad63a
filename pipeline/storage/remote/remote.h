/* The storage that reads s3://, http:// and https:// URLs, and passes other paths on to the file
 * system. It starts nothing until it meets a URL.
 *
 *     remote.c       the table of storage.h, and which server a path leads to
 *     location.h     a URL as it is sent, and its secrets
 *     objects.h      versions, blocks and read-ahead, over disk_cache.h
 *     transfers.h    the thread that runs requests, with their retries
 *     request.h      one attempt, with libcurl; response.h says whether its answer counts
 *     s3/            regions, credentials, folders and patterns
 *
 * - A read gives exactly the bytes of one version of the object, or fails. No fault of the network
 *   gives FL_ERR_MISSING or FL_ERR_BAD_SAMPLE.
 * - Beside the failures of storage.h, a denial or an answer that cannot be used gives
 *   FL_ERR_REFUSED, and an object that changes during a read FL_ERR_MISMATCH.
 * - It contacts only the servers that URLs, the endpoint and redirects name. */
#pragma once

#include "pipeline/storage/remote/options.h"
#include "pipeline/storage/remote/traffic.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/log.h"

typedef struct fl_remote fl_remote;

typedef struct {
    const fl_storage_opts *storage; /* it must outlast the result */
    fl_log log;
    int64_t timeout;   /* the loader's, for which a listing outlasts an outage; 0 without one */
    int progress_file; /* touched while a listing gets bytes (see local.h), or 0 */
} fl_remote_opts;

fl_status fl_remote_new(const fl_remote_opts *opts, fl_remote **remote, fl_error *err);
void fl_remote_destroy(fl_remote **remote);

const fl_storage *fl_remote_storage(const fl_remote *remote);

/* For each path of the recipe, before anything is read. An HTTP URL is replaced by one without its
 * secrets, which lasts as long as the storage, and its server may then get the bearer token. */
fl_status fl_remote_adopt_path(fl_remote *remote, const char **path, bool is_folder, fl_error *err);

/* More memory for answers than this would make no download faster. It is the limit at first. */
enum { FL_MAX_ANSWER_BYTES = 300 << 20 };

/* Any thread may call the rest. */

/* Limits the memory of the answers that have not been read yet. One sample may exceed it. */
void fl_remote_limit_memory(fl_remote *remote, size_t bytes);

/* Whether it has met a URL. */
bool fl_remote_is_used(const fl_remote *remote);
void fl_remote_traffic(const fl_remote *remote, fl_traffic *traffic);
