/* Indexes a binary column of a Parquet file, and reads each of its values.
 *
 *     parquet_probe FILE [OFFSET SIZE ROWS CODEC MAX_DEFINITION_LEVEL]...
 *
 * For each row it writes two int64 and the value. They are its size, or -1 for a null, and the
 * number of bytes before it that had to be inflated. Warnings and errors go to stderr. */
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/dataset/containers/parquet/parquet.h"

enum { CHUNK_ARGUMENTS = 5, MAX_CHUNKS = 256 };

static void print_line(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "%s\n", text);
}

static fl_status write_rows(const char *path, fl_bytes extents, fl_buffer *value, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_storage_describe(NULL, path, &info, err));
    fl_container table = {.type = &fl_container_parquet, .path = path, .version = info.version};
    for (size_t row = 0; row < extents.size / sizeof(fl_extent); row++) {
        fl_extent extent = ((const fl_extent *)extents.data)[row];
        fwrite((int64_t[]){extent.size, extent.skipped}, sizeof(int64_t), 2, stdout);
        if (extent.size < 0)
            continue;
        FL_TRY(fl_container_read(&table, NULL, extent, value, err));
        fwrite(value->data, 1, value->size, stdout);
    }
    return FL_OK;
}

int main(int argc, char **argv)
{
    fl_parquet_chunk chunks[MAX_CHUNKS];
    size_t count = (argc - 2) / CHUNK_ARGUMENTS;
    if (argc < 2 || (argc - 2) % CHUNK_ARGUMENTS != 0 || count > MAX_CHUNKS)
        return 2;
    for (size_t i = 0; i < count; i++) {
        char **words = argv + 2 + i * CHUNK_ARGUMENTS;
        chunks[i] = (fl_parquet_chunk){strtoll(words[0], NULL, 10), strtoll(words[1], NULL, 10),
                                       strtoll(words[2], NULL, 10), words[3],
                                       (int)strtol(words[4], NULL, 10)};
    }
    fl_buffer extents = {0}, value = {0};
    fl_error err;
    fl_parquet_indexing how = {.log = &(fl_log){.line = print_line}};
    fl_status status = fl_parquet_index(argv[1], chunks, count, &how, &extents, &err);
    if (status == FL_OK)
        status = write_rows(argv[1], fl_buffer_bytes(&extents), &value, &err);
    if (status != FL_OK)
        print_line(NULL, err.message);
    fl_buffer_free(&extents);
    fl_buffer_free(&value);
    return status != FL_OK;
}
