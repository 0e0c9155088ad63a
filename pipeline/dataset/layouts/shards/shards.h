/* What the two layouts for tar files share. shards.c finds and indexes the shards, and chooses
 * between the layouts. */
#pragma once

#include "pipeline/dataset/containers/tar.h"
#include "pipeline/dataset/listing/builder.h"
#include "pipeline/storage/names.h"

/* What the two layouts work from. Its members are in the tar's order, without clutter, and with
 * hard links turned into the files that they name. A name may recur, and may lie under a dot
 * folder. */
typedef struct {
    fl_container *file; /* lasts as long as the builder */
    int32_t number;     /* its position among the shards */
    fl_tar_index index;
} fl_shard;

/* Says where the image of the sample just added lies. */
fl_status fl_shard_add_image(fl_builder *builder, const fl_shard *shard, const fl_member *image,
                             fl_error *err);

/* Gives that sample its mask, or its value in a declared column. `member` is NULL if it has none.
 */
fl_status fl_shard_add_member(fl_column_builder *column, const fl_shard *shard,
                              const fl_member *member, fl_error *err);

/* Reports a member that is neither a file nor a folder. */
void fl_shard_omit_link(fl_builder *builder, const fl_member *link);

/* A reason for fl_dataset_correction that both layouts give. */
#define FL_CORRECTED_REPEATS \
    "release 0.1.0 kept only the last of the members of a shard that share a name"

/* Members that share a name up to its first dot are one sample. A NULL `image_extension` stands
 * for any image's, and a NULL `label_extension` for no labels. */
fl_status fl_shards_list_by_key(fl_builder *builder, const fl_shard *shards, size_t count,
                                const char *image_extension, const char *label_extension,
                                fl_error *err);

/* Gives what the folder that the shards were made from would give. */
fl_status fl_shards_list_by_folder(fl_builder *builder, const fl_shard *shards, size_t count,
                                   fl_error *err);

/* Finds whether that would give the images classes. */
fl_status fl_shards_have_classes(const fl_source_opts *opts, const fl_shard *shards, size_t count,
                                 bool *have_classes, fl_error *err);
