#include "pipeline/dataset/subset.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static const char *const part_names[] = {
    [FL_PART_TRAIN] = "train", [FL_PART_VALIDATION] = "validation", NULL};

/* The dataset's fingerprint covers the samples that these choose. */
const fl_option fl_split_options[] = {
    FL_OPT(fl_split_opts, part, ENUM, .required = true, .names = part_names, .no_fingerprint = true,
           .help = "validation is the samples of the fold, and train is all the others"),
    FL_OPT(fl_split_opts, folds, INT, .def = "5", .min = 2, .max = 1000000, .no_fingerprint = true,
           .help = "how many folds each class is dealt into"),
    FL_OPT(fl_split_opts, fold, INT, .def = "0", .max = 999999, .no_fingerprint = true,
           .help = "the fold that is held out, from 0"),
    FL_OPT(fl_split_opts, seed, INT64, .def = "0", .max = 0x1p63, .no_fingerprint = true,
           .help = "keys the dealing; the recipe's seed does not"),
    {0},
};

typedef struct {
    int64_t label;
    uint64_t hash; /* drawn from its name, so that reordering a list moves no sample */
    int64_t index;
    int64_t lead; /* the sample whose label it is dealt by */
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

static int compare_labels(const split_entry *a, const split_entry *b, const fl_listing *listing)
{
    int order = COMPARE(a->label, b->label);
    for (int column = 0; order == 0 && column < listing->columns; column++)
        order = COMPARE(fl_listing_values(listing, a->lead)[column],
                        fl_listing_values(listing, b->lead)[column]);
    return order;
}

static int by_hash_and_label(const void *left, const void *right, void *listing)
{
    const split_entry *a = left, *b = right;
    return a->hash != b->hash ? COMPARE(a->hash, b->hash) : compare_labels(a, b, listing);
}

static int by_label_and_hash(const void *left, const void *right, void *listing)
{
    const split_entry *a = left, *b = right;
    int order = compare_labels(a, b, listing);
    if (order == 0)
        order = COMPARE(a->hash, b->hash);
    return order ? order : by_index(a, b);
}

/* Shards reuse names, so there an equal name is another image. */
static bool is_same_file(const fl_listing *listing, uint64_t hash, uint64_t other_hash)
{
    return hash == other_hash && listing->extents.size == 0;
}

/* Equal labels lie together, each run of them in a random order. A file that a list names twice
 * must not leak into both parts, so all its rows go by the least of its labels. */
static void shuffle_by_label(fl_listing *listing, split_entries *entries)
{
    uint64_t seed = (uint64_t)listing->opts->split.seed;
    split_entry *at = entries->at;
    for (size_t i = 0; i < entries->count; i++) {
        const char *name = fl_listing_name(listing, i);
        at[i] =
            (split_entry){listing->columns > 0 ? 0 : fl_listing_entry(listing, i)->label,
                          XXH3_64bits_withSeed(name, strlen(name), seed), (int64_t)i, (int64_t)i};
    }
    qsort_r(at, entries->count, sizeof *at, by_hash_and_label, listing);
    for (size_t i = 1; i < entries->count; i++)
        if (is_same_file(listing, at[i].hash, at[i - 1].hash))
            at[i] = (split_entry){at[i - 1].label, at[i].hash, at[i].index, at[i - 1].lead};
    qsort_r(at, entries->count, sizeof *at, by_label_and_hash, listing);
}

/* Deals round the folds, going on from one class to the next, so that the folds differ by at most
 * one sample in each class and in all. */
static void keep_part(const fl_listing *listing, split_entries *entries)
{
    const fl_split_opts *split = &listing->opts->split;
    uint64_t folds = (uint64_t)split->folds, dealt = 0, first_fold = 0, fold = 0, last_lot = 0;
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++) {
        split_entry next = entries->at[i];
        bool is_repeat = i > 0 && is_same_file(listing, next.hash, last_lot);
        /* Real labels may all differ, which would leave the seed no say in their order. */
        if (!is_repeat && listing->columns > 0 && dealt % folds == 0)
            first_fold = next.hash % folds;
        if (!is_repeat)
            fold = (first_fold + dealt++) % folds;
        last_lot = next.hash;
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

static void compact(fl_buffer *table, size_t rows, const split_entries *entries)
{
    size_t row_size = table->size / rows;
    for (size_t i = 0; row_size > 0 && i < entries->count; i++)
        memmove(table->data + i * row_size, table->data + entries->at[i].index * row_size,
                row_size);
    table->size = entries->count * row_size;
}

static fl_status take(fl_listing *listing, split_entries *entries, fl_buffer *origins,
                      fl_error *err)
{
    const fl_source_opts *opts = listing->opts;
    size_t size = entries->count;
    shuffle_by_label(listing, entries);
    if (fl_split_is_given(&opts->split))
        keep_part(listing, entries);
    if (entries->count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the %s part of fold %d is empty: %zu samples are too few for %d folds",
                       part_names[opts->split.part], opts->split.fold, size, opts->split.folds);
    if (opts->limit > 0 && (size_t)opts->limit < entries->count)
        keep_few(entries, (size_t)opts->limit);
    qsort(entries->at, entries->count, sizeof *entries->at, by_index);

    fl_buffer *tables[] = {&listing->entries, &listing->extents, &listing->mask_extents,
                           &listing->values};
    for (size_t i = 0; i < FL_COUNT(tables); i++)
        compact(tables[i], size, entries);
    for (size_t i = 0; i < entries->count; i++)
        FL_TRY(fl_buffer_append(origins, &entries->at[i].index, sizeof entries->at[i].index, err));
    return FL_OK;
}

fl_status fl_listing_take_subset(fl_listing *listing, fl_buffer *origins, fl_error *err)
{
    if (!fl_split_is_given(&listing->opts->split) && listing->opts->limit == 0)
        return FL_OK;
    split_entries entries = {.count = fl_listing_size(listing)};
    if (!(entries.at = calloc(entries.count, sizeof *entries.at)))
        return fl_fail_memory(err);
    fl_status status = take(listing, &entries, origins, err);
    free(entries.at);
    return status;
}
