/* Every value that indexing finds in a Parquet column can be read, and an extent that is a little
 * off is read or refused. The input is a byte each for the codec, the highest definition level and
 * the number of rows, and then a column chunk. */
#include <stdlib.h>

#include "fuzzing.h"
#include "pipeline/dataset/containers/parquet/parquet.h"

static const char path[] = "table.parquet";

/* A few bytes of zstd can hold a page that takes seconds to read row by row. */
enum { MAX_INFLATED_BYTES = 4 << 20 };

static fl_extent damage(fl_extent extent)
{
    uint32_t bit = 1U << lrand48() % 24;
    switch (lrand48() % 5) {
    case 0:
        extent.offset ^= bit;
        break;
    case 1:
        extent.size ^= bit;
        break;
    case 2:
        extent.stored_size ^= bit;
        break;
    case 3:
        extent.skipped ^= bit;
        break;
    default:
        extent.detail ^= bit;
    }
    return extent;
}

static void read_value(fl_object file, fl_extent extent)
{
    fl_buffer bytes = {0};
    fl_error err;
    require_ok(fl_container_parquet.read(NULL, file, extent, &bytes, &err));
    require((int64_t)bytes.size == extent.size);
    fl_buffer_free(&bytes);
    if (fl_container_parquet.read(NULL, file, damage(extent), &bytes, &err) != FL_OK)
        require_refusal(err, FL_ERR_BAD_SAMPLE);
    fl_buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const char *const codecs[] = {"UNCOMPRESSED", "SNAPPY", "ZSTD"};
    fl_bytes input = {data, length};
    seed_from(input);
    fl_parquet_chunk chunk = {.codec = codecs[take_byte(&input) % FL_COUNT(codecs)]};
    chunk.max_definition_level = take_byte(&input);
    chunk.rows = take_byte(&input);
    chunk.size = (int64_t)input.size;
    write_bytes(path, input);

    fl_buffer extents = {0};
    fl_error err;
    fl_parquet_indexing how = {.log = &(fl_log){0}};
    if (fl_parquet_index(path, &chunk, 1, &how, &extents, &err) != FL_OK) {
        require_refusal(err, FL_ERR_VALUE);
        require(extents.size == 0);
        return 0;
    }
    require(extents.size == chunk.rows * sizeof(fl_extent));
    fl_object file;
    require_ok(fl_storage_open(NULL, path, &file, &err));
    for (int64_t row = 0, inflated = 0; row < chunk.rows && inflated < MAX_INFLATED_BYTES; row++) {
        fl_extent extent = ((const fl_extent *)extents.data)[row];
        if (extent.size >= 0)
            read_value(file, extent);
        inflated += extent.skipped + extent.size;
    }
    fl_object_close(file);
    fl_buffer_free(&extents);
    return 0;
}
