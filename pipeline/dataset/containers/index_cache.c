#include "pipeline/dataset/containers/index_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/dataset/names.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/clock.h"

/* In the host's byte order: to another kind of machine the version just looks wrong. */
typedef struct {
    char magic[8];
    int64_t version;
    int64_t shard_size, shard_modified, shard_changed;
    uint64_t records_size, records_hash;
} file_header;

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * FL_SECOND + time.tv_nsec);
}

/* The time of change tells even when a copy has kept the size and the time of modification. */
static file_header header_for(const fl_index_cache *cache, fl_bytes records)
{
    return (file_header){.magic = "FLINDEX",
                         .version = FL_INDEX_VERSION,
                         .shard_size = cache->shard.st_size,
                         .shard_modified = nanoseconds(cache->shard.st_mtim),
                         .shard_changed = nanoseconds(cache->shard.st_ctim),
                         .records_size = records.size,
                         .records_hash = XXH3_64bits(records.data, records.size)};
}

bool fl_index_cache_default_folder(char folder[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache)
        return fl_name_join(cache, "feedline/index", folder, PATH_MAX);
    return home && *home && fl_name_join(home, ".cache/feedline/index", folder, PATH_MAX);
}

bool fl_index_cache_locate(fl_index_cache *cache, const char *folder, const char *shard_path,
                           const char *variant)
{
    char real[PATH_MAX], name[32];
    if (!realpath(shard_path, real))
        return false;
    uint64_t key = XXH3_64bits_withSeed(real, strlen(real), XXH3_64bits(variant, strlen(variant)));
    snprintf(name, sizeof name, "%016llx.index", (unsigned long long)key);
    return fl_name_join(folder, name, cache->path, sizeof cache->path);
}

static bool read_records(const fl_index_cache *cache, FILE *file, fl_buffer *records)
{
    struct stat about;
    file_header found;
    if (fstat(fileno(file), &about) != 0 || fread(&found, sizeof found, 1, file) != 1 ||
        found.records_size != about.st_size - sizeof found ||
        fl_buffer_resize(records, found.records_size, &(fl_error){0}) != FL_OK ||
        fread(records->data, 1, records->size, file) != records->size)
        return false;
    /* Release 0.1.0 did not wait before a scan, so the shard may have been written again unseen. */
    if (fl_storage_was_written_at(&cache->shard, about.st_mtim))
        return false;
    file_header expected = header_for(cache, fl_buffer_bytes(records));
    return memcmp(&found, &expected, sizeof found) == 0;
}

bool fl_index_cache_load(const fl_index_cache *cache, fl_buffer *records)
{
    FILE *file = fopen(cache->path, "rbe");
    if (!file)
        return false;
    bool loaded = read_records(cache, file, records);
    fclose(file);
    return loaded;
}

/* What goes wrong here shows when the file is created. */
static void make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

static bool write_and_close(int descriptor, file_header header, fl_bytes records)
{
    FILE *file = fdopen(descriptor, "wb");
    if (!file) {
        close(descriptor);
        return false;
    }
    bool written = fwrite(&header, sizeof header, 1, file) == 1 &&
                   (records.size == 0 || fwrite(records.data, records.size, 1, file) == 1);
    return fclose(file) == 0 && written;
}

bool fl_index_cache_store(const fl_index_cache *cache, fl_bytes records)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", cache->path);
    make_folders_of(draft);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return false;
    if (write_and_close(descriptor, header_for(cache, records), records) &&
        rename(draft, cache->path) == 0)
        return true;
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}
