#include "sources.h"

#include <stdio.h>
#include <unistd.h>

#include "pipeline/dataset/layouts/lists/csv.h"

/* The options for a list with these contents. */
#define LIST(contents, ...) (write_file("list", contents), SOURCE(.path = "list", __VA_ARGS__))

static void every_way_of_saving_a_list_gives_the_same_samples(void **state)
{
    (void)state;
    static const char *const lists[] = {
        "a/1.jpg 0\nb c/2  x.png 17\n",
        "a/1.jpg 0\nb c/2  x.png 17",
        "  a/1.jpg    0  \nb c/2  x.png\t17\n",
        "\357\273\277a/1.jpg 0\r\n\r\nb c/2  x.png 17\r\n\r\n",
        "a/1.jpg 0\rb c/2  x.png 17\r",
        "a\\1.jpg 0\n\"b c\\2  x.png\" 17\n",
        "path label\na/1.jpg 0\nb c/2  x.png 17\n",
        "a/1.jpg,0\nb c/2  x.png,17\n",
        "a/1.jpg, 0\nb c/2  x.png ,17\xc2\xa0\n",
        "a/1.jpg\t0\nb c/2  x.png\t17\n",
        "\"file\";\"class\"\r\n\"a/1.jpg\";\"0\"\r\n\"b c/2  x.png\";\"17\"\r\n",
        "\"a/1.jpg\";0\n\"b c/2  x.png\";17\n",
        "Training set, May 2024\n\nfile,class\na/1.jpg,0\nb c/2  x.png,17\n",
        "Training set,,\n,,\nfile,class,\na/1.jpg,0,\n,,\nb c/2  x.png,17,\n,,\n",
        "sep=;\nfile;class\na/1.jpg;0,0\nb c/2  x.png;17,0\n",
        "a/1.jpg,0.0\nb c/2  x.png,1.7E+01\n",
        ",file,class\n0,a/1.jpg,0\n1,b c/2  x.png,17\n",
        ",class\na/1.jpg,0\nb c/2  x.png,17\n",
        ",a/1.jpg,0\n,b c/2  x.png,17\n",
        "class,file\n0,a/1.jpg\n017,b c/2  x.png\n",
        "\357\273\277a/1.jpg,0\r\n\357\273\277b c/2  x.png,17\r\n",
        "# made by a script\na/1.jpg 0\nb c/2  x.png 17\n",
    };
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        assert_samples(LIST(lists[i]), "a/1.jpg=0 | b c/2  x.png=17");
}

static void separators_inside_paths_and_names_are_kept(void **state)
{
    (void)state;
    assert_samples(LIST("a,b/1.jpg 0\nc,d/2.jpg 1\n"), "a,b/1.jpg=0 | c,d/2.jpg=1");
    assert_samples(LIST("\"a,\"\"b\"\".jpg\",0\nc;d.jpg,1\n"), "a,\"b\".jpg=0 | c;d.jpg=1");
    assert_samples(LIST("a,b.jpg\nc d.jpg\n"), "a,b.jpg=-100 | c d.jpg=-100");
    assert_classes(LIST("a.jpg\ttench, Tinca\nb.jpg\tcarp, Cyprinus\n"),
                   "carp, Cyprinus | tench, Tinca");
    assert_samples(LIST("a.jpg|1\n", .delimiter = "|"), "a.jpg=1");
    assert_samples(LIST("a.jpg\t1\n", .delimiter = "tab"), "a.jpg=1");
}

static void labels_are_integers_names_reals_or_absent(void **state)
{
    (void)state;
    assert_samples(LIST("a.jpg,dog\nb.jpg,Cat\nc.jpg,dog\n"), "a.jpg=1 | b.jpg=0 | c.jpg=1");
    assert_classes(LIST("a.jpg,20-29\nb.jpg,\"(0, 2]\"\nc.jpg,NA\n"), "(0, 2] | 20-29 | NA");
    assert_samples(LIST("a.jpg,1\nb.jpg,-0.5\n"), "a.jpg=[1] | b.jpg=[-0.5]");
    assert_samples(LIST("a.jpg;1\nb.jpg;-0,5\n"), "a.jpg=[1] | b.jpg=[-0.5]");
    assert_samples(LIST("a.jpg;1,125\nb.jpg;0,125\n"), "a.jpg=[1.125] | b.jpg=[0.125]");
    assert_samples(LIST("a.jpg;1.125\n", .label_type = FL_LABELS_REAL), "a.jpg=[1.125]");
    assert_samples(LIST("a.jpg 1 0 1\nb.jpg 0 0 1\n"), "a.jpg=[1,0,1] | b.jpg=[0,0,1]");
    assert_samples(LIST("file\na.jpg\nb.jpg\n"), "a.jpg=-100 | b.jpg=-100");
    assert_samples(LIST("file,label\na.jpg,\nb.jpg,\n"), "a.jpg=-100 | b.jpg=-100");
    assert_samples(LIST("a.jpg 16777217\n"), "a.jpg=16777217");
    assert_samples(LIST("a.jpg 31\n", .label_type = FL_LABELS_REAL), "a.jpg=[31]");
    assert_samples(LIST("a.jpg 7\nb.jpg A\nc.jpg a\n", .label_type = FL_LABELS_NAME),
                   "a.jpg=0 | b.jpg=1 | c.jpg=2");
    uint64_t half = fingerprint_of(LIST("a.jpg 1 0.5\n"));
    assert_int_not_equal(half, fingerprint_of(LIST("a.jpg 1 0.25\n")));
}

static void listed_classes_name_or_bound_the_labels(void **state)
{
    (void)state;
    fl_texts pets = TEXTS("dog", "cat"), numerals = TEXTS("1", "2", "10");
    assert_samples(LIST("a.jpg cat\n", .classes = pets), "a.jpg=1");
    assert_samples(LIST("a.jpg 1\nb.jpg -100\n", .classes = pets), "a.jpg=1 | b.jpg=-100");
    assert_samples(LIST("a.jpg 2\nb.jpg 10\n", .classes = numerals), "a.jpg=1 | b.jpg=2");
    assert_samples(LIST("a.jpg 2\n", .classes = numerals, .label_type = FL_LABELS_INTEGER),
                   "a.jpg=2");
    assert_refused(LIST("a.jpg 1\nb.jpg 2\n", .classes = pets), "line 2: the label '2' is outside");
    assert_refused(LIST("a.jpg cat\nb.jpg dgo\n", .classes = pets), "line 2: the class 'dgo'");
}

static void accents_make_one_class_however_they_are_composed(void **state)
{
    (void)state;
    const char *list = "a.jpg,e\u0301lan\nb.jpg,fox\nc.jpg,\u00e9lan\nd.jpg,e\u0301lan\n";
    assert_samples(LIST(list), "a.jpg=1 | b.jpg=0 | c.jpg=1 | d.jpg=1");
    assert_classes(LIST(list), "fox | \u00e9lan");
    assert_samples(LIST(list, .classes = TEXTS("e\u0301lan", "fox")),
                   "a.jpg=0 | b.jpg=1 | c.jpg=0 | d.jpg=0");
    assert_samples(LIST("ohm.jpg,\u2126\nomega.jpg,\u03a9\n", .classes = TEXTS("\u2126", "\u03a9")),
                   "ohm.jpg=0 | omega.jpg=1");
}

static void ids_become_paths_and_stay_text(void **state)
{
    (void)state;
    make_files("images/000123.jpg", "images/tom.jpg", "plain/photo");
    assert_samples(
        LIST("id,breed\n000123,pug\n1e5,collie\n", .root = "images", .pattern = "{id}.jpg"),
        "images/000123.jpg=1 | images/1e5.jpg=0");
    assert_samples(LIST("2007_000032\n2007_000039\n", .pattern = "{id}/{id}.jpg"),
                   "2007_000032/2007_000032.jpg=-100 | 2007_000039/2007_000039.jpg=-100");
    assert_logged("none of the files looked for exists, such as 2007_000032/2007_000032.jpg");
    assert_samples(LIST("name;age\ntom;2,5\n", .pattern = "images/{id}.jpg"),
                   "images/tom.jpg=[2.5]");
    assert_samples(LIST(",id,y\n0,000123,4\n", .pattern = "{id}.jpg"), "000123.jpg=4");
    assert_samples(LIST(",y\n000123,4\n", .pattern = "images/{id}.jpg"), "images/000123.jpg=4");
    make_files("images/0.jpg");
    const char *indexed = ",id,y\n0,000123,4\n";
    assert_refused(LIST(indexed, .pattern = "images/{id}.jpg"), "line 2: both the column without");
    assert_samples(LIST(indexed, .pattern = "images/{id}.jpg", .columns = TEXTS("id", "y")),
                   "images/000123.jpg=4");
    assert_samples(LIST("plain/photo 1\n/far/away.jpg 2\n"), "plain/photo=1 | /far/away.jpg=2");
    write_file("plain/list", "photo 1\n");
    assert_samples(SOURCE(.path = "plain/list"), "plain/photo=1");
    assert_refused(LIST("1 1\n", .pattern = "{name}.jpg"), "lacks {id}");
}

static void columns_are_chosen_by_heading_or_number(void **state)
{
    (void)state;
    const char *table = "Survey\nfold,Image,kind,weight,note,age\n1,a.jpg,cat,2.5,\"two\nlines\","
                        "3\n2,b.jpg,dog,9\n";
    assert_samples(LIST(table, .columns = TEXTS("image", "kind")), "a.jpg=0 | b.jpg=1");
    assert_samples(LIST(table, .columns = TEXTS("2", "4", "1")), "a.jpg=[2.5,1] | b.jpg=[9,2]");
    assert_samples(LIST(table, .columns = TEXTS("Image")), "a.jpg=-100 | b.jpg=-100");
    assert_refused(LIST(table, .columns = TEXTS("Image", "age")), "line 5: the row of '2'");
    assert_refused(LIST(table, .columns = TEXTS("Image", "breed")), "'breed', which is not among");
    assert_refused(LIST(table, .columns = TEXTS("file", "kind")), "names 'file', but no header");
    assert_samples(LIST("id,0,1\na.jpg,1,0\n", .skip_rows = 1), "a.jpg=[1,0]");
    assert_samples(LIST("id,0,1\na.jpg,1,0\n", .columns = TEXTS("id", "1")), "a.jpg=0");
}

static void what_is_ambiguous_is_refused_with_its_line_and_remedy(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"a.jpg 0\r\n\r\nb.jpg cat\r\n", "line 3: the label 'cat' mixes", "source.label_type"},
        {"a.jpg cat\rb.jpg 0\r", "line 2: the label '0' mixes", "source.label_type"},
        {"a.jpg 0\nb.jpg\n", "line 2", "a label may be missing"},
        {"a.jpg,0\nb.jpg\n", "line 2", "a label may be missing"},
        {"a.jpg\nb.jpg,0\n", "line 2", "source.delimiter"},
        {"a.jpg,0\nb,c.jpg,1\n", "line 2", "may need quotes"},
        {"a.jpg,0\nb.jpg;1\n", "line 2", "source.delimiter"},
        {"a.jpg,1,,2\n", "line 1", "a label is empty"},
        {"a.jpg,0\n,1\n", "line 2", "the path is empty"},
        {"a.jpg,0\nTotal,1\n", "line 2: 'Total'", "remove the row"},
        {"a.jpg,cat,train\n", "line 1: the label 'cat' is not a number", "source.columns"},
        {"1,a.jpg,0\n", "line 1: the path is in column 2", "source.columns"},
        {"id,0,1\na.jpg,1,0\n", "line 1: 'id' may be a heading", "source.skip_rows to 1"},
        {"a.jpg\t1,000\n", "line 1: the label '1,000'", "like 1234.5"},
        {"a.jpg\t0,1,0\n", "line 1: the label '0,1,0'", "each value a column"},
        {"a.jpg;1,5\nb.jpg;1.000\n", "line 2", "decimal mark"},
        {"a.jpg,1e99\n", "line 1", "too large"},
        {"a.jpg,1.5\nb.jpg,nan\n", "line 2", "'nan'"},
        {"a.jpg,Cat\nb.jpg,cat\n", "line 2: the classes 'Cat' and 'cat'", "source.classes"},
        {"a.jpg,sea lion\nb.jpg,sea\u00a0lion.\n", "line 2", "differ only in"},
        {"a.jpg,cat\nb.jpg,ｃａｔ\n", "line 2: the classes 'cat' and", "width"},
        {"a.jpg,Été\nb.jpg,e\u0301te\u0301\u200b\n", "line 2", "differ only in"},
        {"a.jpg,cat\nb.jpg,#N/A\n", "line 2: the label '#N/A'", "a missing value"},
        {"a.jpg masks/a.png\n", "line 1: the label 'masks/a.png'", "the name of an image"},
        {"file,age\na.jpg,2,5\nb.jpg,3,0\n", "line 1 has 2 headings", "skip_rows to 1"},
        {"id,breed\n1,pug\nid,breed\n2,collie\n", "line 3: 'id'", "remove the row"},
        {"a.jpg,１\nb.jpg,１０\n", "line 1: the label '１'", "full-width"},
        {"a.jpg,\"[0, 1]\"\n", "line 1: the label '[0, 1]'", "a column each"},
        {"Id,file\n0,a.jpg\n1,b.jpg\n", "may number the rows", "source.columns"},
        {"a.jpg;7\nb.jpg;1.200\n", "'1.200', of sample 2", "thousands separator"},
        {"a.jpg,\nb.jpg,1\nc.jpg,2\n", "line 1", "a label may be missing"},
        {"a.jpg,0\n\"b.jpg,1\nc.jpg,2\n", "line 2", "quote"},
        {"a.jpg,cat\nb.jpg,\"dog\nc.jpg,cat\n", "line 2", "a quote is not closed"},
        {"a.jpg,\"cat\nb.jpg,dog\"\n", "line 1", "a quote may be stray"},
        {"a.jpg,1;b.jpg\n", "line 1: both ',' and ';'", "source.delimiter"},
        {"just\nwords\n", "line 1: 'just' may be a heading", "source.pattern"},
        {"file,label\n", "names an image or a file", "source.pattern"},
        {"\n\n", "list", "no rows"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        assert_refused(LIST(cases[i][0]), cases[i][1]);
        assert_refused(LIST(cases[i][0]), cases[i][2]);
    }
    assert_refused(LIST("a.jpg 1\n", .delimiter = "tabs"), "source.delimiter is 'tabs'");
}

static void files_that_are_not_text_are_named(void **state)
{
    (void)state;
    FILE *file = fopen("wide", "wb");
    fwrite("\xff\xfe"
           "a\0.\0j\0p\0g\0",
           12, 1, file);
    fclose(file);
    assert_refused(SOURCE(.path = "wide"), "UTF-16");
    assert_refused(LIST("PK\3\4"), "save it as CSV");
}

static void a_fault_far_down_a_long_list_has_its_line(void **state)
{
    (void)state;
    FILE *file = fopen("long", "wb");
    for (int line = 1; line <= 70000; line++)
        fprintf(file, "%d.jpg,%s\r\n", line, line == 69999 ? "" : "1");
    fclose(file);
    assert_refused(SOURCE(.path = "long"), "line 69999: the row of '69999.jpg'");
}

static void a_class_file_has_a_name_on_each_line(void **state)
{
    (void)state;
    fl_error err;
    fl_arena arena = {0};
    fl_texts names;
    write_file("classes", "\xef\xbb\xbf"
                          "tench, Tinca \r\n\r\n\"goldfish, Carassius\"\r\n12\" pizza");
    assert_ok(fl_csv_read_lines("classes", &arena, &names, &err));
    assert_int_equal(names.count, 3);
    assert_string_equal(names.at[0], "tench, Tinca");
    assert_string_equal(names.at[1], "goldfish, Carassius");
    assert_string_equal(names.at[2], "12\" pizza");
    write_file("classes", "cat\n1\tdog\n");
    assert_fails(fl_csv_read_lines("classes", &arena, &names, &err), FL_ERR_VALUE, "line 2");
    write_file("classes", "\n");
    assert_fails(fl_csv_read_lines("classes", &arena, &names, &err), FL_ERR_VALUE, "empty");
    fl_arena_free(&arena);
}

#define IDS(contents, ...) LIST(contents, .pattern = "{id}.jpg", __VA_ARGS__)

static void ids_that_are_words_read_alike_whichever_files_exist(void **state)
{
    (void)state;
    static const char *const lists[] = {
        "alice,cat\nbob,dog\ncarol,cat\n",
        "alice cat\nbob dog\ncarol cat\n",
        "\357\273\277alice;cat\r\nbob;dog\r\ncarol;cat\r\n",
        "alice\t0\nbob\t1\ncarol\t0\n",
        ",alice,cat\n,bob,dog\n,carol,cat\n",
        "name,breed\nalice,cat\nbob,dog\ncarol,cat\n",
        "ImageID Species\nalice cat\nbob dog\ncarol cat\n",
        "person,class\nalice,cat\nbob,dog\ncarol,cat\n",
        "Kennung;Alter\nalice;0\nbob;1\ncarol;0\n",
        ",breed\nalice,cat\nbob,dog\ncarol,cat\n",
        ",name,breed\n0,alice,cat\n1,bob,dog\n2,carol,cat\n",
        "Our pets\nalice,cat\nbob,dog\ncarol,cat\n",
        "Training set, May 2024\n\nid,breed\nalice,cat\nbob,dog\ncarol,cat\n",
    };
    const char *files[] = {"carol.jpg", "bob.jpg", "alice.jpg"};
    for (int present = 0; present <= 3; present++) {
        make_each_file((fl_texts){present, files});
        for (size_t i = 0; i < FL_COUNT(lists); i++)
            assert_samples(IDS(lists[i]), "alice.jpg=0 | bob.jpg=1 | carol.jpg=0");
    }
    assert_as_released(IDS(lists[0]), 0xbdbb452049a2c451);
    assert_int_equal(unlink("alice.jpg"), 0);
    assert_correction(IDS(lists[0]), "took this list's first rows for a header");
    assert_correction(IDS("id,breed\n1,cat\n"), NULL);
}

static void a_leading_row_without_its_file_stays_a_sample(void **state)
{
    (void)state;
    assert_samples(IDS("name,breed\nalice,ant\nbob,bee\n"), "alice.jpg=0 | bob.jpg=1");
    assert_samples(IDS("name\nalice\nbob\n"), "alice.jpg=-100 | bob.jpg=-100");
    assert_samples(IDS("alice,cat\nr2d2,cat\n"), "alice.jpg=0 | r2d2.jpg=0");
    assert_samples(IDS("name,breed\n\"a,b\",ant\nbob,bee\n"), "a,b.jpg=0 | bob.jpg=1");
    assert_samples(IDS("a;b,cat\nbob,cat\ncy,cat\n"), "a;b.jpg=0 | bob.jpg=0 | cy.jpg=0");
    assert_samples(IDS("al b,cat\ncy d,cat\n"), "al b.jpg=0 | cy d.jpg=0");
    assert_samples(IDS("x,alice,cat,a note\ny,bob,cat\n", .columns = TEXTS("2", "3")),
                   "alice.jpg=0 | bob.jpg=0");
    fl_texts classes = TEXTS("ant", "bee");
    assert_samples(IDS("alice,bee\nbob,ant\n", .classes = classes), "alice.jpg=1 | bob.jpg=0");
    assert_samples(IDS("Bild,Art\nbob,ant\n", .classes = classes), "bob.jpg=0");
}

static void a_row_that_may_be_a_header_or_a_sample_is_refused(void **state)
{
    (void)state;
    make_files("bob.jpg", "b.jpg", "002.jpg");
    static const char *const lists[] = {
        "alice,ant\nbob,bee\n",
        "Bild,Art\nbob,bee\n",
        "alice,ant\nr2d2,bee\nbob,cow\n",
        "alice,ant\ncarol,bee\n002,cow\n003,cow\n004,cow\n",
    };
    for (size_t i = 0; i < FL_COUNT(lists); i++) {
        assert_refused(IDS(lists[i]), "line 1: '");
        assert_refused(IDS(lists[i]), "may be a heading, or a sample whose file is missing");
    }
    assert_samples(IDS(lists[1], .skip_rows = 1), "bob.jpg=0");
    assert_samples(IDS("Bild\nbob\n"), "bob.jpg=-100"); /* here no label can be wrong */
    assert_logged("line 1 is taken for a header");
    assert_refused(IDS("id,breed\nalice,ant\n002,bee\n003,bee\n"), "line 2: 'alice' may be");
    assert_refused(LIST("file,label\nphoto,ant\nb.jpg,bee\n"), "line 2: 'photo' may be");
    assert_refused(LIST("scan,bee\nb.jpg,bee\n"), "line 1: 'scan' is neither an image's name");

    make_files("alice.jpg", "my photo.jpg");
    assert_samples(IDS(lists[0]), "alice.jpg=0 | bob.jpg=1");
    assert_samples(IDS("my photo\nher photo\n", .delimiter = "tab"),
                   "my photo.jpg=-100 | her photo.jpg=-100");
}

static void a_row_whose_file_exists_is_a_sample(void **state)
{
    (void)state;
    make_files("alice.jpg", "my photo.jpg", "name.jpg");
    assert_samples(IDS("alice,ant\n002,bee\n003,bee\n"), "alice.jpg=0 | 002.jpg=1 | 003.jpg=1");
    assert_samples(IDS("my photo\nher photo\n"), "my photo.jpg=-100 | her photo.jpg=-100");
    assert_samples(IDS("name,class\nalice,ant\n"), "name.jpg=1 | alice.jpg=0");
    assert_samples(IDS("Our pets\nalice\nname\n"), "alice.jpg=-100 | name.jpg=-100");
}

static void an_unusual_header_is_known_by_its_lone_label(void **state)
{
    (void)state;
    const char *files[] = {"carol.jpg", "bob.jpg", "alice.jpg"};
    for (int present = 0; present <= 3; present++) {
        make_each_file((fl_texts){present, files});
        const char *expected = "alice.jpg=0 | bob.jpg=1 | carol.jpg=0";
        assert_samples(IDS("Bild,Art\nalice,cat\nbob,dog\ncarol,cat\n"), expected);
        assert_logged("line 1 is taken for a header");
    }
    assert_as_released(IDS("Tiere, alle Arten\nBild,Art\nalice,cat\nbob,dog\ncarol,cat\n"),
                       0xbdbb452049a2c451);
}

static void a_label_that_recurs_far_down_makes_a_sample(void **state)
{
    (void)state;
    make_files("bob.jpg");
    FILE *file = fopen("long", "wb");
    fputs("alice,cat\n", file);
    for (int line = 2; line < 500; line++)
        fputs("bob,dog\n", file);
    fputs("bob,cat\n", file);
    fclose(file);
    const fl_source_opts *opts = SOURCE(.path = "long", .pattern = "{id}.jpg");
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(fl_dataset_size(dataset), 500);
    fl_dataset_destroy(&dataset);
}

static void a_row_index_is_told_from_ids_by_the_text(void **state)
{
    (void)state;
    assert_samples(IDS(",y\n17,4\n3,5\n"), "17.jpg=4 | 3.jpg=5");
    assert_samples(IDS(",label\n0,4\n1,5\n"), "0.jpg=4 | 1.jpg=5");
    assert_samples(IDS(",Kennung,y\n7,ab,4\n2,cd,5\n"), "ab.jpg=4 | cd.jpg=5");
    make_files("7.jpg");
    assert_refused(IDS(",Kennung,y\n7,ab,4\n2,cd,5\n"), "may hold ids or number the rows");
    make_files("2.jpg");
    assert_samples(IDS(",x,y\n7,8,4\n2,9,5\n"), "7.jpg=[8,4] | 2.jpg=[9,5]");
}

static void two_images_never_share_a_mask_by_accident(void **state)
{
    (void)state;
    make_files("masks/");
    assert_refused(LIST("/x/1.jpg\n/y/1.jpg\n", .masks = "masks"), "would get the same mask");
    assert_samples(LIST("/x/1.jpg\n/x/1.jpg\nx/2.jpg\ny/2.jpg\n", .masks = "masks"),
                   "/x/1.jpg=-100 | /x/1.jpg=-100 | x/2.jpg=-100 | y/2.jpg=-100");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(every_way_of_saving_a_list_gives_the_same_samples),
        source_test(separators_inside_paths_and_names_are_kept),
        source_test(labels_are_integers_names_reals_or_absent),
        source_test(listed_classes_name_or_bound_the_labels),
        source_test(accents_make_one_class_however_they_are_composed),
        source_test(ids_become_paths_and_stay_text),
        source_test(columns_are_chosen_by_heading_or_number),
        source_test(what_is_ambiguous_is_refused_with_its_line_and_remedy),
        source_test(files_that_are_not_text_are_named),
        source_test(a_fault_far_down_a_long_list_has_its_line),
        source_test(a_class_file_has_a_name_on_each_line),
        source_test(ids_that_are_words_read_alike_whichever_files_exist),
        source_test(a_leading_row_without_its_file_stays_a_sample),
        source_test(a_row_that_may_be_a_header_or_a_sample_is_refused),
        source_test(a_row_whose_file_exists_is_a_sample),
        source_test(an_unusual_header_is_known_by_its_lone_label),
        source_test(a_label_that_recurs_far_down_makes_a_sample),
        source_test(a_row_index_is_told_from_ids_by_the_text),
        source_test(two_images_never_share_a_mask_by_accident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
