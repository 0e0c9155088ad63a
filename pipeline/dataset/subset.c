#include "pipeline/dataset/subset.h"

#include <assert.h>
#include <stdlib.h>

#include <xxhash.h>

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

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_index(const void *a, const void *b)
{
    return COMPARE(((const split_entry *)a)->index, ((const split_entry *)b)->index);
}

static int compare_labels(const split_entry *a, const split_entry *b, const int *width)
{
    int order = *width > 0 ? 0 : COMPARE(a->label.integer, b->label.integer);
    for (int i = 0; order == 0 && i < *width; i++)
        order = COMPARE(a->label.reals[i], b->label.reals[i]);
    return order;
}

static int by_hash_and_label(const void *left, const void *right, void *width)
{
    const split_entry *a = left, *b = right;
    return a->hash != b->hash ? COMPARE(a->hash, b->hash) : compare_labels(a, b, width);
}

static int by_label_and_hash(const void *left, const void *right, void *width)
{
    const split_entry *a = left, *b = right;
    int order = compare_labels(a, b, width);
    if (order == 0)
        order = COMPARE(a->hash, b->hash);
    return order ? order : by_index(a, b);
}

/* Shards reuse names, so there an equal name is another image. */
static bool is_same_file(const fl_listing *listing, uint64_t hash, uint64_t other_hash)
{
    return hash == other_hash && listing->container_count == 0;
}

/* Equal labels lie together, each run of them in a random order. A file that a list names twice
 * must not leak into both parts, so all its rows go by the least of its labels. */
static void shuffle_by_label(const fl_listing *listing, uint64_t seed, split_entries *entries)
{
    int width = listing->columns[FL_COLUMN_LABEL].width;
    split_entry *at = entries->at;
    for (int64_t row = 0; row < listing->size; row++) {
        fl_bytes name = fl_listing_text(listing, FL_COLUMN_IMAGE, row);
        const void *label = fl_listing_label(listing, row);
        at[row] =
            (split_entry){.hash = XXH3_64bits_withSeed(name.data, name.size, seed), .index = row};
        if (width > 0)
            at[row].label.reals = label;
        else
            at[row].label.integer = *(const int64_t *)label;
    }
    qsort_r(at, entries->count, sizeof *at, by_hash_and_label, &width);
    for (size_t i = 1; i < entries->count; i++)
        if (is_same_file(listing, at[i].hash, at[i - 1].hash))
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
        bool is_repeat = i > 0 && is_same_file(listing, next.hash, last_hash);
        /* Real labels may all differ, which would leave the seed no say in their order. */
        if (!is_repeat && has_reals && dealt % folds == 0)
            first_fold = next.hash % folds;
        if (!is_repeat)
            fold = (first_fold + dealt++) % folds;
        last_hash = next.hash;
        if ((fold == (uint64_t)split->fold) == (split->part == FL_PART_VALIDATION))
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

static fl_status choose(const fl_listing *listing, const fl_source_opts *opts,
                        split_entries *entries, fl_buffer *rows, fl_error *err)
{
    shuffle_by_label(listing, (uint64_t)opts->split.seed, entries);
    FL_TRY(fl_listing_check_damage(listing, err));
    if (fl_split_is_given(&opts->split))
        keep_part(listing, &opts->split, entries);
    if (entries->count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the %s part of fold %d is empty: %lld samples are too few for %d folds",
                       fl_part_names[opts->split.part], opts->split.fold, (long long)listing->size,
                       opts->split.folds);
    if (opts->limit > 0 && (size_t)opts->limit < entries->count)
        keep_few(entries, (size_t)opts->limit);
    qsort(entries->at, entries->count, sizeof *entries->at, by_index);
    FL_TRY(fl_buffer_resize(rows, entries->count * sizeof(int64_t), err));
    for (size_t i = 0; i < entries->count; i++)
        ((int64_t *)rows->data)[i] = entries->at[i].index;
    return FL_OK;
}

fl_status fl_subset_choose(const fl_listing *listing, const fl_source_opts *opts, fl_buffer *rows,
                           fl_error *err)
{
    assert(fl_subset_is_given(opts));
    split_entries entries = {.count = (size_t)listing->size};
    if (!(entries.at = calloc(entries.count, sizeof *entries.at)))
        return fl_fail_memory(err);
    fl_status status = choose(listing, opts, &entries, rows, err);
    free(entries.at);
    return status;
}
