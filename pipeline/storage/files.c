#include "pipeline/storage/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"
#include "pipeline/support/tables.h"

fl_status fl_fail_with_errno(fl_error *err)
{
    if (errno == ENOENT || errno == ENOTDIR)
        return fl_fail(err, FL_ERR_MISSING, "%m");
    /* A file system may refuse a name that it could not hold. */
    if (errno == EINVAL || errno == EILSEQ)
        return fl_fail(err, FL_ERR_VALUE, "%m");
    return fl_fail_on_path(err, "%m");
}

static fl_object_kind kind_of(mode_t mode)
{
    return S_ISREG(mode) ? FL_OBJECT_FILE : S_ISDIR(mode) ? FL_OBJECT_FOLDER : FL_OBJECT_OTHER;
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * FL_SECOND + time.tv_nsec);
}

static fl_object_info info_from(const struct stat *about)
{
    int64_t facts[] = {(int64_t)about->st_ino, about->st_size,        about->st_mtim.tv_sec,
                       about->st_mtim.tv_nsec, about->st_ctim.tv_sec, about->st_ctim.tv_nsec};
    uint64_t place[] = {about->st_dev, about->st_ino};
    return (fl_object_info){.kind = kind_of(about->st_mode),
                            .size = about->st_size,
                            .version = XXH3_64bits(facts, sizeof facts),
                            .identity = XXH3_64bits(place, sizeof place),
                            .modified = nanoseconds(about->st_mtim),
                            .changed = nanoseconds(about->st_ctim)};
}

static const char *system_path(const char *path)
{
    _Static_assert(FL_TABLE_DESCRIPTOR == 6, "the path below has this number");
    return strcmp(path, FL_TABLE_IN_MEMORY) == 0 ? "/proc/self/fd/6" : path;
}

static fl_status describe(const fl_storage *storage, const char *path, fl_object_info *info,
                          fl_error *err)
{
    (void)storage;
    struct stat about;
    if (stat(system_path(path), &about) != 0)
        return fl_fail_with_errno(err);
    *info = info_from(&about);
    return FL_OK;
}

static fl_status resolve(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                         fl_error *err)
{
    (void)storage;
    return realpath(path, resolved) ? FL_OK : fl_fail_with_errno(err);
}

/* Reading */

static fl_status open_file(const fl_storage *storage, const char *path, fl_object *object,
                           fl_error *err)
{
    (void)storage;
    /* Without O_NONBLOCK, a FIFO would wait for a writer. With it, a file on which a file server
     * holds a lease is refused, though the kernel ends that wait by itself. */
    int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY;
    object->handle = open(system_path(path), flags | O_NONBLOCK);
    if (object->handle < 0 && errno == EWOULDBLOCK)
        object->handle = open(system_path(path), flags);
    return object->handle >= 0 ? FL_OK : fl_fail_with_errno(err);
}

static fl_status describe_open(fl_object object, fl_object_info *info, fl_error *err)
{
    struct stat about;
    if (fstat((int)object.handle, &about) != 0)
        return fl_fail(err, FL_ERR_IO, "%m");
    *info = info_from(&about);
    return FL_OK;
}

static fl_status read_file(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                           fl_error *err)
{
    for (*got = 0; *got < size;) {
        ssize_t part = TEMP_FAILURE_RETRY(
            pread((int)object.handle, (char *)out + *got, size - *got, offset + (int64_t)*got));
        if (part < 0)
            return fl_fail_on_path(err, "%m");
        if (part == 0)
            break;
        *got += part;
    }
    return FL_OK;
}

static void close_file(fl_object object)
{
    close((int)object.handle);
}

/* Listing a folder */

/* Most file systems give the kind with the name. Only links, and the others, need a further call.
 */
static fl_status find_kind(DIR *stream, int type, fl_folder_entry *entry, fl_error *err)
{
    struct stat about = {.st_mode = DTTOIF(type)};
    if (type == DT_UNKNOWN && fstatat(dirfd(stream), entry->name, &about, AT_SYMLINK_NOFOLLOW) != 0)
        return fl_fail_with_errno(err);
    entry->is_link = S_ISLNK(about.st_mode);
    if (entry->is_link && fstatat(dirfd(stream), entry->name, &about, 0) != 0)
        return fl_fail_with_errno(err);
    entry->kind = kind_of(about.st_mode);
    return FL_OK;
}

static fl_status visit_entries(DIR *stream, const fl_folder_visitor *visitor, fl_error *err)
{
    for (;;) {
        errno = 0;
        const struct dirent *found = readdir(stream);
        if (!found)
            return errno ? fl_fail_with_errno(err) : FL_OK;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
            continue;
        fl_folder_entry entry = {.name = found->d_name, .kind = FL_OBJECT_OTHER};
        fl_error failure;
        if (!visitor->is_ignored(entry.name) &&
            find_kind(stream, found->d_type, &entry, &failure) != FL_OK)
            entry.failure = &failure;
        FL_TRY(visitor->visit(visitor->context, &entry, err));
    }
}

static fl_status list(const fl_storage *storage, const char *folder,
                      const fl_folder_visitor *visitor, fl_error *err)
{
    (void)storage;
    DIR *stream = opendir(folder);
    if (!stream)
        return fl_fail_with_errno(err);
    fl_status status = visit_entries(stream, visitor, err);
    closedir(stream);
    return status;
}

/* Matching a pattern */

/* glob takes a folder that it cannot read, or a file that it cannot look at, for one that does not
 * match. It is given the calls below, which note such a failure here, since they get no context. */
static _Thread_local fl_error *glob_failure;

static void note_failure(const char *path)
{
    int cause = errno;
    bool is_absent = cause == ENOENT || cause == ENOTDIR || cause == ENAMETOOLONG;
    /* Only root may open a disk's lost+found, which holds no dataset. */
    if (!is_absent && !strstr(path, "lost+found") && glob_failure->status == FL_OK)
        (void)fl_fail_on_path(glob_failure, "cannot look for files in %s: %m", path);
    errno = cause;
}

static void *open_folder(const char *path)
{
    DIR *stream = opendir(path);
    if (!stream)
        note_failure(path);
    return stream;
}

static struct dirent *read_folder(void *stream)
{
    errno = 0;
    struct dirent *entry = readdir(stream);
    if (!entry && errno)
        note_failure("a folder");
    return entry;
}

static void close_folder(void *stream)
{
    closedir(stream);
}

static int look_at(const char *path, struct stat *about, int flags)
{
    int result = fstatat(AT_FDCWD, path, about, flags);
    if (result != 0)
        note_failure(path);
    return result;
}

static int look_at_target(const char *path, struct stat *about)
{
    return look_at(path, about, 0);
}

static int look_at_link(const char *path, struct stat *about)
{
    return look_at(path, about, AT_SYMLINK_NOFOLLOW);
}

static fl_status match(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                       void *context, fl_error *err)
{
    (void)storage;
    glob_t matches = {.gl_opendir = open_folder,
                      .gl_readdir = read_folder,
                      .gl_closedir = close_folder,
                      .gl_stat = look_at_target,
                      .gl_lstat = look_at_link};
    err->status = FL_OK;
    glob_failure = err;
    int result = glob(pattern, GLOB_BRACE | GLOB_ALTDIRFUNC, NULL, &matches);
    glob_failure = NULL;
    fl_status status = FL_OK;
    if (err->status != FL_OK)
        status = err->status;
    else if (result == GLOB_NOSPACE)
        status = fl_fail_memory(err);
    else if (result != 0)
        status = fl_fail(err, FL_ERR_VALUE, "no file matches %s", pattern);
    for (size_t i = 0; i < matches.gl_pathc && status == FL_OK; i++)
        status = visit(context, matches.gl_pathv[i], err);
    globfree(&matches);
    return status;
}

const fl_storage fl_file_storage = {
    .describe = describe,
    .list = list,
    .match = match,
    .resolve = resolve,
    .open = open_file,
    .describe_open = describe_open,
    .read = read_file,
    .close = close_file,
};
