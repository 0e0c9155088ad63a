/* Tar files, read in place: in WebDataset's layout, or holding class folders. */
#pragma once

#include <string.h>

#include "pipeline/dataset/containers/tar_index.h"
#include "pipeline/dataset/listing.h"
#include "pipeline/dataset/names.h"

/* Lists the shards that `source.path` stands for. */
fl_status fl_shards_list(fl_listing *listing, const fl_log *log, fl_error *err);

/* What the two layouts work from. Its members are in the tar's order, without clutter, and with
 * hard links turned into the files that they name. A name may recur, and may lie under a dot
 * folder. */
typedef struct {
    fl_shard_file *file; /* lasts as long as the listing */
    fl_tar_index index;
} fl_shard;

static inline fl_extent fl_shard_extent(const fl_shard *shard, const fl_member *member)
{
    return (fl_extent){shard->file, member->offset, member->size};
}

/* Says where the sample just added lies. */
static inline fl_status fl_shard_add_extent(fl_listing *listing, const fl_shard *shard,
                                            const fl_member *image, fl_error *err)
{
    fl_extent extent = fl_shard_extent(shard, image);
    return fl_buffer_append(&listing->extents, &extent, sizeof extent, err);
}

/* Gives the sample just added its value in a declared column. `member` is NULL if it has none. */
static inline fl_status fl_shard_add_value(fl_field_column *column, const fl_shard *shard,
                                           const fl_member *member, fl_error *err)
{
    fl_extent extent = member ? fl_shard_extent(shard, member) : (fl_extent){shard->file};
    const char *name = member ? member->name : "";
    return fl_field_column_add(column, name, strlen(name), &extent, err);
}

/* Reports a member that is neither a file nor a folder. */
static inline void fl_shard_omit_link(fl_listing *listing, const fl_member *link)
{
    bool is_aside = fl_name_is_hidden(link->name) && !fl_name_is_image(link->name);
    fl_listing_omit(listing, is_aside ? FL_OMIT_HIDDEN : FL_OMIT_UNREADABLE, link->name);
}

/* A reason for fl_dataset_correction that both layouts give. */
#define FL_CORRECTED_REPEATS \
    "release 0.1.0 kept only the last of the members of a shard that share a name"

/* Members that share a name up to its first dot are one sample. A NULL `image_extension` stands
 * for any image's, and a NULL `label_extension` for no labels. */
fl_status fl_shards_list_by_key(fl_listing *listing, const fl_shard *shards, size_t count,
                                const char *image_extension, const char *label_extension,
                                fl_error *err);

/* Gives what the folder that the shards were made from would give. */
fl_status fl_shards_list_by_folder(fl_listing *listing, const fl_shard *shards, size_t count,
                                   fl_error *err);

/* Finds whether that would give the images classes. */
fl_status fl_shards_have_classes(const fl_source_opts *opts, const fl_shard *shards, size_t count,
                                 bool *have_classes, fl_error *err);
