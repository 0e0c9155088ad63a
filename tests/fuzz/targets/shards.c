/* A shard lists alike from a scan and from its cached index, a damaged index file is passed over,
 * and no index, however well its header fits, places a sample outside the shard. The input is a
 * byte that picks the options, a tar file, the separator, and an index's records. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "datasets.h"
#include "pipeline/dataset/containers/index_cache.h"

static const char separator[] = "<index>";

static fl_source_opts opts_for(int flags)
{
    static const char *const members[] = {"jpg", "cls"}, *const names[] = {"cat", "dog"};
    static const char *const keyed[] = {"jpg", "json.score"};
    static const fl_field_opts field = {.name = "score", .from = "json.score"};
    return (fl_source_opts){.path = "cat.tar",
                            .columns = {(flags & 3) % 3, flags & 128 ? keyed : members},
                            .classes = {flags & 4 ? 2 : 0, names},
                            .mask_column = flags & 8 ? "seg.png" : NULL,
                            .label_type = flags >> 4 & 3,
                            .field_count = flags >> 6 & 1,
                            .fields = &field,
                            .index_cache = "cache",
                            .max_file_size = INT_MAX};
}

static fl_dataset *open_and_read(const fl_source_opts *opts)
{
    fl_dataset *dataset = open_checked(opts);
    fl_buffer bytes = {0};
    fl_error err;
    for (int64_t i = 0; dataset && i < fl_dataset_size(dataset); i++) {
        int columns[] = {fl_dataset_find_column(dataset, FL_COLUMN_IMAGE),
                         fl_dataset_find_column(dataset, FL_COLUMN_MASK),
                         opts->field_count ? fl_dataset_field_source(dataset, 0).column
                                           : FL_NO_COLUMN};
        for (size_t k = 0; k < FL_COUNT(columns); k++)
            if (columns[k] != FL_NO_COLUMN)
                require_ok(fl_dataset_read_value(dataset, columns[k], i, &bytes, &(bool){0}, &err));
    }
    fl_buffer_free(&bytes);
    return dataset;
}

static void require_lists_as(const fl_source_opts *opts, const fl_dataset *expected)
{
    fl_dataset *dataset = open_and_read(opts);
    require_same_dataset(dataset, expected);
    fl_dataset_destroy(&dataset);
}

static void store_damaged(const fl_index_cache *cache, fl_bytes records)
{
    unlink(cache->path);
    require(fl_index_cache_store(cache, records, &(fl_error){0}) == FL_OK);
    struct stat about;
    FILE *file = fopen(cache->path, "r+be");
    require(file && stat(cache->path, &about) == 0);
    long place = lrand48() % about.st_size;
    require(fseek(file, place, SEEK_SET) == 0);
    int byte = fgetc(file) ^ 1 << lrand48() % 8;
    require(fseek(file, place, SEEK_SET) == 0 && fputc(byte, file) == byte && fclose(file) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    seed_from(input);
    fl_source_opts opts = opts_for(take_byte(&input));
    write_bytes(opts.path, take_part(&input, separator, sizeof separator - 1));
    fl_index_cache cache;
    require(fl_storage_describe(NULL, opts.path, &cache.shard, &(fl_error){0}) == FL_OK);
    const char *label = opts.columns.count > 1 ? opts.columns.at[1] : "cls";
    require(fl_index_cache_locate(&cache, opts.index_cache, NULL, opts.path, label));

    unlink(cache.path);
    fl_dataset *scanned = open_and_read(&opts);
    require_lists_as(&opts, scanned);
    store_damaged(&cache, input);
    require_lists_as(&opts, scanned);
    fl_dataset_destroy(&scanned);

    unlink(cache.path);
    require(fl_index_cache_store(&cache, input, &(fl_error){0}) == FL_OK);
    fl_dataset *forged = open_and_read(&opts);
    fl_dataset_destroy(&forged);
    return 0;
}
