/* The portable maths, the generator and the sampler's permutation. */
#include "testing.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/dataset/sampler/sampler.h"
#include "stages/random/portable_math.h"

static const fl_sampler_opts shuffled = {.shuffle = true, .repeats = 1, .repeat_gap = 1};

static void assert_close(double value, long double expected)
{
    if (fabsl(value - expected) > 4 * 0x1p-52 * fmaxl(fabsl(expected), 0.5))
        fail_msg("%.17g is not %.17Lg", value, expected);
}

static void maths_agrees_with_the_c_library(void **state)
{
    (void)state;
    for (int i = -5000; i <= 5000; i++) {
        double x = i * 0.00731, angle = i * 0.1447, positive = fabs(x * x * x) + 1e-9;
        assert_close(fl_exp(x), expl(x));
        assert_close(fl_log_e(positive), logl(positive));
        assert_close(fl_sin_degrees(angle), sinl(angle * M_PIl / 180));
        assert_close(fl_cos_degrees(angle), cosl(angle * M_PIl / 180));
    }
    assert_true(fl_cos_degrees(90) == 0 && fl_sin_degrees(-90) == -1 && fl_cos_degrees(540) == -1);
    assert_true(fl_exp(0) == 1 && fl_log_e(1) == 0 && fl_tan_degrees(0) == 0);
}

/* The known answer that Random123 publishes for a zero key and counter. */
static void the_generator_is_philox(void **state)
{
    (void)state;
    fl_rng rng = fl_rng_at((fl_draw_key){0}, 0);
    assert_int_equal(fl_rng_bits(&rng), 0x16554d9eca36314c);
    assert_int_equal(fl_rng_bits(&rng), 0xdb20fe9d672d0fdc);
    assert_int_equal(fl_rng_bits(&rng), 0xd7e772cee186176b);
    assert_int_equal(fl_rng_bits(&rng), 0x7e68b68aec7ba23b);
    assert_int_not_equal(fl_rng_bits(&rng), 0x16554d9eca36314c);
}

static void every_part_of_the_address_matters(void **state)
{
    (void)state;
    uint64_t flip = fl_rng_stream("flip", 0);
    fl_rng rngs[] = {
        fl_rng_at((fl_draw_key){0}, flip),
        fl_rng_at((fl_draw_key){.seed = 1}, flip),
        fl_rng_at((fl_draw_key){.epoch = 1}, flip),
        fl_rng_at((fl_draw_key){.position = 1}, flip),
        fl_rng_at((fl_draw_key){.attempt = 1}, flip),
        fl_rng_at((fl_draw_key){.view = 1}, flip),
        fl_rng_at((fl_draw_key){0}, fl_rng_stream("flip", 1)),
        fl_rng_at((fl_draw_key){0}, fl_rng_stream("resize", 0)),
    };
    enum { EACH = 12 };
    uint64_t seen[EACH * FL_COUNT(rngs)];
    for (size_t i = 0; i < FL_COUNT(seen); i++) {
        seen[i] = fl_rng_bits(&rngs[i / EACH]);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(seen[i], seen[earlier]);
    }
}

static int64_t pick(int64_t size, uint64_t epoch, uint64_t position)
{
    return fl_sampler_pick(&(fl_sampler){&shuffled, size},
                           (fl_draw_key){.epoch = epoch, .position = position});
}

static void an_epoch_is_a_permutation(void **state)
{
    (void)state;
    static const int64_t sizes[] = {1, 2, 3, 255, 256, 257, 512, 513, 1000, 20011};
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        bool *seen = test_calloc(sizes[i], sizeof *seen);
        for (int64_t position = 0; position < sizes[i]; position++) {
            int64_t sample = pick(sizes[i], i, position);
            assert_in_range(sample, 0, sizes[i] - 1);
            assert_false(seen[sample]);
            seen[sample] = true;
        }
        test_free(seen);
    }
    assert_in_range(pick(INT64_C(1) << 40, 0, 0), 1 << 20, (INT64_C(1) << 40) - 1);
}

/* Pearson's test, within four standard deviations of its mean on either side. */
static void assert_evenly_spread(const int *counts, int cells, int freedom)
{
    double total = 0, chi_squared = 0;
    for (int i = 0; i < cells; i++)
        total += counts[i];
    for (int i = 0; i < cells; i++)
        chi_squared += pow(counts[i] - total / cells, 2) / (total / cells);
    if (fabs(chi_squared - freedom) > 4 * sqrt(2.0 * freedom))
        fail_msg("chi squared is %.1f on %d degrees of freedom", chi_squared, freedom);
}

static void every_order_of_a_tiny_set_is_equally_likely(void **state)
{
    (void)state;
    enum { SIZE = 5, ORDERS = 120 };
    int counts[ORDERS] = {0};
    for (int epoch = 0; epoch < 40 * ORDERS; epoch++) {
        int64_t order[SIZE];
        int rank = 0; /* among the orders: its Lehmer code */
        for (int i = 0; i < SIZE; i++) {
            order[i] = pick(SIZE, epoch, i);
            rank *= i + 1;
            for (int earlier = 0; earlier < i; earlier++)
                rank += order[earlier] < order[i];
        }
        counts[rank]++;
    }
    assert_evenly_spread(counts, ORDERS, ORDERS - 1);
}

/* A class tree is sorted by class, so any pattern here would put like samples in a batch. */
static void neighbours_and_epochs_are_independent(void **state)
{
    (void)state;
    enum { SIZE = 1281167, PARTS = 16, CELLS = PARTS * PARTS };
    int by_part[CELLS] = {0}, by_low_bits[CELLS] = {0}, by_epoch[CELLS] = {0};
    for (int position = 0; position < 40000; position += 2) {
        int64_t here = pick(SIZE, 0, position), next = pick(SIZE, 0, position + 1);
        int64_t later = pick(SIZE, 1, position);
        by_part[here * PARTS / SIZE * PARTS + next * PARTS / SIZE]++;
        by_low_bits[here % PARTS * PARTS + next % PARTS]++;
        by_epoch[here * PARTS / SIZE * PARTS + later * PARTS / SIZE]++;
    }
    assert_evenly_spread(by_part, CELLS, CELLS - 1);
    assert_evenly_spread(by_low_bits, CELLS, CELLS - 1);
    assert_evenly_spread(by_epoch, CELLS, CELLS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maths_agrees_with_the_c_library),
        cmocka_unit_test(the_generator_is_philox),
        cmocka_unit_test(every_part_of_the_address_matters),
        cmocka_unit_test(an_epoch_is_a_permutation),
        cmocka_unit_test(every_order_of_a_tiny_set_is_equally_likely),
        cmocka_unit_test(neighbours_and_epochs_are_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
