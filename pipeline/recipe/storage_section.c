#include "pipeline/recipe/storage_section.h"

#include <assert.h>

#include "pipeline/storage/remote/disk_cache.h"
#include "pipeline/support/url.h"

const fl_option fl_storage_options[] = {
    FL_OPT(fl_storage_opts, reads, INT, .min = 1, .max = FL_MAX_READS, .no_fingerprint = true,
           .help = "the maximum number of parallel reads; by default, 3 per worker (from 6 to 96), "
                   "or for URLs 64 per worker (from 256 to 1024)"),
    FL_OPT(fl_storage_opts, endpoint, TEXT, .no_fingerprint = true,
           .help = "the server for s3:// URLs; by default, AWS_ENDPOINT_URL or else Amazon S3"),
    FL_OPT(fl_storage_opts, region, TEXT, .no_fingerprint = true,
           .help = "the S3 region to try first; by default, AWS_REGION, the profile's region or "
                   "us-east-1"),
    FL_OPT(fl_storage_opts, anonymous, BOOL, .def = "false", .no_fingerprint = true,
           .help = "read from S3 without credentials, even if you have some"),
    FL_OPT(
        fl_storage_opts, cache, PATH, .no_fingerprint = true,
        .help =
            "the folder of the disk cache for remote data; by default, ~/.cache/feedline/remote"),
    FL_OPT(fl_storage_opts, cache_size, BYTES, .max = 0x1p50, .no_fingerprint = true,
           .help = "the size limit of the disk cache, or 0 to turn it off; by default, the "
                   "existing cache's limit, or 10G for a new cache"),
    {0},
};

fl_status fl_cache_size_finish(const fl_node *section, const char *key, int64_t *size,
                               fl_error *err)
{
    const fl_node *node = fl_node_find(section, key);
    if (!node || node->kind == FL_NODE_NULL)
        *size = -1;
    else if (*size > 0 && *size < FL_MIN_CACHE_SIZE)
        return fl_fail_at(err, node->place, "%s must be 0 or at least 1M, such as 100G, not %s",
                          key, node->text);
    return FL_OK;
}

fl_status fl_storage_section_finish(const fl_node *root, fl_storage_opts *opts, fl_error *err)
{
    const fl_node *section = fl_node_find(root, "storage");
    FL_TRY(fl_cache_size_finish(section, "cache_size", &opts->cache_size, err));
    if (opts->cache && fl_is_url(opts->cache))
        return fl_fail_at(err, fl_node_find(section, "cache")->place,
                          "cache must be a folder on this host");
    return FL_OK;
}

static fl_status adopt_paths(fl_remote *remote, fl_source_opts *source, fl_error *err)
{
    FL_TRY(fl_remote_adopt_path(remote, &source->path, false, err));
    FL_TRY(fl_remote_adopt_path(remote, &source->root, true, err));
    for (int i = 0; i < source->field_count; i++)
        FL_TRY(
            fl_remote_adopt_path(remote, &((fl_field_opts *)source->fields)[i].folder, true, err));
    return fl_remote_adopt_path(remote, &source->masks, true, err);
}

fl_status fl_recipe_open_storage(fl_recipe *recipe, const fl_log *log, fl_error *err)
{
    fl_source_opts *source = &recipe->source;
    if (recipe->remote)
        return FL_OK;
    assert(!source->storage);
    fl_remote_opts opts = {.storage = &recipe->storage,
                           .log = *log,
                           .timeout = recipe->loader_timeout,
                           .progress_file = source->run_listing};
    FL_TRY(fl_remote_new(&opts, &recipe->remote, err));
    source->storage = fl_remote_storage(recipe->remote);
    for (int i = 0; i < source->part_count; i++)
        FL_TRY(adopt_paths(recipe->remote, (fl_source_opts *)&source->parts[i], err));
    return adopt_paths(recipe->remote, source, err);
}

static bool names_url(const fl_source_opts *source)
{
    for (int i = 0; i < source->part_count; i++)
        if (names_url(&source->parts[i]))
            return true;
    for (int i = 0; i < source->field_count; i++)
        if (source->fields[i].folder && fl_is_url(source->fields[i].folder))
            return true;
    return (source->path && fl_is_url(source->path)) || (source->root && fl_is_url(source->root));
}

bool fl_recipe_names_url(const fl_recipe *recipe)
{
    return names_url(&recipe->source);
}
