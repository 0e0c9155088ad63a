#include "sources.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <archive.h>
#include <archive_entry.h>

#include "pipeline/source/index_cache.h"

enum { TAR_BLOCK = 512 };

/* "NAME=CONTENTS" is a file, "NAME>TARGET" a hard link, "NAME@TARGET" a symbolic one, and "NAME/" a
 * folder. A bare name is a file that holds it. */
static void add_member(struct archive *tar, const char *member)
{
    size_t length = strcspn(member, "=>@");
    const char *rest = member[length] ? member + length + 1 : member;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, strndupa(member, length));
    mode_t type = *basename(member) == '\0' ? AE_IFDIR
                  : member[length] == '@'   ? AE_IFLNK
                                            : AE_IFREG;
    archive_entry_set_mode(entry, type | 0644);
    if (member[length] == '>')
        archive_entry_set_hardlink(entry, rest);
    else if (member[length] == '@')
        archive_entry_set_symlink(entry, rest);
    else
        archive_entry_set_size(entry, (int64_t)strlen(rest));
    assert_true(archive_write_header(tar, entry) >= ARCHIVE_WARN);
    archive_write_data(tar, rest, strlen(rest));
    archive_entry_free(entry);
}

static void write_tar(const char *path, int format, fl_texts members)
{
    struct archive *tar = archive_write_new();
    archive_write_set_format(tar, format);
    assert_int_equal(archive_write_open_filename(tar, path), ARCHIVE_OK);
    for (int i = 0; i < members.count; i++)
        add_member(tar, members.at[i]);
    assert_int_equal(archive_write_free(tar), ARCHIVE_OK);
}

#define make_tar(path, ...) write_tar(path, ARCHIVE_FORMAT_TAR_USTAR, (fl_texts)TEXTS(__VA_ARGS__))

static void assert_sample_holds(const fl_source_opts *opts, int64_t index, const char *expected)
{
    fl_dataset *dataset = open_source(opts);
    assert_contents(dataset, index, expected);
    fl_dataset_destroy(&dataset);
}

static void assert_faults(const fl_source_opts *opts, int64_t expected)
{
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(fl_dataset_faults(dataset), expected);
    fl_dataset_destroy(&dataset);
}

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
    assert_int_equal(stat("s.tar", &cache.shard), 0);
    assert_true(fl_index_cache_locate(&cache, "cache", "s.tar", "cls"));
    assert_true(fl_index_cache_store(&cache, (fl_bytes){(uint8_t *)&record, sizeof record}));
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

static void a_shard_cut_while_in_use_is_an_io_error(void **state)
{
    (void)state;
    make_tar("s.tar", "a.jpg");
    const fl_source_opts *opts = SOURCE(.path = "s.tar");
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(truncate("s.tar", TAR_BLOCK + 2), 0);
    fl_error err;
    fl_buffer bytes = {0};
    assert_fails(fl_dataset_read(dataset, 0, &bytes, &err), FL_ERR_IO, "shorter");
    fl_buffer_free(&bytes);
    fl_dataset_destroy(&dataset);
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
        source_test(a_shard_cut_while_in_use_is_an_io_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
