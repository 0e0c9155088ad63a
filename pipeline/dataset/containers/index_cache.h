/* Files that keep a shard's index between runs. They can be deleted at any time. */
#pragma once

#include "pipeline/storage/storage.h"

/* Rises whenever the file's layout or the meaning of its records changes. */
enum { FL_INDEX_VERSION = 1 };

/* The file for one shard, and the state of the shard that it has to describe. */
typedef struct {
    char path[PATH_MAX];
    fl_object_info shard;
} fl_index_cache;

/* Writes $XDG_CACHE_HOME/feedline/index or its equivalent under $HOME; false if neither is set. */
bool fl_index_cache_default_folder(char folder[PATH_MAX]);

/* Sets `path`, from the shard's real path and `variant`, which is whatever else shaped the
 * records. False if the shard is gone or the name too long. */
bool fl_index_cache_locate(fl_index_cache *cache, const char *folder, const fl_storage *storage,
                           const char *shard_path, const char *variant);

/* False if the file is absent, damaged, of another version or for another state of the shard. */
bool fl_index_cache_load(const fl_index_cache *cache, fl_buffer *records);

/* Replaces the file in one step, so readers never see half of it. */
fl_status fl_index_cache_store(const fl_index_cache *cache, fl_bytes records, fl_error *err);
