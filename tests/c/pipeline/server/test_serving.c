/* libfeedline against a server in the same process, so that the sanitizers see both ends. */
#include "recipes.h"

#include <stdlib.h>

#include "clients/c/include/feedline.h"
#include "pipeline/inspect/dry_run.h"
#include "pipeline/server/server.h"
#include "pipeline/support/thread.h"

#define ENDPOINT "ipc://socket"
#define assert_api(call)                   \
    do {                                   \
        if ((call) != FEEDLINE_OK)         \
            fail_msg("%s", error.message); \
    } while (0)

enum { BATCH = 10, STEPS = DATA_SAMPLES / BATCH, PLENTY = 1 << 30 };

/* A batch takes two chunks. */
static const char recipe[] = "sampler: {shuffle: true}\n"
                             "stages: [decode, random_resized_crop: 100, normalize, batch: 10]";

static fl_error err;
static feedline_error error;

typedef struct {
    fl_pipeline *pipeline;
    fl_listener listener;
    fl_server *server;
    int stop;
    pthread_t thread;
} daemon_thread;

static void *serve(void *argument)
{
    daemon_thread *d = argument;
    fl_error failure;
    fl_server_run(d->server, d->stop, &failure);
    return NULL;
}

static void start_daemon(daemon_thread *d, size_t memory)
{
    fl_engine_config config = fl_engine_config_default(3);
    *d = (daemon_thread){open_pipeline(recipe, &config)};
    assert_ok(fl_listener_open(&d->listener, &(fl_listen_opts){ENDPOINT, .workers = 8}, &err));
    fl_server_opts opts = {.pipelines = &d->pipeline, .pipeline_count = 1, .memory = memory};
    assert_ok(fl_server_new(&d->listener, &opts, &d->server, &err));
    assert_ok(fl_event_open(&d->stop, &err));
    assert_ok(fl_thread_start(&d->thread, "server", serve, d, &err));
}

static void stop_daemon(daemon_thread *d)
{
    fl_event_raise(d->stop);
    pthread_join(d->thread, NULL);
    fl_server_destroy(&d->server);
    fl_pipeline_destroy(&d->pipeline);
    fl_close(&d->stop);
}

static feedline_loader *connect_loader(double poll_interval)
{
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = "r";
    options.endpoints = (const char *[]){ENDPOINT, NULL};
    options.poll_interval = poll_interval;
    feedline_loader *loader;
    assert_api(feedline_loader_open(&options, &loader, &error));
    return loader;
}

static void assert_batch_is(const feedline_batch *batch, int epoch, int step)
{
    fl_engine_config config = fl_engine_config_default(1);
    fl_pipeline *pipeline = open_pipeline(recipe, &config);
    fl_buffer expected = {0};
    fl_job *job;
    assert_ok(fl_dry_run_slice(pipeline, (fl_slice){0, epoch, step * BATCH, BATCH}, &expected, &job,
                               &err));
    for (int i = 0; i < job->manifest.count; i++) {
        const fl_manifest_entry *entry = &job->manifest.tensors[i];
        feedline_tensor tensor;
        assert_api(feedline_batch_tensor(batch, entry->name, &tensor, &error));
        assert_memory_equal(tensor.shape, entry->dims, entry->rank * sizeof *entry->dims);
        assert_int_equal(memcmp(tensor.data, expected.data + entry->offset, entry->bytes), 0);
    }
    fl_job_destroy(&job);
    fl_buffer_free(&expected);
    fl_pipeline_destroy(&pipeline);
}

static void assert_epoch(feedline_loader *loader, int epoch, int steps)
{
    feedline_pass *pass;
    feedline_batch *batch;
    assert_api(feedline_loader_set_epoch(loader, epoch, &error));
    assert_api(feedline_pass_begin(loader, &pass, &error));
    for (int step = 0; step < steps; step++) {
        assert_api(feedline_pass_next(pass, &batch, &error));
        assert_batch_is(batch, epoch, step);
        feedline_batch_release(&batch);
    }
    if (steps == STEPS)
        assert_int_equal(feedline_pass_next(pass, &batch, &error), FEEDLINE_END);
    feedline_pass_end(&pass);
}

static void loaders_ride_out_restarts_with_leases_and_with_copies(void **state)
{
    (void)state;
    write_data();
    feedline_loader *steady = connect_loader(0), *fickle = connect_loader(0);
    for (int round = 0; round < 4; round++) {
        daemon_thread d;
        start_daemon(&d, round % 2 ? PLENTY : 1);
        assert_epoch(steady, round, STEPS);
        assert_epoch(fickle, round, 1);
        assert_epoch(fickle, 50 + round, 1); /* cancels what it had prefetched */
        const char *stats;
        assert_api(feedline_loader_stats(steady, &stats, &error));
        assert_non_null(strstr(stats, round % 2 ? "\"batches_copied\":0" : "\"batches_leased\":0"));
        stop_daemon(&d);
    }
    feedline_loader_close(&steady);
    feedline_loader_close(&fickle);
}

/* Four senders release the copies' chunks, while the loaders' threads keep and drop mappings. */
static void loaders_that_overwrite_their_batches_disturb_nobody(void **state)
{
    (void)state;
    write_data();
    enum { LOADERS = 6, EPOCHS = 3, BATCH_BYTES = BATCH * 3 * 100 * 100 * 4 };
    const size_t budgets[] = {PLENTY, 8 * BATCH_BYTES, 1};
    for (size_t round = 0; round < FL_COUNT(budgets); round++) {
        daemon_thread d;
        start_daemon(&d, budgets[round]);
        feedline_loader *loaders[LOADERS];
        feedline_pass *passes[LOADERS] = {0};
        for (int i = 0; i < LOADERS; i++)
            loaders[i] = connect_loader(0);
        for (int turn = 0; turn < EPOCHS * STEPS * LOADERS; turn++) {
            int i = turn % LOADERS, step = turn / LOADERS % STEPS;
            int epoch = turn / LOADERS / STEPS + i / 2 * EPOCHS; /* each pair shares its batches */
            if (step == 0) {
                feedline_pass_end(&passes[i]);
                assert_api(feedline_loader_set_epoch(loaders[i], epoch, &error));
                assert_api(feedline_pass_begin(loaders[i], &passes[i], &error));
            }
            feedline_batch *batch;
            feedline_tensor images;
            assert_api(feedline_pass_next(passes[i], &batch, &error));
            assert_batch_is(batch, epoch, step);
            assert_api(feedline_batch_tensor(batch, "images", &images, &error));
            if (turn % 5 == 0)
                memset((char *)images.data + turn * 1000, 0xff, 4);
            feedline_batch_release(&batch);
        }
        for (int i = 0; i < LOADERS; i++) {
            feedline_pass_end(&passes[i]);
            feedline_loader_close(&loaders[i]);
        }
        stop_daemon(&d);
    }
}

static void a_poll_interval_breaks_up_a_wait(void **state)
{
    (void)state;
    write_data();
    feedline_loader *loader = connect_loader(0.01);
    const feedline_loader_info *info;
    assert_int_equal(feedline_loader_describe(loader, &info, NULL), FEEDLINE_AGAIN);
    daemon_thread d;
    start_daemon(&d, PLENTY);
    feedline_status status;
    while ((status = feedline_loader_describe(loader, &info, &error)) == FEEDLINE_AGAIN)
        continue;
    assert_api(status);
    assert_true(info->samples == DATA_SAMPLES && info->batch_size == BATCH);
    assert_string_equal(info->classes[2], "c");
    feedline_loader_close(&loader);
    stop_daemon(&d);
}

static void a_private_daemon_resumes_and_its_batch_outlives_it(void **state)
{
    (void)state;
    write_data();
    setenv("FEEDLINE_RUNTIME_DIR", "run", 1);
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe_text = recipe;
    options.data = "data";
    options.program = FEEDLINE_PROGRAM;
    feedline_loader *first, *second;
    assert_api(feedline_loader_open(&options, &first, &error));
    assert_api(feedline_loader_open(&options, &second, &error));
    assert_epoch(first, 4, 2);

    const char *saved;
    feedline_pass *pass;
    feedline_batch *batch;
    assert_api(feedline_loader_save(first, &saved, &error));
    assert_api(feedline_loader_restore(second, saved, true, &error));
    assert_api(feedline_pass_begin(second, &pass, &error));
    assert_api(feedline_pass_next(pass, &batch, &error));
    feedline_loader_close(&first);
    feedline_loader_close(&second);
    feedline_pass_end(&pass);
    assert_batch_is(batch, 4, 2);
    feedline_batch_release(&batch);
}

static void options_may_come_from_an_earlier_or_later_release(void **state)
{
    (void)state;
    struct {
        feedline_loader_options known;
        int64_t added;
    } later = {FEEDLINE_LOADER_OPTIONS_INIT};
    later.known.recipe = "r";
    later.known.endpoints = (const char *[]){ENDPOINT, NULL};
    feedline_loader *loader;
    later.known.struct_size = sizeof later;
    assert_api(feedline_loader_open(&later.known, &loader, &error));
    feedline_loader_close(&loader);
    later.added = 1;
    assert_int_equal(feedline_loader_open(&later.known, &loader, NULL), FEEDLINE_INVALID_VALUE);

    later.known.struct_size = offsetof(feedline_loader_options, prefetch);
    later.known.prefetch = -5;
    assert_api(feedline_loader_open(&later.known, &loader, &error));
    feedline_loader_close(&loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(loaders_ride_out_restarts_with_leases_and_with_copies),
        source_test(loaders_that_overwrite_their_batches_disturb_nobody),
        source_test(a_poll_interval_breaks_up_a_wait),
        source_test(a_private_daemon_resumes_and_its_batch_outlives_it),
        source_test(options_may_come_from_an_earlier_or_later_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
