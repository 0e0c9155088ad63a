/* Whichever allocation fails, the result is the usual one or an error that blames memory. */
#include "pipeline/recipes.h"

#include <stdlib.h>
#include <xxhash.h>

#include "allocator.h"
#include "clients/c/include/feedline.h"
#include "inputs.h"
#include "pipeline/inspect/dry_run.h"
#include "pipeline/server/server.h"
#include "pipeline/support/thread.h"
#include "stages/decode/tiffs.h"

#define ENDPOINT "ipc://socket"

enum { PLENTY = 1 << 30 };

/* Does some work, and hashes what came of it. */
typedef fl_status work_fn(const void *input, uint64_t *result, fl_error *err);

typedef enum { ONE_FAILS, ALL_FAIL_FROM_THEN } shortage;

static void sweep(work_fn *work, const void *input, shortage kind)
{
    uint64_t expected = 0;
    fl_error err;
    assert_ok(work(input, &expected, &err));
    long after = 0, errors = 0;
    for (bool has_failed = true; has_failed; after++) {
        uint64_t result = 0;
        fail_allocation(after, kind == ALL_FAIL_FROM_THEN);
        fl_status status = work(input, &result, &err);
        has_failed = stop_failing();
        if (status == FL_OK && result != expected)
            fail_msg("allocation %ld changed the result", after);
        if (status != FL_OK && !(has_failed && strstr(err.message, "memory")))
            fail_msg("allocation %ld gave \"%s\"", after, err.message);
        errors += status != FL_OK;
    }
    print_message("%ld allocations, %ld errors\n", after - 1, errors);
    assert_true(errors > 0);
}

static void sweep_both_ways(work_fn *work, const void *input)
{
    sweep(work, input, ONE_FAILS);
    sweep(work, input, ALL_FAIL_FROM_THEN);
}

static fl_status fingerprint_recipe(const void *path, uint64_t *result, fl_error *err)
{
    fl_recipe *recipe;
    fl_recipe_spec spec = {path, "images", TEXTS("sampler.repeats=2", "flip.p={0: 0, 3: 1}")};
    FL_TRY(fl_recipe_load(&spec, &recipe, err));
    *result = recipe->fingerprint;
    fl_recipe_destroy(&recipe);
    return FL_OK;
}

static void loading_a_recipe(void **state)
{
    (void)state;
    write_inputs();
    write_file("r.yaml", "source: {classes: classes.txt}\n"
                         "stages:\n"
                         "  - decode\n"
                         "  - &warp {grid_sample: {grid: grid.npy}}\n"
                         "  - views: [{count: 2, stages: [*warp, one_of: [invert, []]]}]\n"
                         "  - flip\n"
                         "  - batch: 2\n");
    sweep_both_ways(fingerprint_recipe, "./r.yaml");
}

static fl_status fingerprint_dataset(const void *opts, uint64_t *result, fl_error *err)
{
    fl_dataset *dataset;
    FL_TRY(fl_dataset_open(opts, &(fl_log){0}, &dataset, err));
    *result = fl_dataset_fingerprint(dataset) + fl_dataset_classes(dataset).count;
    fl_dataset_destroy(&dataset);
    return FL_OK;
}

static void listing_a_dataset(void **state)
{
    (void)state;
    write_inputs();
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "images"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "images", .classes = TEXTS("b", "a")));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "images.csv"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "reals.txt"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "tr*.tar"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "keys.tar"));
    sweep_both_ways(fingerprint_dataset,
                    SOURCE(.path = "tree.zip", .masks = "tree.zip/top/a", .mask_suffix = ".png"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "tree.zip/list.csv"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "zipped.csv"));
    /* No index can be kept under a file, so this shard is scanned each time. */
    sweep_both_ways(fingerprint_dataset, &(fl_source_opts){"keys.tar", .index_cache = "grid.npy"});
}

static void listing_boxes(void **state)
{
    (void)state;
    make_files("images/a.jpg", "images/b.jpg");
    write_file("data.yaml", "path: gone\ntrain: ../images\nval: data/val.txt\nnames: [a, b]");
    write_file("val.txt", "data/images/a.jpg\n");
    write_file("labels/a.txt", "1 .5 .5 .2 .2\n");
    write_file("labels/b.txt", "7 .5 .5 .2 .2\n");
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "data.yaml"));
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "data.yaml", .subset = "val"));

    const char *xml = "<annotation><object><name>ant</name><bndbox><xmin>1</xmin><ymin>1</ymin>"
                      "<xmax>2</xmax><ymax>2</ymax></bndbox></object></annotation>";
    write_file("Annotations/a.xml", xml);
    write_file("Annotations/b.xml", xml);
    write_file("ImageSets/Main/val.txt", "a\n");
    sweep_both_ways(fingerprint_dataset,
                    SOURCE(.path = ".", .format = FL_SOURCE_VOC, .subset = "val"));

    write_file("rows.jsonl", "{\"image\": \"images/a.jpg\", "
                             "\"objects\": [{\"bbox\": [1, 2, 3, 4], \"label\": \"ant\"}]}");
    sweep_both_ways(fingerprint_dataset, SOURCE(.path = "rows.jsonl", .box_format = FL_BOXES_XYWH));
}

static fl_status fingerprint_source(const void *path, uint64_t *result, fl_error *err)
{
    fl_recipe *recipe;
    FL_TRY(fl_recipe_load(&(fl_recipe_spec){path}, &recipe, err));
    fl_status status = fingerprint_dataset(&recipe->source, result, err);
    fl_recipe_destroy(&recipe);
    return status;
}

static void uniting_and_filtering_parts(void **state)
{
    (void)state;
    make_files("t/cat/1.jpg", "t/cat/2.jpg", "t/dog/3.jpg");
    write_file("t/cat/1.txt", "caf\xc3\xa9");
    write_file("t/dog/3.txt", "b");
    write_file("l.csv", "file,label,fold,who\n4.jpg,ant,0,b\n5.jpg,dog,0,c\n6.jpg,dog,1,d\n");
    write_file("r.yaml", "source:\n"
                         "  fields: {who: {type: text, missing: a}}\n"
                         "  split: {folds: 2, part: train, group: who}\n"
                         "  parts:\n"
                         "    - {path: t, fields: {who: {from: .txt}}, where: {who: [a, b]}}\n"
                         "    - {path: l.csv, where: {fold: 0}}\n"
                         "stages: [decode, batch: 2]\n");
    sweep_both_ways(fingerprint_source, "./r.yaml");
}

static void listing_and_uniting_coco_files(void **state)
{
    (void)state;
    make_files("val/a.jpg");
    write_file("annotations/instances_val.json",
               "{\"images\": [{\"id\": \"a\", \"file_name\": \"a.jpg\", \"fold\": 1}],"
               "\"categories\": [{\"id\": 1, \"name\": \"ant\", \"keypoints\": [\"head\"]}],"
               "\"annotations\": [{\"image_id\": \"a\", \"caption\": \"b\"}, {\"image_id\": 2},"
               "{\"image_id\": \"a\", \"category_id\": 1, \"keypoints\": [1, 2, 2],"
               "\"segmentation\": [[0, 0, 1.5, 0, -1, 2]]}]}");
    write_file("r.yaml", "source:\n"
                         "  where: {fold: 1, class: ant}\n"
                         "  parts: [annotations/instances_val.json, {path: ., format: coco}]\n"
                         "stages: [decode, batch: 2]\n");
    sweep_both_ways(fingerprint_source, "./r.yaml");
}

static fl_status hash_corner(const void *file, uint64_t *result, fl_error *err)
{
    fl_decoder *decoder = fl_decoder_new();
    fl_patch corner;
    fl_status status = decoder ? fl_decoder_probe(decoder, &default_opts, fl_buffer_bytes(file),
                                                  &(fl_size){0}, err)
                               : fl_fail_memory(err);
    if (status == FL_OK)
        status = fl_decoder_read(decoder, (fl_rect){0, 0, 1, 20}, &corner, err);
    if (status == FL_OK)
        *result = XXH3_64bits(corner.data, (size_t)corner.rect.width * FL_RGB);
    fl_decoder_destroy(&decoder);
    assert_int_not_equal(status, FL_ERR_BAD_SAMPLE);
    return status;
}

static void decoding_a_tiff(void **state)
{
    (void)state;
    /* With JPEG, libtiff crashes if libjpeg cannot be started. */
    static const int compressions[] = {COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE,
                                       COMPRESSION_ZSTD};
    for (size_t i = 0; i < FL_COUNT(compressions); i++) {
        fl_buffer file = write_tiff((tiff_layout){compressions[i], .is_tiled = true});
        sweep_both_ways(hash_corner, &file);
        fl_buffer_free(&file);
    }
}

static fl_status hash_batch(const void *input, uint64_t *result, fl_error *err)
{
    const fl_pipeline *pipeline = input;
    fl_buffer memory = {0};
    fl_job *job;
    fl_field_set fields = fl_dataset_annotations(pipeline->dataset)
                              ? ((fl_field_set)1 << pipeline->schema.count) - 1
                              : fl_schema_default_fields(&pipeline->schema);
    fl_slice slice = {.count = FL_MIN(INPUT_IMAGES, pipeline->length)};
    fl_status status = fl_dry_run_fields(pipeline, slice, fields, &memory, &job, err);
    if (status == FL_OK)
        *result = XXH3_64bits_withSeed(memory.data, job->manifest.bytes, *result);
    fl_job_destroy(&job);
    fl_buffer_free(&memory);
    return status;
}

/* The second batch shows whether the first left anything wrong in a cache. */
static fl_status use_pipeline(fl_pipeline *pipeline, fl_cache_budget *indexes, uint64_t *result,
                              fl_error *err)
{
    FL_TRY(fl_pipeline_keep_indexes(pipeline, indexes, err));
    FL_TRY(fl_pipeline_keep_pixels(pipeline, err));
    FL_TRY(hash_batch(pipeline, result, err));
    return hash_batch(pipeline, result, err);
}

static fl_status open_on_one_thread(const void *yaml, fl_pipeline **pipeline, fl_error *err)
{
    fl_engine_config config = fl_engine_config_default(1);
    config.readers = 1;
    fl_recipe *recipe;
    FL_TRY(fl_recipe_load(&(fl_recipe_spec){"r", .text = {yaml, strlen(yaml)}}, &recipe, err));
    return fl_pipeline_open(&recipe, &config, &(fl_log){0}, pipeline, err);
}

static fl_status hash_batches(const void *yaml, uint64_t *result, fl_error *err)
{
    fl_cache_budget indexes = {PLENTY};
    fl_pipeline *pipeline;
    FL_TRY(open_on_one_thread(yaml, &pipeline, err));
    fl_status status = use_pipeline(pipeline, &indexes, result, err);
    fl_pipeline_destroy(&pipeline);
    return status;
}

/* Most allocations are those of opening, which this leaves out. */
static void sweep_one_batch(const char *yaml)
{
    fl_pipeline *pipeline = NULL;
    fl_error err;
    assert_ok(open_on_one_thread(yaml, &pipeline, &err));
    assert(pipeline);
    sweep_both_ways(hash_batch, pipeline);
    fl_pipeline_destroy(&pipeline);
}

static void making_batches(void **state)
{
    (void)state;
    write_inputs();
    sweep_both_ways(hash_batches,
                    "source: {path: images, masks: masks, mask_suffix: .pgm}\n"
                    "mask_labels: {0-99: 1-100, default: 0}\n"
                    "stages: [decode, views: [random_resized_crop: 9, grid_sample: {elastic: 2}],"
                    "         gaussian_blur: 3, batch]");
    sweep_both_ways(hash_batches,
                    "source: {path: images}\n"
                    "cache: {pixels: 1M}\n"
                    "sampler: {shuffle: true, balance: true}\n"
                    "stages: [decode, resize: 12, normalize, batch, mix: {mixup: 1}]");
}

static void padding_and_joining_images_with_objects(void **state)
{
    (void)state;
    write_inputs();
    write_file("a.json",
               "{\"images\": [{\"id\": 1, \"file_name\": \"b/7.pgm\"}, {\"id\": 2, "
               "\"file_name\": \"b/4.bmp\", \"width\": 16, \"height\": 16}],"
               "\"categories\": [{\"id\": 1, \"name\": \"ant\"}],"
               "\"annotations\": [{\"image_id\": 1, \"category_id\": 1, \"keypoints\": [9, 3, 2],"
               "\"segmentation\": [[1, 1, 14, 2, 9, 15], [0, 9, 3, 9, 2, 15]]},"
               "{\"image_id\": 2, \"category_id\": 1,"
               "\"segmentation\": {\"size\": [16, 16], \"counts\": [40, 100, 116]}}]}");
    sweep_one_batch("source: {path: a.json, flip_order: [0]}\n"
                    "objects: {boxes_from: polygons}\n"
                    "stages: [decode, zoom_out: {p: 1}, flip, "
                    "         grid_sample: {rotate: 30}, batch: {pad_to: largest}]");
    sweep_one_batch("source: {path: a.json}\n"

                    "stages: [decode, resize: 12, mosaic: 20, batch]");
    sweep_one_batch("source: {path: a.json}\n"
                    "stages: [decode, zoom_out: {p: 1}, copy_paste, mixup,"
                    "         batch: {pad_multiple: 8}]");
}

static feedline_status hash_pass(feedline_loader *loader, uint64_t *result, feedline_error *error)
{
    feedline_pass *pass;
    feedline_batch *batch;
    feedline_status status = feedline_pass_begin(loader, &pass, error);
    while (status == FEEDLINE_OK &&
           (status = feedline_pass_next(pass, &batch, error)) == FEEDLINE_OK) {
        feedline_tensor images;
        assert_int_equal(feedline_batch_tensor(batch, "images", &images, error), FEEDLINE_OK);
        *result = XXH3_64bits_withSeed(images.data, images.shape[0], *result);
        feedline_batch_release(&batch);
    }
    feedline_pass_end(&pass);
    return status == FEEDLINE_END ? FEEDLINE_OK : status;
}

static fl_status train(const void *options, uint64_t *result, fl_error *err)
{
    feedline_loader *loader;
    feedline_error error;
    const char *saved;
    feedline_status status = feedline_loader_open(options, &loader, &error);
    if (status == FEEDLINE_OK)
        status = feedline_loader_save(loader, &saved, &error);
    if (status == FEEDLINE_OK)
        status = feedline_loader_restore(loader, saved, true, &error);
    if (status == FEEDLINE_OK)
        status = hash_pass(loader, result, &error);
    feedline_loader_close(&loader);
    return status == FEEDLINE_OK ? FL_OK : fl_fail(err, (fl_status)status, "%s", error.message);
}

/* A reply that cannot be encoded costs a second until the next ping, and has a dozen appends. */
static void sweep_training(feedline_loader_options *options)
{
    options->timeout = 30;
    appends_may_fail = false;
    sweep(train, options, ONE_FAILS);
    appends_may_fail = true;
}

static const char served_recipe[] =
    "stages: [decode, random_resized_crop: 2, batch: {size: 15}, flatten]";

typedef struct {
    fl_server *server;
    int stop;
} serving;

static void *serve(void *argument)
{
    const serving *s = argument;
    fl_server_run(s->server, s->stop, &(fl_error){0});
    return NULL;
}

/* One daemon lives through all the failures, which hit it and the trainer alike. */
static void sweep_with_daemon(size_t memory)
{
    fl_engine_config config = fl_engine_config_default(1);
    fl_pipeline *pipeline = open_pipeline(served_recipe, &config);
    fl_listener listener = {0};
    serving s;
    pthread_t thread;
    fl_error err;
    assert_ok(fl_listener_open(&listener, &(fl_listen_opts){ENDPOINT}, &err));
    assert_ok(fl_server_new(&listener, &(fl_server_opts){&pipeline, 1, memory}, &s.server, &err));
    assert_ok(fl_event_open(&s.stop, &err));
    assert_ok(fl_thread_start(&thread, "server", serve, &s, &err));

    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = "r";
    options.endpoints = (const char *[]){ENDPOINT, NULL};
    options.prefetch = 1;
    sweep_training(&options);

    fl_event_raise(s.stop);
    pthread_join(thread, NULL);
    fl_server_destroy(&s.server);
    fl_pipeline_destroy(&pipeline);
    fl_close(&s.stop);
}

static void serving_leases_and_copies(void **state)
{
    (void)state;
    write_data();
    sweep_with_daemon(PLENTY);
    sweep_with_daemon(1);
}

static void starting_a_private_daemon(void **state)
{
    (void)state;
    write_data();
    setenv("FEEDLINE_RUNTIME_DIR", "run", 1);
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe_text = served_recipe;
    options.data = "data";
    options.overrides = (const char *[]){"seed=3", NULL};
    options.program = FEEDLINE_PROGRAM;
    options.threads = options.prefetch = 1;
    sweep_training(&options);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        source_test(loading_a_recipe),
        source_test(listing_a_dataset),
        source_test(listing_boxes),
        source_test(uniting_and_filtering_parts),
        source_test(listing_and_uniting_coco_files),
        cmocka_unit_test(decoding_a_tiff),
        source_test(making_batches),
        source_test(padding_and_joining_images_with_objects),
        source_test(serving_leases_and_copies),
        source_test(starting_a_private_daemon),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
