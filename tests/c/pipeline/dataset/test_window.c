/* The window shuffle: its order, its mixing, and what it makes a run's caches fetch. */
#include "testing.h"

#include <math.h>
#include <stdlib.h>

#include "clients/c/loader/steps.h"
#include "pipeline/dataset/sampler/window.h"

enum { IMAGENET = 1281167 };

static fl_sampler_opts options(int window, int block, int streams, int group)
{
    return (fl_sampler_opts){.shuffle = true,
                             .repeats = 1,
                             .repeat_gap = 1,
                             .window = window,
                             .block = block,
                             .streams = streams,
                             .group = group};
}

static fl_sampler_opts defaults(int window)
{
    return options(window, FL_DEFAULT_BLOCK, FL_DEFAULT_STREAMS, FL_DEFAULT_GROUP);
}

static fl_sampler sampler_of(const fl_sampler_opts *opts, int64_t size)
{
    fl_sampler sampler = {.opts = opts, .size = size};
    fl_error err;
    assert_int_equal(fl_window_check(&sampler, NULL, &err), FL_OK);
    return sampler;
}

static int64_t pick(const fl_sampler *sampler, uint64_t seed, uint64_t epoch, int64_t position)
{
    return fl_sampler_pick(sampler, (fl_draw_key){seed, epoch, (uint64_t)position});
}

/* The order */

static void assert_permutation(const fl_sampler_opts *opts, int64_t size)
{
    fl_sampler sampler = sampler_of(opts, size);
    fl_draw_key epoch = {.seed = 3, .epoch = (uint64_t)size};
    /* A function that can be undone maps no two positions to one sample. */
    for (int64_t position = 0; position < size; position++) {
        int64_t sample = pick(&sampler, epoch.seed, epoch.epoch, position);
        assert_in_range(sample, 0, size - 1);
        assert_int_equal(fl_sampler_find(&sampler, epoch, sample), position);
    }
}

static void an_epoch_is_a_permutation_for_every_size(void **state)
{
    (void)state;
    const fl_sampler_opts all[] = {options(1, 1, 1, 1),     options(32, 1, 1, 1),
                                   options(6, 2, 3, 1),     options(32, 32, 1, 5),
                                   options(100, 7, 3, 4),   options(70, 33, 2, 1),
                                   options(256, 16, 4, 64), defaults(16384)};
    static const int64_t large[] = {255, 256, 257, 1000, 4095, 4096, 4097, 20011};
    for (size_t i = 0; i < FL_COUNT(all); i++) {
        for (int64_t size = 1; size <= 140; size++)
            assert_permutation(&all[i], size);
        for (size_t k = 0; k < FL_COUNT(large); k++)
            assert_permutation(&all[i], large[k]);
    }
}

static void the_largest_numbers_do_not_overflow(void **state)
{
    (void)state;
    const fl_sampler_opts all[] = {options(1 << 30, 1 << 24, 1, FL_MAX_GROUP),
                                   options(1 << 30, 1, FL_MAX_STREAMS, FL_MAX_GROUP)};
    for (size_t i = 0; i < FL_COUNT(all); i++) {
        fl_sampler sampler = sampler_of(&all[i], (INT64_C(1) << 50) + 12345);
        for (int64_t position = sampler.size - 1; position > 0; position /= 3) {
            int64_t sample = pick(&sampler, 0, 0, position);
            assert_in_range(sample, 0, sampler.size - 1);
            assert_int_equal(fl_sampler_find(&sampler, (fl_draw_key){0}, sample), position);
        }
    }
}

static uint64_t digest_of(const fl_sampler *sampler, uint32_t attempt)
{
    uint64_t digest = 0;
    for (int64_t position = 0; position < sampler->size; position += 1 + sampler->size / 5000) {
        fl_draw_key address = {7, 2, (uint64_t)position, attempt};
        digest = digest * 1000003 + (uint64_t)fl_sampler_pick(sampler, address);
    }
    return digest;
}

/* Stored states and batch addresses rely on these, so they are never recorded again. */
static void the_order_never_changes(void **state)
{
    (void)state;
    fl_sampler_opts usual = defaults(262144), odd = options(100, 7, 3, 4), repeated = odd;
    repeated.repeats = 3;
    repeated.repeat_gap = 5;
    const struct {
        fl_sampler sampler;
        uint64_t order, replacements;
    } golden[] = {
        {sampler_of(&usual, IMAGENET), 0xdf0d1b855f9e63dc, 0xf17664427731e51e},
        {sampler_of(&usual, 50000), 0x163576f37642a2e9, 0x525b81affd411bbd},
        {sampler_of(&usual, 33), 0x6385a964b474c67a, 0x8b35256662d66bd0},
        {sampler_of(&odd, 1009), 0x7975a6a5d0583356, 0x8ab43d5feac80fdc},
        {sampler_of(&repeated, 1009), 0x15d06e2e35d0625b, 0x112974e124596578},
    };
    for (size_t i = 0; i < FL_COUNT(golden); i++) {
        assert_int_equal(digest_of(&golden[i].sampler, 0), golden[i].order);
        assert_int_equal(digest_of(&golden[i].sampler, 1), golden[i].replacements);
    }
}

/* Replacements show a window's members. Those must be exactly the samples at the positions of one
 * stretch of one stream, between half of the window's size and all of it. */
static void a_replacement_is_any_sample_of_its_window(void **state)
{
    (void)state;
    enum { SIZE = 1009, WINDOW = 33 };
    fl_sampler_opts opts = options(100, 7, 3, 4);
    fl_sampler sampler = sampler_of(&opts, SIZE);
    fl_streams streams = fl_window_streams(&sampler);
    for (int64_t position = 0; position < SIZE; position += 23) {
        fl_stream_place own = fl_streams_place(streams, position);
        bool is_drawn[SIZE] = {0};
        int64_t least = SIZE, most = 0, distinct = 0;
        /* The view varies the draw, and nothing else. */
        for (uint32_t view = 0; view < 600; view++) {
            fl_draw_key address = {
                .position = (uint64_t)position, .attempt = 1 + view % 3, .view = view};
            int64_t sample = fl_sampler_pick(&sampler, address);
            fl_stream_place place =
                fl_streams_place(streams, (int64_t)fl_sampler_find(&sampler, address, sample));
            assert_int_equal(place.stream, own.stream);
            least = FL_MIN(least, place.offset);
            most = FL_MAX(most, place.offset);
            distinct += !is_drawn[sample];
            is_drawn[sample] = true;
        }
        assert_in_range(own.offset, least, most);
        assert_int_equal(distinct, most - least + 1);
        assert_in_range(distinct, WINDOW / 2, WINDOW);
    }
}

static void the_only_sample_of_a_window_can_be_replaced(void **state)
{
    (void)state;
    fl_sampler_opts opts = options(1, 1, 1, 1);
    fl_sampler sampler = sampler_of(&opts, IMAGENET);
    int64_t own = pick(&sampler, 0, 0, 0);
    for (fl_draw_key address = {.attempt = 1}; address.attempt < 8; address.attempt++)
        assert_int_equal(fl_sampler_pick(&sampler, address) == own, address.attempt <= 3);
}

/* Mixing */

/* Of a dataset that is sorted into classes of equal size. */
static double classes_per_batch(const fl_sampler *sampler, int classes, int rows)
{
    enum { BATCHES = 200 };
    int *last_batch = test_calloc(classes, sizeof *last_batch), distinct = 0;
    for (int batch = 1; batch <= BATCHES; batch++) {
        int64_t start = (sampler->size / rows - 1) * (batch - 1) / (BATCHES - 1) * rows;
        for (int row = 0; row < rows; row++) {
            int64_t label = pick(sampler, 0, batch % 4, start + row) * classes / sampler->size;
            distinct += last_batch[label] != batch;
            last_batch[label] = batch;
        }
    }
    test_free(last_batch);
    return (double)distinct / BATCHES;
}

/* How many of so many equally likely things turn up in so many draws. */
static double expected_distinct(double things, double draws)
{
    return things * (1 - pow(1 - 1 / things, draws));
}

static void a_batch_of_sorted_data_holds_the_classes_of_many_blocks(void **state)
{
    (void)state;
    for (int blocks = 16; blocks <= 64; blocks *= 4) {
        fl_sampler_opts opts = defaults(blocks * FL_DEFAULT_BLOCK * FL_DEFAULT_STREAMS);
        fl_sampler sampler = sampler_of(&opts, 10 * IMAGENET);
        double blocks_of_a_run = expected_distinct(blocks, FL_DEFAULT_GROUP);
        double expected = expected_distinct(1000, blocks_of_a_run * 256 / FL_DEFAULT_GROUP);
        assert_float_equal(classes_per_batch(&sampler, 1000, 256) / expected, 1, 0.06);
        assert_true(classes_per_batch(&sampler, 10, 256) > 9.95);
    }
}

static void a_dataset_smaller_than_the_window_is_mixed_as_well(void **state)
{
    (void)state;
    fl_sampler_opts opts = defaults(262144);
    fl_sampler sampler = sampler_of(&opts, 4000);
    assert_true(classes_per_batch(&sampler, 10, 32) > 0.98 * expected_distinct(10, 32));
}

/* Pearson's test on the parts of the dataset that two orders take the same positions from.
 * Positions of one window share blocks, so it takes only one from each stream. */
static void assert_independent(fl_draw_key change, int64_t distance)
{
    enum { PARTS = 8, CELLS = PARTS * PARTS, ROUNDS = 100 };
    fl_sampler_opts opts = defaults(262144);
    fl_sampler sampler = sampler_of(&opts, IMAGENET);
    double counts[CELLS] = {0}, expected = (double)ROUNDS * FL_DEFAULT_STREAMS / CELLS;
    for (uint64_t round = 0; round < ROUNDS; round++)
        for (int64_t stream = 0; stream < FL_DEFAULT_STREAMS; stream++) {
            int64_t position = stream * FL_DEFAULT_GROUP;
            int64_t here = pick(&sampler, 0, 2 * round, position);
            int64_t there =
                pick(&sampler, change.seed, 2 * round + change.epoch, position + distance);
            counts[here * PARTS / IMAGENET * PARTS + there * PARTS / IMAGENET]++;
        }
    double chi_squared = 0;
    for (int i = 0; i < CELLS; i++)
        chi_squared += pow(counts[i] - expected, 2) / expected;
    assert_float_equal(chi_squared, CELLS - 1, 4 * sqrt(2.0 * (CELLS - 1)));
}

static void epochs_seeds_and_streams_are_independent(void **state)
{
    (void)state;
    assert_independent((fl_draw_key){.epoch = 1}, 0);
    assert_independent((fl_draw_key){.seed = 1}, 0);
    assert_independent((fl_draw_key){0}, FL_DEFAULT_GROUP);
}

/* Two neighbours are mostly in one block, and so in one stream, but every pair is parted at times.
 */
static void blocks_are_cut_at_other_places_in_each_epoch(void **state)
{
    (void)state;
    enum { BLOCK = 8, EPOCHS = 800 };
    fl_sampler_opts opts = options(4096, BLOCK, 64, 4);
    fl_sampler sampler = sampler_of(&opts, 65536);
    fl_streams streams = fl_window_streams(&sampler);
    for (int64_t sample = 0; sample < BLOCK; sample++) {
        int parted = 0;
        for (fl_draw_key at = {0}; at.epoch < EPOCHS; at.epoch++)
            parted +=
                fl_streams_place(streams, (int64_t)fl_sampler_find(&sampler, at, sample)).stream !=
                fl_streams_place(streams, (int64_t)fl_sampler_find(&sampler, at, sample + 1))
                    .stream;
        assert_in_range(parted, EPOCHS / BLOCK - 40, EPOCHS / BLOCK + 40);
    }
}

/* Ranks and streams */

static int64_t count_streams_read(fl_streams streams, fl_step_share share)
{
    bool is_read[FL_MAX_STREAMS / 64] = {0};
    assert_true(streams.count <= (int64_t)FL_COUNT(is_read));
    int64_t read = 0;
    for (int64_t step = 0; step < streams.count * streams.group; step++)
        for (int64_t row = 0; row < share.rows; row++) {
            int64_t stream =
                fl_streams_place(streams, step * share.step + share.first + row).stream;
            read += !is_read[stream];
            is_read[stream] = true;
        }
    return read;
}

static void the_streams_of_a_rank_are_counted_right_and_can_be_made_its_own(void **state)
{
    (void)state;
    for (fl_streams streams = {1, 1}; streams.count <= 12; streams.count++)
        for (streams.group = 1; streams.group <= 6; streams.group++)
            for (int64_t rows = 1; rows <= 13; rows++)
                for (int64_t ranks = 1; ranks <= 6; ranks++) {
                    fl_step_share share = {ranks * rows, (ranks - 1) / 2 * rows, rows};
                    assert_int_equal(fl_streams_read(streams, share),
                                     count_streams_read(streams, share));
                    fl_streams fitted = streams;
                    assert_true(fl_streams_fit(&fitted, share));
                    assert_int_equal(count_streams_read(fitted, share) * ranks, fitted.count);
                }
    assert_false(fl_streams_fit(&(fl_streams){128, 32}, (fl_step_share){37 * 2048, 0, 37}));
}

static void the_defaults_keep_the_hosts_of_usual_runs_apart(void **state)
{
    (void)state;
    fl_streams streams = {FL_DEFAULT_STREAMS, FL_DEFAULT_GROUP};
    for (int64_t step = 32; step <= 4096; step *= 2)
        for (int64_t rows = 32; rows <= step; rows *= 2)
            assert_int_equal(fl_streams_read(streams, (fl_step_share){step, step - rows, rows}),
                             streams.count * rows / step);
}

/* Fetching */

/* Samples of 60 to 160 KB lie one after another, and a cache fetches whole chunks. */
enum { CHUNK = 1 << 20, MEAN_SAMPLE = 110000 };

static int64_t offset_of(int64_t sample)
{
    return sample * MEAN_SAMPLE + sample * 7919 % 50000;
}

/* A ring of the held chunks, from the least recently used. The entry after the chunks heads it. */
typedef struct {
    struct lru_entry {
        int64_t previous, next;
        bool is_held;
    } *at;
    int64_t head, room, fetches;
} lru_cache;

static void drop(lru_cache *cache, int64_t chunk)
{
    struct lru_entry *entry = &cache->at[chunk];
    cache->at[entry->previous].next = entry->next;
    cache->at[entry->next].previous = entry->previous;
    entry->is_held = false;
    cache->room++;
}

static void use(lru_cache *cache, int64_t chunk)
{
    struct lru_entry *head = &cache->at[cache->head];
    if (cache->at[chunk].is_held)
        drop(cache, chunk);
    else
        cache->fetches++;
    if (cache->room == 0)
        drop(cache, head->next);
    cache->at[chunk] = (struct lru_entry){head->previous, cache->head, true};
    cache->at[head->previous].next = chunk;
    head->previous = chunk;
    cache->room--;
}

typedef struct {
    int64_t batch_size, ranks, ranks_per_host;
    double cache; /* of each host, as a share of the dataset */
    int64_t resumed_at;
} run;

/* What all hosts fetch in an epoch with cold caches, as a multiple of the dataset's size. */
static double fetched(const fl_sampler_opts *opts, int64_t size, run r)
{
    fl_sampler sampler = sampler_of(opts, size);
    int64_t chunks = offset_of(size) / CHUNK + 1, fetches = 0;
    for (int64_t first = 0; first < r.ranks; first += r.ranks_per_host) {
        lru_cache cache = {test_calloc(chunks + 1, sizeof *cache.at), chunks,
                           (int64_t)(r.cache * (double)chunks)};
        cache.at[chunks] = (struct lru_entry){chunks, chunks};
        fl_step_layout layout = {size, r.batch_size, first, r.ranks, FL_LAST_PARTIAL};
        for (int64_t position = r.resumed_at;
             fl_steps_left(&layout, (fl_cursor){.position = position}) > 0;
             position += r.batch_size * r.ranks)
            for (layout.rank = first; layout.rank < first + r.ranks_per_host; layout.rank++) {
                fl_slice slice = fl_step_take(&layout, &(fl_cursor){.position = position});
                for (uint64_t row = 0; row < slice.count; row++) {
                    int64_t sample = pick(&sampler, 0, 0, (int64_t)(slice.start + row));
                    use(&cache, offset_of(sample) / CHUNK);
                    use(&cache, (offset_of(sample + 1) - 1) / CHUNK);
                }
            }
        fetches += cache.fetches;
        test_free(cache.at);
    }
    double times = (double)fetches / (double)chunks;
    print_message("window %d, %d ranks x %d rows, %d a host, cache %.3f: %.3f times the data\n",
                  opts->window, (int)r.ranks, (int)r.batch_size, (int)r.ranks_per_host, r.cache,
                  times);
    return times;
}

static void four_daemons_with_a_cache_of_a_tenth_fetch_imagenet_about_once(void **state)
{
    (void)state;
    fl_sampler_opts opts = defaults(262144);
    assert_true(fetched(&opts, IMAGENET, (run){256, 4, 1, 0.1}) <= 1.3);
    /* The four caches now hold a tenth between them. */
    opts.window = 65536;
    assert_true(fetched(&opts, IMAGENET, (run){256, 4, 1, 0.025}) <= 1.3);
}

enum { SMALL = 200003 };

static void hosts_fetch_little_with_any_batch_size_that_fits_the_streams(void **state)
{
    (void)state;
    fl_sampler_opts opts = defaults(32768), for_three = options(32768, 128, 120, 32);
    assert_true(fetched(&opts, SMALL, (run){32, 4, 1, 0.1}) <= 1.3);
    assert_true(fetched(&opts, SMALL, (run){8, 16, 4, 0.1}) <= 1.3);
    assert_true(fetched(&for_three, SMALL, (run){64, 3, 1, 0.1}) <= 1.3);
    /* As if two ranks with batches of 32 had taken some steps. */
    assert_true(fetched(&opts, SMALL, (run){64, 4, 1, 0.1, 3 * 64}) <= 1.3);
    opts.repeats = 4;
    opts.repeat_gap = 64;
    assert_true(fetched(&opts, SMALL, (run){64, 4, 1, 0.1}) <= 0.5);
}

static void otherwise_they_fetch_several_times_the_dataset(void **state)
{
    (void)state;
    fl_sampler_opts global = defaults(0), opts = defaults(32768);
    assert_true(fetched(&global, SMALL, (run){64, 4, 1, 0.1}) > 8);
    assert_true(fetched(&opts, SMALL, (run){64, 3, 1, 0.4}) > 2.5);
    assert_true(fetched(&opts, SMALL, (run){64, 4, 1, 0.02}) > 2.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_is_a_permutation_for_every_size),
        cmocka_unit_test(the_largest_numbers_do_not_overflow),
        cmocka_unit_test(the_order_never_changes),
        cmocka_unit_test(a_replacement_is_any_sample_of_its_window),
        cmocka_unit_test(the_only_sample_of_a_window_can_be_replaced),
        cmocka_unit_test(a_batch_of_sorted_data_holds_the_classes_of_many_blocks),
        cmocka_unit_test(a_dataset_smaller_than_the_window_is_mixed_as_well),
        cmocka_unit_test(epochs_seeds_and_streams_are_independent),
        cmocka_unit_test(blocks_are_cut_at_other_places_in_each_epoch),
        cmocka_unit_test(the_streams_of_a_rank_are_counted_right_and_can_be_made_its_own),
        cmocka_unit_test(the_defaults_keep_the_hosts_of_usual_runs_apart),
        cmocka_unit_test(four_daemons_with_a_cache_of_a_tenth_fetch_imagenet_about_once),
        cmocka_unit_test(hosts_fetch_little_with_any_batch_size_that_fits_the_streams),
        cmocka_unit_test(otherwise_they_fetch_several_times_the_dataset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
