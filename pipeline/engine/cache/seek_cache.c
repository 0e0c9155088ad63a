#include "pipeline/engine/cache/seek_cache.h"

#include <stdio.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/cores.h"

static bool find_path(const fl_source_opts *source, char path[PATH_MAX])
{
    char folder[PATH_MAX], name[32];
    /* With the version in the name, two releases never fight over one file. */
    snprintf(name, sizeof name, "seek-%d.cache", FL_SEEK_INDEX_VERSION);
    return (source->index_cache || fl_index_cache_default_folder(folder)) &&
           fl_name_join(source->index_cache ? source->index_cache : folder, name, path, PATH_MAX);
}

fl_record_cache_opts fl_seek_cache_opts(const fl_source_opts *source, int64_t default_size,
                                        const fl_log *log)
{
    int64_t size = source->index_cache_size >= 0 ? source->index_cache_size : default_size;
    fl_record_cache_opts opts = {.limit = FL_MAX(size, 0), .what = "seek indexes", .log = *log};
    bool has_path = find_path(source, opts.path);
    if (size == 0)
        opts.objection = "the index cache's size is set to 0";
    else if (!has_path)
        opts.objection = "there is no folder for them; set source.index_cache";
    /* Every host of a cluster would write to a shared home, and might use up its quota. */
    else if (size < 0 && fl_local_is_on_network(opts.path))
        opts.objection = "it is on a network file system; set source.index_cache to a local "
                         "folder, or source.index_cache_size to use it anyway";
    /* The whole bound is mapped, which could leave the daemon no addresses for its batches. */
    else if (size < 0 && fl_is_limited(RLIMIT_AS))
        opts.objection = "its size would count against ulimit -v; set source.index_cache_size to "
                         "what that can spare";
    return opts;
}

static bool load_from_disk(void *context, uint64_t key, void *index, size_t size)
{
    return fl_record_cache_get(context, key, index, size);
}

fl_seek fl_seek_cache_start(fl_seek_cache cache, int64_t sample, const fl_kernels *kernels)
{
    return (fl_seek){.index =
                         cache.memory ? fl_sample_cache_get(cache.memory, sample) : (fl_bytes){0},
                     .may_make = true,
                     .kernels = kernels,
                     .load = cache.disk ? load_from_disk : NULL,
                     .context = cache.disk};
}

void fl_seek_cache_finish(fl_seek_cache cache, int64_t sample, const fl_seek *seek)
{
    if (seek->made && cache.memory)
        fl_sample_cache_put(cache.memory, sample, seek->index);
    if (seek->made && cache.disk)
        fl_record_cache_put(cache.disk, seek->file_hash[0], seek->index);
}
