#include "pipeline/dataset/sampler/sampler.h"

#include <stdlib.h>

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
           .help = "give each epoch its own order over the whole dataset"),
    FL_OPT(fl_sampler_opts, last_batch, ENUM, .def = "partial", .names = fl_last_batch_names,
           .no_fingerprint = true,
           .help = "for an incomplete last step: leave it out, make its batches smaller, or fill "
                   "them with rows that are not valid"),
    FL_OPT(fl_sampler_opts, repeats, INT, .def = "1", .min = 1, .max = 1000,
           .help = "use each sample this often, with other draws; an epoch keeps its length"),
    FL_OPT(fl_sampler_opts, repeat_gap, INT, .def = "1", .min = 1, .max = 1 << 24,
           .help = "positions from a sample to its repeat; the batch size puts each in another "
                   "batch"),
    FL_OPT(fl_sampler_opts, balance, BOOL, .def = "false",
           .help = "draw samples with replacement, so that every class is equally likely"),
    FL_OPT(fl_sampler_opts, weights, LINES,
           .help = "draw samples with replacement, by these weights, one for each in the "
                   "source's order, before any split"),
    FL_OPT(fl_sampler_opts, window, INT, .def = "0", .max = 1 << 30,
           .help = "shuffle blocks, and then only this many samples at a time over all ranks, for "
                   "data that does not fit in a cache; 0 shuffles the whole dataset at once"),
    FL_OPT(fl_sampler_opts, block, INT, .def = DEFAULT(FL_DEFAULT_BLOCK), .min = 1, .max = 1 << 24,
           .help = "with a window: how many consecutive samples enter it together"),
    FL_OPT(fl_sampler_opts, streams, INT, .def = DEFAULT(FL_DEFAULT_STREAMS), .min = 1,
           .max = FL_MAX_STREAMS,
           .help = "with a window: into how many parts the blocks are dealt, so that a rank reads "
                   "only some"),
    FL_OPT(fl_sampler_opts, group, INT, .def = DEFAULT(FL_DEFAULT_GROUP), .min = 1,
           .max = FL_MAX_GROUP,
           .help = "with a window: how many consecutive positions come from one stream"),
    {0},
};

static fl_status sum_weights(fl_sampler *sampler, const fl_dataset *dataset, fl_error *err)
{
    const fl_sampler_opts *opts = sampler->opts;
    const char *option = fl_weights_option(opts, dataset);
    if (!option)
        return FL_OK;
    if (!opts->shuffle)
        return fl_fail(err, FL_ERR_VALUE, "%s draws at random, so it needs shuffle: true", option);
    if (!(sampler->sums = malloc(sampler->size * sizeof *sampler->sums)))
        return fl_fail_memory(err);
    FL_TRY(fl_weights_read(opts, dataset, sampler->sums, err));
    for (int64_t i = 1; i < sampler->size; i++)
        sampler->sums[i] += sampler->sums[i - 1];
    if (sampler->sums[sampler->size - 1] == 0)
        return fl_fail(err, FL_ERR_VALUE, "sampler.weights are all 0");
    return FL_OK;
}

fl_status fl_sampler_init(fl_sampler *sampler, const fl_sampler_opts *opts,
                          const fl_dataset *dataset, fl_error *err)
{
    *sampler = (fl_sampler){opts, fl_dataset_size(dataset)};
    FL_TRY(sum_weights(sampler, dataset, err));
    return fl_window_check(sampler, fl_weights_option(opts, dataset), err);
}

void fl_sampler_free(fl_sampler *sampler)
{
    free(sampler->sums);
    sampler->sums = NULL;
}

static fl_permutation global_shuffle(const fl_sampler *sampler, fl_draw_key address)
{
    fl_draw_key whole_epoch = {.seed = address.seed, .epoch = address.epoch};
    fl_rng rng = fl_rng_at(whole_epoch, fl_rng_stream("sampler.shuffle", 0));
    return fl_permutation_draw(&rng, sampler->size);
}

static int64_t draw_any(const fl_sampler *sampler, fl_draw_key address, const char *stream)
{
    fl_rng rng = fl_rng_at(address, fl_rng_stream(stream, 0));
    if (sampler->opts->window > 0 && address.attempt <= REPLACEMENTS_FROM_WINDOW)
        return fl_window_draw(sampler, address, &rng);
    int64_t low = 0, high = sampler->size - 1;
    if (!sampler->sums)
        return fl_rng_int(&rng, low, high);
    double point = fl_rng_uniform(&rng, (fl_range){0, sampler->sums[high]});
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sampler->sums[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

int64_t fl_sampler_pick(const fl_sampler *sampler, fl_draw_key address)
{
    if (address.attempt > 0)
        return draw_any(sampler, address, "sampler.replace");
    if (sampler->opts->window > 0)
        return fl_window_pick(sampler, address);
    address.position = fl_sampler_without_repeats(sampler, address.position);
    if (sampler->sums)
        return draw_any(sampler, address, "sampler.weights");
    if (!sampler->opts->shuffle)
        return (int64_t)address.position;
    fl_permutation order = global_shuffle(sampler, address);
    return fl_permute(&order, (int64_t)address.position);
}

int64_t fl_sampler_pick_partner(const fl_sampler *sampler, fl_draw_key key)
{
    return draw_any(sampler, key, "sampler.partner");
}

uint64_t fl_sampler_find(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    if (sampler->opts->window > 0)
        return fl_window_find(sampler, address, index);
    if (!sampler->opts->shuffle)
        return (uint64_t)index;
    fl_permutation order = global_shuffle(sampler, address);
    return (uint64_t)fl_unpermute(&order, index);
}
