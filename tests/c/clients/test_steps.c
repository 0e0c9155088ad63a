/* How ranks cut an epoch of runs into batches, held against a plain list of its positions. */
#include "testing.h"

#include "clients/c/loader/steps.h"

enum { RUN = 12, MOST_POSITIONS = 400 };

static const uint64_t counts[] = {50, 1, 24, 0, 7, 35, 11, 18};

static fl_step_layout layout_of(int64_t batch_size, int64_t world_size, fl_last_batch last_batch)
{
    fl_runs runs = {RUN, 1, {FL_COUNT(counts), counts}, .is_shuffled = true};
    return (fl_step_layout){fl_runs_length(&runs), batch_size, 0, world_size, last_batch, runs};
}

static bool holds_sample(const fl_step_layout *layout, int64_t epoch, int64_t position)
{
    int buckets[FL_MAX_BUCKETS];
    fl_runs_list_short(&layout->runs, (uint64_t)epoch, buckets);
    int64_t offset = position - fl_runs_full_length(&layout->runs);
    return offset < 0 || (position < layout->length &&
                          offset % RUN < (int64_t)counts[buckets[offset / RUN]] % RUN);
}

/* Takes up to `most` steps on every rank, and counts how often each position is delivered. */
static fl_cursor take_steps(fl_step_layout layout, fl_cursor cursor, int64_t most, int *uses)
{
    fl_cursor first = cursor;
    int64_t steps = FL_MIN(fl_steps_left(&layout, cursor), most), left = 0;
    for (int64_t step = 0; step < steps; step++) {
        fl_cursor after = cursor;
        left = fl_steps_left(&layout, cursor);
        for (layout.rank = 0; layout.rank < layout.world_size; layout.rank++) {
            after = cursor;
            fl_slice slice = fl_step_take(&layout, &after);
            int64_t start = (int64_t)slice.start, end = start + (int64_t)slice.count;
            assert_true(end > start && start / RUN == (end - 1) / RUN);
            assert_true(start == layout.length || holds_sample(&layout, cursor.epoch, start));
            if (layout.last_batch != FL_LAST_PARTIAL && start % layout.batch_size == 0)
                assert_int_equal(slice.count, layout.batch_size);
            for (int64_t position = start; position < end; position++) {
                bool is_valid = holds_sample(&layout, cursor.epoch, position);
                assert_true(
                    is_valid || layout.last_batch == FL_LAST_PAD ||
                    (layout.last_batch == FL_LAST_PARTIAL && left == 1 && slice.count == 1));
                uses[position] += is_valid;
            }
        }
        cursor = after;
        assert_int_equal(fl_steps_left(&layout, cursor), left - 1);
        assert_int_equal(fl_steps_skip(&layout, first, step + 1).position, cursor.position);
    }
    return cursor;
}

static int64_t count_unused(const fl_step_layout *layout, int64_t epoch, const int *uses)
{
    int64_t unused = 0;
    for (int64_t position = 0; position < layout->length; position++) {
        assert_true(uses[position] <= 1);
        unused += holds_sample(layout, epoch, position) && uses[position] == 0;
    }
    return unused;
}

static const int64_t batch_sizes[] = {1, 3, 4, 12}, world_sizes[] = {1, 2, 5, 40};

static void only_drop_leaves_samples_out(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * 4 * 3 * 5; i++) {
        int64_t size = batch_sizes[i % 4], ranks = world_sizes[i / 4 % 4], epoch = i / 48;
        fl_step_layout layout = layout_of(size, ranks, (fl_last_batch)(i / 16 % 3));
        fl_cursor start = {.epoch = epoch};
        assert_int_equal(fl_steps_left(&layout, start), fl_steps_left(&layout, (fl_cursor){0}));
        int uses[MOST_POSITIONS] = {0};
        take_steps(layout, start, INT64_MAX, uses);
        int64_t batches = 0, dropped = 0;
        for (size_t bucket = 0; bucket < FL_COUNT(counts); bucket++) {
            batches += (int64_t)counts[bucket] / size;
            dropped += (int64_t)counts[bucket] % size;
        }
        assert_int_equal(count_unused(&layout, epoch, uses),
                         layout.last_batch == FL_LAST_DROP ? dropped + batches % ranks * size : 0);
    }
}

static void a_run_resumes_at_any_step_with_other_sizes(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * 4 * 3; i++) {
        fl_last_batch last_batch = (fl_last_batch)(i / 16);
        fl_step_layout before = layout_of(3, 2, last_batch);
        fl_step_layout after = layout_of(batch_sizes[i % 4], world_sizes[i / 4 % 4], last_batch);
        for (int64_t steps = 0; steps <= fl_steps_left(&before, (fl_cursor){0}); steps++) {
            int uses[MOST_POSITIONS] = {0};
            take_steps(after, take_steps(before, (fl_cursor){.epoch = i}, steps, uses), INT64_MAX,
                       uses);
            int64_t unused = count_unused(&before, i, uses);
            assert_true(unused == 0 || last_batch == FL_LAST_DROP);
        }
    }
}

static bool find_short_batch(fl_step_layout layout, fl_cursor cursor)
{
    for (; fl_steps_left(&layout, cursor) > 0; cursor = fl_steps_skip(&layout, cursor, 1))
        for (layout.rank = 0; layout.rank < layout.world_size; layout.rank++) {
            fl_cursor after = cursor;
            if ((int64_t)fl_step_take(&layout, &after).count < layout.batch_size)
                return true;
        }
    return false;
}

static void a_short_batch_is_foreseen_from_any_position(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * 4 * 3 * 2; i++) {
        fl_step_layout layout =
            layout_of(batch_sizes[i % 4], world_sizes[i / 4 % 4], (fl_last_batch)(i / 16 % 3));
        if (i / 48)
            layout.runs = (fl_runs){0};
        for (fl_cursor at = {0}; at.position <= layout.length; at.position++)
            assert_int_equal(fl_steps_have_short_batch(&layout, at), find_short_batch(layout, at));
    }
}

static void every_short_run_soon_comes_last(void **state)
{
    (void)state;
    fl_runs runs = layout_of(1, 1, FL_LAST_DROP).runs;
    int buckets[FL_MAX_BUCKETS], last[FL_COUNT(counts)] = {0};
    for (uint64_t epoch = 0; epoch < 12; epoch++)
        last[buckets[fl_runs_list_short(&runs, epoch, buckets) - 1]]++;
    for (int bucket = 0; bucket < (int)FL_COUNT(counts); bucket++)
        assert_true(counts[bucket] % RUN ? last[bucket] >= 1 && last[bucket] <= 3 : !last[bucket]);
}

static void runs_from_the_wire_must_fill_the_epoch(void **state)
{
    (void)state;
    fl_step_layout layout = layout_of(1, 1, FL_LAST_DROP);
    uint64_t length = (uint64_t)layout.length;
    assert_true(fl_runs_are_valid(&layout.runs, length));
    assert_false(fl_runs_are_valid(&layout.runs, length + RUN));
    assert_false(fl_runs_are_valid(&(fl_runs){RUN, 0, layout.runs.buckets}, length));
    assert_false(fl_runs_are_valid(&(fl_runs){1, 1, {2, (uint64_t[]){UINT64_MAX, 2}}}, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_drop_leaves_samples_out),
        cmocka_unit_test(a_run_resumes_at_any_step_with_other_sizes),
        cmocka_unit_test(a_short_batch_is_foreseen_from_any_position),
        cmocka_unit_test(every_short_run_soon_comes_last),
        cmocka_unit_test(runs_from_the_wire_must_fill_the_epoch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
