#include "pipeline/storage/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "pipeline/storage/files.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/url.h"

fl_status fl_local_write(int descriptor, int64_t offset, fl_bytes bytes, fl_error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(descriptor, bytes.data + done, bytes.size - done, offset + (int64_t)done));
        if (written < 0)
            return fl_fail_with_errno(err);
        done += written;
    }
    return FL_OK;
}

fl_status fl_local_lock(int descriptor, fl_error *err)
{
    for (int64_t deadline = fl_now() + 2 * FL_SECOND; flock(descriptor, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            break; /* on a file system without locks, a cache only loses an entry now and then */
        if (fl_now() > deadline)
            return fl_fail(err, FL_ERR_TIMEOUT, "another process keeps it locked");
        fl_sleep(FL_MILLISECOND / 5);
    }
    return FL_OK;
}

/* Shortens the path until it names something that exists. */
static void find_nearest(const char *path, char nearest[PATH_MAX])
{
    snprintf(nearest, PATH_MAX, "%s%s", *path == '/' ? "/" : "./", path);
    for (char *slash; access(nearest, F_OK) != 0 && errno == ENOENT; *slash = '\0')
        if (!(slash = strrchr(nearest + 1, '/')))
            return;
}

fl_status fl_local_check_writable(const char *path, fl_error *err)
{
    char nearest[PATH_MAX];
    find_nearest(path, nearest);
    return access(nearest, W_OK) == 0 ? FL_OK : fl_fail_with_errno(err);
}

bool fl_local_is_on_network(const char *path)
{
    /* NFS, SMB in three kinds, Ceph, AFS in two, Lustre, GPFS, BeeGFS, PanFS and WekaFS. */
    static const uint32_t kinds[] = {0x6969,     0x517b,     0xff534d42, 0xfe534d42,
                                     0x00c36400, 0x5346414f, 0x6b414653, 0x0bd00bd0,
                                     0x47504653, 0x19830326, 0xaad7aaea, 0x18031977};
    char nearest[PATH_MAX];
    find_nearest(path, nearest);
    struct statfs about;
    if (statfs(nearest, &about) != 0)
        return false;
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        if ((uint32_t)about.f_type == kinds[i])
            return true;
    return false;
}

bool fl_local_cache_folder(const char *name, char folder[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache)
        return snprintf(folder, PATH_MAX, "%s/feedline/%s", cache, name) < PATH_MAX;
    return home && *home &&
           snprintf(folder, PATH_MAX, "%s/.cache/feedline/%s", home, name) < PATH_MAX;
}

void fl_local_touch(int descriptor)
{
    futimens(descriptor, NULL);
}

void fl_local_make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

/* Closes the descriptor, and removes the file if it could not be filled. */
static fl_status fill_new_file(const char *path, int descriptor, bool syncs,
                               fl_local_writer *writer, void *context, fl_error *err)
{
    fl_status status = writer(context, descriptor, err);
    if (status == FL_OK && syncs && fsync(descriptor) != 0)
        status = fl_fail_with_errno(err);
    if (close(descriptor) != 0 && status == FL_OK)
        status = fl_fail_with_errno(err);
    if (status != FL_OK)
        unlink(path);
    return status;
}

fl_status fl_local_replace(const char *path, fl_local_writer *writer, void *context, fl_error *err)
{
    /* Not mkstemp, whose files the umask cannot open to a team. */
    char temporary[PATH_MAX + 64];
    snprintf(temporary, sizeof temporary, "%s.%x-%llx.part", path, getpid(), (long long)fl_now());
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fl_fail_with_errno(err);
    FL_TRY(fill_new_file(temporary, descriptor, true, writer, context, err));
    if (rename(temporary, path) == 0)
        return FL_OK;
    fl_status status = fl_fail_with_errno(err);
    unlink(temporary);
    return status;
}

fl_status fl_local_write_cache_file(const char *path, fl_local_writer *writer, void *context,
                                    fl_error *err)
{
    char folders[PATH_MAX];
    snprintf(folders, sizeof folders, "%s", path);
    fl_local_make_folders_of(folders);
    if (unlink(path) != 0 && errno != ENOENT)
        return fl_fail_with_errno(err);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) /* if it exists again, another process is writing the same */
        return errno == EEXIST ? FL_OK : fl_fail_with_errno(err);
    return fill_new_file(path, descriptor, false, writer, context, err);
}

fl_status fl_local_check_folder(const char *path, fl_error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(fl_name_base(path) - path), path);
    return access(folder, W_OK | X_OK) == 0 ? FL_OK : fl_fail_with_errno(err);
}

fl_status fl_local_create_in_memory(int *descriptor, fl_error *err)
{
    *descriptor = memfd_create("feedline-listing", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return *descriptor >= 0 ? FL_OK : fl_fail(err, FL_ERR_IO, "%m");
}

static fl_status fill_unless_sealed(int descriptor, fl_local_writer *writer, void *context,
                                    fl_error *err)
{
    int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals >= 0 && seals & F_SEAL_WRITE)
        return FL_OK;
    /* A file that takes no seals is not ours, and must not be truncated. */
    if (seals < 0 || ftruncate(descriptor, 0) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot keep the listing in memory: %m");
    FL_TRY(writer(context, descriptor, err));
    if (fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot seal the listing: %m");
    return FL_OK;
}

fl_status fl_local_fill_once(int descriptor, fl_local_writer *writer, void *context, fl_error *err)
{
    /* A POSIX lock belongs to its process, so it excludes even those that inherited the same open
     * file, and the kernel drops it however the process ends. */
    if (TEMP_FAILURE_RETRY(fcntl(descriptor, F_SETLKW, &(struct flock){.l_type = F_WRLCK})) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot lock the listing: %m");
    fl_status status = fill_unless_sealed(descriptor, writer, context, err);
    fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    return status;
}

fl_status fl_local_map_sealed(int descriptor, fl_mapped_file *mapping, fl_error *err)
{
    *mapping = (fl_mapped_file){0};
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return fl_fail_with_errno(err);
    if (!S_ISREG(about.st_mode))
        return fl_fail(err, FL_ERR_VALUE, "not a regular file");
    if (about.st_size == 0)
        return FL_OK;
    /* Linux before 6.7 refuses a shared mapping of a sealed file. Pages that are never written are
     * shared all the same. */
    void *data = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fl_fail(err, errno == ENOMEM ? FL_ERR_MEMORY : FL_ERR_IO, "cannot map it: %m");
    mapping->bytes = (fl_bytes){data, about.st_size};
    return FL_OK;
}

fl_status fl_local_map(const char *path, fl_mapped_file *mapping, fl_error *err)
{
    fl_object file;
    FL_TRY(fl_storage_open(NULL, path, &file, err));
    fl_status status = fl_local_map_sealed((int)file.handle, mapping, err);
    mapping->can_change = true;
    mapping->descriptor = (int)file.handle;
    if (status != FL_OK)
        fl_mapped_file_close(mapping);
    return status;
}

bool fl_mapped_file_has_its_size(const fl_mapped_file *mapping)
{
    struct stat about;
    return !mapping->can_change || (fstat(mapping->descriptor, &about) == 0 &&
                                    (size_t)about.st_size == mapping->bytes.size);
}

void fl_mapped_file_close(fl_mapped_file *mapping)
{
    if (mapping->bytes.data)
        munmap((void *)mapping->bytes.data, mapping->bytes.size);
    if (mapping->can_change)
        close(mapping->descriptor);
    *mapping = (fl_mapped_file){0};
}

fl_status fl_local_make_absolute(const char **path, fl_arena *arena, fl_error *err)
{
    char folder[PATH_MAX], joined[PATH_MAX];
    if (**path == '/' || fl_is_url(*path))
        return FL_OK;
    if (!getcwd(folder, sizeof folder))
        return fl_fail(err, FL_ERR_IO, "cannot find the working folder: %m");
    /* The result must not lead through the working folder, which may be removed later. */
    const char *rest = *path;
    for (size_t dots; (dots = strspn(rest, ".")) <= 2 && *rest && strchr("/", rest[dots]);) {
        char *slash = strrchr(folder, '/');
        if (dots == 2 && slash)
            slash[slash == folder] = '\0';
        rest += dots + (rest[dots] == '/');
    }
    FL_TRY(fl_name_path(folder, rest, joined, err));
    *path = fl_arena_text(arena, joined, strlen(joined));
    return *path ? FL_OK : fl_fail_memory(err);
}
