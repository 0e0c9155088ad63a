#include "pipeline/recipes.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/monitor/web/metrics.h"

static void quantiles_cover_only_the_window(void **state)
{
    (void)state;
    fl_latencies now = {0};
    for (int i = 0; i < 1000; i++)
        fl_latencies_add(&now, 9 * FL_SECOND);
    const fl_latencies earlier = now;
    assert_true(fl_latencies_quantile(&now, &earlier, 0.5) == 0);
    for (int milliseconds = 1; milliseconds <= 100; milliseconds++)
        fl_latencies_add(&now, milliseconds * FL_MILLISECOND);
    for (int percent = 1; percent <= 100; percent++) {
        double seconds = fl_latencies_quantile(&now, &earlier, (percent - 0.5) / 100);
        assert_true(fabs(1000 * seconds / percent - 1) < 0.091);
    }
    fl_latencies_add(&now, 0);
    fl_latencies_add(&now, 3600 * FL_SECOND);
    assert_int_equal(now.counts[0], 1);
    assert_int_equal(now.counts[FL_LATENCY_BUCKETS - 1], 1);
}

static void keeps_the_latest_bad_samples_once_each(void **state)
{
    (void)state;
    fl_bad_samples *bad = fl_bad_samples_new();
    for (int index = 0; index < 20; index++)
        fl_bad_samples_add(bad, index, "cut");
    fl_bad_samples_add(bad, 17, "again");
    fl_bad_sample_list latest = fl_bad_samples_latest(bad);
    static const int expected[FL_KEPT_BAD_SAMPLES] = {17, 19, 18, 16, 15, 14, 13, 12};
    assert_int_equal(latest.count, FL_KEPT_BAD_SAMPLES);
    for (int i = 0; i < latest.count; i++)
        assert_int_equal(latest.at[i].index, expected[i]);
    assert_string_equal(latest.at[0].reason, "again");
    fl_bad_samples_destroy(&bad);
}

static const fl_gauges gauges = {
    .workers = 1, .readers = 8, .instruction_set = "c", .transport = "tcp"};

static fl_pipeline *watch_pipeline(fl_monitor *monitor)
{
    fl_error err;
    write_data();
    fl_engine_config config = fl_engine_config_default(1);
    fl_pipeline *pipeline = open_pipeline("stages: [decode, flip, flip, batch]", &config);
    assert_ok(fl_monitor_init(monitor, 1, &err));
    monitor->recipes[0] =
        (fl_watched_recipe){pipeline->recipe, pipeline->dataset, &pipeline->state->counters};
    return pipeline;
}

static void rates_forget_and_totals_do_not(void **state)
{
    (void)state;
    fl_monitor monitor;
    fl_pipeline *pipeline = watch_pipeline(&monitor);
    fl_trainer trainer = {0};
    fl_monitor_add_trainer(&monitor, &trainer, pipeline->recipe);
    fl_trainer_count_batch(&trainer, &(fl_delivered_batch){.images = 64, .requested_at = fl_now()});
    for (int ticks = 0; ticks < FL_HISTORY_SECONDS + 10; ticks++) {
        json_t *stats = fl_stats_new(&monitor, &gauges);
        assert_true(fl_stat(stats, "images_total") == 64);
        assert_int_equal(fl_stat(stats, "images_per_second") > 0, ticks < FL_SNAPSHOTS);
        assert_int_equal(json_array_size(json_object_get(stats, "history")),
                         FL_MIN(ticks, FL_HISTORY_SECONDS));
        json_decref(stats);
        fl_monitor_tick(&monitor);
    }
    fl_monitor_free(&monitor);
    fl_pipeline_destroy(&pipeline);
}

static void the_gpus_counters_reach_the_verdict_and_the_metrics(void **state)
{
    (void)state;
    fl_monitor monitor;
    fl_pipeline *pipeline = watch_pipeline(&monitor);
    fl_trainer trainer = {.name = "a\"b\\c\n\xff"};
    fl_trainer_update_waits(&trainer, (fl_waits){0});
    fl_monitor_add_trainer(&monitor, &trainer, pipeline->recipe);
    fl_timer_set(&monitor.active, true);
    fl_sleep(FL_MILLISECOND);
    fl_trainer_update_waits(&trainer, (fl_waits){.total = 1000 * FL_SECOND});
    fl_count(pipeline->state->counters.per_thread, FL_COUNT_GPU_BUSY_TIME, 1000 * FL_SECOND);
    fl_count(pipeline->state->counters.per_thread, FL_COUNT_GPU_STAGE_TIME + 2, 3 * FL_SECOND);

    json_t *stats = fl_stats_new(&monitor, &gauges);
    assert_string_equal(fl_stat_text(json_object_get(stats, "verdict"), "bottleneck"), "gpu");
    char *text = fl_metrics_new(&monitor, stats);
    assert_non_null(
        strstr(text, "stage_gpu_seconds_total{recipe=\"r\",stage=\"flip\",position=\"2\"} 3\n"));
    assert_non_null(
        strstr(text, "trainer=\"a\\\"b\\\\c\\\\x0a\\\\xff\",rank=\"0\",id=\"1\"} 1000"));
    free(text);
    json_decref(stats);
    fl_monitor_free(&monitor);
    fl_pipeline_destroy(&pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_cover_only_the_window),
        cmocka_unit_test(keeps_the_latest_bad_samples_once_each),
        source_test(rates_forget_and_totals_do_not),
        source_test(the_gpus_counters_reach_the_verdict_and_the_metrics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
