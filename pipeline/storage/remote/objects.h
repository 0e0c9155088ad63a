/* Reading remote objects. Each block of a read comes from a request that is under way or still
 * held, or else from the disk cache, or else from a new request.
 *
 * - An open object takes one version, and gives only bytes of that. If an answer shows another, the
 *   read fails with FL_ERR_MISMATCH, and the object takes the new version.
 * - A process asks the server for each object's version once, unless a listing has told it.
 * - A request lives while a deferral (see deferral.h) or an open object holds it. When the last
 * lets go, it is cancelled, or else that thread stores its answer in the cache.
 * - Reads that block and keep moving forward, as when a shard is indexed, fetch ahead. */
#pragma once

#include "pipeline/storage/remote/transfers.h"
#include "pipeline/storage/storage.h"

/* What the open objects of one storage share. Any thread may use it. */
typedef struct fl_objects fl_objects;

/* It fills in the lock and the traffic of `opts` itself. A cache that cannot be used is logged, and
 * reading goes on without it. */
fl_status fl_objects_new(const fl_storage_opts *storage, fl_transfers_opts opts,
                         fl_objects **objects, fl_error *err);

/* No object may be open, and no deferral may hold anything. */
void fl_objects_destroy(fl_objects **objects);

void fl_objects_traffic(fl_objects *objects, fl_traffic *traffic);

/* Notes what a listing says of the object with that location's key. */
void fl_objects_note(fl_objects *objects, uint64_t key, int64_t size, const char *etag);
bool fl_objects_is_known(fl_objects *objects, uint64_t key);

/* Blocks until it has a whole answer, such as a page of a listing, which is not cached. */
fl_status fl_objects_get_whole(fl_objects *objects, fl_s3 *s3, const fl_location *location,
                               fl_buffer *body, fl_error *err);

/* One thread at a time. */
typedef struct fl_remote_object fl_remote_object;

/* It makes no request, so a missing object shows only later. `s3` is NULL for HTTP. */
fl_status fl_remote_object_open(fl_objects *objects, fl_s3 *s3, const fl_location *location,
                                fl_remote_object **object, fl_error *err);

/* If the server has to be asked, that request also brings the first `likely_read` bytes. */
fl_status fl_remote_object_describe(fl_remote_object *object, int64_t likely_read,
                                    fl_object_info *info, fl_error *err);

fl_status fl_remote_object_read(fl_remote_object *object, int64_t offset, uint8_t *out, size_t size,
                                size_t *got, fl_error *err);
void fl_remote_object_close(fl_remote_object **object);
