/* Tar files, read in place: in WebDataset's layout, or holding class folders. */
#pragma once

#include "pipeline/source/listing.h"
#include "pipeline/source/tar_index.h"

/* Lists the shards that `source.path` stands for. */
fl_status fl_shards_list(fl_listing *listing, const fl_log *log, fl_error *err);

/* What the two layouts work from. Its members are plain files and folders that are not hidden,
 * each name once, in the tar's order. */
typedef struct {
    const char *path; /* lasts as long as the listing */
    fl_tar_index index;
} fl_shard;

/* Says where the sample just added lies. */
static inline fl_status fl_shard_add_extent(fl_listing *listing, const fl_shard *shard,
                                            const fl_member *image, fl_error *err)
{
    fl_extent extent = {shard->path, image->offset, image->size};
    return fl_buffer_append(&listing->extents, &extent, sizeof extent, err);
}

/* Members that share a name up to its first dot are one sample. A NULL `image_extension` stands
 * for any image's, and a NULL `label_extension` for no labels. */
fl_status fl_shards_list_by_key(fl_listing *listing, const fl_shard *shards, size_t count,
                                const char *image_extension, const char *label_extension,
                                fl_error *err);

/* Gives what the folder that the shards were made from would give. */
fl_status fl_shards_list_by_folder(fl_listing *listing, const fl_shard *shards, size_t count,
                                   fl_error *err);
