#include "pipeline/dataset/sampler/window.h"

#include <assert.h>
#include <inttypes.h>

#include "pipeline/dataset/sampler/permutation.h"

/* Consecutive slots. */
typedef struct {
    int64_t first, count;
} span;

/* The options */

static fl_status refuse_unused_options(const fl_sampler_opts *opts, fl_error *err)
{
    bool has_runs = fl_sampler_needs_sizes(opts) || opts->per_class > 0;
    const char *given = opts->block != FL_DEFAULT_BLOCK                ? "block"
                        : opts->streams != FL_DEFAULT_STREAMS          ? "streams"
                        : opts->group != FL_DEFAULT_GROUP && !has_runs ? "group"
                                                                       : NULL;
    if (!given)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "sampler.%s belongs to the window shuffle, so it needs sampler.window%s", given,
                   *given == 'g' ? ", or else buckets, aspect_groups or per_class" : "");
}

fl_status fl_window_check(const fl_sampler *sampler, const char *weights_option, fl_error *err)
{
    const fl_sampler_opts *opts = sampler->opts;
    if (opts->window == 0)
        return refuse_unused_options(opts, err);
    if (!opts->shuffle)
        return fl_fail(err, FL_ERR_VALUE, "sampler.window shuffles, so it needs shuffle: true");
    if (weights_option)
        return fl_fail(err, FL_ERR_VALUE,
                       "sampler.window uses each sample once, so it cannot be combined with %s, "
                       "which draws from the whole dataset at every position; leave one of them "
                       "out, or weight the loss instead",
                       weights_option);
    int64_t least = (int64_t)opts->streams * opts->block;
    if (opts->window < least)
        return fl_fail(err, FL_ERR_VALUE,
                       "sampler.window is %d, but each of the %d streams needs room for a block of "
                       "%d samples; raise it to at least %" PRId64
                       ", or lower sampler.streams or sampler.block",
                       opts->window, opts->streams, opts->block, least);
    return FL_OK;
}

fl_streams fl_window_streams(const fl_sampler *sampler)
{
    return (fl_streams){.count = sampler->opts->streams, .group = sampler->opts->group};
}

int64_t fl_window_block_size(const fl_sampler *sampler)
{
    const fl_sampler_opts *opts = sampler->opts;
    return FL_MAX(opts->block * FL_MIN(sampler->size, opts->window) / opts->window, 1);
}

int64_t fl_window_size(const fl_sampler *sampler)
{
    int64_t longest_stream = fl_streams_before(fl_window_streams(sampler), sampler->size, 1);
    return FL_MIN(sampler->opts->window / sampler->opts->streams, longest_stream);
}

/* From slots to samples */

typedef struct {
    int64_t samples, block_size;
    int64_t rotation; /* the first block begins at this sample, and one wraps round the end */
    fl_permutation order;
    /* The last block may be short, and can land anywhere. */
    int64_t shortfall, slot_after_last_block;
} shuffled_blocks;

static shuffled_blocks shuffle_blocks(const fl_sampler *sampler, fl_draw_key address)
{
    int64_t size = fl_window_block_size(sampler), count = (sampler->size + size - 1) / size;
    fl_rng rng = fl_sampler_rng(address, "sampler.block", 0);
    shuffled_blocks blocks = {.samples = sampler->size, .block_size = size};
    blocks.order = fl_permutation_draw(&rng, count);
    blocks.rotation = fl_rng_int(&rng, 0, sampler->size - 1);
    blocks.shortfall = count * size - sampler->size;
    blocks.slot_after_last_block =
        (fl_unpermute(&blocks.order, count - 1) + 1) * size - blocks.shortfall;
    return blocks;
}

static int64_t sample_in_slot(const fl_sampler *sampler, fl_draw_key address, int64_t slot)
{
    shuffled_blocks b = shuffle_blocks(sampler, address);
    if (slot >= b.slot_after_last_block)
        slot += b.shortfall;
    int64_t block = fl_permute(&b.order, slot / b.block_size);
    return (b.rotation + block * b.block_size + slot % b.block_size) % b.samples;
}

static int64_t slot_of_sample(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    shuffled_blocks b = shuffle_blocks(sampler, address);
    index = (index - b.rotation + b.samples) % b.samples;
    int64_t slot =
        fl_unpermute(&b.order, index / b.block_size) * b.block_size + index % b.block_size;
    return slot >= b.slot_after_last_block ? slot - b.shortfall : slot;
}

/* Streams and their windows */

static span slots_of_stream(const fl_sampler *sampler, int64_t stream)
{
    fl_streams streams = fl_window_streams(sampler);
    int64_t first = fl_streams_before(streams, sampler->size, stream);
    return (span){first, fl_streams_before(streams, sampler->size, stream + 1) - first};
}

static int64_t stream_of_slot(const fl_sampler *sampler, int64_t slot)
{
    int64_t low = 0, high = sampler->opts->streams - 1;
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        if (slots_of_stream(sampler, middle).first <= slot)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Divides `whole` evenly into as few parts as have at most `most` slots, and returns the slot's. */
static span even_part(span whole, int64_t most, int64_t slot)
{
    int64_t parts = (whole.count + most - 1) / most;
    int64_t part = ((slot - whole.first + 1) * parts - 1) / whole.count;
    int64_t begin = part * whole.count / parts, end = (part + 1) * whole.count / parts;
    return (span){whole.first + begin, end - begin};
}

/* A new window is mostly fetched in its first steps. So each stream's cuts have a random phase,
 * which spreads the fetching over time. No cut is made within a window's length of either end,
 * where it would leave too few blocks to mix. What lies there is divided evenly instead. */
static span window_around(const fl_sampler *sampler, fl_draw_key address, int64_t stream,
                          int64_t slot)
{
    span slots = slots_of_stream(sampler, stream);
    assert(slot >= slots.first && slot < slots.first + slots.count);
    int64_t size = fl_window_size(sampler), stream_end = slots.first + slots.count;
    fl_rng rng = fl_sampler_rng(address, "sampler.streams", (uint64_t)stream);
    int64_t origin = slots.first + fl_rng_int(&rng, 0, size - 1);
    int64_t cuts = FL_MAX((stream_end - origin) / size - 1, 0);
    int64_t passed = FL_MIN(FL_MAX(slot - origin, 0) / size, cuts);
    int64_t begin = passed == 0 ? slots.first : origin + passed * size;
    int64_t end = passed == cuts ? stream_end : origin + (passed + 1) * size;
    return even_part((span){begin, end - begin}, size, slot);
}

static fl_permutation shuffle_window(fl_draw_key address, span window)
{
    fl_rng rng = fl_sampler_rng(address, "sampler.window", (uint64_t)window.first);
    return fl_permutation_draw(&rng, window.count);
}

/* From positions to samples */

/* Also gives the slot that the position would take if windows were not shuffled. */
static span window_at(const fl_sampler *sampler, fl_draw_key address, int64_t *slot)
{
    assert(address.position < (uint64_t)sampler->size);
    fl_stream_place place = fl_streams_place(fl_window_streams(sampler), (int64_t)address.position);
    *slot = slots_of_stream(sampler, place.stream).first +
            (int64_t)fl_sampler_without_repeats(sampler, (uint64_t)place.offset);
    return window_around(sampler, address, place.stream, *slot);
}

int64_t fl_window_pick(const fl_sampler *sampler, fl_draw_key address)
{
    int64_t slot;
    span window = window_at(sampler, address, &slot);
    fl_permutation order = shuffle_window(address, window);
    return sample_in_slot(sampler, address, window.first + fl_permute(&order, slot - window.first));
}

uint64_t fl_window_find(const fl_sampler *sampler, fl_draw_key address, int64_t index)
{
    assert(fl_sampler_is_permutation(sampler));
    int64_t slot = slot_of_sample(sampler, address, index), stream = stream_of_slot(sampler, slot);
    span window = window_around(sampler, address, stream, slot);
    fl_permutation order = shuffle_window(address, window);
    slot = window.first + fl_unpermute(&order, slot - window.first);
    fl_stream_place place = {stream, slot - slots_of_stream(sampler, stream).first};
    return (uint64_t)fl_streams_position(fl_window_streams(sampler), place);
}

int64_t fl_window_draw(const fl_sampler *sampler, fl_draw_key address, fl_rng *rng)
{
    int64_t slot;
    span window = window_at(sampler, address, &slot);
    return sample_in_slot(sampler, address, window.first + fl_rng_int(rng, 0, window.count - 1));
}
