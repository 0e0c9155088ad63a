/* Saved listings, the listing that a run keeps in memory, and `source.format`. */
#include "tars.h"

#include <stdio.h>
#include <unistd.h>

#include "pipeline/support/file.h"

static void save(const fl_source_opts *opts, const char *file)
{
    fl_error err;
    assert_ok(fl_dataset_save_listing(opts, &(fl_log){0}, file, &err));
}

static fl_buffer contents_of(const char *path)
{
    fl_error err;
    fl_buffer bytes = {0};
    assert_ok(fl_file_read(path, 1 << 24, &bytes, &err));
    return bytes;
}

/* Into the same file, as cp does. */
static void overwrite(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void assert_same_value(const fl_dataset *const pair[2], int column, int64_t index)
{
    fl_error err;
    fl_buffer buffers[2] = {0};
    fl_bytes values[2];
    bool is_present[2] = {0};
    for (int i = 0; i < 2; i++) {
        bool is_reference = fl_dataset_column(pair[i], column).is_reference;
        if (is_reference)
            assert_ok(
                fl_dataset_read_value(pair[i], column, index, &buffers[i], &is_present[i], &err));
        values[i] =
            is_reference ? fl_buffer_bytes(&buffers[i]) : fl_dataset_value(pair[i], column, index);
    }
    assert_int_equal(is_present[0], is_present[1]);
    assert_int_equal(values[0].size, values[1].size);
    assert_memory_equal(values[0].data, values[1].data, values[0].size);
    fl_buffer_free(&buffers[0]);
    fl_buffer_free(&buffers[1]);
}

static void assert_saved_alike(const fl_source_opts *opts, int columns)
{
    fl_source_opts whole = *opts, saved = *opts;
    whole.limit = 0;
    whole.split.folds = 0;
    save(&whole, "saved");
    saved.path = "saved";
    fl_dataset *pair[] = {open_source(opts), open_source(&saved)};
    assert_int_equal(fl_dataset_size(pair[0]), fl_dataset_size(pair[1]));
    assert_int_equal(fl_dataset_fingerprint(pair[0]), fl_dataset_fingerprint(pair[1]));
    assert_int_equal(fl_dataset_former_fingerprint(pair[0]),
                     fl_dataset_former_fingerprint(pair[1]));
    assert_int_equal(fl_dataset_faults(pair[0]), fl_dataset_faults(pair[1]));
    assert_int_equal(fl_dataset_classes(pair[0]).count, fl_dataset_classes(pair[1]).count);
    for (int64_t i = 0; i < fl_dataset_size(pair[0]); i++)
        for (int column = 0; column < columns; column++)
            assert_same_value((const fl_dataset *const *)pair, column, i);
    fl_dataset_destroy(&pair[0]);
    fl_dataset_destroy(&pair[1]);
}

static void every_kind_of_source_is_saved_whole(void **state)
{
    (void)state;
    make_files("t/x/a.jpg", "t/x/a.txt", "t/y/b.jpg", "t/y/c.jpg", "t/loose.jpg", "m/x/a.png",
               "m/y/b.png", "m/y/c.png");
    write_file("l", "file,mask,text,u,v\nx/a.jpg,x/a.png,one,1,.5\ny/b.jpg,y/b.png,,2,3\n");
    make_tar("1.tar", "0.jpg=a", "0.cls=cat", "0.seg.png=m", "0.txt=t", "1.jpg=b", "1.cls=dog",
             "1.seg.png=n");
    make_tar("2.tar", "0.jpg=cc", "0.cls=cat", "0.seg.png=o", "1.jpg=dd", "1.cls=dog",
             "1.seg.png=p");
    fl_source_opts sources[] = {
        *SOURCE(.path = "t", .masks = "m", .mask_suffix = ".png", FIELDS(".txt")),
        *SOURCE(.path = "l", .root = "t", .masks = "m", .mask_column = "mask", FIELDS("text")),
        *SOURCE(.path = "*.tar", .mask_column = "seg.png", FIELDS("txt")),
    };
    for (fl_source_opts *opts = sources; opts < sources + FL_COUNT(sources); opts++) {
        assert_saved_alike(opts, 4);
        opts->split = (fl_split_opts){FL_PART_TRAIN, .folds = 2};
        assert_saved_alike(opts, 4);
        opts->limit = 1;
        assert_saved_alike(opts, 4);
    }
}

static void a_saved_listing_is_frozen_and_opens_from_any_folder(void **state)
{
    (void)state;
    make_files("t/x/a.jpg", "t/loose.jpg", "here/", "far/away/");
    assert_int_equal(chdir("here"), 0);
    save(SOURCE(.path = "./../t"), "../saved");
    assert_int_equal(chdir("../far/away"), 0);
    assert_int_equal(rmdir("../../here"), 0);
    make_files("../../t/x/0.jpg");
    assert_sample_holds(SOURCE(.path = "../../saved"), 0, "t/x/a.jpg");
    assert_logged("beside the class folders: 1, namely loose.jpg");
    assert_faults(SOURCE(.path = "../../saved"), 1);
}

static void options_that_would_change_it_are_refused_by_name(void **state)
{
    (void)state;
    make_files("t/a.jpg", "u/");
    write_file("l", "id,kind,text\na,cat,x\nb,dog,y\n");
    save(SOURCE(.path = "l", .root = "t", .pattern = "{id}.jpg", FIELDS("text")), "s");
    uint64_t fingerprint = fingerprint_of(SOURCE(.path = "s"));
    assert_int_equal(fingerprint,
                     fingerprint_of(SOURCE(.path = "s", .root = "u/../t/", .pattern = "{id}.jpg",
                                           .format = FL_SOURCE_LIST, .classes = TEXTS("cat", "dog"),
                                           .allow_missing = true, FIELDS("3"))));
    assert_refused(SOURCE(.path = "s", .root = "u"), "source.root, but the listing was made with");
    assert_refused(SOURCE(.path = "s", .pattern = "{id}.png"), "another value, '{id}.jpg'");
    assert_refused(SOURCE(.path = "s", .classes = TEXTS("dog", "cat")), "source.classes");
    assert_refused(SOURCE(.path = "s", .columns = TEXTS("id")), "source.columns");
    assert_refused(SOURCE(.path = "s", .label_type = FL_LABELS_REAL), "source.label_type");
    assert_refused(SOURCE(.path = "s", .skip_rows = 1), "source.skip_rows");
    assert_refused(SOURCE(.path = "s", .masks = "u"), "source.masks");
    assert_refused(SOURCE(.path = "s", .format = FL_SOURCE_TREE), "source.format");
    assert_refused(SOURCE(.path = "s", FIELDS("kind")), "made with only 'text'");
}

static void saving_never_replaces_another_kind_of_file(void **state)
{
    (void)state;
    fl_error err;
    const fl_log log = {0};
    write_file("l", "a.jpg,1\n");
    assert_fails(fl_dataset_save_listing(SOURCE(.path = "l"), &log, "l", &err), FL_ERR_VALUE,
                 "left alone");
    assert_fails(fl_dataset_save_listing(SOURCE(.path = "l"), &log, "no/s", &err), FL_ERR_VALUE,
                 "no/s: No such");
    save(SOURCE(.path = "l"), "s");
    uint64_t fingerprint = fingerprint_of(SOURCE(.path = "l"));
    assert_fails(fl_dataset_save_listing(SOURCE(.path = "absent"), &log, "s", &err), FL_ERR_VALUE,
                 "absent");
    assert_int_equal(fingerprint_of(SOURCE(.path = "s")), fingerprint);
}

static void truncated_foreign_and_later_files_are_named(void **state)
{
    (void)state;
    write_file("l", "a.jpg,1\n");
    save(SOURCE(.path = "l"), "s");
    fl_buffer bytes = contents_of("s");
    for (size_t size = 0; size < bytes.size; size++) {
        overwrite("cut", bytes.data, size);
        assert_refused(SOURCE(.path = "cut", .format = FL_SOURCE_LISTING),
                       size < 6 ? "cut: not a listing" : "cut: the listing is truncated");
    }
    assert_refused(SOURCE(.path = "l", .format = FL_SOURCE_LISTING), "l: not a listing");
    bytes.data[8] = 2;
    overwrite("later", bytes.data, bytes.size);
    assert_refused(SOURCE(.path = "later"), "later: the listing has version 2");
    fl_buffer_free(&bytes);
}

static void no_flipped_bit_goes_unseen(void **state)
{
    (void)state;
    write_file("l", "file,label,text\na.jpg,cat,x\nb.jpg,dog,y\n");
    save(SOURCE(.path = "l", FIELDS("text")), "s");
    fl_buffer bytes = contents_of("s");
    const fl_source_opts *opts = SOURCE(.path = "bad", .format = FL_SOURCE_LISTING);
    for (size_t at = 0; at < bytes.size; at++) {
        bytes.data[at] ^= 1 << at % 8;
        overwrite("bad", bytes.data, bytes.size);
        bytes.data[at] ^= 1 << at % 8;
        fl_error err;
        fl_dataset *dataset;
        if (fl_dataset_open(opts, &(fl_log){0}, &dataset, &err) != FL_OK) {
            assert_fails(err.status, FL_ERR_VALUE, "bad: ");
            continue;
        }
        int64_t label;
        fl_dataset_label(dataset, 1, &label);
        assert_int_equal(label, FL_NO_LABEL);
        assert_fails(read_image(dataset, 0, &(fl_buffer){0}, &err), FL_ERR_MISMATCH,
                     "listing bad is damaged");
        fl_dataset_destroy(&dataset);
    }
    fl_buffer_free(&bytes);
}

static void blocks_are_verified_only_when_they_are_used(void **state)
{
    (void)state;
    FILE *file = fopen("l", "w");
    for (int row = 0; row < 100000; row++)
        fprintf(file, "%06d.jpg,%d\n", row, row);
    fclose(file);
    save(SOURCE(.path = "l"), "s");
    fl_buffer bytes = contents_of("s");
    *(char *)memmem(bytes.data, bytes.size, "050000.jpg", 10) = '1';
    overwrite("s", bytes.data, bytes.size);
    fl_buffer_free(&bytes);

    fl_error err;
    const fl_source_opts *opts = SOURCE(.path = "s");
    fl_dataset *dataset = open_source(opts);
    assert_ok(fl_dataset_verify(dataset, 0, &err));
    assert_ok(fl_dataset_verify(dataset, 99999, &err));
    assert_fails(fl_dataset_verify(dataset, 50000, &err), FL_ERR_MISMATCH, "damaged");
    fl_dataset_destroy(&dataset);
    assert_refused(SOURCE(.path = "s", .limit = 5), "damaged");
}

static void a_listing_may_be_replaced_but_not_overwritten_while_it_is_open(void **state)
{
    (void)state;
    make_files("a.jpg", "b.jpg");
    write_file("l", "a.jpg,1\n");
    write_file("k", "b.jpg,1\n");
    save(SOURCE(.path = "l"), "s");
    const fl_source_opts *opts = SOURCE(.path = "s");
    fl_dataset *first = open_source(opts);
    fl_buffer bytes = contents_of("s");
    save(SOURCE(.path = "k"), "s");
    assert_contents(first, 0, "a.jpg");
    fl_dataset_destroy(&first);

    fl_error err;
    fl_dataset *second = open_source(opts);
    assert_contents(second, 0, "b.jpg");
    overwrite("s", bytes.data, bytes.size);
    assert_fails(fl_dataset_verify(second, 0, &err), FL_ERR_MISMATCH, "overwritten");
    overwrite("s", bytes.data, 0);
    assert_fails(fl_dataset_verify(second, 0, &err), FL_ERR_MISMATCH, "overwritten");
    char path[PATH_MAX];
    assert_string_equal(fl_dataset_path(second, 0, path, sizeof path), "sample 0");
    fl_dataset_destroy(&second);
    fl_buffer_free(&bytes);
}

static void a_run_lists_once(void **state)
{
    (void)state;
    fl_error err;
    int file;
    assert_ok(fl_local_create_in_memory(&file, &err));
    assert_int_equal(write(file, "left by a daemon that died", 26), 26);
    const fl_source_opts *opts = SOURCE(.path = "l", .run_listing = file);
    assert_refused(opts, "No such file");
    write_file("l", "a.jpg,cat\n");
    assert_samples(opts, "a.jpg=0");
    write_file("l", "b.jpg,cat\n");
    assert_samples(opts, "a.jpg=0");
    assert_samples(SOURCE(.path = "l", .run_listing = file, .classes = TEXTS("ant", "cat")),
                   "b.jpg=1");
    close(file);
}

static void a_restart_fails_while_the_shards_are_away(void **state)
{
    (void)state;
    fl_error err;
    int file;
    assert_ok(fl_local_create_in_memory(&file, &err));
    make_tar("1.tar", "a.jpg");
    const fl_source_opts *opts = SOURCE(.path = "*.tar", .run_listing = file);
    assert_samples(opts, "1.tar:a.jpg=-100");
    assert_int_equal(rename("1.tar", "away"), 0);
    assert_refused(opts, "shard 1.tar: No such file");
    close(file);
}

/* Never record these files again: every later release has to open them. */
static void stored_listings_of_version_1_open(void **state)
{
    (void)state;
    const fl_source_opts *list = SOURCE(.path = STORED "/list-1.listing", FIELDS("text"));
    assert_samples(list, "/data/a.jpg=1 | /data/b c.png=0 | /data/d.jpg=1");
    assert_classes(list, "cat | dog");
    assert_values(list, 0, "one,\ntwo |  | three");
    assert_int_equal(fingerprint_of(list), 0xca60889d9ec577fe);
    assert_samples(SOURCE(.path = STORED "/reals-1.listing"),
                   "/data/a.jpg=[0.5,1] | /data/b.jpg=[2,-3]");

    make_tar("s.tar", "a.jpg=A", "a.cls=7", "a.seg.png=M", "a.txt=T", "b.jpg=B", "b.cls=3",
             "b.seg.png=N");
    const fl_source_opts *shards = SOURCE(.path = STORED "/shards-1.listing", FIELDS("txt"));
    assert_samples(shards, "s.tar:a.jpg=7 | s.tar:b.jpg=3");
    assert_sample_holds(shards, 1, "B");
    assert_values(shards, 0, "T | (absent)");
    assert_int_equal(fingerprint_of(shards),
                     fingerprint_of(SOURCE(.path = "s.tar", .mask_column = "seg.png")));
}

static void stored_annotations_of_version_1_open(void **state)
{
    (void)state;
    fl_dataset *dataset;
    fl_arena arena = {0};
    fl_annotation first;
    fl_error err;
    const fl_source_opts *opts = SOURCE(.path = STORED "/coco-1.listing");
    assert_classes(opts, "cat | dog");
    assert_int_equal(fl_dataset_open(opts, &(fl_log){0}, &dataset, &err), FL_OK);
    const fl_annotations *all = fl_dataset_annotations(dataset);
    assert_string_equal(all->class_ids.at[1], "5");
    assert_int_equal(all->format.flip_order[0], 1);
    assert_int_equal(all->problems[FL_PROBLEM_OVERHANG].count, 1);
    assert_int_equal(fl_annotation_decode(fl_dataset_value(dataset, all->column, 0), &all->format,
                                          true, &arena, &first, &err),
                     FL_OK);
    const fl_annotated_object *dog = &first.objects[0], *cat = &first.objects[1];
    assert_true(first.image_id == 7 && dog->label == 1 && dog->box.y2 == 2.5);
    assert_true(dog->polygons->vertices[1].x == 3.25 && dog->keypoints[1].x == 3);
    assert_true(cat->label == 0 && cat->run_count == 3 && cat->runs[1] == 2);
    fl_arena_free(&arena);
    fl_dataset_destroy(&dataset);
}

static void source_format_says_the_kind(void **state)
{
    (void)state;
    make_tar("s.tar", "y/b.jpg", "x/a.jpg");
    assert_samples(SOURCE(.path = "s.tar"), "s.tar:x/a.jpg=0 | s.tar:y/b.jpg=1");
    assert_samples(SOURCE(.path = "s.tar", .format = FL_SOURCE_WEBDATASET),
                   "s.tar:y/b.jpg=-100 | s.tar:x/a.jpg=-100");
    make_tar("c.tar", "x/a.jpg", "x/a.cls=5", "y/b.jpg");
    assert_int_equal(fingerprint_of(SOURCE(.path = "c.tar", .format = FL_SOURCE_TREE)),
                     fingerprint_of(SOURCE(.path = "s.tar")));
    assert_refused(SOURCE(.path = "c.tar", .format = FL_SOURCE_TREE, .columns = TEXTS("jpg")),
                   "source.columns");
    write_file("d/list.tar", "a.jpg,1\n");
    assert_samples(SOURCE(.path = "d/list.tar", .format = FL_SOURCE_LIST), "d/a.jpg=1");
    assert_refused(SOURCE(.path = "d", .format = FL_SOURCE_LIST), "this is a folder");
    assert_refused(SOURCE(.path = "d", .format = FL_SOURCE_WEBDATASET), "FOLDER/*.tar");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(every_kind_of_source_is_saved_whole),
        source_test(a_saved_listing_is_frozen_and_opens_from_any_folder),
        source_test(options_that_would_change_it_are_refused_by_name),
        source_test(saving_never_replaces_another_kind_of_file),
        source_test(truncated_foreign_and_later_files_are_named),
        source_test(no_flipped_bit_goes_unseen),
        source_test(blocks_are_verified_only_when_they_are_used),
        source_test(a_listing_may_be_replaced_but_not_overwritten_while_it_is_open),
        source_test(a_run_lists_once),
        source_test(a_restart_fails_while_the_shards_are_away),
        source_test(stored_listings_of_version_1_open),
        source_test(stored_annotations_of_version_1_open),
        source_test(source_format_says_the_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
