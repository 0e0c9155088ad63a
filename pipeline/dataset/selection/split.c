/* `source.split` without a group, and `source.limit`. */
#include <stdlib.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/dataset/selection/selection.h"

typedef struct {
    union {
        int64_t integer;
        const float *reals;
    } label;
    uint64_t hash; /* drawn from its name, so that reordering a list moves no sample */
    int64_t index;
} split_entry;

typedef struct {
    split_entry *at;
    size_t count;
} split_entries;

static int by_index(const void *a, const void *b)
{
    return FL_COMPARE(((const split_entry *)a)->index, ((const split_entry *)b)->index);
}

static int compare_labels(const split_entry *a, const split_entry *b, const int *width)
{
    int order = *width > 0 ? 0 : FL_COMPARE(a->label.integer, b->label.integer);
    for (int i = 0; order == 0 && i < *width; i++)
        order = FL_COMPARE(a->label.reals[i], b->label.reals[i]);
    return order;
}

static int by_hash_and_label(const void *left, const void *right, void *width)
{
    const split_entry *a = left, *b = right;
    return a->hash != b->hash ? FL_COMPARE(a->hash, b->hash) : compare_labels(a, b, width);
}

static int by_label_and_hash(const void *left, const void *right, void *width)
{
    const split_entry *a = left, *b = right;
    int order = compare_labels(a, b, width);
    if (order == 0)
        order = FL_COMPARE(a->hash, b->hash);
    return order ? order : by_index(a, b);
}

/* The folder or zip file that a file's name starts from, 0 if there are no containers, or -1 for a
 * member of another kind of container. */
static int32_t folder_of(const fl_listing *listing, int64_t row)
{
    if (listing->columns[FL_COLUMN_IMAGE].encoding != FL_ENCODING_MEMBER)
        return 0;
    int32_t container = fl_listing_extent(listing, FL_COLUMN_IMAGE, row).container;
    const fl_container_type *type = listing->containers[container].type;
    return type == &fl_container_folder || type == &fl_container_zip ? container : -1;
}

/* Each part that reads a zip file has a container of its own for it. The first stands for all. */
static int32_t first_alike(const fl_listing *listing, int32_t folder)
{
    const fl_container *all = listing->containers;
    if (listing->part_count == 0 || all[folder].type != &fl_container_zip)
        return folder;
    int32_t first = 0;
    while (all[first].type != &fl_container_zip || all[first].index_hash != all[folder].index_hash)
        first++;
    return first;
}

/* Shards reuse names, so there an equal name is another image. */
static bool is_same_file(const fl_listing *listing, const split_entry *entry, uint64_t other_hash)
{
    return entry->hash == other_hash && folder_of(listing, entry->index) >= 0;
}

/* Equal labels lie together, each run of them in a random order. A file that a list names twice
 * must not leak into both parts, so all its rows go by the least of its labels. */
static void shuffle_by_label(const fl_dataset *dataset, uint64_t seed, split_entries *entries)
{
    const fl_listing *listing = fl_dataset_listing(dataset);
    int width = listing->columns[FL_COLUMN_LABEL].width;
    split_entry *at = entries->at;
    int32_t last_folder = 0;
    uint64_t own_seed = seed;
    for (size_t i = 0; i < entries->count; i++) {
        int64_t row = fl_dataset_listed_index(dataset, (int64_t)i);
        fl_bytes name = fl_listing_text(listing, FL_COLUMN_IMAGE, row);
        const void *label = fl_listing_label(listing, row);
        /* Under another part's root, the same name is another file. */
        int32_t folder = FL_MAX(folder_of(listing, row), 0);
        if (folder != last_folder)
            own_seed = seed + ((uint64_t)first_alike(listing, folder) << 32);
        last_folder = folder;
        at[i] = (split_entry){.hash = XXH3_64bits_withSeed(name.data, name.size, own_seed),
                              .index = row};
        if (width > 0)
            at[i].label.reals = label;
        else
            at[i].label.integer = *(const int64_t *)label;
    }
    qsort_r(at, entries->count, sizeof *at, by_hash_and_label, &width);
    for (size_t i = 1; i < entries->count; i++)
        if (is_same_file(listing, &at[i], at[i - 1].hash))
            at[i].label = at[i - 1].label;
    qsort_r(at, entries->count, sizeof *at, by_label_and_hash, &width);
}

/* Deals round the folds, going on from one class to the next, so that the folds differ by at most
 * one sample in each class and in all. */
static void keep_part(const fl_listing *listing, const fl_split_opts *split, split_entries *entries)
{
    bool has_reals = listing->columns[FL_COLUMN_LABEL].width > 0;
    uint64_t folds = (uint64_t)split->folds, dealt = 0, first_fold = 0, fold = 0, last_hash = 0;
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++) {
        split_entry next = entries->at[i];
        bool is_repeat = i > 0 && is_same_file(listing, &next, last_hash);
        /* Real labels may all differ, which would leave the seed no say in their order. */
        if (!is_repeat && has_reals && dealt % folds == 0)
            first_fold = next.hash % folds;
        if (!is_repeat)
            fold = (first_fold + dealt++) % folds;
        last_hash = next.hash;
        if (fl_split_keeps(split, fold))
            entries->at[kept++] = next;
    }
    entries->count = kept;
}

/* Evenly spaced, since the first few of a class tree would all be of one class. */
static void keep_few(split_entries *entries, size_t limit)
{
    for (size_t i = 0; i < limit; i++)
        entries->at[i] = entries->at[(2 * i + 1) * entries->count / (2 * limit)];
    entries->count = limit;
}

static bool deals_samples(const fl_split_opts *split)
{
    return fl_split_is_given(split) && !split->group;
}

static fl_status choose(const fl_dataset *dataset, const fl_source_opts *opts,
                        split_entries *entries, fl_buffer *rows, fl_error *err)
{
    shuffle_by_label(dataset, (uint64_t)opts->split.seed, entries);
    if (deals_samples(&opts->split))
        keep_part(fl_dataset_listing(dataset), &opts->split, entries);
    if (entries->count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the %s part of fold %d is empty: %lld samples are too few for %d folds",
                       fl_part_names[opts->split.part], opts->split.fold,
                       (long long)fl_dataset_size(dataset), opts->split.folds);
    if (opts->limit > 0 && (size_t)opts->limit < entries->count)
        keep_few(entries, (size_t)opts->limit);
    qsort(entries->at, entries->count, sizeof *entries->at, by_index);
    FL_TRY(fl_buffer_resize(rows, entries->count * sizeof(int64_t), err));
    for (size_t i = 0; i < entries->count; i++)
        ((int64_t *)rows->data)[i] = entries->at[i].index;
    return FL_OK;
}

fl_status fl_select_samples(const fl_dataset *dataset, const fl_source_opts *opts,
                            const fl_log *log, fl_buffer *rows, fl_error *err)
{
    (void)log;
    if (!deals_samples(&opts->split) && opts->limit == 0)
        return FL_OK;
    split_entries entries = {.count = (size_t)fl_dataset_size(dataset)};
    if (!(entries.at = calloc(entries.count, sizeof *entries.at)))
        return fl_fail_memory(err);
    fl_status status = choose(dataset, opts, &entries, rows, err);
    free(entries.at);
    return status;
}
