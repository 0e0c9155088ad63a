#include "pipeline/dataset/layouts/shards/shards.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/layouts/sidecars.h"
#include "pipeline/storage/names.h"
#include "pipeline/storage/pattern.h"
#include "pipeline/support/parallel.h"

/* Members */

static fl_status add_extent(fl_column_builder *column, const fl_shard *shard,
                            const fl_member *member, fl_error *err)
{
    fl_extent extent = {.container = shard->number,
                        .offset = member ? member->offset : 0,
                        .size = member ? member->size : 0};
    return fl_buffer_append(&column->extents, &extent, sizeof extent, err);
}

fl_status fl_shard_add_image(fl_builder *builder, const fl_shard *shard, const fl_member *image,
                             fl_error *err)
{
    return add_extent(&builder->images, shard, image, err);
}

fl_status fl_shard_add_member(fl_column_builder *column, const fl_shard *shard,
                              const fl_member *member, fl_error *err)
{
    FL_TRY(fl_column_builder_add(column, member ? member->name : NULL, err));
    return add_extent(column, shard, member, err);
}

void fl_shard_omit_link(fl_builder *builder, const fl_member *link)
{
    bool is_aside = fl_name_is_hidden(link->name) && !fl_name_is_image(link->name);
    fl_builder_omit(builder, is_aside ? FL_OMIT_HIDDEN : FL_OMIT_UNREADABLE, link->name);
}

typedef struct {
    const char *const *paths;
    fl_shard *shards;
    size_t count;
    fl_tar_indexing indexing;
} shard_set;

static fl_status index_shard(void *context, size_t position, int thread, fl_error *err)
{
    (void)thread;
    shard_set *set = context;
    fl_shard *shard = &set->shards[position];
    const char *path = set->paths[position];
    if (fl_tar_index_open(path, &set->indexing, &shard->index, err) != FL_OK)
        return fl_error_context(err, "shard %s", path);
    *shard->file = (fl_container){.type = &fl_container_tar,
                                  .path = path,
                                  .index_hash = fl_tar_index_hash(&shard->index),
                                  .version = shard->index.version,
                                  .label_extension = set->indexing.label_extension};
    return FL_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(fl_member *const *)a)->name, (*(fl_member *const *)b)->name);
}

static int compare_names_then_places(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order : *(fl_member *const *)a < *(fl_member *const *)b ? -1 : 1;
}

/* tar stores a file once, and its other names as hard links. Where the target's name recurs, the
 * link means the last member of that name before it. */
static void follow_hard_link(fl_member *link, fl_member **by_name, size_t count)
{
    const fl_member *wanted = &(fl_member){.name = link->text};
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = compare_names(&by_name[middle], &wanted);
        if (order < 0 || (order == 0 && by_name[middle] < link))
            low = middle + 1;
        else
            high = middle;
    }
    bool has_earlier = low > 0 && compare_names(&by_name[low - 1], &wanted) == 0;
    fl_member **target = by_name + low - has_earlier;
    if (target < by_name + count && compare_names(target, &wanted) == 0 &&
        (*target)->kind == FL_MEMBER_FILE)
        *link = (fl_member){.kind = FL_MEMBER_FILE,
                            .offset = (*target)->offset,
                            .size = (*target)->size,
                            .name = link->name,
                            .text = (*target)->text};
}

static void drop_clutter(fl_builder *builder, fl_tar_index *index)
{
    size_t kept = 0;
    for (size_t i = 0; i < fl_tar_index_size(index); i++) {
        const fl_member *member = fl_tar_index_member(index, i);
        if (fl_name_is_clutter(member->name))
            fl_builder_omit(builder, FL_OMIT_HIDDEN, member->name);
        else
            *fl_tar_index_member(index, kept++) = *member;
    }
    index->members.size = kept * sizeof(fl_member);
}

/* tar writes a link to itself for a file that its command line names twice. */
static void drop_links_to_self(fl_tar_index *index)
{
    size_t kept = 0;
    for (size_t i = 0; i < fl_tar_index_size(index); i++) {
        const fl_member *member = fl_tar_index_member(index, i);
        if (member->kind != FL_MEMBER_HARD_LINK || strcmp(member->name, member->text) != 0)
            *fl_tar_index_member(index, kept++) = *member;
    }
    index->members.size = kept * sizeof(fl_member);
}

static fl_status tidy_members(fl_builder *builder, fl_tar_index *index, fl_error *err)
{
    drop_links_to_self(index);
    size_t count = fl_tar_index_size(index);
    fl_member **by_name = malloc((count + 1) * sizeof(fl_member *));
    if (!by_name)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        by_name[i] = fl_tar_index_member(index, i);
    qsort(by_name, count, sizeof(fl_member *), compare_names_then_places);
    for (size_t i = 0; i < count; i++)
        if (fl_tar_index_member(index, i)->kind == FL_MEMBER_HARD_LINK)
            follow_hard_link(fl_tar_index_member(index, i), by_name, count);
    for (size_t i = 0; i + 1 < count; i++)
        by_name[i]->recurs = compare_names(by_name + i, by_name + i + 1) == 0;
    free(by_name);
    drop_clutter(builder, index);
    return FL_OK;
}

/* One under a dot folder counts only if the images are there too, so that a stray one does not
 * change how a tar of class folders is read. */
static bool has_label_member(const shard_set *set)
{
    bool has_hidden_label = false, has_visible_image = false;
    for (const fl_shard *shard = set->shards; shard < set->shards + set->count; shard++) {
        for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
            const fl_member *member = fl_tar_index_member(&shard->index, i);
            bool is_label = member->kind == FL_MEMBER_FILE &&
                            fl_name_has_extension(member->name, set->indexing.label_extension);
            if (is_label && !fl_name_is_hidden(member->name))
                return true;
            has_hidden_label |= is_label;
            if (!has_visible_image)
                has_visible_image =
                    fl_name_is_image(member->name) && !fl_name_is_hidden(member->name);
        }
    }
    return has_hidden_label && !has_visible_image;
}

/* The extension of the member that is a sample's image, or NULL for that of any image. Beside
 * images, a .npy member holds something else, also in a sample whose image is missing. */
static const char *choose_image_extension(const shard_set *set, const fl_source_opts *opts)
{
    if (opts->columns.count > 0)
        return opts->columns.at[0];
    bool has_array = false;
    for (const fl_shard *shard = set->shards; shard < set->shards + set->count; shard++) {
        for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
            const char *name = fl_tar_index_member(&shard->index, i)->name;
            bool is_mask = opts->mask_column && fl_name_has_extension(name, opts->mask_column);
            bool is_image = fl_name_is_image(name) || fl_name_is_other_image(name);
            if (is_image && !is_mask && !fl_is_partner(opts, name))
                return NULL;
            has_array |= fl_name_is_array(name);
        }
    }
    return has_array ? "npy" : NULL;
}

static fl_status index_shards(shard_set *set, fl_builder *builder, fl_error *err)
{
    const fl_log *log = set->indexing.log;
    fl_parallel_work work = {.count = set->count,
                             .run = index_shard,
                             .context = set,
                             .threads = FL_LISTING_THREADS,
                             .log = log,
                             .what = "indexing shards"};
    FL_TRY(fl_parallel_run(&work, err));
    const char *cache_fault = NULL;
    for (fl_shard *shard = set->shards; shard < set->shards + set->count; shard++) {
        FL_TRY(tidy_members(builder, &shard->index, err));
        builder->damaged_shards += shard->index.is_damaged;
        if (*shard->index.cache_fault)
            cache_fault = shard->index.cache_fault;
    }
    if (cache_fault)
        fl_log_line(log,
                    "cannot keep the shards' index in %s (%s), so every start scans them; "
                    "set source.index_cache to a folder that can be written",
                    set->indexing.cache_folder, cache_fault);
    return FL_OK;
}

static fl_status list_by_layout(shard_set *set, fl_builder *builder, fl_error *err)
{
    fl_texts columns = builder->opts->columns;
    bool labelled = columns.count > 1 || (columns.count == 0 && has_label_member(set));
    bool by_folder = columns.count == 0 && !labelled && !builder->opts->mask_column;
    if (by_folder && builder->field_count > 0 && !builder->has_masks_beside &&
        !fl_sidecars_change_keys(builder->opts))
        FL_TRY(fl_shards_have_classes(builder->opts, set->shards, set->count, &by_folder, err));
    if (builder->opts->format != FL_SOURCE_AUTO)
        by_folder = builder->opts->format == FL_SOURCE_TREE;
    builder->format = by_folder ? FL_SOURCE_TREE : FL_SOURCE_WEBDATASET;
    if (by_folder)
        return fl_shards_list_by_folder(builder, set->shards, set->count, err);
    return fl_shards_list_by_key(builder, set->shards, set->count,
                                 choose_image_extension(set, builder->opts),
                                 labelled ? set->indexing.label_extension : NULL, err);
}

static fl_status list_samples(shard_set *set, fl_builder *builder, fl_error *err)
{
    FL_TRY(index_shards(set, builder, err));
    fl_suffixes suffixes = {0};
    for (const fl_shard *shard = set->shards; shard < set->shards + set->count; shard++)
        for (size_t i = 0; builder->opts->field_count > 0 && i < fl_tar_index_size(&shard->index);
             i++)
            if (fl_tar_index_member(&shard->index, i)->kind == FL_MEMBER_FILE)
                fl_suffixes_note(&suffixes, builder->opts,
                                 fl_tar_index_member(&shard->index, i)->name);
    FL_TRY(fl_suffixes_add_columns(&suffixes, builder, err));
    FL_TRY(list_by_layout(set, builder, err));
    return fl_suffixes_check_columns(&suffixes, builder, err);
}

static fl_status list_paths(fl_builder *builder, const char *const *paths, size_t count,
                            const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    assert(count > 0); /* a pattern that matches nothing is refused */
    FL_TRY(fl_buffer_resize(&builder->containers, count * sizeof(fl_container), err));
    shard_set set = {.paths = paths, .shards = calloc(count, sizeof(fl_shard)), .count = count};
    if (!set.shards)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        set.shards[i] = (fl_shard){.file = fl_builder_container(builder, i), .number = (int32_t)i};
    char default_cache[PATH_MAX];
    set.indexing =
        (fl_tar_indexing){.storage = opts->storage,
                          .label_extension = opts->columns.count > 1 ? opts->columns.at[1] : "cls",
                          .cache_folder = opts->index_cache,
                          .log = log};
    if (!opts->index_cache && fl_index_cache_default_folder(default_cache))
        set.indexing.cache_folder = default_cache;

    fl_status status = list_samples(&set, builder, err);
    for (size_t i = 0; i < count; i++)
        fl_tar_index_free(&set.shards[i].index);
    free(set.shards);
    return status;
}

fl_status fl_shards_list(fl_builder *builder, const fl_log *log, fl_error *err)
{
    if (builder->opts->columns.count > 2)
        return fl_fail(err, FL_ERR_VALUE,
                       "for shards, source.columns is the image's extension and at most the "
                       "label's, such as [jpg, cls]");
    const fl_source_opts *opts = builder->opts;
    fl_buffer paths = {0};
    fl_status status = fl_pattern_expand(opts->storage, opts->path, &builder->arena, &paths, err);
    if (status == FL_OK)
        status = list_paths(builder, (const char *const *)paths.data, paths.size / sizeof(char *),
                            log, err);
    fl_buffer_free(&paths);
    return status;
}
