#include "sources.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEXT_BYTES = 1 << 14 };

static char scratch[PATH_MAX], logged[TEXT_BYTES];

static void FL_PRINTF(2) add(char text[TEXT_BYTES], const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(text + strlen(text), TEXT_BYTES - strlen(text), format, args);
    va_end(args);
}

static void keep_line(void *context, const char *line)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    add(context, "%s\n", line);
    pthread_mutex_unlock(&lock);
}

static const fl_log test_log = {.line = keep_line, .context = logged};

int enter_scratch(void **state)
{
    (void)state;
    snprintf(scratch, sizeof scratch, "%s/feedline-test-XXXXXX", P_tmpdir);
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place)
{
    (void)about, (void)type, (void)place;
    return remove(path);
}

int leave_scratch(void **state)
{
    (void)state;
    return chdir("/") || nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_folders_of(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(strndupa(path, slash - path), 0700);
}

void write_file(const char *path, const char *contents)
{
    make_folders_of(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fputs(contents, file);
    assert_int_equal(fclose(file), 0);
}

void make_each_file(fl_texts paths)
{
    for (int i = 0; i < paths.count; i++) {
        if (paths.at[i][strlen(paths.at[i]) - 1] == '/')
            make_folders_of(paths.at[i]);
        else
            write_file(paths.at[i], paths.at[i]);
    }
}

fl_dataset *open_source(const fl_source_opts *opts)
{
    fl_error err;
    fl_dataset *dataset;
    logged[0] = '\0';
    assert_ok(fl_dataset_open(opts, &test_log, &dataset, &err));
    return dataset;
}

static void add_label(char text[TEXT_BYTES], const fl_dataset *dataset, int64_t index)
{
    union {
        int64_t integer;
        float reals[8];
    } label;
    fl_label_format format = fl_dataset_label_format(dataset);
    assert_in_range(format.columns, 0, FL_COUNT(label.reals));
    fl_dataset_label(dataset, index, &label);
    if (format.dtype == FL_INT64)
        add(text, "%lld", (long long)label.integer);
    for (int i = 0; i < format.columns; i++)
        add(text, "%s%g%s", i == 0 ? "[" : ",", label.reals[i], i + 1 == format.columns ? "]" : "");
}

void assert_samples(const fl_source_opts *opts, const char *expected)
{
    fl_dataset *dataset = open_source(opts);
    char found[TEXT_BYTES] = "", path[PATH_MAX];
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        add(found, "%s%s=", i > 0 ? " | " : "", fl_dataset_path(dataset, i, path, sizeof path));
        add_label(found, dataset, i);
    }
    fl_dataset_destroy(&dataset);
    assert_string_equal(found, expected);
}

void assert_classes(const fl_source_opts *opts, const char *expected)
{
    fl_dataset *dataset = open_source(opts);
    fl_texts classes = fl_dataset_classes(dataset);
    char found[TEXT_BYTES] = "";
    for (int i = 0; i < classes.count; i++)
        add(found, "%s%s", i > 0 ? " | " : "", classes.at[i]);
    fl_dataset_destroy(&dataset);
    assert_string_equal(found, expected);
}

const fl_field_opts *fields_from(fl_texts froms, fl_field_opts *fields)
{
    for (int i = 0; i < froms.count; i++)
        fields[i] = (fl_field_opts){.name = "field", .from = froms.at[i]};
    return fields;
}

void assert_values(const fl_source_opts *opts, int field, const char *expected)
{
    fl_error err;
    fl_dataset *dataset = open_source(opts);
    int column = fl_dataset_field_source(dataset, field).column;
    char found[TEXT_BYTES] = "";
    fl_buffer bytes = {0};
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        bool is_present = true, is_reference = fl_dataset_column(dataset, column).is_reference;
        if (is_reference)
            assert_ok(fl_dataset_read_value(dataset, column, i, &bytes, &is_present, &err));
        fl_bytes value =
            is_reference ? fl_buffer_bytes(&bytes) : fl_dataset_value(dataset, column, i);
        add(found, "%s%s%.*s", i > 0 ? " | " : "", is_present ? "" : "(absent)", (int)value.size,
            value.size > 0 ? (const char *)value.data : "");
    }
    fl_buffer_free(&bytes);
    fl_dataset_destroy(&dataset);
    assert_string_equal(found, expected);
}

void assert_refused(const fl_source_opts *opts, const char *words)
{
    fl_error err;
    fl_dataset *dataset;
    if (fl_dataset_open(opts, &test_log, &dataset, &err) == FL_OK)
        fail_msg("opened, instead of saying \"%s\"", words);
    assert_fails(err.status, FL_ERR_VALUE, words);
    assert_null(dataset);
}

void assert_logged(const char *words)
{
    if (!strstr(logged, words))
        fail_msg("the log does not say \"%s\":\n%s", words, logged);
}

fl_status read_image(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err)
{
    int column = fl_dataset_find_column(dataset, FL_COLUMN_IMAGE);
    return fl_dataset_read_value(dataset, column, index, bytes, &(bool){0}, err);
}

fl_status read_mask(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err)
{
    int column = fl_dataset_find_column(dataset, FL_COLUMN_MASK);
    return fl_dataset_read_value(dataset, column, index, bytes, &(bool){0}, err);
}

void assert_contents(const fl_dataset *dataset, int64_t index, const char *expected)
{
    fl_error err;
    fl_buffer bytes = {0};
    assert_ok(read_image(dataset, index, &bytes, &err));
    assert_int_equal(bytes.size, strlen(expected));
    assert_memory_equal(bytes.data, expected, bytes.size);
    fl_buffer_free(&bytes);
}

uint64_t fingerprint_of(const fl_source_opts *opts)
{
    fl_dataset *dataset = open_source(opts);
    uint64_t fingerprint = fl_dataset_fingerprint(dataset);
    fl_dataset_destroy(&dataset);
    return fingerprint;
}

void assert_sample_holds(const fl_source_opts *opts, int64_t index, const char *expected)
{
    fl_dataset *dataset = open_source(opts);
    assert_contents(dataset, index, expected);
    fl_dataset_destroy(&dataset);
}

void assert_faults(const fl_source_opts *opts, int64_t expected)
{
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(fl_dataset_faults(dataset), expected);
    fl_dataset_destroy(&dataset);
}

void assert_correction(const fl_source_opts *opts, const char *words)
{
    fl_dataset *dataset = open_source(opts);
    const char *correction = fl_dataset_correction(dataset);
    if (words ? !correction || !strstr(correction, words) : correction != NULL)
        fail_msg("the correction is \"%s\"", correction ? correction : "none");
    fl_dataset_destroy(&dataset);
}

void assert_as_released(const fl_source_opts *opts, uint64_t fingerprint)
{
    fl_dataset *dataset = open_source(opts);
    assert_int_equal(fl_dataset_fingerprint(dataset), fingerprint);
    assert_int_equal(fl_dataset_former_fingerprint(dataset), fingerprint);
    assert_null(fl_dataset_correction(dataset));
    fl_dataset_destroy(&dataset);
}
