#include "pipeline/dataset/containers/zip/zip_storage.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/tar.h"
#include "pipeline/storage/names.h"

typedef struct {
    const char *path;
    size_t length;
    fl_mounted_zip *zip;     /* NULL if it is none */
    const fl_error *failure; /* or NULL; kept, since a list may lead here from every row */
} known_path;

struct fl_opened_member {
    const fl_zip_entry *entry;
    fl_object_info info;
    fl_buffer bytes;
    atomic_int references;
};

static fl_zip_storage *zips_of(const fl_storage *storage)
{
    return (fl_zip_storage *)storage;
}

/* Mounting. All of this runs under the lock. */

static int compare_paths(const void *left, const void *right)
{
    const known_path *a = left, *b = right;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->path, b->path, a->length);
}

static fl_status read_index(void *index, fl_object object, const fl_object_info *info,
                            fl_error *err)
{
    return fl_zip_index_read(object, info->size, index, err);
}

static fl_status open_zip(fl_zip_storage *zips, known_path *known, fl_object object, fl_error *err)
{
    fl_mounted_zip *zip = fl_arena_alloc(&zips->arena, sizeof *zip);
    if (!zip)
        return fl_fail_memory(err);
    fl_status status = fl_container_index_version(object, read_index, &zip->index, &zip->info, err);
    if (status != FL_OK) {
        fl_zip_index_free(&zip->index);
        return status;
    }
    zip->container = (fl_container){.type = &fl_container_zip,
                                    .path = known->path,
                                    .index_hash = zip->index.hash,
                                    .version = zip->info.version};
    zip->next = zips->zips;
    zip->position = -1;
    zips->zips = known->zip = zip;
    return FL_OK;
}

static fl_status open_if_zip(fl_zip_storage *zips, known_path *known, fl_error *err)
{
    fl_object_info info;
    fl_status status = fl_storage_describe(zips->parent, known->path, &info, err);
    /* A path that is wrong is reported by whatever reads it. */
    if (status != FL_OK || info.kind != FL_OBJECT_FILE)
        return status == FL_ERR_MISSING || status == FL_ERR_VALUE ? FL_OK : status;
    uint8_t block[FL_TAR_BLOCK];
    fl_bytes start = {block};
    fl_object object;
    FL_TRY(fl_storage_open(zips->parent, known->path, &object, err));
    status = fl_object_read(object, 0, block, sizeof block, &start.size, err);
    if (status == FL_OK && fl_zip_recognise(known->path, start))
        status = open_zip(zips, known, object, err);
    fl_object_close(object);
    return status;
}

static fl_status examine(fl_zip_storage *zips, known_path *known, fl_error *err)
{
    fl_status status = open_if_zip(zips, known, err);
    if (status == FL_OK)
        return FL_OK;
    bool is_subject = strncmp(zips->subject, known->path, known->length) == 0 &&
                      strchr("/", zips->subject[known->length]);
    if (!is_subject)
        fl_error_context(err, "%s", known->path);
    fl_error *failure = fl_arena_alloc(&zips->arena, sizeof *failure);
    if (!failure)
        return fl_fail_memory(err);
    known->failure = memcpy(failure, err, sizeof *failure);
    return FL_OK;
}

/* Gives the zip file whose path is the first `length` bytes, or NULL. */
static fl_status find_exactly(fl_zip_storage *zips, const char *path, size_t length, bool any_name,
                              fl_mounted_zip **zip, fl_error *err)
{
    known_path **found = tfind(&(known_path){path, length}, &zips->known_paths, compare_paths);
    known_path *known = found ? *found : NULL;
    if (!known && (any_name || (length > 4 && strncasecmp(path + length - 4, ".zip", 4) == 0))) {
        known = fl_arena_alloc(&zips->arena, sizeof *known);
        if (!known || !(known->path = fl_arena_text(&zips->arena, path, length)))
            return fl_fail_memory(err);
        known->length = length;
        FL_TRY(examine(zips, known, err));
        if (!tsearch(known, &zips->known_paths, compare_paths))
            return fl_fail_memory(err);
    }
    *zip = known ? known->zip : NULL;
    if (!known || !known->failure)
        return FL_OK;
    *err = *known->failure;
    return err->status;
}

fl_status fl_zip_storage_find(fl_zip_storage *zips, const char *path, fl_mounted_zip **zip,
                              const char **within, fl_error *err)
{
    fl_status status = FL_OK;
    *zip = NULL;
    *within = path;
    pthread_mutex_lock(&zips->lock);
    while (status == FL_OK && !*zip && **within) {
        *within = strchrnul(*within + 1, '/');
        status = find_exactly(zips, path, *within - path, false, zip, err);
    }
    pthread_mutex_unlock(&zips->lock);
    *within += strspn(*within, "/");
    return status;
}

fl_status fl_zip_storage_mount(fl_zip_storage *zips, const char *path, fl_error *err)
{
    fl_mounted_zip *zip;
    FL_TRY(fl_zip_storage_find(zips, path, &zip, &(const char *){0}, err));
    if (zip || !*path)
        return FL_OK;
    pthread_mutex_lock(&zips->lock);
    fl_status status = find_exactly(zips, path, strlen(path), true, &zip, err);
    pthread_mutex_unlock(&zips->lock);
    return status;
}

/* The storage's functions */

typedef struct {
    fl_mounted_zip *zip; /* NULL if the path is the parent's */
    const fl_zip_entry *entry;
    uint32_t position;
} place;

static fl_status find_place(const fl_storage *storage, const char *path, place *found,
                            fl_error *err)
{
    const char *within;
    fl_zip_absence absence;
    *found = (place){0};
    FL_TRY(fl_zip_storage_find(zips_of(storage), path, &found->zip, &within, err));
    if (!found->zip)
        return FL_OK;
    const fl_zip_index *index = &found->zip->index;
    if (!(found->entry = fl_zip_look_up(index, fl_zip_start_of(index, within), within, &absence)))
        return fl_zip_fail_absent(absence, err);
    found->position = (uint32_t)(found->entry - fl_zip_entry_at(index, 0));
    /* By the name, so that gigabytes are not inflated only to be refused. */
    if (found->entry->kind == FL_ZIP_FILE && fl_zip_names_container(found->entry->name))
        return fl_zip_refuse_nested(found->entry->name, err);
    return FL_OK;
}

static fl_object_kind kind_of(const fl_zip_entry *entry)
{
    return entry->kind == FL_ZIP_FOLDER ? FL_OBJECT_FOLDER : FL_OBJECT_FILE;
}

/* A member has the version and the times of its zip file. */
static fl_object_info info_of(place at)
{
    fl_object_info info = at.zip->info;
    info.kind = kind_of(at.entry);
    info.size = at.entry->size;
    info.identity = XXH3_64bits_withSeed(&at.position, sizeof at.position, info.identity);
    return info;
}

static fl_status describe(const fl_storage *storage, const char *path, fl_object_info *info,
                          fl_error *err)
{
    place at;
    FL_TRY(find_place(storage, path, &at, err));
    if (!at.zip)
        return fl_storage_describe(zips_of(storage)->parent, path, info, err);
    *info = info_of(at);
    return FL_OK;
}

static fl_status list(const fl_storage *storage, const char *folder,
                      const fl_folder_visitor *visitor, fl_error *err)
{
    place at;
    FL_TRY(find_place(storage, folder, &at, err));
    if (!at.zip)
        return fl_storage_list(zips_of(storage)->parent, folder, visitor, err);
    if (at.entry->kind != FL_ZIP_FOLDER)
        return fl_fail(err, FL_ERR_MISSING, "not a folder");
    const fl_zip_index *index = &at.zip->index;
    for (uint32_t i = at.entry->first_child; i; i = fl_zip_entry_at(index, i)->next_sibling) {
        const fl_zip_entry *child = fl_zip_entry_at(index, i);
        fl_folder_entry entry = {.name = child->name, .is_link = child->kind == FL_ZIP_LINK};
        fl_zip_absence absence;
        fl_error failure;
        if (entry.is_link && !(child = fl_zip_look_up(index, at.position, child->name, &absence))) {
            fl_zip_fail_absent(absence, &failure);
            entry.failure = &failure;
        }
        entry.kind = child ? kind_of(child) : FL_OBJECT_OTHER;
        FL_TRY(visitor->visit(visitor->context, &entry, err));
    }
    return FL_OK;
}

bool fl_zip_names_container(const char *name)
{
    static const char *const extensions[] = {"tar", "zip", "parquet", "pq", "arrow", "feather"};
    for (size_t i = 0; i < FL_COUNT(extensions); i++)
        if (fl_name_has_extension(name, extensions[i]))
            return true;
    return false;
}

fl_status fl_zip_refuse_nested(const char *name, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "%.300s lies within a zip file, where tar shards, Parquet and Arrow files, "
                   "listings and other zip files cannot be read; unpack the outer zip file",
                   name);
}

/* Only shards and tables are named by a pattern that storage matches. */
static fl_status match(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                       void *context, fl_error *err)
{
    fl_mounted_zip *zip;
    const char *within;
    FL_TRY(fl_zip_storage_find(zips_of(storage), pattern, &zip, &within, err));
    if (zip && *within)
        return fl_fail(err, FL_ERR_VALUE,
                       "a pattern within a zip file can match only images; name one list or folder "
                       "in it, or unpack the outer zip file");
    return fl_storage_match(zips_of(storage)->parent, pattern, visit, context, err);
}

static fl_status resolve(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                         fl_error *err)
{
    fl_mounted_zip *zip;
    const char *within;
    char file[PATH_MAX];
    FL_TRY(fl_zip_storage_find(zips_of(storage), path, &zip, &within, err));
    if (!zip || !*within)
        return fl_storage_resolve(zips_of(storage)->parent, path, resolved, err);
    FL_TRY(fl_storage_resolve(zips_of(storage)->parent, zip->container.path, file, err));
    return fl_name_path(file, within, resolved, err);
}

static void release(fl_opened_member *member)
{
    if (member && --member->references == 0) {
        fl_buffer_free(&member->bytes);
        free(member);
    }
}

static fl_status read_whole(const fl_zip_storage *zips, place at, fl_buffer *bytes, fl_error *err)
{
    fl_extent extent;
    FL_TRY(fl_zip_extent(at.entry, &extent, err));
    if (extent.size > FL_MAX_OPENED_MEMBER_BYTES)
        return fl_fail(err, FL_ERR_VALUE,
                       "it has %lld bytes, over the limit of 1 GiB for a list within a zip file; "
                       "unpack it, and name the zip file in source.root",
                       (long long)extent.size);
    fl_status status = fl_container_read(&at.zip->container, zips->parent, extent, bytes, err);
    if (status == FL_ERR_BAD_SAMPLE)
        err->status = status = FL_ERR_VALUE;
    return status;
}

/* The last one is kept, because a list is opened several times. NULL if that is another. */
static fl_opened_member *reopen_last(fl_zip_storage *zips, place at)
{
    pthread_mutex_lock(&zips->lock);
    fl_opened_member *last = zips->last_opened;
    bool is_same = last && last->entry == at.entry;
    if (is_same)
        last->references++;
    pthread_mutex_unlock(&zips->lock);
    return is_same ? last : NULL;
}

/* Reads without the lock, since many threads open label files at once. */
static fl_status open_anew(fl_zip_storage *zips, place at, fl_opened_member **opened, fl_error *err)
{
    fl_opened_member *member = malloc(sizeof *member);
    if (!member)
        return fl_fail_memory(err);
    *member = (fl_opened_member){.entry = at.entry, .info = info_of(at), .references = 1};
    if (read_whole(zips, at, &member->bytes, err) != FL_OK) {
        fl_buffer_free(&member->bytes);
        free(member);
        return err->status;
    }
    member->references++;
    pthread_mutex_lock(&zips->lock);
    release(zips->last_opened);
    zips->last_opened = *opened = member;
    pthread_mutex_unlock(&zips->lock);
    return FL_OK;
}

static fl_status open_member(const fl_storage *storage, const char *path, fl_object *object,
                             fl_error *err)
{
    fl_zip_storage *zips = zips_of(storage);
    place at;
    FL_TRY(find_place(storage, path, &at, err));
    if (!at.zip || at.position == 0)
        return fl_storage_open(zips->parent, path, object, err);
    if (at.entry->kind != FL_ZIP_FILE)
        return fl_fail(err, FL_ERR_VALUE, "not a regular file");
    fl_opened_member *member = reopen_last(zips, at);
    if (!member)
        FL_TRY(open_anew(zips, at, &member, err));
    object->handle = (intptr_t)member;
    return FL_OK;
}

static fl_opened_member *member_of(fl_object object)
{
    return (fl_opened_member *)object.handle; // NOLINT(performance-no-int-to-ptr)
}

static fl_status describe_open(fl_object object, fl_object_info *info, fl_error *err)
{
    (void)err;
    *info = member_of(object)->info;
    return FL_OK;
}

static fl_status read_member(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                             fl_error *err)
{
    (void)err;
    const fl_buffer *bytes = &member_of(object)->bytes;
    size_t start = FL_MIN((size_t)offset, bytes->size);
    *got = FL_MIN(size, bytes->size - start);
    memcpy(out, bytes->data + start, *got);
    return FL_OK;
}

static void close_member(fl_object object)
{
    release(member_of(object));
}

void fl_zip_storage_init(fl_zip_storage *zips, const fl_storage *parent, const char *subject)
{
    *zips = (fl_zip_storage){.storage = {.describe = describe,
                                         .list = list,
                                         .match = match,
                                         .resolve = resolve,
                                         .open = open_member,
                                         .describe_open = describe_open,
                                         .read = read_member,
                                         .close = close_member},
                             .parent = parent,
                             .subject = subject,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void leave_to_arena(void *known)
{
    (void)known;
}

void fl_zip_storage_free(fl_zip_storage *zips)
{
    release(zips->last_opened);
    for (fl_mounted_zip *zip = zips->zips; zip; zip = zip->next)
        fl_zip_index_free(&zip->index);
    tdestroy(zips->known_paths, leave_to_arena);
    fl_arena_free(&zips->arena);
    pthread_mutex_destroy(&zips->lock);
}
