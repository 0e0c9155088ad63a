/* Finding a sample's position again under buckets and aspect groups. tests/python has the rest. */
#include "sources.h"

#include <stdio.h>

#include "pipeline/dataset/sampler/window.h"

enum { SAMPLES = 301 };

/* The sizes come from columns, so the images need not exist. */
static void write_list(void)
{
    char text[32 * SAMPLES] = "file,h,w\n", *end = text + sizeof "file,h,w";
    for (int i = 0; i < SAMPLES; i++)
        end += snprintf(end, 32, "%d.png,%d,%d\n", i, 10 + i % 23, 10 + i * i % 29);
    write_file("list.csv", text);
    make_files("0.png");
}

static void assert_found_again(const fl_dataset *dataset, const fl_sampler_opts *opts)
{
    fl_sampler sampler;
    fl_error err;
    assert_ok(fl_sampler_init(&sampler, opts, dataset, &(fl_log){0}, &err));
    assert_true(sampler.bucket_count >= 3);
    for (fl_draw_key at = {.seed = 7}; at.epoch < 4; at.epoch++) {
        int64_t count = 0;
        for (at.position = 0; at.position < (uint64_t)sampler.length; at.position++) {
            if (fl_sampler_is_padding(&sampler, at))
                continue;
            count++;
            assert_int_equal(fl_sampler_find(&sampler, at, fl_sampler_pick(&sampler, at)),
                             at.position);
        }
        assert_int_equal(count, SAMPLES);
    }
    fl_sampler_free(&sampler);
}

static void finding_undoes_picking(void **state)
{
    (void)state;
    static const fl_size buckets[] = {{16, 8}, {8, 8}, {8, 12}, {8, 16}, {1, 99}};
    static const int groups[] = {1, 8, 25, 400};
    write_list();
    static const fl_decode_opts decode = {.dtype = FL_UINT8, .channels = 3, .exif = true};
    fl_dataset *dataset = open_source(SOURCE(.path = "list.csv", .size_columns = TEXTS("h", "w"),
                                             .needs_sizes = true, .decode = &decode));
    for (size_t i = 0; i < 4 * FL_COUNT(groups); i++) {
        fl_sampler_opts opts = {.shuffle = i & 1,
                                .repeats = 1,
                                .repeat_gap = 1,
                                .block = FL_DEFAULT_BLOCK,
                                .streams = FL_DEFAULT_STREAMS,
                                .group = groups[i / 4],
                                .buckets = {i & 2 ? FL_COUNT(buckets) : 0, buckets},
                                .aspect_groups = i & 2 ? 0 : 8};
        assert_found_again(dataset, &opts);
    }
    fl_dataset_destroy(&dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {source_test(finding_undoes_picking)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
