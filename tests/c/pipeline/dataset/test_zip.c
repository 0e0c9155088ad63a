/* Zip files as sources. tests/python has those that real programs write. */
#include "tars.h"
#include "zips.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libdeflate.h>

#include "pipeline/dataset/layouts/lists/csv.h"
#include "pipeline/storage/files.h"

#define PETS                                \
    {"cat/1.jpg"},                          \
    {                                       \
        "dog/2.jpg", .method = ZIP_DEFLATED \
    }
#define LONG_TEXT \
    "a long text, a long text, a long text, a long text, a long text, a long text, the end"

static void assert_read_fails(const fl_dataset *dataset, int64_t index, fl_status status,
                              const char *words)
{
    fl_error err;
    fl_buffer bytes = {0};
    assert_fails(read_image(dataset, index, &bytes, &err), status, words);
    fl_buffer_free(&bytes);
}

static void assert_sample_fails(const fl_source_opts *opts, int64_t index, fl_status status,
                                const char *words)
{
    fl_dataset *dataset = open_source(opts);
    assert_read_fails(dataset, index, status, words);
    fl_dataset_destroy(&dataset);
}

static void assert_mask_holds(const fl_source_opts *opts, int64_t index, const char *expected)
{
    fl_error err;
    fl_buffer bytes = {0};
    fl_dataset *dataset = open_source(opts);
    assert_ok(read_mask(dataset, index, &bytes, &err));
    assert_int_equal(bytes.size, strlen(expected));
    assert_memory_equal(bytes.data, expected, bytes.size);
    fl_buffer_free(&bytes);
    fl_dataset_destroy(&dataset);
}

static fl_bytes load(const char *path)
{
    static uint8_t bytes[4096];
    FILE *file = fopen(path, "rbe");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return (fl_bytes){bytes, size};
}

static void store(const char *path, fl_bytes bytes)
{
    unlink(path); /* ext4 would write a file that is replaced in place to the disk */
    FILE *file = fopen(path, "wbe");
    assert_non_null(file);
    fwrite(bytes.data, 1, bytes.size, file);
    assert_int_equal(fflush(file), 0);
    assert_int_equal(futimens(fileno(file), (struct timespec[]){{0}, {0}}), 0);
    assert_int_equal(fclose(file), 0);
}

/* Changes the byte that lies `distance` after the first occurrence of the text. */
static void patch(const char *path, const char *text, int distance, uint8_t byte)
{
    fl_bytes bytes = load(path);
    uint8_t *at = memmem(bytes.data, bytes.size, text, strlen(text));
    assert_non_null(at);
    at[distance] = byte;
    store(path, bytes);
}

static void a_tree_is_that_of_the_unpacked_folder(void **state)
{
    (void)state;
    make_files("t/a/b/2.jpg", "t/a/3.jpg", "t/a-b/1.jpg", "t/empty/", "t/z/4.png");
    make_zip("t.zip", {"z/4.png", LONG_TEXT, ZIP_DEFLATED}, {"empty/"}, {"a-b/1.jpg"},
             {"./a//b/2.jpg"}, {"/a/3.jpg"}, {"README"});
    const fl_source_opts *opts = SOURCE(.path = "t.zip");
    assert_samples(opts,
                   "t.zip:a/3.jpg=0 | t.zip:a/b/2.jpg=0 | t.zip:a-b/1.jpg=1 | t.zip:z/4.png=3");
    assert_true(fingerprint_of(opts) == fingerprint_of(SOURCE(.path = "t")));
    assert_sample_holds(opts, 0, "/a/3.jpg");
    assert_sample_holds(opts, 3, LONG_TEXT);
    assert_int_equal(rename("t.zip", "download"), 0);
    assert_classes(SOURCE(.path = "download"), "a | a-b | empty | z");
}

static void folders_that_hold_all_the_images_are_no_classes(void **state)
{
    (void)state;
    make_zip("t.zip", {"top/pets/cat/1.jpg"}, {"top/pets/dog/2.jpg"}, {"top/docs/a.pdf"},
             {"__MACOSX/top/pets/cat/._1.jpg"}, {".DS_Store"});
    const char *paths[] = {"t.zip", "t.zip/", "t.zip/top/pets", "t.zip/pets/"};
    for (size_t i = 0; i < FL_COUNT(paths); i++)
        assert_samples(SOURCE(.path = paths[i]),
                       "t.zip:top/pets/cat/1.jpg=0 | t.zip:top/pets/dog/2.jpg=1");
    assert_samples(SOURCE(.path = "t.zip", .classes = TEXTS("toys", "pets")),
                   "t.zip:top/pets/cat/1.jpg=1 | t.zip:top/pets/dog/2.jpg=1");
    assert_refused(SOURCE(.path = "t.zip/val"), "t.zip/val: the zip file has no such member");
}

static void a_list_is_read_within_it_or_beside_it(void **state)
{
    (void)state;
    const char *rows = "file,kind\nimg/2.jpg,dog\nimg\\1.jpg,cat\nimg/gone.jpg,cat\n";
    make_zip("t.zip", {"d/labels.csv", rows, ZIP_DEFLATED}, {"d/img/1.jpg"}, {"d/img/2.jpg"});
    write_file("labels.csv", rows);
    write_file("ids.csv", "id,kind\n2,dog\n1,cat\ngone,cat\n");
    const fl_source_opts *sources[] = {
        SOURCE(.path = "t.zip/d/labels.csv"),
        SOURCE(.path = "t.zip/labels.csv"),
        SOURCE(.path = "t.zip", .format = FL_SOURCE_LIST),
        SOURCE(.path = "labels.csv", .root = "t.zip"),
        SOURCE(.path = "labels.csv", .root = "t.zip/d"),
        SOURCE(.path = "ids.csv", .pattern = "t.zip/d/img/{id}.jpg")};
    for (size_t i = 0; i < FL_COUNT(sources); i++) {
        assert_samples(sources[i],
                       "t.zip:d/img/2.jpg=1 | t.zip:d/img/1.jpg=0 | t.zip:d/img/gone.jpg=0");
        assert_sample_holds(sources[i], 1, "d/img/1.jpg");
        assert_sample_fails(sources[i], 2, FL_ERR_MISSING, "no such member");
    }
    assert_true(fingerprint_of(sources[0]) == fingerprint_of(SOURCE(.path = "labels.csv")));
    make_files("loose/img/1.jpg");
    assert_sample_holds(SOURCE(.path = "t.zip/labels.csv", .root = "loose"), 1, "loose/img/1.jpg");
}

static void a_list_that_is_not_named_is_pointed_to(void **state)
{
    (void)state;
    make_zip("t.zip", {"train.csv", "a/1.jpg,7\n"}, {"README.txt"}, {"img/a/1.jpg"},
             {"img/b/2.jpg"});
    assert_classes(SOURCE(.path = "t.zip"), "a | b");
    assert_logged("the labels come from the folders' names; to read a label list within the zip "
                  "file, give its path as source.path: t.zip/train.csv;");
    assert_refused(SOURCE(.path = "t.zip", .pattern = "{id}.jpg"), "t.zip/train.csv");
    make_zip("t.zip", {"train.csv"}, {"test.csv"}, {"1.jpg"});
    assert_samples(SOURCE(.path = "t.zip"), "t.zip:1.jpg=-100");
    assert_logged("the images have no labels");
    assert_refused(SOURCE(.path = "t.zip", .format = FL_SOURCE_LIST),
                   "t.zip/train.csv or t.zip/test.csv");
}

static void rows_may_lead_into_several_zip_files_or_none(void **state)
{
    (void)state;
    make_zip("a.zip", {"1.jpg", "first"});
    make_zip("b.ZIP", {"1.jpg", "second"});
    make_files("folder.zip/1.jpg", "m/a.zip/1.png", "m/b.ZIP/1.png");
    write_file("l.csv", "a.zip/1.jpg,0\nfolder.zip/1.jpg,1\nb.ZIP/1.jpg,2\n");
    const fl_source_opts *opts = SOURCE(.path = "l.csv", .masks = "m", .mask_suffix = ".png");
    assert_samples(opts, "a.zip:1.jpg=0 | folder.zip/1.jpg=1 | b.ZIP:1.jpg=2");
    assert_sample_holds(opts, 0, "first");
    assert_sample_holds(opts, 1, "folder.zip/1.jpg");
    assert_sample_holds(opts, 2, "second");
    assert_mask_holds(opts, 2, "m/b.ZIP/1.png");
    uint64_t before = fingerprint_of(opts);
    write_file("l.csv", "b.ZIP/1.jpg,0\nfolder.zip/1.jpg,1\na.zip/1.jpg,2\n");
    assert_true(fingerprint_of(opts) != before);
    store("b.ZIP", (fl_bytes){load("b.ZIP").data, 50});
    assert_refused(opts, "b.ZIP: the zip file is truncated");
}

static void masks_lie_in_the_same_zip_file_in_another_or_in_none(void **state)
{
    (void)state;
    make_files("img/1.jpg", "img/2.jpg", "seg/1.png", "seg/2.png");
    make_zip("t.zip", {"img/1.jpg"}, {"img/2.jpg"}, {"seg/2.png"}, {"seg/1.png"},
             {"l.csv", "file,mask\nimg/1.jpg,seg/2.png\n"});
    make_zip("img.zip", {"img/1.jpg"}, {"img/2.jpg"});
    make_zip("seg.zip", {"seg/1.png"}, {"seg/2.png", .method = ZIP_DEFLATED});
    make_tar("img.tar", "1.jpg", "2.jpg");
    uint64_t unpacked =
        fingerprint_of(SOURCE(.path = "img", .masks = "seg", .mask_suffix = ".png"));
    const char *images[] = {"img", "img.zip", "t.zip/img", "img.tar"},
               *masks[] = {"seg", "seg.zip", "t.zip/seg"};
    for (size_t i = 0; i < FL_COUNT(images); i++) {
        for (size_t k = 0; k < FL_COUNT(masks); k++) {
            const fl_source_opts *opts =
                SOURCE(.path = images[i], .masks = masks[k], .mask_suffix = ".png");
            assert_mask_holds(opts, 1, "seg/2.png");
            assert_true(fingerprint_of(opts) == unpacked);
        }
    }
    assert_mask_holds(SOURCE(.path = "t.zip/l.csv", .mask_column = "mask"), 0, "seg/2.png");
}

static void fields_and_class_files_are_members_too(void **state)
{
    (void)state;
    make_zip("t.zip", PETS, {"dog/2.txt", LONG_TEXT, ZIP_DEFLATED}, {"dog/3.jpg"},
             {"dog/3.txt", "", ZIP_DEFLATED}, {"names.txt", "dog\r\ncat\r\n"});
    assert_values(SOURCE(.path = "t.zip", FIELDS(".txt")), 0, "(absent) | " LONG_TEXT " | ");
    fl_error err;
    fl_arena arena = {0};
    fl_texts names;
    assert_ok(fl_csv_read_lines("t.zip/names.txt", &arena, &names, &err));
    assert_samples(SOURCE(.path = "t.zip", .classes = names),
                   "t.zip:cat/1.jpg=1 | t.zip:dog/2.jpg=0 | t.zip:dog/3.jpg=0");
    fl_arena_free(&arena);
}

static void windows_names_are_converted(void **state)
{
    (void)state;
    uint8_t unicode[] = "up\x0e\0\1CRC!\xe7\x8c\xab/3.jpg";
    uint32_t crc = libdeflate_crc32(0, "?/3.jpg", 7);
    memcpy(unicode + 5, &crc, sizeof crc);
    make_zip("t.zip", {"top\\caf\x82\\1.jpg", "x", .is_from_windows = true},
             {"top\\dog\\", "", .is_from_windows = true},
             {"top/caf\xc3\xa9/2.jpg", .is_from_windows = true});
    assert_samples(SOURCE(.path = "t.zip/top"), "t.zip:top/café/1.jpg=0 | t.zip:top/café/2.jpg=0");
    assert_logged("code page 437");
    assert_classes(SOURCE(.path = "t.zip/top"), "café | dog");
    assert_sample_holds(SOURCE(.path = "t.zip/top"), 0, "x");
    make_zip("t.zip", {"a/b\\c.jpg"},
             {"?/3.jpg", .is_from_windows = true, .central_extras = {unicode, sizeof unicode - 1}});
    assert_samples(SOURCE(.path = "t.zip"), "t.zip:a/b\\c.jpg=0 | t.zip:猫/3.jpg=1");
    assert_sample_holds(SOURCE(.path = "t.zip"), 1, "?/3.jpg");
}

static void records_may_be_laid_out_in_any_way(void **state)
{
    (void)state;
    const zip_style styles[] = {{.is_zip64 = true},
                                {.prefix = "#!/bin/sh\n"},
                                {true, "MZ", "PK\5\6 is only in the comment here"}};
    for (size_t i = 0; i < FL_COUNT(styles); i++) {
        make_styled_zip("t.zip", styles[i], {"a/1.jpg", LONG_TEXT, ZIP_DEFLATED, ZIP_DESCRIPTOR},
                        {"a/2.jpg", .local_extra_bytes = 4000},
                        {"b/3.jpg", LONG_TEXT, ZIP_DEFLATED, .local_extra_bytes = 129});
        const char *expected[] = {LONG_TEXT, "a/2.jpg", LONG_TEXT};
        for (int k = 0; k < 3; k++)
            assert_sample_holds(SOURCE(.path = "t.zip"), k, expected[k]);
    }
}

/* The files have holes, and take no room. */
static void members_may_lie_beyond_4_gib(void **state)
{
    (void)state;
    const int64_t gib = 1 << 30;
    for (int is_zip64 = 0; is_zip64 <= 1; is_zip64++) {
        make_styled_zip("t.zip", (zip_style){is_zip64}, {"a/1.jpg"}, {"a/2.jpg", .hole = 3 * gib},
                        {"a/3.jpg", .hole = 3 * gib}, {"b/4.jpg"});
        assert_sample_holds(SOURCE(.path = "t.zip"), 0, "a/1.jpg");
        assert_sample_holds(SOURCE(.path = "t.zip"), 3, "b/4.jpg");
        assert_sample_fails(SOURCE(.path = "t.zip"), 1, FL_ERR_BAD_SAMPLE, "source.max_file_size");
    }
    make_zip("t.zip", {"video.mp4", .hole = 5 * gib}, PETS);
    assert_refused(SOURCE(.path = "t.zip"), "no ZIP64");
    make_zip("t.zip", {"l.csv", .hole = gib + 1});
    assert_refused(SOURCE(.path = "t.zip/l.csv"), "over the limit of 1 GiB");
}

static void links_are_followed_and_the_last_of_a_name_counts(void **state)
{
    (void)state;
    make_zip("t.zip", {"a/1.jpg", "old"}, {"a/1.jpg", "new"},
             {"b/2.jpg", "../a/1.jpg", .is_link = true},
             {"b/3.jpg", "../../outside.jpg", .is_link = true}, {"b/loop", "..", .is_link = true});
    const fl_source_opts *opts = SOURCE(.path = "t.zip");
    assert_samples(opts, "t.zip:a/1.jpg=0 | t.zip:b/2.jpg=1 | t.zip:b/3.jpg=1");
    assert_logged("replace an earlier one");
    assert_sample_holds(opts, 1, "new");
    assert_sample_fails(opts, 2, FL_ERR_MISSING, "a link leads to nothing");
    make_zip("t.zip", PETS, {"bird", "/data/bird", .is_link = true});
    assert_refused(opts, "'bird' may be a class folder");
}

static void what_cannot_be_read_is_named(void **state)
{
    (void)state;
    make_zip("t.zip", PETS, {"dog/3.jpg", .method = 9});
    assert_refused(SOURCE(.path = "t.zip"), "t.zip:dog/3.jpg: it is compressed with Deflate64");
    assert_samples(SOURCE(.path = "t.zip/cat"), "t.zip:cat/1.jpg=-100");
    make_zip("t.zip", {"l.csv", .flags = ZIP_ENCRYPTED}, {"in.zip"}, {"in.tar"});
    assert_refused(SOURCE(.path = "t.zip/l.csv"), "t.zip/l.csv: it is encrypted");
    const char *nested[] = {"t.zip/in.zip", "t.zip/in.zip/a", "t.zip/in.tar", "t.zip/*.tar"};
    for (size_t i = 0; i < FL_COUNT(nested); i++)
        assert_refused(SOURCE(.path = nested[i]), "unpack the outer zip file");
    assert_refused(SOURCE(.path = "*.zip"), "source.parts");
    make_zip("l.xlsx", {"[Content_Types].xml"}, {"xl/media/image1.png"});
    assert_refused(SOURCE(.path = "l.xlsx"), "save it as CSV");
    make_zip("t.zip", {"a"}, {"a/1.jpg"});
    assert_refused(SOURCE(.path = "t.zip"), "both a file and a folder");
    write_file("t.zip", "<html>Sign in to download this file</html>");
    assert_refused(SOURCE(.path = "t.zip"), "truncated, or it is none");
}

static void a_file_that_is_cut_anywhere_is_refused(void **state)
{
    (void)state;
    make_styled_zip("t.zip", (zip_style){true}, PETS);
    fl_bytes bytes = load("t.zip");
    while (bytes.size-- > 0) {
        store("t.zip", bytes);
        assert_refused(SOURCE(.path = "t.zip"), "t.zip: the zip file is truncated");
    }
}

static void no_changed_bit_gives_a_wrong_image_or_class(void **state)
{
    (void)state;
    make_zip("t.zip", {"cat/1.jpg", "miaow"}, {"dog/2.jpg", LONG_TEXT, ZIP_DEFLATED},
             {"dog/3.jpg", LONG_TEXT}, {"cat/4.jpg", "miaow"});
    fl_bytes whole = load("t.zip");
    int refusals = 0, failed_reads = 0;
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        ((uint8_t *)whole.data)[bit / 8] ^= 1 << bit % 8;
        store("t.zip", whole);
        ((uint8_t *)whole.data)[bit / 8] ^= 1 << bit % 8;
        fl_error err;
        fl_dataset *dataset;
        fl_buffer bytes = {0};
        const fl_source_opts *opts = SOURCE(.path = "t.zip");
        refusals += fl_dataset_open(opts, &(fl_log){0}, &dataset, &err) != FL_OK;
        for (int64_t i = 0, label; dataset && i < fl_dataset_size(dataset); i++) {
            if (read_image(dataset, i, &bytes, &err) != FL_OK) {
                failed_reads++;
                continue;
            }
            fl_dataset_label(dataset, i, &label);
            bool is_cat = bytes.size == strlen("miaow");
            assert_memory_equal(bytes.data, is_cat ? "miaow" : LONG_TEXT, bytes.size);
            assert_string_equal(fl_dataset_classes(dataset).at[label], is_cat ? "cat" : "dog");
        }
        fl_buffer_free(&bytes);
        fl_dataset_destroy(&dataset);
    }
    assert_true(refusals > 0 && failed_reads > 0);
}

static void a_damaged_member_is_a_bad_sample_but_a_damaged_name_is_not(void **state)
{
    (void)state;
    make_zip("t.zip", {"cat/1.jpg", "miaow"}, {"dog/2.jpg"}, {"l.csv", "cat/1.jpg,3\n"});
    patch("t.zip", "miaow", 0, 'M');
    assert_sample_fails(SOURCE(.path = "t.zip"), 0, FL_ERR_BAD_SAMPLE, "CRC");
    patch("t.zip", ",3", 1, '4');
    assert_refused(SOURCE(.path = "t.zip/l.csv"), "CRC");
    patch("t.zip", "PK\1\2", 46, 'b');
    assert_sample_fails(SOURCE(.path = "t.zip"), 0, FL_ERR_IO, "different names");
}

static void a_run_goes_on_only_with_the_same_directory(void **state)
{
    (void)state;
    fl_error err;
    make_zip("t.zip", PETS, {"l.csv", "cat/1.jpg,0\ndog/2.jpg,1\n"});
    assert_ok(fl_dataset_save_listing(SOURCE(.path = "t.zip/l.csv"), &(fl_log){0}, "saved", &err));
    const fl_source_opts *sources[] = {SOURCE(.path = "t.zip/l.csv"), SOURCE(.path = "saved")};
    for (size_t i = 0; i < FL_COUNT(sources); i++) {
        make_zip("t.zip", PETS, {"l.csv", "cat/1.jpg,0\ndog/2.jpg,1\n"});
        fl_dataset *dataset = open_source(sources[i]);
        make_zip("t.zip", PETS, {"l.csv", "cat/1.jpg,1\ndog/2.jpg,0\n"});
        assert_read_fails(dataset, 0, FL_ERR_MISMATCH, "the zip file has changed");
        assert_int_equal(truncate("t.zip", 100), 0);
        assert_read_fails(dataset, 0, FL_ERR_IO, "now truncated");
        make_zip("t.zip", PETS, {"l.csv", "cat/1.jpg,0\ndog/2.jpg,1\n"});
        assert_contents(dataset, 1, "dog/2.jpg");
        fl_dataset_destroy(&dataset);
    }
}

static int reads;

static fl_status count_read(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                            fl_error *err)
{
    reads++;
    return fl_file_storage.read(object, offset, out, size, got, err);
}

/* Without ZIP64, the count of members wraps round. */
static void listing_takes_a_few_reads_and_a_member_one(void **state)
{
    (void)state;
    enum { COUNT = 70000 };
    static zip_member members[COUNT];
    static char names[COUNT][16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "%d/%05d.jpg", i % 10, i);
        members[i].name = names[i];
    }
    fl_storage counting = fl_file_storage;
    counting.read = count_read;
    for (int is_zip64 = 0; is_zip64 <= 1; is_zip64++) {
        write_zip("t.zip", (zip_style){is_zip64}, members, COUNT);
        const fl_source_opts *opts = SOURCE(.path = "t.zip", .storage = &counting);
        reads = 0;
        fl_dataset *dataset = open_source(opts);
        assert_int_equal(fl_dataset_size(dataset), COUNT);
        assert_in_range(reads, 1, 4);
        reads = 0;
        assert_contents(dataset, COUNT - 1, "9/69999.jpg");
        assert_int_equal(reads, 1);
        fl_dataset_destroy(&dataset);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(a_tree_is_that_of_the_unpacked_folder),
        source_test(folders_that_hold_all_the_images_are_no_classes),
        source_test(a_list_is_read_within_it_or_beside_it),
        source_test(a_list_that_is_not_named_is_pointed_to),
        source_test(rows_may_lead_into_several_zip_files_or_none),
        source_test(masks_lie_in_the_same_zip_file_in_another_or_in_none),
        source_test(fields_and_class_files_are_members_too),
        source_test(windows_names_are_converted),
        source_test(records_may_be_laid_out_in_any_way),
        source_test(members_may_lie_beyond_4_gib),
        source_test(links_are_followed_and_the_last_of_a_name_counts),
        source_test(what_cannot_be_read_is_named),
        source_test(a_file_that_is_cut_anywhere_is_refused),
        source_test(no_changed_bit_gives_a_wrong_image_or_class),
        source_test(a_damaged_member_is_a_bad_sample_but_a_damaged_name_is_not),
        source_test(a_run_goes_on_only_with_the_same_directory),
        source_test(listing_takes_a_few_reads_and_a_member_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
