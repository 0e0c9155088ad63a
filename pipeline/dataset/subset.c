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
    uint64_t lot; /* drawn from its name, so that reordering a list moves no sample */
    int64_t index;
    int64_t lead; /* the sample whose label it is dealt by */
} card;

typedef struct {
    card *at;
    size_t count;
} deck;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_index(const void *a, const void *b)
{
    return COMPARE(((const card *)a)->index, ((const card *)b)->index);
}

static int compare_labels(const card *a, const card *b, const fl_listing *listing)
{
    int order = COMPARE(a->label, b->label);
    for (int column = 0; order == 0 && column < listing->columns; column++)
        order = COMPARE(fl_listing_values(listing, a->lead)[column],
                        fl_listing_values(listing, b->lead)[column]);
    return order;
}

static int by_lot_and_label(const void *left, const void *right, void *listing)
{
    const card *a = left, *b = right;
    return a->lot != b->lot ? COMPARE(a->lot, b->lot) : compare_labels(a, b, listing);
}

static int by_label_and_lot(const void *left, const void *right, void *listing)
{
    const card *a = left, *b = right;
    int order = compare_labels(a, b, listing);
    if (order == 0)
        order = COMPARE(a->lot, b->lot);
    return order ? order : by_index(a, b);
}

/* Shards reuse names, so there an equal name is another picture. */
static bool is_same_file(const fl_listing *listing, uint64_t lot, uint64_t other_lot)
{
    return lot == other_lot && listing->extents.size == 0;
}

/* Equal labels lie together, each run of them in a random order. A file that a list names twice
 * must not leak into both parts, so all its rows go by the least of its labels. */
static void shuffle_by_label(fl_listing *listing, deck *cards)
{
    uint64_t seed = (uint64_t)listing->opts->split.seed;
    card *at = cards->at;
    for (size_t i = 0; i < cards->count; i++) {
        const char *name = fl_listing_name(listing, i);
        at[i] = (card){listing->columns > 0 ? 0 : fl_listing_entry(listing, i)->label,
                       XXH3_64bits_withSeed(name, strlen(name), seed), (int64_t)i, (int64_t)i};
    }
    qsort_r(at, cards->count, sizeof *at, by_lot_and_label, listing);
    for (size_t i = 1; i < cards->count; i++)
        if (is_same_file(listing, at[i].lot, at[i - 1].lot))
            at[i] = (card){at[i - 1].label, at[i].lot, at[i].index, at[i - 1].lead};
    qsort_r(at, cards->count, sizeof *at, by_label_and_lot, listing);
}

/* Deals round the folds, going on from one class to the next, so that the folds differ by at most
 * one sample in each class and in all. */
static void keep_part(const fl_listing *listing, deck *cards)
{
    const fl_split_opts *split = &listing->opts->split;
    uint64_t folds = (uint64_t)split->folds, dealt = 0, first_fold = 0, fold = 0, last_lot = 0;
    size_t kept = 0;
    for (size_t i = 0; i < cards->count; i++) {
        card next = cards->at[i];
        bool is_repeat = i > 0 && is_same_file(listing, next.lot, last_lot);
        /* Real labels may all differ, which would leave the seed no say in their order. */
        if (!is_repeat && listing->columns > 0 && dealt % folds == 0)
            first_fold = next.lot % folds;
        if (!is_repeat)
            fold = (first_fold + dealt++) % folds;
        last_lot = next.lot;
        if ((fold == (uint64_t)split->fold) == (split->part == FL_PART_VALIDATION))
            cards->at[kept++] = next;
    }
    cards->count = kept;
}

/* Evenly spaced, since the first few of a class tree would all be of one class. */
static void keep_few(deck *cards, size_t limit)
{
    for (size_t i = 0; i < limit; i++)
        cards->at[i] = cards->at[(2 * i + 1) * cards->count / (2 * limit)];
    cards->count = limit;
}

static void compact(fl_buffer *table, size_t rows, const deck *cards)
{
    size_t row_size = table->size / rows;
    for (size_t i = 0; row_size > 0 && i < cards->count; i++)
        memmove(table->data + i * row_size, table->data + cards->at[i].index * row_size, row_size);
    table->size = cards->count * row_size;
}

static fl_status take(fl_listing *listing, deck *cards, fl_buffer *origins, fl_error *err)
{
    const fl_source_opts *opts = listing->opts;
    size_t size = cards->count;
    shuffle_by_label(listing, cards);
    if (fl_split_is_given(&opts->split))
        keep_part(listing, cards);
    if (cards->count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the %s part of fold %d is empty: %zu samples are too few for %d folds",
                       part_names[opts->split.part], opts->split.fold, size, opts->split.folds);
    if (opts->limit > 0 && (size_t)opts->limit < cards->count)
        keep_few(cards, (size_t)opts->limit);
    qsort(cards->at, cards->count, sizeof *cards->at, by_index);

    fl_buffer *tables[] = {&listing->entries, &listing->extents, &listing->mask_extents,
                           &listing->values};
    for (size_t i = 0; i < FL_COUNT(tables); i++)
        compact(tables[i], size, cards);
    for (size_t i = 0; i < cards->count; i++)
        FL_TRY(fl_buffer_append(origins, &cards->at[i].index, sizeof cards->at[i].index, err));
    return FL_OK;
}

fl_status fl_listing_take_subset(fl_listing *listing, fl_buffer *origins, fl_error *err)
{
    if (!fl_split_is_given(&listing->opts->split) && listing->opts->limit == 0)
        return FL_OK;
    deck cards = {.count = fl_listing_size(listing)};
    if (!(cards.at = calloc(cards.count, sizeof *cards.at)))
        return fl_fail_memory(err);
    fl_status status = take(listing, &cards, origins, err);
    free(cards.at);
    return status;
}
