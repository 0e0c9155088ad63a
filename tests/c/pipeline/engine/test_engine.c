#include "recipes.h"

#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "pipeline/engine/engine.h"
#include "pipeline/inspect/dry_run.h"
#include "pipeline/support/thread.h"

static const char recipe[] = "sampler: {shuffle: true}\n"
                             "stages: [decode, random_resized_crop: 24, flip, normalize, batch]";

static fl_error err;

static fl_buffer make(const char *yaml, const fl_engine_config *config, fl_slice slice)
{
    fl_pipeline *pipeline = open_pipeline(yaml, config);
    fl_buffer memory = {0};
    fl_job *job;
    assert_ok(fl_dry_run_slice(pipeline, slice, &memory, &job, &err));
    fl_job_destroy(&job);
    fl_pipeline_destroy(&pipeline);
    return memory;
}

static void draw_recipe(fl_rng *rng, char *yaml, size_t size)
{
    /* Each takes two numbers from 1 to 60. */
    static const char *const stages[] = {
        "resize: [%d, %d]",
        "resize: {size: %d, max_size: 1%02d, mode: [nearest, nearest_exact, bicubic]}",
        "resize: {size: [%d, %d], align_corners: true, mode: [bilinear, bicubic]}",
        "random_resized_crop: {size: [%d, %d], align_mode: 1}",
        "center_crop: [%d, %d]",
        "random_crop: {size: %d, padding: %d, pad_if_needed: true, fill: 9}",
        "flip: 0.9%d%d",
        "flip: {axis: vertical, p: 0.9%d%d}",
        "grid_sample: {rotate: %d, shear: %d}",
    };
    int used = snprintf(yaml, size, "stages:\n- decode: {channels: %d}\n- ",
                        fl_rng_chance(rng, 0.3) ? 1 : 3);
    for (int64_t left = fl_rng_int(rng, 1, 5); left > 0; left--) {
        const char *stage = stages[fl_rng_int(rng, 0, FL_COUNT(stages) - 1)];
        int first = (int)fl_rng_int(rng, 1, 60);
        used += snprintf(yaml + used, size - used, stage, first, (int)fl_rng_int(rng, 1, 60));
        used += snprintf(yaml + used, size - used, "\n- ");
    }
    snprintf(yaml + used, size - used, "center_crop: [19, 23]\n- batch");
}

static void random_recipes_give_the_plain_paths_bytes(void **state)
{
    (void)state;
    write_data();
    fl_engine_config fast = fl_engine_config_default(3), plain = {1, 1, fl_kernels_for(0)};
    for (uint64_t seed = 0; seed < 60; seed++) {
        char yaml[1024];
        fl_rng rng = fl_rng_at((fl_draw_key){seed}, 0);
        draw_recipe(&rng, yaml, sizeof yaml);
        fl_slice slice = {.seed = seed, .count = DATA_SAMPLES + 2};
        fl_buffer expected = make(yaml, &plain, slice), got = make(yaml, &fast, slice);
        if (got.size != expected.size || memcmp(got.data, expected.data, got.size) != 0)
            fail_msg("the bytes differ for\n%s", yaml);
        fl_buffer_free(&expected);
        fl_buffer_free(&got);
    }
}

/* One worker mixes a batch whole. Seven get bands that are not all of one height. */
static void workers_that_share_a_mix_give_the_bytes_of_one(void **state)
{
    (void)state;
    write_data();
    static const char *const cases[][2] = {
        {"layout: nchw", "mixup: 1"},
        {"layout: nhwc, dtype: float16", "mixup: 1, partner: reverse"},
        {"layout: nchw, dtype: bfloat16", "cutmix: 1, partner: reverse, smoothing: 0.1"},
        {"layout: nhwc", "cutmix: 1"},
    };
    fl_engine_config one = fl_engine_config_default(1), several = fl_engine_config_default(7);
    for (uint64_t i = 0; i < FL_COUNT(cases); i++) {
        char yaml[256];
        snprintf(yaml, sizeof yaml,
                 "{on_bad_sample: blank, stages: [decode, resize: [151, 133], normalize, "
                 "batch: {%s}, mix: {%s}]}",
                 cases[i][0], cases[i][1]);
        fl_slice slice = {.seed = i, .count = DATA_SAMPLES + 2};
        fl_buffer expected = make(yaml, &one, slice), got = {0};
        fl_pipeline *pipeline = open_pipeline(yaml, &several);
        fl_job *job;
        assert_ok(fl_dry_run_slice(pipeline, slice, &got, &job, &err));
        assert_int_equal(job->parts, 1 + 7);
        assert_int_equal(got.size, expected.size);
        assert_int_equal(memcmp(got.data, expected.data, got.size), 0);
        fl_job_destroy(&job);
        fl_pipeline_destroy(&pipeline);
        fl_buffer_free(&expected);
        fl_buffer_free(&got);
    }
}

/* An owner of NULL stands for memory that has run out. */
static fl_status reserve(void *owner, size_t bytes, size_t kept, uint8_t **data, fl_error *error)
{
    (void)kept; /* these batches have no ragged field */
    if (!owner)
        return fl_fail_memory(error);
    FL_TRY(fl_buffer_resize(owner, bytes, error));
    *data = ((fl_buffer *)owner)->data;
    return FL_OK;
}

static void run_to_the_end(fl_engine *engine, int event, int jobs)
{
    while (jobs > 0) {
        assert_int_equal(poll(&(struct pollfd){.fd = event, .events = POLLIN}, 1, 60000), 1);
        fl_event_clear(event);
        while (fl_engine_collect(engine))
            jobs--;
    }
}

static void cancelled_and_failed_jobs_do_not_disturb_the_others(void **state)
{
    (void)state;
    write_data();
    enum { JOBS = 60, CANCELLED = 1, STARVED = 2 };
    fl_engine_config config = fl_engine_config_default(8);
    fl_pipeline *pipeline = open_pipeline(recipe, &config);
    fl_slice slice = {.epoch = 3, .count = DATA_SAMPLES};
    fl_buffer expected = make(recipe, &config, slice), memory[JOBS] = {0};
    int event;
    fl_engine *engine;
    fl_job *jobs[JOBS];
    assert_ok(fl_event_open(&event, &err));
    assert_ok(fl_engine_new(&config, event, &engine, &err));
    for (int i = 0; i < JOBS; i++) {
        assert_ok(fl_job_new(pipeline, slice, fl_schema_default_fields(&pipeline->schema), reserve,
                             &jobs[i], &err));
        jobs[i]->owner = i % 3 == STARVED ? NULL : &memory[i];
        fl_engine_submit(engine, jobs[i]);
        if (i % 3 == CANCELLED)
            fl_engine_cancel(jobs[i]);
    }
    run_to_the_end(engine, event, JOBS);

    for (int i = 0; i < JOBS; i++) {
        static const fl_status outcomes[] = {FL_OK, FL_ERR_REFUSED, FL_ERR_MEMORY};
        assert_int_equal(jobs[i]->error.status, outcomes[i % 3]);
        if (i % 3 == 0)
            assert_memory_equal(memory[i].data, expected.data, expected.size);
        fl_job_destroy(&jobs[i]);
        fl_buffer_free(&memory[i]);
    }
    fl_engine_destroy(&engine);
    fl_close(&event);
    fl_buffer_free(&expected);
    fl_pipeline_destroy(&pipeline);
}

/* Most of the threads are asleep at any time, so a lost wake-up would leave a job unfinished. */
static void many_threads_finish_mixed_jobs_that_are_cancelled_at_any_moment(void **state)
{
    (void)state;
    write_data();
    enum { ROUNDS = 40, JOBS = 2 };
    static const char mixed[] =
        "stages: [decode, resize: [128, 128], normalize, batch, mix: {mixup: 1}]";
    fl_engine_config config = fl_engine_config_default(32), one = fl_engine_config_default(1);
    fl_pipeline *pipeline = open_pipeline(mixed, &config);
    fl_slice slice = {.start = 10, .count = 12};
    fl_buffer expected = make(mixed, &one, slice), memory[JOBS] = {0};
    int event;
    fl_engine *engine;
    assert_ok(fl_event_open(&event, &err));
    assert_ok(fl_engine_new(&config, event, &engine, &err));
    int64_t round_time = 0;
    for (int round = 0; round < ROUNDS; round++) {
        fl_job *jobs[JOBS];
        int64_t began = fl_now();
        for (int i = 0; i < JOBS; i++) {
            assert_ok(fl_job_new(pipeline, slice, fl_schema_default_fields(&pipeline->schema),
                                 reserve, &jobs[i], &err));
            jobs[i]->owner = &memory[i];
            fl_engine_submit(engine, jobs[i]);
        }
        fl_sleep(round_time * round / ROUNDS);
        fl_engine_cancel(jobs[0]);
        run_to_the_end(engine, event, JOBS);
        round_time = fl_now() - began;
        assert_false(jobs[1]->failed);
        assert_int_equal(memcmp(memory[1].data, expected.data, expected.size), 0);
        for (int i = 0; i < JOBS; i++)
            fl_job_destroy(&jobs[i]);
    }
    fl_engine_destroy(&engine);
    fl_close(&event);
    for (int i = 0; i < JOBS; i++)
        fl_buffer_free(&memory[i]);
    fl_buffer_free(&expected);
    fl_pipeline_destroy(&pipeline);
}

/* An engine with one job, whose memory does not come until `gate` is posted. */
typedef struct {
    fl_pipeline *pipeline;
    fl_engine *engine;
    int event;
    fl_job *job;
    fl_buffer memory;
    sem_t reached, gate;
} gated;

static fl_status reserve_at_gate(void *owner, size_t bytes, size_t kept, uint8_t **data,
                                 fl_error *error)
{
    gated *g = owner;
    sem_post(&g->reached);
    sem_wait(&g->gate);
    return reserve(&g->memory, bytes, kept, data, error);
}

static void start_gated(gated *g, const char *yaml, size_t buffer_limit)
{
    fl_engine_config config = fl_engine_config_default(4);
    *g = (gated){.pipeline = open_pipeline(yaml, &config)};
    sem_init(&g->reached, 0, 0);
    sem_init(&g->gate, 0, 0);
    assert_ok(fl_event_open(&g->event, &err));
    assert_ok(fl_engine_new(&config, g->event, &g->engine, &err));
    fl_engine_limit_buffers(g->engine, buffer_limit);
    assert_ok(fl_job_new(g->pipeline, (fl_slice){.count = 6},
                         fl_schema_default_fields(&g->pipeline->schema), reserve_at_gate, &g->job,
                         &err));
    g->job->owner = g;
    fl_engine_submit(g->engine, g->job);
    sem_wait(&g->reached);
}

static void end_gated(gated *g)
{
    fl_engine_destroy(&g->engine);
    fl_job_destroy(&g->job);
    fl_buffer_free(&g->memory);
    fl_close(&g->event);
    fl_pipeline_destroy(&g->pipeline);
}

static void a_cancel_does_not_wait_for_the_batchs_memory(void **state)
{
    (void)state;
    write_data();
    gated g;
    start_gated(&g, recipe, SIZE_MAX);
    fl_engine_cancel(g.job);
    sem_post(&g.gate);
    run_to_the_end(g.engine, g.event, 1);
    assert_int_equal(g.job->error.status, FL_ERR_REFUSED);
    end_gated(&g);
}

static const char whole_image[] = "stages: [decode, resize: [8, 8], batch]";

/* Each file takes 5 MB and its pixels 15 MB, so only one sample fits the smallest limit. */
static void write_large_data(void)
{
    for (int i = 0; i < 6; i++) {
        char path[32];
        snprintf(path, sizeof path, "data/a/%d.pgm", i);
        write_file(path, "P5 2500 2000 255\n");
        assert_int_equal(truncate(path, 2500 * 2000 + 32), 0);
    }
}

static void await_waiting(const gated *g, bool any)
{
    while ((fl_engine_buffer_usage(g->engine).waiting > 0) != any)
        fl_sleep(FL_MILLISECOND);
}

static void a_cancel_ends_the_waits_for_room(void **state)
{
    (void)state;
    write_large_data();
    gated g;
    start_gated(&g, whole_image, 0);
    await_waiting(&g, true);
    fl_engine_cancel(g.job);
    await_waiting(&g, false); /* although the sample at the gate still has all the room */
    sem_post(&g.gate);
    run_to_the_end(g.engine, g.event, 1);
    assert_int_equal(g.job->error.status, FL_ERR_REFUSED);
    end_gated(&g);
}

static void the_engine_stops_while_samples_wait_for_room(void **state)
{
    (void)state;
    write_large_data();
    gated g;
    start_gated(&g, whole_image, 0);
    await_waiting(&g, true);
    sem_post(&g.gate);
    fl_engine_destroy(&g.engine);
    assert_null(g.engine);
    end_gated(&g);
}

/* The bad sample has a sound header, so the rows are measured with it and rendered twice. */
static void rows_that_are_rendered_again_count_once(void **state)
{
    (void)state;
    write_data();
    char junk[512];
    snprintf(junk, sizeof junk, "P2 99 1 255\n%400s", "x");
    write_file("data/a/07.ppm", junk);
    fl_engine_config config = fl_engine_config_default(2);
    fl_pipeline *pipeline = open_pipeline(
        "{on_bad_sample: blank, stages: [decode, batch: {pad_to: largest}]}", &config);
    fl_buffer memory = {0};
    fl_job *job;
    assert_ok(fl_dry_run_slice(pipeline, (fl_slice){.count = 10}, &memory, &job, &err));
    assert_int_equal(job->pass, 3);
    assert_int_equal(fl_counters_sum(&pipeline->state->counters, FL_COUNT_IMAGES), 9);
    assert_int_equal(fl_counters_sum(&pipeline->state->counters, FL_COUNT_BAD_SAMPLES), 1);
    fl_job_destroy(&job);
    fl_buffer_free(&memory);
    fl_pipeline_destroy(&pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(random_recipes_give_the_plain_paths_bytes),
        source_test(workers_that_share_a_mix_give_the_bytes_of_one),
        source_test(cancelled_and_failed_jobs_do_not_disturb_the_others),
        source_test(many_threads_finish_mixed_jobs_that_are_cancelled_at_any_moment),
        source_test(a_cancel_does_not_wait_for_the_batchs_memory),
        source_test(a_cancel_ends_the_waits_for_room),
        source_test(the_engine_stops_while_samples_wait_for_room),
        source_test(rows_that_are_rendered_again_count_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
