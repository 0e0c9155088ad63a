#include "testing.h"

#include "pipeline/monitor/verdict.h"

/* Eight ranks on sixteen busy workers; each test changes what its case is about. */
static const fl_verdict_input decode_bound = {
    .trainers = 8,
    .images_per_second = 9000,
    .name = "node1:77",
    .rank = 3,
    .world_size = 8,
    .waiting = 0.18,
    .active = 1,
    .workers = 16,
    .busy_workers = 15.8,
    .busy_readers = 0.3,
    .cpu_cores = 15.9,
    .read_seconds_per_file = 0.00003,
    .stage = "decode",
};

static void expect(const fl_verdict_input *evidence, const char *bottleneck, const char *words)
{
    fl_verdict verdict = fl_verdict_of(evidence);
    assert_string_equal(verdict.bottleneck, bottleneck);
    if (!strstr(verdict.sentence, words))
        fail_msg("\"%s\" does not say \"%s\"", verdict.sentence, words);
}

static void names_the_stage_and_the_cores_that_are_missing(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    expect(&e, "decode",
           "rank 3 waits 18% of the time; decode is the limit; about 4 more cores would remove the "
           "wait");
    e.stage = "warp";
    e.waiting = 0.5;
    expect(&e, "warp", "about 16 more cores");
    e.waiting = 1;
    expect(&e, "warp", "would grow with every core");
}

static void names_the_largest_part_of_the_wait(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.waiting = 0.6;
    e.waiting_for_transform = 0.1;
    e.waiting_for_upload = 0.2;
    expect(&e, "decode", "more cores");
    e.waiting_for_transform = 0.3;
    expect(&e, "transform", "waits 60% of the time; the loader's transform is the limit");
    e.waiting_for_transform = 0;
    e.waiting_for_upload = 0.5;
    expect(&e, "upload", "send uint8");
    e.runs_packets = true;
    expect(&e, "upload", "the trainer's GPU is the limit");
    e.waiting_for_upload = 0.2;
    e.waiting_for_sample_transform = 0.3;
    expect(&e, "sample_transform", "raise sample_workers");
}

static void names_memory_only_if_it_leaves_workers_idle(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.readers_without_memory = 40; /* ahead of busy workers */
    expect(&e, "decode", "more cores");
    e.busy_workers = 5;
    expect(&e, "memory", "only 31% busy; raise --memory");
    e.readers_without_memory = 0;
    e.workers_without_memory = 11;
    expect(&e, "memory", "raise --memory");

    e.workers_without_memory = 1;
    e.readers_without_memory = 4;
    e.busy_readers = 60;
    expect(&e, "read", "faster storage");
}

static void tells_stolen_cores_from_too_little_prefetch(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.cpu_cores = 4;
    expect(&e, "decode", "get only 4.0 of their 16 cores");
    e.busy_workers = 4;
    e.active = 0.25;
    expect(&e, "decode", "only 25% busy, so raise the loader's prefetch");
}

static bool suggests_the_gpu(const fl_verdict_input *evidence)
{
    return strstr(fl_verdict_of(evidence).sentence, "device: trainer") != NULL;
}

static void suggests_the_trainers_gpu_only_where_it_would_help(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    assert_false(suggests_the_gpu(&e));
    e.could_stage_use_gpu = true;
    expect(&e, "decode", "would remove the wait; or set device: trainer");
    e.cpu_cores = 4;
    assert_true(suggests_the_gpu(&e));
    e.has_own_transform = true;
    assert_false(suggests_the_gpu(&e));

    e.has_own_transform = false;
    e.busy_workers = 4; /* for lack of prefetch, not of cores */
    e.active = 0.25;
    assert_false(suggests_the_gpu(&e));
}

static void blames_the_trainer_when_nobody_waits(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.waiting = 0.01;
    expect(&e, "trainer", "the trainer is the limit");
    e.images_per_second = 0;
    expect(&e, "trainer", "has taken any lately");
    e.trainers = 0;
    expect(&e, "idle", "no trainer");
}

static void blames_reading_only_while_workers_starve(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.busy_readers = 60;
    e.read_seconds_per_file = 0.02;
    expect(&e, "decode", "more cores");
    e.busy_workers = 5;
    expect(&e, "read", "20.0 ms a file");
    e.busy_workers = e.read_seconds_per_file = 0;
    expect(&e, "read", "check that the storage answers");
}

static void blames_the_gpu_only_if_it_is_the_busiest(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.gpu_busy = 0.9;
    expect(&e, "decode", "more cores");
    e.busy_workers = 6;
    expect(&e, "gpu", "GPU is the limit");
    e.gpu_busy = 0.5;
    e.busy_readers = 60;
    expect(&e, "read", "reading is the limit");
}

static void blames_the_network_only_for_copies_that_are_held_up(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.gets_copies = true;
    e.sending = 1;
    expect(&e, "decode", "more cores");
    e.active = 0.4;
    e.busy_workers = 6;
    expect(&e, "network", "send uint8");
    e.sending = 0.1; /* a trainer that takes its batches in bursts */
    expect(&e, "decode", "prefetch");
    e.waiting = 0.9; /* small batches, which leave at once and travel far */
    expect(&e, "network", "prefetch");
    e.gets_copies = false;
    expect(&e, "decode", "prefetch");
}

static void names_who_waits(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.world_size = 1;
    expect(&e, "decode", "node1:77 waits");
    e.trainers = 1;
    expect(&e, "decode", "the trainer waits");
}

static void gives_advice_that_fits_the_limit_of_remote_storage(void **state)
{
    (void)state;
    fl_verdict_input e = decode_bound;
    e.busy_workers = 3;
    e.busy_readers = 60;
    e.remote = (fl_remote_figures){.is_fetching = true,
                                   .answers = 9000,
                                   .first_byte_seconds = 0.05,
                                   .receiving_seconds = 0.002,
                                   .reads = 100,
                                   .max_reads = 256};
    expect(&e, "storage_latency",
           "50 ms a request with 100 reads in flight; raise the loader's prefetch");
    e.remote.reads = 250;
    expect(&e, "storage_latency", "raise storage.reads above 256");
    e.remote.reads = e.remote.max_reads = 1024;
    expect(&e, "storage_latency", "keep the samples in shards");
    e.remote.receiving_seconds = 0.3;
    e.remote.bytes_per_second = 120e6;
    expect(&e, "storage_bandwidth", "at 120.0 MB/s");
    e.remote.is_cache_too_small = true;
    expect(&e, "storage_cache", "raise storage.cache_size, or set sampler.window");
    e.remote.has_window = true;
    expect(&e, "storage_bandwidth", "if the disk can hold the dataset");
    e.remote.answers = 0;
    expect(&e, "storage_faults", "has not answered lately");
    e.remote.retries = 40;
    strcpy(e.remote.failure, "HTTP 503");
    expect(&e, "storage_faults", "tried again: HTTP 503");
    e.remote.is_fetching = false; /* the disk cache is slow */
    expect(&e, "read", "faster storage");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_advice_that_fits_the_limit_of_remote_storage),
        cmocka_unit_test(names_the_stage_and_the_cores_that_are_missing),
        cmocka_unit_test(names_the_largest_part_of_the_wait),
        cmocka_unit_test(names_memory_only_if_it_leaves_workers_idle),
        cmocka_unit_test(tells_stolen_cores_from_too_little_prefetch),
        cmocka_unit_test(suggests_the_trainers_gpu_only_where_it_would_help),
        cmocka_unit_test(blames_the_trainer_when_nobody_waits),
        cmocka_unit_test(blames_reading_only_while_workers_starve),
        cmocka_unit_test(blames_the_gpu_only_if_it_is_the_busiest),
        cmocka_unit_test(blames_the_network_only_for_copies_that_are_held_up),
        cmocka_unit_test(names_who_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
