/* Builds datasets in a scratch folder, which is the working folder during a test. */
#pragma once

#include "testing.h"

#include "pipeline/dataset/dataset.h"

#define source_test(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

int enter_scratch(void **state);
int leave_scratch(void **state);

#define TEXTS(...)                                                  \
    {                                                               \
        FL_COUNT(((const char *[]){__VA_ARGS__})), (const char *[]) \
        {                                                           \
            __VA_ARGS__                                             \
        }                                                           \
    }
#define SOURCE(...) (&(fl_source_opts){.max_file_size = 1000, .index_cache = "cache", __VA_ARGS__})

/* Within SOURCE: declares a field for each `from`. */
#define FIELDS(...)                                           \
    .field_count = FL_COUNT(((const char *[]){__VA_ARGS__})), \
    .fields =                                                 \
        fields_from((fl_texts)TEXTS(__VA_ARGS__), (fl_field_opts[FL_MAX_DECLARED_FIELDS]){{0}})
const fl_field_opts *fields_from(fl_texts froms, fl_field_opts *fields);

/* Makes the folders on the way too. */
void write_file(const char *path, const char *contents);

/* Each file holds its own name. A name that ends in a slash is a folder. */
#define make_files(...) make_each_file((fl_texts)TEXTS(__VA_ARGS__))
void make_each_file(fl_texts paths);

/* Forgets what was logged before. */
fl_dataset *open_source(const fl_source_opts *opts);

/* `expected` is "PATH=LABEL" for each sample, separated by " | ". Real labels read "[1,0.5]". */
void assert_samples(const fl_source_opts *opts, const char *expected);

/* `expected` is the names, separated by " | ". */
void assert_classes(const fl_source_opts *opts, const char *expected);

/* `expected` is the field's value or "(absent)" for each sample, separated by " | ". */
void assert_values(const fl_source_opts *opts, int field, const char *expected);

fl_status read_mask(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err);
fl_status read_image(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err);

void assert_refused(const fl_source_opts *opts, const char *words);
void assert_logged(const char *words);
void assert_contents(const fl_dataset *dataset, int64_t index, const char *expected);
uint64_t fingerprint_of(const fl_source_opts *opts);
void assert_sample_holds(const fl_source_opts *opts, int64_t index, const char *expected);
void assert_faults(const fl_source_opts *opts, int64_t expected);

/* `words` is NULL for no correction. */
void assert_correction(const fl_source_opts *opts, const char *words);

/* `fingerprint` is what release 0.1.0 printed for this source. */
void assert_as_released(const fl_source_opts *opts, uint64_t fingerprint);
