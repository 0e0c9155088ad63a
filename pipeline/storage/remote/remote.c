#include "pipeline/storage/remote/remote.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/storage/names.h"
#include "pipeline/storage/remote/s3/folders.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"
#include "pipeline/support/url.h"

/* Without a loader. A server that has never answered is more likely misspelt than down. */
#define DEFAULT_PATIENCE (300 * FL_SECOND)
#define DEFAULT_FIRST_PATIENCE (10 * FL_SECOND)

/* An object that is opened and then described is about to be read whole. */
enum { LIKELY_FILE_SIZE = 1 << 20 };

struct fl_remote {
    fl_storage storage;
    fl_remote_opts opts;
    fl_grants grants;
    atomic_size_t max_answer_bytes;
    pthread_mutex_t lock; /* lets one thread make the two below */
    _Atomic(fl_objects *) objects;
    _Atomic(fl_s3 *) s3;
};

static bool is_s3_url(const char *path)
{
    return strncasecmp(path, "s3://", strlen("s3://")) == 0;
}

static fl_status make_parts(fl_remote *remote, bool needs_s3, fl_error *err)
{
    const fl_remote_opts *opts = &remote->opts;
    if (needs_s3 && !remote->s3) {
        fl_s3 *s3;
        FL_TRY(fl_s3_new(opts->storage, &opts->log, &s3, err));
        remote->s3 = s3;
    }
    if (remote->objects)
        return FL_OK;
    /* A little less than the loader's, so that it learns the cause before its own time is up. */
    int64_t patience = opts->timeout - opts->timeout / 10;
    fl_transfers_opts how = {.max_running =
                                 opts->storage->reads ? opts->storage->reads : FL_MAX_READS,
                             .max_bytes = &remote->max_answer_bytes,
                             .patience = patience ? patience : DEFAULT_PATIENCE,
                             .first_patience = patience ? patience : DEFAULT_FIRST_PATIENCE,
                             .progress_file = opts->progress_file,
                             .log = &opts->log};
    fl_objects *objects;
    FL_TRY(fl_objects_new(opts->storage, how, &objects, err));
    remote->objects = objects;
    return FL_OK;
}

/* Its `s3` is NULL for HTTP. */
static fl_status find_store(const fl_storage *storage, const char *url, fl_s3_store *store,
                            fl_error *err)
{
    fl_remote *remote = (fl_remote *)storage;
    bool is_s3 = is_s3_url(url);
    if (!is_s3 && !fl_is_http_url(url))
        return fl_fail(err, FL_ERR_VALUE,
                       "Feedline reads only s3://, http:// and https:// URLs; for another store "
                       "with an S3 interface, write s3:// and set storage.endpoint");
    if (!remote->objects || (is_s3 && !remote->s3)) {
        pthread_mutex_lock(&remote->lock);
        fl_status status = make_parts(remote, is_s3, err);
        pthread_mutex_unlock(&remote->lock);
        FL_TRY(status);
    }
    *store = (fl_s3_store){remote->objects, is_s3 ? remote->s3 : NULL};
    return FL_OK;
}

/* Open objects */

static fl_remote_object *remote_object_of(fl_object object)
{
    return (fl_remote_object *)object.handle; // NOLINT(performance-no-int-to-ptr)
}

static fl_status open_object(const fl_storage *storage, const char *path, fl_object *object,
                             fl_error *err)
{
    if (!fl_is_url(path))
        return fl_storage_open(NULL, path, object, err);
    fl_s3_store store;
    fl_location location;
    char key[PATH_MAX];
    *key = '\0';
    FL_TRY(find_store(storage, path, &store, err));
    FL_TRY(store.s3
               ? fl_location_of_s3(fl_s3_endpoint(store.s3), path, key, &location, err)
               : fl_location_of_http(&((const fl_remote *)storage)->grants, path, &location, err));
    if (store.s3 && !*key)
        return fl_fail(err, FL_ERR_VALUE, "this is a bucket, not an object");
    fl_remote_object *opened;
    FL_TRY(fl_remote_object_open(store.objects, store.s3, &location, &opened, err));
    *object = (fl_object){storage, (intptr_t)opened};
    return FL_OK;
}

static fl_status describe_open(fl_object object, fl_object_info *info, fl_error *err)
{
    return fl_remote_object_describe(remote_object_of(object), LIKELY_FILE_SIZE, info, err);
}

static fl_status read_object(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                             fl_error *err)
{
    return fl_remote_object_read(remote_object_of(object), offset, out, size, got, err);
}

static void close_object(fl_object object)
{
    fl_remote_object *opened = remote_object_of(object);
    fl_remote_object_close(&opened);
}

/* Paths */

static fl_status describe_file(const char *path, fl_object_info *info, fl_error *err)
{
    fl_status status = fl_storage_describe(NULL, path, info, err);
    if (status == FL_ERR_MISSING &&
        (strncmp(path, "s3:/", 4) == 0 || strncmp(path, "http:/", 6) == 0 ||
         strncmp(path, "https:/", 7) == 0))
        fl_error_append(err, "; a URL has two slashes, of which pathlib drops one, so pass a str");
    return status;
}

/* HTTP cannot tell whether a folder exists, so a URL that ends in a slash is taken for one. */
static fl_status describe(const fl_storage *storage, const char *path, fl_object_info *info,
                          fl_error *err)
{
    if (!fl_is_url(path))
        return describe_file(path, info, err);
    fl_s3_store store;
    FL_TRY(find_store(storage, path, &store, err));
    if (store.s3)
        return fl_s3_describe(store, path, info, err);
    if (path[strlen(path) - 1] == '/' || !path[fl_url_origin_length(path)]) {
        *info =
            (fl_object_info){.kind = FL_OBJECT_FOLDER, .identity = XXH3_64bits(path, strlen(path))};
        return FL_OK;
    }
    fl_object object;
    FL_TRY(open_object(storage, path, &object, err));
    fl_status status = fl_remote_object_describe(remote_object_of(object), 1, info, err);
    close_object(object);
    return status;
}

static fl_status refuse_to_list(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "HTTP cannot list a folder; name a label list, a saved listing, or files by a "
                   "range such as {000..146}.tar");
}

static fl_status list(const fl_storage *storage, const char *folder,
                      const fl_folder_visitor *visitor, fl_error *err)
{
    if (!fl_is_url(folder))
        return fl_storage_list(NULL, folder, visitor, err);
    fl_s3_store store;
    FL_TRY(find_store(storage, folder, &store, err));
    return store.s3 ? fl_s3_list(store, folder, visitor, err) : refuse_to_list(err);
}

static fl_status match(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                       void *context, fl_error *err)
{
    if (!fl_is_url(pattern))
        return fl_storage_match(NULL, pattern, visit, context, err);
    fl_s3_store store;
    FL_TRY(find_store(storage, pattern, &store, err));
    if (store.s3)
        return fl_s3_match(store, pattern, visit, context, err);
    if (strpbrk(pattern + fl_url_origin_length(pattern), "*["))
        return refuse_to_list(err);
    if (describe(storage, pattern, &(fl_object_info){0}, err) != FL_OK)
        return fl_error_context(err, "%s", pattern);
    return visit(context, pattern, err);
}

static fl_status resolve(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                         fl_error *err)
{
    (void)storage;
    if (!fl_is_url(path))
        return fl_storage_resolve(NULL, path, resolved, err);
    return fl_name_path("", path, resolved, err);
}

/* The whole */

fl_status fl_remote_new(const fl_remote_opts *opts, fl_remote **remote, fl_error *err)
{
    if (!(*remote = malloc(sizeof **remote)))
        return fl_fail_memory(err);
    **remote = (fl_remote){.storage = {.describe = describe,
                                       .list = list,
                                       .match = match,
                                       .resolve = resolve,
                                       .open = open_object,
                                       .describe_open = describe_open,
                                       .read = read_object,
                                       .close = close_object},
                           .opts = *opts,
                           .max_answer_bytes = FL_MAX_ANSWER_BYTES,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    return FL_OK;
}

void fl_remote_destroy(fl_remote **remote)
{
    if (!*remote)
        return;
    fl_objects *objects = (*remote)->objects;
    fl_s3 *s3 = (*remote)->s3;
    fl_objects_destroy(&objects);
    fl_s3_destroy(&s3);
    fl_grants_free(&(*remote)->grants);
    free(*remote);
    *remote = NULL;
}

const fl_storage *fl_remote_storage(const fl_remote *remote)
{
    return &remote->storage;
}

fl_status fl_remote_adopt_path(fl_remote *remote, const char **path, bool is_folder, fl_error *err)
{
    if (!*path || !fl_is_http_url(*path))
        return FL_OK;
    FL_TRY(fl_grants_add(&remote->grants, path, err));
    if (is_folder && *fl_name_base(*path) && !fl_name_has_extension(*path, "zip"))
        *path = fl_text_format(&remote->grants.arena, "%s/", *path);
    return *path ? FL_OK : fl_fail_memory(err);
}

void fl_remote_limit_memory(fl_remote *remote, size_t bytes)
{
    remote->max_answer_bytes = bytes;
}

bool fl_remote_is_used(const fl_remote *remote)
{
    return remote->objects != NULL;
}

void fl_remote_traffic(const fl_remote *remote, fl_traffic *traffic)
{
    *traffic = (fl_traffic){0};
    if (remote->objects)
        fl_objects_traffic(remote->objects, traffic);
}
