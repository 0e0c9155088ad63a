/* Filters, groups and parts where no image is needed: the columns of typed tables, and how even the
 * folds of many groups are. test_selecting.py has the rest. */
#include "sources.h"

#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/listing/builder.h"

#define WHERE(key, ...)                                 \
    .condition_count = 1, .conditions = &(fl_condition) \
    {                                                   \
        key, TEXTS(__VA_ARGS__)                         \
    }
#define PARTS(...)                                                                         \
    .part_count = FL_COUNT(((fl_source_opts[]){__VA_ARGS__})), .parts = (fl_source_opts[]) \
    {                                                                                      \
        __VA_ARGS__                                                                        \
    }

static fl_status write_view(void *view, int descriptor, fl_error *err)
{
    return fl_listing_write(view, descriptor, err);
}

static void add_typed_column(fl_builder *builder, const char *name, fl_texts values)
{
    fl_error err;
    fl_column_builder *column;
    assert_ok(fl_builder_add_inline(builder, name, &column, &err));
    column->type = "text";
    column->is_undeclared = true;
    for (int i = 0; i < values.count; i++)
        assert_ok(fl_column_builder_add(column, values.at[i], &err));
}

/* The listing of a typed table with the rows a to d, whose labels alternate. */
static void save_table(const char *file, fl_texts classes)
{
    fl_error err;
    fl_builder builder = {.opts = SOURCE(.path = file),
                          .root = "",
                          .classes = classes,
                          .label_headings = TEXTS("label")};
    for (int i = 0; i < 4; i++)
        assert_ok(fl_builder_add(&builder, (char[]){(char)('a' + i), '\0'}, i % 2, &err));
    add_typed_column(&builder, "label", (fl_texts)TEXTS("0", "1", "0", "1"));
    add_typed_column(&builder, "Fold", (fl_texts)TEXTS("9", "9", "9", "9"));
    add_typed_column(&builder, "fold", (fl_texts)TEXTS("0.0", "1.0", NULL, "1.0"));
    add_typed_column(&builder, "is_good", (fl_texts)TEXTS("true", "true", "false", "false"));
    fl_listing view;
    fl_builder_view(&builder, &view);
    assert_ok(fl_local_replace(file, write_view, &view, &err));
    fl_builder_free(&builder);
}

static void columns_of_typed_tables_are_keys(void **state)
{
    (void)state;
    save_table("t", (fl_texts)TEXTS("cat", "dog"));
    assert_samples(SOURCE(.path = "t", WHERE("fold", "1")), "b=1 | d=1");
    assert_samples(SOURCE(.path = "t", WHERE("fold", "0", "")), "a=0 | c=0");
    assert_samples(SOURCE(.path = "t", WHERE("is_good", "False")), "c=0 | d=1");
    assert_samples(SOURCE(.path = "t", WHERE("label", "dog")), "b=1 | d=1");
    assert_samples(SOURCE(.path = "t", WHERE("label", "0")), "a=0 | c=0");
    assert_refused(SOURCE(.path = "t", WHERE("good", "1")), "'label', 'Fold', 'fold', 'is_good'");
    fl_dataset *half =
        open_source(SOURCE(.path = "t", .split = {FL_PART_TRAIN, .folds = 2, .group = "is_good"}));
    assert_int_equal(fl_dataset_size(half), 2);
    assert_int_equal(fl_dataset_listed_index(half, 0) / 2, fl_dataset_listed_index(half, 1) / 2);
    fl_dataset_destroy(&half);
}

static void parts_keep_their_common_columns_but_not_their_labels_numbers(void **state)
{
    (void)state;
    save_table("t", (fl_texts)TEXTS("cat", "dog"));
    save_table("u", (fl_texts)TEXTS("dog", "ant"));
    assert_samples(SOURCE(PARTS({"t"}, {"u"}), WHERE("label", "dog")), "b=2 | d=2 | a=2 | c=2");
    assert_samples(SOURCE(PARTS({"t"}, {"u"}), WHERE("fold", "0")), "a=1 | a=2");
    assert_samples(SOURCE(PARTS({"t"}, {"u"}), WHERE("Fold", "9"), .limit = 8),
                   "a=1 | b=2 | c=1 | d=2 | a=2 | b=0 | c=2 | d=0");
    fl_dataset *dataset = open_source(SOURCE(PARTS({"t"}, {"u"})));
    const fl_listing *listing = fl_dataset_listing(dataset);
    int column = fl_listing_find_inline(listing, "is_good");
    assert_true(column >= 0 && listing->columns[column].is_undeclared);
    assert_string_equal(listing->columns[column].type, "text");
    assert_memory_equal(fl_dataset_value(dataset, column, 6).data, "false", sizeof "false");
    assert_true(fl_listing_find_inline(listing, "Fold") >= 0);
    assert_true(fl_listing_find_inline(listing, "fold") >= 0);
    assert_int_equal(fl_listing_find_inline(listing, "label"), -1);
    fl_dataset_destroy(&dataset);
}

enum { PATIENTS = 400, FOLDS = 5 };

/* Patients have 1 to 30 images. One in 16 has a positive among them, as in screening. */
static void write_patients(void)
{
    FILE *list = fopen("l.csv", "w");
    assert_non_null(list);
    fputs("file,label,patient\n", list);
    for (int patient = 0; patient < PATIENTS; patient++)
        for (int i = 0; i <= patient * 7 % 30; i++)
            fprintf(list, "%d-%d.jpg,%d,p%d\n", patient, i, i == 0 && patient % 16 == 0, patient);
    fclose(list);
}

#define FOLD_OF_PATIENTS(number) \
    SOURCE(.path = "l.csv", .split = {FL_PART_VALIDATION, FOLDS, number, .group = "patient"})

static void a_rare_class_and_the_sizes_are_even_over_grouped_folds(void **state)
{
    (void)state;
    write_patients();
    for (int fold = 0; fold < FOLDS; fold++) {
        fl_dataset *dataset = open_source(FOLD_OF_PATIENTS(fold));
        int64_t positives = 0, size = fl_dataset_size(dataset), label;
        for (int64_t i = 0; i < size; i++) {
            fl_dataset_label(dataset, i, &label);
            positives += label;
        }
        assert_int_equal(positives, PATIENTS / 16 / FOLDS);
        int64_t even = fl_dataset_listed_size(dataset) / FOLDS;
        assert_in_range(size, even - 2, even + 2);
        fl_dataset_destroy(&dataset);
    }
}

/* Stored states hold these, and a validation set must not move between releases. */
static void the_dealing_and_the_fingerprints_never_change(void **state)
{
    (void)state;
    write_patients();
    make_files("a/x/1.jpg", "b/y/1.jpg");
    assert_int_equal(fingerprint_of(FOLD_OF_PATIENTS(0)), 0xacb42a2f48a3eb37);
    assert_int_equal(fingerprint_of(SOURCE(PARTS({"a", .weight = 3}, {"b", .weight = 1}))),
                     0x32bd86451113cb1f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(columns_of_typed_tables_are_keys),
        source_test(parts_keep_their_common_columns_but_not_their_labels_numbers),
        source_test(a_rare_class_and_the_sizes_are_even_over_grouped_folds),
        source_test(the_dealing_and_the_fingerprints_never_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
