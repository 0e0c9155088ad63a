#include "pipeline/dataset/layouts/shards.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/dataset/layouts/shard_paths.h"
#include "pipeline/dataset/layouts/sidecars.h"
#include "pipeline/dataset/names.h"
#include "pipeline/support/parallel.h"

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
    fl_shard_file_init(shard->file, path, set->indexing.label_extension, &shard->index);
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

static void drop_clutter(fl_listing *listing, fl_tar_index *index)
{
    size_t kept = 0;
    for (size_t i = 0; i < fl_tar_index_size(index); i++) {
        const fl_member *member = fl_tar_index_member(index, i);
        if (fl_name_is_clutter(member->name))
            fl_listing_omit(listing, FL_OMIT_HIDDEN, member->name);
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

static fl_status tidy_members(fl_listing *listing, fl_tar_index *index, fl_error *err)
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
    drop_clutter(listing, index);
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

static fl_status index_shards(shard_set *set, fl_listing *listing, fl_error *err)
{
    const fl_log *log = set->indexing.log;
    fl_parallel_work work = {.count = set->count,
                             .run = index_shard,
                             .context = set,
                             .threads = FL_LISTING_THREADS,
                             .log = log,
                             .what = "indexing shards"};
    FL_TRY(fl_parallel_run(&work, err));
    int cache_errno = 0;
    for (fl_shard *shard = set->shards; shard < set->shards + set->count; shard++) {
        FL_TRY(tidy_members(listing, &shard->index, err));
        listing->damaged_shards += shard->index.is_damaged;
        cache_errno = FL_MAX(cache_errno, shard->index.cache_errno);
    }
    if (cache_errno != 0)
        fl_log_line(log,
                    "cannot keep the shards' index in %s (%s), so every start scans them; "
                    "set source.index_cache to a folder that can be written",
                    set->indexing.cache_folder, strerror(cache_errno));
    return FL_OK;
}

static fl_status list_by_layout(shard_set *set, fl_listing *listing, fl_error *err)
{
    fl_texts columns = listing->opts->columns;
    bool labelled = columns.count > 1 || (columns.count == 0 && has_label_member(set));
    bool by_folder = columns.count == 0 && !labelled && !listing->opts->mask_column;
    if (by_folder && listing->field_count > 0)
        FL_TRY(fl_shards_have_classes(listing->opts, set->shards, set->count, &by_folder, err));
    if (by_folder)
        return fl_shards_list_by_folder(listing, set->shards, set->count, err);
    return fl_shards_list_by_key(listing, set->shards, set->count,
                                 columns.count > 0 ? columns.at[0] : NULL,
                                 labelled ? set->indexing.label_extension : NULL, err);
}

static fl_status list_samples(shard_set *set, fl_listing *listing, fl_error *err)
{
    FL_TRY(index_shards(set, listing, err));
    fl_suffixes suffixes = {0};
    for (const fl_shard *shard = set->shards; shard < set->shards + set->count; shard++)
        for (size_t i = 0; listing->opts->field_count > 0 && i < fl_tar_index_size(&shard->index);
             i++)
            if (fl_tar_index_member(&shard->index, i)->kind == FL_MEMBER_FILE)
                fl_suffixes_note(&suffixes, listing->opts,
                                 fl_tar_index_member(&shard->index, i)->name);
    FL_TRY(fl_suffixes_add_columns(&suffixes, listing, err));
    FL_TRY(list_by_layout(set, listing, err));
    return fl_suffixes_check_columns(&suffixes, listing, err);
}

static fl_status list_paths(fl_listing *listing, const char *const *paths, size_t count,
                            const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = listing->opts;
    listing->shard_count = count;
    if (!(listing->shards = fl_arena_alloc(&listing->arena, count * sizeof *listing->shards)))
        return fl_fail_memory(err);
    shard_set set = {.paths = paths, .shards = calloc(count, sizeof(fl_shard)), .count = count};
    if (!set.shards)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        set.shards[i].file = &listing->shards[i];
    char default_cache[PATH_MAX];
    set.indexing =
        (fl_tar_indexing){.label_extension = opts->columns.count > 1 ? opts->columns.at[1] : "cls",
                          .cache_folder = opts->index_cache,
                          .log = log};
    if (!opts->index_cache && fl_index_cache_default_folder(default_cache))
        set.indexing.cache_folder = default_cache;

    fl_status status = list_samples(&set, listing, err);
    for (size_t i = 0; i < count; i++)
        fl_tar_index_free(&set.shards[i].index);
    free(set.shards);
    return status;
}

fl_status fl_shards_list(fl_listing *listing, const fl_log *log, fl_error *err)
{
    if (listing->opts->columns.count > 2)
        return fl_fail(err, FL_ERR_VALUE,
                       "for shards, source.columns is the image's extension and at most the "
                       "label's, such as [jpg, cls]");
    fl_buffer paths = {0};
    fl_status status = fl_shard_paths_expand(listing->opts->path, &listing->arena, &paths, err);
    if (status == FL_OK)
        status = list_paths(listing, (const char *const *)paths.data, paths.size / sizeof(char *),
                            log, err);
    fl_buffer_free(&paths);
    return status;
}
