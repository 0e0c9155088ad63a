/* Where `source.fields` finds its values in lists, shards and folders. */
#include "tars.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void a_caption_is_no_label_and_keeps_its_bytes(void **state)
{
    (void)state;
    write_file("l", "path,caption,label,id\n"
                    "a.jpg,\"  one, \"\"two\"\"\r\n\tthree \",cat,9007199254740993\n"
                    "b.jpg,,dog,2\n"
                    "c.jpg,a 5\" nail;  see cat.jpg,cat\n");
    const fl_source_opts *opts = SOURCE(.path = "l", FIELDS("id", "Caption", "2"));
    assert_samples(opts, "a.jpg=0 | b.jpg=1 | c.jpg=0");
    assert_values(opts, 0, "9007199254740993 | 2 | ");
    assert_values(opts, 1, "  one, \"two\"\r\n\tthree  |  | a 5\" nail;  see cat.jpg");
    assert_values(opts, 2, "  one, \"two\"\r\n\tthree  |  | a 5\" nail;  see cat.jpg");
}

static void free_text_does_not_confuse_the_layout(void **state)
{
    (void)state;
    static const struct {
        const char *text, *from, *pattern, *samples, *values;
    } cases[] = {
        {"text,file\nmy cat.jpg,a.jpg\ndog.png,b.jpg\n", "text", NULL, "a.jpg=-100 | b.jpg=-100",
         "my cat.jpg | dog.png"},
        {"a.jpg\tx, y; z\nb.jpg\tu, v; w.jpg\n", "2", NULL, "a.jpg=-100 | b.jpg=-100",
         "x, y; z | u, v; w.jpg"},
        {"a.jpg;3;x, y\nb.jpg;4;\nc.jpg;5\n", "3", NULL, "a.jpg=3 | b.jpg=4 | c.jpg=5",
         "x, y |  | "},
        {"17,see cat.jpg here,0\n18,cat.jpg,1\n", "2", "{id}.png", "17.png=0 | 18.png=1",
         "see cat.jpg here | cat.jpg"},
        {"who,text\nalice,cat.jpg\nbob,dog.jpg\n", "text", "{id}.png",
         "alice.png=-100 | bob.png=-100", "cat.jpg | dog.jpg"},
        {"file,text\na.jpg,\nb.jpg,x\n", "2", NULL, "a.jpg=-100 | b.jpg=-100", " | x"},
        {"A title\n\n,text,file,label\n0,x,a.jpg,7\n1,y,b.jpg,8\n", "text", NULL,
         "a.jpg=7 | b.jpg=8", "x | y"},
        {"id,label\n17,cat\n18,dog\n", "id", "{id}.png", "17.png=0 | 18.png=1", "17 | 18"},
        {"file,label\na.jpg,1\nb.jpg,2\n", "file", NULL, "a.jpg=1 | b.jpg=2", "a.jpg | b.jpg"},
        {"file,text\n a.jpg, x \n \"b.jpg\" , \" y,\"  \n", "text", NULL, "a.jpg=-100 | b.jpg=-100",
         " x  |  y,"},
        {"file, text\na.jpg, x \nb.jpg, \" y\"\n", "text", NULL, "a.jpg=-100 | b.jpg=-100",
         "x |  y"},
        {"file,2024\na.jpg,1\nb.jpg,2\n", "2024", NULL, "a.jpg=-100 | b.jpg=-100", "1 | 2"},
        {"a.jpg 1 \"x  y\"\nb.jpg 2 z\n", "3", NULL, "a.jpg=1 | b.jpg=2", "x  y | z"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        write_file("l", cases[i].text);
        const fl_source_opts *opts =
            SOURCE(.path = "l", .pattern = cases[i].pattern, FIELDS(cases[i].from));
        assert_samples(opts, cases[i].samples);
        assert_values(opts, 0, cases[i].values);
    }
}

static void source_columns_may_name_a_declared_column(void **state)
{
    (void)state;
    write_file("l", "n,file,kind,text\n1,a.jpg,4,x\n2,b.jpg,5,y\n");
    const fl_source_opts *opts =
        SOURCE(.path = "l", .columns = TEXTS("file", "kind"), FIELDS("kind", "text"));
    assert_samples(opts, "a.jpg=4 | b.jpg=5");
    assert_values(opts, 0, "4 | 5");
    assert_values(opts, 1, "x | y");
}

static void a_cell_may_be_long(void **state)
{
    (void)state;
    enum { LENGTH = 3 << 20 };
    FILE *file = fopen("l", "w");
    fprintf(file, "file,text\na.jpg,x%0*d\nb.jpg,y\n", LENGTH - 1, 7);
    fclose(file);
    const fl_source_opts *opts = SOURCE(.path = "l", FIELDS("text"));
    fl_dataset *dataset = open_source(opts);
    fl_bytes value = fl_dataset_value(dataset, fl_dataset_field_source(dataset, 0).column, 0);
    assert_int_equal(value.size, LENGTH);
    assert_int_equal(value.data[LENGTH - 1], '7');
    fl_dataset_destroy(&dataset);
}

static void doubtful_lists_are_refused(void **state)
{
    (void)state;
    write_file("l", "file,text\na.jpg,x\n");
    assert_refused(SOURCE(.path = "l", FIELDS("txt")), "from 'txt', which is neither a heading");
    assert_refused(SOURCE(.path = "l", FIELDS("text", "3")), "line 1 has 'file', 'text'");
    write_file("l", "file,text\na.jpg,x, y\nb.jpg,u, v\n");
    assert_refused(SOURCE(.path = "l", FIELDS("text")), "a cell may need quotes");
    write_file("l", "file\ttext\na.jpg\t\"Hi\" he said\nb.jpg\tshe said \"bye\"\n");
    assert_refused(SOURCE(.path = "l", FIELDS("text")), "line 2: text follows a cell's closing");
    write_file("l", "file,text\na.jpg,\"Hi\" \"there\"\n");
    assert_refused(SOURCE(.path = "l", FIELDS("text")), "line 2: text follows a cell's closing");
    write_file("l", "file,text,label\na.jpg,x\nb.jpg,y,1\n");
    assert_refused(SOURCE(.path = "l", FIELDS("text")), "a label may be missing");
}

static void the_fingerprint_covers_inline_values(void **state)
{
    (void)state;
    write_file("a", "file,s,t\na.jpg,x,\nb.jpg,y,z\n");
    write_file("b", "file,s,t\na.jpg,,x\nb.jpg,y,z\n");
    uint64_t fingerprint = fingerprint_of(SOURCE(.path = "a", FIELDS("s", "t")));
    assert_int_equal(fingerprint, fingerprint_of(SOURCE(.path = "a", FIELDS("3", "s"))));
    assert_int_not_equal(fingerprint, fingerprint_of(SOURCE(.path = "b", FIELDS("s", "t"))));
}

static void values_follow_their_samples_through_a_split(void **state)
{
    (void)state;
    write_file("l", "file,text\na.jpg,a\nb.jpg,b\nc.jpg,c\nd.jpg,d\ne.jpg,e\nf.jpg,f\n");
    const fl_source_opts *opts =
        SOURCE(.path = "l", .split = {FL_PART_VALIDATION, .folds = 2}, FIELDS("text"));
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(fl_dataset_size(dataset), 3);
    for (int i = 0; i < 3; i++) {
        char path[PATH_MAX];
        fl_bytes value = fl_dataset_value(dataset, fl_dataset_field_source(dataset, 0).column, i);
        assert_int_equal(*value.data, *fl_dataset_path(dataset, i, path, sizeof path));
    }
    fl_dataset_destroy(&dataset);
}

static void assert_key(const fl_source_opts *opts, int field, const char *key)
{
    fl_dataset *dataset = open_source(opts);
    const char *found = fl_dataset_field_source(dataset, field).key;
    assert_string_equal(found ? found : "none", key);
    fl_dataset_destroy(&dataset);
}

static void shards_give_members_by_extension(void **state)
{
    (void)state;
    make_tar("s.tar", "b.jpg", "b.txt=B", "b.seg.txt=S", "b.json=J", "a.seg.txt=T", "a.jpg",
             "c.jpg", "c.TXT=");
    const fl_source_opts *opts = SOURCE(.path = "s.tar", FIELDS("txt", "seg.txt", "json.a.b"));
    assert_samples(opts, "s.tar:b.jpg=-100 | s.tar:a.jpg=-100 | s.tar:c.jpg=-100");
    assert_values(opts, 0, "B | (absent) | ");
    assert_values(opts, 1, "S | T | (absent)");
    assert_values(opts, 2, "J | (absent) | (absent)");
    assert_key(opts, 1, "none");
    assert_key(opts, 2, "a.b");
    assert_refused(SOURCE(.path = "s.tar", FIELDS("text")), "in 'jpg', 'txt', 'seg.txt', 'json'");
}

static void a_reused_key_keeps_each_value_with_its_image(void **state)
{
    (void)state;
    make_tar("s.tar", "k.jpg", "k.txt=1", "k.jpg", "k.txt=2");
    assert_values(SOURCE(.path = "s.tar", FIELDS("txt")), 0, "1 | 2");
    make_tar("t.tar", "k.jpg", "k.txt=2", "k.jpg");
    assert_refused(SOURCE(.path = "t.tar", FIELDS("txt")), "do not pair up");
}

static void a_tar_of_class_folders_keeps_its_labels(void **state)
{
    (void)state;
    make_tar("1.tar", "dog/a.txt=D", "cat/a.jpg", "dog/a.jpg");
    make_tar("2.tar", "cat/a.jpg", "cat/a.txt=C");
    const fl_source_opts *opts = SOURCE(.path = "*.tar", FIELDS("txt"));
    assert_samples(opts, "1.tar:cat/a.jpg=0 | 2.tar:cat/a.jpg=0 | 1.tar:dog/a.jpg=1");
    assert_values(opts, 0, "(absent) | C | D");
}

static void a_folder_gives_files_beside_the_images(void **state)
{
    (void)state;
    make_files("t/x/a.1.jpg", "t/x/a.1.txt", "t/x/b.png", "t/x/B.txt", "t/y/b.jpg", "t/y/b.json",
               "t/y/b_en.txt", "t/notes.md");
    const fl_source_opts *opts = SOURCE(.path = "t", FIELDS(".txt", ".json.k", "_en.txt"));
    assert_values(opts, 0, "t/x/a.1.txt | (absent) | (absent)");
    assert_values(opts, 1, "(absent) | (absent) | t/y/b.json");
    assert_values(opts, 2, "(absent) | (absent) | t/y/b_en.txt");
    assert_key(opts, 1, "k");
    assert_logged("not images: 1, namely notes.md");
    assert_int_equal(fingerprint_of(opts), fingerprint_of(SOURCE(.path = "t")));
    assert_refused(SOURCE(.path = "t", FIELDS(".text")), "'.json'");
    assert_refused(SOURCE(.path = "t", FIELDS(".md")), "no image has such a file beside it");
}

static void a_listed_sidecar_that_vanishes_is_missing(void **state)
{
    (void)state;
    make_files("t/a.jpg", "t/a.txt");
    const fl_source_opts *opts = SOURCE(.path = "t", FIELDS(".txt"));
    fl_dataset *dataset = open_source(opts);
    int column = fl_dataset_field_source(dataset, 0).column;
    unlink("t/a.txt");
    fl_error err;
    fl_buffer bytes = {0};
    char path[PATH_MAX];
    assert_fails(fl_dataset_read_value(dataset, column, 0, &bytes, &(bool){0}, &err),
                 FL_ERR_MISSING, "No such file");
    assert_string_equal(fl_dataset_locate(dataset, column, 0, path, sizeof path), "t/a.txt");
    fl_dataset_destroy(&dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(a_caption_is_no_label_and_keeps_its_bytes),
        source_test(free_text_does_not_confuse_the_layout),
        source_test(source_columns_may_name_a_declared_column),
        source_test(a_cell_may_be_long),
        source_test(doubtful_lists_are_refused),
        source_test(the_fingerprint_covers_inline_values),
        source_test(values_follow_their_samples_through_a_split),
        source_test(shards_give_members_by_extension),
        source_test(a_reused_key_keeps_each_value_with_its_image),
        source_test(a_tar_of_class_folders_keeps_its_labels),
        source_test(a_folder_gives_files_beside_the_images),
        source_test(a_listed_sidecar_that_vanishes_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
