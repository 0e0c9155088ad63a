#include "tars.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/index_cache.h"

static void members_are_grouped_by_key_in_order_of_appearance(void **state)
{
    (void)state;
    make_tar("s.tar", "v1.0/", "v1.0/z.cls=3\n", "v1.0/._z.jpg", "v1.0/a.seg.png", "v1.0/a.JPG",
             "v1.0/z.json={}", "v1.0/z.jpg", "v1.0/a.cls=4", "__meta__.txt");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:v1.0/z.jpg=3 | s.tar:v1.0/a.JPG=4");
    assert_sample_holds(SOURCE(.path = "s.tar"), 1, "v1.0/a.JPG");
    assert_faults(SOURCE(.path = "s.tar"), 0);
}

static void long_and_foreign_names_work_in_each_dialect(void **state)
{
    (void)state;
    const int formats[] = {ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE, ARCHIVE_FORMAT_TAR_GNUTAR};
    char image[256], label[256], expected[512];
    snprintf(image, sizeof image, "%0200d猫\xff.jpg", 7);
    snprintf(label, sizeof label, "%0200d猫\xff.cls=5", 7);
    snprintf(expected, sizeof expected, "shard:%s=5", image);
    for (size_t i = 0; i < FL_COUNT(formats); i++) {
        write_tar("shard", formats[i], (fl_texts)TEXTS(image, label));
        assert_samples(SOURCE(.path = "shard"), expected);
        assert_sample_holds(SOURCE(.path = "shard"), 0, image);
    }
}

static void columns_choose_the_members(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.png", "a.cls=1", "a.txt=dog", "b.jpg", "b.png", "b.cls=2",
             "b.txt=cat");
    assert_refused(SOURCE(.path = "s.tar"), "a.jpg and a.png belong to one sample");
    assert_samples(SOURCE(.path = "s.tar", .columns = TEXTS("png", "cls")),
                   "s.tar:a.png=1 | s.tar:b.png=2");
    assert_samples(SOURCE(.path = "s.tar", .columns = TEXTS("jpg", "txt")),
                   "s.tar:a.jpg=1 | s.tar:b.jpg=0");
    assert_samples(SOURCE(.path = "s.tar", .columns = TEXTS("jpg")),
                   "s.tar:a.jpg=-100 | s.tar:b.jpg=-100");
    make_tar("bad.tar", "a.jpg", "a.cls=1", "b.jpg", "b.cls=oops");
    assert_refused(SOURCE(.path = "bad.tar"), "shard bad.tar: b.cls: the label 'oops'");
}

static void an_extension_may_have_several_parts(void **state)
{
    (void)state;
    make_tar("s.tar", "a.left.jpg", "a.right.jpg", "a.fine.cls=7", "a.coarse.cls=1", "a.seg.png",
             "a.noseg.png");
    assert_samples(SOURCE(.path = "s.tar", .columns = TEXTS("right.jpg", "fine.cls"),
                          .mask_column = "seg.png"),
                   "s.tar:a.right.jpg=7");
}

static void half_a_sample_is_left_out_and_reported(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.cls=0", "b.jpg", "c.cls=2", "d.jpg@a.jpg");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:a.jpg=0");
    assert_logged("lack of a label: 1, namely b.jpg in s.tar");
    assert_logged("lack of an image: 1, namely c.cls in s.tar");
    assert_logged("tar -h follows links): 1, namely d.jpg");
    assert_faults(SOURCE(.path = "s.tar"), 3);
}

static void a_tar_of_class_folders_equals_the_folder(void **state)
{
    (void)state;
    make_files("t/a-b/1.jpg", "t/a/z.jpg", "t/a/x/y/1.jpg", "t/a/x-y/1.jpg", "t/B/");
    make_tar("0.tar", "./", "./data/", "./data/t/B/", "./data/t/a/x/y/1.jpg", "./data/t/a-b/1.jpg",
             "./data/t/.git/", "./README");
    make_tar("1.tar", "data/t/a/z.jpg=old", "data/t/a/x-y/1.jpg=linked",
             "data/t/a/z.jpg>data/t/a/x-y/1.jpg");
    assert_int_equal(fingerprint_of(SOURCE(.path = "?.tar")), fingerprint_of(SOURCE(.path = "t")));
    assert_classes(SOURCE(.path = "?.tar"), "B | a | a-b");
    assert_sample_holds(SOURCE(.path = "?.tar"), 0, "linked");

    make_tar("flat.tar", "val/cat/2.jpg", "val/cat/1.jpg");
    assert_samples(SOURCE(.path = "flat.tar"),
                   "flat.tar:val/cat/1.jpg=-100 | flat.tar:val/cat/2.jpg=-100");
    assert_samples(SOURCE(.path = "flat.tar", .classes = TEXTS("dog", "cat")),
                   "flat.tar:val/cat/1.jpg=1 | flat.tar:val/cat/2.jpg=1");
}

static void a_shard_may_be_a_class(void **state)
{
    (void)state;
    make_tar("n02.tar", "n02_1.JPEG");
    make_tar("n01.tar", "n01_7.JPEG", "n01_10.JPEG");
    assert_samples(SOURCE(.path = "n*.tar"),
                   "n01.tar:n01_10.JPEG=0 | n01.tar:n01_7.JPEG=0 | n02.tar:n02_1.JPEG=1");
    assert_classes(SOURCE(.path = "n*.tar"), "n01 | n02");
    assert_samples(SOURCE(.path = "n02.tar"), "n02.tar:n02_1.JPEG=-100");

    make_tar("cat.tar", "1.jpg");
    make_tar("dog.tar", "1.jpg");
    assert_samples(SOURCE(.path = "{cat,dog}.tar"), "cat.tar:1.jpg=-100 | dog.tar:1.jpg=-100");
    assert_samples(SOURCE(.path = "{cat,dog}.tar", .classes = TEXTS("dog", "cat")),
                   "cat.tar:1.jpg=1 | dog.tar:1.jpg=0");

    make_tar("all.tar", "n01.tar", "n02.tar");
    assert_refused(SOURCE(.path = "all.tar"), "unpack a tar of tars");
}

static void globs_and_ranges_name_shards(void **state)
{
    (void)state;
    make_tar("s-10.tar", "a.jpg", "a.cls=10");
    make_tar("s-09.tar", "a.jpg", "a.cls=9");
    make_tar("[odd].tar", "a.jpg");
    const char *both = "s-09.tar:a.jpg=9 | s-10.tar:a.jpg=10";
    assert_samples(SOURCE(.path = "s-*.tar"), both);
    assert_samples(SOURCE(.path = "s-{09..10}.tar"), both);
    assert_samples(SOURCE(.path = "s-{09,10}.tar"), both);
    assert_samples(SOURCE(.path = "[odd].tar"), "[odd].tar:a.jpg=-100");
    assert_refused(SOURCE(.path = "s-{09..999999999}.tar"), "no file matches s-11.tar");
    assert_refused(SOURCE(.path = "s-{10..09}.tar"), "backwards");
    assert_refused(SOURCE(.path = "x-*.tar"), "no file matches x-*.tar");
}

static void a_cut_shard_keeps_its_whole_samples_and_is_reported_every_time(void **state)
{
    (void)state;
    static const struct {
        int size;
        const char *report;
    } cuts[] = {
        {7 * TAR_BLOCK + 2, "s.tar: the shard is truncated inside b.jpg"},
        {6 * TAR_BLOCK + 100, "s.tar: the shard is truncated or damaged after b.cls"},
        {4 * TAR_BLOCK, "s.tar: the shard is truncated or damaged after a.jpg"},
    };
    make_tar("s.tar", "a.cls=0", "a.jpg", "b.cls=1", "b.jpg");
    for (size_t i = 0; i < 2 * FL_COUNT(cuts); i++) {
        if (i % 2 == 0)
            assert_int_equal(truncate("s.tar", cuts[i / 2].size), 0);
        assert_samples(SOURCE(.path = "s.tar"), "s.tar:a.jpg=0");
        assert_logged(cuts[i / 2].report);
    }
    assert_faults(SOURCE(.path = "s.tar"), 1);
    assert_int_equal(truncate("s.tar", 100), 0);
    assert_refused(SOURCE(.path = "s.tar"), "truncated at its start");
    assert_int_equal(truncate("s.tar", 0), 0);
    assert_refused(SOURCE(.path = "s.tar"), "the shard is empty");
}

static void a_compressed_shard_is_refused_with_the_remedy(void **state)
{
    (void)state;
    make_tar("0.tar", "a.jpg");
    write_file("1.tar", "\x1f\x8b\x08");
    assert_refused(SOURCE(.path = "*.tar"), "shard 1.tar: compressed with gzip");
    assert_refused(SOURCE(.path = "1.tar"), "unpack it with gunzip");
}

static const char *cache_file(void)
{
    static char path[64];
    glob_t found;
    assert_int_equal(glob("cache/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

/* Scanning replaces the file, which the hard link would keep from reusing its inode. */
static bool scans_again(const char *expected)
{
    struct stat about;
    assert_int_equal(link(cache_file(), "before"), 0);
    assert_samples(SOURCE(.path = "s.tar"), expected);
    assert_int_equal(stat("before", &about) || unlink("before"), 0);
    return about.st_nlink == 1;
}

static void flip_cached_byte(off_t offset)
{
    int file = open(cache_file(), O_RDWR);
    char byte;
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

static void the_index_is_reused_until_it_or_the_shard_changes(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.cls=1");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:a.jpg=1");
    assert_false(scans_again("s.tar:a.jpg=1"));

    struct stat about;
    assert_int_equal(stat(cache_file(), &about), 0);
    for (off_t offset = 0; offset < about.st_size; offset++) {
        flip_cached_byte(offset);
        assert_true(scans_again("s.tar:a.jpg=1"));
    }
    assert_int_equal(truncate(cache_file(), about.st_size - 1), 0);
    assert_true(scans_again("s.tar:a.jpg=1"));

    /* The same size and time of modification, as `cp -p` leaves them, but a clock tick later. */
    assert_int_equal(stat("s.tar", &about), 0);
    usleep(20000);
    make_tar("s.tar", "a.jpg", "a.cls=2");
    assert_int_equal(
        utimensat(AT_FDCWD, "s.tar", (struct timespec[]){about.st_atim, about.st_mtim}, 0), 0);
    assert_true(scans_again("s.tar:a.jpg=2"));
}

static void a_cached_name_that_no_scan_could_give_is_not_believed(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:a.jpg=-100");
    struct {
        int64_t kind, offset, size;
        char name_and_text[2 * PATH_MAX];
    } record = {0};
    snprintf(record.name_and_text, sizeof record.name_and_text, "%0*d.jpg", 2 * PATH_MAX - 6, 0);
    fl_index_cache cache;
    assert_int_equal(fl_storage_describe(NULL, "s.tar", &cache.shard, &(fl_error){0}), 0);
    assert_true(fl_index_cache_locate(&cache, "cache", NULL, "s.tar", "cls"));
    assert_int_equal(
        fl_index_cache_store(&cache, (fl_bytes){(uint8_t *)&record, sizeof record}, &(fl_error){0}),
        FL_OK);
    assert_true(scans_again("s.tar:a.jpg=-100"));
}

static void a_cache_that_cannot_be_written_only_costs_time(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg");
    make_files("cache");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:a.jpg=-100");
    assert_logged("source.index_cache");
}

/* The file as release 0.1.0 wrote it for s.tar, whose members here are all a block long. */
static void write_released_index(fl_texts names, fl_texts labels)
{
    fl_error err;
    fl_buffer records = {0};
    for (int i = 0; i < names.count; i++) {
        int64_t size = (int64_t)strlen(*labels.at[i] ? labels.at[i] : names.at[i]);
        int64_t head[] = {0, (2 * (int64_t)i + 1) * TAR_BLOCK, size};
        assert_ok(fl_buffer_append(&records, head, sizeof head, &err));
        assert_ok(fl_buffer_append(&records, names.at[i], strlen(names.at[i]) + 1, &err));
        assert_ok(fl_buffer_append(&records, labels.at[i], strlen(labels.at[i]) + 1, &err));
    }
    struct stat shard;
    char real[PATH_MAX], path[64];
    assert_int_equal(stat("s.tar", &shard), 0);
    assert_non_null(realpath("s.tar", real));
    snprintf(path, sizeof path, "cache/%016llx.index",
             (unsigned long long)XXH3_64bits_withSeed(real, strlen(real), XXH3_64bits("cls", 3)));
    uint64_t header[] = {1,
                         shard.st_size,
                         shard.st_mtim.tv_sec * UINT64_C(1000000000) + shard.st_mtim.tv_nsec,
                         shard.st_ctim.tv_sec * UINT64_C(1000000000) + shard.st_ctim.tv_nsec,
                         records.size,
                         XXH3_64bits(records.data, records.size)};
    make_files("cache/");
    FILE *file = fopen(path, "wb");
    fwrite("FLINDEX", 8, 1, file);
    fwrite(header, sizeof header, 1, file);
    fwrite(records.data, records.size, 1, file);
    assert_int_equal(fclose(file), 0);
    fl_buffer_free(&records);
}

static void set_time(const char *path, struct timespec time)
{
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0), 0);
}

static void an_index_of_the_release_opens_without_its_faults(void **state)
{
    (void)state;
    make_tar("s.tar", ".c/a.jpg", ".c/a.cls=1", ".c/a.jpg", ".c/a.cls=2");
    set_time("s.tar", (struct timespec){1000, 5});
    write_released_index((fl_texts)TEXTS(".c/a.jpg", ".c/a.cls", ".c/a.jpg", ".c/a.cls"),
                         (fl_texts)TEXTS("", "1", "", "2"));
    assert_false(scans_again("s.tar:.c/a.jpg=1 | s.tar:.c/a.jpg=2"));
    assert_sample_holds(SOURCE(.path = "s.tar"), 1, ".c/a.jpg");
}

static void an_index_from_the_tick_of_the_shard_s_last_write_is_not_believed(void **state)
{
    (void)state;
    const struct timespec times[][2] = {{{1000, 5}, {1000, 5}}, {{1000, 0}, {1001, 500}}};
    for (size_t i = 0; i < FL_COUNT(times); i++) {
        make_tar("s.tar", "a.jpg", "a.cls=2");
        set_time("s.tar", times[i][0]);
        write_released_index((fl_texts)TEXTS("a.jpg", "a.cls"), (fl_texts)TEXTS("", "1"));
        set_time(cache_file(), times[i][1]);
        assert_true(scans_again("s.tar:a.jpg=2"));
        assert_false(scans_again("s.tar:a.jpg=2"));
    }
}

static void a_key_that_recurs_is_another_sample(void **state)
{
    (void)state;
    const fl_source_opts *opts = SOURCE(.path = "s.tar");
    make_tar("s.tar", "a.jpg=first", "a.cls=1", "b.jpg", "b.cls=2", "a.cls=3", "a.json",
             "a.jpg=third", "b.png", "b.cls=4");
    assert_samples(opts, "s.tar:a.jpg=1 | s.tar:b.jpg=2 | s.tar:a.jpg=3 | s.tar:b.png=4");
    assert_sample_holds(opts, 0, "first");
    assert_sample_holds(opts, 2, "third");
    assert_faults(opts, 0);
    assert_correction(opts, "only the last of the members");

    make_tar("s.tar", "a.cls=1", "a.jpg", "a.cls=2", "a.jpg=second", "a.cls=3", "a.jpg");
    assert_samples(opts, "s.tar:a.jpg=1 | s.tar:a.jpg=2 | s.tar:a.jpg=3");
    assert_sample_holds(opts, 1, "second");

    make_tar("s.tar", "a.jpg", "b.jpg", "a.cls=1", "b.cls=2", "a.jpg", "b.jpg", "a.cls=3",
             "b.cls=4");
    assert_samples(opts, "s.tar:a.jpg=1 | s.tar:b.jpg=2 | s.tar:a.jpg=3 | s.tar:b.jpg=4");

    make_tar("s.tar", "a.jpg", "a.txt", "b.jpg", "b.txt", "a.jpg=third", "a.txt");
    assert_samples(opts, "s.tar:a.jpg=-100 | s.tar:a.jpg=-100 | s.tar:b.jpg=-100");
    assert_correction(opts, "only the last of the members");
    assert_sample_holds(SOURCE(.path = "s.tar", .columns = TEXTS("jpg")), 2, "third");
}

static void each_use_of_a_key_has_its_own_mask(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.seg.png=one", "b.jpg", "b.seg.png", "a.jpg", "a.seg.png=two");
    const fl_source_opts *opts = SOURCE(.path = "s.tar", .mask_column = "seg.png");
    fl_dataset *dataset = open_source(opts);
    fl_error err;
    fl_buffer mask = {0};
    assert_int_equal(fl_dataset_size(dataset), 3);
    assert_ok(read_mask(dataset, 0, &mask, &err));
    assert_memory_equal(mask.data, "one", 3);
    assert_ok(read_mask(dataset, 2, &mask, &err));
    assert_memory_equal(mask.data, "two", 3);
    fl_buffer_free(&mask);
    fl_dataset_destroy(&dataset);

    make_files("masks/");
    make_tar("0.tar", "a.jpg");
    make_tar("1.tar", "a.jpg");
    assert_refused(SOURCE(.path = "[01].tar", .masks = "masks"), "would get the same mask");
}

static void half_a_sample_never_pairs_with_another_use_of_its_key(void **state)
{
    (void)state;
    const fl_source_opts *opts = SOURCE(.path = "s.tar");
    make_tar("s.tar", "a.jpg=first", "a.cls=1", "b.jpg", "b.cls=2", "a.jpg=unlabelled");
    assert_samples(opts, "s.tar:a.jpg=1 | s.tar:b.jpg=2");
    assert_logged("lack of a label: 1, namely a.jpg");
    assert_sample_holds(opts, 0, "first");

    make_tar("s.tar", "a.jpg", "a.cls=1", "b.jpg", "b.cls=2", "a.cls=3", "b.jpg", "b.cls=4");
    assert_samples(opts, "s.tar:a.jpg=1 | s.tar:b.jpg=2 | s.tar:b.jpg=4");
    assert_logged("lack of an image: 1, namely a.cls");

    make_tar("s.tar", "a.cls=1", "a.jpg", "a.cls=2", "a.jpg");
    assert_int_equal(truncate("s.tar", 7 * TAR_BLOCK + 2), 0);
    assert_samples(opts, "s.tar:a.jpg=1");

    make_tar("s.tar", "a.jpg", "a.cls=1", "a.jpg", "a.cls=2", "a.jpg");
    assert_refused(opts, "the key 'a' recurs, but its members do not pair up");
    make_tar("s.tar", "a.jpg", "a.jpg", "a.cls=1", "a.cls=2");
    assert_refused(opts, "do not pair up");
    make_tar("s.tar", "a.cls=1", "a.jpg", "a.jpg", "a.cls=3", "a.jpg", "a.cls=4");
    assert_refused(opts, "do not pair up");
}

static void what_tar_appends_replaces_and_is_reported(void **state)
{
    (void)state;
    const fl_source_opts *opts = SOURCE(.path = "s.tar");
    make_tar("s.tar", "a.jpg", "a.cls=1", "b.jpg", "b.cls=2", "a.cls=3");
    assert_samples(opts, "s.tar:a.jpg=3 | s.tar:b.jpg=2");
    assert_as_released(opts, 0xf10059142dfa5915);
    assert_faults(opts, 1);

    make_tar("s.tar", "t/", "t/a.jpg=old", "t/a.jpg=new");
    assert_samples(opts, "s.tar:t/a.jpg=-100");
    assert_sample_holds(opts, 0, "new");
    assert_faults(opts, 1);
}

static void a_hard_link_means_the_last_member_of_that_name_before_it(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.cls=1", "b.jpg", "b.cls>a.cls", "a.jpg", "a.cls=2", "c.jpg",
             "c.cls>a.cls", "a.jpg", "a.cls=3", "c.jpg>c.jpg", "c.cls>c.cls");
    assert_samples(SOURCE(.path = "s.tar"),
                   "s.tar:a.jpg=1 | s.tar:b.jpg=1 | s.tar:a.jpg=2 | s.tar:c.jpg=2 | s.tar:a.jpg=3");
}

static void keys_may_lie_under_a_dot_folder(void **state)
{
    (void)state;
    const fl_source_opts *opts = SOURCE(.path = "s.tar");
    make_tar("s.tar", "u/.cache/a.jpg", "u/.cache/._a.jpg", "u/.cache/a.cls=1", "b.jpg", "b.cls=2",
             ".AppleDouble/b.jpg", ".AppleDouble/b.cls", ".ipynb_checkpoints/b-checkpoint.jpg");
    assert_samples(opts, "s.tar:u/.cache/a.jpg=1 | s.tar:b.jpg=2");
    assert_faults(opts, 0);
    assert_correction(opts, "under dot folders");

    make_tar("s.tar", "u/.cache/a.jpg", "u/.cache/a.txt");
    assert_samples(opts, "s.tar:u/.cache/a.jpg=-100");
    make_tar("s.tar", "u/.cache/a.jpg", "b.jpg");
    assert_faults(opts, 1);
    assert_logged("under a dot folder (source.columns");

    make_tar("s.tar", ".c/", ".c/.old/", ".c/.old/1.jpg", ".c/a/", ".c/b/1.jpg", ".c/c/1.jpg");
    assert_samples(opts, "s.tar:.c/b/1.jpg=1 | s.tar:.c/c/1.jpg=2");
    make_tar("s.tar", ".old/", ".old/1.jpg", ".tex/a.cls", "a/1.jpg", "b/1.jpg");
    assert_samples(opts, "s.tar:a/1.jpg=0 | s.tar:b/1.jpg=1");
    assert_faults(opts, 0);
    assert_correction(opts, NULL);
}

static void a_label_that_is_not_text_is_refused(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg", "a.cls=\377\3761");
    assert_refused(SOURCE(.path = "s.tar"), "a.cls: the label is binary or UTF-16");
    make_tar("s.tar", "a.jpg", "a.npy=\x93NUMPY\x01");
    assert_refused(SOURCE(.path = "s.tar", .columns = TEXTS("jpg", "npy")), "is binary");
}

static void a_class_that_is_lost_does_not_shift_labels(void **state)
{
    (void)state;
    make_tar("n01.tar", "n01_1.JPEG");
    make_tar("n02.tar", "n02_1.JPEG");
    make_tar("n03.tar", "n03_1.JPEG");
    make_tar("meta.tar", "names.txt");
    assert_correction(SOURCE(.path = "*.tar"), NULL);
    assert_int_equal(truncate("n02.tar", TAR_BLOCK + 2), 0);
    assert_samples(SOURCE(.path = "*.tar"), "n01.tar:n01_1.JPEG=0 | n03.tar:n03_1.JPEG=2");
    assert_logged("source.classes keeps them in place");
    assert_correction(SOURCE(.path = "*.tar"), "a class whose shard has no images");

    assert_int_equal(unlink("n02.tar"), 0);
    assert_refused(SOURCE(.path = "n{01,{02,03}}.tar"), "no file matches n02.tar");
    assert_samples(SOURCE(.path = "n*.{tar,TAR}"), "n01.tar:n01_1.JPEG=0 | n03.tar:n03_1.JPEG=1");

    make_tar("s.tar", "t/a/1.jpg", "t/b@../elsewhere", "t/c/1.jpg");
    assert_refused(SOURCE(.path = "s.tar"), "'t/b' may be a class folder");
    assert_samples(SOURCE(.path = "s.tar", .classes = TEXTS("a", "b", "c")),
                   "s.tar:t/a/1.jpg=0 | s.tar:t/c/1.jpg=2");
}

/* `former` is what release 0.1.0 printed for both orders. */
static void assert_order_counts(fl_source_opts *opts, uint64_t former)
{
    const char *orders[] = {"{a,b}.tar", "{b,a}.tar"};
    uint64_t found[2];
    for (size_t i = 0; i < FL_COUNT(orders); i++) {
        opts->path = orders[i];
        fl_dataset *dataset = open_source(opts);
        assert_int_equal(fl_dataset_former_fingerprint(dataset), former);
        assert_null(fl_dataset_correction(dataset));
        found[i] = fl_dataset_fingerprint(dataset);
        fl_dataset_destroy(&dataset);
    }
    assert_int_not_equal(found[0], found[1]);
}

static void the_fingerprint_tells_apart_shards_with_the_same_names(void **state)
{
    (void)state;
    make_tar("a.tar", "0.jpg=a0", "1.jpg=a1", "2.jpg=a2");
    make_tar("b.tar", "0.jpg=b0", "1.jpg=b1", "2.jpg=b2");
    fl_split_opts split = {.part = FL_PART_TRAIN, .folds = 3, .fold = 1};
    fl_texts by_key = TEXTS("jpg");
    assert_order_counts(SOURCE(), 0xb80fd5bdc03f400d);
    assert_order_counts(SOURCE(.limit = 4), 0xb41ec28d4b08225d);
    assert_order_counts(SOURCE(.split = split), 0xb41ec28d4b08225d);
    assert_order_counts(SOURCE(.columns = by_key), 0xcd0daf4a1dacc47b);
    assert_order_counts(SOURCE(.columns = by_key, .limit = 4), 0xfee1fd15cbb71a6c);
    assert_order_counts(SOURCE(.columns = by_key, .split = split), 0xfee1fd15cbb71a6c);

    uint64_t original = fingerprint_of(SOURCE(.path = "{a,b}.tar"));
    assert_int_equal(original, 0xfc5ea04cb0a3a232); /* checkpoints hold it */
    assert_int_equal(rename("a.tar", "y.tar") || rename("b.tar", "x.tar"), 0);
    assert_int_equal(original, fingerprint_of(SOURCE(.path = "{y,x}.tar")));

    make_tar("a.tar", "0.jpg=a0", "0.cls=1");
    make_tar("b.tar", "0.jpg=b0", "0.cls=1");
    assert_order_counts(SOURCE(), 0x735f18b7c7a207be);
    make_tar("b.tar", "0.jpg=b0", "0.cls=2");
    assert_as_released(SOURCE(.path = "{a,b}.tar"), 0x67f32f52af002ae6);
    make_tar("a.tar", "0.jpg");
    make_tar("b.tar", "1.jpg");
    assert_as_released(SOURCE(.path = "{a,b}.tar"), 0x8c57e4cac529a4c1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(members_are_grouped_by_key_in_order_of_appearance),
        source_test(long_and_foreign_names_work_in_each_dialect),
        source_test(columns_choose_the_members),
        source_test(an_extension_may_have_several_parts),
        source_test(half_a_sample_is_left_out_and_reported),
        source_test(a_tar_of_class_folders_equals_the_folder),
        source_test(a_shard_may_be_a_class),
        source_test(globs_and_ranges_name_shards),
        source_test(a_cut_shard_keeps_its_whole_samples_and_is_reported_every_time),
        source_test(a_compressed_shard_is_refused_with_the_remedy),
        source_test(the_index_is_reused_until_it_or_the_shard_changes),
        source_test(a_cached_name_that_no_scan_could_give_is_not_believed),
        source_test(a_cache_that_cannot_be_written_only_costs_time),
        source_test(an_index_of_the_release_opens_without_its_faults),
        source_test(an_index_from_the_tick_of_the_shard_s_last_write_is_not_believed),
        source_test(a_key_that_recurs_is_another_sample),
        source_test(each_use_of_a_key_has_its_own_mask),
        source_test(half_a_sample_never_pairs_with_another_use_of_its_key),
        source_test(what_tar_appends_replaces_and_is_reported),
        source_test(a_hard_link_means_the_last_member_of_that_name_before_it),
        source_test(keys_may_lie_under_a_dot_folder),
        source_test(a_label_that_is_not_text_is_refused),
        source_test(a_class_that_is_lost_does_not_shift_labels),
        source_test(the_fingerprint_tells_apart_shards_with_the_same_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
