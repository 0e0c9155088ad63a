#include "pipeline/dataset/sampler/sampler.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/dataset/sampler/buckets.h"
#include "pipeline/dataset/sampler/per_class.h"
#include "pipeline/dataset/sampler/permutation.h"
#include "pipeline/dataset/sampler/weights.h"
#include "pipeline/dataset/sampler/window.h"

/* A window can be mostly bad, since damage comes in stretches, or hold little but the bad sample.
 * Later replacements therefore come from the whole dataset. */
enum { REPLACEMENTS_FROM_WINDOW = 3 };

#define TEXT_OF(number) #number
#define DEFAULT(macro) TEXT_OF(macro)

const fl_option fl_sampler_options[] = {
    FL_OPT(fl_sampler_opts, shuffle, BOOL, .def = "false",
           .help = "shuffle the whole dataset anew for each epoch"),
    FL_OPT(fl_sampler_opts, last_batch, ENUM, .def = "partial", .names = fl_last_batch_names,
           .no_fingerprint = true,
           .help = "what to do if the last step is incomplete: drop it, use smaller batches, or "
                   "pad them with rows whose valid is false"),
    FL_OPT(fl_sampler_opts, epoch_size, INT64, .min = 1, .max = 0x1p40,
           .help = "the number of samples in an epoch; the dataset is repeated as often as needed, "
                   "with new random parameters each time"),
    FL_OPT(fl_sampler_opts, repeats, INT, .def = "1", .min = 1, .max = 1000,
           .help = "repeated augmentation: use each sample this many times, with new random "
                   "parameters each time; the epoch keeps its length"),
    FL_OPT(fl_sampler_opts, repeat_gap, INT, .def = "1", .min = 1, .max = 1 << 24,
           .help = "the distance from a sample to its repeat; set it to the batch size to put the "
                   "repeats in different batches"),
    FL_OPT(fl_sampler_opts, balance, BOOL, .def = "false",
           .help = "draw samples with replacement, so that every class is equally likely"),
    FL_OPT(fl_sampler_opts, weights, LINES,
           .help = "draw samples with replacement by these weights; give one for each sample, in "
                   "the dataset's order before any split"),
    FL_OPT(fl_sampler_opts, window, INT, .def = "0", .max = 1 << 30,
           .help = "the number of samples in the shuffle window over all ranks, for data that does "
                   "not fit in the disk cache; 0 shuffles the whole dataset"),
    FL_OPT(fl_sampler_opts, block, INT, .def = DEFAULT(FL_DEFAULT_BLOCK), .min = 1, .max = 1 << 24,
           .help = "with a window: the number of consecutive samples that enter it together"),
    FL_OPT(fl_sampler_opts, streams, INT, .def = DEFAULT(FL_DEFAULT_STREAMS), .min = 1,
           .max = FL_MAX_STREAMS,
           .help = "with a window: the number of streams that the blocks are divided among, so "
                   "that each rank reads only some of the blocks"),
    FL_OPT(fl_sampler_opts, group, INT, .def = DEFAULT(FL_DEFAULT_GROUP), .min = 1,
           .max = FL_MAX_GROUP,
           .help = "the number of consecutive samples that come from the same stream, bucket, "
                   "aspect group or set of classes"),
    FL_OPT(fl_sampler_opts, buckets, BUCKETS,
           .help =
               "aspect-ratio buckets: each image goes to the size with the nearest aspect ratio, "
               "and each batch comes from one bucket; it needs the stage resize_to_bucket"),
    FL_OPT(fl_sampler_opts, aspect_groups, INT, .min = 2, .max = FL_MAX_BUCKETS,
           .help =
               "the number of groups for batching images of similar aspect ratios together, to "
               "save padding; 2 separates tall from wide images, and 8 gives torchvision's bins"),
    FL_OPT(fl_sampler_opts, per_class, INT, .min = 1, .max = FL_MAX_GROUP,
           .help = "for P x K batches: fill each batch with this many samples from each of several "
                   "classes"),
    {0},
};

/* The option that arranges runs other than a window's, or NULL. */
static const char *arranging_option(const fl_sampler_opts *opts)
{
    return opts->buckets.count > 0   ? "sampler.buckets"
           : opts->aspect_groups > 0 ? "sampler.aspect_groups"
           : opts->per_class > 0     ? "sampler.per_class"
                                     : NULL;
}

static fl_status check_combination(const fl_sampler_opts *opts, const char *weights_option,
                                   fl_error *err)
{
    const char *option = arranging_option(opts), *other = NULL;
    if (opts->epoch_size > 0 && (option || opts->window > 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s arranges one pass through the dataset, so it cannot be combined with "
                       "sampler.epoch_size; leave one of them out",
                       option ? option : "sampler.window");
    if (!option)
        return FL_OK;
    if (opts->window > 0)
        other = "sampler.window";
    else if (opts->buckets.count > 0 && opts->aspect_groups > 0)
        other = "sampler.aspect_groups";
    else if (opts->per_class > 0 && fl_sampler_needs_sizes(opts))
        other = "sampler.per_class";
    else if (opts->per_class > 0)
        other = opts->repeats > 1 ? "sampler.repeats" : weights_option;
    if (other)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s and %s both decide which samples share a batch; leave one of them out",
                       option, other);
    if (opts->per_class > 0 && !opts->shuffle)
        return fl_fail(err, FL_ERR_VALUE, "%s draws at random, so it needs shuffle: true", option);
    return FL_OK;
}

/* Leaves each sample's own weight in `sums`. */
static fl_status read_weights(fl_sampler *sampler, const fl_dataset *dataset, const char *option,
                              fl_error *err)
{
    if (!sampler->opts->shuffle)
        return fl_fail(err, FL_ERR_VALUE, "%s draws at random, so it needs shuffle: true", option);
    if (!(sampler->sums = malloc(sampler->size * sizeof *sampler->sums)))
        return fl_fail_memory(err);
    FL_TRY(fl_weights_read(sampler->opts, dataset, sampler->sums, err));
    for (int64_t i = 0; i < sampler->size; i++)
        if (sampler->sums[i] > 0)
            return FL_OK;
    return fl_fail(err, FL_ERR_VALUE, "sampler.weights are all 0");
}

fl_status fl_sampler_init(fl_sampler *sampler, const fl_sampler_opts *opts,
                          const fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    int64_t size = fl_dataset_size(dataset);
    *sampler = (fl_sampler){
        .opts = opts, .size = size, .length = opts->epoch_size > 0 ? opts->epoch_size : size};
    const char *weights_option = fl_weights_option(opts, dataset);
    FL_TRY(check_combination(opts, weights_option, err));
    if (weights_option)
        FL_TRY(read_weights(sampler, dataset, weights_option, err));
    FL_TRY(fl_window_check(sampler, weights_option, err));
    if (fl_sampler_needs_sizes(opts))
        return fl_buckets_init(sampler, dataset, err);
    if (opts->per_class > 0)
        return fl_per_class_init(sampler, dataset, log, err);
    for (int64_t i = 1; sampler->sums && i < size; i++)
        sampler->sums[i] += sampler->sums[i - 1];
    return FL_OK;
}

void fl_sampler_free(fl_sampler *sampler)
{
    free(sampler->sums);
    sampler->sums = NULL;
    fl_partition_free(&sampler->partition);
}

/* Runs and buckets */

fl_runs fl_sampler_runs(const fl_sampler *sampler)
{
    const fl_sampler_opts *opts = sampler->opts;
    if (opts->buckets.count == 0 && opts->per_class == 0)
        return (fl_runs){0};
    return (fl_runs){.size = (uint64_t)opts->group,
                     .multiple = (uint64_t)FL_MAX(opts->per_class, 1),
                     .buckets = {sampler->bucket_count, sampler->counts},
                     .is_shuffled = opts->shuffle};
}

fl_status fl_sampler_check_slice(const fl_sampler *sampler, fl_slice slice, fl_error *err)
{
    uint64_t group = (uint64_t)sampler->opts->group;
    if (sampler->opts->buckets.count == 0 || slice.start >= (uint64_t)sampler->length ||
        slice.start % group + slice.count <= group)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "with sampler.buckets a batch must lie within one run of %" PRIu64
                   " positions (sampler.group), but %" PRIu64 " rows from position %" PRIu64
                   " do not; use a batch size that divides the group, and a client as new as the "
                   "daemon",
                   group, slice.count, slice.start);
}

int64_t fl_sampler_count_samples(const fl_sampler *sampler, fl_slice slice)
{
    uint64_t length = (uint64_t)sampler->length;
    if (slice.start >= length)
        return 0;
    return sampler->opts->buckets.count > 0 ? fl_buckets_count_samples(sampler, slice)
                                            : (int64_t)FL_MIN(slice.count, length - slice.start);
}

fl_size fl_sampler_bucket(const fl_sampler *sampler, fl_draw_key address)
{
    fl_sizes buckets = sampler->opts->buckets;
    if (buckets.count == 0)
        return (fl_size){0};
    return buckets.at[sampler->partition.keys[fl_buckets_part_at(sampler, address)]];
}

fl_status fl_sampler_check_size(const fl_sampler *sampler, const fl_dataset *dataset, int64_t index,
                                fl_size size, fl_error *err)
{
    fl_sizes buckets = sampler->opts->buckets;
    fl_size listed;
    if (buckets.count == 0)
        return FL_OK;
    if (!fl_dataset_image_size(dataset, index, &listed))
        return fl_fail(err, FL_ERR_BAD_SAMPLE,
                       "its size could not be read when the dataset was listed, so it has no "
                       "bucket; list the dataset again");
    if (fl_bucket_nearest(buckets, listed) == fl_bucket_nearest(buckets, size))
        return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "it is %s, but was listed as %s, which belongs in another bucket; correct "
                   "source.size_columns or its annotation, or list the dataset again",
                   fl_size_describe(size).text, fl_size_describe(listed).text);
}

/* Picking */

fl_rng fl_sampler_rng(fl_draw_key address, const char *what, uint64_t which)
{
    fl_draw_key key = {.seed = address.seed, .epoch = address.epoch, .position = which};
    return fl_rng_at(key, fl_rng_stream(what, 0));
}

int64_t fl_sampler_draw_weighted(const fl_sampler *sampler, int64_t start, int64_t end, fl_rng *rng)
{
    int64_t low = start, high = end - 1;
    fl_range range = {start > 0 ? sampler->sums[start - 1] : 0, sampler->sums[high]};
    double point = fl_rng_uniform(rng, range);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sampler->sums[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Only an epoch that is longer than the dataset has more than one pass. */
static fl_permutation global_shuffle(const fl_sampler *sampler, fl_draw_key address, uint64_t pass)
{
    fl_rng rng = fl_sampler_rng(address, "sampler.shuffle", pass);
    return fl_permutation_draw(&rng, sampler->size);
}

static int64_t draw_any(const fl_sampler *sampler, fl_draw_key address, const char *stream)
{
    fl_rng rng = fl_rng_at(address, fl_rng_stream(stream, 0));
    if (sampler->opts->window > 0 && address.attempt <= REPLACEMENTS_FROM_WINDOW)
        return fl_window_draw(sampler, address, &rng);
    if (!sampler->sums)
        return fl_rng_int(&rng, 0, sampler->size - 1);
    int64_t place = fl_sampler_draw_weighted(sampler, 0, sampler->size, &rng);
    return sampler->partition.members ? sampler->partition.members[place] : place;
}

int64_t fl_sampler_pick(const fl_sampler *sampler, fl_draw_key address)
{
    if (fl_sampler_needs_sizes(sampler->opts))
        return fl_buckets_pick(sampler, address);
    if (sampler->opts->per_class > 0)
        return fl_per_class_pick(sampler, address);
    if (address.attempt > 0)
        return draw_any(sampler, address, "sampler.replace");
    if (sampler->opts->window > 0)
        return fl_window_pick(sampler, address);
    address.position = fl_sampler_without_repeats(sampler, address.position);
    if (sampler->sums)
        return draw_any(sampler, address, "sampler.weights");
    uint64_t size = (uint64_t)sampler->size;
    int64_t place = (int64_t)(address.position % size);
    if (!sampler->opts->shuffle)
        return place;
    fl_permutation order = global_shuffle(sampler, address, address.position / size);
    return fl_permute(&order, place);
}

int64_t fl_sampler_pick_partner(const fl_sampler *sampler, fl_draw_key key)
{
    return draw_any(sampler, key, "sampler.partner");
}

uint64_t fl_sampler_find(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    if (fl_sampler_needs_sizes(sampler->opts))
        return fl_buckets_find(sampler, address, index);
    if (sampler->opts->window > 0)
        return fl_window_find(sampler, address, index);
    if (!sampler->opts->shuffle)
        return (uint64_t)index;
    fl_permutation order = global_shuffle(sampler, address, 0);
    return (uint64_t)fl_unpermute(&order, index);
}
