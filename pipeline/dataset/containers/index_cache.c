#include "pipeline/dataset/containers/index_cache.h"

#include <stdio.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/storage/local.h"
#include "pipeline/storage/names.h"

/* In the host's byte order: to another kind of machine the version just looks wrong. */
typedef struct {
    char magic[8];
    int64_t version;
    int64_t shard_size, shard_modified, shard_changed;
    uint64_t records_size, records_hash;
} file_header;

/* The time of change tells even when a copy has kept the size and the time of modification. */
static file_header header_for(const fl_index_cache *cache, fl_bytes records)
{
    return (file_header){.magic = "FLINDEX",
                         .version = FL_INDEX_VERSION,
                         .shard_size = cache->shard.size,
                         .shard_modified = cache->shard.modified,
                         .shard_changed = cache->shard.changed,
                         .records_size = records.size,
                         .records_hash = XXH3_64bits(records.data, records.size)};
}

bool fl_index_cache_default_folder(char folder[PATH_MAX])
{
    return fl_local_cache_folder("index", folder);
}

bool fl_index_cache_locate(fl_index_cache *cache, const char *folder, const fl_storage *storage,
                           const char *shard_path, const char *variant)
{
    char real[PATH_MAX], name[32];
    if (fl_storage_resolve(storage, shard_path, real, &(fl_error){0}) != FL_OK)
        return false;
    uint64_t key = XXH3_64bits_withSeed(real, strlen(real), XXH3_64bits(variant, strlen(variant)));
    snprintf(name, sizeof name, "%016llx.index", (unsigned long long)key);
    return fl_name_join(folder, name, cache->path, sizeof cache->path);
}

static bool read_records(const fl_index_cache *cache, fl_object file, fl_buffer *records)
{
    fl_error ignored;
    fl_object_info info;
    file_header found;
    size_t got;
    if (fl_object_describe(file, &info, &ignored) != FL_OK ||
        fl_object_read(file, 0, &found, sizeof found, &got, &ignored) != FL_OK ||
        got != sizeof found || found.records_size != info.size - sizeof found ||
        fl_object_read_range(file, sizeof found, (int64_t)found.records_size, records, &ignored) !=
            FL_OK)
        return false;
    /* Release 0.1.0 did not wait before a scan, so the shard may have been written again unseen. */
    if (fl_object_was_written_at(&cache->shard, info.modified))
        return false;
    file_header expected = header_for(cache, fl_buffer_bytes(records));
    return memcmp(&found, &expected, sizeof found) == 0;
}

bool fl_index_cache_load(const fl_index_cache *cache, fl_buffer *records)
{
    fl_object file;
    if (fl_storage_open(NULL, cache->path, &file, &(fl_error){0}) != FL_OK)
        return false;
    bool loaded = read_records(cache, file, records);
    fl_object_close(file);
    return loaded;
}

typedef struct {
    file_header header;
    fl_bytes records;
} file_contents;

static fl_status write_contents(void *context, int descriptor, fl_error *err)
{
    const file_contents *contents = context;
    fl_bytes header = {(const uint8_t *)&contents->header, sizeof contents->header};
    FL_TRY(fl_local_write(descriptor, 0, header, err));
    return fl_local_write(descriptor, (int64_t)header.size, contents->records, err);
}

fl_status fl_index_cache_store(const fl_index_cache *cache, fl_bytes records, fl_error *err)
{
    file_contents contents = {header_for(cache, records), records};
    return fl_local_write_cache_file(cache->path, write_contents, &contents, err);
}
