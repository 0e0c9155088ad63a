#include "sources.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void make_link(const char *target, const char *path)
{
    assert_int_equal(symlink(target, path), 0);
}

static void the_order_is_image_folder_s(void **state)
{
    (void)state;
    make_files("t/a-b/1.jpg", "t/a/z.jpg", "t/a/x/y/1.jpg", "t/a/x-y/1.jpg", "t/a/x/2.jpg",
               "t/a/x/10.PNG", "t/B/1.JPEG");
    assert_samples(SOURCE(.path = "t"),
                   "t/B/1.JPEG=0 | t/a/z.jpg=1 | t/a/x/10.PNG=1 | t/a/x/2.jpg=1 | "
                   "t/a/x-y/1.jpg=1 | t/a/x/y/1.jpg=1 | t/a-b/1.jpg=2");
}

/* Python sorts a stray byte as U+DC00 plus its value, so after this cat and before this emoji. */
static void names_that_are_not_utf8_sort_as_in_python(void **state)
{
    (void)state;
    make_files("t/\xc4/1.jpg", "t/猫/1.jpg", "t/😀/1.jpg", "t/\xff/1.jpg", "t/z/1.jpg");
    assert_classes(SOURCE(.path = "t"), "z | 猫 | \xc4 | \xff | 😀");
}

static void folders_from_macos_get_the_labels_of_those_from_elsewhere(void **state)
{
    (void)state;
    make_files("t/e\u0301lan/1.jpg", "t/fox/1.jpg");
    assert_samples(SOURCE(.path = "t"), "t/e\u0301lan/1.jpg=1 | t/fox/1.jpg=0");
    make_files("t/\u00e9lan/1.jpg", "t/ｆｏｘ/1.jpg");
    assert_classes(SOURCE(.path = "t"), "fox | \u00e9lan | ｆｏｘ");
    assert_logged("only in case, width or spacing: 1, namely ｆｏｘ");
}

static void what_is_left_out_is_logged(void **state)
{
    (void)state;
    make_files("t/a/1.jpg", "t/a/._1.jpg", "t/.git/1.jpg", "t/__MACOSX/a/1.jpg", "t/a/Thumbs.db",
               "t/empty/", "t/z/1.jpg", "t/cover.jpg");
    assert_int_equal(mkfifo("t/a/pipe.jpg", 0600), 0);
    assert_samples(SOURCE(.path = "t/"), "t/a/1.jpg=0 | t/z/1.jpg=2");
    assert_logged("hidden names left out: 3, such as .git");
    assert_logged("not images: 2, such as a/Thumbs.db");
    assert_logged("beside the class folders: 1, namely cover.jpg");
    assert_logged("empty classes, which keep their labels: 1, namely empty");
}

static void links_are_followed_and_loops_are_not(void **state)
{
    (void)state;
    make_files("t/a/1.jpg", "other/2.jpg");
    make_link("../other", "t/b");
    make_link("../../other/2.jpg", "t/a/link.jpg");
    make_link("..", "t/a/up");
    make_link(".", "t/self");
    make_link("spin", "t/a/spin");
    assert_samples(SOURCE(.path = "t"), "t/a/1.jpg=0 | t/a/link.jpg=0 | t/b/2.jpg=1");
    assert_logged("loops: 2, such as a/up");
    assert_classes(SOURCE(.path = "t"), "a | b");
}

static void folders_that_all_link_to_each_other_are_refused(void **state)
{
    (void)state;
    char path[32], target[32];
    for (int i = 0; i < 14 * 14; i++) {
        snprintf(path, sizeof path, "t/%d/", i / 14);
        make_files(path);
        snprintf(path, sizeof path, "t/%d/%d", i / 14, i % 14);
        snprintf(target, sizeof target, "../%d", i % 14);
        make_link(target, path);
    }
    assert_refused(SOURCE(.path = "t"), "lead to each other");
}

static void a_flat_folder_is_unlabelled(void **state)
{
    (void)state;
    make_files("t/b.jpg", "t/a.png", "t/notes/readme.txt");
    assert_samples(SOURCE(.path = "t"), "t/a.png=-100 | t/b.jpg=-100");
    assert_classes(SOURCE(.path = "t"), "");
    assert_classes(SOURCE(.path = "t", .classes = TEXTS("cat", "dog")), "cat | dog");
}

static void listed_classes_set_the_labels(void **state)
{
    (void)state;
    make_files("t/cat/1.jpg", "t/horse/1.jpg", "t/unused/");
    assert_samples(SOURCE(.path = "t", .classes = TEXTS("horse", "dog", "cat")),
                   "t/cat/1.jpg=2 | t/horse/1.jpg=0");
    assert_logged("namely dog");
    assert_refused(SOURCE(.path = "t", .classes = TEXTS("cat", "horses")),
                   "'horse' is not in source.classes; did you mean 'horses'?");
    assert_refused(SOURCE(.path = "t", .classes = TEXTS("cat", "horse", "cat")), "'cat' twice");
}

static void sources_without_samples_are_refused(void **state)
{
    (void)state;
    make_files("t/a/", "shards/README", "shards/train-0.tar");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(SOURCE(.path = "nowhere"), "nowhere: No such file");
    assert_refused(SOURCE(.path = "t"), "no images");
    assert_refused(SOURCE(.path = "shards"), "FOLDER/*.tar");
    assert_refused(SOURCE(.path = "pipe"), "not a file that can be read");
    assert_refused(SOURCE(.path = "t", .pattern = "{id}.jpg"), "source.pattern is for label lists");
}

static void the_fingerprint_covers_names_and_labels_but_not_the_place(void **state)
{
    (void)state;
    make_files("t/a/1.jpg", "t/b/2.jpg", "moved/a/1.jpg", "moved/b/2.jpg", "renamed/a/1.jpg",
               "renamed/b/3.jpg");
    write_file("t/list.txt", "a/1.jpg 0\nb/2.jpg 1\n");
    uint64_t original = fingerprint_of(SOURCE(.path = "t"));
    assert_int_equal(original, 0xc848812f45fdf38d); /* checkpoints hold it */
    assert_int_equal(original, fingerprint_of(SOURCE(.path = "moved")));
    assert_int_equal(original, fingerprint_of(SOURCE(.path = "t/list.txt")));
    assert_int_not_equal(original, fingerprint_of(SOURCE(.path = "renamed")));
    assert_int_not_equal(original, fingerprint_of(SOURCE(.path = "t", .classes = TEXTS("b", "a"))));
}

static void reading_tells_failures_apart_and_never_waits(void **state)
{
    (void)state;
    make_files("t/1.jpg", "t/2.jpg", "t/3.jpg", "t/4.jpg", "t/5.jpg");
    const fl_source_opts *opts = SOURCE(.path = "t");
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(unlink("t/2.jpg") || unlink("t/3.jpg") || mkfifo("t/3.jpg", 0600) ||
                         truncate("t/4.jpg", opts->max_file_size + 1) || unlink("t/5.jpg"),
                     0);
    make_link("5.jpg", "t/5.jpg");

    fl_error err;
    fl_buffer bytes = {0};
    assert_contents(dataset, 0, "t/1.jpg");
    assert_fails(read_image(dataset, 1, &bytes, &err), FL_ERR_MISSING, "No such file");
    assert_fails(read_image(dataset, 2, &bytes, &err), FL_ERR_BAD_SAMPLE, "not a regular");
    assert_fails(read_image(dataset, 3, &bytes, &err), FL_ERR_BAD_SAMPLE, "max_file_size");
    assert_fails(read_image(dataset, 4, &bytes, &err), FL_ERR_IO, "symbolic links");
    assert_null(bytes.data);
    fl_dataset_destroy(&dataset);
}

static void a_broken_link_that_may_be_a_class_is_refused(void **state)
{
    (void)state;
    make_files("t/a/1.jpg", "t/c/1.jpg");
    make_link("../unmounted/labels.csv", "t/labels.csv");
    assert_faults(SOURCE(.path = "t"), 0);
    make_link("../unmounted/deep", "t/a/deep");
    assert_faults(SOURCE(.path = "t"), 1);
    assert_logged("cannot be followed: 1, namely a/deep");

    make_link("../unmounted/b", "t/b");
    assert_refused(SOURCE(.path = "t"),
                   "'b' may be a class folder, but it cannot be followed (No such");
    assert_samples(SOURCE(.path = "t", .classes = TEXTS("a", "b", "c")),
                   "t/a/1.jpg=0 | t/c/1.jpg=2");
    assert_logged("cannot be followed: 2");
}

static void images_beside_the_class_folders_count_as_lost(void **state)
{
    (void)state;
    make_files("t/1.jpg", "t/2.jpg", "t/thumbs/1.jpg", "t/notes.txt", "t/.hidden.jpg");
    assert_faults(SOURCE(.path = "t"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(the_order_is_image_folder_s),
        source_test(names_that_are_not_utf8_sort_as_in_python),
        source_test(folders_from_macos_get_the_labels_of_those_from_elsewhere),
        source_test(what_is_left_out_is_logged),
        source_test(links_are_followed_and_loops_are_not),
        source_test(folders_that_all_link_to_each_other_are_refused),
        source_test(a_flat_folder_is_unlabelled),
        source_test(listed_classes_set_the_labels),
        source_test(sources_without_samples_are_refused),
        source_test(the_fingerprint_covers_names_and_labels_but_not_the_place),
        source_test(reading_tells_failures_apart_and_never_waits),
        source_test(a_broken_link_that_may_be_a_class_is_refused),
        source_test(images_beside_the_class_folders_count_as_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
