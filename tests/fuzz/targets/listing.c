/* No listing file is read out of bounds or gives a label outside its classes, even if its checksums
 * are right. The input is a byte of flags, and the file. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "datasets.h"

enum { HEADER = 40, ARRAYS_SIZE_AT = 16, DESCRIPTION_SIZE_AT = 24, CHECKSUM_AT = 32 };
enum { WORD = 8, BLOCK = 16 << 10 };

/* Rewrites the description's size and the checksums, as docs/internals/listing.md defines them. */
static void mend_checksums(uint8_t *file, size_t size)
{
    uint64_t arrays;
    if (size < HEADER)
        return;
    memcpy(&arrays, file + ARRAYS_SIZE_AT, WORD);
    size_t blocks = (arrays + BLOCK - 1) / BLOCK;
    if (arrays > size || HEADER + arrays + blocks * WORD > size)
        return;
    uint64_t description = size - HEADER - arrays - blocks * WORD;
    memcpy(file + DESCRIPTION_SIZE_AT, &description, WORD);
    uint8_t *checksums = file + HEADER + arrays + description;
    for (size_t block = 0; block < blocks; block++) {
        uint64_t sum = XXH3_64bits_withSeed(file + HEADER + block * BLOCK,
                                            FL_MIN(arrays - block * BLOCK, BLOCK), block);
        memcpy(checksums + block * WORD, &sum, WORD);
    }
    uint64_t sum = XXH3_64bits(file, CHECKSUM_AT);
    sum = XXH3_64bits_withSeed(file + HEADER + arrays, description, sum);
    sum = XXH3_64bits_withSeed(checksums, blocks * WORD, sum);
    memcpy(file + CHECKSUM_AT, &sum, WORD);
}

/* The file's paths are arbitrary, so nothing here opens them. */
static void use_values(const fl_listing *listing, fl_bytes file)
{
    for (int64_t row = 0; row < listing->size; row++) {
        const void *label = fl_listing_label(listing, row);
        if (listing->columns[FL_COLUMN_LABEL].width == 0 && listing->classes.count > 0) {
            int64_t value = *(const int64_t *)label;
            require(value == FL_NO_LABEL || (value >= 0 && value < listing->classes.count));
        }
        for (int i = 0; i < listing->column_count; i++) {
            if (listing->columns[i].encoding == FL_ENCODING_MEMBER)
                require(fl_listing_extent(listing, i, row).container < listing->container_count);
            if (!fl_listing_has_texts(&listing->columns[i]))
                continue;
            /* The sanitizer does not know where a mapping ends. */
            fl_bytes text = fl_listing_text(listing, i, row);
            require(text.size == 0 || (text.size < file.size && text.data >= file.data &&
                                       text.data + text.size <= file.data + file.size));
        }
    }
}

static void use_dataset(int flags)
{
    static const fl_field_opts field = {.name = "text", .from = "text"};
    fl_source_opts opts = {.path = "input",
                           .format = FL_SOURCE_LISTING,
                           .limit = flags & 2,
                           .field_count = flags >> 2 & 1,
                           .fields = &field};
    fl_dataset *dataset;
    fl_error err;
    if (fl_dataset_open(&opts, &(fl_log){0}, &dataset, &err) != FL_OK) {
        require_refusal(err, FL_ERR_VALUE);
        return;
    }
    int mask = fl_dataset_find_column(dataset, FL_COLUMN_MASK);
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        char path[PATH_MAX];
        fl_dataset_path(dataset, i, path, sizeof path);
        if (mask != FL_NO_COLUMN)
            fl_dataset_locate(dataset, mask, i, path, sizeof path);
        if (fl_dataset_verify(dataset, i, &err) != FL_OK)
            require_refusal(err, FL_ERR_MISMATCH);
    }
    fl_dataset_destroy(&dataset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    uint8_t *file = malloc(input.size + 1);
    require(file);
    memcpy(file, input.data, input.size);
    if (flags & 1)
        mend_checksums(file, input.size);
    write_bytes("input", (fl_bytes){file, input.size});
    free(file);

    fl_error err;
    fl_mapped_file mapping;
    fl_listing listing;
    require_ok(fl_local_map("input", &mapping, &err));
    fl_bytes mapped = mapping.bytes;
    if (fl_listing_open(&mapping, "input", &listing, &err) != FL_OK) {
        require_refusal(err, FL_ERR_VALUE);
        return 0;
    }
    use_values(&listing, mapped);
    /* A subset of twin shards would read them. */
    use_dataset(listing.has_twin_shards ? flags & ~2 : flags);
    fl_listing_close(&listing);
    return 0;
}
